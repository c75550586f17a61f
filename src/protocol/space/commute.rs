//! Decides whether a protocol leaves two actions unordered in every state, so that the checker
//! need explore only one of their orders.
//!
//! The test reads the syntax, and says no when in doubt. In `x; (a ∥ b)`, the actions `a` and `b`
//! commute, since each occurs in just one part of the `par`. In `(a ∥ b)*` they do not, since the
//! last action of one round enables the first of the next.

use std::collections::hash_map::Entry;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::protocol::action::Action;
use crate::protocol::causal::open;
use crate::protocol::derive::{Extent, reach};
use crate::protocol::store::Store;
use crate::protocol::term::{Node, Term};
use crate::protocol::walk::{Walk, Walked};

/// The parts of a protocol in which each action occurs, worked out as they are asked for.
#[derive(Default)]
pub struct Commutation {
    /// `None` for a term whose actions are not all known. The keys are pinned.
    owners: FxHashMap<Term, Option<Owners>>,
}

struct Owners {
    /// For each action, the first child in which it occurs, and whether it occurs in others too.
    child: FxHashMap<Action, (usize, bool)>,
    children: Vec<Term>,
}

impl Commutation {
    /// Follows both actions down the term, and is true if they end up in different parts of a `par`
    /// with no loop on the way. With `or_swap`, it is also true at a `causal` that lets `b`
    /// overtake `a`.
    pub fn holds(
        &mut self,
        walk: &mut Walk<'_>,
        a: Action,
        b: Action,
        or_swap: bool,
    ) -> Walked<bool> {
        let (mut term, mut calls) = (walk.store.root, FxHashSet::default());
        while calls.insert(term) {
            match walk.store.node(term) {
                Node::Causal(_) if or_swap && b.may_overtake(a) => {
                    return Ok(self.owners(walk, term)?.is_some());
                }
                Node::Call { .. } => {
                    term = open(walk, term)?;
                    continue;
                }
                Node::Cat(..) | Node::Alt(_) | Node::Par(_) | Node::Bind { .. } => {}
                _ => break,
            }
            let Some(owners) = self.owners(walk, term)? else {
                break;
            };
            match (owners.child.get(&a), owners.child.get(&b)) {
                (Some(&(i, false)), Some(&(j, false))) if i == j => term = owners.children[i],
                (Some((_, false)), Some((_, false))) => {
                    return Ok(matches!(walk.store.node(term), Node::Par(_)));
                }
                _ => break,
            }
        }
        Ok(false)
    }

    fn owners(&mut self, walk: &mut Walk<'_>, term: Term) -> Walked<Option<&Owners>> {
        if let Entry::Vacant(place) = self.owners.entry(term) {
            let owners = Owners::of(walk, term)?;
            walk.store.pin(term);
            place.insert(owners);
        }
        Ok(self.owners[&term].as_ref())
    }

    pub fn release(&mut self, store: &mut Store) {
        self.owners.drain().for_each(|(term, _)| store.unpin(term));
    }
}

impl Owners {
    fn of(walk: &mut Walk<'_>, term: Term) -> Walked<Option<Self>> {
        let mut children = Vec::new();
        match walk.store.node(term) {
            Node::Cat(..) => children.extend(walk.store.sequence(term)),
            node => node.each_child(|child| children.push(child)),
        }
        let (mut child, mut known) = (FxHashMap::default(), true);
        walk.each(children.len(), |walk, index| {
            if known {
                let reach = reach(walk, children[index], Extent::Ever)?;
                known = !reach.cut_short && !reach.actions.contains(&Action::UNNAMED);
                for action in reach.actions {
                    let shared = |owner: &mut (usize, bool)| owner.1 = true;
                    child
                        .entry(action)
                        .and_modify(shared)
                        .or_insert((index, false));
                }
            }
            Ok(())
        })?;
        Ok(known.then_some(Self { child, children }))
    }
}
