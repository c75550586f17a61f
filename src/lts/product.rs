//! Tracks the states that start with a `par` as lists of parts, while a machine is built.
//!
//! A `par` of 20 loops has a million states but only 40 parts. So each part's moves are computed
//! once, and the protocol never builds a term for a combination of them.
//!
//! A state is found by its fingerprint, the sum of a random key for each part. There are at most
//! 10⁸ states and 96 bits are kept, so the chance that two share a fingerprint is below 10⁻¹².

use std::hash::{BuildHasher, RandomState};

use hashbrown::HashTable;
use rustc_hash::FxHashMap;

use crate::protocol::{Lazy, Leftover, Move, StateId, StateSpace};

type Fingerprint = u128;

/// A state that is some parts side by side, and then a tail.
pub struct Product {
    /// Positions in [`Products::parts`].
    parts: Vec<u32>,
    tail: StateId,
    pub fingerprint: Fingerprint,
}

/// One move of the part at one place in a product.
#[derive(Clone, Copy)]
pub struct Change {
    place: usize,
    leftover: Leftover,
    /// The fingerprint of the state that it leads to.
    pub fingerprint: Fingerprint,
}

/// A state in one of its two forms.
pub enum State {
    Whole(StateId),
    Product(Product),
}

struct Part {
    state: StateId,
    key: Fingerprint,
    /// This is `None` until a state with the part is expanded.
    behaviour: Option<Behaviour>,
}

struct Behaviour {
    may_stop: bool,
    /// Each move, with what it adds to a fingerprint.
    moves: Vec<(Move, Leftover, Fingerprint)>,
}

#[derive(Default)]
pub struct Products {
    parts: Vec<Part>,
    positions: FxHashMap<StateId, u32>,
    /// The low 96 bits of each fingerprint, and in the other 32 the state's number in the graph.
    numbers: HashTable<u128>,
    keys: RandomState,
    /// How many parts have been visited.
    pub work: usize,
}

const KEPT_BITS: u32 = 96;

impl Products {
    pub fn product(&mut self, parts: &[StateId], tail: StateId) -> Product {
        let parts: Vec<u32> = parts.iter().map(|&part| self.position(part)).collect();
        let keys = parts.iter().map(|&part| self.parts[part as usize].key);
        Product {
            fingerprint: keys.fold(self.key(tail, true), u128::wrapping_add),
            parts,
            tail,
        }
    }

    /// The number in the graph of the state with this fingerprint, if it has one yet.
    #[inline]
    pub fn number(&self, fingerprint: Fingerprint) -> Option<u32> {
        let matches = |entry: &u128| (entry ^ fingerprint).trailing_zeros() >= KEPT_BITS;
        let entry = self.numbers.find(fingerprint as u64, matches)?;
        Some((entry >> KEPT_BITS) as u32)
    }

    pub fn set_number(&mut self, fingerprint: Fingerprint, number: u32) {
        let entry = fingerprint % (1 << KEPT_BITS) + (u128::from(number) << KEPT_BITS);
        self.numbers
            .insert_unique(entry as u64, entry, |&entry| entry as u64);
    }

    /// Adds the moves of a product's parts to `changes`. Returns the tail if it may start here.
    pub fn moves(
        &mut self,
        space: &mut StateSpace,
        product: &Product,
        changes: &mut Vec<(Move, Change)>,
    ) -> Lazy<Option<StateId>> {
        let mut may_stop = true;
        for (place, &part) in product.parts.iter().enumerate() {
            let behaviour = self.behaviour(space, part as usize)?;
            may_stop &= behaviour.may_stop;
            for &(step, leftover, added) in &behaviour.moves {
                let change = Change {
                    place,
                    leftover,
                    fingerprint: product.fingerprint.wrapping_add(added),
                };
                changes.push((step, change));
            }
        }
        self.work += product.parts.len();
        Ok(may_stop.then_some(product.tail))
    }

    /// The state that a change leads to.
    pub fn after(
        &mut self,
        space: &mut StateSpace,
        product: &Product,
        change: Change,
    ) -> Lazy<State> {
        self.work += product.parts.len();
        let mut parts = product.parts.clone();
        match change.leftover {
            Leftover::Nothing => drop(parts.remove(change.place)),
            Leftover::Plain(to) | Leftover::Other(to) => parts[change.place] = self.position(to),
        }
        if parts.len() < 2 || matches!(change.leftover, Leftover::Other(_)) {
            let states = parts.iter().map(|&part| self.parts[part as usize].state);
            return space.join(states, product.tail).map(State::Whole);
        }
        Ok(State::Product(Product {
            parts,
            tail: product.tail,
            fingerprint: change.fingerprint,
        }))
    }

    fn behaviour(&mut self, space: &mut StateSpace, part: usize) -> Lazy<&Behaviour> {
        if self.parts[part].behaviour.is_none() {
            let Part { state, key, .. } = self.parts[part];
            let may_stop = space.accepting(state)?;
            let keyed = |(step, leftover)| {
                let new_key = match leftover {
                    Leftover::Nothing => 0,
                    Leftover::Plain(to) | Leftover::Other(to) => self.key(to, false),
                };
                (step, leftover, new_key.wrapping_sub(key))
            };
            let moves = space.moves_of_part(state)?.into_iter().map(keyed).collect();
            self.parts[part].behaviour = Some(Behaviour { may_stop, moves });
        }
        Ok(self.parts[part].behaviour.as_ref().expect("it was set"))
    }

    fn position(&mut self, state: StateId) -> u32 {
        if let Some(&position) = self.positions.get(&state) {
            return position;
        }
        let position = self.parts.len() as u32;
        self.parts.push(Part {
            state,
            key: self.key(state, false),
            behaviour: None,
        });
        self.positions.insert(state, position);
        position
    }

    fn key(&self, state: StateId, is_tail: bool) -> Fingerprint {
        let [high, low] = [0u8, 1].map(|half| self.keys.hash_one((state, is_tail, half)));
        u128::from(high) << 64 | u128::from(low)
    }
}
