//! Partial-order reduction, which skips interleavings that cannot change the verdict.
//!
//! Suppose that process A puts on channel `x` while process B puts on channel `y`. Both orders
//! reach the same state, so it is enough to explore A first.
//!
//! In each state the reducer picks a *stubborn set* of processes. A set is stubborn if no process
//! outside it, now or later, can enable, disable or conflict with a commit inside it. The search
//! then fires only the commits of that set.
//!
//! To build a set, the reducer starts from one process. It adds every process whose [`footprint`]
//! includes a resource that the set needs, until there is none left to add.
//!
//! A pooled channel is used again and again, so it is in the footprints of processes that have
//! nothing to do with its present use. Unless it is in a message, only a process that holds it now
//! counts, and such a process also counts if it may hand the channel on.

mod footprint;
mod lone;
mod needs;
mod postpone;
mod users;

use rustc_hash::FxHashMap;

use self::footprint::Footprints;
use self::lone::Hints;
use self::postpone::chosen_put;
use self::users::{Users, ones};
use crate::check::format::program::{ChannelId, LinkId, LocalId, Op};
use crate::check::model::Model;
use crate::check::state::global::{GlobalState, Process};
use crate::check::support::interrupt::Interruptible;
use crate::check::transition::commit::Commit;
use crate::protocol::Kind;

pub struct Reducer {
    pub footprints: Footprints,
    /// What [`Model::tracked_channels`] gave when the footprints were made.
    pub tracked_channels: usize,
    /// Treats all actions of a protocol as conflicting, so that every order of them is explored.
    orders_all_actions: bool,
    /// Counts a choice and the put after it as one step. See [`postpone`].
    pub postpones_choices: bool,
    /// Keeps every state in which only outsiders could move a process.
    pub seeks_silence: bool,
    /// Some stubborn set relied on two actions being independent.
    pub commuted: bool,
    /// Caches the actions that conflict with an action. The flag says whether any may commute.
    conflicts: FxHashMap<(LinkId, Kind, bool), Vec<u64>>,
    groups: Vec<Group>,
    users: Users,
    hints: Hints,
    /// The group of the process at each position.
    group_at: Vec<u32>,
    /// For each commit, the one before it among those of its group that step a monitor.
    earlier_action: Vec<Option<u32>>,
    /// The resources that one group's commits depend on.
    needs: Vec<u64>,
    /// For each group, a bit set of the groups that must be in any set with it.
    requires: Vec<u64>,
    /// Bit sets of groups: the set that is being built, and the smallest so far.
    inside: Vec<u64>,
    chosen: Vec<u64>,
    /// The groups inside whose requirements have not been added yet.
    pending: Vec<usize>,
    left_out: Vec<Commit>,
}

/// Equal processes, which join a stubborn set together.
struct Group {
    commits: usize,
    /// A set may be grown from it.
    may_lead: bool,
    /// Its last commit that steps a monitor.
    last_action: Option<u32>,
    /// Its put is a finding once no one else holds this channel, so it depends on those who do.
    watches: Option<ChannelId>,
    /// A set has already been grown from this group.
    tried: bool,
    /// Its row of `requires` has been worked out. Most states need only a few rows.
    has_row: bool,
}

/// How the search first came to a state.
#[derive(Clone, Copy, Default)]
pub struct Arrival {
    pub mover: Process,
    /// The step was a take or a handshake.
    pub received: bool,
    /// The step was a postponed choice, as is every other that leads here. Only its put is fired.
    pub must_put: bool,
}

impl Arrival {
    fn position(self, global: &GlobalState) -> Option<usize> {
        global.processes.iter().position(|&it| it == self.mover)
    }

    /// A choice has several commits, so it tends to be put off. The exception is a choice just
    /// after a take, which is made at once because its branches tend to meet again soon.
    fn chooses_at_once(self, model: &Model) -> bool {
        self.received && matches!(model.op_of(self.mover), Op::Choice { .. })
    }
}

/// The commits that the reducer has moved to the front.
#[derive(Clone, Copy)]
pub struct Chosen {
    pub commits: usize,
    /// Several groups make them, so that a postponed choice among them leaves something out.
    pub is_contested: bool,
}

impl Reducer {
    pub fn new(model: &Model, orders_all_actions: bool) -> Self {
        Self {
            footprints: Footprints::new(model),
            tracked_channels: model.tracked_channels(),
            orders_all_actions,
            postpones_choices: false,
            seeks_silence: false,
            commuted: false,
            conflicts: FxHashMap::default(),
            groups: Vec::new(),
            users: Users::default(),
            hints: Hints::default(),
            group_at: Vec::new(),
            earlier_action: Vec::new(),
            needs: Vec::new(),
            requires: Vec::new(),
            inside: Vec::new(),
            chosen: Vec::new(),
            pending: Vec::new(),
            left_out: Vec::new(),
        }
    }

    /// Moves the commits of a smallest stubborn set to the front.
    ///
    /// Among sets of equal size, it prefers the process that moved last. Independent loops then run
    /// one at a time, so that their numbers of states add up and do not multiply.
    pub fn choose(
        &mut self,
        model: &mut Model,
        global: &GlobalState,
        commits: &mut [Commit],
        arrival: Arrival,
    ) -> Interruptible<Chosen> {
        let preferred = arrival.position(global);
        if let Some(at) = preferred.filter(|_| arrival.must_put || arrival.chooses_at_once(model)) {
            if arrival.must_put || !self.must_wait_to_choose(model, global, commits, at)? {
                let is_own = |commit: &Commit| commit.actor as usize == at;
                return Ok(Chosen {
                    commits: move_to_front(commits, &mut self.left_out, is_own),
                    is_contested: false,
                });
            }
        }
        self.find_groups(model, global, commits);
        let mut states = self.users.states.iter();
        let ending = states.position(|&state| is_ending(model, state));
        let preferred = preferred.map(|at| self.group_at[at] as usize);
        let mut fewest = commits.len();
        let favourites = ending.into_iter().chain(preferred);
        for seed in favourites.chain(0..self.groups.len()) {
            if fewest == 1 {
                break;
            } else if self.groups[seed].tried || !self.groups[seed].may_lead {
                continue;
            }
            if let Some(count) = self.grow_set(model, global, commits, seed, fewest)? {
                fewest = count;
                std::mem::swap(&mut self.chosen, &mut self.inside);
            }
            self.groups[seed].tried = true;
        }
        if fewest < commits.len() {
            move_to_front(commits, &mut self.left_out, |commit| {
                let group = self.group_at[commit.actor as usize] as usize;
                self.chosen[group / 64] >> (group % 64) & 1 == 1
            });
        }
        Ok(Chosen {
            commits: fewest,
            is_contested: commits[..fewest]
                .iter()
                .any(|it| it.actor != commits[0].actor),
        })
    }

    /// Whether a set may have just this commit. One that needs an outsider would lead the search
    /// past the states in which the others have all come to rest without it.
    fn may_lead(&self, model: &Model, global: &GlobalState, commit: &Commit) -> bool {
        !(self.seeks_silence && commit.may_be_left_out(model, global))
    }

    /// Whether a commit is a choice that counts as one step with the put after it.
    pub fn is_postponed(&self, model: &mut Model, global: &GlobalState, commit: &Commit) -> bool {
        let state = model.state_of(global.processes[commit.actor as usize]);
        self.postpones_choices && chosen_put(model, global, state).is_some()
    }

    /// Whether the choice of the process at this position is postponed, and others may put first.
    fn must_wait_to_choose(
        &mut self,
        model: &mut Model,
        global: &GlobalState,
        commits: &[Commit],
        at: usize,
    ) -> Interruptible<bool> {
        match commits.iter().find(|commit| commit.actor as usize == at) {
            Some(commit) if self.is_postponed(model, global, commit) => {
                Ok(!self.is_alone(model, global, &[*commit])?)
            }
            _ => Ok(false),
        }
    }

    fn find_groups(&mut self, model: &Model, global: &GlobalState, commits: &[Commit]) {
        self.users.reset(&self.footprints, model, global);
        self.groups.clear();
        self.group_at.clear();
        let mut previous = None;
        for &process in &global.processes {
            if previous.replace(process) != Some(process) {
                let state = model.state_of(process);
                let watches = model.warning_channel(global, state);
                self.users.states.push(state);
                self.groups.push(Group {
                    commits: 0,
                    may_lead: false,
                    last_action: None,
                    watches,
                    // Anyone might take that message, so no set with this group is known to be
                    // enough.
                    tried: watches.is_some_and(|channel| model.is_in_a_message(global, channel)),
                    has_row: false,
                });
            }
            self.group_at.push(self.groups.len() as u32 - 1);
        }
        self.earlier_action.resize(commits.len(), None);
        for (at, commit) in commits.iter().enumerate() {
            let may_lead = self.may_lead(model, global, commit);
            let group = &mut self.groups[self.group_at[commit.actor as usize] as usize];
            group.commits += 1;
            group.may_lead |= may_lead;
            if commit.action().is_some() {
                self.earlier_action[at] = group.last_action.replace(at as u32);
            }
        }
        let groups = self.groups.len();
        self.requires.resize(groups * groups.div_ceil(64), 0);
    }

    /// Grows a set from `seed`. Returns its number of commits, if that is below `bound`.
    fn grow_set(
        &mut self,
        model: &mut Model,
        global: &GlobalState,
        commits: &[Commit],
        seed: usize,
        bound: usize,
    ) -> Interruptible<Option<usize>> {
        let mut count = self.groups[seed].commits;
        if count >= bound {
            return Ok(None);
        }
        let width = self.groups.len().div_ceil(64);
        self.inside.resize(width, 0);
        self.inside.fill(0);
        self.inside[seed / 64] = 1 << (seed % 64);
        self.pending.clear();
        self.pending.push(seed);
        while let Some(group) = self.pending.pop() {
            if !self.groups[group].has_row {
                let earlier = std::mem::take(&mut self.earlier_action);
                let last = self.groups[group].last_action;
                let actions = std::iter::successors(last, |&at| earlier[at as usize]);
                let actions = actions.map(|at| commits[at as usize]);
                let found = self.find_needs(model, global, self.users.states[group], actions);
                self.earlier_action = earlier;
                found?;
                self.find_required(model, group);
            }
            model.work += 4 + width;
            let required = &self.requires[group * width..][..width];
            for (word, (inside, required)) in self.inside.iter_mut().zip(required).enumerate() {
                for other in ones(required & !*inside).map(|bit| 64 * word + bit) {
                    count += self.groups[other].commits;
                    // This set would contain the one grown from that group, which was no better.
                    if self.groups[other].tried || count >= bound {
                        return Ok(None);
                    }
                    self.pending.push(other);
                }
                *inside |= required;
            }
        }
        Ok(Some(count))
    }

    /// Fills a group's row of `requires`, from its `needs`.
    fn find_required(&mut self, model: &mut Model, group: usize) {
        let width = self.groups.len().div_ceil(64);
        let required = &mut self.requires[group * width..][..width];
        required.fill(0);
        let words = self.needs.iter().copied().enumerate();
        for needed in words.filter(|it| it.1 != 0) {
            model.work += self.users.add(&self.footprints, needed, required);
        }
        if let Some(channel) = self.groups[group].watches {
            model.work += self.groups.len();
            for (other, &state) in self.users.states.iter().enumerate() {
                required[other / 64] |=
                    u64::from(model.tables().holds(state, channel)) << (other % 64);
            }
        }
        self.groups[group].has_row = true;
    }
}

/// A process that is about to end goes first, or a loop could leave ever more of them.
fn is_ending(model: &Model, state: LocalId) -> bool {
    match *model.tables().op(state) {
        Op::Close { to, .. } => matches!(model.tables().op(to), Op::End),
        _ => false,
    }
}

/// Moves the chosen commits to the front, and counts them. Both kinds keep their order.
fn move_to_front(
    commits: &mut [Commit],
    left_out: &mut Vec<Commit>,
    is_chosen: impl Fn(&Commit) -> bool,
) -> usize {
    let end = commits.iter().rposition(&is_chosen).map_or(0, |at| at + 1);
    let mut chosen = 0;
    left_out.clear();
    for at in 0..end {
        if is_chosen(&commits[at]) {
            commits[chosen] = commits[at];
            chosen += 1;
        } else {
            left_out.push(commits[at]);
        }
    }
    commits[chosen..end].copy_from_slice(left_out);
    chosen
}
