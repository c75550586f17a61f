//! Follows a long chain of calls, which the host expands one at a time, in linear time.
//!
//! If `f(0)` calls `f(1)` and so on, each answer from the host uncovers one more call. Walking down
//! from `f(0)` after each answer would take quadratic time. So an operation notes the call at which
//! it halted. On its next try it first looks whether that call needs yet another.

use super::strict::derive_node;
use crate::protocol::causal::{may_stop, overtake};
use crate::protocol::limits::MAX_OPEN_CALLS;
use crate::protocol::request::{Halt, Lazy};
use crate::protocol::store::{Frontier, Key, Purpose, Store};
use crate::protocol::walk::{self, Walk, Walked};

/// A chain shorter than this is simply walked again.
const SHORT: usize = 8;

/// Like [`walk::run`], for an operation that `key` identifies from one try to the next.
pub(super) fn walk_resuming<T: Send>(
    store: &mut Store,
    key: Key,
    mut pass: impl FnMut(&mut Walk<'_>) -> Walked<T> + Send,
) -> Lazy<T> {
    let mut reached = None;
    if let Some(last) = store.caches.frontiers.remove(&key) {
        let probed = walk::run(store, |walk| {
            let outcome = probe(walk, last);
            reached = walk.frontier;
            outcome
        });
        if let (Err(Halt::Expand(request)), Some(mut next)) = (probed, reached) {
            next.depth += last.depth;
            // History the limit, the walk from the top gives the error.
            if next.depth <= MAX_OPEN_CALLS {
                store.caches.frontiers.insert(key, next);
                return Err(Halt::Expand(request));
            }
        }
    }
    let result = walk::run(store, |walk| {
        let outcome = pass(walk);
        reached = walk.frontier;
        outcome
    });
    if let (Err(Halt::Expand(request)), Some(next)) = (&result, reached) {
        if request.calls.len() == 1 && next.depth > SHORT {
            store.caches.frontiers.insert(key, next);
        }
    }
    result
}

fn probe(walk: &mut Walk<'_>, Frontier { call, purpose, .. }: Frontier) -> Walked<()> {
    match purpose {
        Purpose::MayStop => may_stop(walk, call).map(drop),
        Purpose::Derive(action) => derive_node(walk, call, action).map(drop),
        Purpose::Overtake(action) => overtake(walk, call, action).map(drop),
    }
}
