//! Finds the states that behave alike, in order to compare and minimise machines.
//!
//! Two states are *bisimilar* if each can match every transition of the other, and the states that
//! they reach are bisimilar again. Labels are compared as text.
//!
//! The method is partition refinement. All states start in one block. A state's *signature* lists
//! its labels, each with the block that it leads to, and a block is split until its states have
//! equal signatures. Only states with a successor that changed block are examined again. The
//! largest part of a split keeps the block's number, so a state changes block at most log n times.

use std::collections::VecDeque;
use std::ops::Range;

use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;

use super::{Edge, Graph, GraphWriter, GroupedLists, Limits, determinise};
use crate::Result;

/// Whether the machines are strongly bisimilar. This ignores which states accept.
pub fn bisimilar(a: &Graph, b: &Graph) -> bool {
    let blocks = DisjointUnion::of(&[a, b], false).blocks();
    blocks[a.start() as usize] == blocks[(a.states() + b.start()) as usize]
}

/// Finds a state of `whole` that is bisimilar to the start of `part`, and accepts where it does.
pub fn find_bisimilar_state(whole: &Graph, part: &Graph) -> Option<u32> {
    let blocks = DisjointUnion::of(&[whole, part], true).blocks();
    let wanted = blocks[(whole.states() + part.start()) as usize];
    (0..whole.states()).find(|&state| blocks[state as usize] == wanted)
}

/// The smallest deterministic machine with the same runs and the same places to stop. States are
/// numbered breadth first in the order of their labels, so equal protocols give equal machines.
pub fn minimise(graph: &Graph, limits: Limits) -> Result<Graph> {
    let graph = determinise(graph, limits)?;
    let blocks = DisjointUnion::of(&[&graph], true).blocks();
    let mut writer = GraphWriter::new(limits);
    let mut sorted: Vec<u32> = (0..graph.labels().len() as u32).collect();
    sorted.sort_unstable_by_key(|&label| graph.label(label));
    let mut renamed = vec![0; sorted.len()];
    for label in sorted {
        renamed[label as usize] = writer.label(graph.label(label));
    }

    let mut numbers = vec![None; blocks.len()];
    numbers[blocks[graph.start() as usize] as usize] = Some(0);
    let mut representatives = vec![graph.start()];
    let mut edges = Vec::new();
    while let Some(&state) = representatives.get(writer.states()) {
        edges.extend(graph.edges(state).iter().map(|edge| Edge {
            label: renamed[edge.label as usize],
            to: edge.to,
        }));
        edges.sort_unstable();
        for edge in &mut edges {
            edge.to = *numbers[blocks[edge.to as usize] as usize].get_or_insert_with(|| {
                representatives.push(edge.to);
                representatives.len() as u32 - 1
            });
        }
        writer.push(graph.accepting(state), &mut edges)?;
    }
    Ok(writer.finish())
}

/// Several machines seen as one. Each machine's states are numbered after the previous one's.
struct DisjointUnion<'a> {
    parts: Vec<Part<'a>>,
    states: u32,
    compares_acceptance: bool,
}

struct Part<'a> {
    graph: &'a Graph,
    first_state: u32,
    /// For each label of this machine, the id that all machines share for its text.
    renamed: Vec<u32>,
}

impl<'a> DisjointUnion<'a> {
    fn of(graphs: &[&'a Graph], compares_acceptance: bool) -> Self {
        let mut texts = GraphWriter::new(Limits::MAX);
        let (mut parts, mut states) = (Vec::new(), 0);
        for &graph in graphs {
            parts.push(Part {
                graph,
                first_state: states,
                renamed: graph.labels().iter().map(|l| texts.label(l)).collect(),
            });
            states += graph.states();
        }
        Self {
            parts,
            states,
            compares_acceptance,
        }
    }

    fn part(&self, state: u32) -> &Part<'a> {
        &self.parts[self.parts.partition_point(|part| part.first_state <= state) - 1]
    }

    fn edges(&self, state: u32) -> impl Iterator<Item = Edge> {
        let part = self.part(state);
        let edges = part.graph.edges(state - part.first_state);
        edges.iter().map(|edge| Edge {
            label: part.renamed[edge.label as usize],
            to: part.first_state + edge.to,
        })
    }

    fn signature(&self, state: u32, block_of: &[u32]) -> (bool, Vec<(u32, u32)>) {
        let edges = self.edges(state);
        let mut moves: Vec<_> = edges.map(|e| (e.label, block_of[e.to as usize])).collect();
        moves.sort_unstable();
        moves.dedup();
        let part = self.part(state);
        let stops = self.compares_acceptance && part.graph.accepting(state - part.first_state);
        (stops, moves)
    }

    /// The block of each state. Two states share a block exactly if they are bisimilar.
    fn blocks(&self) -> Vec<u32> {
        let predecessors = GroupedLists::group(self.states as usize, || {
            (0..self.states).flat_map(|from| self.edges(from).map(move |edge| (edge.to, from)))
        });
        let mut partition = Partition::new(self.states);
        while let Some(block) = partition.queue.pop_front() {
            for moved in partition.split(block, |state, blocks| self.signature(state, blocks)) {
                for &state in predecessors.get(moved as usize) {
                    partition.mark(state);
                }
            }
        }
        partition.block_of
    }
}

/// The states, divided into blocks. A block is a range of `order`. Its *marked* states, whose
/// signatures may have changed, come first.
struct Partition {
    order: Vec<u32>,
    /// The position of each state in `order`.
    place: Vec<u32>,
    block_of: Vec<u32>,
    blocks: Vec<Block>,
    /// The blocks with marked states.
    queue: VecDeque<u32>,
}

struct Block {
    range: Range<usize>,
    marked: usize,
}

impl Partition {
    fn new(states: u32) -> Self {
        let all = Block {
            range: 0..states as usize,
            marked: states as usize,
        };
        Self {
            order: (0..states).collect(),
            place: (0..states).collect(),
            block_of: vec![0; states as usize],
            blocks: vec![all],
            queue: VecDeque::from([0]),
        }
    }

    fn mark(&mut self, state: u32) {
        let id = self.block_of[state as usize];
        let block = &mut self.blocks[id as usize];
        let place = self.place[state as usize] as usize;
        let first_unmarked = block.range.start + block.marked;
        if place < first_unmarked || block.range.len() == 1 {
            return;
        }
        if block.marked == 0 {
            self.queue.push_back(id);
        }
        block.marked += 1;
        self.order.swap(place, first_unmarked);
        self.place[self.order[place] as usize] = place as u32;
        self.place[state as usize] = first_unmarked as u32;
    }

    /// Splits a block by signature, and returns the states that left it. The unmarked states stay
    /// together. They still agree with each other, and they differ from every marked state, which
    /// has a successor in a newer block.
    fn split<S: Eq + std::hash::Hash>(
        &mut self,
        id: u32,
        signature: impl Fn(u32, &[u32]) -> S,
    ) -> Vec<u32> {
        let block = &mut self.blocks[id as usize];
        let Range { start, end } = block.range;
        let first_unmarked = start + std::mem::take(&mut block.marked);
        let mut groups = IndexSet::with_hasher(FxBuildHasher);
        let mut grouped = Vec::new();
        for &state in &self.order[start..first_unmarked] {
            let (group, _) = groups.insert_full(signature(state, &self.block_of));
            grouped.push((group, state));
        }
        grouped.sort_unstable();

        let mut parts = Vec::new();
        let mut place = start;
        for group in grouped.chunk_by(|a, b| a.0 == b.0) {
            parts.push(place..place + group.len());
            for &(_, state) in group {
                self.order[place] = state;
                self.place[state as usize] = place as u32;
                place += 1;
            }
        }
        parts.extend((first_unmarked < end).then_some(first_unmarked..end));

        let largest = (0..parts.len()).max_by_key(|&part| parts[part].len());
        self.blocks[id as usize].range = parts.swap_remove(largest.unwrap_or(0));
        let mut moved = Vec::new();
        for range in parts {
            for &state in &self.order[range.clone()] {
                self.block_of[state as usize] = self.blocks.len() as u32;
                moved.push(state);
            }
            self.blocks.push(Block { range, marked: 0 });
        }
        moved
    }
}
