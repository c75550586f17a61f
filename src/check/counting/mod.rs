//! Proves a program for all its sizes at once, by counting how often each step is taken.
//!
//! A search visits states, and a pool of 64 has too many. But whatever the order of its steps, some
//! sums must come out right. A buffer holds what was put minus what was taken. As many workers have
//! left a state as have entered it, less those that stand there. If no whole numbers satisfy those
//! equations and also describe a fault, no run has that fault. A size is just one more variable.
//!
//! For example, suppose that a producer puts n jobs and closes, and the workers end when they find
//! the channel closed and empty. Could the producer wait for ever? The buffer is then full, so no
//! worker waits for a job, so all have ended. Then the channel is closed, and so the producer is
//! past its puts. The equations have no solution.
//!
//! | Module | Does |
//! |---|---|
//! | `outline` | Finds the steps that processes may take, and asks the host for them |
//! | `families` | Finds the channel ids that stand for many channels |
//! | `net` | Turns the steps into a Petri net |
//! | `causes` | Rules out a step that nothing has led to |
//! | `equations` | States what holds in every run of the net |
//! | `termination` | Shows that every run can come to rest |
//! | `order` | Asks whether a protocol can be broken |
//! | `questions` | Asks about every other fault |
//!
//! Counting forgets the order of the messages in a buffer, so it may fail to prove a correct
//! program. It never gives a trace. What it cannot rule out is only a [`Suspects`] entry.

mod causes;
mod equations;
mod families;
mod net;
mod order;
mod outline;
mod questions;
mod termination;

use std::collections::BTreeSet;

use self::equations::Equations;
use self::net::Net;
use self::outline::Outline;
use super::format::program::SiteId;
use super::format::report::{Finding, FindingKind};
use super::model::Model;
use super::support::interrupt::{Interrupt, Interruptible};
use super::transition::fault::Fault;

/// All that counting could not rule out.
#[derive(Default)]
pub struct Suspects {
    /// Each is a [`Fault::Doubt`].
    pub doubts: BTreeSet<Fault>,
    /// The main process may end while another waits for an outsider.
    pub leaves_waiting: bool,
    /// The findings that a site may have. A process that may wait for ever is a deadlock here.
    findings: BTreeSet<(FindingKind, Option<SiteId>)>,
}

pub struct Proof {
    pub suspects: Suspects,
    /// The least value of each size for which it holds.
    pub least_sizes: Vec<u64>,
    /// How many places the net has.
    pub places: usize,
}

/// A proof in progress.
#[derive(Default)]
pub struct Prover {
    outline: Outline,
}

pub fn refusal(reason: &str) -> String {
    format!("Counting cannot prove the program, since {reason}.")
}

/// The program does something that counting does not cover.
fn unsupported<T>(reason: &str) -> Interruptible<T> {
    Err(Interrupt::Limit(refusal(reason)))
}

impl Prover {
    /// The net may have as many places as a search may have states.
    pub fn run(
        &mut self,
        model: &mut Model,
        max_places: usize,
        max_work: usize,
    ) -> Interruptible<Proof> {
        self.outline.read_protocols(model)?;
        loop {
            self.outline.grow(model)?;
            let net = Net::new(
                model,
                &self.outline,
                max_places,
                max_work.saturating_sub(model.work),
            )?;
            let allowed = max_work.saturating_sub(model.work + net.work());
            let mut equations = Equations::new(model.tables(), &net, allowed);
            let gates = self.outline.shut_gates();
            let opened: Vec<_> = gates.filter(|&gate| equations.may_pass(gate)).collect();
            if opened.is_empty() && equations.may_put_after_copy() {
                return unsupported("it puts on a channel that has been copied");
            }
            let suspects = (opened.is_empty()).then(|| equations.suspects(model));
            let (solver, least_sizes) = (equations.solver, equations.least_sizes);
            let (places, work) = (net.places.len(), net.work() + solver.work());
            model.work += work;
            if solver.has_given_up {
                return unsupported("its equations take more work than the budget allows");
            }
            if let Some(suspects) = suspects {
                self.outline.note_reached(model);
                return Ok(Proof {
                    suspects,
                    least_sizes,
                    places,
                });
            }
            opened.into_iter().for_each(|gate| self.outline.open(gate));
        }
    }
}

fn general(kind: FindingKind) -> FindingKind {
    match kind {
        FindingKind::Leak => FindingKind::Deadlock,
        other => other,
    }
}

impl Suspects {
    pub fn has_findings(&self) -> bool {
        !self.findings.is_empty()
    }

    pub fn has_overflow(&self) -> bool {
        self.findings.contains(&(FindingKind::Overflow, None))
    }

    /// Whether a finding that a search has made at small sizes may hold at the real ones.
    pub fn allow(&self, finding: &Finding) -> bool {
        let has = |kind, site| self.findings.contains(&(kind, site));
        let mut sites = finding.sites.iter().map(|&site| Some(site));
        match general(finding.kind) {
            FindingKind::Violation => self.doubts.iter().any(|doubt| {
                matches!(doubt, Fault::Doubt(Some(site), ..) if finding.sites.contains(site))
            }),
            FindingKind::Deadlock => {
                has(FindingKind::Spin, None) || sites.all(|it| has(FindingKind::Deadlock, it))
            }
            // A loop that polls is asked about as if it waited.
            FindingKind::Spin => self.has_findings(),
            kind => has(kind, None) || sites.any(|site| has(kind, site)),
        }
    }

    /// Whether these findings show every suspect to be real, so that nothing else can go wrong.
    pub fn are_shown_by(&self, findings: &[Finding]) -> bool {
        self.findings.iter().all(|&(kind, site)| {
            let mut alike = findings.iter().filter(|it| general(it.kind) == kind);
            match (kind, site) {
                (FindingKind::Orphan | FindingKind::Incomplete, _) => alike.next().is_some(),
                (_, Some(site)) => alike.any(|finding| finding.sites.contains(&site)),
                (_, None) => false,
            }
        })
    }
}
