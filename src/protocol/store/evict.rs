//! Eviction drops the caches, and every term that no monitor or state space can reach.
//!
//! It is a mark-and-sweep collection whose roots are the pinned terms. The body of a call can be
//! asked for again, so it is kept only while it is in use. The ids of the calls and sorts that
//! have gone are handed back to the host. So a protocol with an unbounded counter runs in flat
//! memory, both here and in the host's tables.

use std::hash::BuildHasher;

use hashbrown::HashTable;
use rustc_hash::FxBuildHasher;

use super::names::FIXED_SORTS;
use super::{Entry, Retention, Store};
use crate::Result;
use crate::protocol::action::{Move, SortId};
use crate::protocol::limits::{self, MAX_LIVE_BYTES};
use crate::protocol::term::hole::is_hole;
use crate::protocol::term::{Guard, Node, Summary, Term};

/// This bit of a sort's pin count keeps its id for ever.
const KEPT: u32 = 1 << 31;

/// Ids that the core no longer knows. The host may forget them and use them again.
#[derive(Debug, Default)]
pub struct Released {
    pub calls: Vec<u32>,
    pub sorts: Vec<u32>,
}

impl Store {
    pub fn set_budget(&mut self, bytes: usize) {
        self.budget = bytes;
        self.evict_at = self.bytes.saturating_add(bytes);
    }

    fn sort_pins(&mut self, sort: SortId) -> &mut u32 {
        let index = sort.base().0 as usize;
        if index >= self.sort_pins.len() {
            self.sort_pins.resize(index + 1, 0);
        }
        &mut self.sort_pins[index]
    }

    /// Keeps a guard's ids meaningful while the host answers a question about it.
    pub fn pin_guard(&mut self, guard: Guard) {
        self.pin(guard.env);
        if let Some(sort) = guard.sort {
            *self.sort_pins(sort) += 1;
        }
    }

    pub fn unpin_guard(&mut self, guard: Guard) {
        self.unpin(guard.env);
        if let Some(sort) = guard.sort {
            *self.sort_pins(sort) -= 1;
        }
    }

    /// Keeps a sort's id from ever being released.
    pub fn keep_sort(&mut self, sort: SortId) {
        if sort.0 >= FIXED_SORTS {
            *self.sort_pins(sort) |= KEPT;
        }
    }

    pub fn keep_sort_of(&mut self, step: Move) {
        if let Move::Act(_, Some(sort)) = step {
            self.keep_sort(sort);
        }
    }

    pub fn revive_ids(&mut self, node: &Node) {
        match *node {
            Node::Call { id, .. } => self.unused_calls.remove(&id),
            Node::Act(_, guard)
            | Node::Remainder {
                guard: Some(guard), ..
            } => guard.sort.is_some_and(|it| self.unused_sorts.remove(&it.0)),
            _ => false,
        };
    }

    /// Evicts if the budget is spent. Call this only after an operation has succeeded and pinned
    /// its results. An operation that waits for the host must find the earlier answers still there.
    #[inline]
    pub fn evict_if_full(&mut self) {
        if self.bytes > self.evict_at {
            self.evict();
        }
    }

    /// Gives back the memory that a large state space has stopped using.
    pub fn shrink(&mut self) {
        if self.live_bytes > self.budget {
            self.evict();
        }
    }

    /// Refuses to go on if evicting has not been enough.
    pub fn check_size(&mut self) -> Result<()> {
        if self.live_bytes > MAX_LIVE_BYTES {
            // Whoever held that much may have gone since.
            self.evict();
        }
        if self.live_bytes > MAX_LIVE_BYTES {
            return Err(limits::memory());
        }
        Ok(())
    }

    #[cold]
    fn evict(&mut self) {
        let mut live = self.mark();
        self.caches.clear(self.budget);

        self.index =
            HashTable::with_capacity(self.index.len().min(self.budget / size_of::<Entry>()));
        self.free.clear();
        self.bytes = 0;
        for sort in std::mem::take(&mut self.asked_sorts) {
            self.release_sort(sort);
        }
        for id in (Term::CONSTANTS..live.len() as u32).rev() {
            if !live[id as usize] {
                self.discard(Term(id));
            }
        }
        let used = live.iter().rposition(|&live| live).unwrap_or(0) + 1;
        live.truncate(used.max(Term::CONSTANTS as usize));
        self.entries.truncate(live.len());
        self.pins.truncate(live.len());
        self.entries
            .shrink_to(2 * live.len().max(self.budget / size_of::<Entry>()));
        self.free.retain(|term| (term.0 as usize) < live.len());
        for id in (Term::CONSTANTS..live.len() as u32).filter(|&id| live[id as usize]) {
            self.reinstate(Term(id));
        }
        self.epoch += 1;
        self.live_bytes = self.bytes;
        self.evict_at = self.bytes.saturating_add(self.budget.max(self.bytes / 2));
    }

    fn mark(&mut self) -> Vec<bool> {
        let mut live = vec![false; self.entries.len()];
        let is_root = |id: u32, entry: &Entry| {
            self.pins[id as usize] > 0 || entry.retention == Retention::Fixed
        };
        let roots = (0..)
            .zip(&self.entries)
            .filter(|&(id, entry)| is_root(id, entry));
        let mut todo: Vec<Term> = roots.map(|(id, _)| Term(id)).collect();
        todo.push(self.root);
        while let Some(term) = todo.pop() {
            if std::mem::replace(&mut live[term.0 as usize], true) {
                continue;
            }
            if let Node::Call { id, env, history } = *self.node(term) {
                if env != Term::NONE {
                    todo.extend(self.find(&Node::Call {
                        id,
                        env: Term::NONE,
                        history,
                    }));
                }
            }
            let entry = self.entry(term);
            match entry.retention {
                Retention::Idle => entry.body = Term::NONE,
                Retention::Recent => entry.retention = Retention::Idle,
                Retention::Fixed => {}
            }
            todo.push(entry.body);
            entry.node.each_child(|child| todo.push(child));
        }
        live
    }

    fn find(&self, node: &Node) -> Option<Term> {
        let hash = FxBuildHasher.hash_one(node);
        let found = self.index.find(hash, |&term| self.node(term) == node);
        found.copied()
    }

    fn discard(&mut self, term: Term) {
        let blank = Entry::new(Node::Constant, Summary::default());
        match std::mem::replace(self.entry(term), blank).node {
            node if node.host_id().is_some_and(is_hole) => {}
            Node::Call { id, .. } => {
                self.unused_calls.insert(id);
            }
            Node::Act(_, Guard { sort: Some(id), .. })
            | Node::Remainder {
                guard: Some(Guard { sort: Some(id), .. }),
                ..
            } => self.release_sort(id),
            _ => {}
        }
        self.free.push(term);
    }

    /// [`Store::reinstate`] takes this back if a live term has the sort too.
    fn release_sort(&mut self, sort: SortId) {
        match *self.sort_pins(sort) {
            _ if sort.0 < FIXED_SORTS => {}
            0 => {
                self.unused_sorts.insert(sort.0);
            }
            1..KEPT => self.asked_sorts.push(sort),
            _ => {}
        }
    }

    fn reinstate(&mut self, term: Term) {
        let node = std::mem::replace(&mut self.entry(term).node, Node::Constant);
        self.revive_ids(&node);
        self.entry(term).node = node;
        self.bytes += self.entry(term).bytes();
        let entries = &self.entries;
        let hash = |term: &Term| FxBuildHasher.hash_one(&entries[term.0 as usize].node);
        self.index.insert_unique(hash(&term), term, hash);
    }
}
