//! Searches a body again, wherever keeping more or less may tell more.
//!
//! Each step is given the best attempt so far, and gives that or a better one.

use super::attempts::{Attempt, Attempts};
use super::budget::Budget;
use crate::Result;
use crate::evaluate::machine::{Atoms, Flags, Following, Limits, Machine, Premises, Why};

impl Attempt<'_> {
    fn states(&self) -> usize {
        self.report().map_or(0, |report| report.states)
    }

    /// It follows the changes to vars, but code that it has lost sight of may make some.
    fn loses_var_changes(&self) -> bool {
        let Machine {
            notes,
            premises,
            world,
            ..
        } = &self.automata.machine;
        let assigns = |(group, _): &(_, _)| {
            !world
                .code
                .unit(world.code.group(*group).unit)
                .assigned
                .is_empty()
        };
        premises.follows_vars
            && (self.has(Flags::SETS_ANY_VAR) || notes.lost_code.iter().any(assigns))
    }

    /// It has fewer gaps, or shows that every run has a fault.
    fn is_surer_than(&self, other: &Self) -> bool {
        self.gaps() < other.gaps() || self.report().is_some_and(|report| report.rejected)
    }

    /// A limit that has this flag was met, and may be why something is not proved.
    fn may_suffer_from(&self, flag: Flags) -> bool {
        let mut escapes = self.automata.machine.notes.escapes.iter();
        self.has(flag)
            && (!self.is_complete()
                || self.faults() > 0
                || escapes.any(|escape| escape.why != Why::Returned))
    }

    fn escape_count(&self) -> usize {
        self.escaped_real_channels().len()
    }

    fn lock_count(&self) -> usize {
        self.automata.machine.notes.locked.len()
    }
}

impl<'w> Attempts<'_, 'w> {
    pub fn refine(&mut self, first: Attempt<'w>) -> Result<Attempt<'w>> {
        let best = self.follow_data_code(first)?;
        let best = self.change_limits(best)?;
        let best = self.follow_channel_holders(best)?;
        let best = self.follow_locks(best)?;
        self.follow_counters(best)
    }

    fn quarter(&self) -> Budget {
        Budget::of(self.job.budget).quarter()
    }

    /// Gives an attempt under changed premises if it is complete and `is_better`. Those premises
    /// then hold for the later attempts too.
    fn try_with(
        &mut self,
        change: impl FnOnce(&mut Premises),
        limits: Limits,
        budget: Budget,
        is_better: impl FnOnce(&Attempt) -> bool,
    ) -> Result<Option<Attempt<'w>>> {
        let before = self.premises.clone();
        change(&mut self.premises);
        let other = self.attempt(limits, budget, self.quarter())?;
        if other.is_complete() && is_better(&other) {
            return Ok(Some(other));
        }
        let entry = self.premises.entry.take();
        self.premises = Premises { entry, ..before };
        Ok(None)
    }

    /// Follows the plain functions that only compute on data.
    fn follow_data_code(&mut self, best: Attempt<'w>) -> Result<Attempt<'w>> {
        let has_skipped =
            self.job.premises.following == Following::ChannelUsers && best.has(Flags::SKIPPED_CODE);
        if !has_skipped || !best.is_complete() || best.gaps() == (0, 0) {
            return Ok(best);
        }
        let budget = match best.gaps().0 {
            0 => self.quarter(),
            _ => Budget::of(self.job.budget),
        };
        let change = |premises: &mut Premises| premises.following = Following::All;
        let other = self.try_with(change, Limits::QUICK, budget, |it| it.is_surer_than(&best))?;
        Ok(other.unwrap_or(best))
    }

    /// Keeps more if a limit was met, or less if the budget ran out.
    fn change_limits(&mut self, mut best: Attempt<'w>) -> Result<Attempt<'w>> {
        let mut may_sharpen = true;
        if best.may_suffer_from(Flags::CUT_SHORT) {
            let whole = Budget::of(self.job.budget);
            let usual = self.attempt(Limits::USUAL, whole, whole)?;
            may_sharpen = usual.is_complete();
            // An attempt with hardly any budget left has seen less than the one before it.
            if usual.is_complete() || (!best.is_complete() && usual.states() >= best.states() / 4) {
                best = usual;
            }
        }
        let limits = if !best.is_complete() {
            self.premises.following = self.premises.following.min(Following::ChannelUsers);
            self.left = self.last_share;
            Limits::BLUNT
        } else if may_sharpen && best.may_suffer_from(Flags::WIDENED) {
            Limits::SHARP
        } else {
            return Ok(best);
        };
        let other = self.try_with(|_| {}, limits, self.quarter(), |_| true)?;
        Ok(other.unwrap_or(best))
    }

    /// Follows the atoms, volatiles and vars in which a channel or a function may have been lost.
    fn follow_channel_holders(&mut self, best: Attempt<'w>) -> Result<Attempt<'w>> {
        let follows_vars = !self.job.premises.is_session;
        let may_call_changed_var =
            follows_vars && !best.automata.machine.notes.assigned.is_empty() && best.gaps().0 > 0;
        let may_have_lost =
            best.has(Flags::CHANNELS_IN_ATOMS) && (best.escape_count() > 0 || may_call_changed_var);
        if !may_have_lost && !best.has(Flags::CALLS_LOST_CODE) {
            return Ok(best);
        }
        let limits = Limits {
            atoms: Atoms::All,
            data: 32,
            ..Limits::USUAL
        };
        let is_better = |other: &Attempt| {
            let sees_more = other.escape_count() < best.escape_count()
                || other.gaps().0 < best.gaps().0
                || !best.is_complete();
            sees_more && !other.loses_var_changes()
        };
        let change = |premises: &mut Premises| premises.follows_vars = follows_vars;
        let other = self.try_with(change, limits, self.quarter(), is_better)?;
        Ok(other.unwrap_or(best))
    }

    fn follow_locks(&mut self, best: Attempt<'w>) -> Result<Attempt<'w>> {
        if self.job.premises.is_session || best.lock_count() == 0 {
            return Ok(best);
        }
        let limits = Limits {
            atoms: Atoms::All,
            ..best.automata.machine.limits
        };
        let change = |premises: &mut Premises| premises.follows_locks = true;
        let knows_each = |other: &Attempt| !other.has(Flags::UNKNOWN_LOCK);
        let Some(mut other) = self.try_with(change, limits, self.quarter(), knows_each)? else {
            return Ok(best);
        };
        other.automata.machine.notes.locked.clear();
        Ok(other)
    }

    /// Follows the atoms that start as a counter or a flag.
    fn follow_counters(&mut self, best: Attempt<'w>) -> Result<Attempt<'w>> {
        if !best.is_complete() || !best.has(Flags::ATOMS) || best.faults() == 0 {
            return Ok(best);
        }
        let limits = Limits {
            atoms: Atoms::Simple,
            ..Limits::SHARP
        };
        let is_better = |other: &Attempt| {
            other.faults() < best.faults()
                && other.lock_count() <= best.lock_count()
                && other.escape_count() <= best.escape_count()
                && !other.loses_var_changes()
        };
        let other = self.try_with(|_| {}, limits, self.quarter(), is_better)?;
        Ok(other.unwrap_or(best))
    }
}
