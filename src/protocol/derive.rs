//! Partial derivatives: the terms that may be left after an action.

use smallvec::{SmallVec, smallvec};

use super::binding::{FRESH, Rewrite};
use super::resume::Purpose;
use super::store::Key;
use super::walk::{Walk, Walked};
use super::{Action, Edge, Guard, Mode, Node, Term};

pub type Edges = SmallVec<[Edge; 2]>;

/// The derivative of the wildcard or of a single action, and of anything else nothing.
pub fn derive_leaf(term: Term, node: &Node, action: Action) -> Edges {
    let guard = match *node {
        Node::Act(own, guard) if own == action => guard,
        _ if term == Term::WILDCARD => Guard::WILDCARD,
        _ => return Edges::new(),
    };
    let to = Term::END;
    smallvec![Edge { guard, to }]
}

impl Walk<'_> {
    fn may_take(&self, term: Term, action: Action) -> bool {
        self.store.summary(term).lanes & action.lanes() == action.lanes()
    }

    fn derive(&mut self, term: Term, action: Action) -> Walked<Edges> {
        if !self.may_take(term, action) {
            return Ok(Edges::new());
        }
        match self.store.node(term) {
            node @ (Node::Constant | Node::Act(..)) => return Ok(derive_leaf(term, node, action)),
            // Only calls are worth a place in the cache: they are what terms share.
            Node::Call { .. } | Node::Remainder { .. } => {}
            _ => return self.nested(|walk| walk.derive_node(term, action)),
        }
        let key = Key::new(term, self.past, action, Mode::Strict);
        if let Some(&derived) = self.store.caches.derived.get(&key) {
            return Ok(self.store.edges(derived).into());
        }
        let cycles = self.cycles;
        let edges = self.nested(|walk| walk.derive_node(term, action))?;
        if self.cycles == cycles {
            self.store.remember(key, &edges, None);
        }
        Ok(edges)
    }

    /// Sorted, with no repeats.
    pub fn derive_node(&mut self, term: Term, action: Action) -> Walked<Edges> {
        let mut edges = match *self.store.node(term) {
            Node::Cat(..) => self.derive_cat(term, action)?,
            Node::Alt(_) => self.derive_alt(term, action)?,
            Node::Par(ref parts) => self.derive_par(&mut parts.clone(), action)?,
            Node::Star(body) => {
                let edges = self.derive(body, action)?;
                retarget(edges, |edge| self.store.cat(edge.to, term))
            }
            Node::Causal(body) => {
                let (edges, _) = self.overtake(body, action)?;
                retarget(edges, |edge| self.store.causal(edge.to))
            }
            Node::Traced(past, state) => {
                let edges = self.in_past(past, |walk| walk.derive(state, action))?;
                retarget(edges, |edge| {
                    let past = self.store.intern(Node::Past(past, edge.guard.note));
                    self.store.intern(Node::Traced(past, edge.to))
                })
            }
            Node::Bind { .. } => self.derive_bind(term, action)?,
            Node::Call { .. } | Node::Remainder { .. } => self.derive_call(term, action)?,
            ref node => derive_leaf(term, node, action),
        };
        self.spend(edges.len())?;
        edges.sort_unstable();
        edges.dedup();
        Ok(edges)
    }

    fn derive_cat(&mut self, mut rest: Term, action: Action) -> Walked<Edges> {
        let mut edges = Edges::new();
        let mut skipped = Term::NONE;
        while self.may_take(rest, action) {
            self.spend(1)?;
            let (head, tail) = self.store.uncons(rest);
            // Of two equal optional parts in a row, taking the first leaves the most open.
            if head != skipped {
                let own = self.derive(head, action)?;
                edges.extend(retarget(own, |edge| self.store.cat(edge.to, tail)));
                if tail == Term::END || !self.stops(head)? {
                    break;
                }
            }
            (skipped, rest) = (head, tail);
        }
        Ok(edges)
    }

    fn derive_alt(&mut self, choice: Term, action: Action) -> Walked<Edges> {
        let branches = self.branches(choice, action)?;
        let mut edges = Edges::new();
        self.each(branches.len(), |walk, index| {
            edges.extend(walk.derive(branches[index], action)?);
            Ok(())
        })?;
        Ok(edges)
    }

    fn derive_par(&mut self, parts: &mut [Term], action: Action) -> Walked<Edges> {
        let mut edges = Edges::new();
        self.each(parts.len(), |walk, index| {
            if index == 0 || parts[index] != parts[index - 1] {
                for Edge { guard, to } in walk.derive(parts[index], action)? {
                    let to = walk.store.par_with(parts, index, to);
                    edges.push(Edge { guard, to });
                }
            }
            Ok(())
        })?;
        Ok(edges)
    }

    /// What is left when the binding action itself is taken.
    pub fn derive_bind(&mut self, term: Term, taken: Action) -> Walked<Edges> {
        let Node::Bind {
            variable,
            action,
            body,
        } = *self.store.node(term)
        else {
            return Ok(Edges::new());
        };
        let mut edges = derive_leaf(action, self.store.node(action), taken);
        for edge in &mut edges {
            let slot = FRESH;
            edge.to = self.rewrite(body, Rewrite::Assign { variable, slot })?;
        }
        Ok(edges)
    }

    fn derive_call(&mut self, call: Term, action: Action) -> Walked<Edges> {
        if !self.deriving.insert(call) {
            // Recursion with no action before it adds nothing.
            self.cycles += 1;
            return Ok(Edges::new());
        }
        let body = self.open_for(call, Purpose::Derive(action));
        let edges = body.and_then(|body| self.derive(body, action));
        self.deriving.remove(&call);
        edges
    }
}

pub fn retarget(mut edges: Edges, mut target: impl FnMut(Edge) -> Term) -> Edges {
    for edge in &mut edges {
        edge.to = target(*edge);
    }
    edges
}
