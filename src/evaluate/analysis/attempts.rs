//! Chooses how much the evaluator keeps, and which of its attempts stands.
//!
//! Most bodies need one quick attempt. Another follows only if a limit that it would raise was met,
//! and something is in doubt. Each attempt is sound by itself, and all share one budget.

use std::collections::BTreeSet;
use std::rc::Rc;

use super::Job;
use super::automata::Automata;
use super::budget::Budget;
use crate::Result;
use crate::check::format::program::ChannelId;
use crate::check::{Checker, Report};
use crate::evaluate::code::Name;
use crate::evaluate::host::Datum;
use crate::evaluate::library::{VarRoot, World};
use crate::evaluate::machine::{Flags, Limits, Machine, Premises};
use crate::evaluate::value::{ChannelKind, Library, Value};

/// A first attempt in which one place starts more processes than this makes way for counting.
const SPAWNS_BEFORE_COUNTING: usize = 6;

/// A unit of the prover's work takes about as long as this many of a search.
const COUNTING_COST: usize = 2;

pub struct Attempt<'w> {
    pub automata: Automata<'w>,
    pub checked: Option<(Report, Checker)>,
    /// This attempt or another ran out, so a larger budget might have given a different result.
    pub met_budget: bool,
    /// What made a search run out, if this attempt is not complete or has not seen everything.
    pub growth: Option<Datum>,
    /// Why counting, if it was tried, did not give a complete result.
    pub uncounted: Option<String>,
}

impl Attempt<'_> {
    pub fn report(&self) -> Option<&Report> {
        self.checked.as_ref().map(|(report, _)| report)
    }

    pub fn is_complete(&self) -> bool {
        self.report().is_some_and(|report| report.complete)
    }

    pub fn has(&self, flags: Flags) -> bool {
        self.automata.machine.notes.flags.intersects(flags)
    }

    /// The program's own channels that an outsider may touch.
    pub fn escaped_channels(&self) -> BTreeSet<ChannelId> {
        let (Some(Report { escaped, .. }), machine) = (self.report(), &self.automata.machine)
        else {
            return BTreeSet::new();
        };
        let with_protocol = (0..).zip(machine.channels.keys()).filter_map(|(id, key)| {
            escaped
                .protocols
                .contains(&machine.links[key.link()? as usize].protocol)
                .then_some(id)
        });
        escaped
            .channels
            .iter()
            .copied()
            .chain(with_protocol)
            .collect()
    }

    /// The same, without the cells in which models keep their state.
    pub fn escaped_real_channels(&self) -> BTreeSet<ChannelId> {
        let mut escaped = self.escaped_channels();
        escaped.retain(|&id| self.automata.machine.channels[id as usize].kind != ChannelKind::Cell);
        escaped
    }

    pub fn faults(&self) -> usize {
        let doubts = |report: &Report| {
            report
                .sites
                .iter()
                .filter(|site| site.doubt.is_some())
                .count()
        };
        self.report()
            .map_or(0, |report| doubts(report) + report.findings.len())
    }

    /// How much it has not seen, and how many faults it has.
    pub fn gaps(&self) -> (usize, usize) {
        let notes = &self.automata.machine.notes;
        (
            self.escapes().len() + notes.assumptions.len() + notes.locked.len(),
            self.faults(),
        )
    }

    /// The premises, without the hopes that this attempt has shown to be wrong.
    fn corrected_premises(&self) -> Premises {
        let Machine {
            premises,
            notes,
            aliases,
            links,
            ..
        } = &self.automata.machine;
        let mut premises = premises.clone();
        premises.aliases |= !aliases.asked.borrow().is_disjoint(&self.escaped_channels());
        premises.result_escapes |=
            self.has(Flags::UNUSED_RESULT) && (self.faults() > 0 || !links.is_empty());
        premises.many_taps |= self.has(Flags::MANY_TAPS);
        premises.timeouts_carry |= self.has(Flags::TIMEOUTS_CARRY);
        premises.shared_buffers |= self.has(Flags::SHARED_BUFFERS);
        premises.changes_dispatch |= self.has(Flags::CHANGES_DISPATCH);
        premises.cancels |= self.has(Flags::CANCELS) && !premises.is_session;
        premises.mutates |= self.has(Flags::MUTATES) && premises.counts;
        if let Some(surroundings) = &mut premises.entry {
            self.correct(surroundings);
        }
        let is_library = |it: &Value| matches!(it, Value::Function(it) if it.subject.is_none());
        let may_be_set = |(var, root): &(&Rc<Name>, &VarRoot)| {
            let is_users = Library::of(&var.namespace).is_none() && !is_library(&root.value);
            notes.assigned.contains(*var) || (is_users && self.has(Flags::SETS_ANY_VAR))
        };
        if premises.follows_vars {
            premises.assigned.extend(notes.assigned.iter().cloned());
        }
        let set = notes.vars.iter().filter(may_be_set);
        premises.assigned.extend(set.map(|(var, _)| Rc::clone(var)));
        premises
    }
}

pub struct Attempts<'a, 'w> {
    world: &'w World<'w>,
    pub job: &'a Job,
    pub premises: Premises,
    pub left: Budget,
    /// What the last try may use, when all the others have run out.
    pub last_share: Budget,
    met_budget: bool,
    /// What made the first search that ran out do so.
    growth: Option<Datum>,
    /// The next attempt stops as soon as the body looks too large for a search.
    may_yield: bool,
}

impl<'w> Attempts<'_, 'w> {
    /// `if_cut_short` replaces the budget once the attempt meets a limit that the usual one raises.
    pub fn attempt(
        &mut self,
        limits: Limits,
        budget: Budget,
        if_cut_short: Budget,
    ) -> Result<Attempt<'w>> {
        let mut premises = self.premises.clone();
        loop {
            let suspects = self.world.classes.suspects.count();
            let mut machine = Machine::new(
                self.world,
                premises.clone(),
                limits,
                budget.within(self.left).steps,
            );
            if self.may_yield {
                machine.most_spawns = SPAWNS_BEFORE_COUNTING;
            }
            let mut automata = Automata::new(machine, budget.within(self.left), if_cut_short);
            let checked = automata.explore(self.job)?;
            automata.machine.review_outside_calls();
            let work = automata.work * if premises.counts { COUNTING_COST } else { 1 };
            self.left.spend(work, automata.machine.steps_taken());
            let found = Attempt {
                automata,
                checked,
                met_budget: false,
                growth: None,
                uncounted: None,
            };
            let corrected = found.corrected_premises();
            if !found.has(Flags::HASTY) {
                self.met_budget |= !found.is_complete()
                    && corrected.entry == premises.entry
                    && !premises.counts
                    && !found.has(Flags::LARGE);
                self.growth = self.growth.take().or_else(|| found.describe_growth());
            }
            self.premises.entry.clone_from(&corrected.entry);
            // A later attempt would otherwise spend its budget on learning these again.
            self.premises.cancels |= corrected.cancels;
            self.premises.mutates |= found.has(Flags::MUTATES);
            if corrected == premises && suspects == self.world.classes.suspects.count() {
                return Ok(found);
            }
            premises = corrected;
        }
    }

    /// The first attempt. A hasty one stands only if it leaves nothing at all to report.
    fn first(&mut self, budget: Budget, if_cut_short: Budget) -> Result<Attempt<'w>> {
        if self.may_yield && self.premises.entry.is_none() {
            let left = self.left;
            let hasty = self.attempt(Limits::HASTY, budget, if_cut_short)?;
            let notes = &hasty.automata.machine.notes;
            let is_silent = notes.assumptions.is_empty() && notes.throws.is_empty();
            if !hasty.has(Flags::HASTY) || (is_silent && hasty.is_flawless()) {
                return Ok(hasty);
            }
            self.left = left;
        }
        self.attempt(Limits::QUICK, budget, if_cut_short)
    }
}

/// Repeats an attempt under other premises, on a part of the budget.
pub fn vary<'w>(found: &Attempt<'w>, job: &Job, premises: Premises) -> Result<Attempt<'w>> {
    let (Machine { world, limits, .. }, left) =
        (&found.automata.machine, Budget::of(job.budget).quarter());
    Attempts {
        world,
        job,
        premises,
        left,
        last_share: left,
        met_budget: false,
        growth: None,
        may_yield: false,
    }
    .attempt(*limits, left, left)
}

pub fn best<'w>(world: &'w World, job: &Job) -> Result<Attempt<'w>> {
    let (whole, quarter) = (Budget::of(job.budget), Budget::of(job.budget).quarter());
    // The extra is for counting, so that its failure does not starve the search.
    let left = Budget {
        work: whole.work + quarter.work * COUNTING_COST,
        steps: whole.steps + quarter.steps * COUNTING_COST,
        ..whole
    };
    let mut attempts = Attempts {
        world,
        job,
        premises: job.premises.clone(),
        left,
        last_share: quarter,
        met_budget: false,
        growth: None,
        may_yield: job.count != Some(false),
    };
    let mut first = attempts.first(whole, quarter)?;
    attempts.may_yield = false;
    let counted = match job.count.unwrap_or_else(|| first.may_gain_by_counting()) {
        true => Some(attempts.count(quarter)?),
        false => None,
    };
    let uncounted = counted.as_ref().and_then(|it| it.report()?.limit.clone());
    let counted = counted.filter(Attempt::is_of_use);
    let is_best =
        |it: &Attempt| it.is_flawless() && !(first.is_complete() && first.gaps().0 < it.gaps().0);
    let counted = match counted {
        Some(counted) if is_best(&counted) || job.count.is_some() => return Ok(counted),
        other => other,
    };
    if first.has(Flags::LARGE) {
        if counted
            .as_ref()
            .is_some_and(Attempt::leaves_little_to_search)
        {
            attempts.left = quarter.quarter().within(attempts.left);
            attempts.last_share = attempts.left;
        }
        first = attempts.attempt(Limits::QUICK, whole, quarter)?;
    }
    let searched = attempts.refine(first)?;
    let best = counted.filter(|it| it.says_more_than(&searched));
    let best = best.unwrap_or(searched);
    Ok(Attempt {
        met_budget: attempts.met_budget,
        growth: (attempts.growth).filter(|_| !best.is_complete() || best.gaps().0 > 0),
        uncounted: uncounted.filter(|_| !best.is_flawless()),
        ..best
    })
}
