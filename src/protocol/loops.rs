//! Finds the equal loops in a `par` under `causal` that can be run in turns or as a pool.

use super::build::Terms;
use super::pool::{Job, Pool};
use super::walk::{Walk, Walked};
use super::{Action, Kind, Node, Term};

/// A round with more parts than this is not looked into. That also stops at a recursion.
const MAX_PARTS: usize = 200;

/// What has been seen of a round, on any path.
#[derive(Default)]
struct Seen {
    parts: usize,
    job: Option<Action>,
    results: Vec<Action>,
    binds: bool,
}

/// A place in a round.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Place {
    begun: bool,
    /// The dequeue that must come next.
    awaited: Option<Action>,
    /// On every path here, the last message went to the job's sender.
    answered: bool,
}

impl Seen {
    fn act(&mut self, action: Action, place: Place) -> Option<Place> {
        if let Some(awaited) = place.awaited {
            return (action == awaited).then_some(Place {
                awaited: None,
                ..place
            });
        }
        let job = *self.job.get_or_insert(action);
        let fits = match place.begun {
            true => action.from == job.to,
            false => action == job,
        };
        self.results.extend(place.begun.then_some(action));
        (fits && action.kind.has_payload() && action.from != action.to).then_some(Place {
            begun: true,
            awaited: action.dequeue(),
            answered: action.to == job.from,
        })
    }

    fn job(&self, end: Place) -> Option<Job> {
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

impl Walk<'_> {
    /// Sorted `parts`, with each group of such loops as one part. `None` if there is no group.
    pub(super) fn group_loops(&mut self, parts: &[Term]) -> Walked<Option<Terms>> {
        let mut grouped = Terms::new();
        for equal in parts.chunk_by(|a, b| a == b) {
            let group = match equal {
                [_] => None,
                _ => self.group(equal[0], equal.len() as u32)?,
            };
            grouped.extend_from_slice(group.as_ref().map_or(equal, std::slice::from_ref));
        }
        Ok((grouped.len() < parts.len()).then_some(grouped))
    }

    fn group(&mut self, part: Term, count: u32) -> Walked<Option<Term>> {
        let (round, turns) = match *self.store.node(part) {
            Node::Star(round) => (round, self.store.turns_of(round, count)),
            _ => (part, None),
        };
        // In a history, dequeues differ by their sorts.
        if turns.is_some() || self.past != Term::NONE {
            return Ok(turns);
        }
        let mut seen = Seen::default();
        let end = self.follow_round(round, Place::default(), &mut seen)?;
        // Single rounds have few states anyway, unless their payloads tell them apart.
        let repeats = round != part;
        let job = end.and_then(|end| seen.job(end));
        let job = job.filter(|_| repeats || seen.binds);
        Ok(job.map(|job| self.store.pool(Pool::new(round, job, count, repeats))))
    }

    /// The place after a part of a round, or `None` if the round is not a job and its results.
    fn follow_round(&mut self, term: Term, place: Place, seen: &mut Seen) -> Walked<Option<Place>> {
        seen.parts += 1;
        seen.binds |= matches!(self.store.node(term), Node::Bind { .. });
        let between_messages = place.begun && place.awaited.is_none();
        let (branches, in_parallel): (Terms, _) = match self.store.node(term).clone() {
            _ if seen.parts > MAX_PARTS => return Ok(None),
            _ if term == Term::END => return Ok(Some(place)),
            Node::Act(action, _) => return Ok(seen.act(action, place)),
            Node::Cat(first, second)
            | Node::Bind {
                action: first,
                body: second,
                ..
            } => {
                return match self.follow_round(first, place, seen)? {
                    Some(place) => self.follow_round(second, place, seen),
                    None => Ok(None),
                };
            }
            Node::Call { .. } => ([self.open(term)?][..].into(), false),
            Node::Alt(branches) => (branches[..].into(), false),
            Node::Star(body) if between_messages => ([Term::END, body][..].into(), false),
            Node::Par(parts) if between_messages => (parts[..].into(), true),
            _ => return Ok(None),
        };
        let mut joined: Option<Place> = None;
        for branch in branches {
            let Some(end) = self.follow_round(branch, place, seen)? else {
                return Ok(None);
            };
            let other = joined.unwrap_or(end);
            if (other.begun, other.awaited) != (end.begun, end.awaited)
                || in_parallel && end.awaited.is_some()
            {
                return Ok(None);
            }
            let answered = other.answered && end.answered && !in_parallel;
            joined = Some(Place { answered, ..end });
        }
        Ok(joined)
    }
}
