//! Forgets what keeps changing, so that a process has finitely many states.

use super::{Collection, Shape, Tag, Unknown, Value, join_all};
use crate::evaluate::host::Class;

const MAX_DEPTH: u8 = 8;
/// Each stage of a lazy seq takes about five levels.
const MAX_LAZY_DEPTH: u8 = 32;
/// How deep the details of an unknown are kept.
const MAX_DETAIL_DEPTH: u8 = 3;
/// A vector this short is more likely a message than a list that grows.
const TUPLE_SIZE: usize = 4;
/// Giving up channels costs casts, so collections of them are kept longer.
const MAX_CHANNEL_ITEMS: usize = 256;

/// Widens values, and keeps those that it gives up so that their channels can escape.
#[derive(Default)]
pub struct Widening {
    pub forgotten: Vec<Value>,
    /// How many parts of values it has looked at.
    pub parts_seen: u32,
}

fn is_too_long(value: &Value, collection: &Collection, limit: usize) -> bool {
    collection.count() > limit
        && !(collection.shape.is_map() && collection.keys().all(Value::is_keyword))
        && (value.is_plain() || collection.count() > MAX_CHANNEL_ITEMS)
}

impl Widening {
    pub fn give_up(&mut self, value: &Value) -> Value {
        self.forgotten.push(value.clone());
        value.forgotten()
    }

    /// Forgets the length of a collection, and keeps what its items have in common.
    pub fn summarise(&mut self, value: &Value, limit: usize, depth: u8) -> Value {
        match value
            .shaped(|shape| !shape.is_map())
            .filter(|_| value.is_plain())
        {
            Some(collection) => {
                self.forgotten.push(value.clone());
                self.parts_seen += value.weight();
                let item = self.clip_at(&join_all(&collection.parts), limit, depth + 1);
                Value::many(collection.shape.family(), item)
            }
            None => self.give_up(value),
        }
    }

    /// Keeps no number above `limit`, and no string or collection that is longer.
    pub fn clip(&mut self, value: &Value, limit: usize) -> Value {
        self.clip_at(value, limit, 0)
    }

    fn clip_at(&mut self, value: &Value, limit: usize, depth: u8) -> Value {
        self.parts_seen += 1;
        let mut deeper = |part: &Value| self.clip_at(part, limit, depth + 1);
        let fits = match value {
            Value::Int(number, _) => number.unsigned_abs() <= limit as u64,
            Value::Constant(known) if known.class == Class::STRING => known.length <= limit,
            Value::Constant(_) => !value.is_number(),
            // Its holders know that they have the same seq only while their copies are equal.
            Value::Lazy(_) => depth <= MAX_DEPTH && value.depth() <= MAX_LAZY_DEPTH,
            Value::Unknown(_) if value.depth() == 0 => true,
            Value::Boxed(boxed) if matches!(boxed.tag, Tag::Bag { .. }) => true,
            Value::Unknown(_) if depth >= MAX_DETAIL_DEPTH => return value.forgotten(),
            Value::Unknown(unknown) => {
                let item = unknown.item.as_ref().map(&mut deeper);
                let entries = unknown.entries.iter();
                let entries = entries
                    .map(|(key, part)| (key.clone(), deeper(part)))
                    .collect();
                return Unknown {
                    item,
                    entries,
                    ..Unknown::clone(unknown)
                }
                .with(unknown.measure);
            }
            _ if value.parts().is_empty() => true,
            _ if depth > MAX_DEPTH => false,
            // Those who open a box count on the shape of its content, so both go or neither.
            Value::Boxed(_) if depth == MAX_DEPTH => false,
            Value::Boxed(boxed) if boxed.tag.has_fields() => {
                return value.map_parts(|fields| fields.map_parts(&mut deeper));
            }
            Value::Collection(known) if is_too_long(value, known, limit.max(TUPLE_SIZE)) => {
                return self.summarise(value, limit, depth);
            }
            // A seq here is nearly always the rest of one that the loop walks.
            Value::Collection(known) if known.shape.is_seq() && depth == 0 && limit > 0 => true,
            _ => return value.map_parts(deeper),
        };
        if fits {
            value.clone()
        } else {
            self.give_up(value)
        }
    }

    /// What to keep of a loop variable that was `before` and is now `after`.
    pub fn widen(&mut self, before: &Value, after: &Value, limit: usize) -> Value {
        let (old, new) = match (before, after) {
            _ if before == after => return after.clone(),
            (Value::Collection(old), Value::Collection(new)) if after.depth() <= 2 * MAX_DEPTH => {
                (old, new)
            }
            _ => return self.clip(after, limit),
        };
        let mut widen_part =
            |old: Option<&Value>, new: &Value| self.widen(old.unwrap_or(&Value::Nil), new, limit);
        if old.count() < new.count() && is_too_long(after, new, limit) {
            self.summarise(after, limit, 0)
        } else if old.shape.is_map() && new.shape.is_map() {
            let mut keys = new.keys();
            after.map_parts(|part| widen_part(keys.next().and_then(|key| old.get(key)), part))
        } else if new.count() < old.count() {
            after.clone()
        } else if old.shape.is_vector() && new.shape.is_vector() && new.shape != Shape::Entry {
            let mut items = old.parts.iter();
            after.map_parts(|part| widen_part(items.next(), part))
        } else {
            self.clip(after, limit)
        }
    }

    /// Gives up a collection with channels in it, if that is longer than `limit`.
    pub fn limit_channels(&mut self, value: &Value, limit: usize) -> Value {
        match value.as_collection() {
            Some(known) if known.count() > limit && !value.is_plain() => self.give_up(value),
            _ => value.clone(),
        }
    }
}
