//! Turns the faults that the searches recorded into the findings and sites of a report.
//!
//! Each fault gets the shortest [`trace`] that any search has to it. A large program can have
//! thousands of faults, so the number of findings and the total size of the traces are limited.

pub mod counted;
mod trace;

use std::collections::BTreeMap;

use self::trace::ShortestPaths;
use crate::check::format::program::SiteId;
use crate::check::format::report::{Certainty, Event, Finding, FindingKind, Guesses, SiteReport};
use crate::check::model::Model;
use crate::check::search::Search;
use crate::check::search::scratch::Scratch;
use crate::check::support::interrupt::{Interrupt, Interruptible};
use crate::check::transition::fault::{Fault, RunOutcome};
use crate::protocol::Expected;

/// A report keeps this many findings of each kind, choosing those with the shortest traces.
const MAX_FINDINGS: usize = 32;
/// Once a report's traces hold this many events, further doubts come without one.
const MAX_EVENTS: usize = 200_000;

/// Builds the parts of a report that need traces.
pub struct ReportBuilder<'a> {
    paths: Vec<ShortestPaths<'a>>,
    model: &'a mut Model,
    scratch: &'a mut Scratch,
    /// The size of the traces that have been built so far.
    events: usize,
}

impl<'a> ReportBuilder<'a> {
    pub fn new(searches: &'a [Search], model: &'a mut Model, scratch: &'a mut Scratch) -> Self {
        let with_faults = searches
            .iter()
            .filter(|search| !search.witnesses.is_empty());
        Self {
            paths: with_faults.map(ShortestPaths::new).collect(),
            model,
            scratch,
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

    /// The shortest trace to a fault, and what the protocols expected there.
    fn trace_to(&mut self, fault: &Fault) -> Interruptible<(Vec<Event>, Vec<Expected>)> {
        let Some((_, at, node)) = self.nearest(fault) else {
            return Ok(Default::default());
        };
        let paths = &self.paths[at];
        let expected = match paths.expected(self.model, self.scratch, fault, node) {
            Err(Interrupt::Limit(_)) => Vec::new(),
            other => other?,
        };
        let events = paths.events(self.model, self.scratch, fault, node);
        self.events += events.len() + expected.len();
        Ok((events, expected))
    }

    /// What the shortest run to a fault takes for granted, and where the main process then is.
    fn circumstances(&mut self, fault: &Fault) -> (Guesses, Option<SiteId>) {
        let Some((_, at, node)) = self.nearest(fault) else {
            return Default::default();
        };
        self.scratch
            .load(self.model, &self.paths[at].search.store, node);
        let main = self.scratch.global.processes.iter().find(|it| it.is_main());
        let site = main.and_then(|&main| self.model.op_of(main).site());
        (self.paths[at].guesses(self.model, self.scratch, node), site)
    }

    /// True if a finding of this kind, at one of these sites, needs no particular choice.
    fn can_force(&self, kind: FindingKind, sites: &[SiteId]) -> bool {
        let is_alike = |fault: &Fault| match fault {
            Fault::Finding(own, at) if *own == kind => {
                at[..] == *sites || at.iter().any(|it| sites.contains(it))
            }
            _ => false,
        };
        self.paths.iter().any(|paths| {
            let witnesses = paths.search.witnesses.iter().filter(|it| is_alike(it.0));
            let targets: Vec<_> = witnesses.flat_map(|it| it.1).copied().collect();
            let sources = paths.sources.get_or_init(|| paths.search.sources());
            !targets.is_empty() && sources.can_force(&targets)
        })
    }

    pub fn findings(&mut self, search: &Search) -> Interruptible<Vec<Finding>> {
        let mut found = Vec::new();
        for fault in search.witnesses.keys() {
            if let Fault::Finding(kind, sites) = fault {
                found.push((*kind, self.nearest(fault).map(|n| n.0), sites, fault));
            }
        }
        found.sort_unstable();
        let certainty = |kind| match (kind, search.best_outcome) {
            (FindingKind::Overflow | FindingKind::Warning, _) => Certainty::Possible,
            (FindingKind::Leak, RunOutcome::Leaking)
            | (_, RunOutcome::Rejecting | RunOutcome::Excused)
                if search.complete =>
            {
                Certainty::Always
            }
            _ => Certainty::Possible,
        };
        let mut findings = Vec::new();
        for of_one_kind in found.chunk_by(|a, b| a.0 == b.0) {
            for (rank, &(kind, _, sites, fault)) in of_one_kind.iter().enumerate() {
                if rank >= MAX_FINDINGS || (rank > 0 && self.events > MAX_EVENTS) {
                    break;
                }
                let (trace, expected) = self.trace_to(fault)?;
                let (mut guesses, main_site) = self.circumstances(fault);
                guesses.choice = guesses.choice && !self.can_force(kind, sites);
                findings.push(Finding {
                    kind,
                    certainty: certainty(kind),
                    guesses,
                    main_site,
                    trace,
                    sites: sites.to_vec(),
                    expected,
                });
            }
        }
        Ok(findings)
    }

    pub fn sites(&mut self, search: &Search) -> Interruptible<Vec<SiteReport>> {
        let reached = self.model.reached.sites.iter();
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
                    self.trace_to(&Fault::Doubt(site, link, doubt))?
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
