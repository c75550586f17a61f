//! Collections of known length, whose parts may be abstract.

use std::borrow::Cow;
use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;

use super::{Shared, Traits, Value};
use crate::evaluate::host::Class;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Collection {
    pub shape: Shape,
    /// The items in the order that `seq` gives. A map has each key and then its value. Keys and
    /// the members of a set are always exact.
    pub parts: Vec<Value>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Shape {
    Vector,
    Subvector,
    Entry,
    List,
    /// A seq of any class, which may be a list.
    Seq,
    /// The same, but it was computed early, and the real one may throw where it is walked.
    LazySeq,
    Queue,
    Set,
    ArrayMap,
    HashMap,
    /// `hashed` says that the keys other than its fields are in a hash map.
    Record {
        class: Class,
        hashed: bool,
    },
}

impl Shape {
    pub fn seq(lazy: bool) -> Self {
        if lazy { Self::LazySeq } else { Self::Seq }
    }

    pub fn is_vector(self) -> bool {
        matches!(self, Self::Vector | Self::Subvector | Self::Entry)
    }

    pub fn is_seq(self) -> bool {
        matches!(self, Self::List | Self::Seq | Self::LazySeq)
    }

    pub fn is_sequential(self) -> bool {
        self.is_vector() || self.is_seq() || self == Self::Queue
    }

    pub fn is_map(self) -> bool {
        matches!(self, Self::ArrayMap | Self::HashMap | Self::Record { .. })
    }

    pub fn record_class(self) -> Option<Class> {
        match self {
            Self::Record { class, .. } => Some(class),
            _ => None,
        }
    }

    /// The class of the real collection, where that is known.
    pub fn exact_class(self) -> Option<Class> {
        Some(match self {
            Self::Vector => Class::PLAIN_VECTOR,
            Self::Subvector => Class::SUBVECTOR,
            Self::Entry => Class::MAP_ENTRY,
            Self::Queue => Class::QUEUE,
            Self::Set => Class::HASH_SET,
            Self::ArrayMap => Class::ARRAY_MAP,
            Self::HashMap => Class::HASH_MAP,
            Self::Record { class, .. } => class,
            Self::List | Self::Seq | Self::LazySeq => return None,
        })
    }

    /// The class that is kept when the content is forgotten.
    pub fn family(self) -> Class {
        match self {
            Self::Vector | Self::Subvector | Self::Entry => Class::ABSTRACT_VECTOR,
            Self::List | Self::Seq | Self::LazySeq => Class::SEQ,
            Self::Queue => Class::QUEUE,
            Self::Set => Class::ABSTRACT_SET,
            Self::ArrayMap | Self::HashMap => Class::ABSTRACT_MAP,
            Self::Record { class, .. } => class,
        }
    }
}

impl Collection {
    pub fn count(&self) -> usize {
        self.parts.len() / self.stride()
    }

    fn stride(&self) -> usize {
        if self.shape.is_map() { 2 } else { 1 }
    }

    /// The keys of a map, or the items of any other collection.
    pub fn keys(&self) -> impl Iterator<Item = &Value> {
        self.parts.iter().step_by(self.stride())
    }

    pub fn entries(&self) -> impl Iterator<Item = (&Value, &Value)> {
        self.parts.chunks_exact(2).map(|pair| (&pair[0], &pair[1]))
    }

    /// What `seq` would give, if the order is known.
    pub fn items(&self) -> Cow<'_, [Value]> {
        if !self.shape.is_map() {
            return Cow::Borrowed(&self.parts);
        }
        let entry = |pair: &[Value]| Value::collection(Shape::Entry, pair.to_vec());
        self.parts.chunks_exact(2).map(entry).collect()
    }

    /// Hashing orders channels by their addresses.
    pub fn has_unknown_order(&self) -> bool {
        matches!(
            self.shape,
            Shape::Set | Shape::HashMap | Shape::Record { hashed: true, .. }
        ) && self.count() > 1
            && !self.keys().all(Value::is_constant)
    }

    /// Where in `parts` a map or a set has the exact `key`.
    pub fn position(&self, key: &Value) -> Option<usize> {
        let index = self.keys().position(|own| own.equals_exactly(key))?;
        Some(index * self.stride())
    }

    /// The value that a map has for the exact `key`.
    pub fn get(&self, key: &Value) -> Option<&Value> {
        self.position(key).map(|at| &self.parts[at + 1])
    }

    pub fn with_part(&self, index: usize, part: Value) -> Value {
        let mut parts = self.parts.clone();
        parts[index] = part;
        Value::collection(self.shape, parts)
    }

    pub(super) fn map_values(&self, mut change: impl FnMut(&Value) -> Value) -> Value {
        let is_key = |index| self.shape == Shape::Set || (self.shape.is_map() && index % 2 == 0);
        let parts = self.parts.iter().enumerate();
        let parts = parts.map(|(at, part)| {
            if is_key(at) {
                part.clone()
            } else {
                change(part)
            }
        });
        Value::collection(self.shape, parts.collect())
    }
}

impl Value {
    pub fn collection(shape: Shape, parts: Vec<Self>) -> Self {
        let mut collection = Collection { shape, parts };
        // Without one order for these, equal sets would make different states.
        if collection.has_unknown_order() && shape.record_class().is_none() {
            let mut runs: Vec<_> = collection.parts.chunks(collection.stride()).collect();
            runs.sort_by_cached_key(|run| FxBuildHasher.hash_one(&run[0]));
            collection.parts = runs.concat();
        }
        let mut own = Traits::empty();
        own.set(Traits::LAZY_SEQ, shape == Shape::LazySeq);
        Self::Collection(Shared::around(collection, own, |collection| {
            &collection.parts
        }))
    }

    pub fn vector(items: Vec<Self>) -> Self {
        Self::collection(Shape::Vector, items)
    }

    pub fn shape(&self) -> Option<Shape> {
        self.as_collection().map(|collection| collection.shape)
    }

    /// The collection, if its shape passes `test`.
    pub fn shaped(&self, test: impl Fn(Shape) -> bool) -> Option<&Collection> {
        self.as_collection()
            .filter(|collection| test(collection.shape))
    }

    /// What `seq`, `vec`, `keys` or `vals` gives for a hashed collection, in just one of its
    /// orders.
    pub fn in_any_order(&self, lister: &str) -> Option<Self> {
        let known = self.as_collection().filter(|it| it.has_unknown_order())?;
        let items = match (lister, known.shape.is_map()) {
            ("seq" | "vec", _) => known.items().into_owned(),
            ("keys", true) => known.keys().cloned().collect(),
            ("vals", true) => known.entries().map(|(_, it)| it.clone()).collect(),
            _ => return None,
        };
        Some(Self::vector(items))
    }

    /// The items of nil, or of a vector, seq or queue.
    pub fn as_sequence(&self) -> Option<&[Self]> {
        if self.is_nil() {
            return Some(&[]);
        }
        self.shaped(Shape::is_sequential)
            .map(|known| &known.parts[..])
    }
}
