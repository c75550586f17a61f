//! The report on a program that is proved by counting.
//!
//! Its verdicts come from the proof, which covers the real sizes. Its findings and traces come from
//! a search at small sizes, and are kept only where the proof could not rule them out.

use std::collections::BTreeMap;

use crate::check::counting::{Proof, refusal};
use crate::check::format::program::LinkId;
use crate::check::format::report::{Certainty, Escaped, LinkPlan, Mode, Report, SiteReport};
use crate::check::model::Model;
use crate::check::transition::fault::Fault;

/// `small` is the report of the search, if there was one.
pub fn report(model: &Model, proof: Option<&Proof>, small: Option<Report>) -> Report {
    let mut report = small.unwrap_or_default();
    let links = 0..model.tables().links.len() as LinkId;
    report.residuals = model.monitors.iter().map(|_| None).collect();
    report.rejected = false;
    if let Some(proof) = proof {
        // Where the real sizes overflow, an operation throws that would wait at small ones.
        let is_alike = !(proof.least_sizes.is_empty() && proof.suspects.has_overflow());
        (report.findings).retain(|it| is_alike && proof.suspects.allow(it));
        report.complete = proof.suspects.are_shown_by(&report.findings)
            && (proof.suspects.doubts.iter()).all(|it| is_shown(it, &report));
        report.limit = (!report.complete)
            .then(|| refusal("it leaves a fault open that small sizes do not show"));
        report.sites_hold = !report.complete;
        report.leaves_waiting |= proof.suspects.leaves_waiting;
        report.needs_outsider |= proof.suspects.leaves_waiting;
        report.growth = None;
        report.states += proof.places;
        report.least_sizes.clone_from(&proof.least_sizes);
        report.sites = sites(model, proof, std::mem::take(&mut report.sites));
    }
    for finding in &mut report.findings {
        finding.certainty = Certainty::Possible;
    }
    report.escaped = Escaped {
        channels: model.reached.escaped_channels.iter().copied().collect(),
        protocols: Vec::new(),
    };
    let mode = |link| mode(model, &report, link);
    report.plan = links
        .map(|link| LinkPlan {
            link,
            mode: mode(link),
        })
        .collect();
    report
}

/// Whether the search at small sizes has a doubt at the same place. If not, it may have missed a
/// violation there.
fn is_shown(doubt: &Fault, small: &Report) -> bool {
    let Fault::Doubt(site, link, _) = *doubt else {
        return false;
    };
    (small.sites.iter()).any(|it| it.doubt.is_some() && it.site == site && it.link == Some(link))
}

fn sites(model: &Model, proof: &Proof, traced: Vec<SiteReport>) -> Vec<SiteReport> {
    let reached = model.reached.sites.iter();
    let mut doubts: BTreeMap<_, _> = reached.map(|&place| (place, None)).collect();
    for doubt in &proof.suspects.doubts {
        if let Fault::Doubt(site, link, doubt) = *doubt {
            let greatest = doubts.entry((site, Some(link))).or_default();
            *greatest = Some(doubt).max(*greatest);
        }
    }
    let mut traced: BTreeMap<_, _> = traced
        .into_iter()
        .map(|it| ((it.site, it.link, it.doubt), it))
        .collect();
    let describe = |((site, link), doubt)| {
        traced.remove(&(site, link, doubt)).unwrap_or(SiteReport {
            site,
            link,
            doubt,
            trace: Vec::new(),
            expected: Vec::new(),
        })
    };
    doubts.into_iter().map(describe).collect()
}

/// A protocol is off if all of it is proved. Otherwise its monitor sees every link.
fn mode(model: &Model, report: &Report, link: LinkId) -> Mode {
    let tables = model.tables();
    let is_cast = |it: &&SiteReport| {
        it.doubt.is_some() || it.site.is_some_and(|site| tables.is_dynamic(site))
    };
    let mut checked = report.sites.iter().filter(is_cast).filter_map(|it| it.link);
    let is_sound = report.complete && report.findings.is_empty() && model.program.elide;
    if !is_sound || checked.clone().any(|other| other == link) {
        Mode::Check
    } else if report.leaves_waiting
        || checked.any(|other| tables.protocol_of(other) == tables.protocol_of(link))
    {
        Mode::Track
    } else {
        Mode::Off
    }
}
