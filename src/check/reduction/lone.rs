//! Finds a process that is a stubborn set by itself, without listing the commits of the others.
//!
//! In a pipeline or a ring nearly every state has one, and it is mostly the process that moved last
//! or the first that can move. Only that one is tried.

use super::{Arrival, Reducer, is_ending};
use crate::check::model::Model;
use crate::check::state::global::GlobalState;
use crate::check::support::interrupt::Interruptible;
use crate::check::transition::commit::{Commit, Commits};

impl Reducer {
    /// If true, `commits` holds those of such a process, and some other process can move too.
    pub fn find_lone(
        &mut self,
        model: &mut Model,
        global: &GlobalState,
        commits: &mut Commits,
        arrival: Arrival,
    ) -> Interruptible<bool> {
        let preferred = arrival.position(global);
        let others = global.distinct().map(|(at, _)| at);
        let others = others.filter(|&at| Some(at) != preferred);
        commits.list.clear();
        let mut own = 0;
        for at in preferred.into_iter().chain(others) {
            if !commits.add_without_partner(model, global, at) {
                return Ok(false);
            } else if own == 0 {
                own = commits.list.len();
            } else if commits.list.len() > own {
                commits.list.truncate(own);
                let is_preferred = preferred == Some(commits.list[0].actor as usize);
                let is_due = own == 1 || (is_preferred && arrival.chooses_at_once(model));
                return Ok(is_due && self.is_alone(model, global, &commits.list)?);
            }
        }
        Ok(false)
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
