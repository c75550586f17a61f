//! One global state: every process, every channel and every monitor at one moment.
//!
//! Processes have no identity, and are kept as a sorted list of their local states. So if two equal
//! workers trade places, the result is the same global state.

use bitflags::bitflags;

use super::channel::{ContentId, FRESH};
use super::monitor::MonitorStateId;
use crate::check::format::program::{ChannelId, LocalId};

/// Where a process is, and whether it is the main process. Its index is a local state. For a parked
/// process, it is instead a position in the model's table of parkings.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Process(u32);

impl Process {
    const MAIN: u32 = 1;
    const PARKED: u32 = 2;

    pub fn new(state: LocalId, main: bool) -> Self {
        Self(state << 2 | u32::from(main))
    }

    pub fn moved(self, state: LocalId) -> Self {
        Self::new(state, self.is_main())
    }

    pub fn parked(self, entry: u32) -> Self {
        Self(self.moved(entry).0 | Self::PARKED)
    }

    pub fn index(self) -> u32 {
        self.0 >> 2
    }

    pub fn is_main(self) -> bool {
        self.0 & Self::MAIN != 0
    }

    pub fn is_parked(self) -> bool {
        self.0 & Self::PARKED != 0
    }
}

bitflags! {
    /// What has happened so far in the run that led to a state.
    #[derive(Clone, Copy, Default, PartialEq, Eq)]
    pub struct Flags: u8 {
        /// A process has thrown. The session may stop now, but the others may first get further.
        const ABORTING = 1;
        /// A linked channel was dropped with a message in it.
        const ORPHANED = 1 << 1;
        /// A process has put nil.
        const NIL_PUT = 1 << 2;
        /// A process has put nil at a site that is not marked dynamic.
        const NIL_PUT_OUTSIDE_DYNAMIC = 1 << 3;
    }
}

/// With a channel in use past this one, filling a table of contents costs more than it saves.
const MAX_INDEXED: ChannelId = 1024;

#[derive(Default)]
pub struct GlobalState {
    pub flags: Flags,
    /// The state of each protocol's monitor.
    pub monitor_states: Vec<MonitorStateId>,
    pub processes: Vec<Process>,
    channels: Vec<(ChannelId, ContentId)>,
    /// The content of each channel up to the last in use, which saves a search. It is filled only
    /// while a decoded state stays unchanged.
    contents: Vec<ContentId>,
}

impl GlobalState {
    pub fn copy_from(&mut self, other: &Self) {
        self.flags = other.flags;
        self.monitor_states.clone_from(&other.monitor_states);
        self.processes.clone_from(&other.processes);
        self.channels.clone_from(&other.channels);
        self.contents.clear();
    }

    /// The channels whose content is not [`FRESH`], sorted by id.
    pub fn channels(&self) -> &[(ChannelId, ContentId)] {
        &self.channels
    }

    /// Makes every channel fresh but those that pass the test.
    pub fn retain_channels(&mut self, test: impl Fn(ChannelId) -> bool) {
        self.contents.clear();
        self.channels.retain(|&(channel, _)| test(channel));
    }

    /// The first process of each group of equal ones, with its position.
    pub fn distinct(&self) -> impl Iterator<Item = (usize, Process)> {
        let all = &self.processes;
        let is_first = |&(at, process): &(usize, Process)| at == 0 || all[at - 1] != process;
        all.iter().copied().enumerate().filter(is_first)
    }

    /// Sorts by insertion, which is fastest here because a step moves few processes.
    pub fn sort_processes(&mut self) {
        let all = self.processes.as_mut_slice();
        for unsorted in 1..all.len() {
            let process = all[unsorted];
            let mut at = unsorted;
            while at > 0 && all[at - 1] > process {
                all[at] = all[at - 1];
                at -= 1;
            }
            all[at] = process;
        }
    }

    fn find(&self, channel: ChannelId) -> Result<usize, usize> {
        self.channels.binary_search_by_key(&channel, |&(id, _)| id)
    }

    #[inline]
    pub fn content(&self, channel: ChannelId) -> ContentId {
        if self.contents.is_empty() {
            return self.find(channel).map_or(FRESH, |at| self.channels[at].1);
        }
        *self.contents.get(channel as usize).unwrap_or(&FRESH)
    }

    pub fn set_content(&mut self, channel: ChannelId, content: ContentId) {
        self.contents.clear();
        match (self.find(channel), content) {
            (Ok(at), FRESH) => drop(self.channels.remove(at)),
            (Ok(at), _) => self.channels[at].1 = content,
            (Err(_), FRESH) => {}
            (Err(at), _) => self.channels.insert(at, (channel, content)),
        }
    }

    /// Appends the state as varints. Sorted ids are written as differences, which mostly fit a
    /// byte.
    pub fn encode(&self, out: &mut Vec<u8>) {
        out.push(self.flags.bits());
        for &monitor_state in &self.monitor_states {
            write(out, monitor_state);
        }
        write(out, self.processes.len() as u32);
        let mut last = 0;
        for process in &self.processes {
            write(out, process.0 - last);
            last = process.0;
        }
        last = 0;
        for &(channel, content) in &self.channels {
            write(out, channel - last);
            write(out, content);
            last = channel;
        }
    }

    pub fn decode(&mut self, bytes: &[u8], protocols: usize) {
        let mut at = 0;
        self.flags = Flags::from_bits_retain(read(bytes, &mut at) as u8);
        self.monitor_states.resize(protocols, 0);
        self.monitor_states.fill_with(|| read(bytes, &mut at));
        let count = read(bytes, &mut at) as usize;
        self.processes.resize(count, Process::default());
        let mut last = 0;
        for process in &mut self.processes {
            last += read(bytes, &mut at);
            *process = Process(last);
        }
        self.channels.clear();
        last = 0;
        while at < bytes.len() {
            last += read(bytes, &mut at);
            self.channels.push((last, read(bytes, &mut at)));
        }
        self.contents.clear();
        if last < MAX_INDEXED {
            self.contents.resize(last as usize + 1, FRESH);
            for &(channel, content) in &self.channels {
                self.contents[channel as usize] = content;
            }
        }
    }
}

#[inline]
fn write(out: &mut Vec<u8>, mut value: u32) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

#[inline(always)]
fn read(bytes: &[u8], at: &mut usize) -> u32 {
    let (mut value, mut shift) = (0, 0);
    loop {
        let byte = bytes[*at];
        *at += 1;
        value |= u32::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return value;
        }
        shift += 7;
    }
}
