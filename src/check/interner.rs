//! Dense ids for values that many states share.

use std::hash::{BuildHasher, Hash};
use std::ops::Index;

use hashbrown::HashTable;
use rustc_hash::FxBuildHasher;

pub struct Interner<T> {
    values: Vec<T>,
    ids: HashTable<u32>,
}

impl<T> Default for Interner<T> {
    fn default() -> Self {
        Self {
            values: Vec::new(),
            ids: HashTable::new(),
        }
    }
}

impl<T: Hash + Eq> Interner<T> {
    pub fn intern(&mut self, value: T) -> u32 {
        let values = &mut self.values;
        let hash = FxBuildHasher.hash_one(&value);
        if let Some(&id) = self.ids.find(hash, |&id| values[id as usize] == value) {
            return id;
        }
        let id = values.len() as u32;
        values.push(value);
        let rehash = |&id: &u32| FxBuildHasher.hash_one(&values[id as usize]);
        self.ids.insert_unique(hash, id, rehash);
        id
    }

    pub fn len(&self) -> usize {
        self.values.len()
    }
}

impl<T> Index<u32> for Interner<T> {
    type Output = T;

    fn index(&self, id: u32) -> &T {
        &self.values[id as usize]
    }
}
