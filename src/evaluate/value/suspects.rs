//! Tells which values may be objects that break a contract. See `host::contracts`.

use super::{Tag, Value};
use crate::evaluate::host::{Class, Classes, Contract};

impl Classes<'_> {
    /// True if the value may be one of the objects that have put the contract in doubt.
    pub fn may_break(&self, contract: Contract, value: &Value) -> bool {
        if !self.suspects.doubts(contract) {
            return false;
        }
        if let Some(methods) = value.inside("reify") {
            let mut names = methods.parts().iter().filter_map(Value::as_keyword);
            return names.any(|name| contract.is_doubted_by(name));
        }
        let may_be_any_object = match value {
            Value::Unknown(_) => true,
            Value::Boxed(boxed) => matches!(boxed.tag, Tag::Instance(_) | Tag::Extended),
            _ => value.is_record(),
        };
        let may_be_suspect = |class: Class| {
            self.suspects.any(contract, |suspect| match suspect {
                Some(suspect) => !self.are_disjoint(class, suspect),
                None => class == Class::OBJECT || self.info(class).is_interface,
            })
        };
        may_be_any_object && (value.types().iter()).any(|it| !it.is_falsy() && may_be_suspect(it))
    }

    /// The same for any item of a collection.
    pub fn may_hold_breaker(&self, contract: Contract, collection: &Value) -> bool {
        let may_break = |item: &Value| self.may_break(contract, item);
        match collection {
            Value::Collection(known) => known.parts.iter().any(may_break),
            Value::Unknown(unknown) => may_break(&unknown.item()),
            _ => !collection.is_scalar() && self.suspects.doubts(contract),
        }
    }

    /// A copy of a Boolean is truthy whatever it equals. So it has the class Object here, and
    /// `Class::BOOLEAN` stands only for `true` itself.
    pub fn may_be_boolean_copy(&self, class: Class) -> bool {
        self.suspects.doubts(Contract::Booleans)
            && class != Class::BOOLEAN
            && !class.is_falsy()
            && self.extends(Class::BOOLEAN, class)
    }

    /// `=` may hold between this value and one of another class.
    pub fn may_equal_loosely(&self, value: &Value) -> bool {
        self.suspects.count() > 0
            && (self.may_break(Contract::Equality, value)
                || (value.is_unknown()
                    && value.types().iter().any(|it| self.may_be_boolean_copy(it))))
    }

    /// What stays true of a value that was made before the body ran.
    pub fn as_held(&self, value: &Value) -> Value {
        match value.shape() {
            _ if !self.suspects.doubts(Contract::HeldVectors) => value.clone(),
            Some(shape) if shape.is_vector() => value.forgotten(),
            _ => value.map_parts(|part| self.as_held(part)),
        }
    }
}
