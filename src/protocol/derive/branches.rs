//! Indexes a very wide choice by the first action of each branch, so that a step need not try all.

use rustc_hash::FxHashMap;

use crate::protocol::action::Action;
use crate::protocol::store::{Branches, CACHED_BYTES, Terms};
use crate::protocol::term::{Node, Term};
use crate::protocol::walk::{Walk, Walked};

/// The branches of a choice that could take an action, in time that does not depend on how
/// many there are.
pub fn branches(walk: &mut Walk<'_>, choice: Term, action: Action) -> Walked<Terms> {
    const WIDE: usize = 64;
    let Node::Alt(all) = walk.store.node(choice) else {
        return Ok(Terms::new());
    };
    if all.len() < WIDE || walk.history != Term::NONE {
        return Ok(all[..].into());
    }
    if !walk.store.caches.branches.contains_key(&choice) {
        let branches = index(walk, &all.clone())?;
        walk.store.bytes += CACHED_BYTES * (1 + branches.by_action.len());
        walk.store.caches.branches.insert(choice, branches);
    }
    let Branches { by_action, others } = &walk.store.caches.branches[&choice];
    let named = by_action.get(&action).into_iter().flatten();
    Ok(named.chain(others).copied().collect())
}

/// Only a branch that starts with a plain action is indexed, so that this takes linear time.
fn index(walk: &mut Walk<'_>, all: &[Term]) -> Walked<Branches> {
    walk.spend(all.len())?;
    let (mut by_action, mut others) = (FxHashMap::<_, Terms>::default(), Vec::new());
    for &branch in all {
        let head = match *walk.store.node(walk.store.uncons(branch).0) {
            Node::Bind { action, .. } => action,
            _ => walk.store.uncons(branch).0,
        };
        match *walk.store.node(head) {
            Node::Act(action, _) => by_action.entry(action).or_default().push(branch),
            _ => others.push(branch),
        }
    }
    Ok(Branches { by_action, others })
}
