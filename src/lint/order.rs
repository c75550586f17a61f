//! Whether two actions in a row have a reason to come in that order.

use std::ops::ControlFlow;

use rustc_hash::FxHashMap;

use super::positions::{Positions, Set};
use crate::lts::Edge;

/// Two edges in a row, and the position that they lead to.
#[derive(Clone, Copy)]
struct Pair {
    edges: [Edge; 2],
    position: usize,
}

pub struct Order<'a> {
    positions: &'a Positions<'a>,
    /// Each label's acting roles, or `None` if any role may act.
    actors: Vec<Option<[usize; 2]>>,
    /// For each label, the last state that had it and the first of that state's edges with it.
    first_with: Vec<(u32, usize)>,
    /// What is still to be read of each successor's edges. Labels are asked for in order.
    unread: Vec<&'a [Edge]>,
}

impl<'a> Order<'a> {
    pub fn new(positions: &'a Positions<'a>) -> Self {
        let labels = positions.graph.labels();
        let mut roles = FxHashMap::default();
        let mut id = |role| {
            let next = roles.len();
            *roles.entry(role).or_insert(next)
        };
        Self {
            positions,
            actors: Vec::from_iter(labels.iter().map(|l| Some(l.actors()?.map(&mut id)))),
            first_with: vec![(u32::MAX, 0); labels.len()],
            unread: Vec::new(),
        }
    }

    /// Where the last action can swap with one before it, and with all that share no role with it.
    pub fn commuting(&mut self) -> Set {
        let (mut swapping, mut forced) = (self.positions.none(), self.positions.none());
        for state in 0..self.positions.graph.states() {
            let _ = self.each_pair(state, |order, pair| {
                if order.swaps(state, pair) {
                    swapping.insert(pair.position);
                } else if !order.shares_a_role(pair) {
                    forced.insert(pair.position);
                }
                ControlFlow::Continue(())
            });
        }
        swapping.difference_with(&forced);
        swapping
    }

    /// Two actions from this state that share no role, yet cannot swap. The later one leads to a
    /// position in `within`.
    pub fn uncaused(&mut self, state: u32, within: &Set) -> Option<[Edge; 2]> {
        let found = self.each_pair(state, |order, pair| {
            if within[pair.position] && !order.shares_a_role(pair) && !order.swaps(state, pair) {
                return ControlFlow::Break(pair);
            }
            ControlFlow::Continue(())
        });
        found.break_value().map(|pair| pair.edges)
    }

    fn each_pair(
        &mut self,
        state: u32,
        mut visit: impl FnMut(&mut Self, Pair) -> ControlFlow<Pair>,
    ) -> ControlFlow<Pair> {
        let positions = self.positions;
        let edges = positions.graph.edges(state);
        for (index, edge) in edges.iter().enumerate().rev() {
            self.first_with[edge.label as usize] = (state, index);
        }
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

    fn shares_a_role(&self, pair: Pair) -> bool {
        match pair.edges.map(|edge| self.actors[edge.label as usize]) {
            [Some([a, b]), Some([c, d])] => a == c || a == d || b == c || b == d,
            _ => true,
        }
    }

    /// Whether the other order leads to the same state, or is missing only for want of room.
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
