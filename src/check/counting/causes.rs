//! Rules out transitions that fire with no cause.
//!
//! The state equation lets a loop turn though no process has entered it, since a turn leaves every
//! count of processes as it was. So for a set of places that start empty, we add that either
//! nothing is taken from them, or something has entered from outside. There are too many such sets.
//! Those of the loops come first, and any other is added once a solution needs it.

use std::collections::{BTreeMap, BTreeSet};

use fixedbitset::FixedBitSet;
use indexmap::IndexSet;

use super::net::{Net, PlaceId};
use crate::check::arithmetic::{Solver, Sum, Variable};

pub struct Causes<'a> {
    net: &'a Net<'a>,
    /// How often each transition has fired.
    fired: Vec<Variable>,
    /// For each place, the transitions that add to it, and those that need something in it.
    producers: Vec<Vec<usize>>,
    pub consumers: Vec<Vec<usize>>,
}

impl<'a> Causes<'a> {
    pub fn new(net: &'a Net<'a>, fired: Vec<Variable>) -> Self {
        let mut producers = vec![Vec::new(); net.places.len()];
        let mut consumers = producers.clone();
        for (index, transition) in net.transitions.iter().enumerate() {
            transition
                .inputs()
                .for_each(|place| consumers[place as usize].push(index));
            transition
                .outputs()
                .for_each(|place| producers[place as usize].push(index));
        }
        Self {
            net,
            fired,
            producers,
            consumers,
        }
    }

    pub fn add_loops(&self, solver: &mut Solver) {
        let numbers = self.net.loops(|_| true);
        let mut loops = BTreeMap::<PlaceId, IndexSet<PlaceId>>::new();
        for transition in &self.net.transitions {
            if let Some(((from, _), next)) = transition.mover.zip(transition.next) {
                if numbers[from as usize] == numbers[next as usize] {
                    loops
                        .entry(numbers[from as usize])
                        .or_default()
                        .insert(from);
                }
            }
        }
        for (position, places) in loops {
            if !self.net.start.iter().any(|it| places.contains(it)) {
                solver.focus = position;
                self.require_entry(solver, &places);
            }
        }
    }

    fn require_entry(&self, solver: &mut Solver, places: &IndexSet<PlaceId>) {
        let among = |lists: &[Vec<usize>]| -> BTreeSet<usize> {
            places
                .iter()
                .flat_map(|&place| &lists[place as usize])
                .copied()
                .collect()
        };
        let inside = among(&self.consumers);
        let entering = &among(&self.producers) - &inside;
        let times =
            |indices: BTreeSet<usize>| Sum::of(indices.into_iter().map(|it| self.fired[it]));
        let cases = [solver.none(times(inside)), solver.some(times(entering))];
        solver.require_any(cases.map(|bound| vec![bound]).into());
    }

    /// Adds a constraint that the solver's values break, if some transition in them has no cause.
    pub fn refine(&self, solver: &mut Solver) -> bool {
        solver.charge(4 * self.fired.len());
        let fires = |index: usize| solver.is_positive(self.fired[index]);
        let reached = self.reached(&fires);
        let lacking = |index: usize| {
            let mut inputs = self.net.transitions[index].inputs();
            inputs.find(|&place| !reached.contains(place as usize))
        };
        let uncaused = (0..self.fired.len())
            .filter(|&it| fires(it))
            .filter_map(lacking);
        let Some(nearest) = uncaused.min_by_key(|place| place.abs_diff(solver.focus)) else {
            return false;
        };
        // Every transition that fires into these places needs one of them too.
        let behind = |start: PlaceId| {
            let (mut places, mut next) = (IndexSet::from([start]), 0);
            while let Some(&place) = places.get_index(next) {
                let producers = self.producers[place as usize].iter().copied();
                places.extend(producers.filter(|&it| fires(it)).filter_map(lacking));
                next += 1;
            }
            places
        };
        // The last that is found lies furthest back, and starting from there gives a smaller set.
        let places = behind(*behind(nearest).last().expect("it has its start"));
        self.require_entry(solver, &places);
        true
    }

    /// The places that the firing transitions can fill from the start, in any order.
    fn reached(&self, fires: &impl Fn(usize) -> bool) -> FixedBitSet {
        let mut reached = FixedBitSet::with_capacity(self.net.places.len());
        let mut pending = self.net.start.to_vec();
        while let Some(place) = pending.pop() {
            if reached.put(place as usize) {
                continue;
            }
            for &index in self.consumers[place as usize]
                .iter()
                .filter(|&&it| fires(it))
            {
                let transition = &self.net.transitions[index];
                if transition.inputs().all(|it| reached.contains(it as usize)) {
                    pending.extend(transition.outputs());
                }
            }
        }
        reached
    }
}
