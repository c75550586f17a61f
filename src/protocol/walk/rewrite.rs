//! Changes which slots the sorts in a term read. `term::binding` explains slots.

use super::{Walk, Walked};
use crate::protocol::request::Lazy;
use crate::protocol::store::{CACHED_BYTES, Store, Terms};
use crate::protocol::term::binding::Rewrite;
use crate::protocol::term::{Guard, Node, Term};
use crate::protocol::walk;

/// The state after a binding action whose payload is kept in `slot`.
pub fn assign_slot(store: &mut Store, term: Term, slot: u32) -> Lazy<Term> {
    rewritten(store, term, Rewrite::AssignFresh { slot })
}

/// A term that is the same for all terms that differ only in the slots that they read.
pub fn without_slots(store: &mut Store, term: Term) -> Lazy<Term> {
    rewritten(store, term, Rewrite::Forget)
}

fn rewritten(store: &mut Store, term: Term, how: Rewrite) -> Lazy<Term> {
    match store.caches.rewrites.get(&(term, how)) {
        Some(&known) => Ok(known),
        None => walk::run(store, |walk| rewrite(walk, term, how)),
    }
}

pub fn rewrite(walk: &mut Walk<'_>, term: Term, how: Rewrite) -> Walked<Term> {
    if !how.affects(walk.store.summary(term).flags) {
        return Ok(term);
    }
    if let Some(&known) = walk.store.caches.rewrites.get(&(term, how)) {
        return Ok(known);
    }
    let result = walk.nested(|walk| rewrite_node(walk, term, how))?;
    walk.store.caches.rewrites.insert((term, how), result);
    walk.store.bytes += CACHED_BYTES;
    Ok(result)
}

fn rewrite_all(walk: &mut Walk<'_>, terms: &[Term], how: Rewrite) -> Walked<Terms> {
    terms.iter().map(|&term| rewrite(walk, term, how)).collect()
}

fn rewrite_guard(walk: &mut Walk<'_>, guard: Guard, how: Rewrite) -> Walked<Guard> {
    let env = rewrite(walk, guard.env, how)?;
    Ok(Guard { env, ..guard })
}

fn rewrite_cat(walk: &mut Walk<'_>, mut rest: Term, how: Rewrite) -> Walked<Term> {
    let mut parts = Terms::new();
    while how.affects(walk.store.summary(rest).flags) {
        let (head, tail) = walk.store.uncons(rest);
        parts.push(rewrite(walk, head, how)?);
        rest = tail;
    }
    Ok(walk.store.cat_all(&parts, rest))
}

fn rewrite_node(walk: &mut Walk<'_>, term: Term, how: Rewrite) -> Walked<Term> {
    let mut node = walk.store.node(term).clone();
    match &mut node {
        Node::Constant | Node::History(..) => {}
        Node::Cat(..) => return rewrite_cat(walk, term, how),
        Node::Alt(parts) => {
            let parts = rewrite_all(walk, parts, how)?;
            return Ok(walk.store.alt(&parts));
        }
        Node::Par(parts) => {
            let parts = rewrite_all(walk, parts, how)?;
            return Ok(walk.store.par(&parts));
        }
        Node::Env(bindings) => bindings.iter_mut().for_each(|it| *it = how.apply(*it)),
        Node::Act(_, guard) => *guard = rewrite_guard(walk, *guard, how)?,
        Node::Star(inner)
        | Node::Causal(inner)
        | Node::Traced(_, inner)
        | Node::Call { env: inner, .. } => *inner = rewrite(walk, *inner, how)?,
        Node::Replicas(replicas) => {
            replicas.round = rewrite(walk, replicas.round, how)?;
            for cohort in &mut replicas.cohorts {
                cohort.term = rewrite(walk, cohort.term, how)?;
            }
            return Ok(walk.store.replicas(replicas.clone()));
        }
        Node::Remainder { call, guard, .. } => {
            *call = rewrite(walk, *call, how)?;
            *guard = guard.map(|it| rewrite_guard(walk, it, how)).transpose()?;
        }
        Node::Bind {
            variable,
            action,
            body,
        } => {
            *action = rewrite(walk, *action, how)?;
            if !matches!(how, Rewrite::Assign { variable: outer, .. } if outer == *variable) {
                *body = rewrite(walk, *body, how)?;
            }
        }
    }
    Ok(walk.store.intern(node))
}
