//! Lets a host take the steps of a usual conversation by itself, and report them only if it must.
//!
//! In a *direct* step, the root only hands the event to one run, and stays as it is. What such a
//! step does depends on nothing but the root's state, the run's earlier steps, and the answers. So
//! a host that has seen one conversation knows every other that gets the same answers.
//!
//! The host asks the monitor to remember each such step. It follows later runs on its own, and the
//! monitor never hears of those that end in time. Before anything else that could involve such a
//! run, the host has the monitor repeat the run's steps.

use super::ServiceMonitor;
use super::events::RunId;
use super::runs::Channels;
use super::states::{StateId, Transition};
use crate::protocol::Term;
use crate::{Error, Result};

/// Each remembered step keeps its states for as long as the monitor lives.
const MAX_REMEMBERED: usize = 1024;

/// A direct step, which has linked at most one channel.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct DirectStep {
    pub from: StateId,
    pub group: u32,
    pub transition: Transition,
    pub linked: Option<Term>,
}

/// What the last step was, as far as repeating it goes.
#[derive(Clone, Copy, Default)]
pub enum LastStep {
    #[default]
    Other,
    Direct(DirectStep),
    /// It closed a channel that its run has no more use for.
    NoChange,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Remembered {
    /// The number for [`ServiceMonitor::repeat`], unless the step changes nothing.
    pub step: Option<u32>,
    /// If the step starts a clock, the time until that clock's first deadline.
    pub nanoseconds: Option<u64>,
}

impl ServiceMonitor {
    /// What the host has learnt of steps holds for as long as this stays the same.
    pub fn root_state(&self) -> u32 {
        self.root().state
    }

    /// Remembers the step that has just been allowed, if the host may take it by itself.
    pub fn remember(&mut self) -> Option<Remembered> {
        let step = match self.last_step {
            LastStep::Other => return None,
            LastStep::Direct(step) => step,
            LastStep::NoChange => {
                let (step, nanoseconds) = (None, None);
                return Some(Remembered { step, nanoseconds });
            }
        };
        let Transition { to, slot } = step.transition;
        let is_started = |clock: &&(u32, u64)| Some(clock.0) == slot;
        let (before, after) = (&self.states[step.from].clocks, &self.states[to].clocks);
        // The host knows only the deadlines of a step's own clock, so no other may come nearer.
        if !after
            .iter()
            .all(|it| is_started(&it) || before.contains(it))
        {
            return None;
        }
        let nanoseconds = after.iter().filter(is_started).map(|it| it.1).min();
        let known = self.remembered.iter().position(|it| *it == step);
        let number = known.unwrap_or(self.remembered.len());
        if number == MAX_REMEMBERED {
            return None;
        } else if known.is_none() {
            self.states[step.from].users += 1;
            self.states[to].users += 1;
            self.remembered.push(step);
        }
        let step = Some(number as u32);
        Some(Remembered { step, nanoseconds })
    }

    /// Takes a remembered step that does not end its run, and gives the run's id. With no run, the
    /// step starts one. `now` is when the host took it, and `channel` the number that it linked.
    pub fn repeat(
        &mut self,
        step: u32,
        run: Option<RunId>,
        channel: u32,
        now: u64,
    ) -> Result<RunId> {
        run.map_or(Ok(()), |id| self.runs.check(id))?;
        let fits = |it: &&DirectStep| run.is_none_or(|id| self.runs[id].state == it.from);
        let Some(&step) = self.remembered.get(step as usize).filter(fits) else {
            return Err(Error::invalid("The run cannot repeat that step."));
        };
        let (states, effects) = (&mut self.states, &mut self.effects);
        let id = run.unwrap_or_else(|| {
            let id = self.runs.new_id();
            (self.runs).add(states, (id, step.from), Some(step.group), false);
            id
        });
        let linked: Channels = step.linked.iter().map(|&term| (term, channel)).collect();
        effects.clear();
        (self.runs).advance(states, id, (step.transition, &linked), now, effects);
        Ok(id)
    }
}
