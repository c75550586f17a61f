//! Computes the commonest calls of pure functions, which saves asking the host.
//!
//! The arguments meet the needs that `table` states. Each function here gives `None` for any case
//! that is not plain, such as one that throws or needs a hash, and the host then runs the real one.

use crate::evaluate::host::Class;
use crate::evaluate::value::{Collection, MAX_SIZE, Shape, Value};

/// Clojure may turn an array map with more entries into a hash map.
const ARRAY_MAP_SIZE: usize = 8;

pub fn call(name: &str, arguments: &[Value]) -> Option<Value> {
    let value = match arguments {
        [Value::Int(a, _)] => on_integer(name, *a),
        [Value::Int(a, _), Value::Int(b, _)] => on_integers(name, *a, *b),
        _ => None,
    };
    let value = value.or_else(|| on_collections(name, arguments))?;
    value
        .as_collection()
        .is_none_or(|it| it.count() <= MAX_SIZE)
        .then_some(value)
}

fn range(start: i64, end: i64) -> Option<Value> {
    let is_short = end.checked_sub(start)? <= MAX_SIZE as i64;
    is_short.then(|| Value::collection(Shape::Seq, (start..end).map(Value::long).collect()))
}

fn on_integer(name: &str, a: i64) -> Option<Value> {
    Some(match name {
        "inc" | "unchecked-inc" => Value::long(a.checked_add(1)?),
        "dec" | "unchecked-dec" => Value::long(a.checked_sub(1)?),
        "long" => Value::long(a),
        "zero?" => Value::Bool(a == 0),
        "pos?" => Value::Bool(a > 0),
        "neg?" => Value::Bool(a < 0),
        "even?" => Value::Bool(a % 2 == 0),
        "odd?" => Value::Bool(a % 2 != 0),
        "range" => range(0, a)?,
        _ => return None,
    })
}

fn on_integers(name: &str, a: i64, b: i64) -> Option<Value> {
    Some(match name {
        "+" => Value::long(a.checked_add(b)?),
        "-" => Value::long(a.checked_sub(b)?),
        "*" => Value::long(a.checked_mul(b)?),
        "quot" => Value::long(a.checked_div(b)?),
        "mod" if b > 0 => Value::long(a.rem_euclid(b)),
        "<" => Value::Bool(a < b),
        ">" => Value::Bool(a > b),
        "<=" => Value::Bool(a <= b),
        ">=" => Value::Bool(a >= b),
        "==" => Value::Bool(a == b),
        "range" => range(a, b)?,
        _ => return None,
    })
}

fn on_collections(name: &str, arguments: &[Value]) -> Option<Value> {
    let is_lazy = || {
        arguments
            .iter()
            .any(|it| it.shape() == Some(Shape::LazySeq))
    };
    match (name, arguments) {
        ("identity", [x]) => Some(x.clone()),
        ("vector", _) => Some(Value::vector(arguments.to_vec())),
        ("list", _) => Some(Value::collection(Shape::List, arguments.to_vec())),
        ("array-map", _) if arguments.len() % 2 == 0 => {
            let empty = Value::collection(Shape::ArrayMap, vec![]);
            arguments
                .chunks(2)
                .try_fold(empty, |map, pair| assoc(&map, &pair[0], &pair[1]))
        }
        ("concat", _) => {
            let sequences: Option<Vec<_>> = arguments.iter().map(Value::as_sequence).collect();
            Some(Value::collection(
                Shape::seq(is_lazy()),
                sequences?.concat(),
            ))
        }
        ("cons", [x, rest]) => {
            let items = [std::slice::from_ref(x), rest.as_sequence()?].concat();
            Some(Value::collection(Shape::seq(is_lazy()), items))
        }
        ("conj", [vector, more @ ..]) if vector.shape() == Some(Shape::Vector) => {
            Some(Value::vector([vector.parts(), more].concat()))
        }
        ("into", [vector, more]) if vector.shape() == Some(Shape::Vector) => Some(Value::vector(
            [vector.parts(), more.as_sequence()?].concat(),
        )),
        ("assoc", [map, key, value]) => assoc(map, key, value),
        ("get", [collection, key, default @ ..]) if default.len() <= 1 => Some(
            lookup(collection, key)?
                .or(default.first())
                .cloned()
                .unwrap_or_default(),
        ),
        ("contains?", [collection, key]) => Some(Value::Bool(lookup(collection, key)?.is_some())),
        ("nth", [sequence, index, default @ ..]) if default.len() <= 1 => {
            let index = u16::try_from(index.as_int()?).ok()?;
            sequence
                .as_sequence()?
                .get(usize::from(index))
                .or(default.first())
                .cloned()
        }
        ("count", [Value::Nil]) => Some(Value::Int(0, Class::INTEGER)),
        ("empty?", [Value::Nil]) => Some(Value::Bool(true)),
        ("first" | "second" | "seq" | "next", [Value::Nil]) => Some(Value::Nil),
        (_, [Value::Collection(collection)]) => on_collection(name, collection, &arguments[0]),
        _ => None,
    }
}

fn on_collection(name: &str, collection: &Collection, whole: &Value) -> Option<Value> {
    let shape = collection.shape;
    let item = |index| collection.items().get(index).cloned().unwrap_or_default();
    let seq_from = |start| {
        let shape = if shape.is_seq() { shape } else { Shape::Seq };
        Value::collection(
            shape,
            collection.items().get(start..).unwrap_or_default().to_vec(),
        )
    };
    Some(match name {
        "count" => Value::Int(collection.count() as i64, Class::INTEGER),
        "empty?" => Value::Bool(collection.count() == 0),
        "first" => item(0),
        "second" => item(1),
        "key" if shape == Shape::Entry => item(0),
        "val" if shape == Shape::Entry => item(1),
        "seq" if collection.count() == 0 => Value::Nil,
        "seq" if shape.is_seq() => whole.clone(),
        "seq" => seq_from(0),
        "next" if collection.count() <= 1 => Value::Nil,
        "next" | "rest" => seq_from(1),
        "vec" if shape == Shape::Vector || !shape.is_vector() => {
            Value::vector(collection.items().into_owned())
        }
        _ => return None,
    })
}

/// The outer option says whether the lookup could be made here.
fn lookup<'v>(collection: &'v Value, key: &Value) -> Option<Option<&'v Value>> {
    if collection.is_nil() {
        return Some(None);
    }
    let known = collection.as_collection()?;
    match known.shape {
        Shape::Set => Some(known.position(key).map(|at| &known.parts[at])),
        shape if shape.is_map() => Some(known.get(key)),
        // A vector does not take a Byte or a Short for a key.
        shape if shape.is_vector() => match *key {
            Value::Int(index, Class::LONG | Class::INTEGER) => {
                Some(known.parts.get(usize::from(u16::try_from(index).ok()?)))
            }
            _ => None,
        },
        _ => None,
    }
}

fn assoc(map: &Value, key: &Value, value: &Value) -> Option<Value> {
    let map = map.shaped(Shape::is_map).filter(|_| key.is_exact())?;
    match map.position(key) {
        Some(at) => Some(map.with_part(at + 1, value.clone())),
        None => (map.shape == Shape::ArrayMap && map.count() < ARRAY_MAP_SIZE).then(|| {
            let entry = [key.clone(), value.clone()];
            Value::collection(Shape::ArrayMap, [&map.parts[..], &entry].concat())
        }),
    }
}
