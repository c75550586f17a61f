//! What a commit leads to: the next global states, and the faults on the way.

use std::ops::Range;

use smallvec::{SmallVec, smallvec};

use super::commit::{Commit, How};
use super::fault::{Fate, Fault};
use super::host::{Flow, Input, Signal, Stop};
use super::model::Model;
use super::program::{ChannelId, LocalId, Offer, PayloadId, UNKNOWN};
use super::report::{Doubt, FindingKind};
use super::watch::WatchId;
use super::world::{Flags, Process, World};
use crate::protocol::Kind;

const DONE: Input = Input::Signal(Signal::Done);
const CLOSED: Input = Input::Signal(Signal::Closed);

/// The ways to choose, at one close, which of the waiting puts had begun.
const MAX_PARKINGS: usize = 1 << 14;

pub struct Successor {
    bytes: Range<usize>,
    pub commit: Commit,
    /// A process that has just moved.
    pub mover: Process,
}

/// What the commits fired from one state have led to.
#[derive(Default)]
pub struct Effects {
    pub successors: Vec<Successor>,
    pub faults: Vec<(Fault, Option<Commit>)>,
    /// The best of the runs that end here.
    pub fate: Fate,
    /// A commit is refused whatever its payload's maybes do.
    pub refuses: bool,
    /// A commit passed without a fault.
    pub progresses: bool,
    /// A commit changed something for processes that share no channel with it.
    pub noticeable: bool,
    bytes: Vec<u8>,
    next: World,
}

impl Effects {
    pub fn clear(&mut self) {
        self.successors.clear();
        self.faults.clear();
        self.bytes.clear();
        self.fate = Fate::Rejecting;
        (self.refuses, self.progresses, self.noticeable) = (false, false, false);
    }

    pub fn state(&self, successor: &Successor) -> &[u8] {
        &self.bytes[successor.bytes.clone()]
    }

    pub fn bytes(&self) -> usize {
        self.bytes.len()
    }
}

/// One commit from one state, while its successors are built.
pub struct Firing<'a> {
    pub model: &'a mut Model,
    pub world: &'a World,
    pub commit: Commit,
    pub effects: &'a mut Effects,
}

/// A way past the monitor: its next state if the channel is linked, and the refined payload.
type Pass = (Option<WatchId>, PayloadId);

impl Firing<'_> {
    pub fn fire(&mut self) -> Flow<()> {
        let commit = self.commit;
        match commit.how {
            How::Resume(to) | How::CloseAgain(to) => self.go_to(to),
            How::NilPut(to) => self.nil_put(to),
            How::Wait | How::Default => self.follow(DONE),
            How::ClosedPut | How::ClosedTake => self.follow(CLOSED),
            How::OutsidePut { closed: true } | How::OutsideTake { closed: true } => {
                self.doubt_outsiders();
                self.follow(CLOSED)
            }
            How::OutsideTake { closed: false } => {
                self.doubt_outsiders();
                self.follow(Input::Payload(UNKNOWN))
            }
            How::OutsideClose(to) => {
                self.doubt_outsiders();
                self.go_to(to)
            }
            How::OutsidePut { closed: false } => {
                self.doubt_outsiders();
                let to = self.edge(commit.who, commit.branch, DONE)?;
                self.begin(None);
                let next = &mut self.effects.next;
                self.model.escape_payload(next, commit.payload)?;
                self.finish(&[(commit.who, to)])
            }
            How::Handshake { .. } | How::Enqueue | How::Dequeue | How::Close(_) => {
                let mut result = Ok(());
                for pass in self.passes()? {
                    match self.act(pass) {
                        Err(Stop::Ask) => result = Err(Stop::Ask),
                        other => other?,
                    }
                }
                result
            }
        }
    }

    fn edge(&mut self, who: u32, branch: u32, input: Input) -> Flow<LocalId> {
        let state = self.model.state_of(self.world.processes[who as usize]);
        self.model.edge(state, branch, input)
    }

    fn follow(&mut self, input: Input) -> Flow<()> {
        let to = self.edge(self.commit.who, self.commit.branch, input)?;
        self.go_to(to)
    }

    fn go_to(&mut self, to: LocalId) -> Flow<()> {
        self.begin(None);
        self.finish(&[(self.commit.who, to)])
    }

    fn record(&mut self, fault: Fault) {
        self.effects.faults.push((fault, Some(self.commit)));
    }

    fn doubt_outsiders(&mut self) {
        if let Some(link) = self.commit.link {
            let site = self.commit.site(self.model, self.world);
            self.record(Fault::Doubt(site, link, Doubt::Escaped));
        }
    }

    fn nil_put(&mut self, to: LocalId) -> Flow<()> {
        let site = self.commit.site(self.model, self.world);
        self.record(Fault::finding(FindingKind::NilPut, site));
        self.begin(None);
        self.effects.next.flags.set(Flags::NIL_PUT);
        if !site.is_some_and(|site| self.model.tables().is_dynamic(site)) {
            self.effects.next.flags.set(Flags::NIL_PUT_OUTSIDE_DYNAMIC);
        }
        self.finish(&[(self.commit.who, to)])
    }

    /// Asks the monitor, and records its doubts.
    fn passes(&mut self) -> Flow<SmallVec<[Pass; 2]>> {
        let (world, commit) = (self.world, self.commit);
        let Some((link, kind)) = commit.action() else {
            return Ok(smallvec![(None, commit.payload)]);
        };
        let watch = world.watches[self.model.tables().protocol_of(link)];
        let is_put = matches!(kind, Kind::Sync | Kind::Send);
        let judged = if is_put { commit.payload } else { UNKNOWN };
        let verdict = self.model.verdict(watch, link, kind, judged)?;
        if let Some(doubt) = verdict.doubt {
            let ends = if doubt == Doubt::Payload { 1 } else { 2 };
            let movers = commit.movers(world).take(ends);
            let sites: SmallVec<[_; 2]> = movers.map(|p| self.model.op_of(p).site()).collect();
            for &site in &sites {
                self.record(Fault::Doubt(site, link, doubt));
            }
            let charged = sites.iter().flatten().copied();
            if verdict.passes.is_empty() {
                self.effects.refuses = true;
                self.record(Fault::finding(FindingKind::Violation, charged.clone()));
            }
            let program = &self.model.program;
            let dynamic = charged.into_iter().any(|s| program.tables.is_dynamic(s));
            let fate = Fate::excused_if(dynamic).after(world, program);
            self.effects.fate = self.effects.fate.max(fate);
        }
        let pass = |(watch, refined)| (Some(watch), if is_put { refined } else { commit.payload });
        Ok(verdict.passes.into_iter().map(pass).collect())
    }

    fn act(&mut self, (watch, payload): Pass) -> Flow<()> {
        let Commit {
            who, branch, how, ..
        } = self.commit;
        let channel = self.commit.channel.expect("an action has a channel");
        match how {
            How::Close(to) => self.close(watch, channel, to),
            How::Handshake {
                taker,
                branch: taken,
            } => {
                let put = self.edge(who, branch, DONE);
                let take = self.edge(taker, taken, Input::Payload(payload));
                let moves = [(who, put?), (taker, take?)];
                // A select that meets itself goes on by either branch.
                let together = if who == taker { 1 } else { 2 };
                moves.chunks(together).try_for_each(|moves| {
                    self.begin(watch);
                    self.finish(moves)
                })
            }
            _ => {
                let puts = how == How::Enqueue;
                let input = if puts { DONE } else { Input::Payload(payload) };
                let to = self.edge(who, branch, input)?;
                let shape = self.model.program.tables.channel(channel);
                let content = self.world.content(channel);
                let content = if puts {
                    self.model.contents.put(content, shape, payload)
                } else {
                    self.model.contents.take(content, shape)
                };
                self.begin(watch);
                self.effects.next.set_content(channel, content);
                self.finish(&[(who, to)])
            }
        }
    }

    /// Closes a channel. A put that has to wait may have begun, and is then parked, or not.
    fn close(&mut self, watch: Option<WatchId>, channel: ChannelId, to: LocalId) -> Flow<()> {
        let content = self.world.content(channel);
        let closed = self.model.contents.edit(content, |c| c.closed = true);
        let waiting = self.waiting_to_put(channel);
        let times = |ways: usize, (twins, _): &(Range<usize>, _)| ways.checked_mul(twins.len() + 1);
        let ways = waiting.iter().try_fold(1, times);
        let Some(ways) = ways.filter(|&ways| ways <= MAX_PARKINGS) else {
            return Err(Stop::Limit(format!(
                "The puts that wait at one close can do so in more than {MAX_PARKINGS} ways."
            )));
        };
        for mut way in 0..ways {
            self.begin(watch);
            let next = &mut self.effects.next;
            next.set_content(channel, closed);
            for (twins, parked) in &waiting {
                let choices = twins.len() + 1;
                next.processes[twins.clone()][..way % choices].fill(*parked);
                way /= choices;
            }
            self.finish(&[(self.commit.who, to)])?;
        }
        Ok(())
    }

    /// Each run of equal processes that may wait to put on `channel`, with its parked form.
    fn waiting_to_put(&mut self, channel: ChannelId) -> Vec<(Range<usize>, Process)> {
        let (model, world) = (&mut *self.model, self.world);
        let mut waiting = Vec::new();
        let content = model.view(world, channel).content;
        if !content.blocks_put(model.tables().channel(channel)) {
            return waiting;
        }
        let puts =
            |offer| matches!(offer, Offer::Put { channel: c, parked: false, .. } if c == channel);
        for (at, process) in world.distinct() {
            let op = model.op_of(process);
            if op.branches().iter().any(|branch| puts(branch.offer)) && !op.has_default() {
                let mut channels = SmallVec::from_slice(model.parked_on(process));
                channels.push(channel);
                channels.sort_unstable();
                let entry = model.parkings.intern((model.state_of(process), channels));
                let twins = world.processes[at..].partition_point(|&p| p == process);
                waiting.push((at..at + twins, process.parked(entry)));
            }
        }
        waiting
    }

    fn begin(&mut self, watch: Option<WatchId>) {
        self.effects.next.copy_from(self.world);
        self.model.settling.noticeable = false;
        if let (Some(watch), Some(link)) = (watch, self.commit.link) {
            self.effects.next.watches[self.model.tables().protocol_of(link)] = watch;
        }
    }

    /// Moves processes on, by position, and completes the successor.
    fn finish(&mut self, moves: &[(u32, LocalId)]) -> Flow<()> {
        let (model, effects) = (&mut *self.model, &mut *self.effects);
        let next = &mut effects.next;
        model.settling.moving.clear();
        for &(who, to) in moves {
            let process = self.world.processes[who as usize];
            model.settling.moving.push(process.moved(to));
        }
        let (first, last) = (moves[0].0, moves[moves.len() - 1].0);
        next.processes.remove(first.max(last) as usize);
        if first != last {
            next.processes.remove(first.min(last) as usize);
        }
        let unmoved = next.processes.len();
        model.settle(next)?;
        let arrived = &next.processes[unmoved..];
        let mover = arrived.first().copied().unwrap_or_default();
        let before = model.op_of(self.world.processes[first as usize]);
        // A put that arrives parked holds back a take of nil, unless its channel was just seen open.
        let is_open =
            |channel| self.commit.how == How::Default && before.channels().any(|c| c == channel);
        let parks_elsewhere = |&process: &Process| {
            model.op_of(process).branches().iter().any(|branch| {
                matches!(branch.offer, Offer::Put { channel, parked: true, .. }
                    if !is_open(channel))
            })
        };
        effects.noticeable |= model.settling.noticeable || arrived.iter().any(parks_elsewhere);
        effects.progresses |= !matches!(self.commit.how, How::NilPut(_));
        next.sort_processes();
        let start = effects.bytes.len();
        next.encode(&mut effects.bytes);
        model.work += effects.bytes.len() - start;
        effects.successors.push(Successor {
            bytes: start..effects.bytes.len(),
            commit: self.commit,
            mover,
        });
        Ok(())
    }
}
