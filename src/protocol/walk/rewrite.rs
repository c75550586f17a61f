//! Changes which slots the sorts in a term read, or replaces some of its parts. `term::binding`
//! explains slots.

use super::{Walk, Walked};
use crate::protocol::action::SortId;
use crate::protocol::request::{Halt, Lazy};
use crate::protocol::store::{CACHED_BYTES, Store, Terms};
use crate::protocol::term::binding::{KEY, Rewrite};
use crate::protocol::term::service::{Change, Form};
use crate::protocol::term::{Guard, Node, Term};
use crate::protocol::walk;

/// The state after a binding action whose payload is kept in `slot`.
pub fn assign_slot(store: &mut Store, term: Term, slot: u32) -> Lazy<Term> {
    rewritten(store, term, Rewrite::AssignFresh { slot })
}

/// The body of a `per-key`, with its key as `variable`.
pub fn assign_key(store: &mut Store, body: Term, variable: u32) -> crate::Result<Term> {
    let slot = KEY;
    rewritten(store, body, Rewrite::Assign { variable, slot }).map_err(Halt::into_error)
}

/// A term that is the same for all terms that differ only in the slots that they read.
pub fn without_slots(store: &mut Store, term: Term) -> Lazy<Term> {
    rewritten(store, term, Rewrite::Forget)
}

/// The term with the id of a sort or a call in the place of a hole.
pub fn fill_hole(store: &mut Store, term: Term, hole: u32, id: u32) -> crate::Result<Term> {
    rewritten(store, term, Rewrite::Fill { hole, id }).map_err(Halt::into_error)
}

/// The term with a body in the place of the call that is a hole.
pub fn unfold_hole(store: &mut Store, term: Term, hole: u32, body: Term) -> crate::Result<Term> {
    rewritten(store, term, Rewrite::Unfold { hole, body }).map_err(Halt::into_error)
}

pub fn rewritten(store: &mut Store, term: Term, how: Rewrite) -> Lazy<Term> {
    match store.caches.rewrites.get(&(term, how)) {
        Some(&known) => Ok(known),
        None => walk::run(store, |walk| rewrite(walk, term, how)),
    }
}

#[inline]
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
    let route = rewrite(walk, guard.route(), how)?;
    let sort = guard.sort.map(|sort| SortId(how.apply_to_id(sort.0)));
    Ok(Guard { sort, env, ..guard }.with_route(route))
}

fn rewrite_form(walk: &mut Walk<'_>, term: Term, mut form: Form, how: Rewrite) -> Walked<Term> {
    let store = &*walk.store;
    match (&mut form, how) {
        (_, Rewrite::Service(Change::Decide { decide, body })) if decide == term => {
            return Ok(body);
        }
        (Form::PerKey(it), Rewrite::Service(change)) => match change {
            Change::Hold { slot, hold } if store.slot_in(it.group) == Some(slot) => it.hold = hold,
            Change::Disband { slot } if store.slot_in(it.group) == Some(slot) => {
                (it.group, it.passed) = (Term::NONE, Vec::new());
            }
            _ => {}
        },
        (Form::PerKey(it), _) => {
            for child in [&mut it.key, &mut it.body, &mut it.start, &mut it.group] {
                *child = rewrite(walk, *child, how)?;
            }
        }
        (Form::Within(it), _) => {
            match how {
                Rewrite::Service(Change::Forgive) if it.expired => {
                    return rewrite(walk, it.body, how);
                }
                Rewrite::Service(Change::StopClocks) if !it.entered => {
                    (it.clock, it.expired) = (Term::NONE, false);
                }
                Rewrite::Service(Change::Expire { slot, nanoseconds }) => {
                    let is_due = it.nanoseconds <= nanoseconds;
                    it.expired |= is_due && store.slot_in(it.clock) == Some(slot);
                }
                _ => {}
            }
            it.clock = rewrite(walk, it.clock, how)?;
            it.body = rewrite(walk, it.body, how)?;
        }
        (
            Form::Route { channel: only, .. }
            | Form::Decide {
                expression: only, ..
            },
            _,
        ) => {
            *only = rewrite(walk, *only, how)?;
        }
    }
    Ok(walk.store.service(form))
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
        Node::Service(form) => return rewrite_form(walk, term, (**form).clone(), how),
        Node::Env(bindings) => bindings.iter_mut().for_each(|it| *it = how.apply(*it)),
        Node::Act(_, guard) => *guard = rewrite_guard(walk, *guard, how)?,
        Node::Star(inner) | Node::Causal(inner) | Node::Traced(_, inner) => {
            *inner = rewrite(walk, *inner, how)?;
        }
        Node::Call { id, env, .. } => match how {
            Rewrite::Unfold { hole, body } if hole == *id => return Ok(body),
            _ => (*id, *env) = (how.apply_to_id(*id), rewrite(walk, *env, how)?),
        },
        Node::Replicas(replicas) => {
            if let Rewrite::ReplaceGroup { from, to } = how {
                return Ok(if term == from { to } else { term });
            }
            replicas.round = rewrite(walk, replicas.round, how)?;
            for cohort in &mut replicas.cohorts {
                cohort.term = rewrite(walk, cohort.term, how)?;
            }
            for kind in replicas.held.iter_mut().flat_map(|held| &mut held.kinds) {
                *kind = rewrite(walk, *kind, how)?;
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
