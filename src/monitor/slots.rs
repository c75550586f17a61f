//! Decides in which slot the host keeps each bound payload, and when it may let go of it.
//!
//! Slots are reference-counted. A slot is freed as soon as no term of the monitor's state reads it,
//! so a payload is kept no longer than the protocol needs it.

use smallvec::SmallVec;

use crate::protocol::{Flags, Lazy, Store, Term, assign_slot};

/// The slot that a step filled, and the one that it emptied.
#[derive(Clone, Copy)]
pub struct SlotChange {
    pub stored: Option<u32>,
    pub freed: Option<u32>,
}

#[derive(Clone, Default)]
pub struct SlotTable {
    /// For each slot, how many of the monitor's terms read it.
    readers: Vec<u32>,
    vacant: Vec<u32>,
    /// The slot that the last step filled, and those it emptied.
    pub stored: Option<u32>,
    pub freed: SmallVec<[u32; 4]>,
}

impl SlotTable {
    #[inline]
    pub fn begin_step(&mut self) {
        self.stored = None;
        self.freed.clear();
    }

    #[inline]
    pub fn add_reader(&mut self, slot: u32) {
        self.readers[slot as usize] += 1;
    }

    #[inline]
    pub fn remove_reader(&mut self, slot: u32) {
        let readers = &mut self.readers[slot as usize];
        *readers -= 1;
        if *readers == 0 {
            self.freed.push(slot);
        }
    }

    /// Gives the payload being sent a slot, if the next state reads it. The result is that state.
    #[inline]
    pub fn bind_payload(&mut self, store: &mut Store, next: Term) -> Lazy<Term> {
        if !store.has(next, Flags::READS_FRESH) {
            return Ok(next);
        }
        let unused = self.readers.len() as u32;
        let slot = self.vacant.last().copied().unwrap_or(unused);
        let next = assign_slot(store, next, slot)?;
        if self.vacant.pop().is_none() {
            self.readers.push(0);
        }
        self.stored = Some(slot);
        Ok(next)
    }

    /// What the last step did, unless it emptied several slots.
    pub fn change(&self) -> Option<SlotChange> {
        let (stored, freed) = (self.stored, self.freed.first().copied());
        (self.freed.len() <= 1).then_some(SlotChange { stored, freed })
    }

    /// Fills and empties slots as an earlier step did between the same two single terms.
    #[inline]
    pub fn repeat(&mut self, SlotChange { stored, freed }: SlotChange) {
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

    /// Makes the freed slots vacant, except for any that gained a new reader later in the step.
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
