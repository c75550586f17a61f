//! Performs one commit, which gives the next global states and any faults.
//!
//! One commit can have several successors. For example, a payload that may be a `Long` or a
//! `String` can take the protocol down either of two branches.

use std::ops::Range;

use smallvec::{SmallVec, smallvec};

use super::commit::{Commit, CommitKind};
use super::fault::{Fault, RunOutcome};
use crate::check::format::program::{LocalId, Offer, PayloadId, UNKNOWN};
use crate::check::format::report::{Doubt, FindingKind};
use crate::check::format::requests::{Input, Signal};
use crate::check::model::Model;
use crate::check::state::global::{Flags, GlobalState, Process};
use crate::check::state::monitor::MonitorStateId;
use crate::check::support::interrupt::{Interrupt, Interruptible};

const DONE: Input = Input::Signal(Signal::Done);
const CLOSED: Input = Input::Signal(Signal::Closed);

/// Limits the encoded successors of one state.
const MAX_BYTES: usize = 1 << 26;

/// The commit at which a fault occurs.
#[derive(Clone)]
pub struct FaultyCommit {
    pub commit: Commit,
    /// The state in which the monitor judged it, if its channel is linked.
    pub monitor_state: Option<MonitorStateId>,
    /// The `send`s that a close made before the fault, as a range for [`Effects::sends`].
    pub earlier_sends: Range<u32>,
}

/// A next global state, and the commit that leads to it.
pub struct Successor {
    bytes: Range<usize>,
    pub commit: Commit,
    /// A process that has just moved.
    pub mover: Process,
    pub earlier_sends: Range<u32>,
}

/// The results of the commits that have been fired from one state.
#[derive(Default)]
pub struct Effects {
    pub successors: Vec<Successor>,
    pub faults: Vec<(Fault, Option<FaultyCommit>)>,
    /// The best outcome among the runs that end in this state.
    pub outcome: RunOutcome,
    /// The monitor surely refuses some commit.
    pub refuses: bool,
    /// Some commit passed without a fault.
    pub progresses: bool,
    /// Some commit affected processes that share no channel with it, so reduction is not safe.
    pub affects_others: bool,
    /// The encoded successors, end to end.
    bytes: Vec<u8>,
    /// The `send`s that closes made for waiting puts. Successors and faults hold ranges of this.
    sends: Vec<Commit>,
    /// The successor that is being built.
    pub next: GlobalState,
}

impl Effects {
    pub fn clear(&mut self) {
        self.successors.clear();
        self.faults.clear();
        self.bytes.clear();
        self.sends.clear();
        self.outcome = RunOutcome::Rejecting;
        (self.refuses, self.progresses, self.affects_others) = (false, false, false);
    }

    pub fn state(&self, successor: &Successor) -> &[u8] {
        &self.bytes[successor.bytes.clone()]
    }

    pub fn sends(&self, range: &Range<u32>) -> &[Commit] {
        &self.sends[range.start as usize..range.end as usize]
    }

    pub fn check_size(&self) -> Interruptible<()> {
        if self.bytes.len() > MAX_BYTES {
            return Err(Interrupt::Limit(
                "One state has too many successors.".into(),
            ));
        }
        Ok(())
    }
}

/// One commit from one state, while its successors are being built.
pub struct Firing<'a> {
    pub model: &'a mut Model,
    pub global: &'a GlobalState,
    pub commit: Commit,
    pub effects: &'a mut Effects,
    /// The `send`s that this commit, a close, has made so far.
    pub earlier_sends: Range<u32>,
}

/// One way to pass the monitor: its next state if the channel is linked, and what is then known of
/// the payload.
pub type Pass = (Option<MonitorStateId>, PayloadId);

impl Firing<'_> {
    pub fn fire(&mut self) -> Interruptible<()> {
        let commit = self.commit;
        if matches!(commit.kind, CommitKind::Default | CommitKind::Enqueue) {
            self.warn_if_asked();
        }
        match commit.kind {
            CommitKind::Resume(to) | CommitKind::CloseAgain(to) => self.go_to(to),
            CommitKind::NilPut(to) => self.nil_put(to),
            CommitKind::Wait | CommitKind::Default => self.follow(DONE),
            CommitKind::ClosedPut | CommitKind::ClosedTake => self.follow(CLOSED),
            CommitKind::OutsideTake { closed: true } if self.is_with_peer() => self.find_closed(),
            CommitKind::OutsidePut { closed: true } | CommitKind::OutsideTake { closed: true } => {
                self.doubt_outsiders();
                self.follow(CLOSED)
            }
            CommitKind::PeerCloses => self.find_closed(),
            CommitKind::OutsideTake { closed: false } | CommitKind::PeerSends => {
                self.doubt_outsiders();
                self.follow(Input::Payload(UNKNOWN))
            }
            CommitKind::OutsideClose(to) => {
                self.doubt_outsiders();
                self.go_to(to)
            }
            CommitKind::OutsidePut { closed: false } | CommitKind::PeerTakes => {
                self.doubt_outsiders();
                let to = self.edge(commit.actor, commit.branch, DONE)?;
                self.begin(None);
                let next = &mut self.effects.next;
                self.model.escape_payload(next, commit.payload)?;
                if commit.kind == CommitKind::PeerTakes {
                    for &channel in &self.model.program.tables.payload(commit.payload).holds {
                        let given = self
                            .model
                            .contents
                            .edit(next.content(channel), |it| it.is_with_peer = true);
                        next.set_content(channel, given);
                    }
                }
                self.finish(&[(commit.actor, to)])
            }
            CommitKind::Close(to) => self.close(commit.channel.expect("a close has a channel"), to),
            CommitKind::Handshake { .. }
            | CommitKind::Enqueue
            | CommitKind::CountedEnqueue
            | CommitKind::Dequeue => {
                let mut result = Ok(());
                for pass in self.ask_monitor(commit, self.monitor_state_before())? {
                    match self.act(pass) {
                        Err(Interrupt::NeedsHost) => result = Err(Interrupt::NeedsHost),
                        other => other?,
                    }
                }
                result
            }
        }
    }

    fn is_with_peer(&self) -> bool {
        self.commit
            .channel
            .is_some_and(|it| self.model.view(self.global, it).content.is_with_peer)
    }

    /// A take finds that a peer has closed the channel.
    fn find_closed(&mut self) -> Interruptible<()> {
        let Commit {
            actor,
            branch,
            channel,
            ..
        } = self.commit;
        let (to, channel) = (
            self.edge(actor, branch, CLOSED)?,
            channel.expect("a take has a channel"),
        );
        let closed = self
            .model
            .contents
            .edit(self.global.content(channel), |it| it.closed = true);
        self.begin(None);
        self.effects.next.set_content(channel, closed);
        self.finish(&[(actor, to)])
    }

    fn edge(&mut self, actor: u32, branch: u32, input: Input) -> Interruptible<LocalId> {
        let state = self.model.state_of(self.global.processes[actor as usize]);
        self.model.edge(state, branch, input)
    }

    /// Moves the process along its branch's edge for this input, and changes nothing else.
    fn follow(&mut self, input: Input) -> Interruptible<()> {
        let to = self.edge(self.commit.actor, self.commit.branch, input)?;
        self.go_to(to)
    }

    fn go_to(&mut self, to: LocalId) -> Interruptible<()> {
        self.begin(None);
        self.finish(&[(self.commit.actor, to)])
    }

    fn record(&mut self, fault: Fault) {
        self.record_at(fault, self.commit, self.monitor_state_before());
    }

    pub fn record_at(
        &mut self,
        fault: Fault,
        commit: Commit,
        monitor_state: Option<MonitorStateId>,
    ) {
        let culprit = FaultyCommit {
            commit,
            monitor_state,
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
    pub fn monitor_state_before(&self) -> Option<MonitorStateId> {
        Some(self.global.monitor_states[self.model.tables().protocol_of(self.commit.link?)])
    }

    fn doubt_outsiders(&mut self) {
        if let Some(link) = self.commit.link {
            let site = self.commit.site(self.model, self.global);
            self.record(Fault::Doubt(site, link, Doubt::Escaped));
        }
    }

    fn warn_if_asked(&mut self) {
        let (model, global, commit) = (&*self.model, self.global, self.commit);
        let site = commit.site(model, global);
        if model.tables().warns(site)
            && commit
                .channel
                .is_none_or(|channel| !model.is_held_by_others(global, channel, commit.actor))
        {
            self.record(Fault::finding(FindingKind::Warning, site));
        }
    }

    fn nil_put(&mut self, to: LocalId) -> Interruptible<()> {
        let site = self.commit.site(self.model, self.global);
        self.record(Fault::finding(FindingKind::NilPut, site));
        self.begin(None);
        self.effects.next.flags.insert(Flags::NIL_PUT);
        if !site.is_some_and(|site| self.model.tables().is_dynamic(site)) {
            self.effects
                .next
                .flags
                .insert(Flags::NIL_PUT_OUTSIDE_DYNAMIC);
        }
        self.finish(&[(self.commit.actor, to)])
    }

    /// Returns the ways in which the monitor lets a commit pass, and records any doubt about it.
    pub fn ask_monitor(
        &mut self,
        commit: Commit,
        monitor_state: Option<MonitorStateId>,
    ) -> Interruptible<SmallVec<[Pass; 2]>> {
        let global = self.global;
        let Some(((link, kind), monitor_state)) = commit.action().zip(monitor_state) else {
            return Ok(smallvec![(None, commit.payload)]);
        };
        let is_put = kind.has_payload();
        let channel = commit.channel.expect("an action has a channel");
        let verdict = (self.model).verdict(monitor_state, (link, kind), channel, commit.payload)?;
        if let Some(doubt) = verdict.doubt {
            let ends = if doubt == Doubt::Payload { 1 } else { 2 };
            let movers = commit.movers(global).take(ends);
            let sites: SmallVec<[_; 2]> = movers.map(|p| self.model.op_of(p).site()).collect();
            for &site in &sites {
                self.record_at(Fault::Doubt(site, link, doubt), commit, Some(monitor_state));
            }
            let charged = sites.iter().flatten().copied();
            if verdict.passes.is_empty() {
                self.effects.refuses = true;
                let violation = Fault::finding(FindingKind::Violation, charged.clone());
                self.record_at(violation, commit, Some(monitor_state));
            }
            let program = &self.model.program;
            let dynamic = charged.into_iter().any(|s| program.tables.is_dynamic(s));
            let outcome = RunOutcome::excused_if(dynamic).after(global, program);
            self.effects.outcome = self.effects.outcome.max(outcome);
        }
        let pass = |(monitor_state, refined)| {
            (
                Some(monitor_state),
                if is_put { refined } else { commit.payload },
            )
        };
        Ok(verdict.passes.into_iter().map(pass).collect())
    }

    /// Moves a message, once the monitor has let it pass.
    fn act(&mut self, (monitor_state, payload): Pass) -> Interruptible<()> {
        let Commit {
            actor,
            branch,
            kind,
            ..
        } = self.commit;
        let channel = self.commit.channel.expect("an action has a channel");
        match kind {
            CommitKind::Handshake {
                taker,
                branch: taken,
            } => {
                let put = self.edge(actor, branch, DONE);
                let take = self.edge(taker, taken, Input::Payload(payload));
                let moves = [(actor, put?), (taker, take?)];
                // A select can pair its own put with its own take. It then goes on by either
                // branch.
                let together = if actor == taker { 1 } else { 2 };
                moves.chunks(together).try_for_each(|moves| {
                    self.begin(monitor_state);
                    self.finish(moves)
                })
            }
            _ => {
                let puts = kind != CommitKind::Dequeue;
                let input = if puts { DONE } else { Input::Payload(payload) };
                let to = self.edge(actor, branch, input)?;
                let shape = self.model.program.tables.channel(channel);
                let content = self.global.content(channel);
                let op = self.model.op_of(self.global.processes[actor as usize]);
                let content = match op.branches()[branch as usize].offer {
                    Offer::Put { stage, .. } => {
                        self.model.contents.put(content, shape, payload, stage)
                    }
                    _ => self.model.contents.take(content, shape),
                };
                self.begin(monitor_state);
                self.effects.next.set_content(channel, content);
                self.finish(&[(actor, to)])
            }
        }
    }

    /// Starts a successor, as a copy of the current state with the monitor's new state.
    pub fn begin(&mut self, monitor_state: Option<MonitorStateId>) {
        self.effects.next.copy_from(self.global);
        self.model.silent.affects_others = false;
        if let (Some(monitor_state), Some(link)) = (monitor_state, self.commit.link) {
            let (next, protocol) = (
                &mut self.effects.next,
                self.model.tables().protocol_of(link),
            );
            next.monitor_states[protocol] = monitor_state;
            self.model.link_reply_channels(next, protocol);
        }
    }

    /// Moves the processes at these positions to new local states, and completes the successor.
    pub fn finish(&mut self, moves: &[(u32, LocalId)]) -> Interruptible<()> {
        let (model, effects) = (&mut *self.model, &mut *self.effects);
        let next = &mut effects.next;
        model.silent.moving.clear();
        for &(actor, to) in moves {
            let process = self.global.processes[actor as usize];
            model.silent.moving.push(process.moved(to));
        }
        let (first, last) = (moves[0].0, moves[moves.len() - 1].0);
        next.processes.remove(first.max(last) as usize);
        if first != last {
            next.processes.remove(first.min(last) as usize);
        }
        let unmoved = next.processes.len();
        model.run_silent_steps(next)?;
        let arrived = &next.processes[unmoved..];
        let mover = arrived.first().copied().unwrap_or_default();
        let before = model.op_of(self.global.processes[first as usize]);
        // A put that arrives already parked changes what a close or a take on its channel does. The
        // exception is a channel that this same commit found open, on which it depends anyway.
        let is_open = |channel| {
            self.commit.kind == CommitKind::Default && before.channels().any(|c| c == channel)
        };
        let parks_elsewhere = |&process: &Process| {
            model.op_of(process).branches().iter().any(|branch| {
                matches!(branch.offer, Offer::Put { channel, parked: true, .. }
                    if !is_open(channel))
            })
        };
        effects.affects_others |=
            model.silent.affects_others || arrived.iter().any(parks_elsewhere);
        effects.progresses |= !matches!(self.commit.kind, CommitKind::NilPut(_));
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
