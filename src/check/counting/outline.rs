//! Finds the steps that processes may take, with no regard to their order.
//!
//! A take may get any payload that is ever put on its channel. Some steps need more, such as a put
//! that finds its channel closed. Those are behind a [`Gate`], which stays shut until the equations
//! of the steps so far allow that situation. So a program's handling of a close that never comes
//! is not even asked of the host.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::{FxHashMap, FxHashSet};

use super::unsupported;
use crate::check::format::program::{
    Amount, ChannelId, Filling, LinkId, LocalId, Offer, Op, PayloadId, Stage, Tables, UNKNOWN,
};
use crate::check::format::report::Doubt;
use crate::check::format::requests::{Input, MatchRequest, Signal};
use crate::check::model::Model;
use crate::check::support::components::for_each_component;
use crate::check::support::interrupt::{Interrupt, Interruptible};
use crate::check::transition::fault::Fault;
use crate::protocol::{Kind, Rounds};

const DONE: Input = Input::Signal(Signal::Done);
const CLOSED: Input = Input::Signal(Signal::Closed);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Move {
    /// One way out of a choice.
    Choose,
    /// A timeout fires.
    Wait,
    Default,
    Spawn(LocalId),
    New(ChannelId),
    /// An escape or a put of nil.
    Pass,
    Put(ChannelId, PayloadId, Stage),
    Take(ChannelId, PayloadId),
    ClosedPut(ChannelId),
    ClosedTake(ChannelId),
    Close(ChannelId),
    CloseAgain(ChannelId),
}

#[derive(Clone, Copy)]
pub struct Step {
    pub kind: Move,
    pub to: LocalId,
}

pub type Gate = (LocalId, Move);

/// What may happen on one channel.
#[derive(Default)]
pub struct Traffic {
    pub payloads: BTreeSet<PayloadId>,
    pub may_close: bool,
    pub may_escape: bool,
    pub takers: BTreeSet<LocalId>,
    pub is_put_on: bool,
    /// A put on it has stages, or may arrive already waiting.
    pub has_unusual_puts: bool,
    is_in_a_message: bool,
    /// The states that follow its making, if it surely starts with messages.
    first_takers: BTreeSet<LocalId>,
    /// The states whose steps depend on this.
    users: BTreeSet<LocalId>,
}

impl Traffic {
    pub fn is_taken_from(&self) -> bool {
        !self.takers.is_empty()
    }
}

#[derive(Default)]
pub struct Outline {
    pub steps: BTreeMap<LocalId, Vec<Step>>,
    pub traffic: FxHashMap<ChannelId, Traffic>,
    pub protocols: Vec<Rounds>,
    pub payload_doubts: BTreeSet<Fault>,
    pending: BTreeSet<LocalId>,
    shut: BTreeSet<Gate>,
    opened: BTreeSet<Gate>,
    reached: FxHashSet<LocalId>,
}

impl Outline {
    pub fn read_protocols(&mut self, model: &mut Model) -> Interruptible<()> {
        while let Some(monitor) = model.monitors.get_mut(self.protocols.len()) {
            let (id, rounds) = (self.protocols.len() as u32, monitor.space.rounds());
            match model.requests.relay(id, rounds)? {
                Some(rounds) => self.protocols.push(rounds),
                None => return unsupported("a protocol has a choice, or names an action twice"),
            }
        }
        Ok(())
    }

    pub fn shut_gates(&self) -> impl Iterator<Item = Gate> {
        self.shut.iter().copied()
    }

    pub fn open(&mut self, gate: Gate) {
        self.shut.remove(&gate);
        self.opened.insert(gate);
        self.pending.insert(gate.0);
    }

    /// Adds steps until there is none left to add but those behind gates.
    pub fn grow(&mut self, model: &mut Model) -> Interruptible<()> {
        self.reach(model.program.main);
        let mut waiting = BTreeSet::new();
        while let Some(state) = self.pending.pop_first() {
            let mut visit = Visit {
                outline: self,
                model,
                state,
                steps: Vec::new(),
                needs_host: false,
            };
            visit.run()?;
            let (steps, needs_host) = (visit.steps, visit.needs_host);
            waiting.extend(needs_host.then_some(state));
            model.work += 40 + 20 * steps.len();
            for step in &steps {
                self.reach(step.to);
                if let Move::Spawn(child) = step.kind {
                    self.reach(child);
                }
            }
            self.steps.insert(state, steps);
        }
        self.pending = waiting;
        match self.pending.is_empty() {
            true => Ok(()),
            false => Err(Interrupt::NeedsHost),
        }
    }

    fn reach(&mut self, state: LocalId) {
        if self.reached.insert(state) {
            self.pending.insert(state);
        }
    }

    /// Changes a channel's traffic. If `change` returns true, its users are visited again.
    fn update(&mut self, channel: ChannelId, change: impl FnOnce(&mut Traffic) -> bool) {
        let traffic = self.traffic.entry(channel).or_default();
        if change(traffic) {
            self.pending.extend(&traffic.users);
        }
    }

    /// For each state, a number that is no less than that of any state which it leads to, by a step
    /// or by a message.
    pub fn ranks_from_downstream(&self, tables: &Tables) -> Vec<u32> {
        let mut edges = vec![Vec::new(); tables.states.len()];
        for (&state, steps) in &self.steps {
            let own = &mut edges[state as usize];
            for step in steps {
                own.push(step.to);
                match step.kind {
                    Move::Spawn(child) => own.push(child),
                    Move::Put(channel, ..) | Move::Close(channel) => {
                        own.extend(&self.traffic[&channel].takers)
                    }
                    _ => {}
                }
            }
        }
        let (mut ranks, mut rank) = (vec![0; edges.len()], 0);
        let edge = |state: u32, i: u32| edges[state as usize].get(i as usize).copied();
        for_each_component(0..edges.len() as u32, edge, |members, _| {
            rank += 1;
            members.iter().for_each(|&it| ranks[it as usize] = rank);
        });
        ranks
    }

    /// Records the sites and the escapes that runs may reach.
    pub fn note_reached(&self, model: &mut Model) {
        let escaping = self.traffic.iter().filter(|(_, it)| it.may_escape);
        model
            .reached
            .escaped_channels
            .extend(escaping.map(|(&id, _)| id));
        let tables = &model.program.tables;
        for op in self.steps.keys().map(|&state| tables.op(state)) {
            let links = op.channels().map(|channel| tables.channel(channel).link);
            let sites = links.map(|link| (op.site(), link));
            model
                .reached
                .sites
                .extend(sites.filter(|&it| it != (None, None)));
        }
    }
}

/// Works out the steps from one state.
struct Visit<'a> {
    outline: &'a mut Outline,
    model: &'a mut Model,
    state: LocalId,
    steps: Vec<Step>,
    needs_host: bool,
}

impl Visit<'_> {
    /// `None` if the host must answer first. The visit goes on, to fill the batch of requests.
    fn known<T>(&mut self, result: Interruptible<T>) -> Interruptible<Option<T>> {
        match result {
            Err(Interrupt::NeedsHost) => self.needs_host = true,
            other => return other.map(Some),
        }
        Ok(None)
    }

    fn add(&mut self, kind: Move, to: LocalId) {
        self.steps.push(Step { kind, to });
    }

    fn follow(&mut self, kind: Move, branch: u32, input: Input) -> Interruptible<()> {
        let edge = self.model.edge(self.state, branch, input);
        if let Some(to) = self.known(edge)? {
            self.add(kind, to);
        }
        Ok(())
    }

    fn is_open(&mut self, kind: Move) -> bool {
        let is_open = self.outline.opened.contains(&(self.state, kind));
        self.outline
            .shut
            .extend((!is_open).then_some((self.state, kind)));
        is_open
    }

    fn traffic(&mut self, channel: ChannelId) -> &mut Traffic {
        let traffic = self.outline.traffic.entry(channel).or_default();
        traffic.users.insert(self.state);
        traffic
    }

    fn may_be_closed(&mut self, channel: ChannelId) -> bool {
        let traffic = self.traffic(channel);
        traffic.may_close || traffic.may_escape
    }

    fn run(&mut self) -> Interruptible<()> {
        let op = self.model.tables().op(self.state).clone();
        if op
            .channels()
            .any(|it| self.model.tables().channel(it).peer.is_some())
        {
            return unsupported("a channel comes from the caller");
        }
        match op {
            Op::End | Op::Abort => {}
            Op::Choice { .. } => {
                for to in self.model.exits(self.state).to_vec() {
                    // A process that computes for ever does no more than one that has ended.
                    if to != self.state {
                        self.add(Move::Choose, to);
                    }
                }
            }
            Op::Spawn { child, to } => self.add(Move::Spawn(child), to),
            Op::NilPut { to, .. } => self.add(Move::Pass, to),
            Op::Link { .. } => return unsupported("it links a channel"),
            Op::Escape { protocols, .. } if !protocols.is_empty() => {
                return unsupported("a protocol escapes");
            }
            Op::Escape { channels, to, .. } => {
                for channel in channels {
                    let escape = |it: &mut Traffic| !std::mem::replace(&mut it.may_escape, true);
                    self.outline.update(channel, escape);
                }
                self.add(Move::Pass, to);
            }
            Op::New { .. } => self.make_channel()?,
            Op::Close { channel, to, .. } => {
                let close = |it: &mut Traffic| !std::mem::replace(&mut it.may_close, true);
                self.outline.update(channel, close);
                self.add(Move::Close(channel), to);
                if self.is_open(Move::CloseAgain(channel)) {
                    self.add(Move::CloseAgain(channel), to);
                }
            }
            Op::Select { branches, .. } => {
                for (index, branch) in (0..).zip(&branches) {
                    self.offer(index, branch.offer)?;
                }
            }
        }
        Ok(())
    }

    /// A place hands out one id for all its channels, unless the process still holds that one.
    fn make_channel(&mut self) -> Interruptible<()> {
        let slot = self.model.slot_not_held_by(self.state);
        let Some(slot) = self.known(slot)? else {
            return Ok(());
        };
        self.add(Move::New(slot.channel), slot.to);
        let payloads = match self.model.tables().channel(slot.channel).starts_with {
            None => return Ok(()),
            Some(Filling::Count(Amount { size, plus })) => {
                let traffic = self.outline.traffic.entry(slot.channel).or_default();
                traffic
                    .first_takers
                    .extend((size.is_none() && plus > 0).then_some(slot.to));
                BTreeSet::from([UNKNOWN])
            }
            Some(Filling::Copy(source)) => self.traffic(source).payloads.clone(),
        };
        self.outline.update(slot.channel, |traffic| {
            let before = (traffic.payloads.len(), traffic.may_close);
            traffic.payloads.extend(payloads);
            traffic.may_close = true;
            before != (traffic.payloads.len(), true)
        });
        Ok(())
    }

    fn offer(&mut self, branch: u32, offer: Offer) -> Interruptible<()> {
        match offer {
            Offer::Wait | Offer::LateWait | Offer::OutsideWait => {
                self.follow(Move::Wait, branch, DONE)
            }
            Offer::Default if !self.is_open(Move::Default) => Ok(()),
            Offer::Default => self.follow(Move::Default, branch, DONE),
            Offer::Take { channel } => self.take(branch, channel),
            Offer::Put {
                channel,
                payload,
                parked,
                stage,
            } => {
                let traffic = self.traffic(channel);
                traffic.is_put_on = true;
                traffic.has_unusual_puts |= parked || stage != Stage::Whole;
                self.put(branch, channel, payload, stage)?;
                let may_fail = (stage.may_wait() && !parked) || stage == Stage::Look;
                let may_fail = may_fail && self.may_be_closed(channel);
                // An outsider's channel may fail a put of any kind.
                if self.traffic(channel).may_escape
                    || (may_fail && self.is_open(Move::ClosedPut(channel)))
                {
                    self.follow(Move::ClosedPut(channel), branch, CLOSED)?;
                }
                Ok(())
            }
        }
    }

    fn take(&mut self, branch: u32, channel: ChannelId) -> Interruptible<()> {
        let state = self.state;
        let holds_one = self.model.tables().channel(channel).size == 1;
        let traffic = self.traffic(channel);
        traffic.takers.insert(state);
        let payloads = traffic.payloads.clone();
        // Any other take is sure to find the close in the end, and a gate would only cost a round.
        let is_reply = (traffic.is_in_a_message || holds_one) && !payloads.is_empty();
        let needs_gate = is_reply || traffic.first_takers.contains(&state);
        for payload in payloads {
            self.follow(
                Move::Take(channel, payload),
                branch,
                Input::Payload(payload),
            )?;
        }
        let closed = Move::ClosedTake(channel);
        if self.may_be_closed(channel) {
            if !needs_gate {
                self.outline.opened.insert((self.state, closed));
            }
            if self.is_open(closed) {
                self.follow(closed, branch, CLOSED)?;
            }
        }
        Ok(())
    }

    fn put(
        &mut self,
        branch: u32,
        channel: ChannelId,
        payload: PayloadId,
        stage: Stage,
    ) -> Interruptible<()> {
        let passing = match self.model.tables().channel(channel).link {
            Some(link) => self.passing_payloads(link, payload)?,
            None => vec![payload],
        };
        for payload in passing {
            self.follow(Move::Put(channel, payload, stage), branch, DONE)?;
            if matches!(stage, Stage::Whole | Stage::Add) {
                self.outline
                    .update(channel, |it| it.payloads.insert(payload));
                for &held in &self.model.program.tables.payload(payload).holds {
                    self.outline
                        .traffic
                        .entry(held)
                        .or_default()
                        .is_in_a_message = true;
                }
            }
        }
        Ok(())
    }

    /// What is known of a payload in each way that it can have the sort which the link asks for.
    fn passing_payloads(
        &mut self,
        link: LinkId,
        payload: PayloadId,
    ) -> Interruptible<Vec<PayloadId>> {
        let protocol = self.model.tables().protocol_of(link);
        let puts = [Kind::Sync, Kind::Send].map(|kind| self.model.action(link, kind));
        let parts = &self.outline.protocols[protocol].parts;
        let mut steps = parts.iter().flat_map(|part| &part.steps);
        let sorts = match (
            steps.find(|it| puts.contains(&it.action)),
            steps.find(|it| puts.contains(&it.action)),
        ) {
            (_, Some(_)) => return unsupported("a link has buffered and unbuffered messages"),
            (Some(step), _) if !step.sorts.is_empty() => step.sorts.clone(),
            _ => return Ok(vec![payload]),
        };
        let outcomes = self.model.outcomes(MatchRequest {
            payload,
            protocol: protocol as u32,
            sorts,
        });
        let outcomes = self.known(outcomes)?.unwrap_or_default();
        if outcomes.iter().any(|outcome| outcome.sorts.is_empty()) {
            let site = self.model.tables().op(self.state).site();
            let doubt = Fault::Doubt(site, link, Doubt::Payload);
            self.outline.payload_doubts.insert(doubt);
        }
        let passing = outcomes.iter().filter(|it| !it.sorts.is_empty());
        let refined: BTreeSet<_> = passing.map(|it| it.payload.unwrap_or(payload)).collect();
        Ok(refined.into_iter().collect())
    }
}
