//! The successors of a state as a space lists them: each under one name, and within a bound on
//! messages in flight.

use super::build::Terms;
use super::walk::{Walk, Walked};
use super::{Action, Flags, Kind, Move, Node, Term};

type Successors = Vec<(Move, Term)>;

impl Walk<'_> {
    /// A state with the call that it starts with opened, so that a call and its body are one state.
    pub fn unwrapped(&mut self, mut state: Term) -> Walked<Term> {
        const ALIASES: usize = 4;
        let causal = match *self.store.node(state) {
            Node::Causal(body) => Some(body),
            _ => None,
        };
        let (mut head, tail) = self.store.uncons(causal.unwrap_or(state));
        for _ in 0..ALIASES {
            if !matches!(self.store.node(head), Node::Call { .. }) {
                break;
            }
            let body = self.open(head)?;
            // Opening a call that recurs with no action before it would add runs.
            if self.starts_with_call(body) && self.recurs_at_once(head)? {
                break;
            }
            head = body;
            state = self.store.cat(head, tail);
            if causal.is_some() {
                state = self.store.causal(state);
            }
        }
        Ok(state)
    }

    fn starts_with_call(&self, body: Term) -> bool {
        self.store.has(self.store.uncons(body).0, Flags::OPAQUE)
            || self.store.summary(self.store.uncons(body).0).stops != Some(false)
    }

    fn recurs_at_once(&mut self, call: Term) -> Walked<bool> {
        let cycles = self.cycles;
        self.derive_node(call, Action::UNNAMED)?;
        Ok(self.cycles != cycles)
    }

    pub fn successors(&mut self, state: Term) -> Walked<Successors> {
        let mut found = self.transitions(state)?;
        self.each(found.len(), |walk, index| {
            found[index].1 = walk.unwrapped(found[index].1)?;
            Ok(())
        })?;
        Ok(found)
    }

    /// The successors that stay within a bound on messages in flight, and the others.
    pub fn split_by_bound(
        &mut self,
        found: &Successors,
        bound: usize,
    ) -> Walked<(Successors, Successors)> {
        let (mut kept, mut over) = (Vec::with_capacity(found.len()), Vec::new());
        for &(step, target) in found {
            let queued = match step {
                Move::Act(send, _) if send.kind == Kind::Send => {
                    self.queued(target, send, false)? + self.lone_dequeues(target, send)?
                }
                _ => 0,
            };
            if queued <= bound as isize {
                kept.push((step, target));
            } else {
                over.push((step, target));
            }
        }
        Ok((kept, over))
    }

    /// The dequeues that a state starts with outside `causal`, which is dropped around one action.
    fn lone_dequeues(&mut self, term: Term, send: Action) -> Walked<isize> {
        let kind = Kind::Receive;
        match self.store.node(self.store.uncons(term).0).clone() {
            Node::Act(own, _) => Ok(isize::from(own == Action { kind, ..send })),
            Node::Par(parts) => {
                let count = |&part| self.nested(|walk| walk.lone_dequeues(part, send));
                parts.iter().map(count).sum()
            }
            _ => Ok(0),
        }
    }

    /// How many more dequeues than enqueues a state has, under `causal`, on an action's channel.
    fn queued(&mut self, term: Term, channel: Action, causal: bool) -> Walked<isize> {
        let (parts, causal): (Terms, _) = match *self.store.node(term) {
            _ if !causal && !self.store.has(term, Flags::CAUSAL) => return Ok(0),
            Node::Act(own, _) if (own.from, own.to) == (channel.from, channel.to) => {
                return Ok(
                    isize::from(own.kind == Kind::Receive) - isize::from(own.kind == Kind::Send)
                );
            }
            Node::Cat(..) => (self.store.sequence(term), causal),
            Node::Alt(ref parts) | Node::Par(ref parts) => (parts[..].into(), causal),
            Node::Bind { action, body, .. } => ([action, body][..].into(), causal),
            Node::Causal(inner) => ([inner][..].into(), true),
            Node::Pool(ref pool) => {
                let owed: Vec<_> = pool.owed().collect();
                let count = |(part, count)| Ok(self.queued(part, channel, true)? * count as isize);
                return owed.into_iter().map(count).sum();
            }
            Node::Turns(ref turns) => {
                let owed = |kind| self.store.owed(turns, Action { kind, ..channel }) as isize;
                return Ok(owed(Kind::Receive) - owed(Kind::Send));
            }
            Node::Traced(_, inner) => ([inner][..].into(), causal),
            Node::Remainder {
                call,
                action,
                guard,
            } => {
                let took = isize::from(guard.is_some() && action == channel)
                    - isize::from(
                        guard.is_some()
                            && action
                                == Action {
                                    kind: Kind::Receive,
                                    ..channel
                                },
                    );
                return Ok(took + self.nested(|walk| walk.queued(call, channel, true))?);
            }
            _ => return Ok(0),
        };
        let choice = matches!(self.store.node(term), Node::Alt(_));
        let mut total = 0;
        for part in parts {
            let own = self.nested(|walk| walk.queued(part, channel, causal))?;
            total = if choice { total.max(own) } else { total + own };
        }
        Ok(total)
    }
}
