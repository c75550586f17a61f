//! A residual is what remains to be checked of a protocol once the checker has proved some actions.
//!
//! It is an explicit graph over the other actions only. A monitor that follows it is never told of
//! the proved ones. For example, if `a` is proved in `a; b; a; c`, the residual is `b; c`.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::protocol::{Action, Move, Protocol, SortId};
use crate::{Error, Result};

/// A residual as the checker gives it. State 0 is the start.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Residual {
    pub states: Vec<ResidualState>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ResidualState {
    pub accepting: bool,
    /// What a violation in this state lists.
    pub expected: Vec<Move>,
    pub steps: Vec<ResidualStep>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ResidualStep {
    pub action: Action,
    /// The sorts that decide where the action leads.
    pub asks: Vec<SortId>,
    /// The next state for each set of matching sorts that is allowed.
    pub cases: Vec<(Vec<SortId>, u32)>,
}

/// A residual that has been checked against its protocol, for any number of monitors.
pub struct ResidualGraph {
    protocol: Arc<Protocol>,
    states: Vec<ResidualState>,
}

impl ResidualGraph {
    pub fn new(protocol: Arc<Protocol>, Residual { mut states }: Residual) -> Result<Arc<Self>> {
        let count = states.len();
        let steps = || states.iter().flat_map(|state| &state.steps);
        let targets = steps().flat_map(|step| &step.cases).map(|case| case.1);
        if let Some(state) = targets.chain([0]).find(|&it| it as usize >= count) {
            return Err(Error::invalid(format!(
                "The residual has {count} states, so it has no state {state}."
            )));
        }
        for step in steps() {
            let names = &protocol.lock().names;
            names.check_role(step.action.from)?;
            names.check_role(step.action.to)?;
            step.asks.iter().try_for_each(|&it| names.check_sort(it))?;
        }
        for state in &mut states {
            state.steps.sort_by_key(|step| step.action.packed());
            for step in &mut state.steps {
                step.asks.sort_unstable();
                step.asks.dedup();
                step.cases.iter_mut().for_each(|it| it.0.sort_unstable());
            }
        }
        Ok(Arc::new(Self { protocol, states }))
    }

    pub fn protocol(&self) -> &Arc<Protocol> {
        &self.protocol
    }

    pub(super) fn has(&self, state: u32) -> bool {
        (state as usize) < self.states.len()
    }

    pub(super) fn state(&self, state: u32) -> &ResidualState {
        &self.states[state as usize]
    }

    fn step(&self, state: u32, action: Action) -> Option<&ResidualStep> {
        let steps = &self.state(state).steps;
        let found = steps.binary_search_by_key(&action.packed(), |step| step.action.packed());
        found.ok().map(|index| &steps[index])
    }

    pub(super) fn asks(&self, state: u32, action: Action) -> &[SortId] {
        self.step(state, action).map_or(&[], |step| &step.asks)
    }

    pub(super) fn next(
        &self,
        state: u32,
        action: Action,
        matches: impl Fn(SortId) -> bool,
    ) -> Option<u32> {
        let step = self.step(state, action)?;
        let matching = || step.asks.iter().filter(|&&sort| matches(sort));
        let case = step.cases.iter().find(|case| matching().eq(&case.0));
        case.map(|case| case.1)
    }
}
