//! The table of terms, and the caches of what has been computed from them.

use std::hash::BuildHasher;
use std::sync::Arc;

use hashbrown::HashTable;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use super::binding::{self, Rewrite};
use super::branches::Branches;
use super::limits::CACHE_BYTES;
use super::names::Names;
use super::resume::Frontier;
use super::term::Summary;
use super::{Action, Edge, Flags, Lazy, Node, SortId, Term};

/// A `Par` this wide has too many states to cache, and so has a `Causal` this long.
const WIDE: usize = 5;
const LONG: u8 = 8;
/// An entry of one of the caches, with its share of the table.
pub const CACHED_BYTES: usize = 48;

pub struct Entry {
    pub node: Node,
    pub summary: Summary,

    /// For a call, its expansion, or `NONE`.
    pub body: Term,
    pub tenure: Tenure,
}

/// Whether a call's body outlives the next eviction.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Tenure {
    Idle,
    Recent,
    Fixed,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Strict,
    Causal,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Key {
    term_and_past: u64,
    action_and_mode: u64,
}

impl Key {
    /// For a question about a term that involves no action.
    pub fn of(term: Term) -> Self {
        Self::new(term, Term::PRESENT, Action::UNNAMED, Mode::Strict)
    }

    #[inline]
    pub fn new(term: Term, past: Term, action: Action, mode: Mode) -> Self {
        Self {
            term_and_past: u64::from(past.0) << 32 | u64::from(term.0),
            action_and_mode: action.packed() | (mode as u64) << 63,
        }
    }
}

/// A cached derivative. It is valid until the next eviction.
#[derive(Clone, Copy)]
pub struct Derived {
    start: u32,
    end: u32,
    /// Under `causal`, the term cut down to the runs that the action may overtake.
    pub overtaken: Option<Term>,
}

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
}

impl Caches {
    /// The two that every step fills keep their room, unless it is more than `bytes`.
    pub(super) fn clear(&mut self, bytes: usize) {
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

pub struct Store {
    pub names: Names,
    pub root: Term,
    pub(super) entries: Vec<Entry>,
    /// By term, and apart from the entries since every step touches them.
    pub(super) pins: Vec<u32>,
    pub(super) index: HashTable<Term>,
    pub(super) free: Vec<Term>,
    pub(super) caches: Caches,
    pub(super) sort_pins: Vec<u32>,
    /// Ids that no term mentions any more, until the host collects them.
    pub(super) unused_calls: FxHashSet<u32>,
    pub(super) unused_sorts: FxHashSet<u32>,
    /// Sorts that lost their last term while a host was being asked about them.
    pub(super) asked_sorts: Vec<SortId>,
    pub(super) bytes: usize,
    /// What the last eviction left.
    pub(super) live_bytes: usize,
    pub(super) budget: usize,
    pub(super) evict_at: usize,
    /// How many evictions there have been.
    pub epoch: u64,
    /// The work of all walks so far.
    pub(super) work: usize,
}

impl Entry {
    pub fn new(node: Node, summary: Summary) -> Self {
        Self {
            node,
            summary,

            body: Term::NONE,
            tenure: Tenure::Idle,
        }
    }

    pub fn bytes(&self) -> usize {
        size_of::<Self>() + 2 * size_of::<Term>() + self.node.heap_bytes()
    }
}

impl Store {
    pub(super) fn new() -> Self {
        let constant = |id| {
            let mut summary = Summary {
                stops: Some(Term(id) == Term::END),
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
    pub(super) fn entry(&mut self, term: Term) -> &mut Entry {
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

    #[inline]
    pub fn has(&self, term: Term, flag: Flags) -> bool {
        self.summary(term).flags.has(flag)
    }

    #[inline]
    pub fn pin(&mut self, term: Term) {
        let pins = &mut self.pins[term.0 as usize];
        // A constant needs no pin, and its count may run on.
        *pins = pins.wrapping_add(1);
    }

    #[inline]
    pub fn unpin(&mut self, term: Term) {
        let pins = &mut self.pins[term.0 as usize];
        *pins = pins.wrapping_sub(1);
    }

    pub(super) fn intern(&mut self, node: Node) -> Term {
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
            sum.flags.0 |= child.flags.0;
        });
        let splits = match *node {
            Node::Par(ref parts) => parts.len() >= WIDE || sum.flags.has(Flags::SPLITS),
            Node::Causal(body) => self.summary(body).length >= LONG,
            Node::Cat(head, _) => self.has(head, Flags::SPLITS),
            _ => false,
        };
        sum.flags.set(Flags::SPLITS, splits);
        sum.stops = match *node {
            Node::Cat(head, tail) => self.stops_unless(false, &[head, tail]),
            Node::Par(ref parts) => self.stops_unless(false, parts),
            Node::Alt(ref parts) => self.stops_unless(true, parts),
            Node::Star(_) => Some(true),
            Node::Pool(ref pool) => {
                self.stops_unless(false, &pool.owed().map(|it| it.0).collect::<Vec<_>>())
            }
            Node::Turns(ref turns) => Some(turns.owes_nothing()),
            Node::Causal(inner) | Node::Traced(_, inner) => self.summary(inner).stops,
            Node::Call { .. } | Node::Remainder { .. } => None,
            _ => Some(false),
        };
        match *node {
            Node::Act(action, _) => sum.lanes = action.blocked_lanes(),
            Node::Cat(_, tail) => sum.length = self.summary(tail).length.saturating_add(1),
            Node::Causal(_) => sum.flags.set(Flags::CAUSAL, true),
            Node::Env(ref entries) => sum.flags = binding::flags(entries),
            Node::Call { .. } => {
                sum.lanes = u64::MAX;
                sum.flags.set(Flags::OPAQUE, true);
            }
            _ => {}
        }
        sum
    }

    /// `decisive` if any part is known to be, its opposite if all are known to be that.
    fn stops_unless(&self, decisive: bool, parts: &[Term]) -> Option<bool> {
        let mut answer = Some(!decisive);
        for &part in parts {
            match self.summary(part).stops {
                Some(stops) if stops == decisive => return Some(decisive),
                Some(_) => {}
                None => answer = None,
            }
        }
        answer
    }

    /// The ways in which a term can take an action, from the cache if they are there.
    #[inline]
    pub fn derive(&mut self, term: Term, action: Action, mode: Mode) -> Lazy<Derived> {
        let key = Key::new(term, Term::NONE, action, mode);
        match self.caches.derived.get(&key) {
            Some(&derived) => Ok(derived),
            None => self.derive_anew(key, term, action, mode),
        }
    }

    #[cold]
    fn derive_anew(&mut self, key: Key, term: Term, action: Action, mode: Mode) -> Lazy<Derived> {
        let (edges, overtaken) = self.walk_resuming(key, |walk| match mode {
            Mode::Strict => Ok((walk.derive_node(term, action)?, None)),
            Mode::Causal => walk.overtake(term, action),
        })?;
        Ok(self.remember(key, &edges, overtaken))
    }

    pub(super) fn remember(
        &mut self,
        key: Key,
        edges: &[Edge],
        overtaken: Option<Term>,
    ) -> Derived {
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

    /// Whether the protocol may stop in this state.
    #[inline]
    pub fn stops(&mut self, term: Term) -> Lazy<bool> {
        match self.summary(term).stops {
            Some(stops) => Ok(stops),
            None => self.walk_resuming(Key::of(term), |walk| walk.stops(term)),
        }
    }
}
