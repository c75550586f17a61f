//! Stores many short lists of numbers in one array, such as the predecessors of every state.

/// A list of numbers for each key from 0 up.
pub struct GroupedLists {
    first: Vec<u32>,
    values: Vec<u32>,
}

impl GroupedLists {
    /// Groups `(key, value)` pairs by key, and keeps their order. It calls `pairs` twice.
    pub fn group<I: Iterator<Item = (u32, u32)>>(keys: usize, pairs: impl Fn() -> I) -> Self {
        // This is a counting sort. A list's start is stored one place too far to the right. Filling
        // the list advances it to the start of the next list, which belongs in that place.
        let mut first = vec![0; keys + 2];
        pairs().for_each(|(key, _)| first[key as usize + 2] += 1);
        for key in 2..first.len() {
            first[key] += first[key - 1];
        }
        let mut values = vec![0; first[keys + 1] as usize];
        pairs().for_each(|(key, value)| {
            let next = &mut first[key as usize + 1];
            values[*next as usize] = value;
            *next += 1;
        });
        first.pop();
        Self { first, values }
    }

    pub fn get(&self, key: usize) -> &[u32] {
        &self.values[self.first[key] as usize..self.first[key + 1] as usize]
    }
}
