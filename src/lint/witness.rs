//! A shortest run that fits a pattern, by breadth-first search.

use std::collections::hash_map::Entry;

use rustc_hash::{FxHashMap, FxHashSet};

use super::order::Order;
use super::pattern::{Pattern, Step};
use super::positions::{Positions, Set};
use crate::lts::Edge;

/// The shortest loop of a large machine can take quadratic time to find. Once it has one, the
/// search gives up on a shorter one after looking at this many more transitions.
const PATIENCE: usize = 5_000_000;

pub struct Run {
    pub edges: Vec<Edge>,
    /// If set, the edges from this index on repeat for ever.
    pub loop_from: Option<usize>,
}

/// A place where the pattern waits for an action, and the way there.
struct Visit {
    step: usize,
    state: u32,
    length: usize,
    from: Way,
}

/// The visit before and the edge from it. The empty run has none.
type Way = Option<(usize, Edge)>;

pub struct Search<'a> {
    positions: &'a Positions<'a>,
    pub best: Option<Run>,
    patience: usize,
    visits: Vec<Visit>,
    /// The acting and cycling steps that have been tried, with their states.
    tried: FxHashSet<(usize, u32)>,
}

impl<'a> Search<'a> {
    pub fn new(positions: &'a Positions<'a>) -> Self {
        Self {
            positions,
            best: None,
            patience: PATIENCE,
            visits: Vec::new(),
            tried: FxHashSet::default(),
        }
    }

    /// The length that a run must stay under to be of interest.
    pub fn bound(&self) -> usize {
        self.best.as_ref().map_or(usize::MAX, |run| run.edges.len())
    }

    /// Keeps a shortest run that fits the pattern, if it is shorter than the best so far.
    pub fn improve(&mut self, pattern: &Pattern) {
        let positions = self.positions;
        self.visits.clear();
        self.tried = FxHashSet::default();
        let mut arrival = Arrival {
            pattern,
            pending: Vec::new(),
            seen_in: vec![0; pattern.steps.len()],
            count: 0,
        };
        self.arrive(&mut arrival, pattern.start, positions.init, None);
        let mut at = 0;
        while let Some(visit) = self.visits.get(at).filter(|v| v.length + 1 < self.bound()) {
            let (step, state) = (visit.step, visit.state);
            for (edge, position) in positions.leaving(state) {
                self.arrive(&mut arrival, step, position, Some((at, edge)));
            }
            at += 1;
        }
    }

    /// Follows the pattern from `step` as far as it goes without another action.
    fn arrive(&mut self, arrival: &mut Arrival, step: usize, position: usize, from: Way) {
        let state = from.map_or(self.positions.graph.start(), |(_, edge)| edge.to);
        let length = from.map_or(0, |(at, _)| self.visits[at].length + 1);
        arrival.count += 1;
        arrival.pending.push(step);
        while let Some(step) = arrival.pending.pop() {
            let seen = std::mem::replace(&mut arrival.seen_in[step], arrival.count);
            if seen == arrival.count || length >= self.bound() {
                continue;
            }
            match &arrival.pattern.steps[step] {
                Step::Done => self.keep(from, &[], false),
                Step::Guard(set, then) => arrival.pending.extend(set[position].then_some(*then)),
                Step::Either(options) => arrival.pending.extend(options.iter().rev()),
                _ if !self.tried.insert((step, state)) => {}
                &Step::Act(step) => self.visits.push(Visit {
                    step,
                    state,
                    length,
                    from,
                }),
                Step::Cycle(within) => {
                    if let Some(cycle) = self.cycle(step, state, within, self.bound() - length) {
                        self.keep(from, &cycle, true);
                    }
                }
                Step::Uncaused(within) if length + 2 < self.bound() => {
                    if let Some(pair) = Order::new(self.positions).uncaused(state, within) {
                        self.keep(from, &pair, false);
                    }
                }
                Step::Uncaused(_) => {}
            }
        }
    }

    fn keep(&mut self, from: Way, ending: &[Edge], loops: bool) {
        let back = std::iter::successors(from, |&(at, _)| self.visits[at].from);
        let mut edges: Vec<Edge> = back.map(|(_, edge)| edge).collect();
        edges.reverse();
        let loop_from = loops.then_some(edges.len());
        edges.extend(ending);
        self.best = Some(Run { edges, loop_from });
    }

    /// A shortest cycle through `home` with fewer than `bound` edges. States that were tried
    /// before are nearer to the start, so their cycles have been considered. The search goes
    /// backwards, where it mostly meets those at once.
    fn cycle(&mut self, step: usize, home: u32, within: &Set, bound: usize) -> Option<Vec<Edge>> {
        let positions = self.positions;
        let mut onward: FxHashMap<u32, usize> = FxHashMap::default();
        let mut queue = vec![(home, 1)];
        let mut next = 0;
        while !onward.contains_key(&home) {
            let &(state, length) = queue.get(next).filter(|entry| entry.1 < bound)?;
            next += 1;
            for position in positions.at(state).filter(|&p| within[p]) {
                for &source in positions.sources(position) {
                    if self.best.is_some() {
                        self.patience = self.patience.checked_sub(1)?;
                    }
                    let open = source == home || !self.tried.contains(&(step, source));
                    if let (true, Entry::Vacant(entry)) = (open, onward.entry(source)) {
                        entry.insert(position);
                        queue.push((source, length + 1));
                    }
                }
            }
        }
        let edge_from = |state: u32| {
            let (edge, _) = positions.leaving(state).find(|l| l.1 == onward[&state])?;
            Some(edge)
        };
        let follow = |edge: &Edge| edge_from(edge.to).filter(|_| edge.to != home);
        Some(std::iter::successors(edge_from(home), follow).collect())
    }
}

/// Scratch space for following a pattern.
struct Arrival<'p> {
    pattern: &'p Pattern,
    pending: Vec<usize>,
    /// The number of the latest arrival that passed each step.
    seen_in: Vec<u64>,
    count: u64,
}
