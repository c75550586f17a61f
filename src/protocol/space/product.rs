//! Computes the moves of a state that starts with a `par` from the moves of its parts.
//!
//! Such a protocol has far more transitions than states, and far more states than parts. So each
//! part is derived only once, and each state's term is built only once. After that the state is
//! found by its fingerprint, the sum of a random 128-bit key for each part. A move subtracts one
//! key and adds another, without looking at the other parts.
//!
//! The keys are random and there are at most 2³² states. So for any protocol, the chance that two
//! states share a fingerprint is below 2⁻⁶⁰.

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::StateId;
use super::successors::{successors, with_head_opened};
use crate::protocol::action::Move;
use crate::protocol::request::Lazy;
use crate::protocol::store::Store;
use crate::protocol::term::{Flags, Node, Term};
use crate::protocol::walk;

#[derive(Default)]
pub struct Products {
    parts: FxHashMap<Term, Arc<Part>>,
    states: FxHashMap<u128, StateId>,
    keys: RandomState,
    /// An evicted term's id is used again, so whatever is remembered here is pinned.
    pinned: Vec<Term>,
}

struct Part {
    key: u128,
    /// Each move, with what it leaves of the part and the key of that.
    moves: Vec<(Move, Term, u128)>,
}

impl Products {
    /// The parts of the `par` that a state starts with, and what follows it.
    pub fn split(store: &Store, state: Term) -> Option<(Box<[Term]>, Term)> {
        let (head, tail) = store.uncons(state);
        match store.node(head) {
            Node::Par(parts) => Some((parts.clone(), tail)),
            _ => None,
        }
    }

    /// A state with its parts' calls opened. If a call and its body were two states of a part, a
    /// `par` of n loops would have 3ⁿ states and not 2ⁿ.
    pub fn opened(store: &mut Store, state: Term) -> Lazy<Term> {
        let calls = store.has(store.uncons(state).0, Flags::OPAQUE);
        let Some((mut parts, tail)) = calls.then(|| Self::split(store, state)).flatten() else {
            return Ok(state);
        };
        walk::run(store, |walk| {
            walk.each(parts.len(), |walk, index| {
                parts[index] = with_head_opened(walk, parts[index])?;
                Ok(())
            })
        })?;
        let head = store.par(&parts);
        Ok(store.cat(head, tail))
    }

    /// The moves that the parts make. `number` gives an id to a state that is met for the first
    /// time.
    pub fn moves(
        &mut self,
        store: &mut Store,
        (terms, tail): (&mut [Term], Term),
        mut number: impl FnMut(&mut Store, Term) -> Lazy<StateId>,
    ) -> Lazy<Vec<(Move, StateId)>> {
        store.work += terms.len();
        let mut parts = Vec::with_capacity(terms.len());
        for &term in &*terms {
            parts.push(self.part(store, term)?);
        }
        let add = |sum: u128, part: &Arc<Part>| sum.wrapping_add(part.key);
        // The tail needs no pin: it is part of a state, which the space has pinned.
        let whole = parts.iter().fold(self.key(tail, true), add);
        let mut moves = Vec::with_capacity(parts.len());
        for (index, part) in parts.iter().enumerate() {
            for &(step, to, key) in &part.moves {
                let key = whole.wrapping_sub(part.key).wrapping_add(key);
                let state = if let Some(&state) = self.states.get(&key) {
                    state
                } else {
                    store.work += terms.len();
                    let head = store.par_with(terms, index, to);
                    let target = store.cat(head, tail);
                    let state = number(store, target)?;
                    self.states.insert(key, state);
                    state
                };
                moves.push((step, state));
            }
        }
        Ok(moves)
    }

    pub fn release(&mut self, store: &mut Store) {
        self.pinned.drain(..).for_each(|term| store.unpin(term));
    }

    fn part(&mut self, store: &mut Store, term: Term) -> Lazy<Arc<Part>> {
        if let Some(part) = self.parts.get(&term) {
            return Ok(part.clone());
        }
        let found = walk::run(store, |walk| successors(walk, term))?;
        for term in found.iter().map(|&(_, to)| to).chain([term]) {
            store.pin(term);
            self.pinned.push(term);
        }
        found.iter().for_each(|&(step, _)| store.keep_sort_of(step));
        let keyed = |&(step, to): &(Move, Term)| (step, to, self.key(to, false));
        let part = Arc::new(Part {
            key: self.key(term, false),
            moves: found.iter().map(keyed).collect(),
        });
        self.parts.insert(term, part.clone());
        Ok(part)
    }

    fn key(&self, term: Term, is_tail: bool) -> u128 {
        let [high, low] = [0u8, 1].map(|half| self.keys.hash_one((term, is_tail, half)));
        u128::from(high) << 64 | u128::from(low)
    }
}
