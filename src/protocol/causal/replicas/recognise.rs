//! Finds the equal parts of a `par` that can be tracked as replicas, and picks their policy.
//!
//! A loop whose round is a fixed sequence of different actions runs in turn. Otherwise the parts
//! form a pool if every path through a round is one job, followed by messages from the role that
//! took it. Parts of any other shape stay apart, which is right too but can take more states.

use super::in_turn;
use crate::protocol::action::{Action, Kind};
use crate::protocol::causal::open;
use crate::protocol::store::Terms;
use crate::protocol::term::replicas::{Job, Replicas};
use crate::protocol::term::{Flags, Node, Term};
use crate::protocol::walk::{Walk, Walked};

/// A round with more parts than this is not grouped. That also rules out recursive rounds.
const MAX_PARTS: usize = 200;

/// What has been seen of a round, on any path.
#[derive(Default)]
struct Survey {
    parts: usize,
    job: Option<Action>,
    results: Vec<Action>,
    binds: bool,
}

/// How far a path through a round has come.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Progress {
    begun: bool,
    /// The dequeue that must come next.
    awaited: Option<Action>,
    /// On every path here, the last message went to the job's sender.
    answered: bool,
}

impl Survey {
    fn act(&mut self, action: Action, progress: Progress) -> Option<Progress> {
        if let Some(awaited) = progress.awaited {
            return (action == awaited).then_some(Progress {
                awaited: None,
                ..progress
            });
        }
        let job = *self.job.get_or_insert(action);
        let fits = match progress.begun {
            true => action.from == job.to,
            false => action == job,
        };
        self.results.extend(progress.begun.then_some(action));
        (fits && action.kind.has_payload() && action.from != action.to).then_some(Progress {
            begun: true,
            awaited: action.dequeue(),
            answered: action.to == job.from,
        })
    }

    fn job(&self, end: Progress) -> Option<Job> {
        let (put, answered) = (self.job?, end.answered);
        // A dequeue would hold up a handshake with the same role in a later round.
        let mixed = |result: &Action| {
            let kind = Kind::Sync;
            result.kind == Kind::Send && self.results.contains(&Action { kind, ..*result })
        };
        let fits = |result: &Action| match result.to == put.from {
            true => answered,
            false => !mixed(result),
        };
        let whole = end.begun && end.awaited.is_none();
        (whole && self.results.iter().all(fits)).then_some(Job { put, answered })
    }
}

/// The sorted `parts` with each group of replicas as one part, or `None` if there is no group.
pub fn recognise(walk: &mut Walk<'_>, parts: &[Term]) -> Walked<Option<Terms>> {
    let mut grouped = Terms::new();
    for equal in parts.chunk_by(|a, b| a == b) {
        let group = match equal {
            [_] => None,
            _ => group(walk, equal[0], equal.len() as u32)?,
        };
        grouped.extend_from_slice(group.as_ref().map_or(equal, std::slice::from_ref));
    }
    Ok((grouped.len() < parts.len()).then_some(grouped))
}

fn group(walk: &mut Walk<'_>, part: Term, count: u32) -> Walked<Option<Term>> {
    // The rounds of a service may differ in their channels and their deadlines.
    if walk.store.has(part, Flags::SERVICE) {
        return Ok(None);
    }
    let (round, in_turn) = match *walk.store.node(part) {
        Node::Star(round) => (round, in_turn::start(walk.store, round, count)),
        _ => (part, None),
    };
    // A history tells dequeues apart by the sorts of their messages, which a pool would mix up.
    if in_turn.is_some() || walk.history != Term::NONE {
        return Ok(in_turn);
    }
    let mut survey = Survey::default();
    let end = follow_round(walk, round, Progress::default(), &mut survey)?;
    // Single rounds have few states anyway, unless their payloads tell them apart.
    let repeats = round != part;
    let job = end.and_then(|end| survey.job(end));
    let job = job.filter(|_| repeats || survey.binds);
    Ok(job.map(|job| {
        walk.store
            .replicas(Replicas::pool(round, job, count, repeats).into())
    }))
}

/// The progress after a part of a round, or `None` if the round is not a job and its results.
fn follow_round(
    walk: &mut Walk<'_>,
    term: Term,
    progress: Progress,
    survey: &mut Survey,
) -> Walked<Option<Progress>> {
    survey.parts += 1;
    survey.binds |= matches!(walk.store.node(term), Node::Bind { .. });
    let between_messages = progress.begun && progress.awaited.is_none();
    let (branches, in_parallel): (Terms, _) = match walk.store.node(term).clone() {
        _ if survey.parts > MAX_PARTS || walk.store.has(term, Flags::SERVICE) => return Ok(None),
        _ if term == Term::END => return Ok(Some(progress)),
        Node::Act(action, _) => return Ok(survey.act(action, progress)),
        Node::Cat(first, second)
        | Node::Bind {
            action: first,
            body: second,
            ..
        } => {
            return match follow_round(walk, first, progress, survey)? {
                Some(progress) => follow_round(walk, second, progress, survey),
                None => Ok(None),
            };
        }
        Node::Call { .. } => ([open(walk, term)?][..].into(), false),
        Node::Alt(branches) => (branches[..].into(), false),
        Node::Star(body) if between_messages => ([Term::END, body][..].into(), false),
        Node::Par(parts) if between_messages => (parts[..].into(), true),
        _ => return Ok(None),
    };
    let mut joined: Option<Progress> = None;
    for branch in branches {
        let Some(end) = follow_round(walk, branch, progress, survey)? else {
            return Ok(None);
        };
        let other = joined.unwrap_or(end);
        if (other.begun, other.awaited) != (end.begun, end.awaited)
            || in_parallel && end.awaited.is_some()
        {
            return Ok(None);
        }
        let answered = other.answered && end.answered && !in_parallel;
        joined = Some(Progress { answered, ..end });
    }
    Ok(joined)
}
