//! Calls under `causal`, which may be recursive.
//!
//! An action may overtake any number of rounds of a recursion, so what is left of the call is
//! recursive too. It is a least fixed point. We first assume that the inner call gives nothing, and
//! derive the body again with each new result until the result stays the same. A `Node::Remainder`
//! names such a result, so that the result can mention itself.
//!
//! Example: with `f = a→b; f; a→b | c→d`, the action `c→d` may come first, from any depth. What is
//! left is `r = a→b; r; a→b | end`, and `r` is the remainder of `f` after `c→d`.

use super::{overtake, overtake_through};
use crate::protocol::action::Action;
use crate::protocol::limits::{self, MAX_OPEN_CALLS};
use crate::protocol::store::{Frontier, Purpose, Terms};
use crate::protocol::term::{Edge, Guard, Node, Term};
use crate::protocol::walk::edges::{Edges, Outcome};
use crate::protocol::walk::{Recursion, Walk, Walked};

/// The body of a `Call` or a `Remainder`.
pub fn open(walk: &mut Walk<'_>, call: Term) -> Walked<Term> {
    match walk.open_call(call)? {
        Some(body) => Ok(body),
        None => open_remainder(walk, call),
    }
}

/// Like [`open`], and notes where the walk was if the body is missing. See `derive::resume`.
pub fn open_for(walk: &mut Walk<'_>, call: Term, purpose: Purpose) -> Walked<Term> {
    let body = open(walk, call);
    if body.is_err() && walk.history == Term::NONE && walk.frontier.is_none() {
        // A strict walk has entered the call already, and a causal one has not.
        let entered = usize::from(!matches!(purpose, Purpose::Overtake(_)));
        let depth = walk.open_calls() - entered;
        walk.frontier = Some(Frontier {
            call,
            purpose,
            depth,
        });
    }
    body
}

pub fn overtake_call(walk: &mut Walk<'_>, call: Term, action: Action) -> Walked<Outcome> {
    if let Some(recursion) = walk.overtaking.get_mut(&call) {
        walk.cycles += 1;
        if recursion.ahead == walk.ahead {
            // Recursion with no action before it adds nothing.
            return Ok(Outcome::default());
        }
        recursion.recurred = true;
        return Ok(recursion.assumed.clone());
    }
    if walk.overtaking.len() > MAX_OPEN_CALLS {
        return Err(match walk.ahead {
            0 => limits::expansion().into(),
            _ => limits::overtaking(MAX_OPEN_CALLS).into(),
        });
    }
    let body = open_for(walk, call, Purpose::Overtake(action))?;
    let (mut outcome, recurred) = assuming(walk, call, Outcome::default(), body, action)?;
    if !recurred {
        return Ok(outcome);
    }
    let body = as_loop(walk, call, body)?;
    let mut assumed = Outcome::default();
    loop {
        let next = named(walk, call, action, &outcome);
        let settled = next == assumed;
        assumed = next;
        if settled {
            break;
        }
        outcome = assuming(walk, call, assumed.clone(), body, action)?.0;
    }
    // A call that is overtaken whole keeps its name, or each action would wrap it again.
    if assumed.1.is_some() {
        let (whole, _) = assuming(walk, call, (assumed.0, Some(call)), body, action)?;
        if whole.1 == Some(call) {
            return Ok(whole);
        }
    }
    Ok(outcome)
}

/// The outcome of the body, and whether it used the assumption.
fn assuming(
    walk: &mut Walk<'_>,
    call: Term,
    assumed: Outcome,
    body: Term,
    action: Action,
) -> Walked<(Outcome, bool)> {
    let recursion = Recursion {
        ahead: walk.ahead,
        assumed,
        recurred: false,
    };
    walk.overtaking.insert(call, recursion);
    let outcome = overtake_through(walk, call, body, action);
    let recursion = walk.overtaking.remove(&call);
    Ok((outcome?, recursion.is_some_and(|it| it.recurred)))
}

/// The same outcome, with each term replaced by the remainder that stands for it.
fn named(walk: &mut Walk<'_>, call: Term, action: Action, (edges, overtaken): &Outcome) -> Outcome {
    let mut remainder = |guard| {
        walk.store.intern(Node::Remainder {
            call,
            action,
            guard,
        })
    };
    let edge = |&Edge { guard, .. }: &Edge| {
        let to = remainder(Some(guard));
        Edge { guard, to }
    };
    let mut edges: Edges = edges.iter().map(edge).collect();
    edges.dedup();
    (edges, overtaken.map(|_| remainder(None)))
}

fn open_remainder(walk: &mut Walk<'_>, term: Term) -> Walked<Term> {
    let Node::Remainder {
        call,
        action,
        guard,
    } = *walk.store.node(term)
    else {
        return Ok(Term::STUCK);
    };
    // The remainder means the same wherever it is met, so no assumption may leak in or out.
    let outer = (std::mem::take(&mut walk.overtaking), walk.cycles);
    let outcome = walk.nested(|walk| overtake(walk, call, action));
    (walk.overtaking, walk.cycles) = outer;
    let (edges, overtaken) = outcome?;
    let with = |guard: Guard| edges.iter().filter(move |edge| edge.guard == guard);
    let branches: Terms = match guard {
        Some(guard) => with(guard).map(|edge| edge.to).collect(),
        None => overtaken.into_iter().collect(),
    };
    Ok(walk.store.alt(&branches))
}

/// Rewrites `f = x; f | y` as `x*; y`, since the remainders of a loop stay small.
fn as_loop(walk: &mut Walk<'_>, call: Term, body: Term) -> Walked<Term> {
    let (rounds, exits) = split_rounds(walk, call, body)?;
    let rounds = walk.store.star(rounds);
    Ok(walk.store.cat(rounds, exits))
}

/// Splits a term in two: the runs that end in the call, with that call left off, and the others.
fn split_rounds(walk: &mut Walk<'_>, call: Term, term: Term) -> Walked<(Term, Term)> {
    match walk.store.node(term).clone() {
        _ if term == call => Ok((Term::END, Term::STUCK)),
        Node::Alt(branches) => {
            let (mut rounds, mut exits) = (Terms::new(), Terms::new());
            for branch in branches {
                let (round, exit) = walk.nested(|walk| split_rounds(walk, call, branch))?;
                rounds.push(round);
                exits.push(exit);
            }
            Ok((walk.store.alt(&rounds), walk.store.alt(&exits)))
        }
        Node::Cat(..) => {
            let mut parts = walk.store.sequence(term);
            let last = parts.pop().unwrap_or(Term::END);
            let (round, exit) = walk.nested(|walk| split_rounds(walk, call, last))?;
            let mut after_parts = |rest| match rest {
                Term::STUCK => rest,
                _ => walk.store.cat_all(&parts, rest),
            };
            Ok(match round {
                Term::STUCK => (round, term),
                _ => (after_parts(round), after_parts(exit)),
            })
        }
        _ => Ok((Term::STUCK, term)),
    }
}
