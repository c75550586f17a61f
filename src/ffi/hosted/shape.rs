//! Shapes, which are the sorts that the core can judge by itself when a payload is JSON.
//!
//! For example, `{"like": {"ok": "Boolean"}}` fits any object whose `ok` is true or false.
//! `docs/json.md` lists all shapes.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

#[derive(Debug, Deserialize)]
pub enum Shape {
    Object,
    Boolean,
    Long,
    Double,
    Number,
    String,
    #[serde(rename = "const")]
    Const(Value),
    #[serde(rename = "set")]
    Set(Vec<Value>),
    #[serde(rename = "like")]
    Like(Parts),
}

#[derive(Debug, Deserialize)]
#[serde(try_from = "Value")]
pub enum Parts {
    /// An object with at least these keys.
    Keys(BTreeMap<String, Shape>),
    /// An array with exactly these items.
    Items(Vec<Shape>),
}

/// This is written by hand, because the error of an untagged enum would not say which part is
/// wrong.
impl TryFrom<Value> for Parts {
    type Error = serde_json::Error;

    fn try_from(parts: Value) -> Result<Self, Self::Error> {
        match parts {
            Value::Array(_) => serde_json::from_value(parts).map(Self::Items),
            _ => serde_json::from_value(parts).map(Self::Keys),
        }
    }
}

/// The first part of a payload that does not fit.
struct Mismatch<'a> {
    /// The keys that lead to the part, innermost first.
    path: Vec<String>,
    found: Option<&'a Value>,
    expected: &'a Shape,
}

impl Shape {
    /// The shapes that a protocol can use by name, without defining them.
    pub fn classes() -> impl Iterator<Item = (String, Self)> {
        use Shape::{Boolean, Double, Long, Number, Object, String};
        let all = [Object, Boolean, Long, Double, Number, String];
        all.into_iter().map(|class| (class.describe(), class))
    }

    pub fn fits(&self, value: &Value) -> bool {
        self.mismatch(value).is_none()
    }

    /// Says why a value does not fit, as in `payload["ok"] is 3, expected Boolean`.
    pub fn explain(&self, value: &Value) -> Option<String> {
        let mismatch = self.mismatch(value)?;
        let path: String = mismatch.path.iter().rev().map(String::as_str).collect();
        let found = mismatch.found.map_or("missing".to_owned(), excerpt);
        let expected = mismatch.expected.describe();
        Some(format!("payload{path} is {found}, expected {expected}"))
    }

    /// Finds the first part that does not fit. The JSON reader's depth limit bounds the recursion.
    fn mismatch<'a>(&'a self, value: &'a Value) -> Option<Mismatch<'a>> {
        let fits = match (self, value) {
            (Self::Object, _) => true,
            (Self::Boolean, _) => value.is_boolean(),
            (Self::Long, _) => value.is_i64(),
            (Self::Double, _) => value.is_f64(),
            (Self::Number, _) => value.is_number(),
            (Self::String, _) => value.is_string(),
            (Self::Const(constant), _) => constant == value,
            (Self::Set(members), _) => members.contains(value),
            (Self::Like(Parts::Keys(parts)), Value::Object(map)) => {
                let mut parts = parts.iter();
                return parts.find_map(|(key, part)| part.mismatch_at(key, map.get(key)));
            }
            (Self::Like(Parts::Items(parts)), Value::Array(all)) if parts.len() == all.len() => {
                let mut parts = parts.iter().enumerate();
                return parts.find_map(|(index, part)| part.mismatch_at(index, all.get(index)));
            }
            (Self::Like(_), _) => false,
        };
        (!fits).then(|| self.mismatch_here(Some(value)))
    }

    fn mismatch_at<'a>(
        &'a self,
        key: impl std::fmt::Debug,
        value: Option<&'a Value>,
    ) -> Option<Mismatch<'a>> {
        let mut mismatch = match value {
            Some(value) => self.mismatch(value)?,
            None => self.mismatch_here(None),
        };
        mismatch.path.push(format!("[{key:?}]"));
        Some(mismatch)
    }

    fn mismatch_here<'a>(&'a self, found: Option<&'a Value>) -> Mismatch<'a> {
        Mismatch {
            path: Vec::new(),
            found,
            expected: self,
        }
    }

    fn describe(&self) -> String {
        match self {
            Self::Const(constant) => excerpt(constant),
            Self::Set(members) => format!("one of {}", excerpt(&Value::from(&members[..]))),
            Self::Like(Parts::Keys(_)) => "an object".to_owned(),
            Self::Like(Parts::Items(parts)) => format!("an array of {}", parts.len()),
            class => format!("{class:?}"),
        }
    }
}

pub fn excerpt(value: &Value) -> String {
    format!("{:.80}", value.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn a_mismatch_names_the_part() {
        let shape =
            json!({"like": {"type": {"set": ["a", "b"]}, "at": {"like": ["Long", "Double"]}}});
        let shape: Shape = serde_json::from_value(shape).unwrap();
        let explain = |value| shape.explain(&value).unwrap_or_default();
        assert_eq!(explain(json!({"type": "b", "at": [1, 2.0], "more": 0})), "");
        assert_eq!(explain(json!(7)), "payload is 7, expected an object");
        assert_eq!(
            explain(json!({"type": "a", "at": [1.5, 2.0]})),
            r#"payload["at"][0] is 1.5, expected Long"#
        );
        assert_eq!(
            explain(json!({"type": "a", "at": [1]})),
            r#"payload["at"] is [1], expected an array of 2"#
        );
        assert_eq!(
            explain(json!({"at": [1, 2.0]})),
            r#"payload["type"] is missing, expected one of ["a","b"]"#
        );
    }
}
