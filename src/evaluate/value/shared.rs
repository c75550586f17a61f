//! Keeps with each value its hash and a summary of its parts, so that no question walks it.

use std::hash::{BuildHasher, Hash, Hasher};
use std::ops::Deref;
use std::rc::Rc;

use rustc_hash::FxBuildHasher;

use super::{ChannelKind, Value};

/// The most parts, at all depths, that a value has. Sharing could double them at every step.
const MAX_WEIGHT: u32 = 16_384;
const MAX_DEPTH: u8 = 64;

bitflags::bitflags! {
    /// What a value is or holds, at any depth.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Traits: u16 {
        /// Something other than known data.
        const ABSTRACT = 1;
        /// Something on which `=` cannot be decided by looking at it.
        const INEXACT = 1 << 1;
        /// A channel, a `k` or code, which must not be forgotten silently.
        const TRACKED = 1 << 2;
        /// A channel or a `k`.
        const CHANNEL = 1 << 3;
        /// Something that may run code when it is walked, printed, compared or called.
        const RUNS_CODE = 1 << 4;
        const LAZY = 1 << 5;
        /// A seq that was computed early. The real one may throw wherever it is walked.
        const LAZY_SEQ = 1 << 6;
        const BUFFER = 1 << 7;
        const TIMEOUT = 1 << 8;
        /// Something that a counted loop changes in place. See `measure`.
        const COUNTER = 1 << 9;
    }
}

impl Traits {
    pub const OPAQUE: Self = Self::ABSTRACT.union(Self::INEXACT);
    pub const CODE: Self = Self::OPAQUE.union(Self::TRACKED).union(Self::RUNS_CODE);
    const PORT: Self = Self::ABSTRACT.union(Self::TRACKED).union(Self::CHANNEL);
}

#[derive(Clone, Copy, Debug)]
struct Summary {
    traits: Traits,
    weight: u32,
    depth: u8,
}

#[derive(Debug)]
struct Node<T> {
    hash: u64,
    summary: Summary,
    content: T,
}

#[derive(Debug)]
pub struct Shared<T>(Rc<Node<T>>);

impl Summary {
    fn leaf(traits: Traits) -> Self {
        Self {
            traits,
            weight: 1,
            depth: 0,
        }
    }

    fn add(mut self, part: &Value, inherited: Traits) -> Self {
        let part = part.summary();
        self.traits |= part.traits & inherited;
        self.weight = self.weight.saturating_add(part.weight);
        self.depth = self.depth.max(part.depth.saturating_add(1));
        self
    }
}

impl<T: Hash> Shared<T> {
    fn new(content: T, summary: Summary) -> Self {
        let hash = FxBuildHasher.hash_one(&content);
        Self(Rc::new(Node {
            hash,
            summary,
            content,
        }))
    }

    pub fn leaf(content: T, traits: Traits) -> Self {
        Self::new(content, Summary::leaf(traits))
    }

    /// A value that has its `own` traits and those of its parts.
    pub(super) fn around(content: T, own: Traits, parts: impl Fn(&T) -> &[Value]) -> Self {
        // Only a collection is walked together with its parts.
        let mut inherited = Traits::all();
        inherited.set(Traits::LAZY_SEQ, !own.contains(Traits::ABSTRACT));
        let add = |summary: Summary, part| summary.add(part, inherited);
        let summary = parts(&content).iter().fold(Summary::leaf(own), add);
        Self::new(content, summary)
    }

    /// A value whose `details` add to its weight, but not to its traits.
    pub(super) fn detailed(content: T, own: Traits, details: &[Value]) -> Self {
        let add = |summary: Summary, detail| summary.add(detail, Traits::empty());
        Self::new(content, details.iter().fold(Summary::leaf(own), add))
    }
}

impl<T> Clone for Shared<T> {
    fn clone(&self) -> Self {
        Self(Rc::clone(&self.0))
    }
}

impl<T> Deref for Shared<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0.content
    }
}

impl<T: PartialEq> PartialEq for Shared<T> {
    fn eq(&self, other: &Self) -> bool {
        Rc::ptr_eq(&self.0, &other.0) || (self.0.hash == other.0.hash && **self == **other)
    }
}

impl<T: Eq> Eq for Shared<T> {}

impl<T> Hash for Shared<T> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.0.hash);
    }
}

impl Value {
    #[inline]
    fn summary(&self) -> Summary {
        match self {
            Self::Nil | Self::Bool(_) | Self::Int(..) | Self::Keyword(_) | Self::Constant(_) => {
                Summary::leaf(Traits::empty())
            }
            Self::Channel(channel) => Summary::leaf(match channel.kind {
                ChannelKind::Timeout => Traits::PORT | Traits::INEXACT | Traits::TIMEOUT,
                ChannelKind::Outside => Traits::PORT | Traits::INEXACT,
                _ => Traits::PORT,
            }),
            Self::Session(_) => Summary::leaf(Traits::PORT | Traits::INEXACT),
            Self::Collection(shared) => shared.0.summary,
            Self::Unknown(shared) => shared.0.summary,
            Self::Closure(shared) => shared.0.summary,
            Self::Function(shared) => shared.0.summary,
            Self::Lazy(shared) => shared.0.summary,
            Self::Boxed(shared) => shared.0.summary,
        }
    }

    pub fn traits(&self) -> Traits {
        self.summary().traits
    }

    pub fn has(&self, any_of: Traits) -> bool {
        self.traits().intersects(any_of)
    }

    /// Wholly known data.
    pub fn is_constant(&self) -> bool {
        !self.has(Traits::ABSTRACT)
    }

    /// `=` on it here is `=` at run time.
    pub fn is_exact(&self) -> bool {
        !self.has(Traits::INEXACT)
    }

    /// Only data: forgetting it loses no channel and no code.
    pub fn is_plain(&self) -> bool {
        !self.has(Traits::TRACKED)
    }

    /// How many parts it has at all depths.
    pub fn weight(&self) -> u32 {
        self.summary().weight
    }

    pub fn depth(&self) -> u8 {
        self.summary().depth
    }

    pub fn is_too_heavy(&self) -> bool {
        self.weight() > MAX_WEIGHT || self.depth() > MAX_DEPTH
    }
}
