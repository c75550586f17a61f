//! Examines pairs of consecutive actions, to see whether they can swap.
//!
//! The protocol `a → b; c → d` orders two actions that share no role. No process can enforce that
//! order, since `c` cannot tell when `a` has sent. The `causality` check reports such pairs.
//! `uncaused` finds them, and `commuting` finds where actions can swap, for the `diamond` formula.

use std::ops::ControlFlow;

use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;

use super::positions::{Positions, Set};
use crate::lts::Edge;

/// A state with more edges is mostly a wide choice, in which few of the pairs can happen.
const MAX_SQUARE: usize = 64;

/// Two edges in a row, and the position that they lead to.
#[derive(Clone, Copy)]
struct Pair {
    edges: [Edge; 2],
    position: usize,
}

pub struct ActionPairs<'a> {
    positions: &'a Positions<'a>,
    /// Each label's acting roles, or `None` if any role may act.
    actors: Vec<Option<[usize; 2]>>,
    /// For each label, the last examined state that has it, and that state's first edge with it.
    first_with: Vec<(u32, usize)>,
    /// For each successor, the edges that have not been passed yet. Labels are looked up in
    /// increasing order, so each list is read only once.
    unread: Vec<&'a [Edge]>,
    /// A square with a row and a column for each edge of a state: where the two lead in that order.
    targets: Vec<u32>,
}

impl<'a> ActionPairs<'a> {
    pub fn new(positions: &'a Positions<'a>) -> Self {
        let labels = positions.graph.labels();
        let mut roles = IndexSet::with_hasher(FxBuildHasher);
        let mut id = |role| roles.insert_full(role).0;
        Self {
            positions,
            actors: Vec::from_iter(labels.iter().map(|l| Some(l.actors()?.map(&mut id)))),
            first_with: vec![(u32::MAX, 0); labels.len()],
            unread: Vec::new(),
            targets: Vec::new(),
        }
    }

    /// The positions whose last action can swap with some action before it, and with every action
    /// before it that shares no role with it.
    pub fn commuting(&mut self) -> Set {
        let (mut swapping, mut forced) = (self.positions.none(), self.positions.none());
        for state in 0..self.positions.graph.states() {
            let _ = self.each_pair(state, |pairs, pair| {
                if pairs.swaps(state, pair) {
                    swapping.insert(pair.position);
                } else if !pairs.shares_a_role(pair.edges) {
                    forced.insert(pair.position);
                }
                ControlFlow::Continue(())
            });
        }
        swapping.difference_with(&forced);
        swapping
    }

    /// Finds two actions in a row from this state that share no role, yet cannot swap. The second
    /// must lead to a position in `within`.
    pub fn uncaused(&mut self, state: u32, within: &Set) -> Option<[Edge; 2]> {
        if self.surely_all_swap(state, within) {
            return None;
        }
        let found = self.each_pair(state, |pairs, pair| {
            if within[pair.position]
                && !pairs.shares_a_role(pair.edges)
                && !pairs.swaps(state, pair)
            {
                return ControlFlow::Break(pair);
            }
            ControlFlow::Continue(())
        });
        found.break_value().map(|pair| pair.edges)
    }

    /// A quick test for the usual case, in which [`Self::uncaused`] finds nothing. It says no if
    /// a label leads to several states.
    fn surely_all_swap(&mut self, state: u32, within: &Set) -> bool {
        const NOWHERE: u32 = u32::MAX;
        let graph = self.positions.graph;
        let edges = graph.edges(state);
        let count = edges.len();
        if count > MAX_SQUARE || edges.windows(2).any(|two| two[0].label == two[1].label) {
            return false;
        }
        self.note_labels(state);
        self.targets.clear();
        self.targets.resize(count * count, NOWHERE);
        for (row, &earlier) in edges.iter().enumerate() {
            let mut previous = None;
            for (later, position) in self.positions.leaving(earlier.to) {
                let (owner, column) = self.first_with[later.label as usize];
                if previous.replace(later.label) == Some(later.label) {
                    return false;
                } else if owner == state {
                    self.targets[row * count + column] = later.to;
                } else if within[position] && !self.shares_a_role([earlier, later]) {
                    return false;
                }
            }
        }
        (0..count).all(|row| {
            (0..row).all(|column| {
                self.targets[row * count + column] == self.targets[column * count + row]
                    || self.shares_a_role([edges[row], edges[column]])
            })
        })
    }

    fn note_labels(&mut self, state: u32) {
        for (index, edge) in self.positions.graph.edges(state).iter().enumerate().rev() {
            self.first_with[edge.label as usize] = (state, index);
        }
    }

    fn each_pair(
        &mut self,
        state: u32,
        mut visit: impl FnMut(&mut Self, Pair) -> ControlFlow<Pair>,
    ) -> ControlFlow<Pair> {
        let positions = self.positions;
        let edges = positions.graph.edges(state);
        self.note_labels(state);
        self.unread.clear();
        self.unread
            .extend(edges.iter().map(|edge| positions.graph.edges(edge.to)));
        for &earlier in edges {
            for (later, position) in positions.leaving(earlier.to) {
                let edges = [earlier, later];
                visit(self, Pair { edges, position })?;
            }
        }
        ControlFlow::Continue(())
    }

    fn shares_a_role(&self, edges: [Edge; 2]) -> bool {
        match edges.map(|edge| self.actors[edge.label as usize]) {
            [Some([a, b]), Some([c, d])] => a == c || a == d || b == c || b == d,
            _ => true,
        }
    }

    /// Whether the opposite order leads to the same state. It also counts if that order is missing
    /// only because of the bound on messages in flight.
    #[inline]
    fn swaps(&mut self, state: u32, pair: Pair) -> bool {
        let graph = self.positions.graph;
        let [earlier, later] = pair.edges;
        let (owner, first) = self.first_with[later.label as usize];
        if owner != state {
            return graph.holds_back(state, later.label);
        }
        let edges = graph.edges(state);
        let mut swapped = (first..edges.len()).take_while(|&i| edges[i].label == later.label);
        swapped.any(|index| {
            let rest = &mut self.unread[index];
            *rest = &rest[rest.iter().take_while(|e| e.label < earlier.label).count()..];
            let mut alike = rest.iter().take_while(|e| e.label == earlier.label);
            alike.any(|edge| edge.to == later.to)
        })
    }
}
