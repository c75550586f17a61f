//! Takes apart a state that starts with a `par`, and puts one together again.
//!
//! A caller that tracks the parts itself need not build a term for every combination of them. Each
//! part has a [`StateId`], as a whole state does.

use super::product::Products;
use super::successors::{successors, with_head_opened};
use super::{StateId, StateSpace, forget};
use crate::Result;
use crate::protocol::action::Move;
use crate::protocol::request::Lazy;
use crate::protocol::store::{Store, Terms};
use crate::protocol::term::{Flags, Node, Term};
use crate::protocol::walk;

/// What a move leaves of one part.
#[derive(Clone, Copy)]
pub enum Leftover {
    Nothing,
    /// A part that simply takes the place of the old one.
    Plain(StateId),
    /// One that may change the shape of the `par`, so only [`StateSpace::join`] knows the result.
    Other(StateId),
}

fn is_plain(store: &Store, part: Term) -> bool {
    !store.has(part, Flags::HAS_CAUSAL)
        && !matches!(store.node(part), Node::Par(_))
        && !matches!(store.node(store.uncons(part).0), Node::Call { .. })
}

impl StateSpace {
    /// The plain parts of the `par` that a state starts with, and what follows it.
    pub fn split(&mut self, state: StateId) -> Result<Option<(Vec<StateId>, StateId)>> {
        let store = &mut *self.protocol.lock();
        let Some((parts, tail)) = Products::split(store, self.states.term(state.0)?) else {
            return Ok(None);
        };
        if store.has(tail, Flags::HAS_CAUSAL) || !parts.iter().all(|&it| is_plain(store, it)) {
            return Ok(None);
        }
        let mut number = |term| StateId(self.states.id(store, term));
        let tail = number(tail);
        Ok(Some((parts.iter().copied().map(number).collect(), tail)))
    }

    /// The state in which these parts run side by side, and `tail` follows.
    pub fn join(&mut self, parts: impl Iterator<Item = StateId>, tail: StateId) -> Lazy<StateId> {
        let parts = parts.map(|part| self.states.term(part.0));
        let (parts, tail) = (parts.collect::<Result<Terms>>()?, self.states.term(tail.0)?);
        let store = &mut *self.protocol.lock();
        store.check_size()?;
        let head = store.par(&parts);
        let state = store.cat(head, tail);
        let state = walk::run(store, |walk| with_head_opened(walk, state))?;
        let state = Products::opened(store, state)?;
        let state = forget(store, state, &mut self.forgot_bindings)?;
        Ok(StateId(self.states.id(store, state)))
    }

    pub fn moves_of_part(&mut self, part: StateId) -> Lazy<Vec<(Move, Leftover)>> {
        let term = self.states.term(part.0)?;
        let store = &mut *self.protocol.lock();
        store.check_size()?;
        let work_before = store.work;
        let mut moves = Vec::new();
        for (step, to) in walk::run(store, |walk| successors(walk, term))? {
            store.keep_sort_of(step);
            let to = forget(store, to, &mut self.forgot_bindings)?;
            let leftover = match StateId(self.states.id(store, to)) {
                _ if to == Term::END => Leftover::Nothing,
                id if is_plain(store, to) => Leftover::Plain(id),
                id => Leftover::Other(id),
            };
            moves.push((step, leftover));
        }
        self.work += store.work - work_before;
        store.evict_if_full();
        Ok(moves)
    }
}
