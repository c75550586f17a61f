//! Finds a shortest run to each fault of a search, and describes it as events.
//!
//! To save memory, the state graph does not record which commit each edge stands for. The commit is
//! found by expanding the edge's source again.

use std::cell::OnceCell;
use std::collections::VecDeque;
use std::ops::Range;

use crate::check::format::program::{Buffer, ProtocolId};
use crate::check::format::report::{Doubt, Event, EventKind, FindingKind, Guesses};
use crate::check::model::Model;
use crate::check::search::Search;
use crate::check::search::choices::Sources;
use crate::check::search::scratch::Scratch;
use crate::check::search::store::Node;
use crate::check::state::global::GlobalState;
use crate::check::support::interrupt::Interruptible;
use crate::check::transition::commit::{Commit, CommitKind};
use crate::check::transition::fault::Fault;
use crate::check::transition::fire::FaultyCommit;
use crate::protocol::Expected;

fn event(model: &Model, global: &GlobalState, commit: &Commit) -> Option<Event> {
    let site = commit.site(model, global);
    let buffer = commit.channel.map(|id| model.tables().channel(id).buffer);
    let or_sync = |kind| match buffer {
        Some(Buffer::None) => EventKind::Sync,
        _ => kind,
    };
    let payload = Some(commit.payload);
    let (kind, payload, put, take) = match commit.kind {
        CommitKind::Resume(_) | CommitKind::CloseAgain(_) | CommitKind::CountedEnqueue => {
            return None;
        }
        CommitKind::Handshake { taker, .. } => {
            let take = model.op_of(global.processes[taker as usize]).site();
            (EventKind::Sync, payload, site, take)
        }
        CommitKind::Enqueue | CommitKind::OutsidePut { closed: false } | CommitKind::PeerTakes => {
            (or_sync(EventKind::Send), payload, site, None)
        }
        CommitKind::Dequeue | CommitKind::OutsideTake { closed: false } | CommitKind::PeerSends => {
            (or_sync(EventKind::Receive), payload, None, site)
        }
        CommitKind::ClosedPut | CommitKind::OutsidePut { .. } => {
            (EventKind::ClosedPut, payload, site, None)
        }
        CommitKind::ClosedTake | CommitKind::OutsideTake { .. } | CommitKind::PeerCloses => {
            (EventKind::ClosedTake, None, None, site)
        }
        CommitKind::Close(_) | CommitKind::OutsideClose(_) => (EventKind::Close, None, None, None),
        CommitKind::NilPut(_) => (EventKind::NilPut, None, site, None),
        CommitKind::Wait => (EventKind::Wait, None, None, None),
        CommitKind::Default => (EventKind::Default, None, None, None),
    };
    commit.is_shown(model, global).then_some(Event {
        kind,
        channel: commit.channel,
        link: commit.link,
        payload,
        put,
        take,
        site: site.filter(|_| !matches!(commit.kind, CommitKind::Handshake { .. })),
        refused: false,
    })
}

/// The shortest path to each node of a search, counting only the steps that are shown.
pub struct ShortestPaths<'a> {
    pub search: &'a Search,
    pub sources: OnceCell<Sources>,
    lengths: Vec<u32>,
    parents: Vec<Node>,
}

impl<'a> ShortestPaths<'a> {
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
            sources: OnceCell::new(),
            lengths,
            parents,
        }
    }

    /// The length of the shortest path to a fault, and its last node.
    pub fn nearest(&self, fault: &Fault) -> Option<(u32, Node)> {
        let nodes = self.search.witnesses.get(fault)?.iter();
        nodes.map(|&node| (self.lengths[node as usize], node)).min()
    }

    fn expand(&self, model: &mut Model, scratch: &mut Scratch, node: Node) {
        scratch.load(model, &self.search.store, node);
        // Only commits that the search fired are used here, and those need no host. So any request
        // that another commit makes is dropped.
        let asked = std::mem::take(&mut model.requests);
        for at in 0..scratch.commits.list.len() {
            let _ = scratch.fire(model, at, at + 1);
        }
        model.requests = asked;
    }

    /// The run to a fault at `node`. If a commit causes the fault, it is the last event.
    pub fn events(
        &self,
        model: &mut Model,
        scratch: &mut Scratch,
        fault: &Fault,
        mut node: Node,
    ) -> Vec<Event> {
        let mut events = Vec::new();
        self.expand(model, scratch, node);
        if let Some(culprit) = culprit(model, scratch, fault) {
            let refused = matches!(
                fault,
                Fault::Doubt(_, _, Doubt::Order | Doubt::Payload)
                    | Fault::Finding(FindingKind::Violation, _)
            );
            let event = event(model, &scratch.global, &culprit.commit);
            events.extend(event.map(|event| Event { refused, ..event }));
            events.extend(sends_last_first(model, scratch, &culprit.earlier_sends));
        }
        while node != 0 {
            let parent = self.parents[node as usize];
            if self.lengths[parent as usize] < self.lengths[node as usize] {
                self.expand(model, scratch, parent);
                let (effects, state) = (&scratch.effects, self.search.store.get(node));
                let successors = effects.successors.iter();
                let mut steps = successors.filter(|&step| effects.state(step) == state);
                if let Some(step) = steps.find(|step| step.commit.is_shown(model, &scratch.global))
                {
                    events.extend(event(model, &scratch.global, &step.commit));
                    events.extend(sends_last_first(model, scratch, &step.earlier_sends));
                }
            }
            node = parent;
        }
        events.reverse();
        events
    }

    /// What the shortest run to `node` takes for granted.
    pub fn guesses(&self, model: &mut Model, scratch: &mut Scratch, mut node: Node) -> Guesses {
        let mut guesses = Guesses::default();
        while node != 0 {
            let state = self.search.store.get(node);
            node = self.parents[node as usize];
            self.expand(model, scratch, node);
            let effects = &scratch.effects;
            let step = effects
                .successors
                .iter()
                .find(|&step| effects.state(step) == state);
            match step.map(|step| step.commit) {
                Some(Commit {
                    kind: CommitKind::Resume(_),
                    actor,
                    ..
                }) => {
                    let own = scratch.commits.list.iter().filter(|it| it.actor == actor);
                    guesses.choice |= own.count() > 1;
                }
                Some(Commit {
                    kind: CommitKind::OutsidePut { .. } | CommitKind::OutsideTake { .. },
                    ..
                }) => {
                    guesses.outsider = true;
                }
                _ => {}
            }
        }
        guesses
    }

    /// The actions that were allowed at a fault. They come from the protocol that refused, or else
    /// from every protocol that is not finished.
    pub fn expected(
        &self,
        model: &mut Model,
        scratch: &mut Scratch,
        fault: &Fault,
        node: Node,
    ) -> Interruptible<Vec<Expected>> {
        self.expand(model, scratch, node);
        let culprit = culprit(model, scratch, fault);
        let link = culprit.as_ref().and_then(|culprit| culprit.commit.link);
        let judged_in = culprit.and_then(|culprit| culprit.monitor_state);
        let refusing = link.map(|link| model.tables().protocol_of(link));
        let at_end = matches!(fault, Fault::Finding(FindingKind::Incomplete, _));
        let mut expected = Vec::new();
        for (protocol, monitor) in model.monitors.iter_mut().enumerate() {
            let monitor_state = judged_in.unwrap_or(scratch.global.monitor_states[protocol]);
            let finished = at_end && monitor.ends.get(&monitor_state) == Some(&true);
            if refusing.is_none_or(|refusing| refusing == protocol) && !finished {
                let moves = monitor.expected(&[monitor_state]);
                let moves = model.requests.relay(protocol as ProtocolId, moves)?;
                expected.extend(moves.into_iter().map(|m| monitor.protocol.describe(m)));
            }
        }
        Ok(expected)
    }
}

fn sends_last_first(
    model: &Model,
    scratch: &Scratch,
    range: &Range<u32>,
) -> impl Iterator<Item = Event> {
    let sends = scratch.effects.sends(range).iter().rev();
    sends.filter_map(|send| event(model, &scratch.global, send))
}

/// The commit that causes a fault in the state that `scratch` has expanded.
fn culprit(model: &Model, scratch: &Scratch, fault: &Fault) -> Option<FaultyCommit> {
    if let Fault::Finding(FindingKind::Spin, sites) = fault {
        let spins = |commit: &Commit| {
            let site = commit.site(model, &scratch.global);
            commit.is_on_closed_channel() && site.is_some_and(|site| sites.contains(&site))
        };
        return Some(FaultyCommit {
            commit: scratch.commits.list.iter().copied().find(spins)?,
            monitor_state: None,
            earlier_sends: 0..0,
        });
    }
    let mut faults = scratch.effects.faults.iter();
    faults.find(|(found, _)| found == fault)?.1.clone()
}
