//! Follows a loop that counts without building a new state for each round.
//!
//! In `count(i) = send(i); count(i + 1)`, no call ever comes again, so caching its body only costs.
//! When a step needs such a call, the host may instead *unfold* it: it gives the body with a
//! hole for each sort and each call, as `send(hole 0); hole 1`, and remembers what the holes stand
//! for. Every round is then the same term, whose steps the monitor repeats from its cache.
//!
//! The monitor asks about a hole as it does about any sort or call. The host answers for a sort as
//! usual. For a call it unfolds again, and if it cannot, it fills every hole with a real id, which
//! gives the state that the monitor would have had all along. It must do so too before it uses the
//! monitor for anything but a step.
//!
//! A round that ends in an optional action is still there when the next one is unfolded. So holes
//! are numbered in two *banks*, and a body takes the one that the state does not use.

use rustc_hash::FxHashSet;

use super::Monitor;
use super::step::Position;
use super::step_cache::Repeat;
use crate::protocol::{Flags, Node, Store, Term, decode, fill_hole, is_hole, unfold_hole};
use crate::{Error, Result};

/// The holes of the second bank have this bit.
const SECOND_BANK: u32 = 1 << 6;

/// How far a state is searched for a call, and for what runs before or beside it.
const MAX_CALL_DEPTH: usize = 8;
const MAX_SIMPLE_PARTS: usize = 256;

fn holes_in(store: &Store, state: Term) -> Vec<u32> {
    let (mut holes, mut seen, mut todo) = (Vec::new(), FxHashSet::default(), vec![state]);
    while let Some(term) = todo.pop() {
        if store.has(term, Flags::HOLES) && seen.insert(term) {
            holes.extend(store.node(term).host_id().filter(|&id| is_hole(id)));
            store.node(term).each_child(|child| todo.push(child));
        }
    }
    holes
}

/// Whether a small term has no `par`, no `causal` and no call, so that no state of it is split.
fn is_simple(store: &Store, term: Term) -> bool {
    let mut todo = vec![term];
    for _ in 0..MAX_SIMPLE_PARTS {
        match todo.pop().map(|term| store.node(term)) {
            None => return true,
            Some(Node::Par(_) | Node::Causal(_) | Node::Call { .. }) => return false,
            Some(node) => node.each_child(|child| todo.push(child)),
        }
    }
    false
}

/// The term with a body in the place of a call near its front. All that may run before or beside
/// the call must be simple, since only a single term can have its holes filled.
fn with_body(store: &mut Store, term: Term, call: Term, body: Term, depth: usize) -> Option<Term> {
    let depth = depth.checked_sub(1)?;
    match store.node(term).clone() {
        _ if term == call => Some(body),
        Node::Cat(head, tail) if is_simple(store, head) => {
            let tail = with_body(store, tail, call, body, depth)?;
            Some(store.cat(head, tail))
        }
        Node::Cat(head, tail) => {
            let head = with_body(store, head, call, body, depth)?;
            Some(store.cat(head, tail))
        }
        Node::Alt(mut parts) => {
            replace_only_call(store, &mut parts, (call, body), depth)?;
            Some(store.alt(&parts))
        }
        Node::Par(mut parts) => {
            replace_only_call(store, &mut parts, (call, body), depth)?;
            Some(store.par(&parts))
        }
        _ => None,
    }
}

/// Applies [`with_body`] to the one part that is not simple.
fn replace_only_call(
    store: &mut Store,
    parts: &mut [Term],
    (call, body): (Term, Term),
    depth: usize,
) -> Option<()> {
    let mut complex = parts.iter_mut().filter(|part| !is_simple(store, **part));
    let (Some(part), None) = (complex.next(), complex.next()) else {
        return None;
    };
    *part = with_body(store, *part, call, body, depth)?;
    Some(())
}

/// The state with a body in the place of a call, or `None` if that call cannot be unfolded.
fn unfolded(store: &mut Store, state: Term, id: u32, body: Term) -> Result<Option<Term>> {
    if is_hole(id) {
        return unfold_hole(store, state, id, body).map(Some);
    }
    let call = store.call(id, Term::NONE, Term::NONE);
    Ok(with_body(store, state, call, body, MAX_CALL_DEPTH))
}

impl Monitor {
    /// The state, if it is a single term. Only such a state can have holes.
    fn single_term(&self) -> Option<Term> {
        match &self.stepping.position {
            Position::Protocol(state) => self.stepping.cache.term().or(state.plain()),
            Position::Residual(..) => None,
        }
    }

    /// If the call that a step has asked for can be unfolded, the number of its body's first hole.
    pub fn free_bank(&self, call: u32) -> Option<u32> {
        let (state, store) = (self.single_term()?, &mut *self.protocol.lock());
        // Unfolding is no step, so it must not change the slots or the backlog.
        if store.has(state, Flags::READS_SLOT | Flags::LONG_QUEUE) {
            return None;
        }
        unfolded(store, state, call, Term::END).ok().flatten()?;
        let holes = holes_in(store, state);
        let is_free = |bank: &u32| {
            holes
                .iter()
                .all(|&it| it == call || it & SECOND_BANK != *bank)
        };
        [0, SECOND_BANK].into_iter().find(is_free)
    }

    /// Replaces a call that has a free bank by a body in postfix code, whose calls must all come
    /// last. The result is `None`, with nothing changed, if the new state would have to be split.
    pub fn unfold(&mut self, call: u32, code: &[i32]) -> Result<Option<Repeat>> {
        let (Some(from), Position::Protocol(state)) =
            (self.single_term(), &mut self.stepping.position)
        else {
            return Err(Error::invalid("The monitor has no call to unfold."));
        };
        let store = &mut *self.protocol.lock();
        let body = decode(store, code)?;
        let to = unfolded(store, from, call, body)?;
        let Some(to) = to.filter(|&to| !store.has(to, Flags::SPLITS)) else {
            return Ok(None);
        };
        state.move_to(store, to);
        self.stepping.forget_questions(store);
        let repeat = self.stepping.cache.learn_move(store, from, to);
        store.evict_if_full();
        Ok(Some(repeat))
    }

    /// One of the holes that are left in the state.
    pub fn hole(&self) -> Option<u32> {
        let state = self.single_term()?;
        holes_in(&self.protocol.lock(), state).pop()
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
