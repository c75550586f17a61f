//! Derivatives under `causal`, where an action may overtake earlier ones of other roles.
//!
//! An action passes a part once that part is cut down to its complete runs that are independent of
//! the action. So each term gives two results: the ways it takes the action, and what is left of it
//! if it is overtaken.

use super::binding::UNBOUND;
use super::build::Terms;
use super::derive::{Edges, derive_leaf, retarget};
use super::store::Key;
use super::walk::{Walk, Walked};
use super::{Action, Edge, Kind, Mode, Node, Term};

pub type Outcome = (Edges, Option<Term>);

impl Walk<'_> {
    pub fn overtake(&mut self, term: Term, action: Action) -> Walked<Outcome> {
        if self.store.summary(term).lanes & action.lanes() == 0 {
            return Ok((Edges::new(), Some(term)));
        }
        let node = self.store.node(term);
        if let Node::Constant | Node::Act(..) = node {
            let passes = match *node {
                Node::Act(own, _) => action.may_overtake(own),
                _ => term == Term::WILDCARD,
            };
            return Ok((derive_leaf(term, node, action), passes.then_some(term)));
        }
        let key = Key::new(term, self.past, action, Mode::Causal);
        if let Some(&derived) = self.store.caches.derived.get(&key) {
            return Ok((self.store.edges(derived).into(), derived.overtaken));
        }
        let cycles = self.cycles;
        let (edges, overtaken) = self.nested(|walk| walk.overtake_node(term, action))?;
        let edges = self.merge(edges)?;
        if self.cycles == cycles {
            self.store.remember(key, &edges, overtaken);
        }
        Ok((edges, overtaken))
    }

    /// Joins edges with one guard into a choice, so that an open choice in each message in flight
    /// does not double the state. Instances of a `bind` stay apart: their payloads differ.
    fn merge(&mut self, mut edges: Edges) -> Walked<Edges> {
        self.spend(edges.len())?;
        edges.sort_unstable();
        edges.dedup();
        let alike = |a: &Edge, b: &Edge| a.guard == b.guard && a.guard.env == Term::NONE;
        let join = |group: &[Edge]| {
            let targets: Terms = group.iter().map(|edge| edge.to).collect();
            let to = self.store.alt(&targets);
            Edge { to, ..group[0] }
        };
        Ok(edges.chunk_by(alike).map(join).collect())
    }

    fn overtake_node(&mut self, term: Term, action: Action) -> Walked<Outcome> {
        match self.store.node(term).clone() {
            Node::Cat(..) => self.overtake_cat(term, action),
            Node::Alt(parts) => {
                let (mut edges, mut left) = (Edges::new(), Terms::new());
                self.each(parts.len(), |walk, index| {
                    let (own, overtaken) = walk.overtake(parts[index], action)?;
                    edges.extend(own);
                    left.extend(overtaken);
                    Ok(())
                })?;
                Ok((edges, (!left.is_empty()).then(|| self.store.alt(&left))))
            }
            Node::Turns(turns) => Ok(self.store.overtake_in_turn(turns, action)),
            Node::Pool(pool) => self.overtake_pool(*pool, action),
            Node::Par(mut parts) => {
                if let Some(grouped) = self.group_loops(&parts)? {
                    let grouped = self.store.par(&grouped);
                    return self.overtake_through(term, grouped, action);
                }
                let (mut edges, mut left) = (Edges::new(), Terms::new());
                self.each(parts.len(), |walk, index| {
                    let (own, overtaken) = walk.overtake(parts[index], action)?;
                    let within = |edge: Edge| walk.store.par_with(&mut parts, index, edge.to);
                    edges.extend(retarget(own, within));
                    left.extend(overtaken);
                    Ok(())
                })?;
                let all = left.len() == parts.len();
                Ok((edges, all.then(|| self.store.par(&left))))
            }
            Node::Star(body) => self.overtake_star(term, body, action),
            Node::Causal(body) => self.overtake_through(term, body, action),
            Node::Bind {
                variable,
                action: binder,
                body,
            } => self.overtake_bind(term, (variable, binder, body), action),
            _ => self.overtake_call(term, action),
        }
    }

    /// The outcome of `inner`, for which `outer` stands.
    pub fn overtake_through(
        &mut self,
        outer: Term,
        inner: Term,
        action: Action,
    ) -> Walked<Outcome> {
        let (edges, overtaken) = self.overtake(inner, action)?;
        let keep_name = |left| if left == inner { outer } else { left };
        Ok((edges, overtaken.map(keep_name)))
    }

    fn overtake_cat(&mut self, term: Term, action: Action) -> Walked<Outcome> {
        let ahead = self.ahead;
        let outcome = self.overtake_parts(term, action);
        self.ahead = ahead;
        outcome
    }

    fn overtake_parts(&mut self, mut rest: Term, action: Action) -> Walked<Outcome> {
        let (mut edges, mut passed) = (Edges::new(), Terms::new());
        while self.store.summary(rest).lanes & action.lanes() != 0 {
            self.spend(1)?;
            let (head, tail) = self.store.uncons(rest);
            let (own, overtaken) = self.overtake(head, action)?;
            for Edge { guard, to } in own {
                self.spend(passed.len())?;
                let after = self.store.cat(to, tail);
                let to = self.store.cat_all(&passed, after);
                edges.push(Edge { guard, to });
            }
            match overtaken {
                None => return Ok((edges, None)),
                Some(Term::END) => {}
                Some(left) => {
                    passed.push(left);
                    self.ahead += 1;
                }
            }
            rest = tail;
        }
        Ok((edges, Some(self.store.cat_all(&passed, rest))))
    }

    fn overtake_star(&mut self, term: Term, body: Term, action: Action) -> Walked<Outcome> {
        if let Some(queues) = self.fan_in(body) {
            return self.overtake_through(term, queues, action);
        }
        let (edges, overtaken) = self.overtake(body, action)?;
        let rounds = self.store.star(overtaken.unwrap_or(Term::END));
        let edges = retarget(edges, |edge| {
            let after = self.store.cat(edge.to, term);
            // Earlier rounds that share no role with the rest of this one may as well be later ones.
            if self.store.summary(rounds).lanes & self.store.summary(edge.to).lanes == 0 {
                after
            } else {
                self.store.cat(rounds, after)
            }
        });
        Ok((edges, Some(rounds)))
    }

    /// A loop over messages from several senders to one receiver is a loop for each sender, side
    /// by side. As written, it would need a state for every order in which they may be received.
    fn fan_in(&mut self, body: Term) -> Option<Term> {
        let Node::Alt(branches) = self.store.node(body) else {
            return None;
        };
        let message = |&branch: &Term| {
            let (head, tail) = self.store.uncons(branch);
            let (&Node::Act(send, _), &Node::Act(take, _)) =
                (self.store.node(head), self.store.node(tail))
            else {
                return None;
            };
            let queued = (send.kind, take.kind) == (Kind::Send, Kind::Receive)
                && (send.from, send.to) == (take.from, take.to)
                && send.from != send.to;
            queued.then_some((send, branch))
        };
        let mut messages: Vec<_> = branches.iter().map(message).collect::<Option<_>>()?;
        messages.sort_unstable();
        let (first, last) = (messages.first()?.0, messages.last()?.0);
        if first == last || messages.iter().any(|(send, _)| send.to != first.to) {
            return None;
        }
        let queue = |group: &[(Action, Term)]| {
            let branches: Terms = group.iter().map(|&(_, branch)| branch).collect();
            let choice = self.store.alt(&branches);
            self.store.star(choice)
        };
        let queues: Terms = messages.chunk_by(|a, b| a.0 == b.0).map(queue).collect();
        Some(self.store.par(&queues))
    }

    fn overtake_bind(
        &mut self,
        term: Term,
        (variable, binder, body): (u32, Term, Term),
        action: Action,
    ) -> Walked<Outcome> {
        if self.overtake(binder, action)?.1.is_none() {
            return Ok((self.derive_bind(term, action)?, None));
        }
        self.ahead += 1;
        let outcome = self.overtake(body, action);
        self.ahead -= 1;
        let (mut edges, overtaken) = outcome?;
        // An action whose sort reads the payload cannot go before it.
        edges.retain(|edge| {
            let reads = self.store.bindings(edge.guard.env);
            !reads.contains(&(variable, UNBOUND))
        });
        let mut rebind = |body| {
            self.store.intern(Node::Bind {
                variable,
                action: binder,
                body,
            })
        };
        let edges = retarget(edges, |edge| rebind(edge.to));
        Ok((edges, overtaken.map(rebind)))
    }
}
