//! Finds one value that covers several. All of them must be plain, or a channel would be lost.

use super::{Unknown, Value};

/// What is known of the items of a value.
enum Items {
    /// It has none, or is nil or false.
    None,
    All(Value),
    Unknown,
}

fn is_falsy(value: &Value) -> bool {
    matches!(value, Value::Nil | Value::Bool(false))
}

fn items(value: &Value) -> Items {
    match value {
        Value::Unknown(unknown) => unknown.item.clone().map_or(Items::Unknown, Items::All),
        Value::Collection(known) if known.shape.is_map() => Items::Unknown,
        Value::Collection(known) if known.parts.is_empty() => Items::None,
        Value::Collection(known) => Items::All(join_all(&known.parts)),
        _ if is_falsy(value) => Items::None,
        _ => Items::Unknown,
    }
}

impl Value {
    /// An unknown that covers this value. It keeps the entries of a map that have keywords as keys.
    pub fn blurred(&self) -> Unknown {
        if let Some(unknown) = self.as_unknown() {
            return unknown.clone();
        }
        let entries = self
            .shaped(super::Shape::is_map)
            .into_iter()
            .flat_map(|map| map.entries());
        let entries = entries.filter(|(key, _)| key.is_keyword());
        Unknown {
            entries: entries
                .map(|(key, part)| (key.clone(), part.clone()))
                .collect(),
            ..Unknown::of(self.types())
        }
    }
}

fn common_entries(a: &Value, b: &Value) -> Vec<(Value, Value)> {
    let (first, second) = (a.blurred(), b.blurred());
    if is_falsy(a) || is_falsy(b) {
        return [first.entries, second.entries].concat();
    }
    let in_both = |(key, x): &(Value, Value)| Some((key.clone(), join(x, second.entry(key)?)));
    first.entries.iter().filter_map(in_both).collect()
}

pub fn join(a: &Value, b: &Value) -> Value {
    if a == b {
        return a.clone();
    }
    if let (Value::Collection(x), Value::Collection(y)) = (a, b) {
        let is_alike = x.shape == y.shape
            && x.parts.len() == y.parts.len()
            && (x.shape.is_vector() || (x.shape.is_map() && x.keys().eq(y.keys())));
        if is_alike {
            let parts = x.parts.iter().zip(&y.parts).map(|(x, y)| join(x, y));
            return Value::collection(x.shape, parts.collect());
        }
    }
    let item = match (items(a), items(b)) {
        (Items::All(x), Items::All(y)) => Some(join(&x, &y)),
        (Items::All(item), Items::None) | (Items::None, Items::All(item)) => Some(item),
        _ => None,
    };
    let entries = common_entries(a, b);
    Unknown {
        item,
        entries,
        ..Unknown::of(a.types().union(&b.types()))
    }
    .into()
}

/// Anything, if there are no values.
pub fn join_all(values: &[Value]) -> Value {
    match values {
        [] => Value::anything(),
        [first, rest @ ..] => rest
            .iter()
            .fold(first.clone(), |all, next| join(&all, next)),
    }
}
