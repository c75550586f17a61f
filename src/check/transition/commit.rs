//! Lists the operations that can complete in a global state.
//!
//! The completion of an operation is called a *commit*. This module follows core.async's rules for
//! channels, and does not ask whether a protocol allows the commit.

use crate::check::format::program::{
    Buffer, ChannelId, LinkId, LocalId, Offer, Op, PayloadId, Peer, SiteId, Stage, UNKNOWN,
};
use crate::check::model::Model;
use crate::check::state::global::{GlobalState, Process};
use crate::protocol::Kind;

/// One way for an operation to complete.
#[derive(Clone, Copy, Debug)]
pub struct Commit {
    /// The process's position in the global state. In a handshake, this is the process that puts.
    pub actor: u32,
    pub branch: u32,
    pub kind: CommitKind,
    pub channel: Option<ChannelId>,
    pub link: Option<LinkId>,
    pub payload: PayloadId,
}

/// How an operation completes. A [`LocalId`] is the state in which the process goes on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CommitKind {
    /// A process that rests at a choice, or in a silent loop, moves on.
    Resume(LocalId),
    NilPut(LocalId),
    Wait,
    Default,
    /// A put meets a take on an unbuffered channel.
    Handshake {
        taker: u32,
        branch: u32,
    },
    Enqueue,
    /// A put enters the buffer, after a close has shown its `send` to the monitor.
    CountedEnqueue,
    Dequeue,
    /// A put fails because the channel is closed.
    ClosedPut,
    /// A take gets nil because the channel is closed and empty.
    ClosedTake,
    Close(LocalId),
    CloseAgain(LocalId),
    /// The channel has escaped, so an outsider may complete the operation or close the channel.
    OutsidePut {
        closed: bool,
    },
    OutsideTake {
        closed: bool,
    },
    OutsideClose(LocalId),
    /// The channel's peer takes a message, sends one, or closes the channel in place of that.
    PeerTakes,
    PeerSends,
    PeerCloses,
}

impl Commit {
    /// The action that the monitor is asked to allow.
    pub fn action(&self) -> Option<(LinkId, Kind)> {
        let kind = match self.kind {
            CommitKind::Handshake { .. } => Kind::Sync,
            CommitKind::Enqueue => Kind::Send,
            CommitKind::Dequeue => Kind::Receive,
            CommitKind::Close(_) => Kind::Close,
            _ => return None,
        };
        Some((self.link?, kind))
    }

    /// The processes that take part. In a handshake, the one that puts comes first.
    pub fn movers(&self, global: &GlobalState) -> impl Iterator<Item = Process> {
        let taker = match self.kind {
            CommitKind::Handshake { taker, .. } => Some(taker),
            _ => None,
        };
        let positions = [self.actor].into_iter().chain(taker);
        positions.map(|at| global.processes[at as usize])
    }

    pub fn site(&self, model: &Model, global: &GlobalState) -> Option<SiteId> {
        model.op_of(global.processes[self.actor as usize]).site()
    }

    /// Whether this is a close that first steps the monitor for the waiting puts.
    pub fn counts_waiting_puts(&self, model: &Model) -> bool {
        let is_buffered = |id| model.tables().channel(id).buffer != Buffer::None;
        model.program.enqueues_at_close
            && matches!(self.action(), Some((_, Kind::Close)))
            && self.channel.is_some_and(is_buffered)
    }

    /// Whether traces show this commit. They leave out silent steps, and steps inside the models of
    /// library functions, which have no site.
    #[inline]
    pub fn is_shown(&self, model: &Model, global: &GlobalState) -> bool {
        match self.kind {
            CommitKind::Resume(_) | CommitKind::CloseAgain(_) | CommitKind::CountedEnqueue => false,
            _ if self.link.is_some() => true,
            _ => self.movers(global).any(|p| model.op_of(p).site().is_some()),
        }
    }

    /// Whether a session may end without this commit, because it needs an outsider who may never
    /// act. The main process is always waited for.
    #[inline]
    pub fn may_be_left_out(&self, model: &Model, global: &GlobalState) -> bool {
        let process = global.processes[self.actor as usize];
        let needs_outsider = match self.kind {
            CommitKind::OutsidePut { .. } | CommitKind::OutsideTake { .. } => self.link.is_none(),
            CommitKind::Wait => {
                model.op_of(process).branches()[self.branch as usize].offer == Offer::OutsideWait
            }
            _ => false,
        };
        needs_outsider && model.program.session && model.program.leaves_parked && !process.is_main()
    }

    pub fn is_on_closed_channel(&self) -> bool {
        matches!(self.kind, CommitKind::ClosedPut | CommitKind::ClosedTake)
    }
}

/// The commits of one state. In a group of equal processes, only the first is given commits.
#[derive(Default)]
pub struct Commits {
    pub list: Vec<Commit>,
    /// The puts and takes that still need a partner.
    puts: Vec<Commit>,
    takes: Vec<Take>,
    late: Vec<Commit>,
    /// For each channel, the head of its list in `takes`: a position plus one, or 0 if it is empty.
    last_take: Vec<u32>,
}

struct Take {
    actor: u32,
    branch: u32,
    channel: ChannelId,
    /// The next entry in that list, in the same encoding.
    previous: u32,
}

impl Commits {
    pub fn find(&mut self, model: &mut Model, global: &GlobalState) {
        self.list.clear();
        for (actor, _) in global.distinct() {
            self.add(model, global, actor);
        }
        self.pair_up(global);
        if self.list.is_empty() {
            self.list.append(&mut self.late);
        }
        self.forget_waiting();
        model.work += 4 * (global.processes.len() + self.list.len());
    }

    /// Adds the commits of the first process that has any, and returns its position. It gives up at
    /// a process whose commits depend on the others, as a handshake does.
    pub fn add_first(
        &mut self,
        model: &mut Model,
        global: &GlobalState,
        positions: impl Iterator<Item = usize>,
    ) -> Option<usize> {
        let known = self.list.len();
        for actor in positions {
            self.add(model, global, actor);
            model.work += 4;
            if !(self.puts.is_empty() && self.takes.is_empty() && self.late.is_empty()) {
                self.forget_waiting();
                return None;
            } else if self.list.len() > known {
                return Some(actor);
            }
        }
        None
    }

    #[inline]
    fn add(&mut self, model: &mut Model, global: &GlobalState, actor: usize) {
        let state = model.state_of(global.processes[actor]);
        let local = |kind| Commit {
            actor: actor as u32,
            branch: 0,
            kind,
            channel: None,
            link: None,
            payload: UNKNOWN,
        };
        match *model.tables().op(state) {
            Op::Select { .. } => self.select(model, global, local(CommitKind::Wait)),
            Op::Close { channel, to, .. } => {
                let view = model.view(global, channel);
                let kind = match (view.escaped, view.content.closed) {
                    (true, _) => CommitKind::OutsideClose(to),
                    (false, true) => CommitKind::CloseAgain(to),
                    (false, false) => CommitKind::Close(to),
                };
                self.list.push(Commit {
                    channel: Some(channel),
                    link: view.link,
                    ..local(kind)
                });
            }
            Op::NilPut { to, .. } => self.list.push(local(CommitKind::NilPut(to))),
            Op::Choice { .. } => {
                let exits = model.exits(state).iter();
                self.list
                    .extend(exits.map(|&to| local(CommitKind::Resume(to))));
            }
            _ => self.list.push(local(CommitKind::Resume(state))),
        }
    }

    fn forget_waiting(&mut self) {
        self.puts.clear();
        self.late.clear();
        for take in self.takes.drain(..) {
            self.last_take[take.channel as usize] = 0;
        }
    }

    /// Adds the commits of one select. Its default branch counts only if no other is surely ready.
    fn select(&mut self, model: &Model, global: &GlobalState, blank: Commit) {
        let process = global.processes[blank.actor as usize];
        let mut surely_ready = false;
        let mut default = None;
        for (branch, offer) in (0..).zip(model.op_of(process).branches().iter().map(|b| b.offer)) {
            let mut commit = Commit { branch, ..blank };
            let Some(channel) = offer.channel() else {
                match offer {
                    Offer::Default => default = Some(branch),
                    Offer::LateWait => self.late.push(commit),
                    _ => self.list.push(commit),
                }
                continue;
            };
            let view = model.view(global, channel);
            let (content, shape) = (view.content, model.tables().channel(channel));
            (commit.channel, commit.link) = (Some(channel), view.link);
            if let Some(peer) = shape.peer.filter(|_| !view.escaped && !content.closed) {
                let (payload, kinds): (_, &[_]) = match (offer, peer) {
                    (Offer::Put { payload, .. }, _) => (payload, &[CommitKind::PeerTakes]),
                    (_, Peer::Endless) => (UNKNOWN, &[CommitKind::PeerSends]),
                    _ => (UNKNOWN, &[CommitKind::PeerSends, CommitKind::PeerCloses]),
                };
                self.list.extend(kinds.iter().map(|&kind| Commit {
                    kind,
                    payload,
                    ..commit
                }));
                continue;
            }
            let ready = if let Offer::Put {
                payload,
                parked,
                stage,
                ..
            } = offer
            {
                commit.payload = payload;
                if view.escaped {
                    self.both_ways(commit, |closed| CommitKind::OutsidePut { closed });
                    continue;
                }
                if !stage.may_wait() {
                    let fails = stage == Stage::Look && content.closed;
                    Some(if fails {
                        CommitKind::ClosedPut
                    } else {
                        CommitKind::Enqueue
                    })
                } else if content.closed && !parked && !model.parked_on(process).contains(&channel)
                {
                    Some(CommitKind::ClosedPut)
                } else if shape.buffer == Buffer::None {
                    self.puts.push(commit);
                    None
                } else if let Some(refined) = model.counted_payload(process) {
                    commit.payload = refined;
                    (!content.blocks_put(shape)).then_some(CommitKind::CountedEnqueue)
                } else {
                    (!content.blocks_put(shape)).then_some(CommitKind::Enqueue)
                }
            } else if view.escaped && !content.closed {
                self.both_ways(commit, |closed| CommitKind::OutsideTake { closed });
                continue;
            } else if let Some(payload) = content.front() {
                commit.payload = payload;
                Some(CommitKind::Dequeue)
            } else if content.closed
                && content.reserved == 0
                && !has_parked_put(model, global, channel)
            {
                Some(CommitKind::ClosedTake)
            } else {
                if shape.buffer == Buffer::None {
                    self.wait_to_take(commit.actor, branch, channel);
                }
                None
            };
            surely_ready |= ready.is_some() || content.closed;
            self.list
                .extend(ready.map(|kind| Commit { kind, ..commit }));
        }
        if let (Some(branch), false) = (default, surely_ready) {
            self.list.push(Commit {
                branch,
                kind: CommitKind::Default,
                ..blank
            });
        }
    }

    fn both_ways(&mut self, commit: Commit, kind: impl Fn(bool) -> CommitKind) {
        let ways = [false, true].map(kind);
        self.list.extend(ways.map(|kind| Commit { kind, ..commit }));
    }

    fn wait_to_take(&mut self, actor: u32, branch: u32, channel: ChannelId) {
        if self.last_take.len() <= channel as usize {
            self.last_take.resize(channel as usize + 1, 0);
        }
        let last = &mut self.last_take[channel as usize];
        self.takes.push(Take {
            actor,
            branch,
            channel,
            previous: *last,
        });
        *last = self.takes.len() as u32;
    }

    /// Adds a handshake for each put and take on the same unbuffered channel.
    fn pair_up(&mut self, global: &GlobalState) {
        for &put in &self.puts {
            let mut next = put
                .channel
                .and_then(|id| self.last_take.get(id as usize))
                .map_or(0, |&last| last);
            while next > 0 {
                let take = &self.takes[next as usize - 1];
                next = take.previous;
                let with = |taker| Commit {
                    kind: CommitKind::Handshake {
                        taker,
                        branch: take.branch,
                    },
                    ..put
                };
                self.list.push(with(take.actor));
                let at = put.actor as usize;
                let has_twin = global.processes.get(at + 1) == Some(&global.processes[at]);
                if take.actor == put.actor && has_twin {
                    self.list.push(with(put.actor + 1));
                }
            }
        }
    }
}

/// Whether a put from before the close still waits. A take then gets its value, and not nil.
fn has_parked_put(model: &Model, global: &GlobalState, channel: ChannelId) -> bool {
    let waits =
        |offer| matches!(offer, Offer::Put { channel: c, parked: true, .. } if c == channel);
    global.processes.iter().any(|&process| {
        let branches = model.op_of(process).branches();
        model.parked_on(process).contains(&channel) || branches.iter().any(|b| waits(b.offer))
    })
}
