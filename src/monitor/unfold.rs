//! Follows a loop that counts without building a new state for each round.
//!
//! In `count(i) = send(i); count(i + 1)`, no call ever comes again, so caching its body only costs.
//! When such a call leads the state, the host may instead *unfold* it: it gives the body with a
//! hole for each sort and each call, as `send(hole 0); hole 1`, and remembers what the holes stand
//! for. Every round is then the same term, whose steps the monitor repeats from its cache.
//!
//! The monitor asks about a hole as it does about any sort or call. The host answers for a sort as
//! usual. For a call it unfolds again, and if it cannot, it fills every hole with a real id, which
//! gives the state that the monitor would have had all along. It must do so too before it uses the
//! monitor for anything but a step.

use super::Monitor;
use super::step::Position;
use super::step_cache::Repeat;
use crate::protocol::{Flags, Node, Store, Term, decode, fill_hole, is_hole};
use crate::{Error, Result};

/// The call that leads a state, and what follows it, if the call can be unfolded.
fn leading_call(store: &Store, state: Term) -> Option<(u32, Term)> {
    let (head, rest) = store.uncons(state);
    let is_free = !store.has(rest, Flags::HOLES | Flags::READS_SLOT | Flags::LONG_QUEUE);
    match *store.node(head) {
        Node::Call {
            id,
            env: Term::NONE,
            history: Term::NONE,
        } if is_free => Some((id, rest)),
        _ => None,
    }
}

fn first_hole(store: &Store, mut term: Term) -> Option<u32> {
    loop {
        let (node, mut inner) = (store.node(term), None);
        if let Some(hole) = node.host_id().filter(|&id| is_hole(id)) {
            return Some(hole);
        }
        node.each_child(|child| inner = inner.or(store.has(child, Flags::HOLES).then_some(child)));
        term = inner?;
    }
}

impl Monitor {
    /// The state, if it is a single term. Only such a state can have holes.
    fn single_term(&self) -> Option<Term> {
        match &self.stepping.position {
            Position::Protocol(state) => self.stepping.cache.term().or(state.plain()),
            Position::Residual(..) => None,
        }
    }

    /// The id of the call that [`Monitor::unfold`] would replace.
    pub fn leading_call(&self) -> Option<u32> {
        let state = self.single_term()?;
        leading_call(&self.protocol.lock(), state).map(|it| it.0)
    }

    /// Replaces the leading call by a body in postfix code, whose calls must all come last. The
    /// result is `None`, with nothing changed, if the monitor would have to split the new state.
    pub fn unfold(&mut self, code: &[i32]) -> Result<Option<Repeat>> {
        let from = self.single_term().unwrap_or(Term::END);
        let store = &mut *self.protocol.lock();
        let (Some((_, rest)), Position::Protocol(state)) =
            (leading_call(store, from), &mut self.stepping.position)
        else {
            return Err(Error::invalid("No call leads the monitor's state."));
        };
        let body = decode(store, code)?;
        let to = store.cat(body, rest);
        if store.has(to, Flags::SPLITS) {
            return Ok(None);
        }
        state.move_to(store, to);
        self.stepping.forget_questions(store);
        let repeat = self.stepping.cache.learn_move(store, from, to);
        store.evict_if_full();
        Ok(Some(repeat))
    }

    /// One of the holes that are left in the state.
    pub fn hole(&self) -> Option<u32> {
        let state = self.single_term()?;
        first_hole(&self.protocol.lock(), state)
    }

    /// Puts the id of a real sort or call in the place of a hole.
    pub fn fill(&mut self, hole: u32, id: u32) -> Result<()> {
        let store = &mut *self.protocol.lock();
        self.stepping.forget_questions(store);
        if let Position::Protocol(state) = &mut self.stepping.position {
            state.catch_up(store, &mut self.stepping.cache);
            if let Some(term) = state.plain() {
                let filled = fill_hole(store, term, hole, id)?;
                state.move_to(store, filled);
            }
        }
        Ok(())
    }
}
