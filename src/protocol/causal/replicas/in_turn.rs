//! Replicas that each repeat the same fixed sequence of different actions.
//!
//! It does not matter which loop runs which round. So we deal the rounds out in turn, give each
//! action to the oldest round that lacks it, and keep one counter for each action.
//!
//! Example: with the round `job; result` and 2 loops, a third `job` may be taken only after the
//! first `result`.
//!
//! This loses no run, because it demands only two things, and both hold however the rounds are
//! shared out. An action cannot have happened more often than one that it waits for in its own
//! round. And it can be at most one round for each loop ahead of one that it waits for in the
//! loop's previous round.

use std::slice;

use smallvec::SmallVec;

use super::advance;
use crate::protocol::action::Action;
use crate::protocol::store::{Store, Terms};
use crate::protocol::term::backlog::Queue;
use crate::protocol::term::replicas::Replicas;
use crate::protocol::term::{Node, Term};
use crate::protocol::walk::edges::Edges;
use crate::protocol::walk::{Walk, Walked};

/// So many loops of a round, or `None` unless the round always has the same actions, each once.
pub fn start(store: &mut Store, round: Term, copies: u32) -> Option<Term> {
    let (mut steps, mut actions) = (Vec::new(), Vec::new());
    for part in store.sequence(round) {
        // A choice will do if its branches are one message with different sorts.
        let branches: Terms = match store.node(part) {
            Node::Alt(branches) => branches[..].into(),
            _ => [part][..].into(),
        };
        let (put, take) = store.uncons(branches[0]);
        let action = single_action(store, put)?;
        let same_message = |&branch: &Term| {
            let (head, tail) = store.uncons(branch);
            (single_action(store, head) == Some(action) && tail == take).then_some(head)
        };
        steps.push(
            branches
                .iter()
                .map(same_message)
                .collect::<Option<Terms>>()?,
        );
        actions.push(action);
        if take != Term::END {
            steps.push([take][..].into());
            actions.push(single_action(store, take)?);
        }
    }
    actions.sort_unstable();
    if actions.windows(2).any(|two| two[0] == two[1]) {
        return None;
    }
    let steps: Terms = steps.iter().map(|sorts| store.alt(sorts)).collect();
    Some(store.replicas(Replicas::in_turn(round, &steps, copies).into()))
}

fn single_action(store: &Store, term: Term) -> Option<Action> {
    match *store.node(term) {
        Node::Act(action, _) => Some(action),
        _ => None,
    }
}

fn action_of_step(store: &Store, step: Term) -> Option<Action> {
    match store.node(step) {
        Node::Alt(sorts) => single_action(store, sorts[0]),
        _ => single_action(store, step),
    }
}

fn actions_of(store: &Store, replicas: &Replicas) -> SmallVec<[Action; 8]> {
    let steps = replicas.cohorts.iter();
    steps
        .filter_map(|it| action_of_step(store, it.term))
        .collect()
}

/// Each set of steps that lag behind all the others, unless [`take`] limits how far they may.
pub fn unbounded_queues(store: &Store, replicas: &Replicas) -> SmallVec<[Queue; 4]> {
    let (steps, actions) = (&replicas.cohorts, actions_of(store, replicas));
    let mut queues = SmallVec::new();
    if steps.len() > u64::BITS as usize {
        return queues;
    }
    for least in steps.iter().map(|it| it.count).filter(|&count| count > 0) {
        let lags = |index: &usize| steps[*index].count >= least;
        let holds_up = |late: usize| {
            (0..late).any(|early| !lags(&early) && !actions[early].may_overtake(actions[late]))
        };
        let lagging = (0..steps.len()).filter(lags);
        if !lagging.clone().any(holds_up) {
            queues.push(Queue::Steps(actions[0], lagging.map(|it| 1 << it).sum()));
        }
    }
    queues
}

/// Gives the action to the oldest round that lacks it, or else to a new round.
pub fn take(walk: &mut Walk<'_>, replicas: &Replicas, action: Action) -> Walked<Edges> {
    let (steps, actions) = (&replicas.cohorts, actions_of(walk.store, replicas));
    let Some(index) = actions.iter().position(|&it| it == action) else {
        return Ok(Edges::new());
    };
    // A step's count is the number of rounds that have begun and still lack it.
    let lacking = steps[index].count;
    let need_not_wait_for = |other: usize| {
        let rounds_back = if other < index { 0 } else { replicas.copies };
        action.may_overtake(actions[other]) || steps[other].count < lacking + u64::from(rounds_back)
    };
    let has_round = lacking > 0 || replicas.round != Term::END;
    if !has_round || !(0..steps.len()).all(need_not_wait_for) {
        return Ok(Edges::new());
    }
    let step = (steps[index].term, action);
    advance(walk, slice::from_ref(replicas), step, |_, next, _| {
        if lacking == 0 {
            next.cohorts.iter_mut().for_each(|step| step.count += 1);
        }
        next.remove(index);
        Ok(())
    })
}
