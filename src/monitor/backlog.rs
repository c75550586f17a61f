//! The rounds of long queues that a monitor keeps outside its state.
//!
//! `protocol::causal::replicas::backlog` says why, and changes the terms. This module keeps the
//! rounds in order, together with the host's slots for their payloads.

use std::collections::VecDeque;

use super::slots::SlotTable;
use crate::protocol::causal::replicas::backlog::{needs, return_all, transfer};
use crate::protocol::{Flags, Lazy, Need, Queue, Round, Store, Term, Transfer};

#[derive(Clone, Default)]
pub struct Backlog {
    queues: Vec<HeldQueue>,
}

#[derive(Clone)]
struct HeldQueue {
    queue: Queue,
    /// Oldest first, with the number of equal rounds in a row. Their slots are the host's.
    rounds: VecDeque<(Round, u64)>,
    /// How many rounds of each kind there are.
    counts: Vec<u64>,
}

impl HeldQueue {
    fn push(&mut self, round: Round) {
        let kind = round.kind as usize;
        self.counts.resize(self.counts.len().max(kind + 1), 0);
        self.counts[kind] += 1;
        match self.rounds.back_mut() {
            Some((youngest, count)) if *youngest == round && round.slot.is_none() => *count += 1,
            _ => self.rounds.push_back((round, 1)),
        }
    }

    fn pop(&mut self) -> Round {
        let (round, count) = &mut self.rounds[0];
        let round = *round;
        *count -= 1;
        if *count == 0 {
            self.rounds.pop_front();
        }
        self.counts[round.kind as usize] -= 1;
        round
    }
}

/// The same round, with its payload in a slot that a term can read.
fn readmit(round: Round, slots: &mut SlotTable) -> Round {
    let slot = round.slot.map(|host| slots.readmit(host));
    Round { slot, ..round }
}

impl Backlog {
    pub fn is_empty(&self) -> bool {
        self.queues.is_empty()
    }

    pub fn is_same(&self, other: &Self) -> bool {
        let has = |ours: &HeldQueue| {
            let mut theirs = other.queues.iter();
            theirs.any(|it| it.queue == ours.queue && it.rounds == ours.rounds)
        };
        self.queues.len() == other.queues.len() && self.queues.iter().all(has)
    }

    /// Evens out the queues of the state that a step has led to, and gives the state to keep.
    pub fn balance(
        &mut self,
        store: &mut Store,
        slots: &mut SlotTable,
        mut state: Term,
    ) -> Lazy<Term> {
        let needs = needs(store, state);
        // A queue is gone if the step has ruled out the ways that had it.
        self.queues.retain(|held| {
            let is_held = |it: &(Queue, Need)| it.0 == held.queue && it.1 != Need::Begin;
            let stays = needs.iter().any(is_held);
            if !stays {
                let hosts = held.rounds.iter().filter_map(|it| it.0.slot);
                hosts.for_each(|host| slots.drop_held(host));
            }
            stays
        });
        for &(queue, need) in &needs {
            if store.has(state, Flags::SPLITS) {
                break;
            }
            let at = self.queues.iter().position(|it| it.queue == queue);
            state = match (need, at) {
                (Need::Begin | Need::HoldOne, _) => self.hold(store, slots, state, (queue, at))?,
                (Need::ReturnOne, Some(at)) => self.return_one(store, slots, state, at)?,
                (Need::ReturnAll, Some(at)) => self.return_queue(store, slots, state, at)?,
                _ => state,
            };
        }
        // The parts of a split state step on their own, so none of them may lack any rounds. A
        // transfer can bring that about too, by making the ways of a choice equal.
        if store.has(state, Flags::SPLITS) {
            return self.return_everything(store, slots, state);
        }
        Ok(state)
    }

    /// The state with every held round back in it.
    pub fn return_everything(
        &mut self,
        store: &mut Store,
        slots: &mut SlotTable,
        mut state: Term,
    ) -> Lazy<Term> {
        while !self.is_empty() {
            state = self.return_queue(store, slots, state, 0)?;
        }
        Ok(state)
    }

    fn hold(
        &mut self,
        store: &mut Store,
        slots: &mut SlotTable,
        state: Term,
        (queue, at): (Queue, Option<usize>),
    ) -> Lazy<Term> {
        let (begins, stored) = (at.is_none(), slots.stored);
        let moved = transfer(store, state, queue, Transfer::Hold { begins, stored })?;
        let Some((state, round)) = moved else {
            return at.map_or(Ok(state), |at| self.return_queue(store, slots, state, at));
        };
        let at = at.unwrap_or_else(|| {
            self.queues.push(HeldQueue {
                queue,
                rounds: VecDeque::new(),
                counts: Vec::new(),
            });
            self.queues.len() - 1
        });
        let slot = round.slot.map(|slot| slots.hold(slot));
        self.queues[at].push(Round { slot, ..round });
        Ok(state)
    }

    fn return_one(
        &mut self,
        store: &mut Store,
        slots: &mut SlotTable,
        state: Term,
        at: usize,
    ) -> Lazy<Term> {
        let held = &mut self.queues[at];
        let round = readmit(held.pop(), slots);
        let (queue, last) = (held.queue, held.rounds.is_empty());
        let how = Transfer::Return {
            round,
            last_of_kind: held.counts[round.kind as usize] == 0,
            last,
        };
        if last {
            self.queues.swap_remove(at);
        }
        let moved = transfer(store, state, queue, how)?;
        Ok(moved.expect("every group takes back the same round").0)
    }

    #[cold]
    fn return_queue(
        &mut self,
        store: &mut Store,
        slots: &mut SlotTable,
        state: Term,
        at: usize,
    ) -> Lazy<Term> {
        let held = self.queues.swap_remove(at);
        let rounds = held.rounds.into_iter();
        let rounds: Vec<_> = rounds.map(|it| (readmit(it.0, slots), it.1)).collect();
        return_all(store, state, held.queue, &rounds)
    }
}
