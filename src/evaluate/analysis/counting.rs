//! Decides when a body is proved by counting, and when that attempt stands in place of a search.
//!
//! A search is exact, and can tell that a fault is certain. So it comes first, and gives way only
//! if the body is too large for it, or has sizes that it does not know.

use super::attempts::{Attempt, Attempts};
use super::budget::Budget;
use crate::Result;
use crate::check::Report;
use crate::check::format::report::{Finding, FindingKind};
use crate::evaluate::machine::{Flags, Following, Limits, Why};

const MAX_SEARCHED_POOL: i64 = 16;

impl Attempt<'_> {
    pub fn findings(&self) -> impl Iterator<Item = &Finding> {
        self.report()
            .into_iter()
            .flat_map(|report| &report.findings)
    }

    /// It has run out, has lost channels for their number or their size, or has a finding that a
    /// loop of unknown length may have made up.
    pub fn may_gain_by_counting(&self) -> bool {
        let is_for_size = |why| matches!(why, Why::UnknownBuffer | Why::Widened);
        let is_guess = |it: &Finding| it.guesses.choice && it.kind != FindingKind::Warning;
        // The counts that the caller of an entry point gives are small and known.
        let is_entry = self.automata.machine.premises.entry.is_some();
        !self.is_complete()
            || self
                .escapes()
                .iter()
                .any(|(escape, _)| is_for_size(escape.why))
            || (!is_entry && self.findings().any(is_guess))
    }

    /// No other attempt could prove more.
    pub fn is_flawless(&self) -> bool {
        let has_locks = !self.automata.machine.notes.locked.is_empty();
        self.is_complete() && self.faults() == 0 && self.escapes().is_empty() && !has_locks
    }

    /// A search could add only that a finding is certain, or is hopeless for the size of a pool.
    pub fn leaves_little_to_search(&self) -> bool {
        let is_hopeless = self.automata.machine.notes.largest_pool > MAX_SEARCHED_POOL;
        (self.is_complete() && self.findings().next().is_some())
            || (is_hopeless && self.is_telling())
    }

    fn is_telling(&self) -> bool {
        self.is_complete() || self.findings().next().is_some()
    }

    /// It has proved or found something.
    pub fn is_of_use(&self) -> bool {
        let proves_a_site = |report: &Report| {
            let mut linked = report.sites.iter().filter(|it| it.link.is_some());
            report.sites_hold && linked.any(|it| it.doubt.is_none())
        };
        self.is_telling() || self.report().is_some_and(proves_a_site)
    }

    /// Whether this attempt, which counted, should stand in place of one that searched.
    pub fn says_more_than(&self, searched: &Self) -> bool {
        let is_sure = |it: &Finding| {
            it.kind == FindingKind::Overflow || !(it.guesses.outsider || it.guesses.choice)
        };
        let is_rejected = searched.report().is_some_and(|report| report.rejected);
        match (self.is_complete(), searched.is_complete()) {
            (true, true) => self.gaps() < searched.gaps() && !is_rejected,
            (true, false) => true,
            (false, true) => self.gaps().0 < searched.gaps().0 && !searched.findings().any(is_sure),
            (false, false) => {
                !searched.findings().any(is_sure)
                    && (self.is_telling() || searched.findings().next().is_none())
            }
        }
    }
}

impl<'w> Attempts<'_, 'w> {
    pub fn count(&mut self, budget: Budget) -> Result<Attempt<'w>> {
        let usual = self.premises.clone();
        self.premises.counts = true;
        let mut limits = Limits::USUAL;
        let mut found = self.attempt(limits, budget, budget)?;
        if found.has(Flags::SKIPPED_CODE) && found.faults() > 0 {
            self.premises.following = Following::All;
            found = self.attempt(limits, budget, budget)?;
        }
        // A short loop may have made channels that are then told apart, as by an index. But
        // unrolling it cannot help equations that are too large already.
        let has_run_out = (found.checked.as_ref()).is_some_and(|it| it.1.work() >= budget.work);
        if found.has(Flags::SHORT_LOOP_COUNTED) && !found.is_of_use() && !has_run_out {
            limits.unrolled = Limits::MOST_UNROLLED;
            found = self.attempt(limits, budget, budget)?;
        }
        self.premises = usual;
        Ok(found)
    }
}
