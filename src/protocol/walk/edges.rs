//! The results of derivatives, and the cases that are the same in strict and in causal order.

use smallvec::{SmallVec, smallvec};

use super::rewrite::rewrite;
use super::{Walk, Walked};
use crate::protocol::action::Action;
use crate::protocol::term::binding::{FRESH, Rewrite};
use crate::protocol::term::{Edge, Guard, Node, Term};

pub type Edges = SmallVec<[Edge; 2]>;

/// A causal derivative: the ways to take the action, and what is left if it overtakes the term.
pub type Outcome = (Edges, Option<Term>);

/// The derivative of a single action or of the wildcard. Any other node gives no edges.
pub fn derive_leaf(term: Term, node: &Node, action: Action) -> Edges {
    let guard = match *node {
        Node::Act(own, guard) if own == action => guard,
        _ if term == Term::WILDCARD => Guard::WILDCARD,
        _ => return Edges::new(),
    };
    let to = Term::END;
    smallvec![Edge { guard, to }]
}

/// What is left when the binding action itself is taken.
pub fn derive_bind(walk: &mut Walk<'_>, term: Term, taken: Action) -> Walked<Edges> {
    let Node::Bind {
        variable,
        action,
        body,
    } = *walk.store.node(term)
    else {
        return Ok(Edges::new());
    };
    let mut edges = derive_leaf(action, walk.store.node(action), taken);
    for edge in &mut edges {
        let slot = FRESH;
        edge.to = rewrite(walk, body, Rewrite::Assign { variable, slot })?;
    }
    Ok(edges)
}

/// The same edges, each leading to the term that `target` makes of it.
pub fn retarget(mut edges: Edges, mut target: impl FnMut(Edge) -> Term) -> Edges {
    for edge in &mut edges {
        edge.to = target(*edge);
    }
    edges
}
