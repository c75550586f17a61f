//! The temporal operators, as functions on sets of positions. Each takes one pass over the machine.

use super::positions::{Positions, Set};

impl Positions<'_> {
    /// Where some next position is in `set`.
    pub fn next(&self, set: &Set) -> Set {
        self.with_state(|state| self.leaving(state).any(|(_, p)| set[p]))
    }

    /// Where some previous position is in `set`.
    pub fn previous(&self, set: &Set) -> Set {
        let mut result = self.none();
        for state in self.states_in(set) {
            result.extend(self.leaving(state).map(|(_, p)| p));
        }
        result
    }

    /// Where some run stays in `hold` until it is in `goal`.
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

    /// Where some route has stayed in `hold` since it was in `origin`.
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

    /// Where some infinite run stays in `hold`.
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

    /// Where the last action can change places with one before it and lead to the same state.
    pub fn commuting(&self) -> Set {
        let graph = self.graph;
        let mut result = self.none();
        // For each label, the last state that had it and the first of that state's edges with it.
        let mut first_with = vec![(u32::MAX, 0); graph.labels().len()];
        // What is still to be read of each successor's edges. Labels are asked for in order.
        let mut unread = Vec::new();
        for state in 0..graph.states() {
            let edges = graph.edges(state);
            for (index, edge) in edges.iter().enumerate().rev() {
                first_with[edge.label as usize] = (state, index);
            }
            unread.clear();
            unread.extend(edges.iter().map(|edge| graph.edges(edge.to)));
            for earlier in edges {
                for (later, position) in self.leaving(earlier.to) {
                    let (owner, first) = first_with[later.label as usize];
                    if owner != state || result[position] {
                        continue;
                    }
                    let swapped =
                        (first..edges.len()).take_while(|&i| edges[i].label == later.label);
                    for index in swapped {
                        let rest = &mut unread[index];
                        *rest =
                            &rest[rest.iter().take_while(|e| e.label < earlier.label).count()..];
                        let mut alike = rest.iter().take_while(|e| e.label == earlier.label);
                        if alike.any(|edge| edge.to == later.to) {
                            result.insert(position);
                        }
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
