//! Mutates JSON as a tree. Changing bytes alone seldom gets past the parser.

use fastrand::Rng;
use serde_json::Value;

/// Words that can stand for one another.
const KINDS: [&[&str]; 7] = [
    &[
        "cat", "alt", "par", "causal", "star", "plus", "optional", "omega",
    ],
    &["sync", "async", "send", "receive", "close"],
    &["end", "stuck", "any", "abort"],
    &["none", "fixed", "dropping", "sliding", "promise"],
    &["a", "b", "c"],
    &[
        "not", "AX", "EX", "AF", "EF", "AG", "EG", "AY", "EY", "AP", "EP", "AH", "EH",
    ],
    &["and", "or", "implies", "AU", "EU", "AS", "ES"],
];

/// The signature is libFuzzer's: the input is `data[..size]`, and the result is the new size.
pub fn mutate(data: &mut [u8], size: usize, max_size: usize, seed: u32) -> usize {
    let mut rng = Rng::with_seed(seed.into());
    if let Ok(mut document) = serde_json::from_slice::<Value>(&data[..size])
        && rng.u8(..8) != 0
    {
        change(&mut document, &mut rng);
        let text = document.to_string();
        if text.len() <= max_size {
            data[..text.len()].copy_from_slice(text.as_bytes());
            return text.len();
        }
    }
    libfuzzer_sys::fuzzer_mutate(data, size, max_size)
}

fn change(document: &mut Value, rng: &mut Rng) -> Option<()> {
    let mut places = Vec::new();
    collect(document, String::new(), &mut places);
    let place = rng.choice(&places)?;
    let has_op = document.pointer(place)?.get("op").is_some();
    let others = places.iter().filter_map(|place| document.pointer(place));
    let peers =
        Vec::from_iter(others.filter(|it| it.is_object() && it.get("op").is_some() == has_op));
    let peer = rng.choice(peers)?.clone();
    match document.pointer_mut(place)? {
        Value::Number(number) => *number = rng.u8(..8).into(),
        Value::Bool(flag) => *flag = !*flag,
        Value::String(word) => {
            let kind = KINDS.iter().find(|kind| kind.contains(&word.as_str()))?;
            *word = rng.choice(*kind)?.to_string();
        }
        Value::Array(items) if rng.bool() => items.push(rng.choice(&*items)?.clone()),
        Value::Array(items) => {
            rng.shuffle(items);
            items.truncate(items.len() - usize::from(items.len() > 1 && rng.bool()));
        }
        other => *other = peer,
    }
    Some(())
}

/// Lists the JSON pointer of every part.
fn collect(value: &Value, place: String, places: &mut Vec<String>) {
    for (key, part) in value.as_object().into_iter().flatten() {
        collect(part, format!("{place}/{key}"), places);
    }
    for (index, part) in value.as_array().into_iter().flatten().enumerate() {
        collect(part, format!("{place}/{index}"), places);
    }
    places.push(place);
}
