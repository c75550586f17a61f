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
    /// The label that enters each position. That of `init` is one past the graph's last.
    labels: Vec<u32>,
}

impl<'g> Positions<'g> {
    pub fn new(graph: &'g Graph) -> Self {
        let (states, edges) = (graph.states() as usize, graph.all_edges());
        // Visits to scattered states are slow in a large machine. So the edges are sorted by their
        // target once, and the rest reads them in that order.
        let mut ends = vec![0; states + 1];
        edges.iter().for_each(|e| ends[e.to as usize + 1] += 1);
        (1..=states).for_each(|state| ends[state] += ends[state - 1]);
        // Each edge's source, and its label until its position is known.
        let mut incoming = vec![[0; 2]; edges.len()];
        let mut of_edge: Vec<u32> = Vec::with_capacity(edges.len());
        for source in 0..graph.states() {
            for edge in graph.edges(source) {
                let place: &mut u32 = &mut ends[edge.to as usize];
                incoming[*place as usize] = [source, edge.label];
                of_edge.push(*place);
                *place += 1;
            }
        }
        let mut first = Vec::with_capacity(states + 1);
        let mut labels = Vec::new();
        // The latest position of each label. It belongs to the current state if it is not below
        // that state's first position.
        let mut latest = vec![None; graph.labels().len()];
        let mut start = 0;
        for (state, &end) in (0..graph.states()).zip(&ends) {
            let own = labels.len() as u32;
            first.push(own);
            if state == graph.start() {
                labels.push(graph.labels().len() as u32);
            }
            for [_, label] in &mut incoming[start..end as usize] {
                let known = latest[*label as usize].filter(|&position| position >= own);
                let position = known.unwrap_or_else(|| {
                    labels.push(*label);
                    labels.len() as u32 - 1
                });
                latest[*label as usize] = Some(position);
                *label = position;
            }
            start = end as usize;
        }
        first.push(labels.len() as u32);
        for place in &mut of_edge {
            *place = incoming[*place as usize][1];
        }
        let pairs = || {
            incoming
                .iter()
                .map(|&[source, position]| (position, source))
        };
        Self {
            graph,
            init: first[graph.start() as usize] as usize,
            sources: GroupedLists::group(labels.len(), pairs),
            first,
            of_edge,
            labels,
        }
    }

    pub fn none(&self) -> Set {
        Set::with_capacity(self.labels.len())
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
        let mut wanted = vec![false; self.graph.labels().len() + 1];
        labels.iter().for_each(|&it| wanted[it as usize] = true);
        let add = |block: usize, &label: &u32| block << 1 | usize::from(wanted[label as usize]);
        let chunks = self.labels.chunks(usize::BITS as usize);
        let blocks = chunks.map(|chunk| chunk.iter().rev().fold(0, add));
        Set::with_capacity_and_blocks(self.labels.len(), blocks)
    }

    pub fn with_state(&self, mut test: impl FnMut(u32) -> bool) -> Set {
        let mut set = self.none();
        for state in (0..self.graph.states()).filter(|&state| test(state)) {
            set.insert_range(self.at(state));
        }
        set
    }
}
