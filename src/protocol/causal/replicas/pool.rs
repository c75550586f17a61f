//! Replicas in which a worker takes a job and then sends results, in any number and order.
//!
//! A round passes through the stages queued, busy and sent, and it occupies a replica only while
//! it is busy. Jobs leave the queue oldest first, so a job needs no replica until it is taken. The
//! receiver of a result does nothing else in a round and cannot tell the replicas apart, so a
//! result needs none once it is sent.
//!
//! Example: with 2 workers and the round `job; (ok | error)`, any number of jobs may be queued. Two
//! may be taken, and a third only after an `ok` or an `error` has been sent.

use std::borrow::Cow;
use std::slice;

use super::advance;
use crate::protocol::action::{Action, Kind};
use crate::protocol::causal::{may_stop, overtake};
use crate::protocol::term::replicas::{Job, Replicas, Stage};
use crate::protocol::term::{Edge, Term};
use crate::protocol::walk::edges::Edges;
use crate::protocol::walk::{Walk, Walked};

pub fn take(walk: &mut Walk<'_>, pool: &Replicas, job: Job, action: Action) -> Walked<Edges> {
    if action == job.put {
        put_job(walk, pool, job)
    } else if job.put.dequeue() == Some(action) {
        take_job(walk, pool, action)
    } else {
        pass_result(walk, pool, job, action)
    }
}

/// The ways in which the pool has a free replica. If all are in use, a busy round that may stop is
/// taken to have stopped.
fn with_free_replica<'a>(
    walk: &mut Walk<'_>,
    pool: &'a Replicas,
    in_use: u64,
) -> Walked<Cow<'a, [Replicas]>> {
    if in_use < u64::from(pool.copies) {
        return Ok(slice::from_ref(pool).into());
    }
    let mut pools = Vec::new();
    for (index, busy) in pool.at(Stage::Busy) {
        if may_stop(walk, busy.term)? {
            let mut next = pool.clone();
            next.remove(index);
            pools.push(next);
        }
    }
    Ok(pools.into())
}

fn put_job(walk: &mut Walk<'_>, pool: &Replicas, Job { put, answered }: Job) -> Walked<Edges> {
    let buffered = put.kind == Kind::Send;
    let stage = if buffered { Stage::Queued } else { Stage::Busy };
    let in_use = match answered || !buffered {
        true => pool.count(Stage::Queued) + pool.count(Stage::Busy),
        false => 0,
    };
    let pools = with_free_replica(walk, pool, in_use)?;
    let not_begun = pool.at(Stage::NotBegun).next();
    let round = not_begun.map_or(pool.round, |(_, cohort)| cohort.term);
    advance(walk, &pools, (round, put), |_, next, rest| {
        if let Some((index, _)) = not_begun {
            next.remove(index);
        }
        next.add(stage, rest);
        Ok(())
    })
}

fn take_job(walk: &mut Walk<'_>, pool: &Replicas, take: Action) -> Walked<Edges> {
    let Some((index, oldest)) = pool.at(Stage::Queued).next() else {
        return Ok(Edges::new());
    };
    let pools = with_free_replica(walk, pool, pool.count(Stage::Busy))?;
    advance(walk, &pools, (oldest.term, take), |_, next, rest| {
        next.remove(index);
        next.add(Stage::Busy, rest);
        Ok(())
    })
}

/// Sends a result from any busy round, or takes one that was sent.
fn pass_result(walk: &mut Walk<'_>, pool: &Replicas, job: Job, action: Action) -> Walked<Edges> {
    // An answer to the job's sender stays in its round, since the sender's next job waits for it.
    let detached = action.dequeue().filter(|take| take.to != job.put.from);
    let mut edges = Edges::new();
    for (index, cohort) in pool.at(Stage::Busy).chain(pool.at(Stage::Sent)) {
        let update = |walk: &mut Walk<'_>, next: &mut Replicas, mut rest| {
            next.remove(index);
            if let Some(take) = detached {
                rest = detach_dequeue(walk, next, rest, take)?;
            }
            if rest != Term::END {
                next.add(cohort.stage, rest);
            }
            Ok(())
        };
        edges.extend(advance(
            walk,
            slice::from_ref(pool),
            (cohort.term, action),
            update,
        )?);
    }
    Ok(edges)
}

/// Moves the dequeue of the result that a round has just sent to the last stage, and gives what is
/// left of the round.
fn detach_dequeue(
    walk: &mut Walk<'_>,
    pool: &mut Replicas,
    round: Term,
    take: Action,
) -> Walked<Term> {
    let [Edge { guard, to }] = overtake(walk, round, take)?.0[..] else {
        return Ok(round);
    };
    pool.add(Stage::Sent, walk.store.act(take, guard));
    Ok(to)
}
