//! The state of one channel: what its buffer holds, and whether it is closed, linked or escaped.
//!
//! Each distinct state is stored once in a [`ContentTable`], and a global state holds its id.

use std::ops::Index;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::check::format::program::{Buffer, Channel, LinkId, PayloadId, Stage};
use crate::check::support::interner::Interner;

pub type ContentId = u32;

/// The content of an unused channel: open, empty, and with only the link of its table entry.
pub const FRESH: ContentId = 0;

#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Content {
    pub closed: bool,
    /// Code that the checker cannot see may use the channel.
    pub escaped: bool,
    /// It has escaped to a peer, so it stays closed once it has been found so.
    pub is_with_peer: bool,
    /// The link that a `link` operation gave the channel.
    pub link: Option<LinkId>,
    /// The places that puts have reserved, for what their transducer will give.
    pub reserved: u32,
    /// Its transducer wants no more, so no put waits.
    ended: bool,
    length: u32,
    /// The buffer from front to back, as pairs of a payload and how often it repeats.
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
            Buffer::Fixed => !self.ended && u64::from(self.length + self.reserved) >= channel.size,
            Buffer::Dropping | Buffer::Sliding | Buffer::Promise => false,
        }
    }

    /// Forgets all but the link, since unseen code may now put, take or close at any time.
    pub fn escape(&mut self) {
        *self = Self {
            escaped: true,
            link: self.link,
            ..Self::default()
        };
    }

    /// A closed channel with these messages.
    pub fn filled(payloads: impl IntoIterator<Item = PayloadId>) -> Self {
        let mut content = Self {
            closed: true,
            ..Self::default()
        };
        payloads.into_iter().for_each(|it| content.push(it));
        content
    }

    /// Each message, from front to back.
    pub fn messages(&self) -> impl Iterator<Item = PayloadId> {
        let runs = self.runs.iter();
        runs.flat_map(|&(payload, count)| std::iter::repeat_n(payload, count as usize))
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

/// Every channel content that has been seen.
pub struct ContentTable {
    interner: Interner<Content>,
    /// Caches the result of pushing a payload, or of popping if the payload is `None`.
    changes: FxHashMap<(ContentId, Option<PayloadId>), ContentId>,
    bytes: usize,
}

impl ContentTable {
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

    /// The id of the content that results from a change.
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
    pub fn put(
        &mut self,
        id: ContentId,
        channel: &Channel,
        payload: PayloadId,
        stage: Stage,
    ) -> ContentId {
        match stage {
            Stage::Whole | Stage::Add => self.add(id, channel, payload),
            Stage::Reserve => self.edit(id, |content| content.reserved += 1),
            Stage::Release => self.edit(id, |content| {
                content.reserved = content.reserved.saturating_sub(1)
            }),
            Stage::End => self.edit(id, |content| content.ended = true),
            Stage::Look => id,
        }
    }

    fn add(&mut self, id: ContentId, channel: &Channel, payload: PayloadId) -> ContentId {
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

impl Index<ContentId> for ContentTable {
    type Output = Content;

    fn index(&self, id: ContentId) -> &Content {
        &self.interner[id]
    }
}
