//! The monitor that is left when some links are off.
//!
//! The program has tried certain commits in certain states of the full monitor. With the links
//! that are off hidden, a residual state is the set of states that the full monitor may be in.
//! The residual is valid if the members of each set agree on every commit that they were tried
//! with, and on acceptance wherever the session can end.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};

use super::interner::Interner;
use super::watch::{Attempt, Pair, WatchId, Watcher};
use crate::monitor::{Residual, ResidualState, ResidualStep};
use crate::protocol::{Action, Lazy, SortId};

/// A residual state that never refuses lists what is expected in this many of its members.
const MAX_DESCRIBED: usize = 8;

/// The commits tried against one protocol, by the state in which they were tried.
pub struct Observed<'a> {
    start: WatchId,
    attempts: FxHashMap<WatchId, Vec<(Action, &'a Attempt)>>,
    ends: &'a FxHashMap<WatchId, bool>,
}

/// A valid residual that does not yet say what its states expect.
pub struct Draft {
    states: Vec<ResidualState>,
    /// For each state, the members in which an error can occur.
    failing: Vec<Vec<WatchId>>,
}

struct Builder<'a> {
    observed: &'a Observed<'a>,
    on: &'a FxHashSet<Pair>,
    sets: Interner<Vec<WatchId>>,
    allowance: &'a mut usize,
}

impl<'a> Observed<'a> {
    pub fn new(watcher: &'a Watcher, start: WatchId) -> Self {
        let mut attempts: FxHashMap<_, Vec<_>> = FxHashMap::default();
        for (&(watch, action), attempt) in &watcher.attempts {
            attempts.entry(watch).or_default().push((action, attempt));
        }
        Self {
            start,
            attempts,
            ends: &watcher.ends,
        }
    }

    fn at(&self, watch: WatchId) -> &[(Action, &'a Attempt)] {
        self.attempts.get(&watch).map_or(&[], Vec::as_slice)
    }

    /// The residual that sees only the pairs in `on`, if it is valid and within the allowance.
    pub fn residual(&self, on: &FxHashSet<Pair>, allowance: &mut usize) -> Option<Draft> {
        let mut builder = Builder {
            observed: self,
            on,
            sets: Interner::default(),
            allowance,
        };
        builder.state_of(vec![self.start])?;
        let mut draft = Draft {
            states: Vec::new(),
            failing: Vec::new(),
        };
        while draft.states.len() < builder.sets.len() {
            let members = builder.sets[draft.states.len() as u32].clone();
            draft.states.push(builder.state(&members)?);
            draft.failing.push(self.failing(members));
        }
        Some(draft)
    }

    fn failing(&self, mut members: Vec<WatchId>) -> Vec<WatchId> {
        let fails = |watch: &WatchId| {
            let refuses = self.at(*watch).iter().any(|(_, attempt)| refuses(attempt));
            refuses || self.ends.get(watch) == Some(&false)
        };
        if members.iter().any(fails) {
            members.retain(fails);
        }
        members.truncate(MAX_DESCRIBED);
        members
    }
}

fn refuses(attempt: &Attempt) -> bool {
    attempt.cases.iter().any(|(_, next)| next.is_none())
}

fn targets(attempt: &Attempt) -> impl Iterator<Item = WatchId> {
    attempt.cases.iter().filter_map(|&(_, next)| next)
}

impl Builder<'_> {
    /// The residual state for these watches and all that hidden steps lead to.
    fn state_of(&mut self, mut members: Vec<WatchId>) -> Option<u32> {
        let mut seen = FxHashSet::default();
        members.retain(|&watch| seen.insert(watch));
        let mut next = 0;
        while let Some(&watch) = members.get(next) {
            next += 1;
            let attempts = self.observed.at(watch);
            *self.allowance = self.allowance.checked_sub(1 + attempts.len())?;
            for (action, attempt) in attempts {
                if !self.on.contains(&(action.from, action.to)) {
                    members.extend(targets(attempt).filter(|&target| seen.insert(target)));
                }
            }
        }
        members.sort_unstable();
        Some(self.sets.intern(members))
    }

    fn state(&mut self, members: &[WatchId]) -> Option<ResidualState> {
        let mut ends = members.iter().filter_map(|m| self.observed.ends.get(m));
        let accepting = *ends.next().unwrap_or(&true);
        if ends.any(|&accepts| accepts != accepting) {
            return None;
        }
        let mut by_action: BTreeMap<Action, Vec<&Attempt>> = BTreeMap::new();
        for &(action, attempt) in members.iter().flat_map(|&m| self.observed.at(m)) {
            if self.on.contains(&(action.from, action.to)) {
                by_action.entry(action).or_default().push(attempt);
            } else if refuses(attempt) {
                return None;
            }
        }
        let mut steps = Vec::new();
        for (action, attempts) in by_action {
            let step = self.step(action, &attempts)?;
            if !step.asks.is_empty() || !step.cases.is_empty() {
                steps.push(step);
            }
        }
        Some(ResidualState {
            accepting,
            expected: Vec::new(),
            steps,
        })
    }

    fn step(&mut self, action: Action, attempts: &[&Attempt]) -> Option<ResidualStep> {
        let asks = &attempts[0].asks;
        let same_question = attempts.iter().all(|attempt| attempt.asks == *asks);
        let may_refuse = attempts.iter().any(|attempt| refuses(attempt));
        let branches = |attempt: &&Attempt| targets(attempt).min() != targets(attempt).max();
        if !(may_refuse || same_question && attempts.iter().any(branches)) {
            let to = self.state_of(attempts.iter().flat_map(|a| targets(a)).collect())?;
            return Some(ResidualStep {
                action,
                asks: Vec::new(),
                cases: vec![(Vec::new(), to)],
            });
        }
        // A predicate must run just when the full monitor would run it.
        if !same_question {
            return None;
        }
        let mut outcomes: BTreeMap<&[SortId], Vec<Option<WatchId>>> = BTreeMap::new();
        for (sorts, next) in attempts.iter().flat_map(|attempt| &attempt.cases) {
            outcomes.entry(sorts).or_default().push(*next);
        }
        let mut cases = Vec::new();
        for (sorts, nexts) in outcomes {
            if nexts.iter().any(Option::is_some) {
                let all_pass = nexts.into_iter().collect::<Option<_>>()?;
                cases.push((sorts.to_vec(), self.state_of(all_pass)?));
            }
        }
        Some(ResidualStep {
            action,
            asks: asks.clone(),
            cases,
        })
    }
}

impl Draft {
    pub fn finish(mut self, watcher: &mut Watcher) -> Lazy<Residual> {
        for (state, failing) in self.states.iter_mut().zip(&self.failing) {
            state.expected = watcher.expected(failing)?;
        }
        Ok(Residual {
            states: self.states,
        })
    }
}
