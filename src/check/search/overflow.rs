//! Finds out whether too many processes can come to wait at one end of a channel.
//!
//! A breadth-first search would never get to a queue of a thousand. So once it meets a short one,
//! a *probe* tries to make that longer. It holds the channel's other users back, and always goes on
//! from the state with the longest queue. It lets no timeout fire and no sleep end, since a
//! producer that is slowed in such a way is no finding.

use std::collections::BinaryHeap;

use rustc_hash::FxHashMap;

use super::scratch::Scratch;
use super::store::{Node, StateStore};
use crate::check::format::program::{ChannelId, Offer};
use crate::check::format::report::FindingKind;
use crate::check::model::Model;
use crate::check::state::global::{GlobalState, Process};
use crate::check::support::interrupt::{Interrupt, Interruptible};
use crate::check::transition::commit::{Commit, CommitKind};
use crate::check::transition::fault::Fault;

/// The shortest queue that is probed. After that, one must be twice as long as the last.
const SHORTEST: usize = 6;
/// A probe gives up after this many states that make the queue no longer.
const PATIENCE: usize = 200;

/// A channel, and whether the end is the one at which messages enter.
type End = (ChannelId, bool);

pub struct Probe {
    /// The search's node at which the queue was seen.
    pub origin: Node,
    end: End,
    limit: usize,
    seen: StateStore,
    /// For each state that was seen: its parent, the length of its queue, and the rest of it.
    lineage: Vec<(Node, usize, Node)>,
    rests: StateStore,
    /// The states to go on from, each with its `promise` and the length of its queue.
    pending: BinaryHeap<(isize, Node, usize)>,
    longest: usize,
    patience: usize,
}

/// The ends at which a process has to wait.
fn waits<'a>(
    model: &'a Model,
    global: &'a GlobalState,
    process: Process,
) -> impl Iterator<Item = End> + 'a {
    let op = model.op_of(process);
    let offers = op.branches().iter().filter(|_| !op.has_default());
    offers.filter_map(|branch| {
        let channel = branch.offer.channel()?;
        let view = model.view(global, channel);
        let (waits, puts) = match branch.offer {
            Offer::Put { stage, .. } => {
                let shape = model.tables().channel(channel);
                (stage.may_wait() && view.content.blocks_put(shape), true)
            }
            _ => (view.content.front().is_none(), false),
        };
        let has_peer = view.escaped || model.tables().channel(channel).peer.is_some();
        (waits && !has_peer && !view.content.closed).then_some((channel, puts))
    })
}

fn queue<'a>(
    model: &'a Model,
    global: &'a GlobalState,
    end: End,
) -> impl Iterator<Item = Process> + 'a {
    let processes = global.processes.iter().copied();
    processes.filter(move |&process| waits(model, global, process).any(|own| own == end))
}

/// A quick test that rules out most states. Channels share counters, so it may say yes wrongly.
fn may_have_a_queue(model: &Model, global: &GlobalState) -> bool {
    let mut users = [0; 256];
    global.processes.iter().any(|&process| {
        model.op_of(process).branches().iter().any(|branch| {
            let (channel, end) = match branch.offer {
                Offer::Put { channel, .. } => (channel, 0),
                Offer::Take { channel } => (channel, 1),
                _ => return false,
            };
            let count: &mut u8 = &mut users[(2 * channel as usize + end) % 256];
            *count += 1;
            usize::from(*count) >= SHORTEST
        })
    })
}

/// Other processes count against a state, so that those which can end are not left to pile up.
fn promise(global: &GlobalState, length: usize) -> isize {
    length as isize - 2 * (global.processes.len() - length) as isize
}

impl Probe {
    /// A probe from this state, if it has a queue that is worth one.
    pub fn start(model: &mut Model, global: &GlobalState, origin: Node) -> Option<Self> {
        let limit = model
            .program
            .max_waiting
            .filter(|_| may_have_a_queue(model, global))?;
        let mut lengths = FxHashMap::<End, usize>::default();
        for twins in global.processes.chunk_by(|a, b| a == b) {
            for end in waits(model, global, twins[0]) {
                *lengths.entry(end).or_default() += twins.len();
            }
        }
        let is_new = |&(end, length): &(End, usize)| {
            let probed = model.reached.probed.get(&end);
            length >= probed.map_or(SHORTEST, |last| (2 * last).min(limit + 1))
        };
        let (end, length) = lengths.into_iter().filter(is_new).min()?;
        let (mut seen, mut bytes) = (StateStore::new(), Vec::new());
        global.encode(&mut bytes);
        let pending = BinaryHeap::from([(0, seen.add(&bytes), length)]);
        Some(Self {
            origin,
            end,
            limit,
            seen,
            pending,
            lineage: vec![(0, length, Node::MAX)],
            rests: StateStore::new(),
            longest: length,
            patience: PATIENCE,
        })
    }

    fn allows(&self, model: &Model, global: &GlobalState, commit: &Commit) -> bool {
        let is_paced = |process| {
            let site = model.op_of(process).site();
            site.is_some_and(|site| model.paced_sites.contains(&site))
        };
        commit.channel != Some(self.end.0)
            && commit.kind != CommitKind::Wait
            && !commit.movers(global).any(is_paced)
    }

    /// False if the search itself came to the limit, which it may have done by slow steps.
    pub fn has_grown(&self) -> bool {
        self.seen.len() > 1
    }

    /// Records a new state. True if it differs from a recent ancestor only by a longer queue, so
    /// that the steps between them can be repeated without end.
    fn pumps(
        &mut self,
        model: &Model,
        state: &mut GlobalState,
        parent: Node,
        length: usize,
    ) -> bool {
        let is_other = |&process: &Process| !waits(model, state, process).any(|it| it == self.end);
        state.processes = state.processes.iter().copied().filter(is_other).collect();
        let mut bytes = Vec::new();
        state.encode(&mut bytes);
        let rest = self
            .rests
            .find(&bytes)
            .unwrap_or_else(|| self.rests.add(&bytes));
        self.lineage.push((parent, length, rest));
        let at = |node: Node| self.lineage[node as usize];
        let ancestors = std::iter::successors(Some(at(parent)), |&(parent, ..)| Some(at(parent)));
        ancestors
            .take(PATIENCE)
            .any(|(_, before, own)| own == rest && before < length)
    }

    /// Gives the finding, if the queue can pass the limit.
    pub fn run(
        &mut self,
        model: &mut Model,
        scratch: &mut Scratch,
        max_work: usize,
    ) -> Interruptible<Option<Fault>> {
        let mut next = GlobalState::default();
        while let Some(&(_, node, length)) = self.pending.peek() {
            scratch.load(model, &self.seen, node);
            if length > self.limit {
                let waiting = queue(model, &scratch.global, self.end);
                let sites = waiting.filter_map(|process| model.op_of(process).site());
                return Ok(Some(Fault::finding(FindingKind::Overflow, sites)));
            } else if self.patience == 0 || model.work > max_work {
                break;
            }
            let Scratch {
                commits, global, ..
            } = scratch;
            commits
                .list
                .retain(|commit| self.allows(model, global, commit));
            match scratch.fire(model, 0, scratch.commits.list.len()) {
                // A step that goes past one of the checker's limits is for the search to report.
                Err(Interrupt::Limit(_)) => break,
                other => other?,
            }
            self.pending.pop();
            self.patience -= 1;
            for successor in &scratch.effects.successors {
                let state = scratch.effects.state(successor);
                if self.seen.find(state).is_none() {
                    next.decode(state, model.monitors.len());
                    model.work += 4 * next.processes.len();
                    let mut length = queue(model, &next, self.end).count();
                    let mut promise = promise(&next, length);
                    if self.pumps(model, &mut next, node, length) {
                        (length, promise) = (usize::MAX, isize::MAX);
                    }
                    if length > self.longest {
                        (self.longest, self.patience) = (length, PATIENCE);
                    }
                    self.pending.push((promise, self.seen.add(state), length));
                }
            }
        }
        model.reached.probed.insert(self.end, self.longest);
        Ok(None)
    }
}
