//! Runs the silent steps that follow a commit.
//!
//! A silent step is one that waits for nobody: spawning a process, or making, linking or escaping a
//! channel. These steps are run together with the commit before them, so they add no global states.
//! A process *rests* when it reaches a channel operation or a real choice.
//!
//! This module also reuses channels. A loop that makes a reply channel in each round would have
//! endless states, so a pooled channel becomes fresh again once nothing holds it.

use rustc_hash::{FxHashMap, FxHashSet};

use super::Model;
use crate::check::format::program::{
    Buffer, ChannelId, LinkId, LocalId, Op, PayloadId, ProtocolId, Slot, Tables,
};
use crate::check::format::requests::SlotRequest;
use crate::check::state::channel::Content;
use crate::check::state::global::{Flags, GlobalState, Process};
use crate::check::state::monitor::ESCAPED;
use crate::check::support::interrupt::{Interrupt, Interruptible};

const MAX_PROCESSES: usize = 2048;
const MAX_SLOTS: usize = 1024;

/// A set of small ids that is emptied in constant time.
#[derive(Default)]
struct StampSet {
    stamps: Vec<u64>,
    now: u64,
}

impl StampSet {
    fn clear(&mut self, ids: usize) {
        self.stamps.resize(ids, 0);
        self.now += 1;
    }

    fn insert(&mut self, id: u32) -> bool {
        std::mem::replace(&mut self.stamps[id as usize], self.now) != self.now
    }

    fn remove(&mut self, id: u32) -> bool {
        std::mem::take(&mut self.stamps[id as usize]) == self.now
    }

    fn contains(&self, id: u32) -> bool {
        self.stamps[id as usize] == self.now
    }
}

/// The working memory for running silent steps.
#[derive(Default)]
pub struct SilentSteps {
    /// The processes that have moved and not yet come to rest.
    pub moving: Vec<Process>,
    /// A channel was linked or has escaped, which other processes can observe.
    pub affects_others: bool,
    /// Some run has linked a channel.
    pub has_linked: bool,
    /// The local states passed since the commit, to detect a loop of silent steps.
    visited: StampSet,
    /// The pooled channels that a process or a message still refers to.
    held: StampSet,
    /// Caches [`exits_of`].
    exits: FxHashMap<LocalId, Vec<LocalId>>,
}

/// The states that a choice leads to, skipping over further choices. If some choices form a loop
/// with no way out, one of them is included to stand for that loop.
fn exits_of(tables: &Tables, choice: LocalId) -> Vec<LocalId> {
    let mut reached = vec![choice];
    let mut sources: FxHashMap<LocalId, Vec<LocalId>> = FxHashMap::default();
    sources.insert(choice, Vec::new());
    let (mut exits, mut next) = (Vec::new(), 0);
    while let Some(&state) = reached.get(next) {
        next += 1;
        let Op::Choice { to } = tables.op(state) else {
            exits.push(state);
            continue;
        };
        for &target in to {
            let entry = sources.entry(target).or_insert_with(|| {
                reached.push(target);
                Vec::new()
            });
            entry.push(state);
        }
    }
    let mut can_exit: FxHashSet<LocalId> = exits.iter().copied().collect();
    let mut pending = exits.clone();
    while let Some(state) = pending.pop() {
        pending.extend(sources[&state].iter().filter(|&&s| can_exit.insert(s)));
    }
    exits.extend(reached.into_iter().find(|state| !can_exit.contains(state)));
    exits
}

impl Model {
    pub fn exits(&mut self, choice: LocalId) -> &[LocalId] {
        let (tables, work) = (&self.program.tables, &mut self.work);
        self.silent.exits.entry(choice).or_insert_with(|| {
            let exits = exits_of(tables, choice);
            *work += 20 * exits.len();
            exits
        })
    }

    /// Runs the moving processes until each has ended or rests in `global`.
    pub fn run_silent_steps(&mut self, global: &mut GlobalState) -> Interruptible<()> {
        let states = self.tables().states.len();
        self.silent.visited.clear(states);
        while let Some(process) = self.silent.moving.pop() {
            self.work += 4;
            let state = process.index();
            let rests = match self.tables().op(state) {
                Op::Select { .. } | Op::Close { .. } | Op::NilPut { .. } => true,
                Op::End | Op::Abort => false,
                // A process in a silent loop rests, so that the search sees the loop as a cycle.
                _ => !self.silent.visited.insert(state),
            };
            if rests {
                global.processes.push(process);
            } else if let Some(to) = self.step_silently(global, process)? {
                self.silent.moving.push(process.moved(to));
            }
        }
        if global.processes.len() > MAX_PROCESSES {
            return Err(Interrupt::Limit(format!(
                "More than {MAX_PROCESSES} processes run at once."
            )));
        }
        if !self.are_all_held_by_processes(global) {
            self.reset_unheld(global, None);
        }
        Ok(())
    }

    /// Takes one silent step. Returns the next local state, or `None` if the process ends or rests.
    fn step_silently(
        &mut self,
        global: &mut GlobalState,
        process: Process,
    ) -> Interruptible<Option<LocalId>> {
        let state = process.index();
        match *self.tables().op(state) {
            Op::End => return Ok(None),
            Op::Abort => {
                global.flags.insert(Flags::ABORTING);
                return Ok(None);
            }
            Op::Spawn { child, to } => {
                self.silent.moving.push(Process::new(child, false));
                return Ok(Some(to));
            }
            Op::Link { channel, link, to } => {
                self.link(global, channel, link)?;
                return Ok(Some(to));
            }
            Op::Escape {
                ref channels,
                ref protocols,
                to,
            } => {
                self.escape(global, channels.clone(), protocols.clone())?;
                return Ok(Some(to));
            }
            Op::New { .. } => return self.allocate(global, state).map(Some),
            Op::Choice { .. } => {
                if let &[only] = self.exits(state) {
                    return Ok(Some(only));
                }
            }
            Op::Select { .. } | Op::Close { .. } | Op::NilPut { .. } => {}
        }
        global.processes.push(process);
        Ok(None)
    }

    /// Picks a free channel for a `new` operation, and returns the local state that follows.
    fn allocate(&mut self, global: &mut GlobalState, state: LocalId) -> Interruptible<LocalId> {
        self.reset_unheld(global, Some(state));
        let Op::New { slots } = self.program.tables.op(state) else {
            unreachable!("only a new state allocates");
        };
        let held = &self.silent.held;
        match slots.iter().find(|slot| !held.contains(slot.channel)) {
            Some(&slot) => {
                self.fill(global, slot.channel);
                Ok(slot.to)
            }
            None => Err(self.missing_slot(state, slots.len())),
        }
    }

    /// The first slot of a `new` operation whose channel the process itself does not hold.
    pub fn slot_not_held_by(&mut self, state: LocalId) -> Interruptible<Slot> {
        let tables = &self.program.tables;
        let Op::New { slots } = tables.op(state) else {
            unreachable!("only a new state has slots");
        };
        match slots.iter().find(|it| !tables.holds(state, it.channel)) {
            Some(&slot) => Ok(slot),
            None => Err(self.missing_slot(state, slots.len())),
        }
    }

    fn missing_slot(&mut self, state: LocalId, known: usize) -> Interrupt {
        if !self.program.lazy || known >= MAX_SLOTS {
            return Interrupt::Limit(format!(
                "More than {known} channels from one place are in use at once."
            ));
        }
        let slot = known as u32;
        self.requests.slots.insert(SlotRequest { state, slot });
        Interrupt::NeedsHost
    }

    /// A quick test for the usual case, in which no channel has to be made fresh.
    fn are_all_held_by_processes(&mut self, global: &GlobalState) -> bool {
        let (tables, mut missing) = (&self.program.tables, 0);
        self.silent.held.clear(tables.channels.len());
        for &(channel, _) in global.channels() {
            missing +=
                usize::from(tables.channel(channel).pooled && self.silent.held.insert(channel));
        }
        for &process in &global.processes {
            if missing == 0 {
                break;
            }
            let holds = &tables.states[self.state_of(process) as usize].holds;
            self.work += 1 + holds.len();
            missing -= holds
                .iter()
                .filter(|&&channel| self.silent.held.remove(channel))
                .count();
        }
        missing == 0
    }

    /// Finds the pooled channels that something holds, and makes the others fresh.
    fn reset_unheld(&mut self, global: &mut GlobalState, running: Option<LocalId>) {
        let mut held = std::mem::take(&mut self.silent.held);
        let tables = &self.program.tables;
        held.clear(tables.channels.len());
        let processes = global.processes.iter().chain(&self.silent.moving);
        let mut work = 0;
        for state in processes.map(|&p| self.state_of(p)).chain(running) {
            let holds = &tables.states[state as usize].holds;
            work += 1 + holds.len();
            for &channel in holds {
                held.insert(channel);
            }
        }
        self.held_by_services(global)
            .for_each(|channel| _ = held.insert(channel));
        let is_live = |held: &StampSet, id| !tables.channel(id).pooled || held.contains(id);
        // A message in a held channel also holds the channels that it contains.
        let mut grew = true;
        while std::mem::take(&mut grew) {
            for &(channel, content) in global.channels() {
                if is_live(&held, channel) {
                    for payload in self.contents[content].payloads() {
                        work += 1;
                        for &inner in &tables.payload(payload).holds {
                            grew |= held.insert(inner);
                        }
                    }
                }
            }
        }
        let mut is_orphaned = false;
        for &(channel, _) in global.channels() {
            if !is_live(&held, channel) {
                if let Some(link) = self.orphan_in(global, channel) {
                    is_orphaned = true;
                    self.reached.orphaned_links.insert(link);
                }
            }
        }
        if is_orphaned {
            global.flags.insert(Flags::ORPHANED);
        }
        global.retain_channels(|channel| is_live(&held, channel));
        self.work += work;
        self.silent.held = held;
    }

    /// Whether a message, or a process other than the one at this position, holds a pooled channel.
    pub fn is_held_by_others(&self, global: &GlobalState, channel: ChannelId, actor: u32) -> bool {
        let mut others = (0..).zip(&global.processes).filter(|&(at, _)| at != actor);
        let holds = |process| self.tables().holds(self.state_of(process), channel);
        others.any(|(_, &process)| holds(process)) || self.is_in_a_message(global, channel)
    }

    pub fn is_in_a_message(&self, global: &GlobalState, channel: ChannelId) -> bool {
        self.channels_in_messages(global).any(|it| it == channel)
    }

    pub fn channels_in_messages(&self, global: &GlobalState) -> impl Iterator<Item = ChannelId> {
        let buffers = match self.has_channels_in_payloads {
            true => global.channels(),
            false => &[],
        };
        let messages = buffers.iter().flat_map(|it| self.contents[it.1].payloads());
        messages.flat_map(|payload| self.tables().payload(payload).holds.iter().copied())
    }

    /// The channel of a state whose site warns. A put on it is a finding once no one else holds it.
    #[inline]
    pub fn warning_channel(&self, global: &GlobalState, state: LocalId) -> Option<ChannelId> {
        let op = self.tables().op(state);
        if !self.tables().warns(op.site()) {
            return None;
        }
        let channel = op.channels().next();
        channel.filter(|&channel| !self.view(global, channel).escaped)
    }

    /// The channel's link, if a message is left in its buffer.
    pub fn orphan_in(&self, global: &GlobalState, channel: ChannelId) -> Option<LinkId> {
        let view = self.view(global, channel);
        let keeps_its_value = self.tables().channel(channel).buffer == Buffer::Promise;
        let is_left = view.content.front().is_some() && !keeps_its_value;
        view.link
            .filter(|_| is_left && !self.is_reply_channel(channel))
    }

    pub(super) fn set_link(&mut self, global: &mut GlobalState, channel: ChannelId, link: LinkId) {
        self.silent.affects_others = true;
        self.silent.has_linked = true;
        let content = global.content(channel);
        let linked = self.contents.edit(content, |c| c.link = Some(link));
        global.set_content(channel, linked);
    }

    fn link(
        &mut self,
        global: &mut GlobalState,
        channel: ChannelId,
        link: LinkId,
    ) -> Interruptible<()> {
        self.note_own_link(channel);
        self.set_link(global, channel, link);
        if self.view(global, channel).escaped {
            self.admit_outsiders(global, link)?;
            self.escape(global, vec![channel], Vec::new())?;
        }
        Ok(())
    }

    fn admit_outsiders(&mut self, global: &mut GlobalState, link: LinkId) -> Interruptible<()> {
        let (protocol, pair) = (self.tables().protocol_of(link), self.pair(link));
        let monitor_state =
            self.monitors[protocol].admit_outsiders(global.monitor_states[protocol], pair);
        self.work += self.monitors[protocol].take_work();
        global.monitor_states[protocol] =
            self.requests.relay(protocol as ProtocolId, monitor_state)?;
        Ok(())
    }

    pub fn escape_payload(
        &mut self,
        global: &mut GlobalState,
        payload: PayloadId,
    ) -> Interruptible<()> {
        let payload = self.tables().payload(payload);
        self.escape(global, payload.holds.clone(), payload.protocols.clone())
    }

    /// Hands these channels and protocols to outsiders, with all that can be reached through them.
    fn escape(
        &mut self,
        global: &mut GlobalState,
        mut channels: Vec<ChannelId>,
        mut protocols: Vec<ProtocolId>,
    ) -> Interruptible<()> {
        loop {
            for protocol in protocols.drain(..) {
                if std::mem::replace(&mut global.monitor_states[protocol as usize], ESCAPED)
                    != ESCAPED
                {
                    self.silent.affects_others = true;
                    self.monitors[protocol as usize].has_outsiders = true;
                    self.reached.escaped_protocols.insert(protocol);
                    let in_use = global.channels().iter().map(|&(channel, _)| channel);
                    channels.extend(in_use.filter(|&id| self.view(global, id).escaped));
                }
            }
            let Some(channel) = channels.pop() else {
                return Ok(());
            };
            self.work += 4;
            let view = self.view(global, channel);
            if view.content.escaped {
                continue;
            }
            for payload in view.content.payloads() {
                channels.extend(&self.tables().payload(payload).holds);
                protocols.extend(&self.tables().payload(payload).protocols);
            }
            if let Some(link) = view.link {
                self.admit_outsiders(global, link)?;
            }
            self.silent.affects_others = true;
            self.reached.escaped_channels.insert(channel);
            let content = self.contents.edit(global.content(channel), Content::escape);
            global.set_content(channel, content);
        }
    }
}
