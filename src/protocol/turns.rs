//! Equal loops side by side under `causal`, as in a pool of workers on one queue.
//!
//! A message in flight could belong to any of the loops, and the ways to share them out grow
//! exponentially. But if a round is a fixed line of different actions, it loses no run to deal the
//! rounds out in turn and to give each action to the oldest round that lacks it. For that way asks
//! only what every way implies: an action has happened less often than those it waits for in its
//! round, and less than one round per loop more often than those it waits for in the round before.

use std::cmp::Reverse;

use smallvec::SmallVec;

use super::build::Terms;
use super::causal::Outcome;
use super::derive::retarget;
use super::walk::{Walk, Walked};
use super::{Action, Node, Store, Term};

type Line = SmallVec<[Action; 8]>;

impl Store {
    /// Sorted `parts`, with each group of equal loops as one part. `loop_in` finds a part's loop,
    /// and `wrap` makes a part of a group. `None` if there is no group.
    pub(super) fn take_turns(
        &mut self,
        parts: &[Term],
        loop_in: impl Fn(&Self, Term) -> Option<Term>,
        wrap: impl Fn(&mut Self, Term) -> Term,
    ) -> Option<Terms> {
        if parts.windows(2).all(|two| two[0] != two[1]) {
            return None;
        }
        let mut grouped = Terms::new();
        for equal in parts.chunk_by(|a, b| a == b) {
            let found = loop_in(self, equal[0]).filter(|&it| equal.len() > 1 && self.is_fixed(it));
            if let Some(found) = found {
                let loops = self.intern(Node::Par(vec![found; equal.len()].into()));
                let turns = self.turns(loops);
                grouped.push(wrap(self, turns));
            } else {
                grouped.extend_from_slice(equal);
            }
        }
        (grouped.len() < parts.len()).then_some(grouped)
    }

    fn turns(&mut self, loops: Term) -> Term {
        match self.node(loops) {
            Node::Par(_) => self.intern(Node::Turns(loops)),
            _ => loops,
        }
    }

    /// Whether this is a loop whose rounds all have the same actions, each once.
    fn is_fixed(&self, term: Term) -> bool {
        let Node::Star(round) = *self.node(term) else {
            return false;
        };
        let mut line = Line::new();
        let mut parts = self.sequence(round).into_iter();
        parts.all(|part| self.extend_line(&mut line, part)) && {
            line.sort_unstable();
            line.windows(2).all(|two| two[0] != two[1])
        }
    }

    /// Adds the actions of an action, or of a choice between sorts for one message.
    fn extend_line(&self, line: &mut Line, part: Term) -> bool {
        let action = |term| match *self.node(term) {
            Node::Act(action, _) => Some(action),
            _ => None,
        };
        let message = |&branch: &Term| {
            let (head, tail) = self.uncons(branch);
            let take = action(tail).filter(|it| !it.kind.has_payload());
            (take.is_some() || tail == Term::END).then_some((action(head)?, take))
        };
        let branches = match self.node(part) {
            Node::Alt(branches) => &branches[..],
            _ => std::slice::from_ref(&part),
        };
        let Some(first) = message(&branches[0]) else {
            return false;
        };
        line.push(first.0);
        line.extend(first.1);
        branches.iter().all(|it| message(it) == Some(first))
    }

    /// The actions that a loop's open rounds lack.
    fn owed(&self, state: Term) -> Line {
        let mut line = Line::new();
        for part in self.sequence(state) {
            self.extend_line(&mut line, part);
        }
        line
    }
}

impl Walk<'_> {
    pub(super) fn overtake_in_turn(&mut self, loops: Term, action: Action) -> Walked<Outcome> {
        let Node::Par(mut parts) = self.store.node(loops).clone() else {
            return self.overtake(loops, action);
        };
        // The oldest round that lacks the action is in the last loop that was dealt one. That loop
        // lacks it most often, and owes least among those that do.
        let seniority = |&index: &usize| {
            let owed = self.store.owed(parts[index]);
            let lacks = owed.iter().filter(|&&it| it == action).count();
            (lacks, Reverse(owed.len()))
        };
        let distinct = (0..parts.len()).filter(|&at| at == 0 || parts[at] != parts[at - 1]);
        let index = distinct.max_by_key(seniority).unwrap_or(0);
        self.spend(parts.len())?;
        let (own, overtaken) = self.overtake(parts[index], action)?;
        let edges = retarget(own, |edge| {
            let next = self.store.par_with(&mut parts, index, edge.to);
            self.store.turns(next)
        });
        let left = match overtaken {
            Some(_) => self.overtake_all(&parts, action)?,
            None => None,
        };
        Ok((edges, left))
    }

    fn overtake_all(&mut self, parts: &[Term], action: Action) -> Walked<Option<Term>> {
        let mut left = Terms::new();
        for &part in parts {
            match self.overtake(part, action)?.1 {
                Some(rest) => left.push(rest),
                None => return Ok(None),
            }
        }
        let left = self.store.par(&left);
        Ok(Some(self.store.turns(left)))
    }
}
