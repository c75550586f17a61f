//! Builds the residual: the monitor that is left when some links are off.
//!
//! The searches record each commit that the program tries in each state of the full monitor. A
//! residual does not see the links that are off, so each of its states stands for a set of states
//! of the full monitor. This is the subset construction, with the unseen actions as empty moves.
//!
//! The residual is valid if the members of each set never disagree. They must give the same verdict
//! on each commit that is tried in them, and on ending wherever the session can end.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::check::state::monitor::{AbstractMonitor, Attempt, MonitorStateId, Pair};
use crate::check::support::interner::Interner;
use crate::monitor::{Residual, ResidualState, ResidualStep};
use crate::protocol::{Action, Lazy, Move, SortId};

/// A residual state lists the expected actions of at most this many of its members.
const MAX_DESCRIBED: usize = 8;

/// The commits tried against one protocol, by the state in which they were tried.
pub struct AttemptGraph<'a> {
    start: MonitorStateId,
    attempts: FxHashMap<MonitorStateId, Vec<(Action, &'a Attempt)>>,
    ends: &'a FxHashMap<MonitorStateId, bool>,
    sends_at_close: &'a FxHashSet<(MonitorStateId, Action)>,
}

/// A valid residual that does not yet say what its states expect.
pub struct DraftResidual {
    states: Vec<ResidualState>,
    /// For each state, the members whose expected actions an error message should list.
    failing: Vec<Vec<MonitorStateId>>,
    /// For each state, the `send`s that a close may make in it, each with a member that allows it.
    sends_at_close: Vec<BTreeMap<Action, MonitorStateId>>,
}

struct Builder<'a> {
    graph: &'a AttemptGraph<'a>,
    on: &'a FxHashSet<Pair>,
    /// The members of each residual state.
    sets: Interner<Vec<MonitorStateId>>,
    allowance: &'a mut usize,
}

impl<'a> AttemptGraph<'a> {
    pub fn new(monitor: &'a AbstractMonitor, start: MonitorStateId) -> Self {
        let mut attempts: FxHashMap<_, Vec<_>> = FxHashMap::default();
        for (&(member, action), attempt) in &monitor.attempts {
            attempts.entry(member).or_default().push((action, attempt));
        }
        Self {
            start,
            attempts,
            ends: &monitor.ends,
            sends_at_close: &monitor.sends_at_close,
        }
    }

    fn at(&self, member: MonitorStateId) -> &[(Action, &'a Attempt)] {
        self.attempts.get(&member).map_or(&[], Vec::as_slice)
    }

    /// The residual that sees only the pairs in `on`, if it is valid and within the allowance.
    pub fn residual(&self, on: &FxHashSet<Pair>, allowance: &mut usize) -> Option<DraftResidual> {
        let mut builder = Builder {
            graph: self,
            on,
            sets: Interner::default(),
            allowance,
        };
        builder.state_of(vec![self.start])?;
        let mut draft = DraftResidual {
            states: Vec::new(),
            failing: Vec::new(),
            sends_at_close: Vec::new(),
        };
        while draft.states.len() < builder.sets.len() {
            let members = builder.sets[draft.states.len() as u32].clone();
            draft.states.push(builder.state(&members)?);
            draft.sends_at_close.push(self.sends_at_close(&members, on));
            draft.failing.push(self.failing(members));
        }
        Some(draft)
    }

    fn sends_at_close(
        &self,
        members: &[MonitorStateId],
        on: &FxHashSet<Pair>,
    ) -> BTreeMap<Action, MonitorStateId> {
        let mut sends = BTreeMap::new();
        for &member in members {
            for &(action, _) in self.at(member) {
                let is_seen = on.contains(&(action.from, action.to));
                if is_seen && self.sends_at_close.contains(&(member, action)) {
                    sends.insert(action, member);
                }
            }
        }
        sends
    }

    /// The members in which an error can occur, or any members if there is none.
    fn failing(&self, mut members: Vec<MonitorStateId>) -> Vec<MonitorStateId> {
        let fails = |member: &MonitorStateId| {
            let refuses = self.at(*member).iter().any(|(_, attempt)| refuses(attempt));
            refuses || self.ends.get(member) == Some(&false)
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

fn targets(attempt: &Attempt) -> impl Iterator<Item = MonitorStateId> {
    attempt.cases.iter().filter_map(|&(_, next)| next)
}

impl Builder<'_> {
    /// The residual state for these members, and for all that unseen actions lead to from them.
    fn state_of(&mut self, mut members: Vec<MonitorStateId>) -> Option<u32> {
        let mut seen = FxHashSet::default();
        members.retain(|&member| seen.insert(member));
        let mut next = 0;
        while let Some(&member) = members.get(next) {
            next += 1;
            let attempts = self.graph.at(member);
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

    /// Works out the steps of a residual state. Returns `None` if its members disagree.
    fn state(&mut self, members: &[MonitorStateId]) -> Option<ResidualState> {
        let mut ends = members.iter().filter_map(|m| self.graph.ends.get(m));
        let accepting = *ends.next().unwrap_or(&true);
        if ends.any(|&accepts| accepts != accepting) {
            return None;
        }
        let mut by_action: BTreeMap<Action, Vec<&Attempt>> = BTreeMap::new();
        for &(action, attempt) in members.iter().flat_map(|&m| self.graph.at(m)) {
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

    /// Merges the attempts at one action into one step. Returns `None` if they disagree.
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
        // A sort's predicate must run exactly when the full monitor would run it.
        if !same_question {
            return None;
        }
        let mut outcomes: BTreeMap<&[SortId], Vec<Option<MonitorStateId>>> = BTreeMap::new();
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

impl DraftResidual {
    /// Adds to each state the actions that it expects.
    pub fn finish(mut self, monitor: &mut AbstractMonitor) -> Lazy<Residual> {
        for (state, failing) in self.states.iter_mut().zip(&self.failing) {
            state.expected = monitor.expected(failing)?;
        }
        // The run time counts a waiting put only if the monitor lists its `send` as expected.
        for (state, sends) in self.states.iter_mut().zip(&self.sends_at_close) {
            for (&send, &member) in sends {
                let allows = |step: &Move| match *step {
                    Move::Act(action, _) => action == send,
                    Move::Wildcard => true,
                };
                if !state.expected.iter().any(allows) {
                    let moves = monitor.expected(&[member])?;
                    state.expected.extend(moves.into_iter().filter(allows));
                }
            }
        }
        Ok(Residual {
            states: self.states,
        })
    }
}
