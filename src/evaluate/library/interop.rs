//! Java interop and records. No member is run; its declared type gives its result.

use super::{Outcome, World};
use crate::evaluate::code::{Member, MemberKind};
use crate::evaluate::host::{Class, Classes, Datum};
use crate::evaluate::value::{Shape, Tag, Traits, Value, join_all};

/// Their members call none of the program's code, unless an argument does.
const QUIET_CLASSES: &[&str] = &[
    "java.lang.Boolean",
    "java.lang.Character",
    "java.lang.Double",
    "java.lang.Integer",
    "java.lang.Long",
    "java.lang.Math",
    "java.lang.String",
    "java.lang.StringBuilder",
    "java.lang.System",
    "java.time.Duration",
    "java.time.Instant",
    "java.util.UUID",
    "java.util.concurrent.CountDownLatch",
    "java.util.concurrent.TimeUnit",
];

impl World<'_> {
    pub fn interop(&self, member: &Member, arguments: &[Value]) -> Outcome {
        let (classes, name) = (&self.classes, member.name.as_str());
        match member.kind {
            MemberKind::Constructor(class) => self.construct(class, arguments),
            MemberKind::StaticField(Class::QUEUE) if name == "EMPTY" => {
                Outcome::sure([Value::collection(Shape::Queue, vec![])])
            }
            MemberKind::StaticField(owner) => {
                Outcome::sure([self.declared(owner, name, true, None)])
            }
            MemberKind::Static(owner) => {
                if name == "create" {
                    classes.meet(owner);
                }
                let value = self.declared(owner, name, true, Some(arguments.len()));
                let mut outcome = self.java_call(owner, arguments, value);
                outcome.runs_code &=
                    name != "sleep" || classes.info(owner).name != "java.lang.Thread";
                outcome
            }
            MemberKind::Instance => self.instance_member(name, arguments),
        }
    }

    /// `(new Class argument...)`, or the `->Name` of a record or a deftype.
    pub fn construct(&self, class: Class, arguments: &[Value]) -> Outcome {
        let classes = &self.classes;
        classes.meet(class);
        if class == Class::BOOLEAN {
            classes.suspects.add(":boolean-copy", None);
        }
        if classes.extends(class, Class::RECORD) {
            self.record(class, arguments)
        } else if classes.extends(class, Class::THROWABLE) {
            Outcome::sure([Value::some(&[class])]).losing(arguments)
        } else if self.is_plain_type(class, arguments) {
            let fields = Value::vector(arguments.to_vec());
            Outcome::sure([Value::boxed(Tag::Instance(class), fields)])
        } else {
            self.java_call(class, arguments, classes.instance(class).into())
        }
    }

    fn java_call(&self, owner: Class, arguments: &[Value], value: Value) -> Outcome {
        Outcome {
            runs_code: self.runs_code(Some(owner), arguments),
            ..Outcome::risky(value).losing(arguments)
        }
    }

    /// True for a deftype whose fields are these arguments for good.
    fn is_plain_type(&self, class: Class, arguments: &[Value]) -> bool {
        let info = self.classes.info(class);
        self.classes.extends(class, Class::TYPE)
            && info.fields.len() == arguments.len()
            && !info.has_primitive_field()
    }

    /// The field of a known record or deftype that a member's name stands for.
    pub fn field(&self, target: &Value, name: &str) -> Option<Value> {
        let (class, fields): (_, Vec<_>) = match target {
            Value::Collection(map) => (
                map.shape.record_class()?,
                map.entries().map(|it| it.1).collect(),
            ),
            Value::Boxed(boxed) => match boxed.tag {
                Tag::Instance(class) => (class, boxed.content.parts().iter().collect()),
                _ => return None,
            },
            _ => return None,
        };
        let wanted = name.trim_start_matches('-').replace('_', "-");
        let index = self
            .classes
            .info(class)
            .fields
            .iter()
            .position(|(field, _)| field.replace('_', "-") == wanted)?;
        // `(.size record)` calls the method of that name, and only `(.-size record)` is the field.
        let is_method = !name.starts_with('-')
            && !(self.signatures(&Value::vector(vec![Value::class(class)]), name, 0)).is_empty();
        (!is_method).then(|| fields[index].clone())
    }

    /// For each such method of some classes, the primitive type, if any, of its result and of each
    /// parameter.
    pub fn signatures(&self, classes: &Value, name: &str, count: usize) -> Vec<Datum> {
        let question = [self.describe(classes), name.into(), (count as u32).into()];
        self.ask("signatures", question).items().to_vec()
    }

    fn is_quiet(&self, class: Class) -> bool {
        QUIET_CLASSES.contains(&self.classes.info(class).name.as_str())
    }

    fn runs_code(&self, owner: Option<Class>, arguments: &[Value]) -> bool {
        !owner.is_some_and(|owner| self.is_quiet(owner))
            || arguments
                .iter()
                .any(|argument| argument.has(Traits::RUNS_CODE))
    }

    /// What the members of this name may give. Without a count of arguments, only a field is meant.
    fn declared(&self, owner: Class, name: &str, is_static: bool, count: Option<usize>) -> Value {
        let count = count.map(|count| count as u32).into();
        let types = self.ask(
            "member",
            [Datum::Object(owner.0), name.into(), is_static.into(), count],
        );
        let value = |declared: &Datum| match declared {
            Datum::Text(primitive) => Classes::primitive(primitive),
            _ => self
                .classes
                .instance(Class(declared.object()))
                .or_nil()
                .into(),
        };
        join_all(&types.items().iter().map(value).collect::<Vec<_>>())
    }

    fn instance_member(&self, name: &str, arguments: &[Value]) -> Outcome {
        let (target, rest) = (&arguments[0], &arguments[1..]);
        if let Some(field) = self.field(target, name).filter(|_| rest.is_empty()) {
            return Outcome::sure([field]);
        }
        let sole = match target.types().as_slice() {
            [class] if !class.is_falsy() => Some(*class),
            _ => None,
        };
        // A subclass may have an overload of another type.
        let is_settled = |&class: &Class| {
            self.classes.info(class).is_final || self.is_quiet(class) || name == "getMessage"
        };
        let declared = |class| self.declared(class, name, false, Some(rest.len()));
        let value = sole
            .filter(is_settled)
            .map_or_else(Value::anything, declared);
        Outcome {
            runs_code: self.runs_code(sole, rest),
            ..Outcome::risky(value).losing(arguments)
        }
    }

    /// A record of which only the class and some entries are known.
    fn inexact_record(&self, class: Class, parts: &[Value], arguments: &[Value]) -> Outcome {
        let mut record = self.classes.instance(class);
        for pair in parts
            .chunks_exact(2)
            .filter(|pair| pair[0].is_keyword() && pair[1].is_plain())
        {
            record.set_entry(
                &pair[0],
                self.classes.as_stored(&record.types, &pair[0], &pair[1]),
            );
        }
        Outcome::risky(record.into()).losing(arguments)
    }

    fn record(&self, class: Class, arguments: &[Value]) -> Outcome {
        let info = self.classes.info(class);
        let entries = info.fields.iter().zip(arguments);
        let parts: Vec<_> = entries
            .flat_map(|((name, _), value)| [Value::keyword(name), value.clone()])
            .collect();
        if info.has_primitive_field() || info.fields.len() != arguments.len() {
            return self.inexact_record(class, &parts, arguments);
        }
        Outcome::sure([Value::collection(
            Shape::Record {
                class,
                hashed: false,
            },
            parts,
        )])
    }

    /// `(map->Record map)`.
    pub fn record_from_map(&self, class: Class, arguments: &[Value]) -> Outcome {
        self.classes.meet(class);
        let map = arguments
            .first()
            .filter(|it| arguments.len() == 1 && it.shaped(Shape::is_map).is_some());
        let exact = map.filter(|_| !self.classes.info(class).has_primitive_field());
        let made = exact
            .and_then(|map| self.run_in_host("map->record", &[Value::class(class), map.clone()]));
        made.unwrap_or_else(|| self.inexact_record(class, map.map_or(&[], Value::parts), arguments))
    }
}
