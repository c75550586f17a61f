//! Questions about the class and the truth of a value.

use super::{ChannelKind, Library, Shape, Tag, Types, Unknown, Value, join, join_all};
use crate::evaluate::host::{Class, Classes, Contract};

/// The ways that a test can come out, each with what is then known of the tested value.
#[derive(Clone, Debug, Default)]
pub struct Split {
    pub yes: Option<Value>,
    pub no: Option<Value>,
}

impl Split {
    /// `None` stands for an answer that may be either.
    pub fn of(answer: Option<bool>, value: &Value) -> Self {
        Self {
            yes: (answer != Some(false)).then(|| value.clone()),
            no: (answer != Some(true)).then(|| value.clone()),
        }
    }

    pub fn negated(self) -> Self {
        Self {
            yes: self.no,
            no: self.yes,
        }
    }

    pub fn answer(&self) -> Option<bool> {
        (self.yes.is_some() != self.no.is_some()).then_some(self.yes.is_some())
    }

    pub fn cases(self) -> impl Iterator<Item = (bool, Value)> {
        let yes = self.yes.map(|value| (true, value));
        yes.into_iter().chain(self.no.map(|value| (false, value)))
    }

    fn by_types(value: &Value, yes: Types, no: Types) -> Self {
        let narrowed = |types: Types| {
            let Some(unknown) = value.as_unknown() else {
                return (!types.as_slice().is_empty()).then(|| value.clone());
            };
            Some(match types.as_slice() {
                [] => return None,
                [Class::NIL] => Value::Nil,
                [Class::FALSE] => Value::Bool(false),
                [Class::BOOLEAN] => Value::Bool(true),
                _ if types == unknown.types => value.clone(),
                _ => Unknown {
                    types,
                    ..unknown.clone()
                }
                .with(unknown.measure),
            })
        };
        Self {
            yes: narrowed(yes),
            no: narrowed(no),
        }
    }
}

impl Value {
    /// The classes that this value may have at run time.
    pub fn types(&self) -> Types {
        let class = match self {
            Self::Unknown(unknown) => return unknown.types.clone(),
            Self::Int(_, Class::LONG) => Class::LONG,
            Self::Int(_, class) => return Types::of(&[*class, Class::INTEGER, Class::LONG]),
            Self::Nil => Class::NIL,
            Self::Bool(false) => Class::FALSE,
            Self::Bool(true) => Class::BOOLEAN,
            Self::Keyword(_) => Class::KEYWORD,
            Self::Constant(constant) => constant.class,
            Self::Collection(collection) => collection.shape.family(),
            Self::Channel(channel) if channel.kind == ChannelKind::Outside => Class::OBJECT,
            Self::Channel(_) => Class::READ_PORT,
            Self::Session(_) => Class::CALLABLE,
            Self::Function(_) if self.name_in(Library::Model) == Some("multimethod") => {
                Class::MULTIMETHOD
            }
            Self::Closure(_) | Self::Function(_) => Class::FUNCTION,
            Self::Lazy(_) => Class::SEQ,
            Self::Boxed(boxed) => match &boxed.tag {
                Tag::Reduced => Class::REDUCED,
                Tag::Extended => return boxed.content.parts()[0].types(),
                Tag::Cycle | Tag::Walk => Class::SEQ,
                Tag::Model(name) if name == "atom" => Class::ATOM,
                Tag::Model(name) if name == "volatile" => Class::VOLATILE,
                Tag::Instance(class) | Tag::Bag { class, .. } => *class,
                Tag::Model(_) | Tag::Buffer(_) => Class::OBJECT,
            },
        };
        Types::of(&[class])
    }

    pub fn split_by_truth(&self) -> Split {
        match self.as_unknown() {
            Some(Unknown { types, .. }) => {
                let truthy = types.filter(|class| !class.is_falsy());
                Split::by_types(self, truthy, types.filter(Class::is_falsy))
            }
            None => Split::of(Some(!matches!(self, Self::Nil | Self::Bool(false))), self),
        }
    }

    pub fn split_by_nil(&self) -> Split {
        let types = self.types();
        let nil = types.filter(|class| class == Class::NIL);
        Split::by_types(self, nil, types.filter(|class| class != Class::NIL))
    }
}

impl Classes<'_> {
    /// Some instance of `class`.
    pub fn instance(&self, class: Class) -> Unknown {
        let may_be_copy = class == Class::BOOLEAN && self.suspects.doubts(Contract::Booleans);
        let class = if may_be_copy { Class::OBJECT } else { class };
        let falsy = self.extends(Class::BOOLEAN, class).then_some(Class::FALSE);
        Unknown::of(falsy.into_iter().chain([class]).collect())
    }

    pub fn is_within_any(&self, class: Class, bases: &[Class]) -> bool {
        bases.contains(&class) || bases.iter().any(|&base| self.is_within(class, base))
    }

    /// The value is surely an instance of one of `bases`.
    pub fn is_surely(&self, value: &Value, bases: &[Class]) -> bool {
        value
            .types()
            .iter()
            .all(|class| self.is_within_any(class, bases))
    }

    pub fn may_be(&self, value: &Value, base: Class) -> bool {
        self.split_by_class(value, &[base]).yes.is_some()
    }

    /// Is the value an instance of one of `bases`?
    pub fn split_by_class(&self, value: &Value, bases: &[Class]) -> Split {
        if let Some(class) = value.shape().and_then(Shape::exact_class) {
            return Split::of(Some(self.is_within_any(class, bases)), value);
        }
        if value.shape() == Some(Shape::List) && bases.contains(&Class::LIST) {
            return Split::of(Some(true), value);
        }
        // Destructuring asks this of a map, and no seq has keywords as keys.
        if bases == [Class::SEQ]
            && matches!(value, Value::Boxed(boxed) if boxed.tag == Tag::Extended)
        {
            return Split::of(Some(false), value);
        }
        let (mut yes, mut no) = (Vec::new(), Vec::new());
        for class in value.types().iter() {
            if self.is_within_any(class, bases) {
                yes.push(class);
                continue;
            }
            no.push(class);
            if bases.contains(&Class::BOOLEAN) && self.may_be_boolean_copy(class) {
                yes.push(class);
            } else if !class.is_falsy() {
                yes.extend(
                    bases
                        .iter()
                        .filter(|&&base| !self.are_disjoint(class, base)),
                );
            }
        }
        Split::by_types(value, Types::of(&yes), Types::of(&no))
    }

    /// What a field or a method gives, if its type is primitive and has this name.
    pub fn primitive(name: &str) -> Value {
        match name {
            "void" => Value::Nil,
            "boolean" => Value::some_boolean(),
            "long" => Value::some(&[Class::LONG]),
            "int" => Value::some_int(),
            "double" => Value::some(&[Class::DOUBLE]),
            "char" => Value::some(&[Class::CHARACTER]),
            _ => Value::some(&[Class::NUMBER]),
        }
    }

    /// What a map of these types holds at `key` once the plain `value` has been put there. If the
    /// map may be a record, a primitive field may have converted the value.
    pub fn as_stored(&self, map: &Types, key: &Value, value: &Value) -> Value {
        let stored_in = |class: Class| {
            if class.is_falsy() || self.extends(class, Class::ABSTRACT_MAP) {
                return value.clone();
            }
            let info = self.info(class);
            if self.extends(class, Class::RECORD) && !info.is_interface {
                let field = info
                    .fields
                    .iter()
                    .find(|(name, _)| key.as_keyword() == Some(name));
                let primitive = field.and_then(|(_, primitive)| primitive.as_deref());
                return primitive.map_or_else(|| value.clone(), Self::primitive);
            }
            if self.may_be(value, Class::NUMBER) || self.may_be(value, Class::CHARACTER) {
                return join(value, &Value::some(&[Class::NUMBER, Class::CHARACTER]));
            }
            value.clone()
        };
        join_all(&map.iter().map(stored_in).collect::<Vec<_>>())
    }
}
