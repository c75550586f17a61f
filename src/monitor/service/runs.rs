//! The open runs of one monitor: the state of each, its clocks and its channels.
//!
//! The runs of one `per-key` form a *group*. A group counts how many of its runs may not stop, so
//! no step has to look at them all to tell whether the protocol may go on or end.

use std::collections::BTreeSet;
use std::ops::Index;

use smallvec::SmallVec;

use super::events::{Effects, ROOT, RunId, Source};
use super::states::{StateId, States, Transition};
use crate::protocol::Term;
use crate::{Error, Result};

const NEVER: u64 = u64::MAX;

/// The expression of each `via`, with the host's number for its channel.
pub type Channels = SmallVec<[(Term, u32); 2]>;

pub struct Run {
    pub state: StateId,
    /// The slot of its group. The root has none, and neither has a vacant place.
    pub group: Option<u32>,
    /// A forced event started it, so it may be no real conversation.
    is_doubtful: bool,
    deadline: u64,
    /// When each of its clocks started.
    clocks: SmallVec<[(u32, u64); 1]>,
    pub channels: Channels,
}

#[derive(Clone, Copy)]
pub struct Group {
    pub slot: u32,
    pub open: usize,
    pub owing: usize,
}

#[derive(Default)]
pub struct Runs {
    runs: Vec<Run>,
    vacant: Vec<RunId>,
    pub groups: SmallVec<[Group; 2]>,
    pub doubtful: usize,
    /// The first deadline of each run that has one.
    deadlines: BTreeSet<(u64, RunId)>,
    /// No deadline is earlier than this.
    earliest: Option<u64>,
}

impl Index<RunId> for Runs {
    type Output = Run;

    #[inline]
    fn index(&self, id: RunId) -> &Run {
        &self.runs[id as usize]
    }
}

impl Run {
    pub fn deadline_of(&self, slot: u32, nanoseconds: u64) -> u64 {
        let started = self.clocks.iter().find(|clock| clock.0 == slot);
        started.map_or(NEVER, |clock| clock.1.saturating_add(nanoseconds))
    }
}

impl Runs {
    pub fn is_empty(&self) -> bool {
        self.runs.is_empty()
    }

    pub fn open_keys(&self) -> usize {
        (self.runs.len() - self.vacant.len()).saturating_sub(1)
    }

    #[inline]
    pub fn check(&self, id: RunId) -> Result<()> {
        match self.runs.get(id as usize) {
            Some(run) if id == ROOT || run.group.is_some() => Ok(()),
            _ => Err(Error::invalid(format!("No open run has the id {id}."))),
        }
    }

    pub fn any_owes(&self) -> bool {
        self.groups.iter().any(|group| group.owing > 0)
    }

    pub fn members(&self, group: u32) -> impl Iterator<Item = (RunId, &Run)> {
        let is_open = self.groups.iter().any(|it| it.slot == group && it.open > 0);
        let runs = (0..).zip(if is_open { &self.runs[..] } else { &[] });
        runs.filter(move |(_, run)| run.group == Some(group))
    }

    #[inline]
    pub fn next_deadline(&self) -> Option<u64> {
        self.earliest
    }

    pub fn first_deadline(&self) -> Option<(u64, RunId)> {
        self.deadlines.first().copied()
    }

    /// The id for a run that is about to be added. The first is the root's.
    #[inline]
    pub fn new_id(&mut self) -> RunId {
        self.vacant.pop().unwrap_or(self.runs.len() as RunId)
    }

    /// Adds a run in its first state.
    #[inline]
    pub fn add(
        &mut self,
        states: &mut States,
        (id, state): (RunId, StateId),
        group: Option<u32>,
        is_doubtful: bool,
    ) {
        let run = Run {
            state,
            group,
            is_doubtful,
            deadline: NEVER,
            clocks: SmallVec::new(),
            channels: SmallVec::new(),
        };
        match self.runs.get_mut(id as usize) {
            Some(place) => *place = run,
            None => self.runs.push(run),
        }
        self.doubtful += usize::from(is_doubtful);
        self.count(states, id, 1);
    }

    /// Counts a run in its state and its group, or with -1 counts it out.
    #[inline]
    fn count(&mut self, states: &mut States, id: RunId, change: i32) {
        let run = &self.runs[id as usize];
        let state = &mut states[run.state];
        state.users = state.users.wrapping_add_signed(change);
        if let Some(group) = self.groups.iter_mut().find(|it| Some(it.slot) == run.group) {
            let owed = isize::from(!state.may_stop);
            group.open = group.open.wrapping_add_signed(change as isize);
            group.owing = group.owing.wrapping_add_signed(change as isize * owed);
        }
    }

    /// Takes a step of a run, which has linked these channels.
    #[inline]
    pub fn advance(
        &mut self,
        states: &mut States,
        id: RunId,
        (Transition { to, slot }, linked): (Transition, &Channels),
        now: u64,
        effects: &mut Effects,
    ) {
        let run = &mut self.runs[id as usize];
        if let Some(slot) = slot.filter(|&slot| states[to].clocks.iter().any(|it| it.0 == slot)) {
            run.clocks.push((slot, now));
        }
        for &channel in linked {
            run.channels.push(channel);
        }
        if !states[to].is_over {
            let (before, after) = (&states[run.state].slots, &states[to].slots);
            for &slot in before.iter().filter(|it| after.binary_search(it).is_err()) {
                effects.freed.push(Source::of(slot));
            }
        }
        self.settle(states, id, to, effects);
    }

    /// Moves a run to a state, and ends it if nothing more can happen there.
    #[inline]
    pub fn settle(&mut self, states: &mut States, id: RunId, to: StateId, effects: &mut Effects) {
        if states[to].is_over {
            return self.end(states, id, effects);
        }
        self.count(states, id, -1);
        self.runs[id as usize].state = to;
        self.count(states, id, 1);
        let (run, state) = (&mut self.runs[id as usize], &states[to]);
        if !run.clocks.is_empty() {
            run.clocks
                .retain(|clock| state.clocks.iter().any(|it| it.0 == clock.0));
        }
        let is_used = |term| state.channels.iter().any(|it| it.term == term);
        if !run.channels.iter().all(|it| is_used(it.0)) {
            run.channels.retain(|it| is_used(it.0));
        }
        let deadlines = state.clocks.iter().map(|it| run.deadline_of(it.0, it.1));
        let deadline = deadlines.min().unwrap_or(NEVER);
        self.set_deadline(id, deadline);
        if id == ROOT {
            self.follow_groups(states, effects);
        }
    }

    /// Begins the groups that the root's state has gained, and ends the runs of those it has lost.
    fn follow_groups(&mut self, states: &mut States, effects: &mut Effects) {
        let wanted = &states[self[ROOT].state].groups;
        let wanted: SmallVec<[u32; 2]> = wanted.iter().map(|it| it.0).collect();
        for Group { slot, .. } in self.groups.clone() {
            if !wanted.contains(&slot) {
                let members: Vec<RunId> = self.members(slot).map(|it| it.0).collect();
                members.iter().for_each(|&id| self.end(states, id, effects));
                self.groups.retain(|it| it.slot != slot);
            }
        }
        for slot in wanted {
            if self.groups.iter().all(|it| it.slot != slot) {
                let (open, owing) = (0, 0);
                self.groups.push(Group { slot, open, owing });
            }
        }
    }

    #[inline]
    pub fn end(&mut self, states: &mut States, id: RunId, effects: &mut Effects) {
        self.count(states, id, -1);
        self.set_deadline(id, NEVER);
        let run = &mut self.runs[id as usize];
        run.group = None;
        self.doubtful -= usize::from(run.is_doubtful);
        self.vacant.push(id);
        effects.ended.push(id);
    }

    #[inline]
    fn set_deadline(&mut self, id: RunId, deadline: u64) {
        let before = std::mem::replace(&mut self.runs[id as usize].deadline, deadline);
        if before == deadline {
            return;
        }
        if before != NEVER {
            self.deadlines.remove(&(before, id));
        }
        if deadline != NEVER {
            self.deadlines.insert((deadline, id));
        }
        self.earliest = match self.earliest {
            Some(first) if first != before => Some(first.min(deadline)),
            _ => self.first_deadline().map(|it| it.0),
        };
    }
}
