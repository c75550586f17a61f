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

use rustc_hash::FxHashMap;

use self::footprint::{Footprints, Resource, union_into};
use crate::check::format::program::{Buffer, ChannelId, LinkId, LocalId, Offer, Op, ProtocolId};
use crate::check::model::Model;
use crate::check::state::global::{GlobalState, Process};
use crate::check::support::interrupt::{Interrupt, Interruptible};
use crate::check::transition::commit::Commit;
use crate::protocol::Kind;

pub struct Reducer {
    pub footprints: Footprints,
    /// Treats all actions of a protocol as conflicting, so that every order of them is explored.
    orders_all_actions: bool,
    /// Some stubborn set relied on two actions being independent.
    pub commuted: bool,
    /// Caches the actions that conflict with an action. The flag says whether any may commute.
    conflicts: FxHashMap<(LinkId, Kind, bool), Vec<u64>>,
    groups: Vec<Group>,
    /// One bit set for each group: the resources whose users must be in any set with that group.
    needs: Vec<u64>,
    /// One bit set for each group: the part of its footprint that it can get at in this state.
    touches: Vec<u64>,
    /// The resources of the channels that are in messages.
    posted: Vec<u64>,
    /// The group of the process at each position.
    group_at: Vec<u32>,
    /// The groups in the set that is being built, the resources that they need, and the others.
    inside: Vec<u32>,
    needed: Vec<u64>,
    watched: Vec<ChannelId>,
    outside: Vec<u32>,
}

/// Equal processes, which join a stubborn set together.
struct Group {
    state: LocalId,
    commits: usize,
    /// Its put is a finding once no one else holds this channel, so it depends on those who do.
    watches: Option<ChannelId>,
    /// A set has already been grown from this group.
    tried: bool,
    /// The group is in the smallest set found so far.
    chosen: bool,
}

impl Reducer {
    pub fn new(model: &Model, orders_all_actions: bool) -> Self {
        Self {
            footprints: Footprints::new(&model.program),
            orders_all_actions,
            commuted: false,
            conflicts: FxHashMap::default(),
            groups: Vec::new(),
            needs: Vec::new(),
            touches: Vec::new(),
            posted: Vec::new(),
            group_at: Vec::new(),
            inside: Vec::new(),
            needed: Vec::new(),
            watched: Vec::new(),
            outside: Vec::new(),
        }
    }

    /// Moves the commits of a smallest stubborn set to the front, and returns their number.
    ///
    /// Among sets of equal size, it prefers the process that moved last. Independent loops then run
    /// one at a time, so that their numbers of states add up and do not multiply.
    ///
    /// A choice has several commits, so it tends to be put off. The exception is a choice just
    /// after a take, which is made at once because its branches tend to meet again soon.
    pub fn choose(
        &mut self,
        model: &mut Model,
        global: &GlobalState,
        commits: &mut [Commit],
        (last_mover, received): (Process, bool),
    ) -> Interruptible<usize> {
        let preferred = global
            .distinct()
            .find(|&(_, process)| process == last_mover)
            .map(|(at, _)| at);
        if let Some(at) = preferred.filter(|_| received) {
            if let Op::Choice { .. } = model.op_of(last_mover) {
                commits.sort_by_key(|commit| commit.actor as usize != at);
                return Ok(commits.partition_point(|commit| commit.actor as usize == at));
            }
        }
        self.collect_needs(model, global, commits)?;
        // A process that is about to end goes first, or a loop could leave ever more of them.
        let is_ending = |group: &Group| match *model.tables().op(group.state) {
            Op::Close { to, .. } => matches!(model.tables().op(to), Op::End),
            _ => false,
        };
        let ending = self
            .groups
            .iter()
            .position(is_ending)
            .map(|group| group as u32);
        let preferred = ending
            .into_iter()
            .chain(preferred.map(|at| self.group_at[at]));
        let mut fewest = commits.len();
        for seed in preferred.chain(0..self.groups.len() as u32) {
            let group = &self.groups[seed as usize];
            if group.tried || group.commits == 0 || fewest == 1 {
                continue;
            }
            if let Some(count) = self.grow_set(model, seed, fewest) {
                fewest = count;
                self.groups
                    .iter_mut()
                    .for_each(|candidate| candidate.chosen = false);
                for &group in &self.inside {
                    self.groups[group as usize].chosen = true;
                }
            }
            self.groups[seed as usize].tried = true;
        }
        if fewest < commits.len() {
            let group = |commit: &Commit| self.group_at[commit.actor as usize] as usize;
            commits.sort_by_key(|commit| !self.groups[group(commit)].chosen);
        }
        Ok(fewest)
    }

    /// Grows a set from `seed`. Returns its number of commits, if that is below `bound`.
    fn grow_set(&mut self, model: &mut Model, seed: u32, bound: usize) -> Option<usize> {
        let words = self.footprints.words;
        let needs_of = |group: u32| &self.needs[group as usize * words..][..words];
        let mut count = self.groups[seed as usize].commits;
        self.inside.clear();
        self.inside.push(seed);
        self.needed.clear();
        self.needed.extend(needs_of(seed));
        self.watched.clear();
        self.watched.extend(self.groups[seed as usize].watches);
        self.outside.clear();
        self.outside
            .extend((seed + 1..self.groups.len() as u32).chain(0..seed));
        let mut before = 0;
        while count < bound && std::mem::replace(&mut before, self.inside.len()) < self.inside.len()
        {
            let mut kept = 0;
            for at in 0..self.outside.len() {
                model.work += 1 + words / 4;
                let other = self.outside[at];
                let candidate = &self.groups[other as usize];
                let touches = &self.touches[other as usize * words..][..words];
                let holds = |&channel| model.tables().holds(candidate.state, channel);
                if self.needed.iter().zip(touches).all(|(a, b)| a & b == 0)
                    && !self.watched.iter().any(holds)
                {
                    self.outside[kept] = other;
                    kept += 1;
                    continue;
                }
                count += candidate.commits;
                // This set would contain the one grown from that group, which was no better.
                if candidate.tried || count >= bound {
                    return None;
                }
                self.inside.push(other);
                self.watched.extend(candidate.watches);
                union_into(&mut self.needed, needs_of(other));
            }
            self.outside.truncate(kept);
            // Alternating the direction collects a pipeline quickly, whichever way it is ordered.
            self.outside.reverse();
        }
        (count < bound).then_some(count)
    }

    /// Groups the processes, and finds the resources that each group's commits depend on.
    fn collect_needs(
        &mut self,
        model: &mut Model,
        global: &GlobalState,
        commits: &[Commit],
    ) -> Interruptible<()> {
        let words = self.footprints.words;
        self.groups.clear();
        self.group_at.clear();
        self.needs.clear();
        self.needs.resize(global.processes.len() * words, 0);
        self.touches.clear();
        self.posted.clone_from(&self.footprints.public);
        for &(_, content) in &global.channels {
            for payload in model.contents[content].payloads() {
                for &channel in &model.tables().payload(payload).holds {
                    self.footprints.set_channel(&mut self.posted, channel);
                }
            }
        }
        for twins in global.processes.chunk_by(|a, b| a == b) {
            let group = self.groups.len();
            let state = model.state_of(twins[0]);
            self.group_at.extend(twins.iter().map(|_| group as u32));
            let op = model.tables().op(state);
            let warns = model.tables().warns(op.site());
            let watches = op
                .channels()
                .next()
                .filter(|&channel| warns && !model.view(global, channel).escaped);
            self.groups.push(Group {
                state,
                commits: 0,
                watches,
                // Anyone might take that message, so no set with this group is known to be enough.
                tried: watches.is_some_and(|channel| model.is_in_a_message(global, channel)),
                chosen: false,
            });
            self.touches.extend(&self.posted);
            let touches = &mut self.touches[group * words..];
            for &channel in &model.tables().states[state as usize].holds {
                self.footprints.set_channel(touches, channel);
            }
            touches
                .iter_mut()
                .zip(self.footprints.row(state))
                .for_each(|(a, b)| *a &= b);
            let needs = &mut self.needs[group * words..][..words];
            if let Op::Close { channel, .. } = *op {
                channel_needs(&self.footprints, model, global, channel, None, needs);
            }
            for offer in op.branches().iter().map(|branch| branch.offer) {
                if let Some(channel) = offer.channel() {
                    channel_needs(&self.footprints, model, global, channel, Some(offer), needs);
                }
            }
        }
        for commit in commits {
            let group = self.group_at[commit.actor as usize] as usize;
            self.groups[group].commits += 1;
            let Some((link, kind)) = commit.action() else {
                continue;
            };
            // A close may make the waiting puts' sends. Its footprint need not list them: the
            // puts' own footprints do, and any set that has a waiting put also has the close.
            let also_sends = commit.counts_waiting_puts(model).then_some(Kind::Send);
            for kind in [kind].into_iter().chain(also_sends) {
                let protocol = model.tables().protocol_of(link);
                let exact = model.monitors[protocol].is_exact(global.monitor_states[protocol]);
                let key = (link, kind, exact && !self.orders_all_actions);
                if !self.conflicts.contains_key(&key) {
                    let row = self.conflicts_of(model, key)?;
                    self.conflicts.insert(key, row);
                }
                union_into(&mut self.needs[group * words..], &self.conflicts[&key]);
            }
        }
        Ok(())
    }

    /// The actions whose order with this one matters, as a bit set of resources.
    fn conflicts_of(
        &mut self,
        model: &mut Model,
        (link, kind, may_commute): (LinkId, Kind, bool),
    ) -> Interruptible<Vec<u64>> {
        // A call's body is already being asked for. Without this, every state in the batch would
        // search the protocol again, only to ask for the same body.
        if !model.requests.expansions.is_empty() {
            return Err(Interrupt::NeedsHost);
        }
        let protocol = model.tables().protocol_of(link);
        let mut row = vec![0; self.footprints.words];
        self.footprints.set(&mut row, Resource::Action(link, kind));
        for &(other_link, other_kind) in &self.footprints.actions {
            if model.tables().protocol_of(other_link) != protocol {
                continue;
            }
            model.work += 20;
            let (a, b) = (
                model.action(link, kind),
                model.action(other_link, other_kind),
            );
            let loses_track = |link, kind| {
                kind == Kind::Close && self.footprints.untracked_after_close.contains(&link)
            };
            let is_tracked = !loses_track(link, kind) && !loses_track(other_link, other_kind);
            let commute = may_commute && is_tracked && a != b && {
                let commute = model.monitors[protocol].independent(a, b);
                model.requests.relay(protocol as ProtocolId, commute)?
            };
            self.commuted |= commute;
            if !commute {
                let other = Resource::Action(other_link, other_kind);
                self.footprints.set(&mut row, other);
            }
        }
        Ok(row)
    }
}

/// Adds the resources that an operation on a channel depends on. An `offer` of `None` is a close.
fn channel_needs(
    footprints: &Footprints,
    model: &Model,
    global: &GlobalState,
    channel: ChannelId,
    offer: Option<Offer>,
    needs: &mut [u64],
) {
    let view = model.view(global, channel);
    let (content, shape) = (view.content, model.tables().channel(channel));
    let (put_side, take_side) = match (offer, shape.buffer) {
        _ if view.escaped => (false, content.is_with_peer),
        _ if shape.peer.is_some() => (!content.closed, !content.closed),
        (None, _) => (!content.closed, !content.closed),
        (Some(Offer::Put { stage, .. }), _) if !stage.may_wait() => (true, true),
        // If there is room, a put competes with other puts. If not, it waits for a take.
        (Some(Offer::Put { .. }), Buffer::None | Buffer::Fixed) => {
            let blocked = content.blocks_put(shape);
            (!blocked, blocked)
        }
        (Some(Offer::Put { .. }), _) => (true, true),
        (Some(_), _) if content.front().is_none() => (true, false),
        (Some(_), Buffer::Fixed) => (false, true),
        (Some(_), Buffer::Promise) => (view.link.is_some(), view.link.is_some()),
        (Some(_), _) => (true, true),
    };
    let is_linkable = footprints.may_be_linked_later(channel);
    if shape.pooled && (put_side || take_side || is_linkable) {
        footprints.set(needs, Resource::Hand(channel));
    }
    if put_side || is_linkable {
        footprints.set(needs, Resource::PutSide(channel));
    }
    if take_side {
        footprints.set(needs, Resource::TakeSide(channel));
        // A take and a close commute, with one exception: the take can make room for a put that the
        // close would otherwise have found waiting.
        let dequeues = matches!(offer, Some(Offer::Take { .. })) && shape.buffer == Buffer::Fixed;
        if footprints.may_be_closed(channel)
            && !content.closed
            && !(dequeues && has_one_writer(footprints, model, global, channel))
        {
            footprints.set(needs, Resource::Close(channel));
        }
    }
    if !view.escaped && footprints.depends_on_escape(model.tables(), channel) {
        footprints.set(needs, Resource::Escape);
    }
}

/// Whether a single process makes every remaining put and close on the channel.
fn has_one_writer(
    footprints: &Footprints,
    model: &Model,
    global: &GlobalState,
    channel: ChannelId,
) -> bool {
    let states = global
        .processes
        .iter()
        .map(|&process| model.state_of(process));
    let mut writers =
        states.filter(|&state| footprints.may_touch(state, Resource::PutSide(channel)));
    let spawns = |state| footprints.may_touch(state, Resource::Spawn);
    !writers.next().is_some_and(spawns) && writers.next().is_none()
}
