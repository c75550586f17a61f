//! The last few steps of one monitor, kept so that a loop can repeat them without the lock that
//! all monitors of a protocol share. Its terms and guards are pinned, so eviction cannot change them.

use std::ops::Range;

use smallvec::SmallVec;

use super::Verdicts;
use crate::protocol::{Action, Edge, Guard, SortId, Store, Term};

const MAX_STOPS: usize = 16;
const MAX_TESTS: usize = 32;
pub const MAX_TESTS_IN_STEP: usize = 8;

#[derive(Clone, Copy)]
struct Way {
    action: Action,
    sort: Option<SortId>,
    to: u8,
}

struct Stop {
    term: Term,
    /// The two that were learnt last.
    ways: [Option<Way>; 2],
}

/// A guard, the slot that it reads, and whether the payload satisfied it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Test {
    pub guard: Guard,
    pub read: Option<u32>,
    pub passed: bool,
}

/// Sorted, one for each guard that an action meets in a state.
pub type Tests = SmallVec<[Test; MAX_TESTS_IN_STEP]>;

/// The slot that a step filled, and the one that it emptied.
#[derive(Clone, Copy)]
pub struct Slots {
    pub stored: Option<u32>,
    pub freed: Option<u32>,
}

/// A step that is not plain: it asked about sorts, had several ways to go, or moved payloads.
struct Turnoff {
    from: u8,
    action: Action,
    tests: Range<u8>,
    slots: Slots,
    to: u8,
}

#[derive(Default)]
pub struct Circuit {
    stops: SmallVec<[Stop; MAX_STOPS]>,
    turnoffs: SmallVec<[Turnoff; MAX_STOPS]>,
    tests: SmallVec<[Test; MAX_TESTS]>,
    /// While there is one, this is the monitor's state, and its `Run` may lag behind.
    at: Option<u8>,
}

impl Circuit {
    /// Takes the step if it is a known one.
    #[inline]
    pub fn follow(&mut self, action: Action, verdicts: Verdicts) -> bool {
        let Some(at) = self.at else { return false };
        let passes = |way: &&Way| {
            way.action == action && way.sort.is_none_or(|sort| verdicts.on(sort) == Some(true))
        };
        let way = self.stops[at as usize].ways.iter().flatten().find(passes);
        way.map(|way| self.at = Some(way.to)).is_some()
    }

    /// The ways in which an action has been taken from here, each with its tests.
    #[inline]
    fn turnoffs(&self, action: Action) -> impl Iterator<Item = (&Turnoff, &[Test])> {
        let here = move |it: &&Turnoff| Some(it.from) == self.at && it.action == action;
        self.turnoffs.iter().filter(here).map(|it| {
            let Range { start, end } = it.tests;
            (it, &self.tests[start as usize..end as usize])
        })
    }

    /// The guards that an action meets here, if it has been taken here before.
    #[inline]
    pub fn tests(&self, action: Action) -> Option<&[Test]> {
        self.turnoffs(action).next().map(|(_, tests)| tests)
    }

    /// Takes the step if it is known for a payload that satisfies just these guards.
    #[inline]
    pub fn turn_off(&mut self, action: Action, passes: impl Fn(Guard) -> bool) -> Option<Slots> {
        let agrees = |test: &Test| passes(test.guard) == test.passed;
        let (&Turnoff { slots, to, .. }, _) =
            (self.turnoffs(action)).find(|(_, tests)| tests.iter().all(agrees))?;
        self.at = Some(to);
        Some(slots)
    }

    pub fn term(&self) -> Option<Term> {
        self.at.map(|at| self.stops[at as usize].term)
    }

    /// Gives the state back, for the `Run` to go on from.
    pub fn leave(&mut self) -> Option<Term> {
        let term = self.term();
        self.at = None;
        term
    }

    /// Notes a step that was just taken, and that had no other way to go.
    pub fn learn(&mut self, store: &mut Store, from: Term, action: Action, edge: Edge) {
        let (from, to) = self.stops_at(store, from, edge.to);
        let sort = edge.guard.sort;
        let ways = &mut self.stops[from as usize].ways;
        *ways = [Some(Way { action, sort, to }), ways[0]];
        self.at = Some(to);
    }

    /// Notes any other step that was just taken.
    pub fn learn_turnoff(
        &mut self,
        store: &mut Store,
        (from, action, to): (Term, Action, Term),
        tests: &[Test],
        slots: Slots,
    ) {
        let (from, to) = self.stops_at(store, from, to);
        self.at = Some(from);
        if !self.turnoffs(action).any(|(_, known)| known == tests) {
            let start = self.tests.len() as u8;
            self.tests.extend_from_slice(tests);
            tests.iter().for_each(|it| store.pin_guard(it.guard));
            self.turnoffs.push(Turnoff {
                from,
                action,
                tests: start..self.tests.len() as u8,
                slots,
                to,
            });
        }
        self.at = Some(to);
    }

    /// Starts afresh if another step might not fit, so that no step allocates.
    fn stops_at(&mut self, store: &mut Store, from: Term, to: Term) -> (u8, u8) {
        if self.stops.len() + 2 > MAX_STOPS
            || self.turnoffs.len() == MAX_STOPS
            || self.tests.len() + MAX_TESTS_IN_STEP > MAX_TESTS
        {
            self.release(store);
        }
        (self.stop_at(store, from), self.stop_at(store, to))
    }

    fn stop_at(&mut self, store: &mut Store, term: Term) -> u8 {
        let known = self.stops.iter().position(|stop| stop.term == term);
        known.unwrap_or_else(|| {
            store.pin(term);
            let ways = [None; 2];
            self.stops.push(Stop { term, ways });
            self.stops.len() - 1
        }) as u8
    }

    pub fn release(&mut self, store: &mut Store) {
        self.at = None;
        self.stops.drain(..).for_each(|stop| store.unpin(stop.term));
        self.tests
            .drain(..)
            .for_each(|it| store.unpin_guard(it.guard));
        self.turnoffs.clear();
    }
}
