//! Turns the faults of a search into the findings and sites of a report.

use std::collections::BTreeMap;

use super::fault::{Fate, Fault};
use super::host::{Flow, Stop};
use super::model::Model;
use super::report::{Certainty, Event, Finding, SiteReport};
use super::search::{Bench, Search};
use super::trace::Paths;
use crate::protocol::Expected;

/// A report has at most this many findings of one kind: those with the shortest traces.
const MAX_FINDINGS: usize = 32;
/// Once a report's traces hold this many events, further doubts come without one.
const MAX_EVENTS: usize = 200_000;

/// Gives each fault its shortest trace among the searches.
pub struct Narrator<'a> {
    paths: Vec<Paths<'a>>,
    model: &'a mut Model,
    bench: &'a mut Bench,
    events: usize,
}

impl<'a> Narrator<'a> {
    pub fn new(searches: &'a [Search], model: &'a mut Model, bench: &'a mut Bench) -> Self {
        let with_faults = searches
            .iter()
            .filter(|search| !search.witnesses.is_empty());
        Self {
            paths: with_faults.map(Paths::new).collect(),
            model,
            bench,
            events: 0,
        }
    }

    /// The length of the shortest trace, the search that has it, and its last node.
    fn nearest(&self, fault: &Fault) -> Option<(u32, usize, u32)> {
        let found = self.paths.iter().enumerate().filter_map(|(at, paths)| {
            let (length, node) = paths.nearest(fault)?;
            Some((length, at, node))
        });
        found.min()
    }

    fn tell(&mut self, fault: &Fault) -> Flow<(Vec<Event>, Vec<Expected>)> {
        let Some((_, at, node)) = self.nearest(fault) else {
            return Ok(Default::default());
        };
        let paths = &self.paths[at];
        let expected = match paths.expected(self.model, self.bench, fault, node) {
            Err(Stop::Limit(_)) => Vec::new(),
            other => other?,
        };
        let events = paths.events(self.model, self.bench, fault, node);
        self.events += events.len() + expected.len();
        Ok((events, expected))
    }

    pub fn findings(&mut self, search: &Search) -> Flow<Vec<Finding>> {
        let mut found = Vec::new();
        for fault in search.witnesses.keys() {
            if let Fault::Finding(kind, sites) = fault {
                found.push((*kind, self.nearest(fault).map(|n| n.0), sites, fault));
            }
        }
        found.sort_unstable();
        let certainty = match search.fate {
            Fate::Rejecting | Fate::Excused if search.complete => Certainty::Always,
            _ => Certainty::Possible,
        };
        let mut findings = Vec::new();
        for of_one_kind in found.chunk_by(|a, b| a.0 == b.0) {
            for (rank, &(kind, _, sites, fault)) in of_one_kind.iter().enumerate() {
                if rank >= MAX_FINDINGS || (rank > 0 && self.events > MAX_EVENTS) {
                    break;
                }
                let (trace, expected) = self.tell(fault)?;
                findings.push(Finding {
                    kind,
                    certainty,
                    trace,
                    sites: sites.to_vec(),
                    expected,
                });
            }
        }
        Ok(findings)
    }

    pub fn sites(&mut self, search: &Search) -> Flow<Vec<SiteReport>> {
        let reached = self.model.seen.sites.iter();
        let mut doubts: BTreeMap<_, _> = reached.map(|&place| (place, None)).collect();
        for fault in search.witnesses.keys() {
            if let Fault::Doubt(site, link, doubt) = *fault {
                let greatest = doubts.entry((site, Some(link))).or_default();
                *greatest = Some(doubt).max(*greatest);
            }
        }
        let mut sites = Vec::new();
        for ((site, link), doubt) in doubts {
            let (trace, expected) = match link.zip(doubt) {
                Some((link, doubt)) if self.events <= MAX_EVENTS => {
                    self.tell(&Fault::Doubt(site, link, doubt))?
                }
                _ => Default::default(),
            };
            sites.push(SiteReport {
                site,
                link,
                doubt,
                trace,
                expected,
            });
        }
        Ok(sites)
    }
}
