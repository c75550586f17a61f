//! The program as a Petri net: places that hold counts, and transitions that change them.
//!
//! Adding up all members of a [family](super::families) would lose too much. A worker that waits to
//! put on a full reply channel looks possible if any reply channel is full. So one member of each
//! family is *watched*, and has places of its own, as have the processes and messages that hold it.
//! Any member may be the watched one, so what is proved of it holds for all.

use std::collections::BTreeMap;

use fixedbitset::FixedBitSet;
use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap};
use smallvec::SmallVec;

use super::families::families;
use super::outline::{Move, Outline, Step};
use super::unsupported;
use crate::check::format::program::{
    Buffer, ChannelId, Filling, LocalId, Offer, Op, PayloadId, Stage, Tables, UNKNOWN,
};
use crate::check::model::Model;
use crate::check::support::components::for_each_component;
use crate::check::support::interrupt::Interruptible;

/// A process passes at most this many silent steps on its way to a place.
const MAX_SILENT_STEPS: usize = 64;
const WORK_PER_TRANSITION: usize = 400;

pub type PlaceId = u32;
pub type Places = SmallVec<[PlaceId; 2]>;

/// The families whose watched member a process or a message holds. They are sorted.
pub type Watched = SmallVec<[ChannelId; 4]>;

/// One channel, or all members of a family but the watched one.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Port {
    pub channel: ChannelId,
    pub is_single: bool,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Place {
    At(LocalId, Watched),
    Message(Port, PayloadId, Watched),
    Count(Port, Count),
    /// How many processes have thrown.
    Aborted,
}

/// What is counted for a port, besides its messages.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Count {
    Made,
    Closed,
    /// The takes that have found it closed and empty.
    Drained,
    Reserved,
    Escaped,
}

#[derive(Default)]
pub struct Transition {
    /// The place of the process that moves, and how. A message may also be lost with no process.
    pub mover: Option<(PlaceId, Move)>,
    /// Where that process comes to rest, unless it ends.
    pub next: Option<PlaceId>,
    pub port: Option<Port>,
    /// What it takes one from, besides the mover's place.
    pub takes: Option<PlaceId>,
    /// What it adds one to, besides `next`.
    pub gives: Places,
    /// A place that must not be empty, and that nothing takes from.
    pub needs: Option<PlaceId>,
    /// The messages that a new channel starts with, each with the place that it copies, if any.
    pub fills: Vec<(PlaceId, Option<PlaceId>)>,
}

/// What meets each message of a port.
#[derive(Clone, Copy)]
enum Reader {
    Taker(PlaceId),
    Copy { transition: usize, target: Port },
}

pub struct Net<'a> {
    tables: &'a Tables,
    pub outline: &'a Outline,
    /// The families that some operation uses. The others, such as timeouts, need no watching.
    families: FixedBitSet,
    pub places: IndexSet<Place, FxBuildHasher>,
    pub transitions: Vec<Transition>,
    /// The places that hold something at the start.
    pub start: Places,
    /// The places of the processes in each state.
    pub states: BTreeMap<LocalId, Vec<PlaceId>>,
    pub messages: FxHashMap<Port, Vec<PlaceId>>,
    readers: FxHashMap<Port, Vec<Reader>>,
}

impl Port {
    /// The channel, or the watched member if it is a family.
    pub fn single(channel: ChannelId) -> Self {
        Self {
            channel,
            is_single: true,
        }
    }
}

impl Transition {
    pub fn inputs(&self) -> impl Iterator<Item = PlaceId> {
        let from = self.mover.map(|(from, _)| from);
        [from, self.takes, self.needs].into_iter().flatten()
    }

    pub fn outputs(&self) -> impl Iterator<Item = PlaceId> {
        let filled = self.fills.iter().map(|&(place, _)| place);
        self.gives.iter().copied().chain(self.next).chain(filled)
    }
}

impl<'a> Net<'a> {
    pub fn new(
        model: &'a Model,
        outline: &'a Outline,
        max_places: usize,
        max_work: usize,
    ) -> Interruptible<Self> {
        let tables = model.tables();
        let mut families = families(tables, outline);
        let used = outline.traffic.iter();
        let used = used.filter(|(_, it)| it.is_put_on || it.is_taken_from() || it.may_close);
        families.intersect_with(&used.map(|(&channel, _)| channel as usize).collect());
        let mut net = Self {
            tables,
            outline,
            families,
            places: IndexSet::default(),
            transitions: Vec::new(),
            start: Places::new(),
            states: BTreeMap::new(),
            messages: FxHashMap::default(),
            readers: FxHashMap::default(),
        };
        net.check_channels()?;
        let mut start = Places::new();
        let main = net.arrive(model.program.main, &[], &mut start, &mut 0);
        net.start = start.into_iter().chain(main).collect();
        let mut next = 0;
        while let Some(place) = net.places.get_index(next as usize).cloned() {
            match place {
                Place::At(state, watched) => net.add_process(next, state, &watched)?,
                Place::Message(port, ..) => net.add_message(next, port)?,
                Place::Count(..) | Place::Aborted => {}
            }
            if net.places.len() > max_places || net.work() > max_work {
                return unsupported("it has more kinds of state than the budget allows");
            }
            next += 1;
        }
        Ok(net)
    }

    pub fn work(&self) -> usize {
        WORK_PER_TRANSITION * self.transitions.len()
    }

    fn check_channels(&self) -> Interruptible<()> {
        for (&id, traffic) in &self.outline.traffic {
            let (channel, is_family) = (self.tables.channel(id), self.is_family(id));
            let carries = |&payload: &PayloadId| {
                let payload = self.tables.payload(payload);
                !(payload.holds.is_empty() && payload.protocols.is_empty())
            };
            let is_linked = channel.link.is_some();
            // An outsider may read a result, but any more would need the search's rules.
            if traffic.may_escape
                && (traffic.is_taken_from()
                    || is_family
                    || is_linked
                    || traffic.payloads.iter().any(carries))
            {
                return unsupported("a channel escapes");
            }
            let is_plain = matches!(channel.buffer, Buffer::None | Buffer::Fixed);
            if is_linked && (is_family || !is_plain || traffic.has_unusual_puts) {
                return unsupported("a linked channel may drop messages, or has a pending put");
            }
            let is_read = |source| self.outline.traffic[&source].is_taken_from();
            if matches!(channel.starts_with, Some(Filling::Copy(source)) if is_read(source))
                || (channel.starts_with.is_some() && (traffic.is_put_on || traffic.may_escape))
            {
                return unsupported(
                    "it puts on a filled channel, or takes from one that it copies",
                );
            }
        }
        Ok(())
    }

    pub fn is_family(&self, channel: ChannelId) -> bool {
        self.families.contains(channel as usize)
    }

    pub fn port(&self, channel: ChannelId, watched: &[ChannelId]) -> Port {
        let is_single = !self.is_family(channel) || watched.contains(&channel);
        Port { channel, is_single }
    }

    pub fn find(&self, place: &Place) -> Option<PlaceId> {
        self.places.get_index_of(place).map(|at| at as PlaceId)
    }

    /// The place of the processes in this state that hold only watched members.
    pub fn watching(&self, state: LocalId) -> Option<PlaceId> {
        let holds = self.tables.states[state as usize].holds.iter().copied();
        self.find(&Place::At(
            state,
            holds.filter(|&it| self.is_family(it)).collect(),
        ))
    }

    /// Each place of processes, with their state and what they watch.
    pub fn processes(&self) -> impl Iterator<Item = (PlaceId, LocalId, &Watched)> {
        (0..)
            .zip(&self.places)
            .filter_map(|(id, place)| match place {
                Place::At(state, watched) => Some((id, *state, watched)),
                _ => None,
            })
    }

    /// For each place, a number that it shares with those on a cycle through it, where a process
    /// moves only by the transitions that `is_used` is true of.
    pub fn loops(&self, is_used: impl Fn(usize) -> bool) -> Vec<PlaceId> {
        let mut edges = vec![Places::new(); self.places.len()];
        for (index, transition) in self.transitions.iter().enumerate() {
            if let Some((from, _)) = transition.mover.filter(|_| is_used(index)) {
                edges[from as usize].extend(transition.next);
            }
        }
        let mut loops = vec![0; edges.len()];
        let edge = |place: u32, i: u32| edges[place as usize].get(i as usize).copied();
        for_each_component(0..edges.len() as u32, edge, |members, _| {
            members
                .iter()
                .for_each(|&it| loops[it as usize] = members[0]);
        });
        loops
    }

    fn place(&mut self, place: Place) -> PlaceId {
        self.places.insert_full(place).0 as PlaceId
    }

    fn count(&mut self, port: Port, count: Count) -> PlaceId {
        self.place(Place::Count(port, count))
    }

    /// Takes a process through the steps that wait for no one and have only one outcome. Gives the
    /// place at which it rests, and adds what else it brings about to `gives`.
    fn arrive(
        &mut self,
        mut state: LocalId,
        watched: &[ChannelId],
        gives: &mut Places,
        passed: &mut usize,
    ) -> Option<PlaceId> {
        let mut watched = Watched::from_slice(watched);
        loop {
            watched.retain(|it| self.tables.holds(state, *it));
            *passed += 1;
            match (self.tables.op(state), &self.outline.steps[&state][..]) {
                (Op::Abort, _) => {
                    gives.push(self.place(Place::Aborted));
                    return None;
                }
                (Op::End | Op::Choice { .. }, []) => return None,
                (_, &[Step { kind, to }])
                    if *passed < MAX_SILENT_STEPS && self.is_silent(state, kind) =>
                {
                    self.pass(state, kind, &watched, gives, passed);
                    state = to;
                }
                _ => return Some(self.place(Place::At(state, watched))),
            }
        }
    }

    fn is_silent(&self, state: LocalId, kind: Move) -> bool {
        match kind {
            Move::Choose | Move::Spawn(_) => true,
            Move::Pass => matches!(self.tables.op(state), Op::Escape { .. }),
            Move::New(channel) => {
                !self.is_family(channel) && self.tables.channel(channel).starts_with.is_none()
            }
            _ => false,
        }
    }

    /// Adds what a spawn or an escape brings about.
    fn pass(
        &mut self,
        state: LocalId,
        kind: Move,
        watched: &[ChannelId],
        gives: &mut Places,
        passed: &mut usize,
    ) {
        if let Move::Spawn(child) = kind {
            let child = self.arrive(child, watched, gives, passed);
            gives.extend(child);
        } else if let Op::Escape { channels, .. } = self.tables.op(state) {
            for &channel in channels {
                gives.push(self.count(self.port(channel, watched), Count::Escaped));
            }
        }
    }

    fn add_step(&mut self, from: PlaceId, step: Step, watched: &[ChannelId], mut own: Transition) {
        own.next = self.arrive(step.to, watched, &mut own.gives, &mut 0);
        own.mover = Some((from, step.kind));
        self.transitions.push(own);
    }

    fn add_process(
        &mut self,
        from: PlaceId,
        state: LocalId,
        watched: &Watched,
    ) -> Interruptible<()> {
        self.states.entry(state).or_default().push(from);
        let offers = self.tables.op(state).branches().iter().map(|it| it.offer);
        let meets_itself = |offer| {
            matches!(offer, Offer::Put { channel, .. }
                if offers.clone().any(|other| other == Offer::Take { channel }))
        };
        if offers.clone().any(meets_itself) {
            return unsupported("an alts puts on a channel that it also takes from");
        }
        let is_pending = |offer| matches!(offer, Offer::Put { parked: true, .. });
        if offers.len() > 1 && offers.clone().any(is_pending) {
            return unsupported("a put that already waits is one branch of several");
        }
        let mut taken = SmallVec::<[Port; 2]>::new();
        for &step in &self.outline.steps[&state] {
            match step.kind {
                Move::New(channel) => self.add_new(from, step, channel, watched)?,
                Move::Take(channel, _) => taken.push(self.port(channel, watched)),
                _ => {
                    let own = self.effects(state, step.kind, watched);
                    self.add_step(from, step, watched, own);
                }
            }
        }
        taken.sort_unstable();
        taken.dedup();
        taken
            .into_iter()
            .try_for_each(|port| self.add_reader(port, Reader::Taker(from)))
    }

    fn effects(&mut self, state: LocalId, kind: Move, watched: &Watched) -> Transition {
        let mut own = Transition::default();
        let (Move::Put(channel, ..)
        | Move::ClosedPut(channel)
        | Move::ClosedTake(channel)
        | Move::Close(channel)
        | Move::CloseAgain(channel)) = kind
        else {
            self.pass(state, kind, watched, &mut own.gives, &mut 0);
            return own;
        };
        let port = self.port(channel, watched);
        own.port = Some(port);
        match kind {
            Move::Put(_, payload, Stage::Whole | Stage::Add) => {
                let mut held = watched.clone();
                held.retain(|it| self.tables.payload(payload).holds.contains(it));
                own.gives
                    .push(self.place(Place::Message(port, payload, held)));
            }
            Move::Put(.., Stage::Reserve) => own.gives.push(self.count(port, Count::Reserved)),
            Move::Put(.., Stage::Release) => own.takes = Some(self.count(port, Count::Reserved)),
            Move::Put(..) => {}
            Move::Close(_) => own.gives.push(self.count(port, Count::Closed)),
            _ if self.outline.traffic[&channel].may_escape => {}
            _ => own.needs = Some(self.count(port, Count::Closed)),
        }
        if let Move::ClosedTake(_) = kind {
            own.gives.push(self.count(port, Count::Drained));
        }
        own
    }

    fn add_new(
        &mut self,
        from: PlaceId,
        step: Step,
        channel: ChannelId,
        watched: &Watched,
    ) -> Interruptible<()> {
        let mut with_it = watched.clone();
        with_it.insert(watched.partition_point(|&it| it < channel), channel);
        let ways = self.is_family(channel).then_some(&with_it);
        for watched in ways.into_iter().chain([watched]) {
            let (target, transition) = (self.port(channel, watched), self.transitions.len());
            let mut own = Transition {
                port: Some(target),
                gives: Places::from_elem(self.count(target, Count::Made), 1),
                ..Transition::default()
            };
            let filling = self.tables.channel(channel).starts_with;
            own.gives
                .extend(filling.map(|_| self.count(target, Count::Closed)));
            if let Some(Filling::Count(_)) = filling {
                let place = self.place(Place::Message(target, UNKNOWN, Watched::new()));
                own.fills.push((place, None));
            }
            self.add_step(from, step, watched, own);
            if let Some(Filling::Copy(source)) = filling {
                self.add_reader(
                    self.port(source, watched),
                    Reader::Copy { transition, target },
                )?;
            }
        }
        Ok(())
    }

    fn add_reader(&mut self, port: Port, reader: Reader) -> Interruptible<()> {
        self.readers.entry(port).or_default().push(reader);
        let messages = self.messages.get(&port).cloned().unwrap_or_default();
        messages
            .into_iter()
            .try_for_each(|it| self.meet(reader, it))
    }

    fn add_message(&mut self, message: PlaceId, port: Port) -> Interruptible<()> {
        self.messages.entry(port).or_default().push(message);
        let buffer = self.tables.channel(port.channel).buffer;
        let may_escape = self.outline.traffic[&port.channel].may_escape;
        if may_escape || matches!(buffer, Buffer::Dropping | Buffer::Sliding) {
            self.transitions.push(Transition {
                port: Some(port),
                takes: Some(message),
                ..Transition::default()
            });
        }
        let readers = self.readers.get(&port).cloned().unwrap_or_default();
        readers
            .into_iter()
            .try_for_each(|it| self.meet(it, message))
    }

    fn meet(&mut self, reader: Reader, message: PlaceId) -> Interruptible<()> {
        let Place::Message(port, payload, held) = self.places[message as usize].clone() else {
            unreachable!("a reader meets only messages");
        };
        let from = match reader {
            Reader::Taker(from) => from,
            Reader::Copy { transition, target } => {
                let copy = self.place(Place::Message(target, payload, held));
                self.transitions[transition]
                    .fills
                    .push((copy, Some(message)));
                return Ok(());
            }
        };
        let Place::At(state, mut watched) = self.places[from as usize].clone() else {
            unreachable!("a taker is a process");
        };
        // Within one process, one id must mean one channel.
        let is_twice = |&id: &ChannelId| self.is_family(id) && self.tables.holds(state, id);
        if self.tables.payload(payload).holds.iter().any(is_twice) {
            return unsupported("a process may hold two channels that one place has made");
        }
        watched.extend(held);
        watched.sort_unstable();
        let keeps = self.tables.channel(port.channel).buffer == Buffer::Promise;
        for &step in &self.outline.steps[&state] {
            if step.kind == Move::Take(port.channel, payload) {
                let own = Transition {
                    port: Some(port),
                    takes: (!keeps).then_some(message),
                    needs: keeps.then_some(message),
                    ..Transition::default()
                };
                self.add_step(from, step, &watched, own);
            }
        }
        Ok(())
    }
}
