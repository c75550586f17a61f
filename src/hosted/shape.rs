//! Sorts that the core can judge by itself, when the payload is JSON.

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
    /// Other keys are allowed.
    Keys(BTreeMap<String, Shape>),
    Items(Vec<Shape>),
}

/// An untagged enum would hide which part is wrong.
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
struct Misfit<'a> {
    /// From the part outwards.
    path: Vec<String>,
    found: Option<&'a Value>,
    expected: &'a Shape,
}

impl Shape {
    /// The shapes whose name is also their label.
    pub fn classes() -> impl Iterator<Item = (String, Self)> {
        use Shape::{Boolean, Double, Long, Number, Object, String};
        let all = [Object, Boolean, Long, Double, Number, String];
        all.into_iter().map(|class| (class.describe(), class))
    }

    pub fn fits(&self, value: &Value) -> bool {
        self.misfit(value).is_none()
    }

    /// Words why a value does not fit, such as `payload["ok"] is 3, expected Boolean`.
    pub fn explain(&self, value: &Value) -> Option<String> {
        let misfit = self.misfit(value)?;
        let path: String = misfit.path.iter().rev().map(String::as_str).collect();
        let found = misfit.found.map_or("missing".to_owned(), excerpt);
        let expected = misfit.expected.describe();
        Some(format!("payload{path} is {found}, expected {expected}"))
    }

    /// The JSON reader's depth limit bounds this recursion.
    fn misfit<'a>(&'a self, value: &'a Value) -> Option<Misfit<'a>> {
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
                return parts.find_map(|(key, part)| part.misfit_at(key, map.get(key)));
            }
            (Self::Like(Parts::Items(parts)), Value::Array(all)) if parts.len() == all.len() => {
                let mut parts = parts.iter().enumerate();
                return parts.find_map(|(index, part)| part.misfit_at(index, all.get(index)));
            }
            (Self::Like(_), _) => false,
        };
        (!fits).then(|| self.misfit_here(Some(value)))
    }

    fn misfit_at<'a>(
        &'a self,
        key: impl std::fmt::Debug,
        value: Option<&'a Value>,
    ) -> Option<Misfit<'a>> {
        let mut misfit = match value {
            Some(value) => self.misfit(value)?,
            None => self.misfit_here(None),
        };
        misfit.path.push(format!("[{key:?}]"));
        Some(misfit)
    }

    fn misfit_here<'a>(&'a self, found: Option<&'a Value>) -> Misfit<'a> {
        Misfit {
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
    fn a_misfit_names_the_part() {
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
