//! Calls under `causal`. An action may overtake any number of rounds of a recursion, so what is
//! left of the call is itself recursive: a least fixed point, named by `Node::Remainder`.

use super::build::Terms;
use super::causal::Outcome;
use super::derive::Edges;
use super::limits::{self, MAX_OPEN_CALLS};
use super::resume::Purpose;
use super::walk::{Walk, Walked};
use super::{Action, Edge, Guard, Node, Term};

/// A call that is being derived, and what to assume of it where it recurs.
pub struct Recursion {
    ahead: usize,
    assumed: Outcome,
    recurred: bool,
}

impl Walk<'_> {
    pub fn overtake_call(&mut self, call: Term, action: Action) -> Walked<Outcome> {
        if let Some(recursion) = self.overtaking.get_mut(&call) {
            self.cycles += 1;
            if recursion.ahead == self.ahead {
                // Recursion with no action before it adds nothing.
                return Ok(Outcome::default());
            }
            recursion.recurred = true;
            return Ok(recursion.assumed.clone());
        }
        if self.overtaking.len() > MAX_OPEN_CALLS {
            return Err(match self.ahead {
                0 => limits::expansion().into(),
                _ => limits::overtaking(MAX_OPEN_CALLS).into(),
            });
        }
        let body = self.open_for(call, Purpose::Overtake(action))?;
        let (mut outcome, recurred) = self.assuming(call, Outcome::default(), body, action)?;
        if !recurred {
            return Ok(outcome);
        }
        let body = self.as_loop(call, body)?;
        let mut assumed = Outcome::default();
        loop {
            let next = self.named(call, action, &outcome);
            let settled = next == assumed;
            assumed = next;
            if settled {
                break;
            }
            outcome = self.assuming(call, assumed.clone(), body, action)?.0;
        }
        // A call that is overtaken whole keeps its name, or each action would wrap it again.
        if assumed.1.is_some() {
            let (whole, _) = self.assuming(call, (assumed.0, Some(call)), body, action)?;
            if whole.1 == Some(call) {
                return Ok(whole);
            }
        }
        Ok(outcome)
    }

    /// The outcome of the body, and whether it used the assumption.
    fn assuming(
        &mut self,
        call: Term,
        assumed: Outcome,
        body: Term,
        action: Action,
    ) -> Walked<(Outcome, bool)> {
        let recursion = Recursion {
            ahead: self.ahead,
            assumed,
            recurred: false,
        };
        self.overtaking.insert(call, recursion);
        let outcome = self.overtake_through(call, body, action);
        let recursion = self.overtaking.remove(&call);
        Ok((outcome?, recursion.is_some_and(|it| it.recurred)))
    }

    /// The same outcome, with each term replaced by the remainder that stands for it.
    fn named(&mut self, call: Term, action: Action, (edges, overtaken): &Outcome) -> Outcome {
        let mut remainder = |guard| {
            self.store.intern(Node::Remainder {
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

    pub fn open_remainder(&mut self, term: Term) -> Walked<Term> {
        let Node::Remainder {
            call,
            action,
            guard,
        } = *self.store.node(term)
        else {
            return Ok(Term::STUCK);
        };
        // The remainder means the same wherever it is met, so no assumption may leak in or out.
        let outer = (std::mem::take(&mut self.overtaking), self.cycles);
        let outcome = self.nested(|walk| walk.overtake(call, action));
        (self.overtaking, self.cycles) = outer;
        let (edges, overtaken) = outcome?;
        let with = |guard: Guard| edges.iter().filter(move |edge| edge.guard == guard);
        let branches: Terms = match guard {
            Some(guard) => with(guard).map(|edge| edge.to).collect(),
            None => overtaken.into_iter().collect(),
        };
        Ok(self.store.alt(&branches))
    }

    /// The body with its tail calls to itself written as a star, whose remainders stay small.
    fn as_loop(&mut self, call: Term, body: Term) -> Walked<Term> {
        let (rounds, exits) = self.split_rounds(call, body)?;
        let rounds = self.store.star(rounds);
        Ok(self.store.cat(rounds, exits))
    }

    /// The runs of a term that end in the call, without it, and the other runs.
    fn split_rounds(&mut self, call: Term, term: Term) -> Walked<(Term, Term)> {
        match self.store.node(term).clone() {
            _ if term == call => Ok((Term::END, Term::STUCK)),
            Node::Alt(branches) => {
                let (mut rounds, mut exits) = (Terms::new(), Terms::new());
                for branch in branches {
                    let (round, exit) = self.nested(|walk| walk.split_rounds(call, branch))?;
                    rounds.push(round);
                    exits.push(exit);
                }
                Ok((self.store.alt(&rounds), self.store.alt(&exits)))
            }
            Node::Cat(..) => {
                let mut parts = self.store.sequence(term);
                let last = parts.pop().unwrap_or(Term::END);
                let (round, exit) = self.nested(|walk| walk.split_rounds(call, last))?;
                let mut after_parts = |rest| match rest {
                    Term::STUCK => rest,
                    _ => self.store.cat_all(&parts, rest),
                };
                Ok(match round {
                    Term::STUCK => (round, term),
                    _ => (after_parts(round), after_parts(exit)),
                })
            }
            _ => Ok((Term::STUCK, term)),
        }
    }
}
