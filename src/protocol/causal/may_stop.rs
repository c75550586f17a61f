//! Whether a protocol may stop in a state. For a regular expression this is called nullability.
//!
//! The answer is in a term's summary unless it depends on a call, which is then opened here. This
//! module belongs with `causal` because opening the remainder of a recursive call takes a causal
//! derivative, and deriving a pool in turn asks whether its rounds may stop.

use super::open_for;
use crate::protocol::store::{Purpose, Terms};
use crate::protocol::term::{Node, Term};
use crate::protocol::walk::{Walk, Walked};

pub fn may_stop(walk: &mut Walk<'_>, term: Term) -> Walked<bool> {
    if let Some(stops) = walk.store.summary(term).may_stop {
        return Ok(stops);
    }
    let cycles = walk.cycles;
    let stops = walk.nested(|walk| may_stop_node(walk, term))?;
    if walk.stopping.is_empty() {
        walk.cycles = cycles;
    }
    if walk.history == Term::NONE && walk.cycles == cycles {
        walk.store.entry(term).summary.may_stop = Some(stops);
    }
    Ok(stops)
}

fn may_stop_node(walk: &mut Walk<'_>, term: Term) -> Walked<bool> {
    match walk.store.node(term).clone() {
        Node::Cat(..) => {
            let mut rest = term;
            while walk.store.summary(rest).may_stop.is_none() {
                let (head, tail) = walk.store.uncons(rest);
                if !may_stop(walk, head)? {
                    return Ok(false);
                }
                rest = tail;
            }
            may_stop(walk, rest)
        }
        Node::Alt(parts) => Ok(count_stopping(walk, &parts)? > 0),
        Node::Par(parts) => Ok(count_stopping(walk, &parts)? == parts.len()),
        Node::Replicas(replicas) => {
            let parts: Terms = replicas.owed().map(|cohort| cohort.term).collect();
            Ok(count_stopping(walk, &parts)? == parts.len())
        }
        // Of these forms, only a `within` can depend on a call, and its body is its first child.
        Node::Service(form) => may_stop(walk, form.children()[0]),
        Node::Causal(body) => may_stop(walk, body),
        Node::Traced(history, state) => walk.in_history(history, |walk| may_stop(walk, state)),
        _ if walk.stopping.insert(term) => {
            let stops =
                open_for(walk, term, Purpose::MayStop).and_then(|body| may_stop(walk, body));
            walk.stopping.remove(&term);
            stops
        }
        _ => {
            walk.cycles += 1;
            Ok(false)
        }
    }
}

fn count_stopping(walk: &mut Walk<'_>, parts: &[Term]) -> Walked<usize> {
    let mut count = 0;
    walk.each(parts.len(), |walk, index| {
        count += usize::from(may_stop(walk, parts[index])?);
        Ok(())
    })?;
    Ok(count)
}
