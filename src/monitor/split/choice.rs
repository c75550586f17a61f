//! A transition that an action could take, with the part of the state in which it starts.

use smallvec::SmallVec;

use crate::protocol::Edge;

/// How deeply split terms may nest. This also bounds the recursion over them.
pub const MAX_LEVELS: usize = 4;

/// In a path, this stands for the term that follows the front.
pub const IN_TERM: u32 = u32::MAX;

/// Where a transition starts. Each level gives the index of a part of the front, or `IN_TERM`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Path {
    parts: [u32; MAX_LEVELS + 1],
    length: u8,
}

impl Default for Path {
    fn default() -> Self {
        Self {
            parts: [IN_TERM; MAX_LEVELS + 1],
            length: 0,
        }
    }
}

impl Path {
    #[inline]
    pub fn into_part(mut self, part: u32) -> Self {
        self.parts[self.length as usize] = part;
        self.length += 1;
        self
    }

    pub fn at(&self, level: usize) -> u32 {
        self.parts[level]
    }
}

#[derive(Clone, Copy)]
pub struct Choice {
    pub path: Path,
    pub edge: Edge,
}

pub type Choices = SmallVec<[Choice; 2]>;
