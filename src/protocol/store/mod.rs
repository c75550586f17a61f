//! The table that gives each distinct term one id, with the caches of what is computed from terms.
//!
//! The store has a budget in bytes. Monitors and state spaces pin the terms that they stand on, and
//! when the budget is spent, every term that no pinned one reaches is evicted.

mod build;
mod cache;
mod evict;
mod names;
mod service;
mod shared;

use std::hash::BuildHasher;

use hashbrown::HashTable;
use rustc_hash::{FxBuildHasher, FxHashSet};

use super::action::SortId;
use super::limits::CACHE_BYTES;
use super::term::hole::is_hole;
use super::term::service::{Features, Form};
use super::term::{Flags, Node, Summary, Term, binding};
pub use build::Terms;
use cache::Caches;
pub use cache::{Branches, CACHED_BYTES, Derived, Frontier, Key, Mode, Needs, Purpose};
pub use evict::Released;
use names::Names;
pub use shared::Protocol;

/// A `Par` with this many parts has too many states to cache, so a monitor splits it.
const WIDE: usize = 5;
/// The same goes for a `Causal` sequence with this many parts.
const LONG: u8 = 8;

pub struct Entry {
    pub node: Node,
    pub summary: Summary,
    /// The body of a call, or `NONE` while it is not known.
    pub body: Term,
    pub retention: Retention,
}

/// Whether a call's body outlives the next eviction.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Retention {
    /// The body has not been used since the last eviction, and the next one drops it.
    Idle,
    Recent,
    /// The host cannot be asked for the body again, so it always stays.
    Fixed,
}

pub struct Store {
    pub names: Names,
    pub root: Term,
    pub features: Features,
    entries: Vec<Entry>,
    /// The pin count of each term. Every step changes these, so they are kept apart from the
    /// entries.
    pins: Vec<u32>,
    index: HashTable<Term>,
    free: Vec<Term>,
    pub caches: Caches,
    sort_pins: Vec<u32>,
    /// The ids of calls and sorts that no term mentions any more, until the host collects them.
    pub unused_calls: FxHashSet<u32>,
    pub unused_sorts: FxHashSet<u32>,
    /// Sorts that lost their last term while a host was being asked about them.
    asked_sorts: Vec<SortId>,
    /// Roughly the size of the terms and the caches.
    pub bytes: usize,
    /// The size of the store just after the last eviction.
    live_bytes: usize,
    budget: usize,
    evict_at: usize,
    /// How many evictions there have been. An unpinned term is valid only within one epoch.
    pub epoch: u64,
    /// The work of all walks so far.
    pub work: usize,
}

impl Entry {
    pub fn new(node: Node, summary: Summary) -> Self {
        Self {
            node,
            summary,
            body: Term::NONE,
            retention: Retention::Idle,
        }
    }

    pub fn bytes(&self) -> usize {
        size_of::<Self>() + 2 * size_of::<Term>() + self.node.heap_bytes()
    }
}

impl Store {
    pub fn new() -> Self {
        let constant = |id| {
            let mut summary = Summary {
                may_stop: Some(Term(id) == Term::END),
                ..Summary::default()
            };
            if matches!(Term(id), Term::STUCK | Term::WILDCARD) {
                summary.lanes = u64::MAX;
            }
            summary.flags.set(Flags::OPAQUE, Term(id) == Term::WILDCARD);
            Entry::new(Node::Constant, summary)
        };
        Self {
            names: Names::default(),
            root: Term::STUCK,
            features: Features::default(),
            entries: (0..Term::CONSTANTS).map(constant).collect(),
            pins: vec![0; Term::CONSTANTS as usize],
            index: HashTable::new(),
            free: Vec::new(),
            caches: Caches::default(),
            sort_pins: Vec::new(),
            unused_calls: FxHashSet::default(),
            unused_sorts: FxHashSet::default(),
            asked_sorts: Vec::new(),
            bytes: 0,
            live_bytes: 0,
            budget: CACHE_BYTES,
            evict_at: CACHE_BYTES,
            epoch: 0,
            work: 0,
        }
    }

    #[inline]
    pub fn entry(&mut self, term: Term) -> &mut Entry {
        &mut self.entries[term.0 as usize]
    }

    #[inline]
    pub fn node(&self, term: Term) -> &Node {
        &self.entries[term.0 as usize].node
    }

    #[inline]
    pub fn summary(&self, term: Term) -> Summary {
        self.entries[term.0 as usize].summary
    }

    /// Whether the term has any of these flags.
    #[inline]
    pub fn has(&self, term: Term, flag: Flags) -> bool {
        self.summary(term).flags.intersects(flag)
    }

    /// Keeps a term from being evicted until the matching [`Store::unpin`].
    #[inline]
    pub fn pin(&mut self, term: Term) {
        let pins = &mut self.pins[term.0 as usize];
        // Constants are never evicted and not always unpinned, so their counts may wrap.
        *pins = pins.wrapping_add(1);
    }

    #[inline]
    pub fn unpin(&mut self, term: Term) {
        let pins = &mut self.pins[term.0 as usize];
        *pins = pins.wrapping_sub(1);
    }

    /// Each variable with its slot.
    pub fn bindings(&self, env: Term) -> &[(u32, u32)] {
        match self.node(env) {
            Node::Env(bindings) => bindings,
            _ => &[],
        }
    }

    /// The id of a node, which is added if it is new.
    pub fn intern(&mut self, node: Node) -> Term {
        let hash = FxBuildHasher.hash_one(&node);
        if let Some(&term) = self.index.find(hash, |&term| *self.node(term) == node) {
            return term;
        }
        self.revive_ids(&node);
        let summary = self.summarise(&node);
        let entry = Entry::new(node, summary);
        self.bytes += entry.bytes();
        let term = if let Some(term) = self.free.pop() {
            *self.entry(term) = entry;
            term
        } else {
            self.entries.push(entry);
            self.pins.push(0);
            Term(self.entries.len() as u32 - 1)
        };
        let entries = &self.entries;
        let rehash = |term: &Term| FxBuildHasher.hash_one(&entries[term.0 as usize].node);
        self.index.insert_unique(hash, term, rehash);
        term
    }

    fn summarise(&self, node: &Node) -> Summary {
        let mut sum = Summary::default();
        node.each_child(|child| {
            let child = self.summary(child);
            sum.lanes |= child.lanes;
            sum.flags |= child.flags;
        });
        let splits = match *node {
            Node::Par(ref parts) => parts.len() >= WIDE || sum.flags.intersects(Flags::SPLITS),
            Node::Causal(body) => self.summary(body).length >= LONG,
            Node::Cat(head, _) => self.has(head, Flags::SPLITS),
            _ => false,
        };
        sum.flags.set(Flags::SPLITS, splits);
        sum.may_stop = match *node {
            Node::Cat(head, tail) => self.may_stop_unless(false, [head, tail]),
            Node::Par(ref parts) => self.may_stop_unless(false, parts.iter().copied()),
            Node::Alt(ref parts) => self.may_stop_unless(true, parts.iter().copied()),
            Node::Star(_) => Some(true),
            Node::Replicas(ref replicas) => {
                self.may_stop_unless(false, replicas.owed().map(|cohort| cohort.term))
            }
            Node::Causal(inner) | Node::Traced(_, inner) => self.summary(inner).may_stop,
            Node::Call { .. } | Node::Remainder { .. } => None,
            Node::Service(ref form) => match **form {
                Form::PerKey(ref it) => Some(!it.hold.owes),
                Form::Within(it) if !it.expired => self.summary(it.body).may_stop,
                _ => Some(false),
            },
            _ => Some(false),
        };
        match *node {
            Node::Act(action, _) => sum.lanes = action.blocked_lanes(),
            Node::Cat(_, tail) => sum.length = self.summary(tail).length.saturating_add(1),
            Node::Causal(_) => sum.flags.insert(Flags::HAS_CAUSAL),
            Node::Replicas(ref it) if it.has_long_queue() => sum.flags.insert(Flags::LONG_QUEUE),
            Node::Env(ref entries) => sum.flags = binding::flags(entries),
            Node::Call { .. } => {
                sum.lanes = u64::MAX;
                sum.flags.insert(Flags::OPAQUE);
            }
            Node::Service(ref form) => {
                sum.flags.insert(Flags::SERVICE);
                match **form {
                    Form::Within(it) if it.expired => sum.flags.insert(Flags::EXPIRED),
                    Form::Decide { .. } => sum.lanes = u64::MAX,
                    _ => {}
                }
            }
            _ => {}
        }
        if node.host_id().is_some_and(is_hole) {
            sum.flags.insert(Flags::HOLES);
        }
        sum
    }

    /// Whether a group of parts may stop, where one part with the answer `decisive` settles it.
    /// That answer is true for a choice, and false for a sequence or a `par`.
    fn may_stop_unless(
        &self,
        decisive: bool,
        parts: impl IntoIterator<Item = Term>,
    ) -> Option<bool> {
        let mut answer = Some(!decisive);
        for part in parts {
            match self.summary(part).may_stop {
                Some(stops) if stops == decisive => return Some(decisive),
                Some(_) => {}
                None => answer = None,
            }
        }
        answer
    }
}
