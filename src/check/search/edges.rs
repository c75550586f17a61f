//! The edges of a search's graph, packed so that a walk touches little memory.
//!
//! After reduction most nodes have one edge. So each node has one word, which is either that edge
//! or the place of its list.

use super::store::Node;

/// A target, with two bits that say what kind of step leads there.
#[derive(Clone, Copy)]
pub struct Edge(u32);

/// The bit that marks a word which is the place of a list.
const LIST: u32 = 1 << 31;
const HIDDEN: u32 = 1 << 30;
const CHOICE: u32 = 1 << 29;

impl Edge {
    pub fn new(target: Node, is_shown: bool, is_choice: bool) -> Self {
        Self(target | (HIDDEN * u32::from(!is_shown)) | (CHOICE * u32::from(is_choice)))
    }

    pub fn target(self) -> Node {
        self.0 & !(HIDDEN | CHOICE)
    }

    /// Whether traces show the step.
    pub fn is_shown(self) -> bool {
        self.0 & HIDDEN == 0
    }

    /// Whether a process makes a choice that the program does not settle.
    pub fn is_choice(self) -> bool {
        self.0 & CHOICE != 0
    }
}

pub struct Edges {
    words: Vec<u32>,
    /// Lists end to end, each after its length. The first is the empty list.
    lists: Vec<u32>,
}

impl Edges {
    pub fn new() -> Self {
        Self {
            words: Vec::new(),
            lists: vec![0],
        }
    }

    pub fn bytes(&self) -> usize {
        size_of::<u32>() * (self.words.len() + self.lists.len())
    }

    /// A node's i-th edge. A node has none until they are set.
    #[inline]
    pub fn get(&self, node: Node, i: u32) -> Option<Edge> {
        let word = *self.words.get(node as usize)?;
        if word & LIST == 0 {
            return (i == 0).then_some(Edge(word));
        }
        let place = (word & !LIST) as usize;
        (i < self.lists[place]).then(|| Edge(self.lists[place + 1 + i as usize]))
    }

    pub fn set(&mut self, node: Node, edges: &[Edge]) {
        if self.words.len() <= node as usize {
            self.words.resize(node as usize + 1, LIST);
        }
        self.words[node as usize] = match edges {
            [only] => only.0,
            _ => {
                let place = self.lists.len() as u32;
                self.lists.push(edges.len() as u32);
                self.lists.extend(edges.iter().map(|edge| edge.0));
                LIST | place
            }
        };
    }
}
