//! What a monitor keeps alive: terms in the store, and payloads in the host's slots.

use smallvec::SmallVec;

use super::circuit::Slots;
use super::wide::Wide;
use crate::protocol::{Flags, Lazy, Store, Term};

#[derive(Default)]
pub struct Holdings {
    /// For each slot, how many of the monitor's terms read it.
    readers: Vec<u32>,
    vacant: Vec<u32>,
    /// The slot that the last step filled, and those it emptied.
    pub stored: Option<u32>,
    pub freed: SmallVec<[u32; 4]>,
    spare: Option<Box<Wide>>,
}

pub struct Holder<'a> {
    pub store: &'a mut Store,
    holdings: &'a mut Holdings,
}

impl Holdings {
    #[inline]
    pub fn with<'a>(&'a mut self, store: &'a mut Store) -> Holder<'a> {
        Holder {
            store,
            holdings: self,
        }
    }

    /// The same use of slots, for a copy of the monitor.
    pub fn copy_slots(&self) -> Self {
        Self {
            readers: self.readers.clone(),
            vacant: self.vacant.clone(),
            ..Self::default()
        }
    }

    #[inline]
    pub fn begin_step(&mut self) {
        self.stored = None;
        self.freed.clear();
    }

    /// What the last step did, unless it emptied several slots.
    pub fn slots(&self) -> Option<Slots> {
        let (stored, freed) = (self.stored, self.freed.first().copied());
        (self.freed.len() <= 1).then_some(Slots { stored, freed })
    }

    /// Fills and empties slots as an earlier step did between the same two single terms.
    #[inline]
    pub fn repeat(&mut self, Slots { stored, freed }: Slots) {
        if let Some(slot) = stored {
            if let Some(at) = self.vacant.iter().rposition(|&it| it == slot) {
                self.vacant.swap_remove(at);
            }
            self.readers[slot as usize] = 1;
        }
        self.stored = stored;
        if let Some(slot) = freed {
            self.readers[slot as usize] = 0;
            self.vacant.push(slot);
            self.freed.push(slot);
        }
    }

    /// A slot may have lost its last reader during the step and then gained another.
    #[inline]
    pub fn end_step(&mut self) {
        if !self.freed.is_empty() {
            self.freed.retain(|slot| self.readers[*slot as usize] == 0);
            self.freed.sort_unstable();
            self.freed.dedup();
            self.vacant.extend_from_slice(&self.freed);
        }
    }
}

impl Holder<'_> {
    /// A finished `par`. It holds only `END`, which is never evicted.
    pub fn spare(&mut self) -> &mut Option<Box<Wide>> {
        &mut self.holdings.spare
    }

    #[inline]
    pub fn hold(&mut self, term: Term) {
        self.store.pin(term);
        if self.store.has(term, Flags::HOLDS) {
            for &slot in self.store.slots(term) {
                self.holdings.readers[slot as usize] += 1;
            }
        }
    }

    #[inline]
    pub fn release(&mut self, term: Term) {
        self.store.unpin(term);
        if self.store.has(term, Flags::HOLDS) {
            for &slot in self.store.slots(term) {
                let readers = &mut self.holdings.readers[slot as usize];
                *readers -= 1;
                if *readers == 0 {
                    self.holdings.freed.push(slot);
                }
            }
        }
    }

    #[inline]
    pub fn replace(&mut self, place: &mut Term, term: Term) {
        self.hold(term);
        self.release(std::mem::replace(place, term));
    }

    /// Gives the payload being sent a slot, if the next state reads it.
    #[inline]
    pub fn bind_payload(&mut self, next: Term) -> Lazy<Term> {
        if !self.store.has(next, Flags::FRESH) {
            return Ok(next);
        }
        let Holdings {
            readers, vacant, ..
        } = self.holdings;
        let slot = vacant.last().copied().unwrap_or(readers.len() as u32);
        let next = self.store.settle(next, slot)?;
        if vacant.pop().is_none() {
            readers.push(0);
        }
        self.holdings.stored = Some(slot);
        Ok(next)
    }
}
