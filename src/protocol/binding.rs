//! Payloads named by `bind`.
//!
//! The host keeps the payloads, in numbered slots. A term only says which slot each sort reads, and
//! slots are used again, so a million different payloads pass through the same few cached states.

use rustc_hash::FxHashSet;

use super::build::Terms;
use super::store::CACHED_BYTES;
use super::walk::{Walk, Walked};
use super::{Flags, Guard, Lazy, Node, Store, Term};

/// The slot of a variable whose action has not happened.
pub const UNBOUND: u32 = u32::MAX;
/// The slot of the payload being sent, until a monitor picks one.
pub const FRESH: u32 = u32::MAX - 1;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Rewrite {
    /// Gives a slot to a free variable.
    Assign { variable: u32, slot: u32 },
    /// Replaces `FRESH`.
    Settle { slot: u32 },
    /// Makes all slots the same.
    Forget,
}

pub fn flags(bindings: &[(u32, u32)]) -> Flags {
    let mut flags = Flags::default();
    for &(_, slot) in bindings {
        let flag = match slot {
            UNBOUND => Flags::OPEN,
            FRESH => Flags::FRESH,
            _ => Flags::HOLDS,
        };
        flags.set(flag, true);
    }
    flags
}

impl Store {
    /// An environment in which none of these variables has a payload yet.
    pub(super) fn env(&mut self, variables: impl IntoIterator<Item = u32>) -> Term {
        let bindings: Box<[_]> = variables.into_iter().map(|it| (it, UNBOUND)).collect();
        if bindings.is_empty() {
            return Term::NONE;
        }
        self.intern(Node::Env(bindings))
    }

    /// Each variable with its slot.
    pub fn bindings(&self, env: Term) -> &[(u32, u32)] {
        match self.node(env) {
            Node::Env(bindings) => bindings,
            _ => &[],
        }
    }

    /// The state after a binding action whose payload is kept in `slot`.
    pub fn settle(&mut self, term: Term, slot: u32) -> Lazy<Term> {
        self.rewritten(term, Rewrite::Settle { slot })
    }

    /// The same for all terms that differ only in the slots that they read.
    pub fn without_slots(&mut self, term: Term) -> Lazy<Term> {
        self.rewritten(term, Rewrite::Forget)
    }

    fn rewritten(&mut self, term: Term, rewrite: Rewrite) -> Lazy<Term> {
        match self.caches.rewrites.get(&(term, rewrite)) {
            Some(&known) => Ok(known),
            None => self.walk(|walk| walk.rewrite(term, rewrite)),
        }
    }

    /// The slots that a term may still read.
    pub fn slots(&mut self, term: Term) -> &[u32] {
        let Self {
            caches,
            entries,
            bytes,
            ..
        } = self;
        caches.slots.entry(term).or_insert_with(|| {
            let (mut slots, mut seen, mut todo) = (Vec::new(), FxHashSet::default(), vec![term]);
            while let Some(term) = todo.pop() {
                let entry = &entries[term.0 as usize];
                if entry.summary.flags.has(Flags::HOLDS) && seen.insert(term) {
                    entry.node.each_child(|child| todo.push(child));
                    if let Node::Env(bindings) = &entry.node {
                        slots.extend(bindings.iter().map(|it| it.1).filter(|&it| it < FRESH));
                    }
                }
            }
            slots.sort_unstable();
            slots.dedup();
            *bytes += CACHED_BYTES + size_of_val(&slots[..]);
            slots.into()
        })
    }
}

impl Rewrite {
    fn affects(self, store: &Store, term: Term) -> bool {
        match self {
            Self::Assign { slot, .. } => slot != UNBOUND && store.has(term, Flags::OPEN),
            Self::Settle { .. } => store.has(term, Flags::FRESH),
            Self::Forget => store.has(term, Flags::HOLDS),
        }
    }

    fn apply(self, binding: (u32, u32)) -> (u32, u32) {
        match self {
            Self::Assign { variable, slot } if binding == (variable, UNBOUND) => (variable, slot),
            Self::Settle { slot } if binding.1 == FRESH => (binding.0, slot),
            Self::Forget if binding.1 < FRESH => (binding.0, 0),
            _ => binding,
        }
    }
}

impl Walk<'_> {
    pub fn rewrite(&mut self, term: Term, how: Rewrite) -> Walked<Term> {
        if !how.affects(self.store, term) {
            return Ok(term);
        }
        if let Some(&known) = self.store.caches.rewrites.get(&(term, how)) {
            return Ok(known);
        }
        let result = self.nested(|walk| walk.rewrite_node(term, how))?;
        self.store.caches.rewrites.insert((term, how), result);
        self.store.bytes += CACHED_BYTES;
        Ok(result)
    }

    fn rewrite_all(&mut self, terms: &[Term], how: Rewrite) -> Walked<Terms> {
        terms.iter().map(|&term| self.rewrite(term, how)).collect()
    }

    fn rewrite_guard(&mut self, guard: Guard, how: Rewrite) -> Walked<Guard> {
        let env = self.rewrite(guard.env, how)?;
        Ok(Guard { env, ..guard })
    }

    fn rewrite_cat(&mut self, mut rest: Term, how: Rewrite) -> Walked<Term> {
        let mut parts = Terms::new();
        while how.affects(self.store, rest) {
            let (head, tail) = self.store.uncons(rest);
            parts.push(self.rewrite(head, how)?);
            rest = tail;
        }
        Ok(self.store.cat_all(&parts, rest))
    }

    fn rewrite_node(&mut self, term: Term, how: Rewrite) -> Walked<Term> {
        let mut node = self.store.node(term).clone();
        match &mut node {
            Node::Constant | Node::Past(..) => {}
            Node::Cat(..) => return self.rewrite_cat(term, how),
            Node::Alt(parts) => {
                let parts = self.rewrite_all(parts, how)?;
                return Ok(self.store.alt(&parts));
            }
            Node::Par(parts) => {
                let parts = self.rewrite_all(parts, how)?;
                return Ok(self.store.par(&parts));
            }
            Node::Env(bindings) => bindings.iter_mut().for_each(|it| *it = how.apply(*it)),
            Node::Act(_, guard) => *guard = self.rewrite_guard(*guard, how)?,
            Node::Star(inner)
            | Node::Causal(inner)
            | Node::Traced(_, inner)
            | Node::Call { env: inner, .. } => *inner = self.rewrite(*inner, how)?,
            Node::Pool(pool) => {
                pool.round = self.rewrite(pool.round, how)?;
                for part in pool.owed_mut() {
                    *part = self.rewrite(*part, how)?;
                }
                return Ok(self.store.pool((**pool).clone()));
            }
            Node::Turns(turns) => turns.round = self.rewrite(turns.round, how)?,
            Node::Remainder { call, guard, .. } => {
                *call = self.rewrite(*call, how)?;
                *guard = guard.map(|it| self.rewrite_guard(it, how)).transpose()?;
            }
            Node::Bind {
                variable,
                action,
                body,
            } => {
                *action = self.rewrite(*action, how)?;
                if !matches!(how, Rewrite::Assign { variable: outer, .. } if outer == *variable) {
                    *body = self.rewrite(*body, how)?;
                }
            }
        }
        Ok(self.store.intern(node))
    }
}
