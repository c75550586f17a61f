//! A small cache of one monitor's recent steps.
//!
//! All monitors of a protocol share one store behind one lock. Most sessions go round a short loop,
//! so each monitor keeps its last few states and the steps between them, and repeats those steps
//! without the lock. The cache pins its terms and guards, so an eviction cannot change them.
//!
//! Example: under `(ask; answer)*`, the first round takes the lock twice and no later round does.
//!
//! A host for which each call is costly may go one step further. It notes each [`Repeat`], takes
//! such steps by itself, and tells the monitor where they have led only when it next needs it.

use std::ops::Range;

use smallvec::SmallVec;

use super::slots::SlotChange;
use super::verdicts::Verdicts;
use crate::protocol::{Action, Edge, Guard, SortId, Store, Term};

/// This bounds the guarded steps too, so that a state can list its own as the bits of a word.
const MAX_STATES: usize = 64;
const MAX_TESTS: usize = 128;
/// A cache of up to so many states needs no allocation.
const FEW_STATES: usize = 16;
pub const MAX_TESTS_IN_STEP: usize = 8;

/// A step with one way to go, which asks nothing and binds nothing.
#[derive(Clone, Copy)]
struct PlainStep {
    action: Action,
    sort: Option<SortId>,
    to: u8,
}

#[derive(Default)]
struct CachedState {
    /// The last two plain steps that were taken from this state.
    steps: [Option<PlainStep>; 2],
    /// One bit for each of the guarded steps that start here.
    guarded: u64,
}

/// A guard, the slot that it reads, and whether the payload satisfied it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Test {
    pub guard: Guard,
    pub read: Option<u32>,
    pub passed: bool,
}

/// One test for each guard that an action meets in a state, sorted by guard.
pub type Tests = SmallVec<[Test; MAX_TESTS_IN_STEP]>;

/// A step that is not plain: it asked about sorts, had several ways to go, or moved payloads.
struct GuardedStep {
    action: Action,
    tests: Range<u8>,
    slots: SlotChange,
    to: u8,
}

/// A step between two cached states, which always goes the same way for the same answers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Repeat {
    /// The numbers of the states mean the same for as long as this stays the same.
    pub generation: u64,
    pub from: u32,
    pub to: u32,
}

#[derive(Default)]
pub struct StepCache {
    /// The term of each state. They are kept together, since each new step searches them.
    terms: SmallVec<[Term; FEW_STATES]>,
    states: SmallVec<[CachedState; FEW_STATES]>,
    guarded_steps: SmallVec<[GuardedStep; FEW_STATES]>,
    tests: SmallVec<[Test; 2 * FEW_STATES]>,
    /// The monitor's state, if it is in the cache. The `SplitTerm` may then lag behind it.
    current: Option<u8>,
    /// How often the cache has been emptied.
    generation: u64,
    /// The last step, if it was one that the cache knew.
    pub repeated: Option<Repeat>,
}

impl StepCache {
    #[inline]
    pub fn begin_step(&mut self) {
        self.repeated = None;
    }

    #[inline]
    fn repeat(&self, from: impl Into<u32>, to: impl Into<u32>) -> Repeat {
        Repeat {
            generation: self.generation,
            from: from.into(),
            to: to.into(),
        }
    }

    #[inline]
    fn follow(&mut self, to: u8) {
        self.repeated = self.current.replace(to).map(|from| self.repeat(from, to));
    }

    /// A residual's states have numbers of their own, and any of its steps can be repeated.
    pub fn note_residual_step(&mut self, from: u32, to: u32) {
        self.repeated = Some(self.repeat(from, to));
    }

    /// Makes a cached state the monitor's, and gives its term.
    pub fn enter(&mut self, state: u32) -> Option<Term> {
        let term = *self.terms.get(state as usize)?;
        self.current = Some(state as u8);
        Some(term)
    }

    /// Takes the step if it is a cached plain step.
    #[inline]
    pub fn take_plain(&mut self, action: Action, verdicts: Verdicts) -> bool {
        let Some(current) = self.current else {
            return false;
        };
        let passes = |step: &&PlainStep| {
            step.action == action && step.sort.is_none_or(|sort| verdicts.on(sort) == Some(true))
        };
        let step = self.states[current as usize]
            .steps
            .iter()
            .flatten()
            .find(passes);
        step.map(|step| step.to).map(|to| self.follow(to)).is_some()
    }

    /// The ways in which an action has been taken from here, each with its tests.
    #[inline]
    fn guarded_steps(&self, action: Action) -> impl Iterator<Item = (&GuardedStep, &[Test])> {
        let mut left = self
            .current
            .map_or(0, |it| self.states[it as usize].guarded);
        let from_here = std::iter::from_fn(move || {
            let index = (left != 0).then(|| left.trailing_zeros())?;
            left &= left - 1;
            Some(&self.guarded_steps[index as usize])
        });
        from_here.filter(move |it| it.action == action).map(|it| {
            let Range { start, end } = it.tests;
            (it, &self.tests[start as usize..end as usize])
        })
    }

    /// The guards that an action meets here, if it has been taken here before.
    #[inline]
    pub fn tests(&self, action: Action) -> Option<&[Test]> {
        self.guarded_steps(action).next().map(|(_, tests)| tests)
    }

    /// Takes the step if it is known for a payload that satisfies just these guards.
    #[inline]
    pub fn take_guarded(
        &mut self,
        action: Action,
        passes: impl Fn(Guard) -> bool,
    ) -> Option<SlotChange> {
        let agrees = |test: &Test| passes(test.guard) == test.passed;
        let (&GuardedStep { slots, to, .. }, _) =
            (self.guarded_steps(action)).find(|(_, tests)| tests.iter().all(agrees))?;
        self.follow(to);
        Some(slots)
    }

    pub fn term(&self) -> Option<Term> {
        self.current.map(|current| self.terms[current as usize])
    }

    /// Gives the state back, for the `SplitTerm` to go on from.
    pub fn leave(&mut self) -> Option<Term> {
        let term = self.term();
        self.current = None;
        term
    }

    /// Notes a change of state that was no step.
    pub fn learn_move(&mut self, store: &mut Store, from: Term, to: Term) -> Repeat {
        let (from, to) = self.indices_of(store, from, to);
        self.current = Some(to);
        self.repeat(from, to)
    }

    /// Notes a step that was just taken, and that had no other way to go.
    pub fn learn_plain(&mut self, store: &mut Store, from: Term, action: Action, edge: Edge) {
        let (from, to) = self.indices_of(store, from, edge.to);
        let sort = edge.guard.sort;
        let steps = &mut self.states[from as usize].steps;
        *steps = [Some(PlainStep { action, sort, to }), steps[0]];
        self.current = Some(to);
    }

    /// Notes any other step that was just taken.
    pub fn learn_guarded(
        &mut self,
        store: &mut Store,
        (from, action, to): (Term, Action, Term),
        tests: &[Test],
        slots: SlotChange,
    ) {
        let (from, to) = self.indices_of(store, from, to);
        self.current = Some(from);
        if !self.guarded_steps(action).any(|(_, known)| known == tests) {
            let start = self.tests.len() as u8;
            self.tests.extend_from_slice(tests);
            tests.iter().for_each(|it| store.pin_guard(it.guard));
            self.states[from as usize].guarded |= 1 << self.guarded_steps.len();
            self.guarded_steps.push(GuardedStep {
                action,
                tests: start..self.tests.len() as u8,
                slots,
                to,
            });
        }
        self.current = Some(to);
    }

    /// The indices of two states, which are added if need be. The cache is emptied first if another
    /// step might not fit.
    fn indices_of(&mut self, store: &mut Store, from: Term, to: Term) -> (u8, u8) {
        if self.states.len() + 2 > MAX_STATES
            || self.guarded_steps.len() == MAX_STATES
            || self.tests.len() + MAX_TESTS_IN_STEP > MAX_TESTS
        {
            self.release(store);
        }
        (self.index_of(store, from), self.index_of(store, to))
    }

    fn index_of(&mut self, store: &mut Store, term: Term) -> u8 {
        let known = self.terms.iter().position(|&it| it == term);
        known.unwrap_or_else(|| {
            store.pin(term);
            self.terms.push(term);
            self.states.push(CachedState::default());
            self.states.len() - 1
        }) as u8
    }

    pub fn release(&mut self, store: &mut Store) {
        self.current = None;
        self.generation += 1;
        self.terms.drain(..).for_each(|term| store.unpin(term));
        self.states.clear();
        self.tests
            .drain(..)
            .for_each(|it| store.unpin_guard(it.guard));
        self.guarded_steps.clear();
    }
}
