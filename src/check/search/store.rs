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
    nodes: HashTable<Node>,
}

fn slice<'a>(bytes: &'a [u8], offsets: &[u32], node: Node) -> &'a [u8] {
    &bytes[offsets[node as usize] as usize..offsets[node as usize + 1] as usize]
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
        slice(&self.bytes, &self.offsets, node)
    }

    pub fn find(&self, state: &[u8]) -> Option<Node> {
        let hash = FxBuildHasher.hash_one(state);
        let found = self.nodes.find(hash, |&node| self.get(node) == state);
        found.copied()
    }

    /// Adds a state that [`StateStore::find`] did not find.
    pub fn add(&mut self, state: &[u8]) -> Node {
        let node = self.len() as Node;
        self.bytes.extend_from_slice(state);
        self.offsets.push(self.bytes.len() as u32);
        let hash = |&node: &Node| FxBuildHasher.hash_one(slice(&self.bytes, &self.offsets, node));
        self.nodes.insert_unique(hash(&node), node, hash);
        node
    }
}
