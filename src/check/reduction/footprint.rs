//! Works out which resources a process may still use, from each local state onwards.
//!
//! That set is the state's *footprint*. For example, a process that will take from `x` and then put
//! on `y` has the take side of `x` and the put side of `y` in its footprint. After the take, only
//! the put side of `y` is left.
//!
//! A footprint is a row of bits with a fixed greatest width. In a large program, two resources may
//! share a bit. That can make the reduction weaker, but never unsound.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::check::format::program::{
    Buffer, ChannelId, Filling, LinkId, LocalId, Offer, Op, Payload, Tables,
};
use crate::check::model::Model;
use crate::check::support::components::for_each_component;
use crate::protocol::Kind;

const MAX_WORDS: usize = 32;

/// Something through which one process can affect another.
#[derive(Clone, Copy)]
pub enum Resource {
    /// Used by a put, a close, and a poll that can find the buffer not ready.
    PutSide(ChannelId),
    /// Used by a take, and by a poll that can find the buffer not ready.
    TakeSide(ChannelId),
    Close(ChannelId),
    /// Used by a put whose payload holds this channel.
    Hand(ChannelId),
    Action(LinkId, Kind),
    /// Used by any step that can make a channel escape.
    Escape,
    Spawn,
}

/// The footprint of every local state, over the edges that are known.
pub struct Footprints {
    /// The width of a row, in 64-bit words.
    pub words: usize,
    /// The bit of the first action.
    actions_from: usize,
    rows: Vec<u64>,
    /// For each state, a row with the resources of the pooled channels that it holds.
    held: Vec<u64>,
    /// For each state, the state that its row came from. This is the state itself, unless it was
    /// added after the rows were computed and borrows a predecessor's row.
    origins: Vec<Option<LocalId>>,
    /// The links that a link operation may give each channel.
    later_links: FxHashMap<ChannelId, Vec<LinkId>>,
    closable: FxHashSet<ChannelId>,
    may_escape: FxHashSet<ChannelId>,
    /// The protocols that may escape with all their channels.
    escaping_protocols: FxHashSet<usize>,
    /// The protocols of which at least one channel may escape.
    partly_escaping_protocols: FxHashSet<usize>,
    /// The links on which a close may count a put that is one branch of several, and so lose
    /// track of the monitor.
    pub untracked_after_close: FxHashSet<LinkId>,
    /// The resources that a process can use without holding a pooled channel.
    pub public: Vec<u64>,
    /// The actions that occur anywhere in the program.
    pub actions: FxHashSet<(LinkId, Kind)>,
}

impl Footprints {
    pub fn new(model: &Model) -> Self {
        let (program, tables) = (&model.program, model.tables());
        let actions_from = 2 + 4 * tables.channels.len();
        let words = (actions_from + 4 * tables.links.len()).div_ceil(64);
        let states = tables.states.len() as LocalId;
        let mut footprints = Self {
            words: words.min(MAX_WORDS),
            actions_from,
            rows: Vec::new(),
            held: Vec::new(),
            origins: (0..states).map(Some).collect(),
            later_links: FxHashMap::default(),
            closable: FxHashSet::default(),
            may_escape: FxHashSet::default(),
            escaping_protocols: FxHashSet::default(),
            partly_escaping_protocols: FxHashSet::default(),
            untracked_after_close: FxHashSet::default(),
            public: Vec::new(),
            actions: FxHashSet::default(),
        };
        footprints.find_links(tables);
        footprints.find_reply_channels(model);
        footprints.find_escapes(tables);
        if program.enqueues_at_close {
            footprints.find_links_untracked_after_close(tables);
        }
        footprints.add_rows(model);
        footprints.close_over_edges(tables);
        footprints.public = footprints.public_resources(tables);
        footprints
    }

    fn row(&self, state: LocalId) -> &[u64] {
        &self.rows[state as usize * self.words..][..self.words]
    }

    /// One word of what a state may use now, when anyone can get at the `shared` resources.
    #[inline]
    pub fn usable(&self, state: LocalId, word: usize, shared: u64) -> u64 {
        let at = state as usize * self.words + word;
        self.rows[at] & (shared | self.held[at])
    }

    /// A resource's word in a row, and its mask there.
    fn place(&self, resource: Resource) -> (usize, u64) {
        let mut bit = match resource {
            Resource::Escape => 0,
            Resource::Spawn => 1,
            Resource::PutSide(channel) => 2 + 4 * channel as usize,
            Resource::TakeSide(channel) => 3 + 4 * channel as usize,
            Resource::Close(channel) => 4 + 4 * channel as usize,
            Resource::Hand(channel) => 5 + 4 * channel as usize,
            Resource::Action(link, kind) => self.actions_from + 4 * link as usize + kind as usize,
        };
        if bit >= 64 * self.words {
            bit %= 64 * self.words;
        }
        (bit / 64, 1 << (bit % 64))
    }

    pub fn set(&self, row: &mut [u64], resource: Resource) {
        let (word, mask) = self.place(resource);
        row[word] |= mask;
    }

    /// Adds every resource of a channel to a row.
    pub fn set_channel(&self, row: &mut [u64], channel: ChannelId) {
        for resource in [
            Resource::PutSide,
            Resource::TakeSide,
            Resource::Close,
            Resource::Hand,
        ] {
            self.set(row, resource(channel));
        }
    }

    fn public_resources(&self, tables: &Tables) -> Vec<u64> {
        let mut row = vec![0; self.words];
        let kinds = [Kind::Sync, Kind::Send, Kind::Receive, Kind::Close];
        let actions = (0..tables.links.len() as LinkId)
            .flat_map(|link| kinds.map(|kind| Resource::Action(link, kind)));
        for resource in actions.chain([Resource::Escape, Resource::Spawn]) {
            self.set(&mut row, resource);
        }
        for (channel, _) in (0..).zip(&tables.channels).filter(|(_, it)| !it.pooled) {
            self.set_channel(&mut row, channel);
        }
        row
    }

    pub fn may_touch(&self, state: LocalId, resource: Resource) -> bool {
        let (word, mask) = self.place(resource);
        self.row(state)[word] & mask != 0
    }

    pub fn may_be_closed(&self, channel: ChannelId) -> bool {
        self.closable.contains(&channel)
    }

    pub fn may_be_linked_later(&self, channel: ChannelId) -> bool {
        !self.later_links.is_empty() && self.later_links.contains_key(&channel)
    }

    fn links(&self, tables: &Tables, channel: ChannelId) -> impl Iterator<Item = LinkId> {
        let later = self.later_links.get(&channel).into_iter().flatten();
        later.copied().chain(tables.channel(channel).link)
    }

    fn can_escape(&self, tables: &Tables, channel: ChannelId) -> bool {
        let escapes_whole = |link| self.escaping_protocols.contains(&tables.protocol_of(link));
        self.may_escape.contains(&channel) || self.links(tables, channel).any(escapes_whole)
    }

    /// Whether an escape could change what an operation on the channel does.
    pub fn depends_on_escape(&self, tables: &Tables, channel: ChannelId) -> bool {
        if self.may_escape.is_empty() && self.partly_escaping_protocols.is_empty() {
            return false;
        }
        let escapes_partly = |link| {
            self.partly_escaping_protocols
                .contains(&tables.protocol_of(link))
        };
        self.may_escape.contains(&channel) || self.links(tables, channel).any(escapes_partly)
    }

    fn find_links(&mut self, tables: &Tables) {
        for local in &tables.states {
            if let Op::Link { channel, link, .. } = local.op {
                self.add_later_link(channel, link);
            }
        }
    }

    /// Returns whether the link is new to the channel.
    fn add_later_link(&mut self, channel: ChannelId, link: LinkId) -> bool {
        let links = self.later_links.entry(channel).or_default();
        let is_new = !links.contains(&link);
        links.extend(is_new.then_some(link));
        is_new
    }

    /// A put may link each channel in its payload, if its protocol has reply channels. All actions
    /// of a service conflict, so the link of the put can stand for the one that it makes.
    fn find_reply_channels(&mut self, model: &Model) {
        let tables = model.tables();
        let may_link = |&link: &LinkId| model.monitors[tables.protocol_of(link)].has_reply_channels;
        let mut grew = (0..tables.links.len() as LinkId).any(|link| may_link(&link));
        while std::mem::take(&mut grew) {
            for branch in tables.states.iter().flat_map(|local| local.op.branches()) {
                if let Offer::Put {
                    channel, payload, ..
                } = branch.offer
                {
                    let links: Vec<_> = self.links(tables, channel).filter(may_link).collect();
                    for &carried in &tables.payload(payload).holds {
                        for &link in &links {
                            grew |= self.add_later_link(carried, link);
                        }
                    }
                }
            }
        }
    }

    fn find_links_untracked_after_close(&mut self, tables: &Tables) {
        let ops = tables.states.iter().map(|local| &local.op);
        let selects = ops.filter(|op| op.branches().len() > 1 && !op.has_default());
        let mut lost = FxHashSet::default();
        for branch in selects.flat_map(Op::branches) {
            match branch.offer {
                Offer::Put { channel, .. } if tables.channel(channel).buffer != Buffer::None => {
                    lost.extend(self.links(tables, channel));
                }
                _ => {}
            }
        }
        self.untracked_after_close = lost;
    }

    /// Finds all that may escape, either directly or inside a message on a channel that may escape.
    fn find_escapes(&mut self, tables: &Tables) {
        let mut carriers = FxHashSet::default();
        // What a peer takes escapes.
        let peers = (0..)
            .zip(&tables.channels)
            .filter(|(_, it)| it.peer.is_some());
        self.may_escape
            .extend(peers.map(|(channel, _): (ChannelId, _)| channel));
        for local in &tables.states {
            if let Op::Escape {
                channels,
                protocols,
                ..
            } = &local.op
            {
                self.note_escape(channels, protocols);
            }
            for branch in local.op.branches() {
                match branch.offer {
                    Offer::Put {
                        channel, payload, ..
                    } if carries(tables.payload(payload)) => carriers.insert((channel, payload)),
                    _ => continue,
                };
            }
        }
        let mut before = usize::MAX;
        while std::mem::replace(&mut before, carriers.len()) != carriers.len() {
            carriers.retain(|&(channel, payload)| {
                let escapes = self.can_escape(tables, channel);
                if escapes {
                    let payload = tables.payload(payload);
                    self.note_escape(&payload.holds, &payload.protocols);
                }
                !escapes
            });
        }
        let links = self.may_escape.iter().flat_map(|&c| self.links(tables, c));
        let partly_escaping = links.map(|link| tables.protocol_of(link));
        self.partly_escaping_protocols = partly_escaping
            .chain(self.escaping_protocols.iter().copied())
            .collect();
    }

    fn note_escape(&mut self, channels: &[ChannelId], protocols: &[u32]) {
        self.may_escape.extend(channels);
        let protocols = protocols.iter().map(|&protocol| protocol as usize);
        self.escaping_protocols.extend(protocols);
    }

    /// Appends the resources that one operation uses.
    fn resources(&self, model: &Model, op: &Op, out: &mut Vec<Resource>) {
        let tables = model.tables();
        let both = |channel| [Resource::PutSide(channel), Resource::TakeSide(channel)];
        let acts = |channel, kind| {
            let links = self.links(tables, channel);
            links.map(move |link| Resource::Action(link, kind))
        };
        match *op {
            Op::Escape { .. } => out.push(Resource::Escape),
            Op::Link { channel, .. } => {
                out.extend(both(channel));
                out.extend(self.can_escape(tables, channel).then_some(Resource::Escape));
            }
            Op::Spawn { .. } => out.push(Resource::Spawn),
            Op::New { ref slots } => {
                for slot in slots {
                    if let Some(Filling::Copy(source)) = tables.channel(slot.channel).starts_with {
                        out.extend(both(source));
                    }
                }
            }
            Op::Close { channel, .. } => {
                out.extend([Resource::PutSide(channel), Resource::Close(channel)]);
                out.extend(acts(channel, Kind::Close));
            }
            _ => {}
        }
        let polls = op.has_default();
        for branch in op.branches() {
            let Some(channel) = branch.offer.channel() else {
                continue;
            };
            let buffered = tables.channel(channel).buffer != Buffer::None;
            // A take from a peer may close the channel.
            if (polls && buffered) || tables.channel(channel).peer.is_some() {
                out.extend(both(channel));
            }
            if let Offer::Put { payload, stage, .. } = branch.offer {
                out.push(Resource::PutSide(channel));
                out.extend(
                    tables
                        .payload(payload)
                        .holds
                        .iter()
                        .map(|&held| Resource::Hand(held)),
                );
                // Such a stage can make room, as a take does.
                out.extend((!stage.may_wait()).then_some(Resource::TakeSide(channel)));
                // A handshake always involves a put, so only the put lists that action.
                out.extend(acts(
                    channel,
                    if buffered { Kind::Send } else { Kind::Sync },
                ));
                if carries(tables.payload(payload)) && self.can_escape(tables, channel) {
                    out.push(Resource::Escape);
                }
            } else {
                out.push(Resource::TakeSide(channel));
                let links = self.links(tables, channel);
                let links = links.filter(|&link| buffered && model.tracks_takes(channel, link));
                out.extend(links.map(|link| Resource::Action(link, Kind::Receive)));
            }
        }
    }

    /// Adds a row for each new state, with only the resources of its own operation.
    fn add_rows(&mut self, model: &Model) {
        let tables = model.tables();
        let mut resources = Vec::new();
        let mut row = vec![0; self.words];
        for local in &tables.states[self.rows.len() / self.words..] {
            self.resources(model, &local.op, &mut resources);
            row.fill(0);
            for resource in resources.drain(..) {
                self.set(&mut row, resource);
                match resource {
                    Resource::Action(link, kind) => drop(self.actions.insert((link, kind))),
                    Resource::Close(channel) => drop(self.closable.insert(channel)),
                    _ => {}
                }
            }
            self.rows.extend(&row);
            row.fill(0);
            for &channel in &local.holds {
                self.set_channel(&mut row, channel);
            }
            self.held.extend(&row);
        }
    }

    /// Adds to each row the rows of all states that can follow it.
    fn close_over_edges(&mut self, tables: &Tables) {
        let (mut targets, mut starts) = (Vec::new(), vec![0]);
        for local in &tables.states {
            local.op.successors(&mut targets);
            starts.push(targets.len());
        }
        let after = |state: u32| &targets[starts[state as usize]..starts[state as usize + 1]];
        let mut row = vec![0; self.words];
        let edge = |state, i| after(state).get(i as usize).copied();
        for_each_component(0..tables.states.len() as u32, edge, |members, _| {
            row.fill(0);
            for &member in members.iter() {
                for &state in after(member).iter().chain([&member]) {
                    union_into(&mut row, self.row(state));
                }
            }
            for &member in members.iter() {
                self.rows[member as usize * self.words..][..self.words].copy_from_slice(&row);
            }
        });
    }

    /// Estimates the footprints of the states that new edges lead to. A search that used estimates
    /// is repeated, so a wrong one costs time but cannot change the verdict.
    pub fn estimate_new_states(&mut self, model: &Model, edges: &[(LocalId, LocalId)]) {
        let tables = model.tables();
        self.add_rows(model);
        self.origins.resize(tables.states.len(), None);
        for &(from, to) in edges {
            let Some(origin) = self.origins[from as usize] else {
                continue;
            };
            let inherited = self.row(origin).to_vec();
            let mut pending = vec![to];
            while let Some(state) = pending.pop() {
                if self.origins[state as usize].is_none() {
                    self.origins[state as usize] = Some(origin);
                    union_into(&mut self.rows[state as usize * self.words..], &inherited);
                    tables.op(state).successors(&mut pending);
                }
            }
        }
    }
}

fn carries(payload: &Payload) -> bool {
    !payload.holds.is_empty() || !payload.protocols.is_empty()
}

pub fn union_into(row: &mut [u64], other: &[u64]) {
    row.iter_mut().zip(other).for_each(|(a, b)| *a |= b);
}
