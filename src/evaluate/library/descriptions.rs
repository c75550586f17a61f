//! Converts values to and from the descriptions that the host uses. `Descriptions.java` lists them.

use indexmap::IndexSet;

use super::World;
use crate::evaluate::host::{Class, Datum};
use crate::evaluate::value::{Constant, Library, Shape, Tag, Types, Unknown, Value};

const SHAPES: [(&str, Shape); 10] = [
    ("vector", Shape::Vector),
    ("subvector", Shape::Subvector),
    ("entry", Shape::Entry),
    ("list", Shape::List),
    ("seq", Shape::Seq),
    ("lazy-seq", Shape::LazySeq),
    ("queue", Shape::Queue),
    ("set", Shape::Set),
    ("array-map", Shape::ArrayMap),
    ("hash-map", Shape::HashMap),
];

/// The parts of a call's arguments that are not data. The host gets a token for each.
pub(super) type Tokens = IndexSet<Value, rustc_hash::FxBuildHasher>;

fn class(datum: &Datum) -> Class {
    match datum {
        Datum::Keyword(name) => Class::named(name).unwrap_or_else(|| datum.unexpected("a class")),
        _ => Class(datum.object()),
    }
}

fn object(class: Class) -> Datum {
    Datum::Object(class.0)
}

/// Describes data, and leaves anything else to `other`.
pub(super) fn describe_data(value: &Value, other: &mut dyn FnMut(&Value) -> Datum) -> Datum {
    match value {
        Value::Nil => Datum::Nil,
        Value::Bool(truth) => Datum::Bool(*truth),
        Value::Int(number, Class::LONG) => Datum::Int(*number),
        Value::Int(number, class) => {
            Datum::tagged("integer", [Datum::Int(*number), object(*class)])
        }
        Value::Keyword(name) => Datum::keyword(name),
        Value::Constant(constant) => Datum::tagged("constant", [Datum::Object(constant.handle)]),
        Value::Collection(collection) => {
            let parts = collection
                .parts
                .iter()
                .map(|part| describe_data(part, other));
            if let Shape::Record { class, hashed } = collection.shape {
                return Datum::tagged(
                    "record",
                    [object(class), hashed.into()].into_iter().chain(parts),
                );
            }
            let named = SHAPES.iter().find(|(_, shape)| *shape == collection.shape);
            Datum::tagged(named.expect("every other shape has a name").0, parts)
        }
        _ => other(value),
    }
}

impl World<'_> {
    /// A description for people and for tests. It does not say which channel or function it is.
    pub fn describe(&self, value: &Value) -> Datum {
        describe_data(value, &mut |value| match value {
            Value::Unknown(unknown) => {
                let entries = unknown.entries.iter().flat_map(|(key, part)| [key, part]);
                let details = [
                    Datum::list(unknown.types.iter().map(object)),
                    Datum::list(unknown.item.iter().map(|item| self.describe(item))),
                    unknown.filled.into(),
                    Datum::list(entries.map(|part| self.describe(part))),
                ];
                Datum::tagged("unknown", details)
            }
            Value::Channel(_) => Datum::tagged("channel", []),
            Value::Session(_) => Datum::tagged("session", []),
            Value::Closure(_) | Value::Function(_) => Datum::tagged("function", []),
            _ => Datum::tagged("object", value.types().iter().map(object)),
        })
    }

    pub fn value(&self, description: &Datum) -> Value {
        self.value_among(description, &Tokens::default())
    }

    pub fn values(&self, descriptions: &[Datum]) -> Vec<Value> {
        descriptions
            .iter()
            .map(|description| self.value(description))
            .collect()
    }

    pub(super) fn value_among(&self, description: &Datum, tokens: &Tokens) -> Value {
        let (tag, rest) = match description {
            Datum::Nil => return Value::Nil,
            Datum::Bool(truth) => return Value::Bool(*truth),
            Datum::Int(number) => return Value::long(*number),
            Datum::Keyword(name) => return Value::keyword(name),
            _ => (description.at(0).text(), &description.items()[1..]),
        };
        let parts = |from: usize| -> Vec<Value> {
            rest[from..]
                .iter()
                .map(|part| self.value_among(part, tokens))
                .collect()
        };
        match tag {
            "integer" => Value::Int(rest[0].int(), class(&rest[1])),
            "constant" => Value::constant(Constant {
                handle: rest[0].object(),
                class: class(&rest[1]),
                length: rest[2].int() as usize,
                canonical: rest[3].some().map(|other| self.value(other)),
            }),
            "token" => tokens[rest[0].int() as usize].clone(),
            "record" => {
                let (class, hashed) = (class(&rest[0]), rest[1].is_truthy());
                self.classes.meet(class);
                Value::collection(Shape::Record { class, hashed }, parts(2))
            }
            "suspect" => {
                let add = |sign: &Datum| {
                    self.classes
                        .suspects
                        .add(sign.text(), Some(class(&rest[0])))
                };
                rest[1].items().iter().for_each(add);
                self.value_among(&rest[2], tokens)
            }
            "with-meta" => {
                self.classes.suspects.has_metadata.set(true);
                self.value_among(&rest[0], tokens)
            }
            "unknown" => {
                let types: Types = rest[0].items().iter().map(class).collect();
                types.iter().for_each(|class| self.classes.meet(class));
                let entries = self.values(rest[3].items());
                let entries = entries
                    .chunks_exact(2)
                    .map(|pair| (pair[0].clone(), pair[1].clone()));
                Value::from(Unknown {
                    item: self.values(rest[1].items()).pop(),
                    filled: rest[2].is_truthy(),
                    entries: entries.collect(),
                    ..Unknown::of(types)
                })
            }
            "function" => self.library_function(rest[0].text(), rest[1].text()),
            "helper" => Value::function_of(Library::Model, rest[0].text(), Some(rest[1].object())),
            "object" => Value::boxed(
                Tag::Model("Object".into()),
                Value::long(rest[0].object().into()),
            ),
            "made-by" => self.made_by(rest[0].text(), parts(1)),
            "code" => {
                let group = self.source(rest[0].object());
                let mut captured = parts(1);
                captured.resize(self.code.group(group).captures.len(), Value::anything());
                Value::closure(group, 0, captured)
            }
            _ => match SHAPES.iter().find(|(name, _)| *name == tag) {
                Some((_, shape)) => Value::collection(*shape, parts(0)),
                None => description.unexpected("a value"),
            },
        }
    }

    /// The host has made sure that this is the real function of that name.
    pub(super) fn library_function(&self, namespace: &str, name: &str) -> Value {
        let library = match (Library::of(namespace), namespace, name) {
            (Some(Library::Core), _, "await") => {
                return Value::function(Library::Model, "unfollowed");
            }
            (Some(Library::Core), _, "init-proxy" | "update-proxy") => {
                return Value::function(Library::Model, "init-proxy");
            }
            (Some(Library::Core), _, "satisfies?") | (None, "clojure.test", "do-report") => {
                return Value::function(Library::Model, "look-at");
            }
            (None, "entente.impl.spec.node", "protocol" | "session") => {
                return Value::function(Library::Model, &format!("spec.{name}"));
            }
            (None, "entente.impl.frontend.caller", _) => Some(Library::Model),
            (None, "clojure.core.async.lab", "multiplex") => Some(Library::Model),
            (None, "entente.util", _) => {
                let model = format!("util.{name}");
                let is_known = Self::has_model(Library::Model, &model);
                return Value::function(
                    Library::Model,
                    if is_known { &model } else { "unfollowed" },
                );
            }
            (Some(Library::Core), ..) => self.knows_core(name).then_some(Library::Core),
            (Some(Library::Strings), ..) => super::string_result(name).map(|_| Library::Strings),
            (None, "entente.impl.frontend.expanded", "indexed-role")
            | (None, "entente.gradual", "status") => Some(Library::Model),
            (library, ..) => library,
        };
        library.map_or_else(
            || Value::some(&[Class::FUNCTION]),
            |it| Value::function(it, name),
        )
    }
}
