//! Clojure's `=`, on abstract values.

use std::cell::RefCell;
use std::collections::BTreeSet;

use super::{Channel, ChannelKind, Collection, Shape, Split, Value};
use crate::check::format::program::ChannelId;
use crate::evaluate::host::{Class, Classes};

/// Says whether a channel of the program may also be some unknown value.
///
/// Only a channel that has escaped can be. An attempt starts out hoping that none has, and notes
/// the channels for which that mattered.
#[derive(Default)]
pub struct Aliases {
    pub assumed: bool,
    pub asked: RefCell<BTreeSet<ChannelId>>,
}

impl Aliases {
    pub fn new(assumed: bool) -> Self {
        Self {
            assumed,
            ..Self::default()
        }
    }

    pub fn may_have_escaped(&self, channel: Channel) -> bool {
        self.asked.borrow_mut().insert(channel.id);
        self.assumed
    }
}

/// Combines the answers for parts. `None` stands for "maybe".
pub fn all_true(answers: impl Iterator<Item = Option<bool>>) -> Option<bool> {
    let mut result = Some(true);
    for answer in answers {
        match answer {
            Some(false) => return Some(false),
            None => result = None,
            Some(true) => {}
        }
    }
    result
}

/// Compares two known collections, given a way to compare their parts.
fn compare_collections(
    a: &Collection,
    b: &Collection,
    compare: impl Fn(&Value, &Value) -> Option<bool>,
) -> Option<bool> {
    if a.parts.len() != b.parts.len() || a.shape.record_class() != b.shape.record_class() {
        Some(false)
    } else if a.shape.is_sequential() && b.shape.is_sequential() {
        all_true(a.parts.iter().zip(&b.parts).map(|(x, y)| compare(x, y)))
    } else if a.shape.is_map() && b.shape.is_map() {
        let at_key = |(key, x)| b.get(key).map_or(Some(false), |y| compare(x, y));
        all_true(a.entries().map(at_key))
    } else {
        let are_sets = a.shape == Shape::Set && b.shape == Shape::Set;
        Some(are_sets && a.keys().all(|member| b.position(member).is_some()))
    }
}

impl Value {
    /// `=` on two exact values.
    pub fn equals_exactly(&self, other: &Self) -> bool {
        match (self.canonical(), other.canonical()) {
            (Self::Int(a, _), Self::Int(b, _)) => a == b,
            (Self::Collection(a), Self::Collection(b)) => {
                a == b || compare_collections(a, b, |x, y| Some(x.equals_exactly(y))) == Some(true)
            }
            (a, b) => a == b,
        }
    }

    fn canonical(&self) -> &Self {
        match self {
            Self::Constant(constant) => constant.canonical.as_ref().unwrap_or(self),
            _ => self,
        }
    }

    fn equals_only_itself(&self) -> bool {
        let classes = [
            Class::BOOLEAN,
            Class::CHARACTER,
            Class::KEYWORD,
            Class::STRING,
            Class::SYMBOL,
        ];
        self.scalar_class()
            .is_some_and(|class| classes.contains(&class))
    }
}

impl Classes<'_> {
    /// Values whose classes are disjoint under this are never equal.
    fn equality_class(&self, class: Class) -> Class {
        let collections = [Class::JAVA_COLLECTION, Class::JAVA_MAP, Class::COLLECTION];
        if self.extends(class, Class::NUMBER) {
            Class::NUMBER
        } else if self.extends(class, Class::TYPE) {
            // A deftype may define `equals` as it likes.
            Class::OBJECT
        } else if collections.iter().any(|&base| self.extends(class, base)) {
            Class::ITERABLE
        } else {
            class
        }
    }

    fn may_equal_by_class(&self, a: &Value, b: &Value) -> bool {
        let overlap = |x: Class, y: Class| match x.is_falsy() || y.is_falsy() {
            true => x == y,
            // Two such classes may know of each other, as the subclasses of `java.util.Date` do.
            false if !x.is_well_known() && !y.is_well_known() => true,
            false => !self.are_disjoint(self.equality_class(x), self.equality_class(y)),
        };
        let others = b.types();
        a.types()
            .iter()
            .any(|x| others.iter().any(|y| overlap(x, y)))
            || self.may_equal_loosely(a)
            || self.may_equal_loosely(b)
    }

    /// Whether two values are equal, or `None` for "maybe".
    pub fn equal(&self, a: &Value, b: &Value, aliases: &Aliases) -> Option<bool> {
        use Value::{Channel, Collection, Keyword};
        match (a, b) {
            (Channel(x), Channel(y)) if x.id == y.id => Some(true),
            _ if a.is_exact() && b.is_exact() => Some(a.equals_exactly(b)),
            _ if !self.may_equal_by_class(a, b) => Some(false),
            (Channel(own), other) | (other, Channel(own)) if own.is_own() => match other {
                Channel(timeout) if timeout.kind == ChannelKind::Timeout => Some(false),
                Channel(_) | Value::Unknown(_) => {
                    (!aliases.may_have_escaped(*own)).then_some(false)
                }
                _ => None,
            },
            (Channel(_), Keyword(_)) | (Keyword(_), Channel(_)) => Some(false),
            (Collection(x), Collection(y)) => {
                compare_collections(x, y, |x, y| self.equal(x, y, aliases))
            }
            _ => (a.has_known_form() && b.has_known_form()).then_some(false),
        }
    }

    /// Are the values all equal?
    pub fn all_equal(&self, values: &[Value], aliases: &Aliases) -> Option<bool> {
        all_true(
            values
                .windows(2)
                .map(|pair| self.equal(&pair[0], &pair[1], aliases)),
        )
    }

    /// Is `value` equal to `other`?
    pub fn split_by_equality(&self, value: &Value, other: &Value, aliases: &Aliases) -> Split {
        let answer = self.equal(value, other, aliases);
        let (None, Some(unknown)) = (answer, value.as_unknown()) else {
            return Split::of(answer, value);
        };
        let (yes, no) = match other {
            _ if self.may_equal_loosely(value) => (value, value),
            Value::Nil => return value.split_by_nil(),
            Value::Bool(truth) if unknown.is_some_boolean() => (other, &Value::Bool(!truth)),
            Value::Int(_, Class::LONG) if unknown.types.as_slice() == [Class::LONG] => {
                (other, value)
            }
            _ if other.equals_only_itself() => (other, value),
            _ => (value, value),
        };
        Split {
            yes: Some(yes.clone()),
            no: Some(no.clone()),
        }
    }
}
