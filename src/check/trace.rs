//! Shortest runs to the faults of a search.
//!
//! The graph keeps no labels. A step's event is found by expanding its source again.

use std::collections::VecDeque;
use std::ops::Range;

use super::commit::{Commit, How};
use super::fault::Fault;
use super::fire::Culprit;
use super::host::Flow;
use super::model::Model;
use super::program::{Buffer, ProtocolId};
use super::report::{Doubt, Event, EventKind, FindingKind};
use super::search::{Bench, Search};
use super::store::Node;
use super::world::World;
use crate::protocol::Expected;

/// Silent steps, and the inner steps of library models, are left out of traces.
#[inline]
pub fn is_shown(model: &Model, world: &World, commit: &Commit) -> bool {
    match commit.how {
        How::Resume(_) | How::CloseAgain(_) | How::CountedEnqueue => false,
        _ if commit.link.is_some() => true,
        _ => commit
            .movers(world)
            .any(|p| model.op_of(p).site().is_some()),
    }
}

fn event(model: &Model, world: &World, commit: &Commit) -> Option<Event> {
    let site = commit.site(model, world);
    let buffer = commit.channel.map(|id| model.tables().channel(id).buffer);
    let or_sync = |kind| match buffer {
        Some(Buffer::None) => EventKind::Sync,
        _ => kind,
    };
    let payload = Some(commit.payload);
    let (kind, payload, put, take) = match commit.how {
        How::Resume(_) | How::CloseAgain(_) | How::CountedEnqueue => return None,
        How::Handshake { taker, .. } => {
            let take = model.op_of(world.processes[taker as usize]).site();
            (EventKind::Sync, payload, site, take)
        }
        How::Enqueue | How::OutsidePut { closed: false } => {
            (or_sync(EventKind::Send), payload, site, None)
        }
        How::Dequeue | How::OutsideTake { closed: false } => {
            (or_sync(EventKind::Receive), payload, None, site)
        }
        How::ClosedPut | How::OutsidePut { .. } => (EventKind::ClosedPut, payload, site, None),
        How::ClosedTake | How::OutsideTake { .. } => (EventKind::ClosedTake, None, None, site),
        How::Close(_) | How::OutsideClose(_) => (EventKind::Close, None, None, None),
        How::NilPut(_) => (EventKind::NilPut, None, site, None),
        How::Wait => (EventKind::Wait, None, None, None),
        How::Default => (EventKind::Default, None, None, None),
    };
    is_shown(model, world, commit).then_some(Event {
        kind,
        channel: commit.channel,
        link: commit.link,
        payload,
        put,
        take,
        site: site.filter(|_| !matches!(commit.how, How::Handshake { .. })),
        refused: false,
    })
}

/// The shortest path to each node of a search, counting only the steps that are shown.
pub struct Paths<'a> {
    search: &'a Search,
    lengths: Vec<u32>,
    parents: Vec<Node>,
}

impl<'a> Paths<'a> {
    pub fn new(search: &'a Search) -> Self {
        let mut lengths = vec![u32::MAX; search.store.len()];
        let mut parents = vec![0; search.store.len()];
        let mut queue = VecDeque::new();
        if let Some(root) = lengths.first_mut() {
            *root = 0;
            queue.push_back(0);
        }
        while let Some(node) = queue.pop_front() {
            for (target, shown) in (0..).map_while(|i| search.edge(node, i)) {
                let length = lengths[node as usize] + u32::from(shown);
                if length < lengths[target as usize] {
                    lengths[target as usize] = length;
                    parents[target as usize] = node;
                    if shown {
                        queue.push_back(target);
                    } else {
                        queue.push_front(target);
                    }
                }
            }
        }
        Self {
            search,
            lengths,
            parents,
        }
    }

    /// The length of the shortest path to a fault, and its last node.
    pub fn nearest(&self, fault: &Fault) -> Option<(u32, Node)> {
        let nodes = self.search.witnesses.get(fault)?.iter();
        nodes.map(|&node| (self.lengths[node as usize], node)).min()
    }

    fn expand(&self, model: &mut Model, bench: &mut Bench, node: Node) {
        bench.load(model, &self.search.store, node);
        // The commits that the search fired are all known, and no other is looked at.
        let asked = std::mem::take(&mut model.requests);
        for at in 0..bench.commits.list.len() {
            let _ = bench.fire(model, at, at + 1);
        }
        model.requests = asked;
    }

    /// The run to a fault at `node`, with the commit that is at fault if there is one.
    pub fn events(
        &self,
        model: &mut Model,
        bench: &mut Bench,
        fault: &Fault,
        mut node: Node,
    ) -> Vec<Event> {
        let mut events = Vec::new();
        self.expand(model, bench, node);
        if let Some(culprit) = culprit(model, bench, fault) {
            let refused = matches!(
                fault,
                Fault::Doubt(_, _, Doubt::Order | Doubt::Payload)
                    | Fault::Finding(FindingKind::Violation, _)
            );
            let event = event(model, &bench.world, &culprit.commit);
            events.extend(event.map(|event| Event { refused, ..event }));
            events.extend(sends_last_first(model, bench, &culprit.earlier_sends));
        }
        while node != 0 {
            let parent = self.parents[node as usize];
            if self.lengths[parent as usize] < self.lengths[node as usize] {
                self.expand(model, bench, parent);
                let (effects, state) = (&bench.effects, self.search.store.get(node));
                let successors = effects.successors.iter();
                let mut steps = successors.filter(|&step| effects.state(step) == state);
                if let Some(step) = steps.find(|step| is_shown(model, &bench.world, &step.commit)) {
                    events.extend(event(model, &bench.world, &step.commit));
                    events.extend(sends_last_first(model, bench, &step.earlier_sends));
                }
            }
            node = parent;
        }
        events.reverse();
        events
    }

    /// What the protocols allow at a fault: the one that refuses, or all that are not finished.
    pub fn expected(
        &self,
        model: &mut Model,
        bench: &mut Bench,
        fault: &Fault,
        node: Node,
    ) -> Flow<Vec<Expected>> {
        self.expand(model, bench, node);
        let culprit = culprit(model, bench, fault);
        let link = culprit.as_ref().and_then(|culprit| culprit.commit.link);
        let judged_in = culprit.and_then(|culprit| culprit.watch);
        let refusing = link.map(|link| model.tables().protocol_of(link));
        let at_end = matches!(fault, Fault::Finding(FindingKind::Incomplete, _));
        let mut expected = Vec::new();
        for (protocol, watcher) in model.watchers.iter_mut().enumerate() {
            let watch = judged_in.unwrap_or(bench.world.watches[protocol]);
            let finished = at_end && watcher.ends.get(&watch) == Some(&true);
            if refusing.is_none_or(|refusing| refusing == protocol) && !finished {
                let moves = watcher.expected(&[watch]);
                let moves = model.requests.relay(protocol as ProtocolId, moves)?;
                expected.extend(moves.into_iter().map(|m| watcher.protocol.describe(m)));
            }
        }
        Ok(expected)
    }
}

fn sends_last_first(
    model: &Model,
    bench: &Bench,
    range: &Range<u32>,
) -> impl Iterator<Item = Event> {
    let sends = bench.effects.sends(range).iter().rev();
    sends.filter_map(|send| event(model, &bench.world, send))
}

fn culprit(model: &Model, bench: &Bench, fault: &Fault) -> Option<Culprit> {
    if let Fault::Finding(FindingKind::Spin, sites) = fault {
        let spins = |commit: &Commit| {
            let site = commit.site(model, &bench.world);
            commit.is_on_closed_channel() && site.is_some_and(|site| sites.contains(&site))
        };
        return Some(Culprit {
            commit: bench.commits.list.iter().copied().find(spins)?,
            watch: None,
            earlier_sends: 0..0,
        });
    }
    let mut faults = bench.effects.faults.iter();
    faults.find(|(found, _)| found == fault)?.1.clone()
}
