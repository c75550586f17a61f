//! Proves that a recursion makes a protocol's states grow without end.
//!
//! In `X = open; X?; close`, each round leaves one more `close` to do. Building the states would
//! show that only at the limit on their number, but the protocol's few *atoms* show it at once. An
//! atom is a term that is no sequence and no `par`, so every state is made of atoms.
//!
//! An atom *leads to* another if one of its moves leaves a term in which the other can get its
//! turn. That step *grows* if something is left after the other atom or beside it. A cycle of steps
//! with one that grows can be repeated for ever, and each round gives a larger state.
//!
//! What is not known is left out, such as a call with no body yet. So a proof may be missed, but
//! none is false.

use std::collections::hash_map::Entry;

use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use super::{StateSpace, forget};
use crate::protocol::derive::{may_stop, transitions};
use crate::protocol::request::Halt;
use crate::protocol::store::Store;
use crate::protocol::term::{Flags, Node, Term};
use crate::protocol::walk;

/// How far the search looks into `par`s within `par`s.
const MAX_NESTING: usize = 16;

impl StateSpace {
    /// True only if there are endless states, given no bound on the messages in flight. It gives
    /// up after about this much work.
    pub fn grows_for_ever(&mut self, work: usize) -> bool {
        let Ok(start) = self.states.term(0) else {
            return false;
        };
        let store = &mut *self.protocol.lock();
        let has_calls = store.has(start, Flags::OPAQUE);
        let mut search = Search {
            max_work: store.work + work,
            store,
            atoms: IndexMap::default(),
        };
        has_calls && search.finds_growth(start).is_some()
    }
}

#[derive(Default)]
struct Atom {
    /// What each of its moves leaves.
    targets: Vec<Term>,
    /// Some run of the atom alone gets to where it may stop.
    can_finish: bool,
}

/// What a step does to the rest of the state.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Effect {
    Keeps,
    Grows,
    /// The store drops whatever follows a stuck term, so the state may get smaller.
    Cuts,
}

struct Search<'a> {
    store: &'a mut Store,
    atoms: IndexMap<Term, Atom, FxBuildHasher>,
    max_work: usize,
}

impl Search<'_> {
    /// Gives an atom that leads to itself in a larger state.
    fn finds_growth(&mut self, start: Term) -> Option<Term> {
        self.find_atoms(start)?;
        self.find_finishers()?;
        let mut steps = FxHashMap::default();
        let mut pending = Vec::new();
        self.add_steps(start, Effect::Keeps, 0, &mut pending)?;
        while let Some((atom, _)) = pending.pop() {
            if let Entry::Vacant(place) = steps.entry(atom) {
                let mut own = Vec::new();
                for target in self.atoms.get(&atom)?.targets.clone() {
                    self.add_steps(target, Effect::Keeps, 0, &mut own)?;
                }
                pending.extend(&own);
                own.retain(|&(_, effect)| effect != Effect::Cuts);
                place.insert(own);
            }
        }
        for (&atom, own) in &steps {
            let growing = own.iter().filter(|step| step.1 == Effect::Grows);
            let mut pending: Vec<Term> = growing.map(|step| step.0).collect();
            let mut seen = FxHashSet::default();
            while let Some(next) = pending.pop() {
                self.spend(1)?;
                if next == atom {
                    return Some(atom);
                } else if seen.insert(next) {
                    pending.extend(steps[&next].iter().map(|step| step.0));
                }
            }
        }
        None
    }

    fn spend(&mut self, work: usize) -> Option<()> {
        self.store.work += work;
        (self.store.work <= self.max_work).then_some(())
    }

    fn find_atoms(&mut self, start: Term) -> Option<()> {
        let mut pending = vec![start];
        let mut seen = FxHashSet::default();
        while let Some(term) = pending.pop() {
            self.spend(1)?;
            match self.store.node(term) {
                _ if !seen.insert(term) => {}
                node @ (Node::Cat(..) | Node::Par(_)) => node.each_child(|it| pending.push(it)),
                _ => {
                    let atom = self.atom(term)?;
                    pending.extend(&atom.targets);
                    self.atoms.insert(term, atom);
                }
            }
        }
        Some(())
    }

    fn atom(&mut self, term: Term) -> Option<Atom> {
        let store = &mut *self.store;
        // Under `causal`, the parts of a state do not move independently.
        let is_strict = |store: &Store, term| !store.has(term, Flags::HAS_CAUSAL);
        if !is_strict(store, term) {
            return Some(Atom::default());
        }
        let moves = match walk::run(store, |walk| transitions(walk, term)) {
            Ok(moves) => moves,
            Err(Halt::Expand(_)) => Vec::new(),
            Err(Halt::Failed(_)) => return None,
        };
        let mut targets = Vec::with_capacity(moves.len());
        for (_, target) in moves {
            if is_strict(store, target) {
                targets.push(forget(store, target, &mut false).ok()?);
            }
        }
        Some(Atom {
            targets,
            can_finish: may_stop(store, term) == Ok(true),
        })
    }

    fn find_finishers(&mut self) -> Option<()> {
        let mut changed = true;
        while std::mem::take(&mut changed) {
            for index in (0..self.atoms.len()).rev() {
                for at in 0..self.atoms[index].targets.len() {
                    let atom = &self.atoms[index];
                    if !atom.can_finish && self.can_finish(atom.targets[at])? {
                        (self.atoms[index].can_finish, changed) = (true, true);
                    }
                }
            }
        }
        Some(())
    }

    fn can_finish(&mut self, term: Term) -> Option<bool> {
        let mut pending = vec![term];
        while let Some(term) = pending.pop() {
            self.spend(1)?;
            match self.atoms.get(&term) {
                Some(atom) if !atom.can_finish => return Some(false),
                Some(_) => {}
                None => self.store.node(term).each_child(|it| pending.push(it)),
            }
        }
        Some(true)
    }

    /// Adds the atoms that can get their turn in a term. `outer` is the effect of its surroundings.
    fn add_steps(
        &mut self,
        term: Term,
        outer: Effect,
        nesting: usize,
        steps: &mut Vec<(Term, Effect)>,
    ) -> Option<()> {
        let sequence = self.store.sequence(term);
        self.spend(sequence.len())?;
        for (index, &part) in sequence.iter().enumerate() {
            let effect = outer.max(match sequence[index + 1..].last() {
                None => Effect::Keeps,
                Some(&Term::STUCK) => Effect::Cuts,
                Some(_) => Effect::Grows,
            });
            match self.store.node(part).clone() {
                Node::Par(parts) if nesting < MAX_NESTING => {
                    // A part with no move may be a call with an empty body, which disappears.
                    let lasting = parts.iter().filter(|&&it| self.has_move(it)).count();
                    let effect = effect.max(match lasting {
                        0 | 1 => Effect::Keeps,
                        _ => Effect::Grows,
                    });
                    for inner in parts {
                        self.add_steps(inner, effect, nesting + 1, steps)?;
                    }
                }
                Node::Par(_) => {}
                _ => steps.push((part, effect)),
            }
            if !self.can_finish(part)? {
                break;
            }
        }
        Some(())
    }

    /// Whether the term starts with an atom that is known to have a move.
    fn has_move(&self, term: Term) -> bool {
        let first = self.atoms.get(&self.store.uncons(term).0);
        first.is_some_and(|atom| !atom.targets.is_empty())
    }
}
