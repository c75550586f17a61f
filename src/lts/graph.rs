//! Stores a state machine compactly, and limits how large one may grow.
//!
//! A [`Graph`] is a few flat arrays. A transition takes eight bytes, and a state takes five.

use std::collections::BTreeSet;
use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

use super::Label;
use crate::protocol::SortId;
use crate::{Error, Result};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Edge {
    /// A position in [`Graph::labels`].
    pub label: u32,
    pub to: u32,
}

/// A state machine. Every state is reachable, and a state's edges are sorted and distinct.
///
/// Two labels may have the same text. A sort is labelled with its source code, and one piece of
/// source can stand for several different sorts.
#[derive(Clone, Debug)]
pub struct Graph {
    labels: Vec<Label>,
    sorts: Vec<Option<SortId>>,
    first_edge: Vec<u32>,
    edges: Vec<Edge>,
    accepting: Vec<bool>,
    held_back: FxHashSet<(u32, u32)>,
    start: u32,
}

impl Graph {
    pub fn start(&self) -> u32 {
        self.start
    }

    /// How many states there are. They are numbered from 0.
    pub fn states(&self) -> u32 {
        self.accepting.len() as u32
    }

    pub fn accepting(&self, state: u32) -> bool {
        self.accepting[state as usize]
    }

    pub fn edges(&self, state: u32) -> &[Edge] {
        &self.edges[self.edge_range(state)]
    }

    /// The state's edges with this label.
    pub fn edges_with(&self, state: u32, label: u32) -> impl Iterator<Item = &Edge> {
        let edges = self.edges(state);
        let first = edges.partition_point(|edge| edge.label < label);
        edges[first..].iter().take_while(move |e| e.label == label)
    }

    /// Whether the bound on messages in flight removed an edge with this label from the state.
    pub fn holds_back(&self, state: u32, label: u32) -> bool {
        self.held_back.contains(&(state, label))
    }

    /// Where the state's edges stand in [`Graph::all_edges`].
    pub fn edge_range(&self, state: u32) -> Range<usize> {
        let state = state as usize;
        self.first_edge[state] as usize..self.first_edge[state + 1] as usize
    }

    /// Whether no state has two transitions with one label.
    pub fn is_deterministic(&self) -> bool {
        let differ = |two: &[Edge]| two[0].label != two[1].label;
        (0..self.states()).all(|state| self.edges(state).windows(2).all(differ))
    }

    /// Whether every label has a different text.
    pub fn labels_differ(&self) -> bool {
        self.labels.iter().collect::<FxHashSet<_>>().len() == self.labels.len()
    }

    pub fn all_edges(&self) -> &[Edge] {
        &self.edges
    }

    pub fn labels(&self) -> &[Label] {
        &self.labels
    }

    pub fn label(&self, label: u32) -> &Label {
        &self.labels[label as usize]
    }

    /// The id of a label's sort, in a graph that came straight from a protocol.
    pub fn sort(&self, label: u32) -> Option<SortId> {
        self.sorts[label as usize]
    }

    /// Every pair of sender and receiver, sorted.
    pub fn channels(&self) -> BTreeSet<(&str, &str)> {
        self.labels.iter().filter_map(Label::channel).collect()
    }

    /// Builds a graph from the transitions that `start` can reach. States are renumbered from 0 in
    /// their given order, so a machine with no gaps keeps its numbers.
    pub fn from_transitions(
        start: u32,
        labels: &[Label],
        mut transitions: Vec<(u32, Edge)>,
        accepting: impl Fn(u32, &[Edge]) -> bool,
    ) -> Result<Self> {
        transitions.sort_unstable();
        let leaving = |state: u32| {
            let first = transitions.partition_point(|(from, _)| *from < state);
            let rest = transitions[first..].iter();
            rest.take_while(move |t| t.0 == state).map(|t| t.1)
        };
        let mut reached = vec![start];
        let mut numbers = FxHashMap::from_iter([(start, 0)]);
        let mut next = 0;
        while let Some(&state) = reached.get(next) {
            next += 1;
            let targets = leaving(state).map(|edge| edge.to);
            reached.extend(targets.filter(|&to| numbers.insert(to, 0).is_none()));
        }
        reached.sort_unstable();
        numbers.extend(reached.iter().copied().zip(0..));

        let mut writer = GraphWriter::new(Limits::MAX);
        let mut renamed = vec![None; labels.len()];
        for &state in &reached {
            let mut edges: Vec<Edge> = leaving(state).collect();
            for edge in &mut edges {
                let label = edge.label as usize;
                edge.label = *renamed[label].get_or_insert_with(|| writer.label(&labels[label]));
                edge.to = numbers[&edge.to];
            }
            writer.push(accepting(state, &edges), &mut edges)?;
        }
        let start = numbers[&start];
        Ok(Self {
            start,
            ..writer.finish()
        })
    }
}

/// How large a graph may grow.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    states: usize,
}

impl Limits {
    pub const DEFAULT: Self = Self { states: 2_000_000 };
    /// The highest limit that a user may ask for. It keeps every edge's number within 32 bits.
    pub const MAX: Self = Self {
        states: 100_000_000,
    };
    const EDGES_PER_STATE: usize = 25;
    const WORK_PER_STATE: usize = 50;
    /// A lower limit still allows the work of this many states, since a few may be costly.
    const MIN_SCALING_STATES: usize = 20_000;

    /// These limits, raised if need be to admit as many states as `graph` has.
    pub fn or_room_for(self, graph: &Graph) -> Self {
        let states = self.states.max(graph.states() as usize);
        Self { states }
    }

    pub fn new(max_states: Option<usize>) -> Result<Self> {
        match max_states {
            None => Ok(Self::DEFAULT),
            Some(states) if (1..=Self::MAX.states).contains(&states) => Ok(Self { states }),
            Some(states) => Err(Error::invalid(format!(
                "max-states is {states}, and must be from 1 to {}.",
                Self::MAX.states
            ))),
        }
    }

    pub fn states(self) -> usize {
        self.states
    }

    /// Fails if this many states or transitions are too many.
    pub fn check_size(self, states: usize, transitions: usize) -> Result<()> {
        let max_transitions = self.states.max(Self::DEFAULT.states) * Self::EDGES_PER_STATE;
        if states > self.states {
            Err(Self::exceeded(format!(
                "has more than {} states",
                self.states
            )))
        } else if transitions > max_transitions {
            Err(Self::exceeded(format!(
                "has more than {max_transitions} transitions"
            )))
        } else {
            Ok(())
        }
    }

    /// Fails if building has taken too much work. States can grow without end, as a queue's do, and
    /// the limit on their number would then take days to reach.
    pub fn check_work(self, work: usize) -> Result<()> {
        let max_work = self.states.max(Self::MIN_SCALING_STATES) * Self::WORK_PER_STATE;
        if work > max_work {
            return Err(Self::exceeded(format!(
                "takes more than {max_work} steps to build"
            )));
        }
        Ok(())
    }

    fn exceeded(how: String) -> Error {
        Error::limit(format!(
            "The state machine {how}, and may be unbounded. Give the \
             protocol a bound or smaller parameters, set in-flight if it is causal, or raise \
             max-states."
        ))
    }
}

/// Writes a graph one state after another. The first state is the start.
pub struct GraphWriter {
    graph: Graph,
    by_text: FxHashMap<Label, u32>,
    limits: Limits,
}

impl GraphWriter {
    pub fn new(limits: Limits) -> Self {
        let graph = Graph {
            labels: Vec::new(),
            sorts: Vec::new(),
            first_edge: vec![0],
            edges: Vec::new(),
            accepting: Vec::new(),
            held_back: FxHashSet::default(),
            start: 0,
        };
        Self {
            graph,
            by_text: FxHashMap::default(),
            limits,
        }
    }

    /// The id of a label. Labels with the same text share an id.
    pub fn label(&mut self, label: &Label) -> u32 {
        if let Some(&id) = self.by_text.get(label) {
            return id;
        }
        let id = self.distinct_label(label.clone(), None);
        self.by_text.insert(label.clone(), id);
        id
    }

    /// Gives a label a new id, even if another label has the same text.
    pub fn distinct_label(&mut self, label: Label, sort: Option<SortId>) -> u32 {
        self.graph.sorts.push(sort);
        self.graph.labels.push(label);
        self.graph.labels.len() as u32 - 1
    }

    /// How many states have been written, which is also the next one's number.
    pub fn states(&self) -> usize {
        self.graph.accepting.len()
    }

    /// Records that the bound on messages in flight removed this label from the next state.
    pub fn hold_back(&mut self, label: u32) {
        self.graph.held_back.insert((self.states() as u32, label));
    }

    /// Writes the next state. It empties `edges`, so that the caller can reuse it.
    pub fn push(&mut self, accepting: bool, edges: &mut Vec<Edge>) -> Result<()> {
        edges.sort_unstable_by_key(|edge| u64::from(edge.label) << 32 | u64::from(edge.to));
        edges.dedup();
        let highest = edges.iter().map(|edge| edge.to as usize).max();
        let states = highest.unwrap_or(0).max(self.states()) + 1;
        let graph = &mut self.graph;
        self.limits
            .check_size(states, graph.edges.len() + edges.len())?;
        graph.edges.append(edges);
        graph.first_edge.push(graph.edges.len() as u32);
        graph.accepting.push(accepting);
        Ok(())
    }

    /// Returns the graph. Every state that an edge leads to must have been written.
    pub fn finish(mut self) -> Graph {
        self.graph.edges.shrink_to_fit();
        self.graph
    }
}
