//! A type hint proves nothing, but the compiler may convert a value to fit it.

use super::{Outcome, World};
use crate::evaluate::host::Class;
use crate::evaluate::value::{Value, join};

impl World<'_> {
    /// Covers the value both as it is and converted to the primitive type of this name.
    pub fn convert(&self, primitive: &str, value: &Value) -> Outcome {
        let (accepted, converted): (&[Class], &[Class]) = match primitive {
            "long" => (Class::FIXED_INTEGERS, &[Class::LONG]),
            "double" => (&[Class::NUMBER], &[Class::DOUBLE]),
            "char" => (&[Class::CHARACTER], &[Class::CHARACTER]),
            "float" => (&[Class::BYTE], &[Class::FLOAT, Class::DOUBLE]),
            _ => (&[Class::BYTE], Class::FIXED_INTEGERS),
        };
        let may_be = |class| self.classes.may_be(value, class);
        let stays = !(value.is_plain() && (may_be(Class::NUMBER) || may_be(Class::CHARACTER)))
            || (primitive == "long" && value.as_int().is_some())
            || (converted.len() == 1 && self.classes.is_surely(value, converted));
        let result = if stays {
            value.clone()
        } else {
            join(value, &Value::some(converted))
        };
        Outcome {
            may_throw: !self.classes.is_surely(value, accepted),
            ..Outcome::sure([result])
        }
    }
}
