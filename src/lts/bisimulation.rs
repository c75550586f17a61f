//! Strong bisimilarity by partition refinement, with labels compared as text.
//!
//! A block is split by its states' signatures, and only the states with a successor that changed
//! block are looked at again. The largest part keeps the block's number, so a state changes block
//! at most log n times, and a long chain costs no more than its length.

use std::collections::VecDeque;
use std::ops::Range;

use rustc_hash::FxHashMap;

use super::{Draft, Edge, Graph, Limits, Table, determinise};
use crate::Result;

/// Whether the machines are strongly bisimilar. Where they may stop does not count.
pub fn bisimilar(a: &Graph, b: &Graph) -> bool {
    let blocks = Union::of(&[a, b], false).blocks();
    blocks[a.start() as usize] == blocks[(a.states() + b.start()) as usize]
}

/// A state of `whole` that behaves as the start of `part` does, stopping included.
pub fn twin(whole: &Graph, part: &Graph) -> Option<u32> {
    let blocks = Union::of(&[whole, part], true).blocks();
    let wanted = blocks[(whole.states() + part.start()) as usize];
    (0..whole.states()).find(|&state| blocks[state as usize] == wanted)
}

/// The least deterministic machine with the same runs and the same places to stop. Its states are
/// numbered breadth first in the order of their labels, so equal protocols give equal machines.
pub fn minimise(graph: &Graph, limits: Limits) -> Result<Graph> {
    let graph = determinise(graph, limits)?;
    let blocks = Union::of(&[&graph], true).blocks();
    let mut draft = Draft::new(limits);
    let mut sorted: Vec<u32> = (0..graph.labels().len() as u32).collect();
    sorted.sort_unstable_by_key(|&label| graph.label(label));
    let mut renamed = vec![0; sorted.len()];
    for label in sorted {
        renamed[label as usize] = draft.label(graph.label(label));
    }

    let mut numbers = vec![None; blocks.len()];
    numbers[blocks[graph.start() as usize] as usize] = Some(0);
    let mut representatives = vec![graph.start()];
    let mut edges = Vec::new();
    while let Some(&state) = representatives.get(draft.states()) {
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
        draft.push(graph.accepting(state), &mut edges)?;
    }
    Ok(draft.finish())
}

/// Machines side by side: each one's states are numbered after those of the one before.
struct Union<'a> {
    parts: Vec<Part<'a>>,
    states: u32,
    stopping_counts: bool,
}

struct Part<'a> {
    graph: &'a Graph,
    first_state: u32,
    renamed: Vec<u32>,
}

impl<'a> Union<'a> {
    fn of(graphs: &[&'a Graph], stopping_counts: bool) -> Self {
        let mut texts = Draft::new(Limits::MOST);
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
            stopping_counts,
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
        let stops = self.stopping_counts && part.graph.accepting(state - part.first_state);
        (stops, moves)
    }

    /// For each state a number that it shares with just the states bisimilar to it.
    fn blocks(&self) -> Vec<u32> {
        let predecessors = Table::group(self.states as usize, || {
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

/// Each block is a stretch of `order` that starts with its marked states.
struct Partition {
    order: Vec<u32>,
    place: Vec<u32>,
    block_of: Vec<u32>,
    blocks: Vec<Block>,
    /// The blocks with marked states.
    queue: VecDeque<u32>,
}

struct Block {
    stretch: Range<usize>,
    marked: usize,
}

impl Partition {
    fn new(states: u32) -> Self {
        let all = Block {
            stretch: 0..states as usize,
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
        let first_unmarked = block.stretch.start + block.marked;
        if place < first_unmarked || block.stretch.len() == 1 {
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

    /// Splits a block and gives the states that left it. The unmarked ones stay together: they
    /// still agree with each other, and each marked one has a successor in a newer block.
    fn split<S: Eq + std::hash::Hash>(
        &mut self,
        id: u32,
        signature: impl Fn(u32, &[u32]) -> S,
    ) -> Vec<u32> {
        let block = &mut self.blocks[id as usize];
        let Range { start, end } = block.stretch;
        let first_unmarked = start + std::mem::take(&mut block.marked);
        let mut groups = FxHashMap::default();
        let mut grouped = Vec::new();
        for &state in &self.order[start..first_unmarked] {
            let next = groups.len();
            let group = groups.entry(signature(state, &self.block_of));
            grouped.push((*group.or_insert(next), state));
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
        self.blocks[id as usize].stretch = parts.swap_remove(largest.unwrap_or(0));
        let mut moved = Vec::new();
        for stretch in parts {
            for &state in &self.order[stretch.clone()] {
                self.block_of[state as usize] = self.blocks.len() as u32;
                moved.push(state);
            }
            self.blocks.push(Block { stretch, marked: 0 });
        }
        moved
    }
}
