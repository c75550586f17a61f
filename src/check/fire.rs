//! What a commit leads to: the next global states, and the faults on the way.

use std::ops::Range;

use smallvec::{SmallVec, smallvec};

use super::commit::{Commit, How};
use super::fault::{Fate, Fault};
use super::host::{Flow, Input, Signal, Stop};
use super::model::Model;
use super::program::{LocalId, Offer, PayloadId, UNKNOWN};
use super::report::{Doubt, FindingKind};
use super::watch::WatchId;
use super::world::{Flags, Process, World};
use crate::protocol::Kind;

const DONE: Input = Input::Signal(Signal::Done);
const CLOSED: Input = Input::Signal(Signal::Closed);

/// Limits the encoded successors of one state.
const MAX_BYTES: usize = 1 << 26;

/// The commit at which a fault occurs.
#[derive(Clone)]
pub struct Culprit {
    pub commit: Commit,
    /// The state in which the monitor judged it, if its channel is linked.
    pub watch: Option<WatchId>,
    pub earlier_sends: Range<u32>,
}

pub struct Successor {
    bytes: Range<usize>,
    pub commit: Commit,
    /// A process that has just moved.
    pub mover: Process,
    pub earlier_sends: Range<u32>,
}

/// What the commits fired from one state have led to.
#[derive(Default)]
pub struct Effects {
    pub successors: Vec<Successor>,
    pub faults: Vec<(Fault, Option<Culprit>)>,
    /// The best of the runs that end here.
    pub fate: Fate,
    /// A commit is refused whatever its payload's maybes do.
    pub refuses: bool,
    /// A commit passed without a fault.
    pub progresses: bool,
    /// A commit changed something for processes that share no channel with it.
    pub noticeable: bool,
    bytes: Vec<u8>,
    /// The `send`s that closes made for waiting puts. Successors and culprits hold ranges of it.
    sends: Vec<Commit>,
    pub next: World,
}

impl Effects {
    pub fn clear(&mut self) {
        self.successors.clear();
        self.faults.clear();
        self.bytes.clear();
        self.sends.clear();
        self.fate = Fate::Rejecting;
        (self.refuses, self.progresses, self.noticeable) = (false, false, false);
    }

    pub fn state(&self, successor: &Successor) -> &[u8] {
        &self.bytes[successor.bytes.clone()]
    }

    pub fn sends(&self, range: &Range<u32>) -> &[Commit] {
        &self.sends[range.start as usize..range.end as usize]
    }

    pub fn check_size(&self) -> Flow<()> {
        if self.bytes.len() > MAX_BYTES {
            return Err(Stop::Limit("One state has too many successors.".into()));
        }
        Ok(())
    }
}

/// One commit from one state, while its successors are built.
pub struct Firing<'a> {
    pub model: &'a mut Model,
    pub world: &'a World,
    pub commit: Commit,
    pub effects: &'a mut Effects,
    /// The `send`s that this commit, a close, has made so far.
    pub earlier_sends: Range<u32>,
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
            How::Close(to) => self.close(commit.channel.expect("a close has a channel"), to),
            How::Handshake { .. } | How::Enqueue | How::CountedEnqueue | How::Dequeue => {
                let mut result = Ok(());
                for pass in self.ask_monitor(commit, self.watch_before())? {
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
        self.record_at(fault, self.commit, self.watch_before());
    }

    pub fn record_at(&mut self, fault: Fault, commit: Commit, watch: Option<WatchId>) {
        let culprit = Culprit {
            commit,
            watch,
            earlier_sends: self.earlier_sends.clone(),
        };
        self.effects.faults.push((fault, Some(culprit)));
    }

    pub fn set_earlier_sends(&mut self, sends: &[Commit]) {
        let start = self.effects.sends.len() as u32;
        self.effects.sends.extend(sends);
        self.earlier_sends = start..self.effects.sends.len() as u32;
    }

    /// The state of the channel's monitor before the commit, if the channel is linked.
    pub fn watch_before(&self) -> Option<WatchId> {
        Some(self.world.watches[self.model.tables().protocol_of(self.commit.link?)])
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
    pub fn ask_monitor(
        &mut self,
        commit: Commit,
        watch: Option<WatchId>,
    ) -> Flow<SmallVec<[Pass; 2]>> {
        let world = self.world;
        let Some(((link, kind), watch)) = commit.action().zip(watch) else {
            return Ok(smallvec![(None, commit.payload)]);
        };
        let is_put = matches!(kind, Kind::Sync | Kind::Send);
        let judged = if is_put { commit.payload } else { UNKNOWN };
        let verdict = self.model.verdict(watch, link, kind, judged)?;
        if let Some(doubt) = verdict.doubt {
            let ends = if doubt == Doubt::Payload { 1 } else { 2 };
            let movers = commit.movers(world).take(ends);
            let sites: SmallVec<[_; 2]> = movers.map(|p| self.model.op_of(p).site()).collect();
            for &site in &sites {
                self.record_at(Fault::Doubt(site, link, doubt), commit, Some(watch));
            }
            let charged = sites.iter().flatten().copied();
            if verdict.passes.is_empty() {
                self.effects.refuses = true;
                let violation = Fault::finding(FindingKind::Violation, charged.clone());
                self.record_at(violation, commit, Some(watch));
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
                let puts = how != How::Dequeue;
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

    pub fn begin(&mut self, watch: Option<WatchId>) {
        self.effects.next.copy_from(self.world);
        self.model.settling.noticeable = false;
        if let (Some(watch), Some(link)) = (watch, self.commit.link) {
            self.effects.next.watches[self.model.tables().protocol_of(link)] = watch;
        }
    }

    /// Moves processes on, by position, and completes the successor.
    pub fn finish(&mut self, moves: &[(u32, LocalId)]) -> Flow<()> {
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
            earlier_sends: self.earlier_sends.clone(),
        });
        Ok(())
    }
}
