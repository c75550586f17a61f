//! Saves where the runs are, and puts them back there. The checker does this to try many steps from
//! one state on a single monitor.

use super::ServiceMonitor;
use super::events::{RunId, Source};
use super::runs::{Channels, Runs};
use super::states::{StateId, Transition};
use crate::protocol::service::{changed, in_time};
use crate::protocol::{Change, Lazy};

/// All that the monitor knows of one run, apart from the time.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Position {
    state: StateId,
    pub group: Option<u32>,
    channels: Channels,
}

impl Position {
    /// The host's numbers for the channels that the run has linked and may still use.
    pub fn channels(&self) -> impl Iterator<Item = u32> {
        self.channels.iter().map(|it| it.1)
    }
}

impl ServiceMonitor {
    /// Keeps every state from now on, so that a [`Position`] stays valid.
    pub fn keep_states(&mut self) {
        self.states.keeps_all = true;
    }

    pub fn position(&self, id: RunId) -> Position {
        let run = &self.runs[id];
        Position {
            state: run.state,
            group: run.group,
            channels: run.channels.clone(),
        }
    }

    /// Replaces the runs. The first position is the root's, and each run's id is its place among
    /// them. With none, the monitor must be started again.
    pub fn restore<'a>(&mut self, positions: impl IntoIterator<Item = &'a Position>) {
        self.runs = Runs::default();
        let (states, effects) = (&mut self.states, &mut self.effects);
        for (id, position) in (0..).zip(positions) {
            let (to, slot) = (position.state, None);
            self.runs.add(states, (id, to), position.group, false);
            let step = (Transition { to, slot }, &position.channels);
            self.runs.advance(states, id, step, 0, effects);
        }
    }

    /// Whether a run may still read the payload that is kept in this place.
    pub fn reads(&self, position: &Position, place: Source) -> bool {
        let mut slots = self.states[position.state].slots.iter();
        slots.any(|&slot| Source::of(slot) == place)
    }

    /// Whether one of a run's deadlines can pass without a timeout, and only narrow the run.
    pub fn may_expire_quietly(&self, position: &Position) -> Lazy<bool> {
        let state = &self.states[position.state];
        for &(slot, nanoseconds) in &state.clocks {
            let store = &mut *self.protocol.lock();
            let expired = changed(store, state.term, Change::Expire { slot, nanoseconds })?;
            if in_time(store, expired)? {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
