//! Shows that from every state, a run can go on to one in which nothing moves.
//!
//! Then a process that waits for ever is still waiting in such a state, and it is enough to ask
//! about those. As in the search, a loop that a choice can end is taken to end. So the run may pick
//! its way out of each choice, and may let no timeout fire that only keeps a loop going.
//!
//! The method is to strike out transitions that can fire only so many times, until none is left.

use std::collections::VecDeque;

use fixedbitset::FixedBitSet;
use rustc_hash::FxHashSet;

use super::equations::Equations;
use super::net::{Net, Place, PlaceId, Transition};
use super::outline::Move;
use crate::check::format::program::{Buffer, LocalId};

struct Pruning<'a> {
    equations: &'a Equations<'a>,
    net: &'a Net<'a>,
    /// The transitions that may fire endlessly.
    endless: FixedBitSet,
    /// The transitions that the run does not use.
    avoided: FixedBitSet,
    /// For each place, the transitions of the processes in it.
    moves: Vec<Vec<usize>>,
}

/// The states whose timeouts and defaults the run must not use, or `None` if it may never end.
pub fn patient_states(equations: &Equations) -> Option<FxHashSet<LocalId>> {
    let net = equations.net;
    let mut pruning = Pruning {
        equations,
        net,
        endless: (0..net.transitions.len()).collect(),
        avoided: FixedBitSet::with_capacity(net.transitions.len()),
        moves: vec![Vec::new(); net.places.len()],
    };
    for (index, transition) in net.transitions.iter().enumerate() {
        if let Some((from, _)) = transition.mover {
            pruning.moves[from as usize].push(index);
        }
    }
    let mut patient = FxHashSet::default();
    while !pruning.endless.is_clear() {
        let has_pruned = pruning.strike_out()
            || pruning.steer_choices(0)
            || pruning.steer_choices(usize::MAX - 1)
            || pruning.avoid_timeouts(&mut patient);
        has_pruned.then_some(())?;
    }
    Some(patient)
}

impl Pruning<'_> {
    fn endless(&self) -> impl Iterator<Item = &Transition> {
        self.endless
            .ones()
            .map(|index| &self.net.transitions[index])
    }

    fn avoid(&mut self, index: usize) {
        self.avoided.insert(index);
        self.endless.remove(index);
    }

    /// Strikes out what lacks an endless supply of processes, of messages or of room.
    fn strike_out(&mut self) -> bool {
        let (components, crowded) = (
            self.net.loops(|index| self.endless.contains(index)),
            self.crowded_places(),
        );
        let supplied: FixedBitSet = self
            .endless()
            .flat_map(Transition::outputs)
            .map(|it| it as usize)
            .collect();
        let takers = self.endless().filter(|it| it.takes.is_some());
        let emptied: FxHashSet<_> = takers.filter_map(|it| it.port).collect();
        let may_go_on = |transition: &Transition| {
            let has_process = transition.mover.is_none_or(|(from, _)| {
                let loops = |next: PlaceId| components[next as usize] == components[from as usize];
                crowded.contains(from as usize) || transition.next.is_some_and(loops)
            });
            let has_room = match transition.mover.zip(transition.port) {
                Some(((_, Move::New(_) | Move::Close(_)), port)) => !port.is_single,
                Some(((_, Move::Put(channel, _, stage)), port)) => {
                    let buffer = self.equations.tables.channel(channel).buffer;
                    let waits = stage.may_wait() && matches!(buffer, Buffer::None | Buffer::Fixed);
                    let fills = self.equations.stays_drained(port)
                        && self.equations.capacity(port).is_some();
                    !(waits && fills) || emptied.contains(&port)
                }
                _ => true,
            };
            has_process
                && has_room
                && transition
                    .takes
                    .is_none_or(|it| supplied.contains(it as usize))
        };
        let finite = self
            .endless
            .ones()
            .filter(|&it| !may_go_on(&self.net.transitions[it]));
        let finite: Vec<_> = finite.collect();
        finite.iter().for_each(|&index| self.endless.remove(index));
        !finite.is_empty()
    }

    /// The places that endlessly many processes may pass.
    fn crowded_places(&self) -> FixedBitSet {
        let mut crowded = FixedBitSet::with_capacity(self.moves.len());
        let mut pending: Vec<_> = self.endless().flat_map(|it| it.gives.clone()).collect();
        while let Some(place) = pending.pop() {
            if !crowded.put(place as usize) {
                let moves = self.moves[place as usize].iter();
                let endless = moves.filter(|&&it| self.endless.contains(it));
                pending.extend(endless.filter_map(|&it| self.net.transitions[it].next));
            }
        }
        crowded
    }

    /// Has each choice that is at most `reach` moves from a loop's exit take the shortest way.
    fn steer_choices(&mut self, reach: usize) -> bool {
        let is_exit = |&it: &usize| !self.endless.contains(it) && !self.avoided.contains(it);
        let mut ways: Vec<Option<(usize, usize)>> = self
            .moves
            .iter()
            .map(|moves| moves.iter().copied().find(is_exit).map(|exit| (0, exit)))
            .collect();
        let mut arrivals = vec![Vec::new(); ways.len()];
        for index in self.endless.ones() {
            let transition = &self.net.transitions[index];
            if let Some(((from, _), next)) = transition.mover.zip(transition.next) {
                arrivals[next as usize].push((from as usize, index));
            }
        }
        let exits = (0..ways.len()).filter(|&place| ways[place].is_some());
        let mut pending: VecDeque<_> = exits.map(|place| (place, 0)).collect();
        while let Some((place, distance)) = pending.pop_front().filter(|it| it.1 < reach) {
            for &(from, index) in &arrivals[place] {
                if ways[from].is_none() {
                    ways[from] = Some((distance + 1, index));
                    pending.push_back((from, distance + 1));
                }
            }
        }
        let is_detour = |&index: &usize| match self.net.transitions[index].mover {
            Some((from, Move::Choose)) => ways[from as usize].is_some_and(|(_, way)| way != index),
            _ => false,
        };
        let detours: Vec<_> = self.endless.ones().filter(is_detour).collect();
        detours.iter().for_each(|&index| self.avoid(index));
        !detours.is_empty()
    }

    /// Has each process that could time out endlessly wait for its channels.
    fn avoid_timeouts(&mut self, patient: &mut FxHashSet<LocalId>) -> bool {
        let (net, tables, before) = (self.net, self.equations.tables, patient.len());
        let timed_out_in = |transition: &Transition| match transition.mover {
            Some((from, Move::Wait | Move::Default)) => match net.places[from as usize] {
                Place::At(state, _) => tables.op(state).channels().next().map(|_| state),
                _ => None,
            },
            _ => None,
        };
        patient.extend(self.endless().filter_map(timed_out_in));
        for (index, transition) in net.transitions.iter().enumerate() {
            if timed_out_in(transition).is_some_and(|state| patient.contains(&state)) {
                self.avoid(index);
            }
        }
        patient.len() > before
    }
}
