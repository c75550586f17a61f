//! Bounds the messages in flight, which makes a queue's state space finite.
//!
//! Under `causal`, a sender may run ahead of its receiver without limit. A state keeps no count of
//! that, but its syntax shows it: each message in flight has left a dequeue with no enqueue before
//! it. For example, `take; take; (put; take)*` has two messages in flight.

use super::successors::Successors;
use crate::protocol::action::{Action, Kind, Move};
use crate::protocol::store::{Store, Terms};
use crate::protocol::term::replicas::{Cohort, Stage};
use crate::protocol::term::{Flags, Node, Term};
use crate::protocol::walk::{Walk, Walked};

/// The successors that stay within a bound on messages in flight, and the others.
pub fn split_by_bound(
    walk: &mut Walk<'_>,
    found: &Successors,
    bound: usize,
) -> Walked<(Successors, Successors)> {
    let (mut kept, mut over) = (Vec::with_capacity(found.len()), Vec::new());
    for &(step, target) in found {
        let queued = match step {
            Move::Act(send, _) if send.kind == Kind::Send => {
                queued(walk, target, send, false)? + lone_dequeues(walk, target, send)?
            }
            _ => 0,
        };
        if queued <= bound as isize {
            kept.push((step, target));
        } else {
            over.push((step, target));
        }
    }
    Ok((kept, over))
}

/// Counts the dequeues that a state starts with outside `causal`. These are in flight too: the
/// normal form drops `causal` around a single action.
fn lone_dequeues(walk: &mut Walk<'_>, term: Term, send: Action) -> Walked<isize> {
    let kind = Kind::Receive;
    match walk.store.node(walk.store.uncons(term).0).clone() {
        Node::Act(own, _) => Ok(isize::from(own == Action { kind, ..send })),
        Node::Par(parts) => {
            let count = |&part| walk.nested(|walk| lone_dequeues(walk, part, send));
            parts.iter().map(count).sum()
        }
        _ => Ok(0),
    }
}

/// How many more dequeues than enqueues a state has, under `causal`, on an action's channel.
fn queued(walk: &mut Walk<'_>, term: Term, channel: Action, causal: bool) -> Walked<isize> {
    let (parts, causal): (Terms, _) = match *walk.store.node(term) {
        _ if !causal && !walk.store.has(term, Flags::HAS_CAUSAL) => return Ok(0),
        Node::Act(own, _) if (own.from, own.to) == (channel.from, channel.to) => {
            return Ok(isize::from(own.kind == Kind::Receive) - isize::from(own.kind == Kind::Send));
        }
        Node::Cat(..) => (walk.store.sequence(term), causal),
        Node::Alt(ref parts) | Node::Par(ref parts) => (parts[..].into(), causal),
        Node::Bind { action, body, .. } => ([action, body][..].into(), causal),
        Node::Causal(inner) => ([inner][..].into(), true),
        Node::Replicas(ref replicas) => {
            let owed: Vec<_> = replicas.owed().collect();
            let count = |cohort: Cohort| {
                let part = representative(walk.store, cohort);
                Ok(queued(walk, part, channel, true)? * cohort.count as isize)
            };
            return owed.into_iter().map(count).sum();
        }
        Node::Traced(_, inner) => ([inner][..].into(), causal),
        Node::Remainder {
            call,
            action,
            guard,
        } => {
            let taken = guard.map(|_| action);
            let took =
                isize::from(taken == Some(channel)) - isize::from(taken == channel.dequeue());
            return Ok(took + walk.nested(|walk| queued(walk, call, channel, true))?);
        }
        _ => return Ok(0),
    };
    let choice = matches!(walk.store.node(term), Node::Alt(_));
    let mut total = 0;
    for part in parts {
        let own = walk.nested(|walk| queued(walk, part, channel, causal))?;
        total = if choice { total.max(own) } else { total + own };
    }
    Ok(total)
}

/// A step may be a choice of sorts for one message, and any of them then stands for it.
fn representative(store: &Store, cohort: Cohort) -> Term {
    match store.node(cohort.term) {
        Node::Alt(sorts) if cohort.stage == Stage::Step => sorts[0],
        _ => cohort.term,
    }
}
