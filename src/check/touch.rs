//! What each local state may still touch, over the edges that are known.
//!
//! A resource is one side of a channel, its close, an action of a protocol, or the power to spawn
//! or to make a channel escape.
//!
//! Resources are folded into rows of a fixed width: two that share a bit are taken for
//! one, which costs reduction and never soundness.

use rustc_hash::{FxHashMap, FxHashSet};

use super::components::for_each_component;
use super::program::{Buffer, ChannelId, LinkId, LocalId, Offer, Op, Payload, Program, Tables};
use crate::protocol::Kind;

const MAX_WORDS: usize = 32;

#[derive(Clone, Copy)]
pub enum Resource {
    /// Touched by whatever can put on the channel, close it, or see that it is not ready.
    PutSide(ChannelId),
    /// Touched by whatever can take from it, or see that it is not ready.
    TakeSide(ChannelId),
    Close(ChannelId),
    Action(LinkId, Kind),
    Escape,
    Spawn,
}

pub struct Touch {
    pub words: usize,
    /// The bit of the first action.
    actions_from: usize,
    rows: Vec<u64>,
    /// For each state, the state whose row it goes by. One found since the rows were made
    /// borrows the row of the state that led to it.
    origins: Vec<Option<LocalId>>,
    /// The links that a link operation may give each channel.
    later_links: FxHashMap<ChannelId, Vec<LinkId>>,
    closable: FxHashSet<ChannelId>,
    may_escape: FxHashSet<ChannelId>,
    /// The protocols that may escape whole, and those with a channel that may.
    lost_protocols: FxHashSet<usize>,
    leaky_protocols: FxHashSet<usize>,
    enqueues_at_close: bool,
    /// The links on which a close may count a put that is one branch of several, and so lose
    /// track of the monitor.
    pub lost_at_close: FxHashSet<LinkId>,
    /// The actions that some state may do.
    pub actions: FxHashSet<(LinkId, Kind)>,
}

impl Touch {
    pub fn new(program: &Program) -> Self {
        let tables = &program.tables;
        let actions_from = 2 + 3 * tables.channels.len();
        let words = (actions_from + 4 * tables.links.len()).div_ceil(64);
        let states = tables.states.len() as LocalId;
        let mut touch = Self {
            words: words.min(MAX_WORDS),
            actions_from,
            rows: Vec::new(),
            origins: (0..states).map(Some).collect(),
            later_links: FxHashMap::default(),
            closable: FxHashSet::default(),
            may_escape: FxHashSet::default(),
            lost_protocols: FxHashSet::default(),
            leaky_protocols: FxHashSet::default(),
            enqueues_at_close: program.enqueues_at_close,
            lost_at_close: FxHashSet::default(),
            actions: FxHashSet::default(),
        };
        touch.find_links(tables);
        touch.find_escapes(tables);
        if program.enqueues_at_close {
            touch.find_links_lost_at_close(tables);
        }
        touch.add_rows(tables);
        touch.close_over_edges(tables);
        touch
    }

    pub fn row(&self, state: LocalId) -> &[u64] {
        &self.rows[state as usize * self.words..][..self.words]
    }

    /// A resource's word in a row, and its mask there.
    fn place(&self, resource: Resource) -> (usize, u64) {
        let mut bit = match resource {
            Resource::Escape => 0,
            Resource::Spawn => 1,
            Resource::PutSide(channel) => 2 + 3 * channel as usize,
            Resource::TakeSide(channel) => 3 + 3 * channel as usize,
            Resource::Close(channel) => 4 + 3 * channel as usize,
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
        let is_lost = |link| self.lost_protocols.contains(&tables.protocol_of(link));
        self.may_escape.contains(&channel) || self.links(tables, channel).any(is_lost)
    }

    /// Whether an escape could change what an operation on the channel does.
    pub fn fears_escape(&self, tables: &Tables, channel: ChannelId) -> bool {
        if self.may_escape.is_empty() && self.leaky_protocols.is_empty() {
            return false;
        }
        let is_leaky = |link| self.leaky_protocols.contains(&tables.protocol_of(link));
        self.may_escape.contains(&channel) || self.links(tables, channel).any(is_leaky)
    }

    fn find_links(&mut self, tables: &Tables) {
        for local in &tables.states {
            if let Op::Link { channel, link, .. } = local.op {
                let links = self.later_links.entry(channel).or_default();
                if !links.contains(&link) {
                    links.push(link);
                }
            }
        }
    }

    fn find_links_lost_at_close(&mut self, tables: &Tables) {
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
        self.lost_at_close = lost;
    }

    fn find_escapes(&mut self, tables: &Tables) {
        let mut carriers = FxHashSet::default();
        for local in &tables.states {
            if let Op::Escape {
                channels,
                protocols,
                ..
            } = &local.op
            {
                self.lose(channels, protocols);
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
                    self.lose(&payload.holds, &payload.protocols);
                }
                !escapes
            });
        }
        let links = self.may_escape.iter().flat_map(|&c| self.links(tables, c));
        let leaky = links.map(|link| tables.protocol_of(link));
        self.leaky_protocols = leaky.chain(self.lost_protocols.iter().copied()).collect();
    }

    fn lose(&mut self, channels: &[ChannelId], protocols: &[u32]) {
        self.may_escape.extend(channels);
        let protocols = protocols.iter().map(|&protocol| protocol as usize);
        self.lost_protocols.extend(protocols);
    }

    /// What a state's own operation touches.
    fn resources(&self, tables: &Tables, op: &Op, out: &mut Vec<Resource>) {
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
            Op::Close { channel, .. } => {
                out.extend([Resource::PutSide(channel), Resource::Close(channel)]);
                out.extend(acts(channel, Kind::Close));
                if self.enqueues_at_close && tables.channel(channel).buffer != Buffer::None {
                    out.extend(acts(channel, Kind::Send));
                }
            }
            _ => {}
        }
        let polls = op.has_default();
        for branch in op.branches() {
            let Some(channel) = branch.offer.channel() else {
                continue;
            };
            let buffered = tables.channel(channel).buffer != Buffer::None;
            if polls && buffered {
                out.extend(both(channel));
            }
            if let Offer::Put { payload, .. } = branch.offer {
                out.push(Resource::PutSide(channel));
                // A handshake needs its put, so the take can do without the action.
                out.extend(acts(
                    channel,
                    if buffered { Kind::Send } else { Kind::Sync },
                ));
                if carries(tables.payload(payload)) && self.can_escape(tables, channel) {
                    out.push(Resource::Escape);
                }
            } else {
                out.push(Resource::TakeSide(channel));
                out.extend(acts(channel, Kind::Receive).filter(|_| buffered));
            }
        }
    }

    fn add_rows(&mut self, tables: &Tables) {
        let mut resources = Vec::new();
        let mut row = vec![0; self.words];
        for local in &tables.states[self.rows.len() / self.words..] {
            self.resources(tables, &local.op, &mut resources);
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
        }
    }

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
                    unite(&mut row, self.row(state));
                }
            }
            for &member in members.iter() {
                self.rows[member as usize * self.words..][..self.words].copy_from_slice(&row);
            }
        });
    }

    /// Guesses rows for the states that new edges lead to. A search that ran on guesses is
    /// repeated, so they affect only how many searches it takes.
    pub fn guess(&mut self, tables: &Tables, edges: &[(LocalId, LocalId)]) {
        self.add_rows(tables);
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
                    unite(&mut self.rows[state as usize * self.words..], &inherited);
                    tables.op(state).successors(&mut pending);
                }
            }
        }
    }
}

fn carries(payload: &Payload) -> bool {
    !payload.holds.is_empty() || !payload.protocols.is_empty()
}

pub fn unite(row: &mut [u64], other: &[u64]) {
    row.iter_mut().zip(other).for_each(|(a, b)| *a |= b);
}
