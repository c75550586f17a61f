//! What has been computed from terms, such as their derivatives. An eviction drops all of it.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::{Store, Terms};
use crate::protocol::action::Action;
use crate::protocol::term::backlog::{Need, Queue, Round, Transfer};
use crate::protocol::term::binding::{FRESH, HELD, Rewrite};
use crate::protocol::term::{Edge, Flags, Node, Term};

/// Roughly the size of one cache entry, with its share of the table.
pub const CACHED_BYTES: usize = 48;

/// Whether a derivative is taken in strict order or under `causal`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Strict,
    Causal,
}

/// The arguments of a derivative, packed into two words so that they hash quickly.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Key {
    term_and_history: u64,
    action_and_mode: u64,
}

impl Key {
    /// The key for a question about a term that involves no action.
    pub fn of(term: Term) -> Self {
        Self::new(term, Term::CURRENT_HISTORY, Action::UNNAMED, Mode::Strict)
    }

    #[inline]
    pub fn new(term: Term, history: Term, action: Action, mode: Mode) -> Self {
        Self {
            term_and_history: u64::from(history.0) << 32 | u64::from(term.0),
            action_and_mode: action.packed() | (mode as u64) << 63,
        }
    }
}

/// A cached derivative. It is valid until the next eviction.
#[derive(Clone, Copy)]
pub struct Derived {
    start: u32,
    end: u32,
    /// Under `causal`, what is left of the term if the action overtakes it.
    pub overtaken: Option<Term>,
}

/// The branches of a wide choice by their first actions.
pub struct Branches {
    pub by_action: FxHashMap<Action, Terms>,
    /// The branches whose first actions are not known in advance.
    pub others: Vec<Term>,
}

/// Why a call is being opened.
#[derive(Clone, Copy)]
pub enum Purpose {
    MayStop,
    Derive(Action),
    Overtake(Action),
}

/// The call at which a walk stopped, and how many others were open around it.
#[derive(Clone, Copy)]
pub struct Frontier {
    pub call: Term,
    pub purpose: Purpose,
    pub depth: usize,
}

pub type Needs = SmallVec<[(Queue, Need); 2]>;

/// Everything that an eviction drops.
#[derive(Default)]
pub struct Caches {
    pub derived: FxHashMap<Key, Derived>,
    edges: Vec<Edge>,
    pub rewrites: FxHashMap<(Term, Rewrite), Term>,
    pub branches: FxHashMap<Term, Branches>,
    pub frontiers: FxHashMap<Key, Frontier>,
    pub slots: FxHashMap<Term, Box<[u32]>>,
    pub routes: FxHashMap<Term, Option<Arc<[Action]>>>,
    pub needs: FxHashMap<Term, Needs>,
    pub transfers: FxHashMap<(Term, Queue, Transfer), Option<(Term, Round)>>,
}

impl Caches {
    /// Every step fills `derived` and `edges`, so those two keep up to `bytes` of their capacity.
    pub fn clear(&mut self, bytes: usize) {
        let Self {
            mut derived,
            mut edges,
            ..
        } = std::mem::take(self);
        derived.clear();
        derived.shrink_to(bytes / CACHED_BYTES);
        edges.clear();
        edges.shrink_to(bytes / CACHED_BYTES);
        (self.derived, self.edges) = (derived, edges);
    }
}

impl Store {
    pub fn remember(&mut self, key: Key, edges: &[Edge], overtaken: Option<Term>) -> Derived {
        let start = self.caches.edges.len() as u32;
        self.caches.edges.extend_from_slice(edges);
        let derived = Derived {
            start,
            end: self.caches.edges.len() as u32,
            overtaken,
        };
        self.caches.derived.insert(key, derived);
        self.bytes += CACHED_BYTES + size_of_val(edges);
        derived
    }

    #[inline]
    pub fn edges(&self, derived: Derived) -> &[Edge] {
        &self.caches.edges[derived.start as usize..derived.end as usize]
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
                if entry.summary.flags.contains(Flags::READS_SLOT) && seen.insert(term) {
                    entry.node.each_child(|child| todo.push(child));
                    if let Node::Env(bindings) = &entry.node {
                        let read = bindings.iter().map(|it| it.1);
                        slots.extend(read.filter(|&it| it < FRESH && it != HELD));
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
