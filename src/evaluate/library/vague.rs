//! Pure functions on collections that are only partly known: one of unknown length, a map with
//! some known entries, an endless cycle, or a known one with an unknown key.

use super::Outcome;
use crate::evaluate::host::{Class, Classes};
use crate::evaluate::value::{
    Aliases, Collection, MAX_SIZE, Shape, Tag, Traits, Types, Unknown, Value,
};
use crate::evaluate::value::{join, join_all};

/// A collection this small is tried for each of its items.
const MAX_CHOICES: usize = 64;
const MAX_PERMUTED: usize = 4;

/// Every order of the items, unless there are too many.
pub fn permutations(items: &[Value]) -> Option<Vec<Vec<Value>>> {
    if items.len() <= 1 {
        return Some(vec![items.to_vec()]);
    }
    let mut orders = Vec::new();
    for (index, first) in items
        .iter()
        .enumerate()
        .filter(|_| items.len() <= MAX_PERMUTED)
    {
        let others = permutations(&[&items[..index], &items[index + 1..]].concat())?;
        orders.extend(
            others
                .iter()
                .map(|rest| [std::slice::from_ref(first), rest].concat()),
        );
    }
    (!orders.is_empty()).then_some(orders)
}

/// The outcome of a call, or `None` if no more than its class is known.
pub fn call(classes: &Classes, name: &str, arguments: &[Value]) -> Option<Outcome> {
    if let Some(value) = on_cycle(name, arguments) {
        return Some(Outcome::sure([value]));
    }
    if let Some(class) = refusal(classes, name, arguments) {
        return Some(Outcome {
            throws: Some(class),
            ..Outcome::default()
        });
    }
    if let [Value::Unknown(unknown), rest @ ..] = arguments {
        if let Some(value) = on_unknown(classes, name, unknown, rest) {
            return Some(Outcome::risky(value));
        }
    }
    let is_integer = |value| classes.is_surely(value, &[Class::LONG, Class::INTEGER]);
    let seq_of = |item| Some(Outcome::risky(Value::many(Class::SEQ, item)));
    match (name, arguments) {
        ("get", [collection, key, default @ ..]) if default.len() <= 1 => lookup(
            classes,
            collection,
            key,
            Some(default.first().unwrap_or(&Value::Nil)),
        ),
        ("nth", [sequence, index, default @ ..]) if default.len() <= 1 => {
            sequence.shaped(Shape::is_sequential)?;
            lookup(classes, sequence, index, default.first())
        }
        ("ex-info", [message, data, cause @ ..])
            if classes.is_surely(message, &[Class::STRING])
                && classes.is_surely(data, &[Class::MAP])
                && cause.len() <= 1
                && cause
                    .iter()
                    .all(|it| classes.is_surely(it, &[Class::THROWABLE])) =>
        {
            let content = Value::vector(arguments.to_vec());
            Some(Outcome::sure([Value::boxed(
                Tag::Instance(Class::EXCEPTION_INFO),
                content,
            )]))
        }
        ("ex-message" | "ex-data" | "ex-cause", [Value::Boxed(thrown)])
            if thrown.tag == Tag::Instance(Class::EXCEPTION_INFO) =>
        {
            let index = ["ex-message", "ex-data", "ex-cause"]
                .iter()
                .position(|it| *it == name)?;
            Some(Outcome::sure([thrown
                .content
                .parts()
                .get(index)
                .cloned()
                .unwrap_or_default()]))
        }
        ("rand-nth", [sequence]) => {
            let items = sequence
                .as_sequence()
                .filter(|it| (1..=MAX_CHOICES).contains(&it.len()))?;
            Some(Outcome::sure(items.to_vec()))
        }
        ("shuffle", [sequence]) => {
            let orders = permutations(&sequence.shaped(Shape::is_sequential)?.parts)?;
            Some(Outcome::sure(orders.into_iter().map(Value::vector)))
        }
        ("peek", [sequence]) => {
            let first = sequence.shaped(Shape::is_seq)?.parts.first();
            Some(Outcome::risky(first.cloned().unwrap_or_default()))
        }
        ("pop", [sequence]) => {
            let rest = sequence.shaped(Shape::is_seq)?.parts.get(1..)?;
            Some(Outcome::risky(Value::collection(
                Shape::List,
                rest.to_vec(),
            )))
        }
        ("take" | "drop", [_, collection]) => seq_of(item(collection)?),
        ("conj", [collection, items @ ..]) if !items.is_empty() => {
            add_items(classes, collection, items)
        }
        ("into", [collection, from]) => add_items(classes, collection, &[item(from)?]),
        ("cons", [x, collection]) if x.is_plain() => seq_of(join(x, &item(collection)?)),
        ("range", [] | [_]) => seq_of(Value::some(&[Class::LONG])),
        ("range", [start, ..]) if arguments.iter().all(is_integer) => {
            seq_of(join(start, &Value::some(&[Class::LONG])))
        }
        ("repeat", [_, x]) if x.is_plain() => seq_of(x.clone()),
        ("with-meta", [x, metadata]) if may_gain_methods(x, metadata) => {
            Some(Outcome::risky(x.forgotten()).losing(arguments))
        }
        ("with-meta", [x, _]) if !may_be_range(classes, x) => {
            classes.suspects.has_metadata.set(true);
            Some(Outcome::risky(x.clone()).losing(&arguments[1..]))
        }
        ("seq", [seq @ Value::Unknown(unknown)]) if unknown.filled => {
            Some(Outcome::sure([seq.clone()]))
        }
        _ => None,
    }
}

/// A symbol in metadata may name a protocol's method. A known record or `reify` has none there.
fn may_gain_methods(value: &Value, metadata: &Value) -> bool {
    let has_only_keywords = metadata.is_nil()
        || (metadata.shaped(Shape::is_map)).is_some_and(|map| map.keys().all(Value::is_keyword));
    !has_only_keywords && (value.is_record() || value.inside("reify").is_some())
}

/// In Clojure 1.11, `with-meta` changes the items of some ranges.
fn may_be_range(classes: &Classes, value: &Value) -> bool {
    match value.as_unknown() {
        Some(unknown) => {
            unknown.item.is_some() && !classes.is_surely(value, &[Class::VECTOR, Class::SET])
        }
        None => value.shape() == Some(Shape::Seq) && value.parts().iter().any(Value::is_number),
    }
}

/// What a function surely throws if it is to walk an exception or a channel, as destructuring does.
fn refusal(classes: &Classes, name: &str, arguments: &[Value]) -> Option<Class> {
    let thrown = match (name, arguments.len()) {
        ("nth", 2 | 3) | ("count", 1) => Class::UNSUPPORTED_OPERATION,
        ("seq" | "first" | "next" | "rest", 1) => Class::ILLEGAL_ARGUMENT,
        _ => return None,
    };
    // Another class of exception may be iterable, as SQLException is. A negative index gives
    // `nth`'s default without a look at the collection.
    let is_refused = arguments[0].as_own_channel().is_some()
        || classes.is_surely(&arguments[0], &[Class::EXCEPTION_INFO]);
    (is_refused
        && arguments
            .get(1)
            .is_none_or(|index| index.as_int().is_some_and(|it| u16::try_from(it).is_ok())))
    .then_some(thrown)
}

/// What the items of a collection are, if that loses nothing.
fn item(collection: &Value) -> Option<Value> {
    if let Some(unknown) = collection.as_unknown() {
        return Some(unknown.item());
    }
    let known = collection.shaped(|shape| !shape.is_map())?;
    collection.is_plain().then(|| join_all(&known.parts))
}

fn on_unknown(classes: &Classes, name: &str, unknown: &Unknown, rest: &[Value]) -> Option<Value> {
    let item_or_nil = || unknown.item().blurred().or_nil().into();
    Some(match (name, rest) {
        ("nth", [_]) if !unknown.types.may_be_falsy() => unknown.item(),
        ("first", []) if unknown.filled && !unknown.types.contains(Class::NIL) => unknown.item(),
        ("nth", [_] | [_, Value::Nil]) | ("first" | "second" | "last" | "peek", []) => {
            item_or_nil()
        }
        ("seq", []) if unknown.filled => return None,
        ("seq" | "next", []) => {
            let seq = Unknown::of(Types::of(&[Class::SEQ, Class::NIL]));
            Unknown {
                item: unknown.item.clone(),
                filled: true,
                ..seq
            }
            .into()
        }
        ("rest" | "reverse" | "sort", []) => Value::many(Class::SEQ, unknown.item()),
        ("vec", []) => Value::many(Class::VECTOR, unknown.item()),
        ("assoc", pairs) => assoc_entries(classes, unknown, pairs)?,
        _ => return None,
    })
}

/// What a known collection may give for a key that is not known.
fn candidates(classes: &Classes, collection: &Collection, key: &Value) -> Vec<Value> {
    let may_match = |own| classes.equal(own, key, &Aliases::new(true)) != Some(false);
    if collection.shape.is_map() {
        let entries = collection.entries().filter(|(own, _)| may_match(own));
        entries.map(|(_, value)| value.clone()).collect()
    } else if collection.shape == Shape::Set {
        let found = |it: &Value| {
            if it.is_number() {
                Value::some(&[Class::NUMBER])
            } else {
                it.clone()
            }
        };
        collection
            .keys()
            .filter(|own| may_match(own))
            .map(found)
            .collect()
    } else {
        collection.parts.clone()
    }
}

/// Without a default, a missing key throws.
fn lookup(
    classes: &Classes,
    collection: &Value,
    key: &Value,
    default: Option<&Value>,
) -> Option<Outcome> {
    let default = Vec::from_iter(default.cloned());
    match collection {
        Value::Nil => Some(Outcome::sure(default)),
        Value::Unknown(unknown) => Some(match unknown.entry(key).filter(|_| key.is_constant()) {
            Some(value) if !unknown.types.may_be_falsy() => Outcome::sure([value.clone()]),
            Some(value) => Outcome::sure([vec![value.clone()], default].concat()),
            None => Outcome::risky(Value::anything()).losing(&default),
        }),
        Value::Collection(known) if known.count() <= MAX_CHOICES => {
            let mut values = Vec::new();
            for value in candidates(classes, known, key).into_iter().chain(default) {
                if !values.contains(&value) {
                    values.push(value);
                }
            }
            // A call that can only throw would end its run unseen.
            (!values.is_empty()).then(|| Outcome {
                may_throw: true,
                ..Outcome::sure(values)
            })
        }
        _ => None,
    }
}

fn add_items(classes: &Classes, collection: &Value, items: &[Value]) -> Option<Outcome> {
    const FAMILIES: [Class; 6] = [
        Class::ABSTRACT_VECTOR,
        Class::VECTOR,
        Class::ABSTRACT_SET,
        Class::SET,
        Class::SEQ,
        Class::MAP,
    ];
    if !(collection.is_plain() && items.iter().all(Value::is_plain)) {
        return None;
    }
    let family = FAMILIES
        .into_iter()
        .find(|&family| classes.is_surely(collection, &[family]))?;
    if family == Class::MAP {
        return Some(Outcome::risky(
            Unknown::of(grown(&collection.types())).into(),
        ));
    }
    let mut items = items.to_vec();
    if collection
        .as_collection()
        .is_none_or(|known| known.count() > 0)
    {
        items.push(item(collection).unwrap_or_else(Value::anything));
    }
    Some(Outcome::risky(Value::many(family, join_all(&items))))
}

/// The classes that maps of these classes may have once they have more entries.
fn grown(types: &Types) -> Types {
    let grow = |class| {
        if class == Class::ARRAY_MAP {
            Class::ABSTRACT_MAP
        } else {
            class
        }
    };
    Types::of(&types.iter().map(grow).collect::<Vec<_>>())
}

fn assoc_entries(classes: &Classes, map: &Unknown, pairs: &[Value]) -> Option<Value> {
    let is_entry =
        |pair: &[Value]| matches!(pair, [key, value] if key.is_keyword() && value.is_plain());
    if !pairs.chunks(2).all(is_entry) {
        return None;
    }
    let is_map = map
        .types
        .iter()
        .all(|class| classes.is_within(class, Class::MAP));
    let mut result = Unknown::of(if is_map {
        grown(&map.types)
    } else {
        Types::of(&[Class::ASSOCIATIVE])
    });
    if !map.types.may_be_falsy() {
        result.entries.clone_from(&map.entries);
    }
    for pair in pairs.chunks(2) {
        result.set_entry(&pair[0], classes.as_stored(&map.types, &pair[0], &pair[1]));
    }
    Some(result.into())
}

/// A round robin over channels is usually written with `cycle`.
fn on_cycle(name: &str, arguments: &[Value]) -> Option<Value> {
    // A walk of the cycle may throw if one of its source may.
    let shape = match arguments.iter().any(|it| it.has(Traits::LAZY_SEQ)) {
        true => Shape::LazySeq,
        false => Shape::Vector,
    };
    let endless = |round| Value::boxed(Tag::Cycle, Value::collection(shape, round));
    let items = |cycle: &Value, skipped: usize, count: Option<usize>| match cycle {
        Value::Boxed(boxed) if boxed.tag == Tag::Cycle => {
            let round = boxed.content.parts();
            let items = round.iter().cycle().skip(skipped % round.len());
            Some(
                items
                    .take(count.unwrap_or(round.len()))
                    .cloned()
                    .collect::<Vec<_>>(),
            )
        }
        _ => None,
    };
    match (name, arguments) {
        ("cycle", [round]) => Some(endless(
            round.as_sequence().filter(|it| !it.is_empty())?.to_vec(),
        )),
        ("repeat", [_]) => Some(endless(arguments.to_vec())),
        ("seq", [cycle]) => items(cycle, 0, None).map(endless),
        ("next" | "rest", [cycle]) => items(cycle, 1, None).map(endless),
        ("first", [cycle]) => items(cycle, 0, Some(1))?.pop(),
        ("nth", [cycle, index] | [cycle, index, _]) => {
            items(cycle, index.as_int()?.try_into().ok()?, Some(1))?.pop()
        }
        ("take", [count, cycle]) => {
            let count = count
                .as_int()
                .filter(|&count| count <= MAX_SIZE as i64)?
                .max(0);
            Some(Value::collection(
                Shape::LazySeq,
                items(cycle, 0, Some(count as usize))?,
            ))
        }
        _ => None,
    }
}
