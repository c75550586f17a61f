//! Derivatives in strict order, where the parts of a sequence happen one after another.
//!
//! These are partial derivatives, as Antimirov defined them for regular expressions: the result is
//! a set of terms, one for each way to take the action. Each comes with the guard that the payload
//! must satisfy. For example, `a→b(Long); x | a→b(String); y` gives `x` for `Long` and `y` for
//! `String`.

use super::branches::branches;
use crate::protocol::action::Action;
use crate::protocol::causal::service::{beside, keyed_edge, later_rounds, still_within};
use crate::protocol::causal::{may_stop, open_for, overtake};
use crate::protocol::store::{Key, Mode, Purpose};
use crate::protocol::term::service::{Features, Form};
use crate::protocol::term::{Edge, Node, Term};
use crate::protocol::walk::edges::{Edges, derive_bind, derive_leaf, retarget};
use crate::protocol::walk::{Walk, Walked};

fn may_take(walk: &Walk<'_>, term: Term, action: Action) -> bool {
    walk.store.summary(term).lanes & action.lanes() == action.lanes()
}

fn derive(walk: &mut Walk<'_>, term: Term, action: Action) -> Walked<Edges> {
    if !may_take(walk, term, action) {
        return Ok(Edges::new());
    }
    match walk.store.node(term) {
        node @ (Node::Constant | Node::Act(..)) => return Ok(derive_leaf(term, node, action)),
        // Only calls are cached here, since they are the parts that different terms share.
        Node::Call { .. } | Node::Remainder { .. } => {}
        _ => return walk.nested(|walk| derive_node(walk, term, action)),
    }
    let key = Key::new(term, walk.history, action, Mode::Strict);
    if let Some(&derived) = walk.store.caches.derived.get(&key) {
        return Ok(walk.store.edges(derived).into());
    }
    let cycles = walk.cycles;
    let edges = walk.nested(|walk| derive_node(walk, term, action))?;
    if walk.cycles == cycles {
        walk.store.remember(key, &edges, None);
    }
    Ok(edges)
}

/// The strict derivative of a term, sorted and with no repeats.
pub fn derive_node(walk: &mut Walk<'_>, term: Term, action: Action) -> Walked<Edges> {
    let mut edges = match *walk.store.node(term) {
        Node::Cat(..) => derive_cat(walk, term, action)?,
        Node::Alt(_) => derive_alt(walk, term, action)?,
        Node::Par(ref parts) => derive_par(walk, &mut parts.clone(), action)?,
        Node::Star(body) => {
            let edges = derive(walk, body, action)?;
            let later = later_rounds(walk, term)?;
            retarget(edges, |edge| walk.store.cat(edge.to, later))
        }
        Node::Service(ref form) => match (**form).clone() {
            Form::PerKey(per_key) if walk.store.features.contains(Features::OUTLINE) => {
                let started = derive(walk, per_key.start, action)?;
                beside(walk, term, started)
            }
            Form::PerKey(per_key) => keyed_edge(walk, &per_key, per_key.start),
            Form::Within(within) => {
                let edges = derive(walk, within.body, action)?;
                still_within(walk, within, edges)?
            }
            Form::Route { .. } | Form::Decide { .. } => Edges::new(),
        },
        Node::Causal(body) => {
            let (edges, _) = overtake(walk, body, action)?;
            retarget(edges, |edge| walk.store.causal(edge.to))
        }
        Node::Traced(history, state) => {
            let edges = walk.in_history(history, |walk| derive(walk, state, action))?;
            retarget(edges, |edge| {
                let history = walk.store.intern(Node::History(history, edge.guard.note));
                walk.store.intern(Node::Traced(history, edge.to))
            })
        }
        Node::Bind { .. } => derive_bind(walk, term, action)?,
        Node::Call { .. } | Node::Remainder { .. } => derive_call(walk, term, action)?,
        ref node => derive_leaf(term, node, action),
    };
    walk.spend(edges.len())?;
    edges.sort_unstable();
    edges.dedup();
    Ok(edges)
}

fn derive_cat(walk: &mut Walk<'_>, mut rest: Term, action: Action) -> Walked<Edges> {
    let mut edges = Edges::new();
    let mut skipped = Term::NONE;
    while may_take(walk, rest, action) {
        walk.spend(1)?;
        let (head, tail) = walk.store.uncons(rest);
        // In `x?; x?`, taking the first `x` allows all that taking the second would.
        if head != skipped {
            let own = derive(walk, head, action)?;
            edges.extend(retarget(own, |edge| walk.store.cat(edge.to, tail)));
            if tail == Term::END || !may_stop(walk, head)? {
                break;
            }
        }
        (skipped, rest) = (head, tail);
    }
    Ok(edges)
}

fn derive_alt(walk: &mut Walk<'_>, choice: Term, action: Action) -> Walked<Edges> {
    let branches = branches(walk, choice, action)?;
    let mut edges = Edges::new();
    walk.each(branches.len(), |walk, index| {
        edges.extend(derive(walk, branches[index], action)?);
        Ok(())
    })?;
    Ok(edges)
}

fn derive_par(walk: &mut Walk<'_>, parts: &mut [Term], action: Action) -> Walked<Edges> {
    let mut edges = Edges::new();
    walk.each(parts.len(), |walk, index| {
        if index == 0 || parts[index] != parts[index - 1] {
            for Edge { guard, to } in derive(walk, parts[index], action)? {
                let to = walk.store.par_with(parts, index, to);
                edges.push(Edge { guard, to });
            }
        }
        Ok(())
    })?;
    Ok(edges)
}

fn derive_call(walk: &mut Walk<'_>, call: Term, action: Action) -> Walked<Edges> {
    if !walk.deriving.insert(call) {
        // Recursion with no action before it adds nothing.
        walk.cycles += 1;
        return Ok(Edges::new());
    }
    let body = open_for(walk, call, Purpose::Derive(action));
    let edges = body.and_then(|body| derive(walk, body, action));
    walk.deriving.remove(&call);
    edges
}
