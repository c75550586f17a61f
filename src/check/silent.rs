//! The steps that a process takes by itself after a commit: spawning, making, linking and
//! losing channels.

use rustc_hash::{FxHashMap, FxHashSet};

use super::content::{Content, FRESH};
use super::host::{Flow, SlotRequest, Stop};
use super::model::Model;
use super::program::{Buffer, ChannelId, LinkId, LocalId, Op, PayloadId, ProtocolId, Tables};
use super::watch::ESCAPED;
use super::world::{Flags, Process, World};

const MAX_PROCESSES: usize = 2048;
const MAX_SLOTS: usize = 1024;

/// A set of small ids that is emptied in constant time.
#[derive(Default)]
struct Marks {
    stamps: Vec<u64>,
    now: u64,
}

impl Marks {
    fn clear(&mut self, ids: usize) {
        self.stamps.resize(ids, 0);
        self.now += 1;
    }

    fn insert(&mut self, id: u32) -> bool {
        std::mem::replace(&mut self.stamps[id as usize], self.now) != self.now
    }

    fn contains(&self, id: u32) -> bool {
        self.stamps[id as usize] == self.now
    }
}

#[derive(Default)]
pub struct Settling {
    /// The processes that have moved and not yet come to rest.
    pub moving: Vec<Process>,
    /// A step linked or lost a channel, which other processes can notice.
    pub noticeable: bool,
    /// Some run has linked a channel.
    pub has_linked: bool,
    visited: Marks,
    held: Marks,
    exits: FxHashMap<LocalId, Vec<LocalId>>,
}

/// The states in which a choice can end, through further choices. If it can instead go on
/// choosing for ever with no way out, one such state stands for that.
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
        self.settling.exits.entry(choice).or_insert_with(|| {
            let exits = exits_of(tables, choice);
            *work += 20 * exits.len();
            exits
        })
    }

    /// Runs the moving processes until each rests in `world`, or ends.
    pub fn settle(&mut self, world: &mut World) -> Flow<()> {
        let states = self.tables().states.len();
        self.settling.visited.clear(states);
        while let Some(process) = self.settling.moving.pop() {
            self.work += 4;
            let state = process.index();
            let rests = match self.tables().op(state) {
                Op::Select { .. } | Op::Close { .. } | Op::NilPut { .. } => true,
                Op::End | Op::Abort => false,
                // Resting on a silent cycle turns it into one that the search can see.
                _ => !self.settling.visited.insert(state),
            };
            if rests {
                world.processes.push(process);
            } else if let Some(to) = self.step_silently(world, process)? {
                self.settling.moving.push(process.moved(to));
            }
        }
        if world.processes.len() > MAX_PROCESSES {
            return Err(Stop::Limit(format!(
                "More than {MAX_PROCESSES} processes run at once."
            )));
        }
        let is_pooled = |&(channel, _): &(ChannelId, _)| self.tables().channel(channel).pooled;
        if world.channels.iter().any(is_pooled) {
            self.reset_unheld(world, None);
        }
        Ok(())
    }

    /// The state in which the process goes on, unless it ends or rests.
    fn step_silently(&mut self, world: &mut World, process: Process) -> Flow<Option<LocalId>> {
        let state = process.index();
        match *self.tables().op(state) {
            Op::End => return Ok(None),
            Op::Abort => {
                world.flags.set(Flags::ABORTING);
                return Ok(None);
            }
            Op::Spawn { child, to } => {
                self.settling.moving.push(Process::new(child, false));
                return Ok(Some(to));
            }
            Op::Link { channel, link, to } => {
                self.link(world, channel, link)?;
                return Ok(Some(to));
            }
            Op::Escape {
                ref channels,
                ref protocols,
                to,
            } => {
                self.escape(world, channels.clone(), protocols.clone())?;
                return Ok(Some(to));
            }
            Op::New { .. } => return self.allocate(world, state).map(Some),
            Op::Choice { .. } => {
                if let &[only] = self.exits(state) {
                    return Ok(Some(only));
                }
            }
            Op::Select { .. } | Op::Close { .. } | Op::NilPut { .. } => {}
        }
        world.processes.push(process);
        Ok(None)
    }

    fn allocate(&mut self, world: &mut World, state: LocalId) -> Flow<LocalId> {
        self.reset_unheld(world, Some(state));
        let Op::New { slots } = self.program.tables.op(state) else {
            unreachable!("only a new state allocates");
        };
        let held = &self.settling.held;
        if let Some(slot) = slots.iter().find(|slot| !held.contains(slot.channel)) {
            return Ok(slot.to);
        }
        if !self.program.lazy || slots.len() >= MAX_SLOTS {
            return Err(Stop::Limit(format!(
                "More than {} channels from one place are in use at once.",
                slots.len()
            )));
        }
        let slot = slots.len() as u32;
        self.requests.slots.insert(SlotRequest { state, slot });
        Err(Stop::Ask)
    }

    /// Finds the pooled channels that something holds, and makes the others fresh.
    fn reset_unheld(&mut self, world: &mut World, running: Option<LocalId>) {
        let mut held = std::mem::take(&mut self.settling.held);
        let tables = &self.program.tables;
        held.clear(tables.channels.len());
        let processes = world.processes.iter().chain(&self.settling.moving);
        let mut work = 0;
        for state in processes.map(|&p| self.state_of(p)).chain(running) {
            let holds = &tables.states[state as usize].holds;
            work += 1 + holds.len();
            for &channel in holds {
                held.insert(channel);
            }
        }
        let is_live = |held: &Marks, id| !tables.channel(id).pooled || held.contains(id);
        // A message in a live buffer keeps the channels in it alive.
        let mut grew = true;
        while std::mem::take(&mut grew) {
            for &(channel, content) in &world.channels {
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
        for at in 0..world.channels.len() {
            let channel = world.channels[at].0;
            if !is_live(&held, channel) {
                if let Some(link) = self.orphan_in(world, channel) {
                    world.flags.set(Flags::ORPHANED);
                    self.seen.orphaned_links.insert(link);
                }
                world.channels[at].1 = FRESH;
            }
        }
        world.channels.retain(|&(_, content)| content != FRESH);
        self.work += work;
        self.settling.held = held;
    }

    /// The channel's link, if a message is left in its buffer.
    pub fn orphan_in(&self, world: &World, channel: ChannelId) -> Option<LinkId> {
        let view = self.view(world, channel);
        let keeps_its_value = self.tables().channel(channel).buffer == Buffer::Promise;
        let is_left = view.content.front().is_some() && !keeps_its_value;
        view.link.filter(|_| is_left)
    }

    fn link(&mut self, world: &mut World, channel: ChannelId, link: LinkId) -> Flow<()> {
        self.settling.noticeable = true;
        self.settling.has_linked = true;
        let content = world.content(channel);
        let linked = self.contents.edit(content, |c| c.link = Some(link));
        world.set_content(channel, linked);
        if self.view(world, channel).escaped {
            self.loosen(world, link)?;
            self.escape(world, vec![channel], Vec::new())?;
        }
        Ok(())
    }

    fn loosen(&mut self, world: &mut World, link: LinkId) -> Flow<()> {
        let (protocol, pair) = (self.tables().protocol_of(link), self.pair(link));
        let watch = self.watchers[protocol].loosen(world.watches[protocol], pair);
        self.work += self.watchers[protocol].take_work();
        world.watches[protocol] = self.requests.relay(protocol as ProtocolId, watch)?;
        Ok(())
    }

    pub fn escape_payload(&mut self, world: &mut World, payload: PayloadId) -> Flow<()> {
        let payload = self.tables().payload(payload);
        self.escape(world, payload.holds.clone(), payload.protocols.clone())
    }

    /// Gives outsiders these channels and protocols, and all that they reach through them.
    fn escape(
        &mut self,
        world: &mut World,
        mut channels: Vec<ChannelId>,
        mut protocols: Vec<ProtocolId>,
    ) -> Flow<()> {
        loop {
            for protocol in protocols.drain(..) {
                if std::mem::replace(&mut world.watches[protocol as usize], ESCAPED) != ESCAPED {
                    self.settling.noticeable = true;
                    self.watchers[protocol as usize].has_outsiders = true;
                    self.seen.escaped_protocols.insert(protocol);
                    let in_use = world.channels.iter().map(|&(channel, _)| channel);
                    channels.extend(in_use.filter(|&id| self.view(world, id).escaped));
                }
            }
            let Some(channel) = channels.pop() else {
                return Ok(());
            };
            self.work += 4;
            let view = self.view(world, channel);
            if view.content.escaped {
                continue;
            }
            for payload in view.content.payloads() {
                channels.extend(&self.tables().payload(payload).holds);
                protocols.extend(&self.tables().payload(payload).protocols);
            }
            if let Some(link) = view.link {
                self.loosen(world, link)?;
            }
            self.settling.noticeable = true;
            self.seen.escaped_channels.insert(channel);
            let content = self.contents.edit(world.content(channel), Content::escape);
            world.set_content(channel, content);
        }
    }
}
