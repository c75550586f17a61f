//! The state of one channel, interned so that a global state holds only its id.

use std::ops::Index;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::interner::Interner;
use super::program::{Buffer, Channel, LinkId, PayloadId};

pub type ContentId = u32;

/// A channel that is open, empty and as its table entry describes it.
pub const FRESH: ContentId = 0;

#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Content {
    pub closed: bool,
    pub escaped: bool,
    /// Set by a link operation.
    pub link: Option<LinkId>,
    length: u32,
    /// The buffer from front to back, as runs of one payload.
    runs: SmallVec<[(PayloadId, u32); 2]>,
}

impl Content {
    pub fn front(&self) -> Option<PayloadId> {
        self.runs.first().map(|&(payload, _)| payload)
    }

    pub fn payloads(&self) -> impl Iterator<Item = PayloadId> {
        self.runs.iter().map(|&(payload, _)| payload)
    }

    fn is_full(&self, channel: &Channel) -> bool {
        u64::from(self.length) >= channel.size
    }

    /// Whether a put has to wait for a take.
    pub fn blocks_put(&self, channel: &Channel) -> bool {
        match channel.buffer {
            Buffer::None => true,
            Buffer::Fixed => self.is_full(channel),
            Buffer::Dropping | Buffer::Sliding | Buffer::Promise => false,
        }
    }

    /// What is left to know once anyone may use the channel.
    pub fn escape(&mut self) {
        *self = Self {
            escaped: true,
            link: self.link,
            ..Self::default()
        };
    }

    fn push(&mut self, payload: PayloadId) {
        self.length += 1;
        match self.runs.last_mut() {
            Some((last, count)) if *last == payload => *count += 1,
            _ => self.runs.push((payload, 1)),
        }
    }

    fn pop(&mut self) {
        self.length -= 1;
        self.runs[0].1 -= 1;
        if self.runs[0].1 == 0 {
            self.runs.remove(0);
        }
    }
}

pub struct Contents {
    interner: Interner<Content>,
    /// The result of pushing a payload, or of popping (`None`).
    changes: FxHashMap<(ContentId, Option<PayloadId>), ContentId>,
    bytes: usize,
}

impl Contents {
    pub fn new() -> Self {
        let mut interner = Interner::default();
        interner.intern(Content::default());
        Self {
            interner,
            changes: FxHashMap::default(),
            bytes: 0,
        }
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn edit(&mut self, id: ContentId, change: impl FnOnce(&mut Content)) -> ContentId {
        let mut content = self.interner[id].clone();
        change(&mut content);
        content.runs.shrink_to_fit();
        let bytes = size_of::<Content>() + size_of_val(content.runs.as_slice());
        let known = self.interner.len();
        let id = self.interner.intern(content);
        self.bytes += (self.interner.len() - known) * bytes;
        id
    }

    /// The content after a put that does not have to wait.
    pub fn put(&mut self, id: ContentId, channel: &Channel, payload: PayloadId) -> ContentId {
        let content = &self[id];
        let (empty, full) = (content.front().is_none(), content.is_full(channel));
        match channel.buffer {
            Buffer::Promise if !empty => id,
            Buffer::Dropping if full => id,
            Buffer::Sliding if full && empty => id,
            Buffer::Sliding if full => {
                let slid = self.change(id, None);
                self.change(slid, Some(payload))
            }
            _ => self.change(id, Some(payload)),
        }
    }

    /// The content after a take of its front.
    pub fn take(&mut self, id: ContentId, channel: &Channel) -> ContentId {
        match channel.buffer {
            Buffer::Promise => id,
            _ => self.change(id, None),
        }
    }

    fn change(&mut self, id: ContentId, pushed: Option<PayloadId>) -> ContentId {
        if let Some(&changed) = self.changes.get(&(id, pushed)) {
            return changed;
        }
        let changed = self.edit(id, |content| match pushed {
            Some(payload) => content.push(payload),
            None => content.pop(),
        });
        self.changes.insert((id, pushed), changed);
        changed
    }
}

impl Index<ContentId> for Contents {
    type Output = Content;

    fn index(&self, id: ContentId) -> &Content {
        &self.interner[id]
    }
}
