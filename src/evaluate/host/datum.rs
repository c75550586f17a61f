//! The data that passes between the evaluator and the JVM, and its bytes.
//!
//! A datum is a tag byte and then its content. Numbers and lengths are zigzag varints. `Wire.java`
//! is the other end. JSON would do, but a JVM that has just started takes longer to read it than
//! the evaluator takes to check a session.

use crate::{Error, Result};

/// Stands for a JVM object, such as a class or a string. Equal objects have the same handle.
pub type Handle = u32;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub enum Datum {
    #[default]
    Nil,
    Bool(bool),
    Int(i64),
    Text(String),
    Keyword(String),
    List(Vec<Datum>),
    /// A map whose keys are keywords.
    Map(Vec<(String, Datum)>),
    Object(Handle),
    /// A long list of numbers, which have no tag each.
    Numbers(Vec<i64>),
}

const NIL: u8 = 0;
const FALSE: u8 = 1;
const TRUE: u8 = 2;
const INT: u8 = 3;
const TEXT: u8 = 4;
const KEYWORD: u8 = 5;
const LIST: u8 = 6;
const MAP: u8 = 7;
const OBJECT: u8 = 8;
const NUMBERS: u8 = 9;

/// Far deeper than Clojure's compiler can go.
const MAX_DEPTH: usize = 8192;

// The accessors panic on a datum of the wrong kind. That is a fault in Entente, and guessing could
// turn it into a false proof.
impl Datum {
    pub fn keyword(name: &str) -> Self {
        Self::Keyword(name.to_owned())
    }

    pub fn list<T: Into<Self>>(items: impl IntoIterator<Item = T>) -> Self {
        Self::List(items.into_iter().map(Into::into).collect())
    }

    /// A list of the keyword `tag` and then `items`.
    pub fn tagged(tag: &str, items: impl IntoIterator<Item = Self>) -> Self {
        Self::list([Self::keyword(tag)].into_iter().chain(items))
    }

    pub fn map<const N: usize>(entries: [(&str, Self); N]) -> Self {
        Self::Map(entries.map(|(key, value)| (key.to_owned(), value)).into())
    }

    /// A map without the entries that are nil, false or empty, all of which Clojure reads as nil.
    pub fn sparse_map<const N: usize>(entries: [(&str, Self); N]) -> Self {
        let has_content = |(_, it): &(_, Self)| it.is_truthy() && *it != Self::List(Vec::new());
        let entries = entries.into_iter().filter(has_content);
        Self::Map(entries.map(|(key, it)| (key.to_owned(), it)).collect())
    }

    /// The same data as the value's JSON.
    pub fn of(value: &impl serde::Serialize) -> Self {
        serde_json::to_value(value)
            .expect("the core's documents are JSON")
            .into()
    }

    /// The keyword for a variant of an enum.
    pub fn name_of(variant: &impl serde::Serialize) -> Self {
        match Self::of(variant) {
            Self::Text(name) => Self::Keyword(name),
            other => other,
        }
    }

    /// The items of a list. Nil has none.
    pub fn items(&self) -> &[Self] {
        match self {
            Self::List(items) => items,
            Self::Nil => &[],
            _ => self.unexpected("a list"),
        }
    }

    pub fn at(&self, index: usize) -> &Self {
        self.items().get(index).unwrap_or(&Self::Nil)
    }

    pub fn get(&self, key: &str) -> &Self {
        let Self::Map(entries) = self else {
            self.unexpected("a map")
        };
        let entry = entries.iter().find(|(name, _)| name == key);
        entry.map_or(&Self::Nil, |(_, value)| value)
    }

    pub fn int(&self) -> i64 {
        match self {
            Self::Int(number) => *number,
            _ => self.unexpected("a number"),
        }
    }

    pub fn numbers(&self) -> &[i64] {
        match self {
            Self::Numbers(numbers) => numbers,
            _ => self.unexpected("numbers"),
        }
    }

    pub fn text(&self) -> &str {
        match self {
            Self::Text(text) | Self::Keyword(text) => text,
            _ => self.unexpected("text"),
        }
    }

    pub fn object(&self) -> Handle {
        match self {
            Self::Object(handle) => *handle,
            _ => self.unexpected("an object"),
        }
    }

    pub fn is_truthy(&self) -> bool {
        !matches!(self, Self::Nil | Self::Bool(false))
    }

    /// This datum, unless it is nil.
    pub fn some(&self) -> Option<&Self> {
        (*self != Self::Nil).then_some(self)
    }

    pub fn unexpected(&self, wanted: &str) -> ! {
        panic!("The evaluator expected {wanted} from its host, but got {self:?}.")
    }

    pub fn read(mut bytes: &[u8]) -> Result<Self> {
        read(&mut bytes, 0).ok_or_else(|| {
            Error::Internal("The evaluator got data that is damaged or nested too deeply.".into())
        })
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let mut out = Vec::new();
        self.write(&mut out);
        out
    }

    fn write(&self, out: &mut Vec<u8>) {
        match self {
            Self::Nil => out.push(NIL),
            Self::Bool(truth) => out.push(if *truth { TRUE } else { FALSE }),
            Self::Int(number) => write_number(out, INT, *number),
            Self::Text(text) => write_text(out, TEXT, text),
            Self::Keyword(name) => write_text(out, KEYWORD, name),
            Self::Object(handle) => write_number(out, OBJECT, i64::from(*handle)),
            Self::List(items) => {
                write_number(out, LIST, items.len() as i64);
                items.iter().for_each(|item| item.write(out));
            }
            Self::Numbers(numbers) => {
                write_number(out, NUMBERS, numbers.len() as i64);
                numbers.iter().for_each(|&number| write_varint(out, number));
            }
            Self::Map(entries) => {
                write_number(out, MAP, entries.len() as i64);
                for (key, value) in entries {
                    write_text(out, KEYWORD, key);
                    value.write(out);
                }
            }
        }
    }
}

fn write_number(out: &mut Vec<u8>, tag: u8, number: i64) {
    out.push(tag);
    write_varint(out, number);
}

fn write_varint(out: &mut Vec<u8>, number: i64) {
    let mut rest = ((number << 1) ^ (number >> 63)) as u64;
    while rest >= 0x80 {
        out.push(rest as u8 | 0x80);
        rest >>= 7;
    }
    out.push(rest as u8);
}

fn write_text(out: &mut Vec<u8>, tag: u8, text: &str) {
    write_number(out, tag, text.len() as i64);
    out.extend(text.as_bytes());
}

fn take<'a>(bytes: &mut &'a [u8], count: usize) -> Option<&'a [u8]> {
    let (taken, rest) = bytes.split_at_checked(count)?;
    *bytes = rest;
    Some(taken)
}

fn read_number(bytes: &mut &[u8]) -> Option<i64> {
    let mut packed = 0;
    for shift in (0..64).step_by(7) {
        let byte = take(bytes, 1)?[0];
        packed |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some((packed >> 1) as i64 ^ -((packed & 1) as i64));
        }
    }
    None
}

fn read_text(bytes: &mut &[u8]) -> Option<String> {
    let length = read_number(bytes)?.try_into().ok()?;
    String::from_utf8(take(bytes, length)?.to_vec()).ok()
}

fn read_several<T>(
    bytes: &mut &[u8],
    read_one: impl Fn(&mut &[u8]) -> Option<T>,
) -> Option<Vec<T>> {
    let count = usize::try_from(read_number(bytes)?).ok()?;
    // A damaged count must not ask for much memory.
    let mut all = Vec::with_capacity(count.min(bytes.len()).min(4096));
    for _ in 0..count {
        all.push(read_one(bytes)?);
    }
    Some(all)
}

fn read(bytes: &mut &[u8], depth: usize) -> Option<Datum> {
    let read_part = |bytes: &mut &[u8]| read(bytes, depth + 1);
    let read_entry = |bytes: &mut &[u8]| match read_part(bytes)? {
        Datum::Keyword(key) => Some((key, read_part(bytes)?)),
        _ => None,
    };
    Some(match take(bytes, 1).filter(|_| depth < MAX_DEPTH)?[0] {
        NIL => Datum::Nil,
        FALSE => Datum::Bool(false),
        TRUE => Datum::Bool(true),
        INT => Datum::Int(read_number(bytes)?),
        TEXT => Datum::Text(read_text(bytes)?),
        KEYWORD => Datum::Keyword(read_text(bytes)?),
        OBJECT => Datum::Object(read_number(bytes)?.try_into().ok()?),
        LIST => Datum::List(read_several(bytes, read_part)?),
        NUMBERS => Datum::Numbers(read_several(bytes, read_number)?),
        MAP => Datum::Map(read_several(bytes, read_entry)?),
        _ => return None,
    })
}

impl From<bool> for Datum {
    fn from(truth: bool) -> Self {
        Self::Bool(truth)
    }
}

impl From<u32> for Datum {
    fn from(number: u32) -> Self {
        Self::Int(number.into())
    }
}

impl From<&str> for Datum {
    fn from(text: &str) -> Self {
        Self::Text(text.to_owned())
    }
}

impl<T: Into<Datum>> From<Option<T>> for Datum {
    fn from(option: Option<T>) -> Self {
        option.map_or(Self::Nil, Into::into)
    }
}

impl From<serde_json::Value> for Datum {
    fn from(json: serde_json::Value) -> Self {
        use serde_json::Value;
        match json {
            Value::Null => Self::Nil,
            Value::Bool(truth) => Self::Bool(truth),
            Value::Number(number) => number.as_i64().map_or(Self::Nil, Self::Int),
            Value::String(text) => Self::Text(text),
            Value::Array(items) => Self::list(items),
            Value::Object(entries) => {
                Self::Map(entries.into_iter().map(|(k, v)| (k, v.into())).collect())
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_datum_survives_its_bytes_and_a_part_of_them_is_refused() {
        let numbers = [0, -1, 63, 64, i64::MIN, i64::MAX].map(Datum::Int);
        let datum = Datum::map([
            ("numbers", Datum::tagged("all", numbers)),
            ("packed", Datum::Numbers(vec![-1, 64, i64::MAX])),
            (
                "rest",
                Datum::list([Datum::Object(300), "é".into(), true.into(), Datum::Nil]),
            ),
        ]);
        let bytes = datum.to_bytes();
        assert_eq!(Datum::read(&bytes), Ok(datum));
        assert!((0..bytes.len()).all(|end| Datum::read(&bytes[..end]).is_err()));
    }
}
