//! Equal loops side by side under `causal`, as in a pool of workers on one queue.
//!
//! A message in flight could belong to any of the loops, and the ways to share them out grow
//! exponentially. But if a round is a fixed line of different actions, it loses no run to deal the
//! rounds out in turn and to give each action to the oldest round that lacks it. For that way asks
//! only what every way implies: an action has happened less often than those it waits for in its
//! round, and less than one round per loop more often than those it waits for in the round before.
//! So the state is a count for each action, whatever the number of loops and of messages in flight.

use smallvec::{SmallVec, smallvec};

use super::causal::Outcome;
use super::derive::Edges;
use super::{Action, Edge, Guard, Node, Store, Term};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Turns {
    pub round: Term,
    loops: u32,
    /// No round may begin once the loops have been overtaken.
    ending: bool,
    /// For each step of a round, how many of the rounds that have begun lack it.
    owed: Box<[u64]>,
}

impl Turns {
    pub fn owes_nothing(&self) -> bool {
        self.owed.iter().all(|&count| count == 0)
    }

    pub fn heap_bytes(&self) -> usize {
        size_of_val(&*self.owed)
    }

    /// Whether the oldest round that lacks this step, or a new one, may take it.
    fn may_take(&self, line: &[Step], index: usize) -> bool {
        let own = self.owed[index];
        let is_done = |other: usize| {
            let rounds_back = if other < index { 0 } else { self.loops };
            self.owed[other] < own + u64::from(rounds_back)
        };
        let passes = |other: usize| line[index].action.may_overtake(line[other].action);
        (own > 0 || !self.ending) && (0..line.len()).all(|other| passes(other) || is_done(other))
    }

    fn after(&self, index: usize) -> Self {
        let mut next = self.clone();
        if self.owed[index] == 0 {
            next.owed.iter_mut().for_each(|count| *count += 1);
        }
        next.owed[index] -= 1;
        next
    }
}

struct Step {
    action: Action,
    guards: SmallVec<[Guard; 1]>,
}

type Line = SmallVec<[Step; 4]>;

impl Store {
    /// So many loops of a round, or `None` unless it always has the same actions, each once.
    pub(super) fn turns_of(&mut self, round: Term, loops: u32) -> Option<Term> {
        let mut actions: Vec<_> = self.line(round)?.iter().map(|step| step.action).collect();
        actions.sort_unstable();
        let differ = actions.windows(2).all(|two| two[0] != two[1]);
        let turns = Turns {
            round,
            loops,
            ending: false,
            owed: vec![0; actions.len()].into(),
        };
        differ.then(|| self.turns(turns))
    }

    fn turns(&mut self, turns: Turns) -> Term {
        if turns.ending && turns.owes_nothing() {
            return Term::END;
        }
        self.intern(Node::Turns(turns))
    }

    /// The steps of a round whose parts are actions, or choices between sorts for one message.
    fn line(&self, round: Term) -> Option<Line> {
        let step = |term| match *self.node(term) {
            Node::Act(action, guard) => Some(Step {
                action,
                guards: smallvec![guard],
            }),
            _ => None,
        };
        let mut line = Line::new();
        for part in self.sequence(round) {
            let Node::Alt(branches) = self.node(part) else {
                line.push(step(part)?);
                continue;
            };
            let (head, take) = self.uncons(branches[0]);
            let mut put = step(head)?;
            for &branch in &branches[1..] {
                let (head, tail) = self.uncons(branch);
                let other = step(head).filter(|it| it.action == put.action && tail == take)?;
                put.guards.extend(other.guards);
            }
            line.push(put);
            if take != Term::END {
                line.push(step(take)?);
            }
        }
        Some(line)
    }

    /// How many of the rounds that have begun lack this action.
    pub(super) fn owed(&self, turns: &Turns, action: Action) -> u64 {
        let line = self.line(turns.round).unwrap_or_default();
        let index = line.iter().position(|step| step.action == action);
        index.map_or(0, |index| turns.owed[index])
    }

    pub(super) fn overtake_in_turn(&mut self, mut turns: Turns, action: Action) -> Outcome {
        let line = self.line(turns.round).unwrap_or_default();
        let mut edges = Edges::new();
        let index = line.iter().position(|step| step.action == action);
        if let Some(index) = index.filter(|&index| turns.may_take(&line, index)) {
            let to = self.turns(turns.after(index));
            edges.extend(line[index].guards.iter().map(|&guard| Edge { guard, to }));
        }
        for (step, &owed) in line.iter().zip(&turns.owed) {
            if !action.may_overtake(step.action) {
                if owed > 0 {
                    return (edges, None);
                }
                turns.ending = true;
            }
        }
        (edges, Some(self.turns(turns)))
    }
}
