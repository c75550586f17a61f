//! An index for choices with very many branches.

use rustc_hash::FxHashMap;

use super::build::Terms;
use super::store::CACHED_BYTES;
use super::walk::{Walk, Walked};
use super::{Action, Node, Term};

/// The branches of a wide choice by their first actions.
pub struct Branches {
    by_action: FxHashMap<Action, Terms>,
    /// Those whose first actions are not known in advance.
    others: Vec<Term>,
}

impl Walk<'_> {
    /// The branches of a choice that could take an action, in time that does not depend on how
    /// many there are.
    pub fn branches(&mut self, choice: Term, action: Action) -> Walked<Terms> {
        const WIDE: usize = 64;
        let Node::Alt(all) = self.store.node(choice) else {
            return Ok(Terms::new());
        };
        if all.len() < WIDE || self.past != Term::NONE {
            return Ok(all[..].into());
        }
        if !self.store.caches.branches.contains_key(&choice) {
            let branches = self.index(&all.clone())?;
            self.store.bytes += CACHED_BYTES * (1 + branches.by_action.len());
            self.store.caches.branches.insert(choice, branches);
        }
        let Branches { by_action, others } = &self.store.caches.branches[&choice];
        let named = by_action.get(&action).into_iter().flatten();
        Ok(named.chain(others).copied().collect())
    }

    /// Only a branch that starts with a plain action is indexed, so that this takes linear time.
    fn index(&mut self, all: &[Term]) -> Walked<Branches> {
        self.spend(all.len())?;
        let (mut by_action, mut others) = (FxHashMap::<_, Terms>::default(), Vec::new());
        for &branch in all {
            let head = match *self.store.node(self.store.uncons(branch).0) {
                Node::Bind { action, .. } => action,
                _ => self.store.uncons(branch).0,
            };
            match *self.store.node(head) {
                Node::Act(action, _) => by_action.entry(action).or_default().push(branch),
                _ => others.push(branch),
            }
        }
        Ok(Branches { by_action, others })
    }
}
