//! Explores the global states breadth first, and keeps their graph.
//!
//! A state whose expansion needs the host is put aside. The search goes on with other states for a
//! while, so that the host gets its requests in batches. It also pauses at intervals, so that the
//! host can cancel a long check.
//!
//! Faults at a single commit are recorded here. Deadlocks, leaks and spins depend on the whole
//! graph, so [`endless`] finds them afterwards.

pub mod choices;
mod edges;
pub mod endless;
mod growth;
mod overflow;
pub mod scratch;
pub mod store;

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use self::edges::{Edge, Edges};
use self::overflow::Probe;
use self::scratch::Scratch;
use self::store::{Node, StateStore};
use crate::check::format::program::ProtocolId;
use crate::check::model::Model;
use crate::check::reduction::{Arrival, Reducer};
use crate::check::state::global::{GlobalState, Process};
use crate::check::support::components::for_each_component;
use crate::check::support::interrupt::{Interrupt, Interruptible};
use crate::check::transition::commit::{Commit, CommitKind};
use crate::check::transition::end;
use crate::check::transition::fault::{Fault, RunOutcome};

/// Once a state needs the host, this many more are expanded to fill the batch of requests.
const BATCH_STATES: usize = 256;
/// The work between two pauses. It takes a few hundredths of a second.
const WORK_BETWEEN_PAUSES: usize = 1 << 23;
/// The budget counts states, but one state can be very large. So work and memory have limits too,
/// which grow with the budget.
const WORK_PER_STATE: usize = 2000;
const BYTES_PER_STATE: usize = 400;
/// A smaller budget still gets as much work and memory as this one.
const MIN_SCALING_BUDGET: usize = 10_000;
/// What loading a state and storing a successor cost, whatever their size.
const WORK_PER_EXPANSION: usize = 60;
const WORK_PER_SUCCESSOR: usize = 60;
const MAX_BYTES: usize = 1 << 31;

/// What is known of a node once it is expanded.
#[derive(Clone, Copy, Default)]
pub struct NodeInfo {
    arrival: Arrival,
    /// Every commit was fired, and not only those of a stubborn set.
    pub full: bool,
    /// The monitor surely refuses some commit here.
    pub refuses: bool,
    pub uses_closed_channel: bool,
    /// See [`end::is_idle`].
    pub idle: bool,
}

pub struct Search {
    pub store: StateStore,
    pub info: Vec<NodeInfo>,
    edges: Edges,
    /// The nodes at which each fault occurs.
    pub witnesses: FxHashMap<Fault, Vec<Node>>,
    pub best_outcome: RunOutcome,
    pub reducer: Option<Reducer>,
    /// Reduction left out some commit.
    pub reduced: bool,
    /// It counted some choice as one step with the put after it.
    has_postponed: bool,
    /// Expands a state in full on every cycle, so that every fair endless run is found. Otherwise
    /// this is done only in each terminal component, which is enough for doubts and findings.
    pub breaks_every_cycle: bool,
    pub seeks_overflow: bool,
    probe: Option<Probe>,
    /// An overflow that the search has run into. It counts if the search ends, since an endless
    /// loop that is slowed is no finding.
    bounded_overflow: Option<(Fault, Vec<Node>)>,
    /// The search ended without reaching a limit.
    pub complete: bool,
    /// The search pauses once it has this many states.
    pub pause_at: usize,
    budget: usize,
    max_work: usize,
    /// The first node that has not been taken up yet.
    unexpanded: Node,
    /// The most nodes that have been waiting for that at once.
    widest: usize,
    /// The nodes to expand again, each with whether to fire all its commits.
    retry: VecDeque<(Node, bool)>,
    /// Every node before this one is known to reach a fully expanded node.
    ignoring_checked_to: Node,
}

impl Search {
    /// Starts a search. Its work is counted from when `model.work` was `work_from`.
    pub fn new(reducer: Option<Reducer>, budget: usize, work_from: usize) -> Self {
        Self {
            store: StateStore::new(),
            info: Vec::new(),
            edges: Edges::new(),
            witnesses: FxHashMap::default(),
            best_outcome: RunOutcome::default(),
            reducer,
            reduced: false,
            has_postponed: false,
            breaks_every_cycle: false,
            seeks_overflow: false,
            probe: None,
            bounded_overflow: None,
            complete: false,
            pause_at: usize::MAX,
            budget,
            max_work: work_from.saturating_add(Self::work_for(budget)),
            unexpanded: 0,
            widest: 0,
            retry: VecDeque::new(),
            ignoring_checked_to: 0,
        }
    }

    /// The work that goes with a budget of so many states.
    pub fn work_for(budget: usize) -> usize {
        budget
            .max(MIN_SCALING_BUDGET)
            .saturating_mul(WORK_PER_STATE)
    }

    pub fn restrict(&mut self, budget: usize, max_work: usize) {
        (self.budget, self.max_work) = (self.budget.min(budget), self.max_work.min(max_work));
    }

    /// Whether it has found a fault after postponing a choice. Its graph then lacks the runs in
    /// which others react to that choice, which traces and certainties are read from.
    pub fn postponed_before_a_fault(&self) -> bool {
        self.has_postponed && !self.witnesses.is_empty()
    }

    /// The target of a node's i-th edge, and whether traces show the step.
    #[inline]
    pub fn edge(&self, node: Node, i: u32) -> Option<(Node, bool)> {
        let edge = self.edges.get(node, i)?;
        Some((edge.target(), edge.is_shown()))
    }

    pub fn for_each_component(&self, visit: impl FnMut(&mut [Node], bool)) {
        let edge = |node, i| self.edge(node, i).map(|(target, _)| target);
        for_each_component(0..self.store.len() as Node, edge, visit);
    }

    /// Searches until every state is expanded, or the host is needed.
    pub fn run(&mut self, model: &mut Model, scratch: &mut Scratch) -> Interruptible<()> {
        if self.store.len() == 0 {
            self.add_root(model)?;
        }
        self.run_probe(model, scratch)?;
        let mut waiting = Vec::new();
        let mut batch = 0;
        let pause = model.work + WORK_BETWEEN_PAUSES;
        while batch < BATCH_STATES
            && model.work < pause
            && self.store.len() < self.pause_at
            && self.probe.is_none()
        {
            let Some((node, full)) = self.next_node() else {
                if !waiting.is_empty() {
                    break;
                } else if self.queue_ignored_states() {
                    continue;
                }
                self.witnesses.extend(self.bounded_overflow.take());
                return Ok(());
            };
            match self.expand(model, scratch, node, full) {
                Err(Interrupt::NeedsHost) => waiting.push((node, full)),
                other => other?,
            }
            batch += usize::from(!waiting.is_empty());
            self.check_size(model)?;
        }
        self.retry.extend(waiting);
        Err(Interrupt::NeedsHost)
    }

    /// Ends the search if the probe finds an overflow, since the run would throw there.
    fn run_probe(&mut self, model: &mut Model, scratch: &mut Scratch) -> Interruptible<()> {
        let Some(probe) = &mut self.probe else {
            return Ok(());
        };
        let found = probe.run(model, scratch, self.max_work)?;
        let (origin, has_grown) = (probe.origin, probe.has_grown());
        self.probe = None;
        let Some(fault) = found else { return Ok(()) };
        if !has_grown {
            (self.bounded_overflow, self.seeks_overflow) = (Some((fault, vec![origin])), false);
            return Ok(());
        }
        self.witnesses.insert(fault, vec![origin]);
        Err(Interrupt::Limit(
            "Too many processes wait on one channel.".into(),
        ))
    }

    fn add_root(&mut self, model: &mut Model) -> Interruptible<()> {
        let mut global = GlobalState::default();
        for (protocol, monitor) in model.monitors.iter_mut().enumerate() {
            let start = model
                .requests
                .relay(protocol as ProtocolId, monitor.start());
            global.monitor_states.push(start?);
        }
        global
            .processes
            .push(Process::new(model.program.main, true));
        let mut root = Vec::new();
        global.encode(&mut root);
        self.store.add(&root);
        self.info.push(NodeInfo::default());
        Ok(())
    }

    fn next_node(&mut self) -> Option<(Node, bool)> {
        self.retry.pop_front().or_else(|| {
            let node = self.unexpanded;
            self.widest = self.widest.max(self.store.len() - node as usize);
            self.unexpanded += Node::from((node as usize) < self.store.len());
            (node < self.unexpanded).then_some((node, false))
        })
    }

    fn check_size(&self, model: &Model) -> Interruptible<()> {
        let bytes = self.store.bytes() + self.edges.bytes() + model.contents.bytes();
        let allowed = self
            .budget
            .max(MIN_SCALING_BUDGET)
            .saturating_mul(BYTES_PER_STATE);
        if bytes > allowed.min(MAX_BYTES) || model.work > self.max_work {
            return Err(Interrupt::Limit(format!(
                "The states take more memory or work than a budget of {} allows. Raise the budget.",
                self.budget
            )));
        }
        Ok(())
    }

    /// Solves the *ignoring problem*: a cycle of reduced states can put a process off for ever.
    ///
    /// Queues a state on each such cycle to be expanded in full, and returns whether there was any.
    fn queue_ignored_states(&mut self) -> bool {
        let unchecked = self.ignoring_checked_to..self.store.len() as Node;
        self.ignoring_checked_to = unchecked.end;
        let infos = &self.info[unchecked.start as usize..];
        let full: Vec<bool> = infos.iter().map(|info| info.full).collect();
        if !full.contains(&false) {
            return false;
        }
        let is_full = |node: Node| full[(node - unchecked.start) as usize];
        // A fully expanded state ignores nobody, so treat it as an exit from any cycle.
        let edge = |node, i| match is_full(node) {
            true => (i == 0).then_some(unchecked.end),
            false => self.edge(node, i).map(|(target, _)| target),
        };
        let mut ignored = Vec::new();
        for_each_component(unchecked.clone(), edge, |members, terminal| {
            if self.breaks_every_cycle {
                members.sort_unstable();
                for &member in members.iter() {
                    let is_back = |to: &Node| *to <= member && members.binary_search(to).is_ok();
                    ignored.extend((0..).map_while(|i| edge(member, i)).filter(is_back));
                }
            } else if terminal {
                ignored.extend(members.iter().min());
            }
        });
        ignored.sort_unstable();
        ignored.dedup();
        self.retry
            .extend(ignored.into_iter().map(|node| (node, true)));
        !self.retry.is_empty()
    }

    fn expand(
        &mut self,
        model: &mut Model,
        scratch: &mut Scratch,
        node: Node,
        full: bool,
    ) -> Interruptible<()> {
        scratch.decode(model, &self.store, node);
        model.note_sites(&scratch.global);
        if self.seeks_overflow {
            self.probe = Probe::start(model, &scratch.global, node);
        }
        end::judge(model, &scratch.global, &mut scratch.effects)?;
        let arrival = self.info[node as usize].arrival;
        let Scratch {
            global, commits, ..
        } = scratch;
        let mut reducer = self.reducer.as_mut().filter(|_| !full);
        let is_lone = match &mut reducer {
            Some(reducer) if !arrival.must_put && !needs_all_commits(model, global) => {
                reducer.find_lone(model, global, commits, arrival)?
            }
            _ => false,
        };
        if !is_lone {
            commits.find(model, global);
            end::judge_silence(model, global, &commits.list, &mut scratch.effects)?;
        }
        let listed = commits.list.len();
        let (mut fired, mut is_contested) = (listed, false);
        if let Some(reducer) = reducer.filter(|_| !is_lone && listed > 1) {
            let chosen = reducer.choose(model, global, &mut commits.list, arrival)?;
            (fired, is_contested) = (chosen.commits, chosen.is_contested);
        }
        scratch.fire(model, 0, fired)?;
        if !scratch.effects.progresses || scratch.effects.affects_others {
            if is_lone {
                return self.expand(model, scratch, node, true);
            }
            scratch.fire(model, fired, listed)?;
            fired = listed;
        }
        let full = !is_lone && fired == listed;
        self.reduced |= !full;
        model.work += WORK_PER_EXPANSION + WORK_PER_SUCCESSOR * fired;
        self.record(model, scratch, node, full, is_contested)
    }

    /// The node of a successor, which is added if it is new.
    fn arrive(&mut self, state: &[u8], arrival: Arrival) -> Interruptible<Node> {
        let Some(known) = self.store.find(state) else {
            if self.store.len() >= self.budget {
                return Err(Interrupt::Limit(format!(
                    "The program has more than {} states. Raise the budget.",
                    self.budget
                )));
            }
            self.has_postponed |= arrival.must_put;
            self.info.push(NodeInfo {
                arrival,
                ..NodeInfo::default()
            });
            return Ok(self.store.add(state));
        };
        if self.has_postponed {
            let info = &mut self.info[known as usize];
            let first = &mut info.arrival;
            // Whoever comes by another way has not tried what the node leaves out.
            if first.must_put && !(arrival.must_put && arrival.mover == first.mover) {
                first.must_put = false;
                if known < self.unexpanded && !info.full {
                    let full = known < self.ignoring_checked_to;
                    self.retry.push_back((known, full));
                }
            }
        }
        Ok(known)
    }

    /// Adds the faults and successors of an expanded node to the graph.
    fn record(
        &mut self,
        model: &mut Model,
        scratch: &mut Scratch,
        node: Node,
        full: bool,
        is_contested: bool,
    ) -> Interruptible<()> {
        let effects = &mut scratch.effects;
        for (fault, _) in effects.faults.drain(..) {
            let nodes = self.witnesses.entry(fault).or_default();
            if nodes.last() != Some(&node) {
                nodes.push(node);
            }
        }
        self.best_outcome = self.best_outcome.max(effects.outcome);
        scratch.edges.clear();
        for successor in &effects.successors {
            let commit = &successor.commit;
            model.reached.waits_for_outsider |= commit.may_be_left_out(model, &scratch.global);
            let is_postponed = |it: &Reducer| it.is_postponed(model, &scratch.global, commit);
            let arrival = Arrival {
                mover: successor.mover,
                received: matches!(
                    commit.kind,
                    CommitKind::Dequeue | CommitKind::Handshake { .. }
                ),
                must_put: is_contested && self.reducer.as_ref().is_some_and(is_postponed),
            };
            let target = self.arrive(effects.state(successor), arrival)?;
            let shown = commit.is_shown(model, &scratch.global);
            let chooses = matches!(commit.kind, CommitKind::Resume(_));
            scratch.edges.push(Edge::new(target, shown, chooses));
        }
        self.edges.set(node, &scratch.edges);
        let info = &mut self.info[node as usize];
        *info = NodeInfo {
            full,
            refuses: effects.refuses,
            uses_closed_channel: scratch
                .commits
                .list
                .iter()
                .any(Commit::is_on_closed_channel),
            idle: end::is_idle(model, &scratch.global, &scratch.commits.list),
            ..*info
        };
        Ok(())
    }
}

/// Whether [`NodeInfo`] may depend on commits that are not fired.
fn needs_all_commits(model: &Model, global: &GlobalState) -> bool {
    let mut contents = global.channels().iter().map(|it| &model.contents[it.1]);
    contents.any(|content| content.closed) || end::is_idle(model, global, &[])
}
