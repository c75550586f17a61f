//! Partial-order reduction by stubborn sets of processes.
//!
//! A set is stubborn if no process outside it, now or later, can enable, disable or be ordered
//! against a commit inside it. It is then enough to fire the commits of the set.

use rustc_hash::FxHashMap;

use super::commit::Commit;
use super::host::{Flow, Stop};
use super::model::Model;
use super::program::{Buffer, ChannelId, LinkId, LocalId, Offer, Op, ProtocolId};
use super::touch::{Resource, Touch, unite};
use super::world::{Process, World};
use crate::protocol::Kind;

pub struct Reducer {
    pub touch: Touch,
    /// Takes all actions of a protocol as ordered, so that every order of them is seen.
    orders_all_actions: bool,
    /// Some set relied on two actions commuting.
    pub commuted: bool,
    /// The actions that conflict with one, when the monitor's state is exact and when it is not.
    conflicts: FxHashMap<(LinkId, Kind, bool), Vec<u64>>,
    nodes: Vec<Member>,
    /// For each member, the resources whose users must be in any set with it.
    needs: Vec<u64>,
    /// For each process's position, its member.
    member_at: Vec<u32>,
    /// The set being grown, what it needs, and the other members.
    inside: Vec<u32>,
    needed: Vec<u64>,
    outside: Vec<u32>,
}

/// A run of equal processes.
struct Member {
    state: LocalId,
    commits: usize,
    tried: bool,
    chosen: bool,
}

impl Reducer {
    pub fn new(model: &Model, orders_all_actions: bool) -> Self {
        Self {
            touch: Touch::new(&model.program),
            orders_all_actions,
            commuted: false,
            conflicts: FxHashMap::default(),
            nodes: Vec::new(),
            needs: Vec::new(),
            member_at: Vec::new(),
            inside: Vec::new(),
            needed: Vec::new(),
            outside: Vec::new(),
        }
    }

    /// Moves the commits of a smallest stubborn set to the front, and returns their number.
    ///
    /// Among equals it stays with the process that moved last. Independent loops then go round
    /// one at a time, and their states add up where they would multiply. Choices are put off,
    /// except by a process that has just received: its branches tend to meet again soon.
    pub fn choose(
        &mut self,
        model: &mut Model,
        world: &World,
        commits: &mut [Commit],
        (last_mover, received): (Process, bool),
    ) -> Flow<usize> {
        let favourite = world
            .distinct()
            .find(|&(_, process)| process == last_mover)
            .map(|(at, _)| at);
        if let Some(at) = favourite.filter(|_| received) {
            if let Op::Choice { .. } = model.op_of(last_mover) {
                commits.sort_by_key(|commit| commit.who as usize != at);
                return Ok(commits.partition_point(|commit| commit.who as usize == at));
            }
        }
        self.gather(model, world, commits)?;
        let favourite = favourite.map(|at| self.member_at[at]);
        let mut fewest = commits.len();
        for seed in favourite.into_iter().chain(0..self.nodes.len() as u32) {
            let member = &self.nodes[seed as usize];
            if member.tried || member.commits == 0 || fewest == 1 {
                continue;
            }
            if let Some(count) = self.close_over_needs(seed, fewest, &mut model.work) {
                fewest = count;
                self.nodes.iter_mut().for_each(|node| node.chosen = false);
                for &member in &self.inside {
                    self.nodes[member as usize].chosen = true;
                }
            }
            self.nodes[seed as usize].tried = true;
        }
        if fewest < commits.len() {
            let member = |commit: &Commit| self.member_at[commit.who as usize] as usize;
            commits.sort_by_key(|commit| !self.nodes[member(commit)].chosen);
        }
        Ok(fewest)
    }

    /// Grows a set from `seed`. Returns its number of commits, if that is below `bound`.
    fn close_over_needs(&mut self, seed: u32, bound: usize, work: &mut usize) -> Option<usize> {
        let words = self.touch.words;
        let needs_of = |member: u32| &self.needs[member as usize * words..][..words];
        let mut count = self.nodes[seed as usize].commits;
        self.inside.clear();
        self.inside.push(seed);
        self.needed.clear();
        self.needed.extend(needs_of(seed));
        self.outside.clear();
        self.outside
            .extend((seed + 1..self.nodes.len() as u32).chain(0..seed));
        let mut before = 0;
        while count < bound && std::mem::replace(&mut before, self.inside.len()) < self.inside.len()
        {
            let mut kept = 0;
            for at in 0..self.outside.len() {
                *work += 1 + words / 4;
                let other = self.outside[at];
                let node = &self.nodes[other as usize];
                let touches = self.touch.row(node.state);
                if self.needed.iter().zip(touches).all(|(a, b)| a & b == 0) {
                    self.outside[kept] = other;
                    kept += 1;
                    continue;
                }
                count += node.commits;
                // The set of a seed that was tried, which this one would contain, was no better.
                if node.tried || count >= bound {
                    return None;
                }
                self.inside.push(other);
                unite(&mut self.needed, needs_of(other));
            }
            self.outside.truncate(kept);
            // A chain of neighbours is then gathered in one sweep, whichever way it runs.
            self.outside.reverse();
        }
        (count < bound).then_some(count)
    }

    fn gather(&mut self, model: &mut Model, world: &World, commits: &[Commit]) -> Flow<()> {
        let words = self.touch.words;
        self.nodes.clear();
        self.member_at.clear();
        self.needs.clear();
        self.needs.resize(world.processes.len() * words, 0);
        for twins in world.processes.chunk_by(|a, b| a == b) {
            let member = self.nodes.len();
            let state = model.state_of(twins[0]);
            self.member_at.extend(twins.iter().map(|_| member as u32));
            self.nodes.push(Member {
                state,
                commits: 0,
                tried: false,
                chosen: false,
            });
            let needs = &mut self.needs[member * words..][..words];
            let op = model.tables().op(state);
            if let Op::Close { channel, .. } = *op {
                channel_needs(&self.touch, model, world, channel, None, needs);
            }
            for offer in op.branches().iter().map(|branch| branch.offer) {
                if let Some(channel) = offer.channel() {
                    channel_needs(&self.touch, model, world, channel, Some(offer), needs);
                }
            }
        }
        for commit in commits {
            let member = self.member_at[commit.who as usize] as usize;
            self.nodes[member].commits += 1;
            let Some((link, kind)) = commit.action() else {
                continue;
            };
            let also_sends = model.counts_puts_at_close(commit).then_some(Kind::Send);
            for kind in [kind].into_iter().chain(also_sends) {
                let protocol = model.tables().protocol_of(link);
                let exact = model.watchers[protocol].is_exact(world.watches[protocol]);
                let key = (link, kind, exact && !self.orders_all_actions);
                if !self.conflicts.contains_key(&key) {
                    let row = self.conflicts_of(model, key)?;
                    self.conflicts.insert(key, row);
                }
                unite(&mut self.needs[member * words..], &self.conflicts[&key]);
            }
        }
        Ok(())
    }

    fn conflicts_of(
        &mut self,
        model: &mut Model,
        (link, kind, may_commute): (LinkId, Kind, bool),
    ) -> Flow<Vec<u64>> {
        // Each state of a batch would search the protocol again, only to want the same call.
        if !model.requests.expansions.is_empty() {
            return Err(Stop::Ask);
        }
        let protocol = model.tables().protocol_of(link);
        let mut row = vec![0; self.touch.words];
        self.touch.set(&mut row, Resource::Action(link, kind));
        for &(other_link, other_kind) in &self.touch.actions {
            if model.tables().protocol_of(other_link) != protocol {
                continue;
            }
            model.work += 20;
            let (a, b) = (
                model.action(link, kind),
                model.action(other_link, other_kind),
            );
            let loses_track =
                |link, kind| kind == Kind::Close && self.touch.lost_at_close.contains(&link);
            let is_tracked = !loses_track(link, kind) && !loses_track(other_link, other_kind);
            let commute = may_commute && is_tracked && a != b && {
                let commute = model.watchers[protocol].independent(a, b);
                model.requests.relay(protocol as ProtocolId, commute)?
            };
            self.commuted |= commute;
            if !commute {
                let other = Resource::Action(other_link, other_kind);
                self.touch.set(&mut row, other);
            }
        }
        Ok(row)
    }
}

/// Adds what an offer, or a close (`None`), depends on in this state.
fn channel_needs(
    touch: &Touch,
    model: &Model,
    world: &World,
    channel: ChannelId,
    offer: Option<Offer>,
    needs: &mut [u64],
) {
    let view = model.view(world, channel);
    let (content, shape) = (view.content, model.tables().channel(channel));
    let (put_side, take_side) = match (offer, shape.buffer) {
        _ if view.escaped => (false, false),
        (None, _) => (!content.closed, !content.closed),
        // With room, a put competes with puts. Without, it waits for a take.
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
    if put_side || touch.may_be_linked_later(channel) {
        touch.set(needs, Resource::PutSide(channel));
    }
    if take_side {
        touch.set(needs, Resource::TakeSide(channel));
        // A take and a close commute, except that the take makes room for a put that the close
        // could have found waiting.
        let dequeues = matches!(offer, Some(Offer::Take { .. })) && shape.buffer == Buffer::Fixed;
        if touch.may_be_closed(channel)
            && !content.closed
            && !(dequeues && has_one_writer(touch, model, world, channel))
        {
            touch.set(needs, Resource::Close(channel));
        }
    }
    if !view.escaped && touch.fears_escape(model.tables(), channel) {
        touch.set(needs, Resource::Escape);
    }
}

/// Whether all that is ever put on the channel, and its close, come from a single process.
fn has_one_writer(touch: &Touch, model: &Model, world: &World, channel: ChannelId) -> bool {
    let states = world
        .processes
        .iter()
        .map(|&process| model.state_of(process));
    let mut writers = states.filter(|&state| touch.may_touch(state, Resource::PutSide(channel)));
    let spawns = |state| touch.may_touch(state, Resource::Spawn);
    !writers.next().is_some_and(spawns) && writers.next().is_none()
}
