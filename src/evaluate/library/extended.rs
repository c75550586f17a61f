//! A map that is not known, to which entries with channels or functions have been added.
//!
//! An unknown may hide neither. So `(assoc request :reply c)` is a pair of the unknown and a known
//! map of such entries. Any use but those here makes the entries escape.

use super::{Outcome, vague};
use crate::evaluate::host::{Class, Classes};
use crate::evaluate::value::{Shape, Tag, Value};

/// The unknown, and the keys and values that have been added to it.
fn parts(map: &Value) -> Option<(&Value, &[Value])> {
    match (map, map.parts().first().map(Value::parts)) {
        (Value::Boxed(boxed), Some([base, added])) if boxed.tag == Tag::Extended => {
            Some((base, added.parts()))
        }
        _ => map.is_unknown().then_some((map, &[])),
    }
}

fn without(added: &[Value], key: &Value) -> Vec<Value> {
    let others = added.chunks(2).filter(|entry| entry[0] != *key);
    others.flatten().cloned().collect()
}

fn joined(base: Value, added: Vec<Value>) -> Outcome {
    Outcome::risky(match added.is_empty() {
        true => base,
        false => {
            let added = Value::collection(Shape::ArrayMap, added);
            Value::boxed(Tag::Extended, Value::vector(vec![base, added]))
        }
    })
}

pub fn call(classes: &Classes, name: &str, arguments: &[Value]) -> Option<Outcome> {
    let (map, rest) = arguments.split_first()?;
    let (base, added) = parts(map).filter(|_| arguments.iter().any(|it| !it.is_plain()))?;
    let on_base = |base: &Value, rest: &[Value]| {
        vague::call(classes, name, &[std::slice::from_ref(base), rest].concat())
    };
    match (name, rest) {
        ("get", [key] | [key, _]) if key.is_keyword() && !added.is_empty() => {
            match added.chunks(2).find(|entry| entry[0] == *key) {
                Some(entry) => Some(Outcome::sure([entry[1].clone()])),
                None => on_base(base, rest),
            }
        }
        ("assoc", [_, _, ..]) => {
            let (mut base, mut added) = (base.clone(), added.to_vec());
            for pair in rest.chunks(2) {
                let [key, value] = pair else { return None };
                (key.is_keyword() && !value.is_lazy()).then_some(())?;
                added = without(&added, key);
                let kept = if value.is_plain() {
                    value.clone()
                } else {
                    Value::something()
                };
                added.extend(pair.iter().filter(|_| !value.is_plain()).cloned());
                base = on_base(&base, &[key.clone(), kept])?.values.pop()?;
            }
            Some(joined(base, added))
        }
        ("dissoc", [key]) if key.is_keyword() && !added.is_empty() => {
            Some(joined(Value::some(&[Class::MAP]), without(added, key)))
        }
        _ => None,
    }
}
