//! Whether the open runs of a `per-key` let the root take an action that comes after them.
//!
//! In strict order each run must be able to stop. Under `causal` the action must overtake each,
//! which may narrow it. That takes time in proportion to the open runs, but only the first time
//! that an action does so.

use rustc_hash::FxHashMap;

use super::ServiceMonitor;
use super::events::{ROOT, Refusal, RunId};
use super::states::{Level, StateId};
use crate::protocol::service::{changed, overtaken, survey};
use crate::protocol::{Action, Change, Guard, Hold, Lazy, Mode, Store, Term, derive};

/// The root's next term, and the next state of each run that the action overtakes.
pub struct RootTarget {
    pub term: Term,
    pub narrowed: Vec<(RunId, StateId)>,
}

impl ServiceMonitor {
    /// Where the root goes by the edges with these guards, if the open runs let it. `entered` is
    /// the group that takes the action, if one does.
    pub(super) fn root_target(
        &mut self,
        store: &mut Store,
        action: Action,
        guards: &[Guard],
        entered: Option<u32>,
    ) -> Lazy<Result<RootTarget, Refusal>> {
        let (root, groups) = (self.runs[ROOT].state, self.runs.groups.clone());
        let mut blockers: Vec<(u32, RunId)> = Vec::new();
        'again: loop {
            let mut term = self.states[root].term;
            for group in &groups {
                let (slot, owes) = (group.slot, group.owing > 0);
                let blocks = blockers.iter().any(|it| it.0 == slot);
                let hold = Hold { owes, blocks };
                term = changed(store, term, Change::Hold { slot, hold })?;
            }
            let derived = derive::by_action(store, term, action, Mode::Strict)?;
            let edges = store
                .edges(derived)
                .iter()
                .filter(|it| guards.contains(&it.guard));
            let targets: Vec<Term> = edges.map(|edge| edge.to).collect();
            if targets.is_empty() {
                let holder = blockers.first().map(|it| it.1).or_else(|| self.owing_run());
                return Ok(Err(holder.map_or(Refusal::Unexpected, Refusal::HeldBy)));
            }
            let mut term = store.alt(&targets);
            for group in &groups {
                let (slot, hold) = (group.slot, Hold::default());
                term = changed(store, term, Change::Hold { slot, hold })?;
                if group.open == 0 && entered != Some(slot) {
                    term = changed(store, term, Change::Disband { slot })?;
                }
            }
            let mut narrowed = Vec::new();
            for group in survey(store, term)?.groups {
                if group.1.contains(&action) && !self.states[root].groups.contains(&group) {
                    if let Some(run) = self.overtake(store, group.0, action, &mut narrowed)? {
                        blockers.push((group.0, run));
                        continue 'again;
                    }
                }
            }
            return Ok(Ok(RootTarget { term, narrowed }));
        }
    }

    fn owing_run(&self) -> Option<RunId> {
        let owing = self.runs.groups.iter().filter(|group| group.owing > 0);
        let mut members = owing.flat_map(|group| self.runs.members(group.slot));
        let found = members.find(|(_, run)| !self.states[run.state].may_stop);
        found.map(|it| it.0)
    }

    /// Adds the runs of a group that an action narrows, or gives a run that it cannot overtake.
    fn overtake(
        &mut self,
        store: &mut Store,
        group: u32,
        action: Action,
        narrowed: &mut Vec<(RunId, StateId)>,
    ) -> Lazy<Option<RunId>> {
        let mut known: FxHashMap<StateId, StateId> = FxHashMap::default();
        for (id, run) in self.runs.members(group) {
            let to = match known.get(&run.state) {
                Some(&to) => to,
                None => match overtaken(store, self.states[run.state].term, action)? {
                    Some(left) => self.states.intern(store, left, Level::Keyed)?,
                    None => return Ok(Some(id)),
                },
            };
            known.insert(run.state, to);
            narrowed.extend((to != run.state).then_some((id, to)));
        }
        Ok(None)
    }
}
