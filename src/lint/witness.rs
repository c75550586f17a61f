//! Finds a shortest run that fits a [`Pattern`], to show why a check failed.
//!
//! The search is breadth first, over pairs of a machine's state and a step of the pattern.

use std::collections::hash_map::Entry;

use rustc_hash::{FxHashMap, FxHashSet};

use super::order::ActionPairs;
use super::pattern::{Pattern, Step};
use super::positions::{Positions, Set};
use crate::lts::Edge;

/// Finding the shortest loop of a large machine can take quadratic time. So once the search has a
/// run, it examines only this many more transitions for a shorter loop.
const MAX_EXTRA_TRANSITIONS: usize = 5_000_000;

pub struct Run {
    pub edges: Vec<Edge>,
    /// If set, the edges from this index on repeat for ever.
    pub loop_from: Option<usize>,
}

/// A state at which the pattern needs another action, and how the search got there.
struct Visit {
    step: usize,
    state: u32,
    length: usize,
    from: Parent,
}

/// The previous visit and the edge from it, or `None` for the empty run.
type Parent = Option<(usize, Edge)>;

pub struct Search<'a> {
    positions: &'a Positions<'a>,
    pub best: Option<Run>,
    transitions_left: usize,
    visits: Vec<Visit>,
    pairs: Option<ActionPairs<'a>>,
    /// The pairs of a step and a state that have been tried, for the steps that take actions.
    tried: FxHashSet<(usize, u32)>,
}

impl<'a> Search<'a> {
    pub fn new(positions: &'a Positions<'a>) -> Self {
        Self {
            positions,
            best: None,
            transitions_left: MAX_EXTRA_TRANSITIONS,
            visits: Vec::new(),
            pairs: None,
            tried: FxHashSet::default(),
        }
    }

    /// The length of the best run so far. Only shorter runs are of interest.
    pub fn bound(&self) -> usize {
        self.best.as_ref().map_or(usize::MAX, |run| run.edges.len())
    }

    /// Keeps a shortest run that fits the pattern, if it is shorter than the best so far.
    pub fn improve(&mut self, pattern: &Pattern) {
        let positions = self.positions;
        self.visits.clear();
        self.tried = FxHashSet::default();
        let mut scratch = Scratch {
            pattern,
            pending: Vec::new(),
            seen_in: vec![0; pattern.steps.len()],
            count: 0,
        };
        self.arrive(&mut scratch, pattern.start, positions.init, None);
        let mut at = 0;
        while let Some(visit) = self.visits.get(at).filter(|v| v.length + 1 < self.bound()) {
            let (step, state) = (visit.step, visit.state);
            for (edge, position) in positions.leaving(state) {
                self.arrive(&mut scratch, step, position, Some((at, edge)));
            }
            at += 1;
        }
    }

    /// Follows the pattern from `step` as far as it goes without another action.
    fn arrive(&mut self, scratch: &mut Scratch, step: usize, position: usize, from: Parent) {
        let state = from.map_or(self.positions.graph.start(), |(_, edge)| edge.to);
        let length = from.map_or(0, |(at, _)| self.visits[at].length + 1);
        scratch.count += 1;
        scratch.pending.push(step);
        while let Some(step) = scratch.pending.pop() {
            let seen = std::mem::replace(&mut scratch.seen_in[step], scratch.count);
            if seen == scratch.count || length >= self.bound() {
                continue;
            }
            match &scratch.pattern.steps[step] {
                Step::Done => self.keep(from, &[], false),
                Step::Guard(set, then) => scratch.pending.extend(set[position].then_some(*then)),
                Step::Either(options) => scratch.pending.extend(options.iter().rev()),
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
                    let pairs =
                        (self.pairs).get_or_insert_with(|| ActionPairs::new(self.positions));
                    if let Some(pair) = pairs.uncaused(state, within) {
                        self.keep(from, &pair, false);
                    }
                }
                Step::Uncaused(_) => {}
            }
        }
    }

    fn keep(&mut self, from: Parent, ending: &[Edge], loops: bool) {
        let back = std::iter::successors(from, |&(at, _)| self.visits[at].from);
        let mut edges: Vec<Edge> = back.map(|(_, edge)| edge).collect();
        edges.reverse();
        let loop_from = loops.then_some(edges.len());
        edges.extend(ending);
        self.best = Some(Run { edges, loop_from });
    }

    /// Finds a shortest cycle through `home` with fewer than `bound` edges. It skips the states
    /// that were tried before, since they are nearer to the start and their cycles are known. It
    /// searches backwards, because that mostly meets such states at once.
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
                        self.transitions_left = self.transitions_left.checked_sub(1)?;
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
struct Scratch<'p> {
    pattern: &'p Pattern,
    pending: Vec<usize>,
    /// For each step, the value of `count` when it was last passed.
    seen_in: Vec<u64>,
    /// How many times `arrive` has been called.
    count: u64,
}
