//! Tells whether a fault depends on how unknown values turn out.
//!
//! It does not if the scheduler can steer a run to the fault however each choice comes out,
//! provided that a loop which a choice can end does end. This is *almost-sure reachability*.

use fixedbitset::FixedBitSet;

use super::Search;
use super::store::Node;

/// Each round rules more states out. Past this many, the fault is taken to depend on a choice.
const MAX_ROUNDS: usize = 32;

/// For each node, the edges that lead to it: their source, and whether each is a choice.
pub struct Sources(Vec<Vec<(Node, bool)>>);

impl Search {
    pub fn sources(&self) -> Sources {
        let mut sources = vec![Vec::new(); self.store.len()];
        for node in 0..self.store.len() as Node {
            for edge in (0..).map_while(|i| self.edges.get(node, i)) {
                sources[edge.target() as usize].push((node, edge.is_choice()));
            }
        }
        Sources(sources)
    }
}

impl Sources {
    /// True if a run can be steered from the root to one of these nodes, whatever is chosen.
    pub fn can_force(&self, targets: &[Node]) -> bool {
        let empty = FixedBitSet::with_capacity(self.0.len());
        // A choice is risky if one of its outcomes is lost.
        let (mut lost, mut risky) = (empty.clone(), empty.clone());
        for _ in 0..MAX_ROUNDS {
            let (mut reaching, mut pending) = (empty.clone(), targets.to_vec());
            while let Some(node) = pending.pop() {
                if !reaching.put(node as usize) {
                    let is_safe = |&&(from, chooses): &&(Node, bool)| {
                        let from = from as usize;
                        !(lost.contains(from) || (chooses && risky.contains(from)))
                    };
                    pending.extend(self.0[node as usize].iter().filter(is_safe).map(|it| it.0));
                }
            }
            let newly_lost: Vec<_> = reaching.zeroes().filter(|&node| !lost.put(node)).collect();
            if newly_lost.is_empty() || !reaching.contains(0) {
                return reaching.contains(0);
            }
            let choices = newly_lost
                .iter()
                .flat_map(|&node| &self.0[node])
                .filter(|it| it.1);
            risky.extend(choices.map(|&(from, _)| from as usize));
        }
        false
    }
}
