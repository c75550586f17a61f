//! Maps the slots that terms read to the slots in which the host keeps the payloads.
//!
//! The two are the same until a backlog holds a job's payload. From then on the host needs a slot
//! for every job in the queue. Terms must keep to a few slots, or no state would ever come again.

#[derive(Clone)]
pub struct SlotNames {
    /// For each slot of the terms, the host's.
    hosts: Vec<u32>,
    /// For each slot of the host, how many slots of the terms and held rounds stand for it.
    uses: Vec<u32>,
    vacant: Vec<u32>,
    /// The host's slots that this step has emptied.
    emptied: Vec<u32>,
}

impl SlotNames {
    /// Starts with each of so many slots as its own name.
    pub fn new(count: usize, vacant: &[u32]) -> Self {
        let mut uses = vec![1; count];
        vacant.iter().for_each(|&slot| uses[slot as usize] = 0);
        Self {
            hosts: (0..count as u32).collect(),
            uses,
            vacant: vacant.to_vec(),
            emptied: Vec::new(),
        }
    }

    #[inline]
    pub fn host(&self, slot: u32) -> u32 {
        self.hosts[slot as usize]
    }

    /// Lets a slot of the terms stand for one of the host's, whose use has been counted.
    pub fn name(&mut self, slot: u32, host: u32) {
        let slot = slot as usize;
        self.hosts.resize(self.hosts.len().max(slot + 1), 0);
        self.hosts[slot] = host;
    }

    /// An empty slot of the host, with one use.
    pub fn claim(&mut self) -> u32 {
        let host = self.vacant.pop().unwrap_or_else(|| {
            self.uses.push(0);
            self.uses.len() as u32 - 1
        });
        self.add_use(host);
        host
    }

    pub fn add_use(&mut self, host: u32) {
        self.uses[host as usize] += 1;
    }

    pub fn remove_use(&mut self, host: u32) {
        self.uses[host as usize] -= 1;
        if self.uses[host as usize] == 0 {
            self.emptied.push(host);
        }
    }

    /// Makes the slots that this step has emptied vacant, and gives them.
    pub fn end_step(&mut self) -> impl Iterator<Item = u32> {
        self.vacant.extend_from_slice(&self.emptied);
        self.emptied.drain(..)
    }

    pub fn is_unused(&self) -> bool {
        self.vacant.len() == self.uses.len()
    }
}
