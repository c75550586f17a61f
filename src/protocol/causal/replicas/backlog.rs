//! Moves the rounds of a long queue out of a group of replicas, and back into it.
//!
//! A group counts its rounds, so each length of a queue is a new state, and is derived afresh. But
//! a step takes at most one round from a queue, and adds at most one. So a monitor leaves only the
//! oldest few rounds in the term, and evens that window out after each step. The same few states
//! then serve a queue of any length.
//!
//! Example: with 1,000 jobs queued, the term has 4 and the monitor holds 996. A take leaves 3 in
//! the term, and the monitor returns the oldest that it holds.
//!
//! Two things keep this exact. A queue is held only if no rule of its policy counts its rounds.
//! And the group keeps one term for each kind of job that is held, so an action that overtakes the
//! group must overtake those too.

use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use super::in_turn;
use crate::protocol::request::Lazy;
use crate::protocol::store::{CACHED_BYTES, Needs, Store};
use crate::protocol::term::backlog::{Need, Queue, Round, Transfer, WINDOW};
use crate::protocol::term::binding::{HELD, Rewrite};
use crate::protocol::term::replicas::{Cohort, Policy, Replicas, Stage};
use crate::protocol::term::{Flags, Node, Term};
use crate::protocol::walk::rewrite::rewritten;

/// Each queue that a state holds or could begin to hold, with what it needs.
#[inline]
pub fn needs(store: &mut Store, state: Term) -> Needs {
    if !store.has(state, Flags::LONG_QUEUE) {
        return Needs::new();
    }
    if let Some(known) = store.caches.needs.get(&state) {
        return Needs::from_slice(known);
    }
    let found = find_needs(store, state);
    store.caches.needs.insert(state, found.clone());
    store.bytes += 2 * CACHED_BYTES;
    found
}

/// The state after a transfer, and the round that moved. The result is `None` if the groups that
/// have the queue would not all give up the same round.
#[inline]
pub fn transfer(
    store: &mut Store,
    state: Term,
    queue: Queue,
    how: Transfer,
) -> Lazy<Option<(Term, Round)>> {
    if let Some(&known) = store.caches.transfers.get(&(state, queue, how)) {
        return Ok(known);
    }
    let begins = matches!(how, Transfer::Hold { begins: true, .. });
    let mut rounds = Vec::new();
    let after = change_groups(store, state, (queue, begins), |store, group| {
        rounds.push(match how {
            Transfer::Hold { stored, .. } => hold(store, group, queue, stored)?,
            Transfer::Return {
                round,
                last_of_kind,
                last,
            } => {
                put_back(store, group, queue, &[(round, 1)])?;
                unmark(group, queue, last_of_kind.then_some(round.kind), last);
                round
            }
        });
        Ok(())
    })?;
    rounds.dedup();
    let result = (rounds.len() == 1).then(|| (after, rounds[0]));
    store.caches.transfers.insert((state, queue, how), result);
    store.bytes += 2 * CACHED_BYTES;
    Ok(result)
}

/// The state with all the held rounds of a queue back in it. They come oldest first, with counts.
pub fn return_all(
    store: &mut Store,
    state: Term,
    queue: Queue,
    rounds: &[(Round, u64)],
) -> Lazy<Term> {
    change_groups(store, state, (queue, false), |store, group| {
        put_back(store, group, queue, rounds)?;
        unmark(group, queue, None, true);
        Ok(())
    })
}

/// The groups in a state that have a long queue. There are several if it has several ways to go.
fn groups(store: &Store, state: Term) -> Vec<(Term, &Replicas)> {
    let (mut found, mut seen, mut todo) = (Vec::new(), FxHashSet::default(), vec![state]);
    while let Some(term) = todo.pop() {
        if store.has(term, Flags::LONG_QUEUE) && seen.insert(term) {
            match store.node(term) {
                Node::Replicas(group) => found.push((term, &**group)),
                node => node.each_child(|child| todo.push(child)),
            }
        }
    }
    found
}

fn find_needs(store: &Store, state: Term) -> Needs {
    let (groups, mut needs) = (groups(store, state), Needs::new());
    for (_, group) in &groups {
        for &queue in group.held_queues() {
            let need = match length(group, queue).cmp(&WINDOW) {
                std::cmp::Ordering::Less => Need::ReturnOne,
                std::cmp::Ordering::Equal => Need::Nothing,
                std::cmp::Ordering::Greater => Need::HoldOne,
            };
            match needs.iter_mut().find(|it| it.0 == queue) {
                Some(other) if other.1 != need => other.1 = Need::ReturnAll,
                Some(_) => {}
                None => needs.push((queue, need)),
            }
        }
    }
    for queue in groups.iter().flat_map(|it| overflowing(store, it.1)) {
        if needs.iter().all(|it| it.0 != queue) {
            needs.push((queue, Need::Begin));
        }
    }
    needs
}

/// The queues of a group that may be held, and that are one round longer than the window.
fn overflowing(store: &Store, group: &Replicas) -> SmallVec<[Queue; 4]> {
    let mut queues = match group.policy {
        Policy::InTurn => in_turn::unbounded_queues(store, group),
        Policy::Pool(job) => {
            let results = group.at(Stage::Sent).map(|(_, cohort)| cohort.term);
            // A term that reads a slot may be rewritten, and so cannot name a queue.
            let results = results.filter(|&take| store.summary(take).flags.is_empty());
            // The sender of answered jobs waits for a free replica, which depends on their number.
            let jobs = (!job.answered).then_some(Queue::Jobs(job.put));
            results.map(Queue::Results).chain(jobs).collect()
        }
    };
    queues.retain(|queue| length(group, *queue) == WINDOW + 1);
    queues
}

/// Whether the cohort at an index counts the rounds of a queue.
fn is_in(queue: Queue, index: usize, cohort: Cohort) -> bool {
    match queue {
        Queue::Jobs(_) => cohort.stage == Stage::Queued,
        Queue::Results(take) => (cohort.stage, cohort.term) == (Stage::Sent, take),
        Queue::Steps(_, steps) => steps >> index & 1 == 1,
    }
}

fn length(group: &Replicas, queue: Queue) -> u64 {
    let counts = |inside: bool| {
        let cohorts = group.cohorts.iter().enumerate();
        let chosen = cohorts.filter(move |&(index, &it)| is_in(queue, index, it) == inside);
        chosen.map(|(_, cohort)| cohort.count)
    };
    match queue {
        Queue::Jobs(_) | Queue::Results(_) => counts(true).sum(),
        Queue::Steps(..) => counts(true).min().unwrap_or(0) - counts(false).max().unwrap_or(0),
    }
}

/// Changes each group that holds a queue, or with `begins`, each that could begin to.
fn change_groups(
    store: &mut Store,
    mut state: Term,
    (queue, begins): (Queue, bool),
    mut change: impl FnMut(&mut Store, &mut Replicas) -> Lazy<()>,
) -> Lazy<Term> {
    let has_queue = |(_, group): &(Term, &Replicas)| match begins {
        true => overflowing(store, group).contains(&queue),
        false => group.held_queues().contains(&queue),
    };
    let chosen = groups(store, state).into_iter().filter(has_queue);
    let chosen: Vec<_> = chosen.map(|it| (it.0, Box::new(it.1.clone()))).collect();
    for (from, mut group) in chosen {
        change(store, &mut group)?;
        let to = store.replicas(group);
        state = rewritten(store, state, Rewrite::ReplaceGroup { from, to })?;
    }
    Ok(state)
}

fn add_to_counts(group: &mut Replicas, queue: Queue, change: i64) {
    for (index, cohort) in group.cohorts.iter_mut().enumerate() {
        if is_in(queue, index, *cohort) {
            cohort.count = cohort.count.wrapping_add_signed(change);
        }
    }
}

/// Takes the youngest round out of a queue.
fn hold(store: &mut Store, group: &mut Replicas, queue: Queue, stored: Option<u32>) -> Lazy<Round> {
    let youngest = group.at(Stage::Queued).last();
    let held = group.held.get_or_insert_default();
    if !held.queues.contains(&queue) {
        held.queues.push(queue);
    }
    let (Queue::Jobs(_), Some((index, job))) = (queue, youngest) else {
        add_to_counts(group, queue, -1);
        return Ok(Round::default());
    };
    let term = match stored {
        Some(from) => rewritten(store, job.term, Rewrite::Move { from, to: HELD })?,
        None => job.term,
    };
    let place_of = |term| held.kinds.iter().position(|&it| it == term);
    let kind = place_of(term).or(place_of(Term::END));
    let kind = kind.unwrap_or(held.kinds.len());
    held.kinds.resize(held.kinds.len().max(kind + 1), term);
    held.kinds[kind] = term;
    group.remove(index);
    Ok(Round {
        kind: kind as u32,
        slot: stored.filter(|_| term != job.term),
    })
}

/// Puts rounds behind the window. A job that this step has put stays the youngest.
fn put_back(
    store: &mut Store,
    group: &mut Replicas,
    queue: Queue,
    rounds: &[(Round, u64)],
) -> Lazy<()> {
    if !matches!(queue, Queue::Jobs(_)) {
        add_to_counts(group, queue, rounds.iter().map(|it| it.1 as i64).sum());
        return Ok(());
    }
    let mut jobs = Vec::new();
    for &(Round { kind, slot }, count) in rounds {
        let mut term = group.held_kinds()[kind as usize];
        if let Some(to) = slot {
            term = rewritten(store, term, Rewrite::Move { from: HELD, to })?;
        }
        jobs.push(Cohort::new(Stage::Queued, term, count));
    }
    let end = group.at(Stage::Queued).count();
    if length(group, queue) > WINDOW {
        group.remove(end - 1);
        jobs.push(Cohort::new(Stage::Queued, group.cohorts[end - 1].term, 1));
    }
    group.cohorts.insert_from_slice(end, &jobs);
    Ok(())
}

/// Notes that no more jobs of a kind are held, and with `last`, no more rounds of the queue.
fn unmark(group: &mut Replicas, queue: Queue, kind: Option<u32>, last: bool) {
    let Some(held) = &mut group.held else {
        return;
    };
    match (queue, kind) {
        (Queue::Jobs(_), _) if last => held.kinds.clear(),
        (Queue::Jobs(_), Some(kind)) => held.kinds[kind as usize] = Term::END,
        _ => {}
    }
    held.queues.retain(|&it| !last || it != queue);
    if held.queues.is_empty() {
        group.held = None;
    }
}
