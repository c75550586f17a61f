//! Following a long chain of calls that the host expands one at a time.
//!
//! Walking down from the top after each answer would take quadratic time. So an operation that
//! stopped deep down first looks whether the call it stopped at needs yet another.

use super::limits::MAX_OPEN_CALLS;
use super::store::Key;
use super::walk::{Walk, Walked};
use super::{Action, Halt, Lazy, Store, Term};

/// A chain shorter than this is simply walked again.
const SHORT: usize = 8;

/// Why a call is being opened.
#[derive(Clone, Copy)]
pub enum Purpose {
    Stops,
    Derive(Action),
    Overtake(Action),
}

/// The call at which a walk stopped, and how many others were open around it.
#[derive(Clone, Copy)]
pub struct Frontier {
    pub call: Term,
    pub purpose: Purpose,
    pub depth: usize,
}

impl Store {
    /// [`Store::walk`], for an operation that `key` identifies from one try to the next.
    pub(super) fn walk_resuming<T: Send>(
        &mut self,
        key: Key,
        mut pass: impl FnMut(&mut Walk<'_>) -> Walked<T> + Send,
    ) -> Lazy<T> {
        let mut reached = None;
        if let Some(last) = self.caches.frontiers.remove(&key) {
            let probed = self.walk(|walk| {
                let outcome = walk.probe(last);
                reached = walk.frontier;
                outcome
            });
            if let (Err(Halt::Expand(request)), Some(mut next)) = (probed, reached) {
                next.depth += last.depth;
                // Past the limit, the walk from the top gives the error.
                if next.depth <= MAX_OPEN_CALLS {
                    self.caches.frontiers.insert(key, next);
                    return Err(Halt::Expand(request));
                }
            }
        }
        let result = self.walk(|walk| {
            let outcome = pass(walk);
            reached = walk.frontier;
            outcome
        });
        if let (Err(Halt::Expand(request)), Some(next)) = (&result, reached) {
            if request.calls.len() == 1 && next.depth > SHORT {
                self.caches.frontiers.insert(key, next);
            }
        }
        result
    }
}

impl Walk<'_> {
    fn probe(&mut self, Frontier { call, purpose, .. }: Frontier) -> Walked<()> {
        match purpose {
            Purpose::Stops => self.stops(call).map(drop),
            Purpose::Derive(action) => self.derive_node(call, action).map(drop),
            Purpose::Overtake(action) => self.overtake(call, action).map(drop),
        }
    }

    /// [`Walk::open`], noting where the walk was if the body is missing.
    pub fn open_for(&mut self, call: Term, purpose: Purpose) -> Walked<Term> {
        let body = self.open(call);
        if body.is_err() && self.past == Term::NONE && self.frontier.is_none() {
            // A strict walk has entered the call already, and a causal one has not.
            let entered = usize::from(!matches!(purpose, Purpose::Overtake(_)));
            let depth = self.open_calls() - entered;
            self.frontier = Some(Frontier {
                call,
                purpose,
                depth,
            });
        }
        body
    }
}
