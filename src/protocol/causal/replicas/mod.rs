//! Replicas are equal parts of a `par` that use the same channels, as the workers of a pool do.
//!
//! A message could belong to any of them, and tracking every possibility takes exponentially many
//! states. So a rule picks the owner: a message goes to the oldest round that waits for it. Each
//! module here applies that rule to one shape of part, and says why it loses no run.
//!
//! | Module | The parts | Their age is kept as |
//! |---|---|---|
//! | `in_turn` | repeat one fixed sequence | a counter for each action |
//! | `pool` | take a job, then send any results | a list of the jobs in the queue |
//! | `seniority` | differ only in their bound payloads | the time of each part's enqueue |
//!
//! The first two are policies of one kind of term, [`Replicas`], which `recognise` makes from a
//! `par` under `causal`. A policy only says which rounds can take an action. Overtaking, stopping,
//! slots and eviction are the same for all, so another way to pick the owner is one more policy.
//! The third serves a monitor that holds the parts of a wide `par` separately.
//!
//! `backlog` lets a monitor keep a long queue of either policy outside the term.

pub mod backlog;
mod in_turn;
mod pool;
mod recognise;
pub mod seniority;

use super::overtake;
use crate::protocol::action::Action;
use crate::protocol::term::replicas::{Policy, Replicas};
use crate::protocol::term::{Edge, Term};
use crate::protocol::walk::edges::{Edges, Outcome};
use crate::protocol::walk::{Walk, Walked};
pub(super) use recognise::recognise;

pub(super) fn overtake_replicas(
    walk: &mut Walk<'_>,
    replicas: Box<Replicas>,
    action: Action,
) -> Walked<Outcome> {
    let edges = match replicas.policy {
        Policy::InTurn => in_turn::take(walk, &replicas, action)?,
        Policy::Pool(job) => pool::take(walk, &replicas, job, action)?,
    };
    Ok((edges, overtaken(walk, replicas, action)?))
}

/// The edges of the whole group when one round's `part` takes the action. For each way in which it
/// does, `update` gets a copy of a state in `from` and what is left of the part.
fn advance(
    walk: &mut Walk<'_>,
    from: &[Replicas],
    (part, action): (Term, Action),
    update: impl Fn(&mut Walk<'_>, &mut Replicas, Term) -> Walked<()>,
) -> Walked<Edges> {
    let (own, _) = overtake(walk, part, action)?;
    let mut edges = Edges::new();
    for replicas in from {
        for &Edge { guard, to } in &own {
            walk.spend(1 + replicas.cohorts.len() / 64)?;
            let mut next = Box::new(replicas.clone());
            update(walk, &mut next, to)?;
            let to = walk.store.replicas(next);
            edges.push(Edge { guard, to });
        }
    }
    Ok(edges)
}

/// What is left if the action overtakes the group. It must overtake every unfinished round, and
/// only the rounds that it may overtake can still begin.
fn overtaken(
    walk: &mut Walk<'_>,
    mut replicas: Box<Replicas>,
    action: Action,
) -> Walked<Option<Term>> {
    for term in replicas.terms_mut() {
        match overtake(walk, *term, action)?.1 {
            Some(left) => *term = left,
            None => return Ok(None),
        }
    }
    let (_, round) = overtake(walk, replicas.round, action)?;
    replicas.round = round.unwrap_or(Term::END);
    Ok(Some(walk.store.replicas(replicas)))
}
