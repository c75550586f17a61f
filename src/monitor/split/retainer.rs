//! Keeps alive what a monitor's state needs: its terms in the store, and the payloads they read.

use super::par::SplitPar;
use crate::monitor::backlog::Backlog;
use crate::monitor::slots::SlotTable;
use crate::protocol::{Flags, Store, Term};

/// What a monitor owns besides its state.
#[derive(Default)]
pub struct Resources {
    pub slots: SlotTable,
    pub backlog: Backlog,
    /// A finished `par`, whose index the next round of a loop can use again. It holds only `END`,
    /// which is never evicted.
    pub(super) spare: Option<Box<SplitPar>>,
}

/// The store and a monitor's resources, borrowed together while the state changes.
pub struct Retainer<'a> {
    pub store: &'a mut Store,
    pub resources: &'a mut Resources,
}

impl Resources {
    #[inline]
    pub fn with<'a>(&'a mut self, store: &'a mut Store) -> Retainer<'a> {
        Retainer {
            store,
            resources: self,
        }
    }
}

impl Retainer<'_> {
    #[inline]
    pub fn retain(&mut self, term: Term) {
        self.store.pin(term);
        if self.store.has(term, Flags::READS_SLOT) {
            for &slot in self.store.slots(term) {
                self.resources.slots.add_reader(slot);
            }
        }
    }

    #[inline]
    pub fn release(&mut self, term: Term) {
        self.store.unpin(term);
        if self.store.has(term, Flags::READS_SLOT) {
            for &slot in self.store.slots(term) {
                self.resources.slots.remove_reader(slot);
            }
        }
    }

    #[inline]
    pub fn replace(&mut self, place: &mut Term, term: Term) {
        self.retain(term);
        self.release(std::mem::replace(place, term));
    }
}
