//! The set of global states that one search has found.
//!
//! The encoded states lie end to end in one allocation, which saves an allocation and a pointer for
//! each. They are compared in full, so a hash collision never hides a state.

use std::hash::BuildHasher;

use hashbrown::HashTable;
use rustc_hash::FxBuildHasher;

/// A global state, numbered in the order of discovery.
pub type Node = u32;

pub struct StateStore {
    bytes: Vec<u8>,
    /// Node `n` lies between `offsets[n]` and `offsets[n + 1]`.
    offsets: Vec<u32>,
    /// Each node with its hash, so that the table can grow without reading the states again.
    nodes: HashTable<(Node, u32)>,
}

fn hash(state: &[u8]) -> u32 {
    FxBuildHasher.hash_one(state) as u32
}

/// The table reads both the low bits of a hash and the high ones.
fn widen(hash: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(hash)
}

impl StateStore {
    pub fn new() -> Self {
        Self {
            bytes: Vec::new(),
            offsets: vec![0],
            nodes: HashTable::new(),
        }
    }

    pub fn len(&self) -> usize {
        self.offsets.len() - 1
    }

    pub fn bytes(&self) -> usize {
        self.bytes.len()
    }

    pub fn get(&self, node: Node) -> &[u8] {
        let node = node as usize;
        &self.bytes[self.offsets[node] as usize..self.offsets[node + 1] as usize]
    }

    pub fn find(&self, state: &[u8]) -> Option<Node> {
        let hash = hash(state);
        let matches = |&(node, own): &(Node, u32)| own == hash && self.get(node) == state;
        self.nodes.find(widen(hash), matches).map(|entry| entry.0)
    }

    /// Adds a state that [`StateStore::find`] did not find.
    pub fn add(&mut self, state: &[u8]) -> Node {
        let node = self.len() as Node;
        self.bytes.extend_from_slice(state);
        self.offsets.push(self.bytes.len() as u32);
        let hash = hash(state);
        self.nodes
            .insert_unique(widen(hash), (node, hash), |entry| widen(entry.1));
        node
    }
}
