//! Constructors that keep terms in a normal form, so that equal states get one id.
//!
//! For example, `alt` flattens, sorts and removes repeats, so `a | (b | a)` and `b | a` are one
//! term. Without that, each round of a loop could give a new state.

use smallvec::SmallVec;

use super::{Retention, Store};
use crate::protocol::action::Action;
use crate::protocol::term::binding::UNBOUND;
use crate::protocol::term::replicas::Replicas;
use crate::protocol::term::{Guard, Node, Term};
use crate::{Error, Result};

/// Roughly what a host keeps for each call that it expands. It counts against the budget.
const HOST_BYTES: usize = 1024;

pub type Terms = SmallVec<[Term; 8]>;

impl Store {
    pub fn act(&mut self, action: Action, guard: Guard) -> Term {
        self.intern(Node::Act(action, guard))
    }

    /// The first part of a sequence and the others. Any other term is a sequence of one.
    #[inline]
    pub fn uncons(&self, term: Term) -> (Term, Term) {
        match *self.node(term) {
            Node::Cat(head, tail) => (head, tail),
            _ => (term, Term::END),
        }
    }

    pub fn sequence(&self, mut term: Term) -> Terms {
        let mut parts = Terms::new();
        while term != Term::END {
            let (head, tail) = self.uncons(term);
            parts.push(head);
            term = tail;
        }
        parts
    }

    /// `first`, then `rest`. This takes time in proportion to the length of `first`.
    pub fn cat(&mut self, first: Term, mut rest: Term) -> Term {
        if rest == Term::END {
            return first;
        }
        for &part in self.sequence(first).iter().rev() {
            rest = match part {
                Term::STUCK => part,
                _ => self.intern(Node::Cat(part, rest)),
            };
        }
        rest
    }

    pub fn cat_all(&mut self, parts: &[Term], rest: Term) -> Term {
        let prepend = |rest, &part| self.cat(part, rest);
        parts.iter().rev().fold(rest, prepend)
    }

    pub fn alt(&mut self, branches: &[Term]) -> Term {
        if let [only] = branches {
            return *only;
        }
        let mut flat = Vec::with_capacity(branches.len());
        for &branch in branches {
            match self.node(branch) {
                Node::Alt(inner) => flat.extend_from_slice(inner),
                _ if branch == Term::STUCK => {}
                _ => flat.push(branch),
            }
        }
        flat.sort_unstable();
        flat.dedup();
        match flat[..] {
            [] => Term::STUCK,
            [only] => only,
            _ => self.intern(Node::Alt(flat.into())),
        }
    }

    pub fn par(&mut self, parts: &[Term]) -> Term {
        let mut flat = Vec::with_capacity(parts.len());
        for &part in parts {
            match self.node(part) {
                Node::Par(inner) => flat.extend_from_slice(inner),
                _ if part == Term::END => {}
                _ => flat.push(part),
            }
        }
        flat.sort_unstable();
        if flat.windows(2).any(|two| two[0] == two[1]) {
            flat = self.with_loops_together(&flat);
        }
        match flat[..] {
            [] => Term::END,
            [only] => only,
            _ => self.intern(Node::Par(flat.into())),
        }
    }

    /// Turns `causal(x) ∥ causal(x)` into `causal(x ∥ x)`, where the parts can become replicas.
    fn with_loops_together(&mut self, sorted: &[Term]) -> Vec<Term> {
        let may_group =
            |head: &Node| matches!(head, Node::Star(_) | Node::Bind { .. } | Node::Call { .. });
        let mut parts = Vec::with_capacity(sorted.len());
        for equal in sorted.chunk_by(|a, b| a == b) {
            match *self.node(equal[0]) {
                Node::Causal(body)
                    if equal.len() > 1 && may_group(self.node(self.uncons(body).0)) =>
                {
                    let loops = self.intern(Node::Par(vec![body; equal.len()].into()));
                    parts.push(self.intern(Node::Causal(loops)));
                }
                _ => parts.extend_from_slice(equal),
            }
        }
        parts.sort_unstable();
        parts
    }

    /// `parts` side by side, with the one at `index` replaced.
    pub fn par_with(&mut self, parts: &mut [Term], index: usize, part: Term) -> Term {
        let before = std::mem::replace(&mut parts[index], part);
        let result = self.par(parts);
        parts[index] = before;
        result
    }

    pub fn star(&mut self, body: Term) -> Term {
        let repeats = |term: &Term| matches!(self.node(*term), Node::Star(_));
        match self.node(body) {
            _ if matches!(body, Term::END | Term::STUCK) => Term::END,
            Node::Star(_) => body,
            // `(a* ∥ b*)*` allows no more than `a* ∥ b*`.
            Node::Par(parts) if parts.iter().all(repeats) => body,
            _ => self.intern(Node::Star(body)),
        }
    }

    pub fn plus(&mut self, body: Term) -> Term {
        let more = self.star(body);
        if more == body {
            body
        } else {
            self.cat(body, more)
        }
    }

    pub fn replicas(&mut self, mut replicas: Box<Replicas>) -> Term {
        replicas.normalise();
        if replicas.is_finished() {
            return Term::END;
        }
        self.intern(Node::Replicas(replicas))
    }

    pub fn causal(&mut self, body: Term) -> Term {
        self.causal_within(body, 2)
    }

    /// Moves `causal` inside the outer `levels` of `alt` and `par`, so that their parts stay apart.
    fn causal_within(&mut self, body: Term, levels: usize) -> Term {
        let inside = |store: &mut Self, parts: Box<[Term]>| -> Terms {
            let wrap = |&part| store.causal_within(part, levels - 1);
            parts.iter().map(wrap).collect()
        };
        match self.node(body).clone() {
            Node::Constant | Node::Act(..) | Node::Causal(_) => body,
            Node::Alt(parts) if levels > 0 => {
                let parts = inside(self, parts);
                self.alt(&parts)
            }
            Node::Par(parts) if levels > 0 => {
                let parts = inside(self, parts);
                self.par(&parts)
            }
            _ => match (levels > 0).then(|| self.absorbed_by_par(body)).flatten() {
                Some(par) => self.causal_within(par, levels),
                None => self.intern(Node::Causal(body)),
            },
        }
    }

    /// Moves what follows a `par` into its parts, if each follower shares roles with one part only.
    /// Under `causal`, `(a→b* ∥ c→d*); close a→b` is the same as `(a→b*; close a→b) ∥ c→d*`. The
    /// second form keeps the states of the parts from multiplying.
    fn absorbed_by_par(&mut self, body: Term) -> Option<Term> {
        const FOLLOWERS: u8 = 64;
        let (head, tail) = self.uncons(body);
        let Node::Par(parts) = self.node(head) else {
            return None;
        };
        if self.summary(tail).length > FOLLOWERS {
            return None;
        }
        let lanes = |term| self.summary(term).lanes;
        let mut owned: SmallVec<[u64; 8]> = parts.iter().map(|&part| lanes(part)).collect();
        let mut moved = SmallVec::<[(usize, Term); 8]>::new();
        for follower in self.sequence(tail) {
            let mut sharing = (0..owned.len()).filter(|&at| owned[at] & lanes(follower) != 0);
            let (owner, None) = (sharing.next().unwrap_or(0), sharing.next()) else {
                return None;
            };
            owned[owner] |= lanes(follower);
            moved.push((owner, follower));
        }
        let mut parts = parts.clone();
        for (owner, follower) in moved {
            parts[owner] = self.cat(parts[owner], follower);
        }
        Some(self.par(&parts))
    }

    /// An environment in which none of these variables has a payload yet.
    pub fn env(&mut self, variables: impl IntoIterator<Item = u32>) -> Term {
        let bindings: Box<[_]> = variables.into_iter().map(|it| (it, UNBOUND)).collect();
        if bindings.is_empty() {
            return Term::NONE;
        }
        self.intern(Node::Env(bindings))
    }

    pub fn call(&mut self, id: u32, env: Term, history: Term) -> Term {
        self.intern(Node::Call { id, env, history })
    }

    pub fn define(&mut self, id: u32, history: Term, body: Term, retention: Retention) {
        let call = self.call(id, Term::NONE, history);
        let entry = self.entry(call);
        if entry.body == Term::NONE {
            (entry.body, entry.retention) = (body, retention);
            if retention == Retention::Recent {
                self.bytes += HOST_BYTES;
            }
        }
    }

    /// `message` is a handshake, or an enqueue that may be followed by its dequeue.
    pub fn bind(&mut self, variable: u32, message: Term, body: Term) -> Result<Term> {
        let (action, rest) = self.uncons(message);
        if !matches!(self.node(action), Node::Act(action, _) if action.kind.has_payload()) {
            return Err(Error::invalid("bind needs an action that has a payload."));
        }
        let body = self.cat(rest, body);
        Ok(self.intern(Node::Bind {
            variable,
            action,
            body,
        }))
    }
}
