//! Chooses how much the evaluator keeps, and which of its attempts stands.
//!
//! Most bodies need one quick attempt. Another follows only if a limit that it would raise was met,
//! and something is in doubt. Each attempt is sound by itself, and is bounded by counts, never by
//! time.

use std::collections::BTreeSet;

use super::automata::Automata;
use super::{DEFAULT_BUDGET, Job};
use crate::Result;
use crate::check::format::program::ChannelId;
use crate::check::{Checker, Report};
use crate::evaluate::library::World;
use crate::evaluate::machine::{Flags, Limits, Machine, Premises, Why};
use crate::evaluate::value::ChannelKind;

/// What the evaluator may use under the default budget.
const STEPS: f64 = 400_000.0;
const LOCAL_STATES: f64 = 10_000.0;

/// The part of the budget that each attempt but the usual one gets.
const SHARE: f64 = 0.25;

pub struct Attempt<'w> {
    pub automata: Automata<'w>,
    pub checked: Option<(Report, Checker)>,
}

impl Attempt<'_> {
    pub fn report(&self) -> Option<&Report> {
        self.checked.as_ref().map(|(report, _)| report)
    }

    pub fn is_complete(&self) -> bool {
        self.report().is_some_and(|report| report.complete)
    }

    fn has(&self, flags: Flags) -> bool {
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

    fn faults(&self) -> usize {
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

    /// A limit that has this flag was met, and may be why something is not proved.
    fn may_suffer_from(&self, flag: Flags) -> bool {
        let mut escapes = self.automata.machine.notes.escapes.iter();
        self.has(flag) && (self.faults() > 0 || escapes.any(|escape| escape.why != Why::Returned))
    }

    /// The premises, without the hopes that this attempt has shown to be wrong.
    fn corrected_premises(&self) -> Premises {
        let Machine {
            premises,
            notes,
            aliases,
            ..
        } = &self.automata.machine;
        let mut premises = premises.clone();
        premises.aliases |= !aliases.asked.borrow().is_disjoint(&self.escaped_channels());
        premises.timeouts_carry |= self.has(Flags::TIMEOUTS_CARRY);
        premises.shared_buffers |= self.has(Flags::SHARED_BUFFERS);
        premises.assigned.extend(
            notes
                .vars
                .keys()
                .filter(|var| notes.assigned.contains(*var))
                .cloned(),
        );
        premises
    }
}

fn attempt<'w>(
    world: &'w World,
    job: &Job,
    mut premises: Premises,
    limits: Limits,
    share: f64,
) -> Result<Attempt<'w>> {
    let scale = share * (job.budget as f64 / DEFAULT_BUDGET as f64).max(0.1);
    loop {
        let machine = Machine::new(world, premises.clone(), limits, (STEPS * scale) as i64);
        let mut automata = Automata::new(machine, (LOCAL_STATES * scale) as usize);
        let checked = automata.explore(job, (job.budget as f64 * share).ceil() as usize)?;
        let found = Attempt { automata, checked };
        let corrected = found.corrected_premises();
        if corrected == premises {
            return Ok(found);
        }
        premises = corrected;
    }
}

pub fn best<'w>(world: &'w World, job: &Job) -> Result<Attempt<'w>> {
    let try_with = |limits, share| attempt(world, job, job.premises.clone(), limits, share);
    let mut best = try_with(Limits::QUICK, SHARE)?;
    let mut may_sharpen = true;
    if !best.is_complete() || best.may_suffer_from(Flags::CUT_SHORT) {
        let usual = try_with(Limits::USUAL, 1.0)?;
        may_sharpen = usual.is_complete();
        if usual.is_complete() || !best.is_complete() {
            best = usual;
        }
    }
    if !best.is_complete() {
        let premises = Premises {
            following: Default::default(),
            ..job.premises.clone()
        };
        best = Some(attempt(world, job, premises, Limits::BLUNT, SHARE)?)
            .filter(Attempt::is_complete)
            .unwrap_or(best);
    } else if may_sharpen && best.may_suffer_from(Flags::WIDENED) {
        best = Some(try_with(Limits::SHARP, SHARE)?)
            .filter(Attempt::is_complete)
            .unwrap_or(best);
    }
    if best.is_complete() && best.has(Flags::ATOMS) && best.faults() > 0 {
        let other = try_with(
            Limits {
                atoms: true,
                ..Limits::SHARP
            },
            SHARE,
        )?;
        let escapes = |found: &Attempt| found.escaped_real_channels().len();
        if other.is_complete()
            && other.faults() < best.faults()
            && escapes(&other) <= escapes(&best)
        {
            best = other;
        }
    }
    Ok(best)
}
