//! One breadth-first search of the global states, which can pause for the host and go on.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use super::commit::{Commit, Commits, How};
use super::components::for_each_component;
use super::fault::{Fate, Fault};
use super::fire::{Effects, Firing};
use super::host::{Flow, Stop};
use super::model::Model;
use super::program::ProtocolId;
use super::reduce::Reducer;
use super::store::{Node, Store};
use super::trace::is_shown;
use super::world::{Process, World};

/// After the first state that needs the host, this many more may add to the batch of requests.
const BATCH_STATES: usize = 256;
/// The work between two pauses, a few hundredths of a second.
const PAUSE_WORK: usize = 1 << 23;
/// The budget counts states. Very large states also meet these bounds, which scale with it.
const WORK_PER_STATE: usize = 2000;
const BYTES_PER_STATE: usize = 400;
const LEAST_ALLOWANCE: usize = 10_000;
const MAX_BYTES: usize = 1 << 31;

/// Marks an edge that traces leave out.
const HIDDEN: u32 = 1 << 31;

/// What is known of a node once it is expanded.
#[derive(Clone, Copy, Default)]
pub struct Facts {
    first_edge: u32,
    edges: u32,
    last_mover: Process,
    last_received: bool,
    /// Every commit was fired, not only those of a stubborn set.
    pub full: bool,
    pub refuses: bool,
    pub uses_closed_channel: bool,
    /// The session leaves parked processes behind, its main process has ended, and no commit
    /// here steps a monitor.
    pub idle: bool,
}

/// The buffers in which one state at a time is expanded.
#[derive(Default)]
pub struct Bench {
    pub world: World,
    pub commits: Commits,
    pub effects: Effects,
}

pub struct Search {
    pub store: Store,
    pub facts: Vec<Facts>,
    edges: Vec<u32>,
    /// The nodes at which each fault occurs.
    pub witnesses: FxHashMap<Fault, Vec<Node>>,
    pub fate: Fate,
    pub reducer: Option<Reducer>,
    /// Some commit was left out.
    pub reduced: bool,
    /// Gives every cycle a full state, so that every fair endless run is found. Doubts and
    /// findings need one only in each terminal component.
    pub breaks_every_cycle: bool,
    pub complete: bool,
    budget: usize,
    max_work: usize,
    unexpanded: Node,
    /// Nodes to expand again, and whether in full.
    again: VecDeque<(Node, bool)>,
    /// Every node before this one can reach a full one.
    unignored: Node,
}

impl Bench {
    pub fn load(&mut self, model: &mut Model, store: &Store, node: Node) {
        self.world.decode(store.get(node), model.watchers.len());
        self.commits.find(model, &self.world);
        self.effects.clear();
    }

    /// Fires some of the commits, going on past those that need the host so that it gets a batch.
    pub fn fire(&mut self, model: &mut Model, from: usize, to: usize) -> Flow<()> {
        let mut result = Ok(());
        for &commit in &self.commits.list[from..to] {
            let mut firing = Firing {
                model,
                world: &self.world,
                commit,
                effects: &mut self.effects,
                earlier_sends: 0..0,
            };
            match firing.fire() {
                Err(Stop::Ask) => result = Err(Stop::Ask),
                other => other?,
            }
            self.effects.check_size()?;
        }
        result
    }
}

impl Search {
    /// `work_from` is the model's count of work when the budget began to run.
    pub fn new(reducer: Option<Reducer>, budget: usize, work_from: usize) -> Self {
        let work = budget.max(LEAST_ALLOWANCE).saturating_mul(WORK_PER_STATE);
        Self {
            store: Store::new(),
            facts: Vec::new(),
            edges: Vec::new(),
            witnesses: FxHashMap::default(),
            fate: Fate::default(),
            reducer,
            reduced: false,
            breaks_every_cycle: false,
            complete: false,
            budget,
            max_work: work_from.saturating_add(work),
            unexpanded: 0,
            again: VecDeque::new(),
            unignored: 0,
        }
    }

    /// The target of a node's i-th edge, and whether traces show the step.
    #[inline]
    pub fn edge(&self, node: Node, i: u32) -> Option<(Node, bool)> {
        let facts = &self.facts[node as usize];
        let edge = (i < facts.edges).then(|| self.edges[(facts.first_edge + i) as usize])?;
        Some((edge & !HIDDEN, edge & HIDDEN == 0))
    }

    pub fn for_each_component(&self, visit: impl FnMut(&mut [Node], bool)) {
        let edge = |node, i| self.edge(node, i).map(|(target, _)| target);
        for_each_component(0..self.store.len() as Node, edge, visit);
    }

    /// Searches until every state is expanded, or the host is needed.
    pub fn run(&mut self, model: &mut Model, bench: &mut Bench) -> Flow<()> {
        if self.store.len() == 0 {
            self.add_root(model)?;
        }
        let mut waiting = Vec::new();
        let mut batch = 0;
        let pause = model.work + PAUSE_WORK;
        while batch < BATCH_STATES && model.work < pause {
            let Some((node, full)) = self.next_node() else {
                if !waiting.is_empty() {
                    break;
                } else if self.expand_ignored() {
                    continue;
                }
                return Ok(());
            };
            match self.expand(model, bench, node, full) {
                Err(Stop::Ask) => waiting.push((node, full)),
                other => other?,
            }
            batch += usize::from(!waiting.is_empty());
            self.check_size(model)?;
        }
        self.again.extend(waiting);
        Err(Stop::Ask)
    }

    fn add_root(&mut self, model: &mut Model) -> Flow<()> {
        let mut world = World::default();
        for (protocol, watcher) in model.watchers.iter_mut().enumerate() {
            let start = model
                .requests
                .relay(protocol as ProtocolId, watcher.start());
            world.watches.push(start?);
        }
        world.processes.push(Process::new(model.program.main, true));
        let mut root = Vec::new();
        world.encode(&mut root);
        self.store.add(&root);
        self.facts.push(Facts::default());
        Ok(())
    }

    fn next_node(&mut self) -> Option<(Node, bool)> {
        self.again.pop_front().or_else(|| {
            let node = self.unexpanded;
            self.unexpanded += Node::from((node as usize) < self.store.len());
            (node < self.unexpanded).then_some((node, false))
        })
    }

    fn check_size(&self, model: &Model) -> Flow<()> {
        let bytes = self.store.bytes() + 4 * self.edges.len() + model.contents.bytes();
        let allowed = self
            .budget
            .max(LEAST_ALLOWANCE)
            .saturating_mul(BYTES_PER_STATE);
        if bytes > allowed.min(MAX_BYTES) || model.work > self.max_work {
            return Err(Stop::Limit(format!(
                "The states take more memory or work than a budget of {} allows. Raise the budget.",
                self.budget
            )));
        }
        Ok(())
    }

    /// A cycle of reduced states could put off a process for ever. Queues states to expand in
    /// full against that, and returns whether there were any.
    fn expand_ignored(&mut self) -> bool {
        let unchecked = self.unignored..self.store.len() as Node;
        self.unignored = unchecked.end;
        let is_full = |node: Node| self.facts[node as usize].full;
        if unchecked.clone().all(is_full) {
            return false;
        }
        // A full state counts as a way out of any cycle through it.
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
        self.again
            .extend(ignored.into_iter().map(|node| (node, true)));
        !self.again.is_empty()
    }

    fn expand(&mut self, model: &mut Model, bench: &mut Bench, node: Node, full: bool) -> Flow<()> {
        bench.load(model, &self.store, node);
        model.note_sites(&bench.world);
        model.stop(&bench.world, &mut bench.effects)?;
        let commits = &mut bench.commits.list;
        let all = commits.len();
        let mut fired = match &mut self.reducer {
            Some(reducer) if !full && all > 1 => {
                let facts = &self.facts[node as usize];
                let last_mover = (facts.last_mover, facts.last_received);
                reducer.choose(model, &bench.world, commits, last_mover)?
            }
            _ => all,
        };
        bench.fire(model, 0, fired)?;
        if !bench.effects.progresses || bench.effects.noticeable {
            bench.fire(model, fired, all)?;
            fired = all;
        }
        self.reduced |= fired < all;
        self.record(model, bench, node, fired == all)
    }

    fn record(&mut self, model: &Model, bench: &mut Bench, node: Node, full: bool) -> Flow<()> {
        let effects = &mut bench.effects;
        for (fault, _) in effects.faults.drain(..) {
            let nodes = self.witnesses.entry(fault).or_default();
            if nodes.last() != Some(&node) {
                nodes.push(node);
            }
        }
        self.fate = self.fate.max(effects.fate);
        let first_edge = self.edges.len() as u32;
        for successor in &effects.successors {
            let state = effects.state(successor);
            let target = match self.store.find(state) {
                Some(known) => known,
                None if self.store.len() >= self.budget => {
                    return Err(Stop::Limit(format!(
                        "The program has more than {} states. Raise the budget.",
                        self.budget
                    )));
                }
                None => {
                    self.facts.push(Facts {
                        last_mover: successor.mover,
                        last_received: matches!(
                            successor.commit.how,
                            How::Dequeue | How::Handshake { .. }
                        ),
                        ..Facts::default()
                    });
                    self.store.add(state)
                }
            };
            let shown = is_shown(model, &bench.world, &successor.commit);
            self.edges.push(target | if shown { 0 } else { HIDDEN });
        }
        let facts = &mut self.facts[node as usize];
        *facts = Facts {
            first_edge,
            edges: effects.successors.len() as u32,
            full,
            refuses: effects.refuses,
            uses_closed_channel: bench.commits.list.iter().any(Commit::is_on_closed_channel),
            idle: model.is_idle(&bench.world, &bench.commits.list),
            ..*facts
        };
        Ok(())
    }
}
