//! Finds the groups of processes that may use some resources, in one global state.
//!
//! Mostly the reducer asks once or twice, and a scan of the groups is quickest. But where many
//! groups depend on each other it asks for each of them. So a word of the footprints that is asked
//! about often gets an index, from each of its resources to the groups that use it.

use super::footprint::{Footprints, union_into};
use crate::check::format::program::LocalId;
use crate::check::model::Model;
use crate::check::state::global::GlobalState;

const SCANS_BEFORE_INDEX: u8 = 2;

#[derive(Default)]
pub struct Users {
    /// The local state of each group.
    pub states: Vec<LocalId>,
    /// The resources that a process can get at without holding their channel.
    shared: Vec<u64>,
    /// For each word, how often it has been asked about.
    asked: Vec<u8>,
    /// For each resource, a bit set of groups.
    index: Vec<u64>,
}

impl Users {
    /// Starts on a new state, which has no groups yet.
    pub fn reset(&mut self, footprints: &Footprints, model: &Model, global: &GlobalState) {
        self.states.clear();
        self.asked.clear();
        self.asked.resize(footprints.words, 0);
        self.shared.clone_from(&footprints.public);
        for channel in model.channels_in_messages(global) {
            footprints.set_channel(&mut self.shared, channel);
        }
    }

    /// Whether a process in one of these states uses any of the resources in one word of a row.
    pub fn any(
        &self,
        footprints: &Footprints,
        (word, resources): (usize, u64),
        mut states: impl Iterator<Item = LocalId>,
    ) -> bool {
        let shared = self.shared[word];
        resources != 0
            && states.any(|state| footprints.usable(state, word, shared) & resources != 0)
    }

    /// Adds to the bit set `groups` the users of the resources in one word of a row. Returns the
    /// work that it took.
    pub fn add(
        &mut self,
        footprints: &Footprints,
        (word, resources): (usize, u64),
        groups: &mut [u64],
    ) -> usize {
        let shared = self.shared[word];
        let usable = |&state: &LocalId| footprints.usable(state, word, shared);
        let asked = self.asked[word];
        self.asked[word] = asked.saturating_add(1);
        if asked < SCANS_BEFORE_INDEX {
            for (states, groups) in self.states.chunks(64).zip(groups) {
                let uses = states.iter().map(|it| usable(it) & resources != 0);
                *groups |= uses.rev().fold(0, |all, uses| all << 1 | u64::from(uses));
            }
            return self.states.len();
        }
        let width = groups.len();
        let mut work = width;
        if self.index.len() < 64 * width * footprints.words {
            self.index.resize(64 * width * footprints.words, 0);
        }
        let index = &mut self.index[64 * width * word..][..64 * width];
        if asked == SCANS_BEFORE_INDEX {
            index.fill(0);
            for (group, usable) in self.states.iter().map(usable).enumerate() {
                work += 1 + usable.count_ones() as usize / 2;
                ones(usable).for_each(|bit| index[bit * width + group / 64] |= 1 << (group % 64));
            }
        }
        ones(resources).for_each(|bit| union_into(groups, &index[bit * width..][..width]));
        work
    }
}

/// The positions of a word's set bits.
pub fn ones(mut word: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let bit = (word != 0).then(|| word.trailing_zeros() as usize)?;
        word &= word - 1;
        Some(bit)
    })
}
