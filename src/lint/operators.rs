//! The temporal operators, as functions from sets of positions to sets of positions.
//!
//! Each takes time in proportion to the size of the machine.

use super::positions::{Positions, Set};

impl Positions<'_> {
    /// The positions that have a successor in `set`.
    pub fn next(&self, set: &Set) -> Set {
        self.with_state(|state| self.leaving(state).any(|(_, p)| set[p]))
    }

    /// The positions that have a predecessor in `set`.
    pub fn previous(&self, set: &Set) -> Set {
        let mut result = self.none();
        for state in self.states_in(set) {
            result.extend(self.leaving(state).map(|(_, p)| p));
        }
        result
    }

    /// The positions from which some run stays in `hold` until it reaches `goal`.
    pub fn until(&self, hold: &Set, goal: &Set) -> Set {
        let mut result = goal.clone();
        let mut seen = vec![false; self.graph.states() as usize];
        let mut pending = Vec::new();
        let mut reach = |position: usize, pending: &mut Vec<u32>| {
            let sources = self.sources(position).iter();
            pending.extend(sources.filter(|&&s| !std::mem::replace(&mut seen[s as usize], true)));
        };
        goal.ones().for_each(|p| reach(p, &mut pending));
        let mut next = 0;
        while let Some(&state) = pending.get(next) {
            next += 1;
            for position in self.at(state) {
                if hold[position] && !result.put(position) {
                    reach(position, &mut pending);
                }
            }
        }
        result
    }

    /// The positions that some run reaches from `origin` while it stays in `hold`.
    pub fn since(&self, hold: &Set, origin: &Set) -> Set {
        let mut result = origin.clone();
        let mut pending: Vec<u32> = self.states_in(origin).collect();
        let mut seen = vec![false; self.graph.states() as usize];
        pending.iter().for_each(|&s| seen[s as usize] = true);
        let mut next = 0;
        while let Some(&state) = pending.get(next) {
            next += 1;
            for (edge, position) in self.leaving(state).filter(|&(_, p)| hold[p]) {
                result.insert(position);
                if !std::mem::replace(&mut seen[edge.to as usize], true) {
                    pending.push(edge.to);
                }
            }
        }
        result
    }

    /// The positions from which some infinite run stays in `hold`.
    pub fn forever(&self, hold: &Set) -> Set {
        let mut result = hold.clone();
        let states = 0..self.graph.states();
        let count = |state| self.leaving(state).filter(|&(_, p)| hold[p]).count() as u32;
        let mut ways_on: Vec<u32> = states.clone().map(count).collect();
        let mut dead: Vec<u32> = states.filter(|&s| ways_on[s as usize] == 0).collect();
        let mut next = 0;
        while let Some(&state) = dead.get(next) {
            next += 1;
            for position in self.at(state).filter(|&p| hold[p]) {
                result.remove(position);
                for &source in self.sources(position) {
                    ways_on[source as usize] -= 1;
                    if ways_on[source as usize] == 0 {
                        dead.push(source);
                    }
                }
            }
        }
        result
    }

    fn states_in(&self, set: &Set) -> impl Iterator<Item = u32> {
        (0..self.graph.states()).filter(|&state| set.contains_any_in_range(self.at(state)))
    }
}
