//! Decides in which slot the host keeps each bound payload, and when it may let go of it.
//!
//! Slots are reference-counted. A slot is freed as soon as no term of the monitor's state reads it,
//! so a payload is kept no longer than the protocol needs it.

use smallvec::SmallVec;

use super::slot_names::SlotNames;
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
    /// It is `None` while the terms and the host number their slots alike.
    names: Option<Box<SlotNames>>,
    /// The slot that the last step filled, and those it emptied. In the end they are the host's.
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
        let slot = self.next_slot();
        let next = assign_slot(store, next, slot)?;
        self.occupy_next_slot();
        if let Some(names) = &mut self.names {
            let host = names.claim();
            names.name(slot, host);
        }
        self.stored = Some(slot);
        Ok(next)
    }

    #[inline]
    fn next_slot(&self) -> u32 {
        let unused = self.readers.len() as u32;
        self.vacant.last().copied().unwrap_or(unused)
    }

    #[inline]
    fn occupy_next_slot(&mut self) {
        if self.vacant.pop().is_none() {
            self.readers.push(0);
        }
    }

    pub fn is_renamed(&self) -> bool {
        self.names.is_some()
    }

    /// Where the host keeps the payload that terms read in this slot.
    #[inline]
    pub fn host(&self, slot: u32) -> u32 {
        self.names.as_ref().map_or(slot, |names| names.host(slot))
    }

    /// Whether each slot that this table's terms read is the same slot of the host in the other.
    pub fn is_named_like(&self, other: &Self) -> bool {
        let mut read = (0..).zip(&self.readers).filter(|it| *it.1 > 0);
        read.all(|(slot, _)| self.host(slot) == other.host(slot))
    }

    /// Keeps the payload that this step has stored for a round of the backlog, and gives the host's
    /// slot. The terms' slot is freed, unless the state still reads it.
    pub fn hold(&mut self, slot: u32) -> u32 {
        let start = || Box::new(SlotNames::new(self.readers.len(), &self.vacant));
        let names = self.names.get_or_insert_with(start);
        let host = names.host(slot);
        names.add_use(host);
        self.freed.push(slot);
        host
    }

    /// Gives a held payload a slot again, which the next state must read.
    pub fn readmit(&mut self, host: u32) -> u32 {
        let slot = self.next_slot();
        self.occupy_next_slot();
        self.names.iter_mut().for_each(|it| it.name(slot, host));
        slot
    }

    pub fn drop_held(&mut self, host: u32) {
        self.names.iter_mut().for_each(|it| it.remove_use(host));
    }

    /// Starts again from a single term that reads these slots.
    pub fn reset(&mut self, read: &[u32]) {
        self.readers.fill(0);
        read.iter().for_each(|&slot| self.add_reader(slot));
        let all = (0..self.readers.len() as u32).rev();
        self.vacant.clear();
        (self.vacant).extend(all.filter(|&slot| self.readers[slot as usize] == 0));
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
        if let Some(names) = &mut self.names {
            self.stored = self.stored.map(|slot| names.host(slot));
            for slot in self.freed.drain(..) {
                names.remove_use(names.host(slot));
            }
            self.freed.extend(names.end_step());
            if names.is_unused() {
                self.names = None;
            }
        }
    }
}
