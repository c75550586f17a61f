//! What can happen next in a global state, leaving the protocol aside.

use super::model::Model;
use super::program::{Buffer, ChannelId, LinkId, LocalId, Offer, Op, PayloadId, SiteId, UNKNOWN};
use super::world::{Process, World};
use crate::protocol::Kind;

#[derive(Clone, Copy, Debug)]
pub struct Commit {
    /// The position of the process; in a handshake, of the one that puts.
    pub who: u32,
    pub branch: u32,
    pub how: How,
    pub channel: Option<ChannelId>,
    pub link: Option<LinkId>,
    pub payload: PayloadId,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum How {
    /// A process that rests at a silent state goes on from this one.
    Resume(LocalId),
    NilPut(LocalId),
    Wait,
    Default,
    Handshake {
        taker: u32,
        branch: u32,
    },
    Enqueue,
    /// A put enters the buffer, after a close has shown its `send` to the monitor.
    CountedEnqueue,
    Dequeue,
    ClosedPut,
    ClosedTake,
    Close(LocalId),
    CloseAgain(LocalId),
    /// On an escaped channel, an outsider may complete or close any operation.
    OutsidePut {
        closed: bool,
    },
    OutsideTake {
        closed: bool,
    },
    OutsideClose(LocalId),
}

impl Commit {
    /// The action that the monitor is asked to allow.
    pub fn action(&self) -> Option<(LinkId, Kind)> {
        let kind = match self.how {
            How::Handshake { .. } => Kind::Sync,
            How::Enqueue => Kind::Send,
            How::Dequeue => Kind::Receive,
            How::Close(_) => Kind::Close,
            _ => return None,
        };
        Some((self.link?, kind))
    }

    /// The processes that take part, the one that puts first.
    pub fn movers(&self, world: &World) -> impl Iterator<Item = Process> {
        let taker = match self.how {
            How::Handshake { taker, .. } => Some(taker),
            _ => None,
        };
        let positions = [self.who].into_iter().chain(taker);
        positions.map(|at| world.processes[at as usize])
    }

    pub fn site(&self, model: &Model, world: &World) -> Option<SiteId> {
        model.op_of(world.processes[self.who as usize]).site()
    }

    pub fn is_on_closed_channel(&self) -> bool {
        matches!(self.how, How::ClosedPut | How::ClosedTake)
    }
}

/// The commits of one state. Of equal processes, only the first has any.
#[derive(Default)]
pub struct Commits {
    pub list: Vec<Commit>,
    /// The offers on unbuffered channels, which wait to be paired.
    puts: Vec<Commit>,
    takes: Vec<Take>,
    /// For each channel, one more than the position of its last take.
    last_take: Vec<u32>,
}

struct Take {
    who: u32,
    branch: u32,
    channel: ChannelId,
    /// As in `last_take`, the take before this one.
    previous: u32,
}

impl Commits {
    pub fn find(&mut self, model: &mut Model, world: &World) {
        self.list.clear();
        self.last_take.resize(model.tables().channels.len(), 0);
        for (who, process) in world.distinct() {
            let state = model.state_of(process);
            let local = |how| Commit {
                who: who as u32,
                branch: 0,
                how,
                channel: None,
                link: None,
                payload: UNKNOWN,
            };
            match *model.tables().op(state) {
                Op::Select { .. } => self.select(model, world, local(How::Wait)),
                Op::Close { channel, to, .. } => {
                    let view = model.view(world, channel);
                    let how = match (view.escaped, view.content.closed) {
                        (true, _) => How::OutsideClose(to),
                        (false, true) => How::CloseAgain(to),
                        (false, false) => How::Close(to),
                    };
                    self.list.push(Commit {
                        channel: Some(channel),
                        link: view.link,
                        ..local(how)
                    });
                }
                Op::NilPut { to, .. } => self.list.push(local(How::NilPut(to))),
                Op::Choice { .. } => {
                    let exits = model.exits(state).iter();
                    self.list.extend(exits.map(|&to| local(How::Resume(to))));
                }
                _ => self.list.push(local(How::Resume(state))),
            }
        }
        self.pair_up(world);
        model.work += 4 * (world.processes.len() + self.list.len());
    }

    fn select(&mut self, model: &Model, world: &World, blank: Commit) {
        let process = world.processes[blank.who as usize];
        let mut surely_ready = false;
        let mut default = None;
        for (branch, offer) in (0..).zip(model.op_of(process).branches().iter().map(|b| b.offer)) {
            let mut commit = Commit { branch, ..blank };
            let Some(channel) = offer.channel() else {
                match offer {
                    Offer::Default => default = Some(branch),
                    _ => self.list.push(commit),
                }
                continue;
            };
            let view = model.view(world, channel);
            let (content, shape) = (view.content, model.tables().channel(channel));
            (commit.channel, commit.link) = (Some(channel), view.link);
            let ready = if let Offer::Put {
                payload, parked, ..
            } = offer
            {
                commit.payload = payload;
                if view.escaped {
                    self.both_ways(commit, |closed| How::OutsidePut { closed });
                    continue;
                }
                if content.closed && !parked && !model.parked_on(process).contains(&channel) {
                    Some(How::ClosedPut)
                } else if shape.buffer == Buffer::None {
                    self.puts.push(commit);
                    None
                } else if let Some(refined) = model.counted_payload(process) {
                    commit.payload = refined;
                    (!content.blocks_put(shape)).then_some(How::CountedEnqueue)
                } else {
                    (!content.blocks_put(shape)).then_some(How::Enqueue)
                }
            } else if view.escaped {
                self.both_ways(commit, |closed| How::OutsideTake { closed });
                continue;
            } else if let Some(payload) = content.front() {
                commit.payload = payload;
                Some(How::Dequeue)
            } else if content.closed && !has_parked_put(model, world, channel) {
                Some(How::ClosedTake)
            } else {
                self.wait_to_take(commit.who, branch, channel);
                None
            };
            surely_ready |= ready.is_some() || content.closed;
            self.list.extend(ready.map(|how| Commit { how, ..commit }));
        }
        if let (Some(branch), false) = (default, surely_ready) {
            self.list.push(Commit {
                branch,
                how: How::Default,
                ..blank
            });
        }
    }

    fn both_ways(&mut self, commit: Commit, how: impl Fn(bool) -> How) {
        let ways = [false, true].map(how);
        self.list.extend(ways.map(|how| Commit { how, ..commit }));
    }

    fn wait_to_take(&mut self, who: u32, branch: u32, channel: ChannelId) {
        let last = &mut self.last_take[channel as usize];
        self.takes.push(Take {
            who,
            branch,
            channel,
            previous: *last,
        });
        *last = self.takes.len() as u32;
    }

    fn pair_up(&mut self, world: &World) {
        for put in self.puts.drain(..) {
            let mut next = put.channel.map_or(0, |id| self.last_take[id as usize]);
            while next > 0 {
                let take = &self.takes[next as usize - 1];
                next = take.previous;
                let with = |taker| Commit {
                    how: How::Handshake {
                        taker,
                        branch: take.branch,
                    },
                    ..put
                };
                self.list.push(with(take.who));
                let at = put.who as usize;
                let has_twin = world.processes.get(at + 1) == Some(&world.processes[at]);
                if take.who == put.who && has_twin {
                    self.list.push(with(put.who + 1));
                }
            }
        }
        for take in self.takes.drain(..) {
            self.last_take[take.channel as usize] = 0;
        }
    }
}

fn has_parked_put(model: &Model, world: &World, channel: ChannelId) -> bool {
    let waits =
        |offer| matches!(offer, Offer::Put { channel: c, parked: true, .. } if c == channel);
    world.processes.iter().any(|&process| {
        let branches = model.op_of(process).branches();
        model.parked_on(process).contains(&channel) || branches.iter().any(|b| waits(b.offer))
    })
}
