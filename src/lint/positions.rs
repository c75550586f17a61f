//! Numbers the positions of a machine. A position is a state together with the label that entered
//! it.
//!
//! Formulas hold at positions and not at states, because they can ask about the last action. A
//! state that is entered by a send and also by a close has two positions.
//!
//! There can be as many positions as transitions, and far more steps between positions. So those
//! steps are not stored. A search goes from a position to its state, and then along the state's
//! edges.

use std::ops::Range;

use fixedbitset::FixedBitSet;

use crate::lts::{Edge, Graph, GroupedLists};

/// A set of positions.
pub type Set = FixedBitSet;

pub struct Positions<'g> {
    pub graph: &'g Graph,
    /// The position in which nothing has happened. It is the start state's first.
    pub init: usize,
    /// The first position of each state. A state's positions have consecutive numbers.
    first: Vec<u32>,
    /// The position that each edge leads to.
    of_edge: Vec<u32>,
    sources: GroupedLists,
    of_label: GroupedLists,
}

impl<'g> Positions<'g> {
    pub fn new(graph: &'g Graph) -> Self {
        let (states, edges) = (graph.states(), graph.all_edges());
        let incoming = GroupedLists::group(states as usize, || edges.iter().map(|e| e.to).zip(0..));
        let mut first = Vec::with_capacity(states as usize + 1);
        let mut of_edge = vec![0; edges.len()];
        let mut labels = Vec::new();
        // The latest position of each label. It belongs to the current state if it is not below
        // that state's first position.
        let mut latest = vec![None; graph.labels().len()];
        for state in 0..states {
            let own = labels.len() as u32;
            first.push(own);
            if state == graph.start() {
                labels.push(graph.labels().len() as u32);
            }
            for &edge in incoming.get(state as usize) {
                let label = edges[edge as usize].label;
                let known = latest[label as usize].filter(|&position| position >= own);
                let position = known.unwrap_or_else(|| {
                    labels.push(label);
                    labels.len() as u32 - 1
                });
                latest[label as usize] = Some(position);
                of_edge[edge as usize] = position;
            }
        }
        drop(incoming);
        first.push(labels.len() as u32);
        let sources = GroupedLists::group(labels.len(), || {
            (0..states).flat_map(|s| of_edge[graph.edge_range(s)].iter().map(move |&p| (p, s)))
        });
        Self {
            graph,
            init: first[graph.start() as usize] as usize,
            of_label: GroupedLists::group(graph.labels().len() + 1, || {
                labels.iter().copied().zip(0..)
            }),
            first,
            of_edge,
            sources,
        }
    }

    pub fn none(&self) -> Set {
        Set::with_capacity(self.first[self.graph.states() as usize] as usize)
    }

    /// The state's own positions.
    pub fn at(&self, state: u32) -> Range<usize> {
        self.first[state as usize] as usize..self.first[state as usize + 1] as usize
    }

    /// The state's edges, each with the position that it leads to.
    pub fn leaving(&self, state: u32) -> impl Iterator<Item = (Edge, usize)> {
        let positions = self.of_edge[self.graph.edge_range(state)].iter();
        let edges = self.graph.edges(state).iter();
        edges.zip(positions).map(|(&edge, &p)| (edge, p as usize))
    }

    /// The states with an edge that leads to the position.
    pub fn sources(&self, position: usize) -> &[u32] {
        self.sources.get(position)
    }

    pub fn with_labels(&self, labels: &[u32]) -> Set {
        let mut set = self.none();
        for &label in labels {
            set.extend(
                self.of_label
                    .get(label as usize)
                    .iter()
                    .map(|&p| p as usize),
            );
        }
        set
    }

    pub fn with_state(&self, mut test: impl FnMut(u32) -> bool) -> Set {
        let mut set = self.none();
        for state in (0..self.graph.states()).filter(|&state| test(state)) {
            set.insert_range(self.at(state));
        }
        set
    }
}
