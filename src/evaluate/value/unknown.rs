//! Values of which only the class is known, and perhaps something of the content.

use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;
use smallvec::SmallVec;

use super::{Measure, Shared, Traits, Value};
use crate::evaluate::host::Class;

/// The classes that a value may have, sorted and distinct.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Types(SmallVec<[Class; 4]>);

/// It never hides a channel that has not escaped. `item`, `filled` and `entries` say nothing of
/// the cases in which the value is nil or false.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Unknown {
    pub types: Types,
    /// What every item of a collection is.
    pub item: Option<Value>,
    /// The collection has at least one item.
    pub filled: bool,
    /// Some entries of a map, with constant keys.
    pub entries: Vec<(Value, Value)>,
    pub assumed: Option<Assumed>,
    /// The argument of an entry point that this is, or the part of one.
    pub input: Option<u32>,
    /// Only [`Unknown::with`] sets this, so that no value which is made from another inherits it.
    pub measure: Option<Measure>,
}

/// Marks an exception that a call was only assumed to throw.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Assumed {
    Thrown,
    /// A `finally` has run for it.
    CleanedUp,
}

impl Types {
    pub fn of(classes: &[Class]) -> Self {
        classes.iter().copied().collect()
    }

    pub fn iter(&self) -> impl Iterator<Item = Class> + '_ {
        self.0.iter().copied()
    }

    pub fn as_slice(&self) -> &[Class] {
        &self.0
    }

    pub fn contains(&self, class: Class) -> bool {
        self.0.contains(&class)
    }

    pub fn may_be_falsy(&self) -> bool {
        self.iter().any(Class::is_falsy)
    }

    pub fn filter(&self, keep: impl Fn(Class) -> bool) -> Self {
        Self(self.iter().filter(|&class| keep(class)).collect())
    }

    pub fn union(&self, other: &Self) -> Self {
        self.iter().chain(other.iter()).collect()
    }
}

impl FromIterator<Class> for Types {
    fn from_iter<I: IntoIterator<Item = Class>>(classes: I) -> Self {
        let mut classes: SmallVec<_> = classes.into_iter().collect();
        classes.sort_unstable();
        classes.dedup();
        Self(classes)
    }
}

impl Unknown {
    pub fn of(types: Types) -> Self {
        Self {
            types,
            ..Self::default()
        }
    }

    pub fn item(&self) -> Value {
        self.item.clone().unwrap_or_else(Value::anything)
    }

    pub fn entry(&self, key: &Value) -> Option<&Value> {
        let found = self.entries.iter().find(|(own, _)| own.equals_exactly(key));
        found.map(|(_, value)| value)
    }

    pub fn set_entry(&mut self, key: &Value, value: Value) {
        self.entries.retain(|(own, _)| !own.equals_exactly(key));
        self.entries.push((key.clone(), value));
    }

    pub fn or_nil(mut self) -> Self {
        self.types = self.types.union(&Types::of(&[Class::NIL]));
        self
    }

    pub fn is_some_boolean(&self) -> bool {
        self.types.as_slice() == [Class::FALSE, Class::BOOLEAN]
    }
}

impl From<Unknown> for Value {
    fn from(unknown: Unknown) -> Self {
        unknown.with(None)
    }
}

impl Unknown {
    pub fn with(self, measure: Option<Measure>) -> Value {
        let mut unknown = Self { measure, ..self };
        let details = unknown.entries.iter_mut().map(|(_, value)| value);
        for detail in details
            .chain(&mut unknown.item)
            .filter(|it| it.has(Traits::COUNTER))
        {
            *detail = detail.frozen();
        }
        let is_anything = |item: &Value| {
            item.as_unknown()
                .is_some_and(|known| *known == Self::of(Types::of(ANYTHING)))
        };
        unknown.item.take_if(|item| is_anything(item));
        unknown
            .entries
            .sort_by_key(|(key, _)| FxBuildHasher.hash_one(key));
        let runs_code = match &unknown.item {
            Some(item) => item.has(Traits::RUNS_CODE),
            None => !unknown.types.iter().all(Class::is_scalar),
        };
        let values = unknown.entries.iter().map(|(_, value)| value);
        let details: Vec<_> = values.chain(&unknown.item).cloned().collect();
        let may_be_lazy = (unknown.item.is_some() && unknown.types.contains(Class::SEQ))
            || details.iter().any(|detail| detail.has(Traits::LAZY_SEQ));
        let mut traits = Traits::OPAQUE;
        traits.set(Traits::RUNS_CODE, runs_code);
        traits.set(Traits::LAZY_SEQ, may_be_lazy);
        traits.set(Traits::COUNTER, measure.and_then(Measure::cursor).is_some());
        Value::Unknown(Shared::detailed(unknown, traits, &details))
    }
}

const ANYTHING: &[Class] = &[Class::NIL, Class::FALSE, Class::OBJECT];

impl Value {
    /// Some value of one of these classes.
    pub fn some(classes: &[Class]) -> Self {
        Unknown::of(Types::of(classes)).into()
    }

    pub fn anything() -> Self {
        Self::some(ANYTHING)
    }

    /// Anything but nil.
    pub fn something() -> Self {
        Self::some(&ANYTHING[1..])
    }

    pub fn some_boolean() -> Self {
        Self::some(&[Class::FALSE, Class::BOOLEAN])
    }

    /// A primitive int, which the compiler may box as either class.
    pub fn some_int() -> Self {
        Self::some(&[Class::INTEGER, Class::LONG])
    }

    /// A collection of unknown length whose items are all `item`.
    pub fn many(class: Class, item: Self) -> Self {
        let item = Some(item);
        Unknown {
            item,
            ..Unknown::of(Types::of(&[class]))
        }
        .into()
    }

    pub fn is_some_boolean(&self) -> bool {
        self.as_unknown().is_some_and(Unknown::is_some_boolean)
    }

    /// Only the class of this value. The caller must let any channel in it escape.
    pub fn forgotten(&self) -> Self {
        Unknown::of(self.types()).into()
    }
}
