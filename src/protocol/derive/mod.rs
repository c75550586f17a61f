//! The questions that monitors and state spaces ask about a term: where an action leads, whether
//! the protocol may stop, and what may come next.
//!
//! An answer comes from the store's caches if it is there. Otherwise a walk computes it.

mod branches;
mod reach;
mod resume;
mod strict;

use super::action::Action;
use super::causal;
use super::request::Lazy;
use super::store::{Derived, Key, Mode, Store};
use super::term::Term;
pub use reach::{Extent, expected, has_routes, reach, routes, transitions};
use resume::walk_resuming;
pub use strict::derive_node;

/// The ways in which a term can take an action, from the cache if they are there.
#[inline]
pub fn by_action(store: &mut Store, term: Term, action: Action, mode: Mode) -> Lazy<Derived> {
    let key = Key::new(term, Term::NONE, action, mode);
    match store.caches.derived.get(&key) {
        Some(&derived) => Ok(derived),
        None => compute(store, key, term, action, mode),
    }
}

#[cold]
fn compute(store: &mut Store, key: Key, term: Term, action: Action, mode: Mode) -> Lazy<Derived> {
    let (edges, overtaken) = walk_resuming(store, key, |walk| match mode {
        Mode::Strict => Ok((derive_node(walk, term, action)?, None)),
        Mode::Causal => causal::overtake(walk, term, action),
    })?;
    Ok(store.remember(key, &edges, overtaken))
}

/// Whether the protocol may stop in this state.
#[inline]
pub fn may_stop(store: &mut Store, term: Term) -> Lazy<bool> {
    match store.summary(term).may_stop {
        Some(stops) => Ok(stops),
        None => walk_resuming(store, Key::of(term), |walk| causal::may_stop(walk, term)),
    }
}
