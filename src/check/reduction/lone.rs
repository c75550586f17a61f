//! Finds a process that is a stubborn set by itself, without listing the commits of the others.
//!
//! In a pipeline or a ring nearly every state has one, and it is mostly the process that moved last
//! or the first that can move. Only that one is tried.

use super::{Arrival, Reducer, is_ending};
use crate::check::model::Model;
use crate::check::state::global::GlobalState;
use crate::check::support::interrupt::Interruptible;
use crate::check::transition::commit::{Commit, Commits};

/// After this many states in a row with no such process, only one in this many is tried.
const PATIENCE: usize = 16;

/// What earlier states suggest about the next. The search takes like states one after another.
#[derive(Default)]
pub struct Hints {
    misses: usize,
    /// The position at which a second process could move.
    second: usize,
}

impl Reducer {
    /// If true, `commits` holds those of such a process, and some other process can move too.
    pub fn find_lone(
        &mut self,
        model: &mut Model,
        global: &GlobalState,
        commits: &mut Commits,
        arrival: Arrival,
    ) -> Interruptible<bool> {
        let misses = self.hints.misses;
        let found = (misses < PATIENCE || misses % PATIENCE == 0)
            && self.find_first(model, global, commits, arrival).is_some()
            && (commits.list.iter()).any(|it| self.may_lead(model, global, it))
            && self.is_alone(model, global, &commits.list)?;
        self.hints.misses = if found { 0 } else { misses + 1 };
        Ok(found)
    }

    /// Lists the commits of the process that the reducer would try first, if no set could be
    /// preferred to those commits and some other process can move.
    fn find_first(
        &mut self,
        model: &mut Model,
        global: &GlobalState,
        commits: &mut Commits,
        arrival: Arrival,
    ) -> Option<()> {
        let (preferred, count) = (arrival.position(global), global.processes.len());
        commits.list.clear();
        let first = commits.add_first(model, global, preferred.into_iter().chain(0..count))?;
        let own = commits.list.len();
        if own > 1 && !(preferred == Some(first) && arrival.chooses_at_once(model)) {
            return None;
        }
        let hint = self.hints.second.min(count);
        let is_other = |&at: &usize| global.processes[at] != global.processes[first];
        let others = (hint..count).chain(0..hint).filter(is_other);
        self.hints.second = commits.add_first(model, global, others)?;
        commits.list.truncate(own);
        Some(())
    }

    /// Whether no other process can affect these commits, which are all those of one process. It
    /// is false too if a process is about to end, since that one goes first.
    pub(super) fn is_alone(
        &mut self,
        model: &mut Model,
        global: &GlobalState,
        commits: &[Commit],
    ) -> Interruptible<bool> {
        let process = global.processes[commits[0].actor as usize];
        let state = model.state_of(process);
        if model.warning_channel(global, state).is_some() {
            return Ok(false);
        }
        self.find_needs(model, global, state, commits.iter().copied())?;
        self.users.reset(&self.footprints, model, global);
        model.work += 2 * global.processes.len();
        let states = global.processes.iter().filter(|&&other| other != process);
        let states = states.map(|&other| model.state_of(other));
        let is_needed = |needed| self.users.any(&self.footprints, needed, states.clone());
        let mut needs = self.needs.iter().copied().enumerate();
        Ok(!needs.any(is_needed) && !states.clone().any(|state| is_ending(model, state)))
    }
}
