//! The successors of a state, each in the one form under which a state space numbers it.
//!
//! A call and its body are different terms with the same runs. So the call that a state starts with
//! is opened, or else a recursive loop would show its first state twice.

use crate::protocol::action::{Action, Move};
use crate::protocol::causal::open;
use crate::protocol::derive::{derive_node, transitions};
use crate::protocol::term::{Flags, Node, Term};
use crate::protocol::walk::{Walk, Walked};

pub type Successors = Vec<(Move, Term)>;

/// A state with the call that it starts with opened, so that a call and its body are one state.
pub fn with_head_opened(walk: &mut Walk<'_>, mut state: Term) -> Walked<Term> {
    const ALIASES: usize = 4;
    let causal = match *walk.store.node(state) {
        Node::Causal(body) => Some(body),
        _ => None,
    };
    let (mut head, tail) = walk.store.uncons(causal.unwrap_or(state));
    for _ in 0..ALIASES {
        if !matches!(walk.store.node(head), Node::Call { .. }) {
            break;
        }
        let body = open(walk, head)?;
        // Opening a call that recurs with no action before it would add runs.
        if starts_with_call(walk, body) && recurs_at_once(walk, head)? {
            break;
        }
        head = body;
        state = walk.store.cat(head, tail);
        if causal.is_some() {
            state = walk.store.causal(state);
        }
    }
    Ok(state)
}

fn starts_with_call(walk: &Walk<'_>, body: Term) -> bool {
    walk.store.has(walk.store.uncons(body).0, Flags::OPAQUE)
        || walk.store.summary(walk.store.uncons(body).0).may_stop != Some(false)
}

fn recurs_at_once(walk: &mut Walk<'_>, call: Term) -> Walked<bool> {
    let cycles = walk.cycles;
    derive_node(walk, call, Action::UNNAMED)?;
    Ok(walk.cycles != cycles)
}

pub fn successors(walk: &mut Walk<'_>, state: Term) -> Walked<Successors> {
    let mut found = transitions(walk, state)?;
    walk.each(found.len(), |walk, index| {
        found[index].1 = with_head_opened(walk, found[index].1)?;
        Ok(())
    })?;
    Ok(found)
}
