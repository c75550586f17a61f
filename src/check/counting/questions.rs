//! Asks the equations which gates a run may pass, and which faults it may meet.
//!
//! A question about a state is put for the processes that hold only watched members. The answer
//! then holds for all, since the members that any one process holds may be the watched ones.

use std::collections::BTreeSet;

use rustc_hash::FxHashSet;

use super::Suspects;
use super::equations::Equations;
use super::net::{Count, Place, PlaceId, Port};
use super::order::Tally;
use super::outline::{Gate, Move};
use super::termination::patient_states;
use crate::check::arithmetic::{Case, Sum};
use crate::check::format::program::{
    Branch, Buffer, ChannelId, Filling, LocalId, Offer, Op, Program,
};
use crate::check::format::report::FindingKind;
use crate::check::model::Model;

/// A size that is not known is taken to be no larger, where only that would cause an overflow.
const MODEST_SIZE: i64 = 16;
const FIRST_TRIES: usize = 64;

impl<'a> Equations<'a> {
    /// Whether some process may be in the state while the case holds.
    fn may_be_in(&mut self, state: LocalId, mut case: Case) -> bool {
        self.net.watching(state).is_some_and(|place| {
            case.push(self.solver.some(self.content(place)));
            self.solver.focus = place;
            self.may_hold(case)
        })
    }

    /// The same, for a case that does not depend on which members are watched. That allows more to
    /// be ruled out: if no process of some state that holds watched members can be there, none can.
    pub(super) fn may_meet(&mut self, state: LocalId, mut case: Case) -> bool {
        if !self.may_be_in(state, case.clone()) {
            return false;
        }
        case.push(self.solver.some(self.all_in(state)));
        for (&other, places) in self.net.states.iter().filter(|it| it.1.len() > 1) {
            if !self.may_be_in(other, case.clone()) {
                case.extend(places.iter().map(|&it| self.solver.none(self.content(it))));
            }
        }
        self.may_hold(case)
    }

    pub(super) fn may_pass(&mut self, (state, kind): Gate) -> bool {
        let mut case = Vec::new();
        if let Move::ClosedPut(id) | Move::ClosedTake(id) | Move::CloseAgain(id) = kind {
            let closed = self.count(Port::single(id), Count::Closed)
                + self.count(Port::single(id), Count::Escaped);
            case.push(self.solver.some(closed));
        }
        if let Move::ClosedTake(channel) = kind {
            case.push(self.solver.none(self.messages(Port::single(channel))));
        }
        let branches = self.tables.op(state).branches().iter();
        for offer in branches
            .map(|it| it.offer)
            .filter(|_| kind == Move::Default)
        {
            let Some(channel) = offer.channel() else {
                continue;
            };
            if self.net.outline.traffic[&channel].may_escape {
                continue;
            }
            case.push(
                self.solver
                    .none(self.count(Port::single(channel), Count::Closed)),
            );
            match self.lack_of_buffer(Port::single(channel), offer) {
                Some(lack) => case.extend(lack),
                None => return false,
            }
        }
        self.may_be_in(state, case)
    }

    /// What holds while a port's buffer cannot serve an offer, or `None` if it always can.
    fn lack_of_buffer(&mut self, port: Port, offer: Offer) -> Option<Case> {
        let held = self.messages(port);
        let Offer::Put { stage, .. } = offer else {
            return Some(Vec::from_iter(
                port.is_single.then(|| self.solver.none(held)),
            ));
        };
        match self.tables.channel(port.channel).buffer {
            _ if !stage.may_wait() => None,
            Buffer::None => Some(Vec::new()),
            Buffer::Fixed => {
                let capacity = self.capacity(port)?;
                let full = if port.is_single { capacity } else { 1.into() };
                let beyond = held + self.count(port, Count::Reserved) - full;
                Some(vec![self.solver.at_least(beyond, 0)])
            }
            Buffer::Dropping | Buffer::Sliding | Buffer::Promise => None,
        }
    }

    pub(super) fn suspects(&mut self, model: &'a Model) -> Suspects {
        let tally = Tally::new(model, self);
        let mut suspects = Suspects {
            doubts: &tally.doubts(self) | &self.net.outline.payload_doubts,
            leaves_waiting: self.may_leave_waiting(&model.program),
            ..Suspects::default()
        };
        let mut note = |kind, site| _ = suspects.findings.insert((kind, site));
        for &state in self.net.outline.steps.keys() {
            if let Some(kind) = self.finding_at(state) {
                note(kind, self.tables.op(state).site());
            }
        }
        if model
            .program
            .max_waiting
            .is_some_and(|most| self.may_overflow(most))
        {
            note(FindingKind::Overflow, None);
        }
        let patient = patient_states(self);
        // With no site, a spin stands for any fault of a run that never ends.
        if patient.is_none() {
            note(FindingKind::Spin, None);
        }
        let stuck = self.stuck_states(&patient.unwrap_or_default());
        for &state in &stuck {
            note(FindingKind::Deadlock, self.tables.op(state).site());
        }
        if model.program.session || !model.monitors.is_empty() {
            let ended: Case = stuck
                .iter()
                .map(|&state| self.solver.none(self.all_in(state)))
                .collect();
            let linked = (0..)
                .zip(&self.tables.channels)
                .filter(|(_, it)| it.link.is_some());
            let unread = linked
                .map(|(channel, _)| self.messages(Port::single(channel)))
                .sum();
            let orphan = (FindingKind::Orphan, self.solver.some(unread));
            let owed = tally
                .unfinished(self)
                .into_iter()
                .map(|it| (FindingKind::Incomplete, it));
            for (kind, bound) in owed.chain([orphan]) {
                if self.may_hold([&ended[..], &[bound]].concat()) {
                    note(kind, None);
                }
            }
        }
        suspects
    }

    /// Whether a session's main process may have ended while another waits for an outsider.
    fn may_leave_waiting(&mut self, program: &Program) -> bool {
        let (outline, tables) = (self.net.outline, self.tables);
        let is_outside = |branch: &Branch| match branch.offer.channel() {
            Some(channel) => (outline.traffic.get(&channel)).is_some_and(|it| it.may_escape),
            None => branch.offer == Offer::OutsideWait,
        };
        let ends = |branch: &Branch| matches!(branch.offer, Offer::Wait | Offer::Default);
        let mut waiting = Vec::from_iter(outline.steps.keys().copied());
        waiting.retain(|&state| {
            let branches = tables.op(state).branches();
            branches.iter().any(is_outside) && !branches.iter().any(ends)
        });
        if waiting.is_empty() || !(program.session && program.leaves_parked) {
            return false;
        }
        let children = tables.states.iter().filter_map(|it| match it.op {
            Op::Spawn { child, .. } => Some(child),
            _ => None,
        });
        let (main, others) = (tables.reached([program.main]), tables.reached(children));
        let at_main = main.difference(&others).map(|&it| self.all_in(it));
        let ended = self.solver.none(at_main.sum());
        (waiting.into_iter()).any(|state| self.may_be_in(state, vec![ended]))
    }

    fn finding_at(&mut self, state: LocalId) -> Option<FindingKind> {
        let op = self.tables.op(state);
        let (kind, case) = match (op, op.channels().next()) {
            (Op::NilPut { .. }, _) => (FindingKind::NilPut, Vec::new()),
            _ if !self.tables.warns(op.site()) => return None,
            (_, None) => (FindingKind::Warning, Vec::new()),
            (_, Some(channel)) => {
                let holders =
                    self.holders(channel) + self.count(Port::single(channel), Count::Escaped);
                (FindingKind::Warning, vec![self.solver.at_most(holders, 1)])
            }
        };
        self.may_be_in(state, case).then_some(kind)
    }

    /// How many processes and messages hold a channel, or the watched member of a family.
    fn holders(&self, channel: ChannelId) -> Sum {
        let holds = |(_, place): &(PlaceId, &Place)| {
            let (all, watched) = match place {
                Place::At(state, watched) => (&self.tables.states[*state as usize].holds, watched),
                Place::Message(_, payload, watched) => {
                    (&self.tables.payload(*payload).holds, watched)
                }
                _ => return false,
            };
            all.contains(&channel) && self.net.port(channel, watched).is_single
        };
        let places = (0..).zip(&self.net.places).filter(holds);
        places.map(|(place, _)| self.content(place)).sum()
    }

    pub(super) fn all_in(&self, state: LocalId) -> Sum {
        let places = self.net.states.get(&state).into_iter().flatten();
        places.map(|&place| self.content(place)).sum()
    }

    /// The equations take a copy to have all that its source ever gets.
    pub(super) fn may_put_after_copy(&mut self) -> bool {
        let net = self.net;
        net.transitions
            .iter()
            .enumerate()
            .any(|(index, transition)| {
                let Some((from, Move::New(channel))) = transition.mover else {
                    return false;
                };
                let (Some(Filling::Copy(source)), Place::At(_, watched)) = (
                    self.tables.channel(channel).starts_with,
                    &net.places[from as usize],
                ) else {
                    return false;
                };
                let source = net.port(source, watched);
                let both = [self.times([index]), self.offering(source, true)];
                let case = both.map(|sum| self.solver.some(sum));
                source.is_single && self.may_hold(case.into())
            })
    }

    fn may_overflow(&mut self, most: usize) -> bool {
        let mut ends: Vec<_> = self.offers.keys().copied().collect();
        ends.retain(|(port, _)| port.is_single);
        ends.sort_unstable();
        ends.into_iter().any(|(port, puts)| {
            let (mut waiting, mut offer, mut is_pending) = (Sum::default(), None, false);
            for &(place, state) in &self.offers[&(port, puts)] {
                let op = self.tables.op(state);
                let mut offers = op.branches().iter().map(|it| it.offer);
                offer = offers.find(|it| it.channel() == Some(port.channel));
                is_pending |= matches!(offer, Some(Offer::Put { parked: true, .. }));
                // A step with no site is inside a model, and is no operation that could throw.
                if !op.has_default() && op.site().is_some() {
                    waiting = waiting + self.content(place);
                    self.solver.focus = place;
                }
            }
            let Some(mut case) = offer.and_then(|offer| self.lack_of_buffer(port, offer)) else {
                return false;
            };
            case.push(self.solver.at_least(waiting, most as i64 + 1));
            // Nothing slows a loop of `put!`, so its count is not taken to be modest.
            for &size in self.sizes.iter().filter(|_| !is_pending) {
                case.push(self.solver.at_most(Sum::of([size]), MODEST_SIZE));
            }
            self.may_hold(case)
        })
    }

    /// The states in which a process may wait when nothing can move. From here on, the equations
    /// describe only such moments.
    fn stuck_states(&mut self, patient: &FxHashSet<LocalId>) -> Vec<LocalId> {
        let unharmed = self.solver.none(self.content_of(&Place::Aborted));
        self.solver.require(unharmed);
        let (net, mut open) = (self.net, Vec::new());
        for (place, state, watched) in net.processes() {
            self.solver.focus = place;
            let offers = self.tables.op(state).branches().iter().map(|it| it.offer);
            let waits = offers.map(|offer| match offer.channel() {
                Some(channel) => self.wait(net.port(channel, watched), offer),
                None => patient.contains(&state).then(Vec::new),
            });
            match waits.collect::<Option<Vec<_>>>() {
                Some(waits) if matches!(self.tables.op(state), Op::Select { .. }) => {
                    self.solver
                        .require_if(self.content(place), vec![waits.concat()]);
                    open.push(state);
                }
                _ => {
                    let gone = self.solver.none(self.content(place));
                    self.solver.require(gone);
                }
            }
        }
        open.sort_unstable();
        open.dedup();
        self.rule_out(open)
    }

    /// Keeps the states in which a process may be. Each that is ruled out helps with the rest.
    fn rule_out(&mut self, mut open: Vec<LocalId>) -> Vec<LocalId> {
        // Along a pipeline, a put is ruled out by what comes after it, and a take by what comes
        // before.
        let is_put = |branch: &Branch| matches!(branch.offer, Offer::Put { .. });
        let ranks = self.net.outline.ranks_from_downstream(self.tables);
        open.sort_by_key(|&state| {
            let rank = i64::from(ranks[state as usize]);
            let puts = self.tables.op(state).branches().iter().any(is_put);
            (!puts, if puts { rank } else { -rank })
        });
        let families = self.net.messages.keys().filter(|port| !port.is_single);
        let mut unread: BTreeSet<_> = families.copied().collect();
        // A question that comes too early is long. So all are cut short, until none has an answer.
        let most_tries = std::mem::replace(&mut self.solver.max_tries, FIRST_TRIES);
        while !open.is_empty() {
            let (before, mut was_cut_short) = (open.len(), false);
            open.retain(|&state| {
                let may_wait = self.may_be_in(state, Vec::new());
                was_cut_short |= self.solver.was_cut_short();
                for &place in self.net.states[&state].iter().filter(|_| !may_wait) {
                    let gone = self.solver.none(self.content(place));
                    self.solver.require(gone);
                    self.solver.max_tries = FIRST_TRIES;
                }
                may_wait
            });
            if open.len() < before {
                open.reverse();
            } else if was_cut_short && self.solver.max_tries < most_tries {
                self.solver.max_tries *= 4;
            } else if !self.rule_out_leftovers(&mut unread) {
                break;
            }
        }
        self.solver.max_tries = most_tries;
        open
    }

    /// Empties each of these families if its watched member must be empty. True if there was one.
    fn rule_out_leftovers(&mut self, families: &mut BTreeSet<Port>) -> bool {
        let before = families.len();
        families.retain(|&others| {
            let some = self
                .solver
                .some(self.messages(Port::single(others.channel)));
            let may_be_left = self.may_hold(vec![some]);
            if !may_be_left {
                let none = self.solver.none(self.messages(others));
                self.solver.require(none);
            }
            may_be_left
        });
        families.len() < before
    }

    /// What holds of a port while an offer waits there and nothing can move.
    fn wait(&mut self, port: Port, offer: Offer) -> Option<Case> {
        // A channel that starts with its messages is closed from the start.
        let is_open = self.tables.channel(port.channel).starts_with.is_none();
        let mut case = self.lack_of_buffer(port, offer).filter(|_| is_open)?;
        let (closed, reserved) = (
            self.count(port, Count::Closed),
            self.count(port, Count::Reserved),
        );
        let is_unbuffered = self.tables.channel(port.channel).buffer == Buffer::None;
        let mut zeros = Vec::new();
        match (offer, port.is_single) {
            // A reserved place keeps a take waiting on a closed channel too.
            (Offer::Take { .. }, true) => {
                zeros.push(closed - reserved);
                zeros.extend(is_unbuffered.then(|| self.offering(port, true)));
            }
            (Offer::Take { .. }, false) => {
                zeros.push(closed + 1 - reserved - self.count(port, Count::Made));
            }
            (_, true) => {
                zeros.push(self.count(port, Count::Escaped));
                zeros.extend(
                    self.stays_drained(port)
                        .then(|| self.count(port, Count::Drained)),
                );
            }
            (_, false) => {}
        }
        case.extend(zeros.into_iter().map(|sum| self.solver.none(sum)));
        Some(case)
    }
}
