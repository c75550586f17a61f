//! Calls a pure function of clojure.core on abstract values.

use smallvec::SmallVec;

use super::descriptions::{Tokens, describe_data};
use super::table::{self, Gives, Need, PURE, Pure};
use super::{World, exact, extended, vague};
use crate::evaluate::host::{Class, Datum};
use crate::evaluate::value::{Aliases, Library, Shape, Split, Traits, Value, join_all};

/// A random or wrapped number this small is tried for each of its values.
const MAX_CHOICES: i64 = 8;

/// What a call in the host costs. Its result is mostly as large as its arguments.
const STEPS_PER_HOST_CALL: i64 = 8;
const STEPS_PER_PART_SENT: i64 = 2;

/// What a call does.
#[derive(Clone, Debug, Default)]
pub struct Outcome {
    /// One for each way in which it can return.
    pub values: SmallVec<[Value; 1]>,
    pub may_throw: bool,
    /// It surely throws an instance of this class.
    pub throws: Option<Class>,
    /// The values that the evaluator no longer sees.
    pub lost: Vec<Value>,
    /// The function really ran.
    pub ran: bool,
    /// It may run code that is not followed.
    pub runs_code: bool,
    /// For a test, the position of the argument that it tells about, and what it tells.
    pub test: Option<(usize, Split)>,
}

impl Outcome {
    pub fn sure(values: impl IntoIterator<Item = Value>) -> Self {
        Self {
            values: values.into_iter().collect(),
            ..Self::default()
        }
    }

    /// It gives this value or throws.
    pub fn risky(value: Value) -> Self {
        Self {
            may_throw: true,
            ..Self::sure([value])
        }
    }

    pub fn losing(self, lost: &[Value]) -> Self {
        Self {
            lost: lost.to_vec(),
            ..self
        }
    }

    fn tested(subject: usize, split: Split) -> Self {
        let answer = split.answer().map_or_else(Value::some_boolean, Value::Bool);
        Self {
            test: Some((subject, split)),
            ..Self::sure([answer])
        }
    }
}

fn meets(need: Need, argument: &Value) -> bool {
    match need {
        Need::Nothing => true,
        Need::Scalar => argument.is_scalar(),
        Need::Constant => argument.is_constant(),
        Need::Exact => argument.is_exact(),
        Need::Collection | Need::Ordered => argument.has_known_form(),
        Need::Never => false,
    }
}

/// The argument lists for each order in which a hashed collection may give its items.
fn in_each_order(pure: &Pure, arguments: &[Value]) -> Option<Vec<Vec<Value>>> {
    let mut lists = vec![arguments.to_vec()];
    for (index, argument) in arguments.iter().enumerate() {
        let Some(unordered) = argument.as_collection().filter(|it| it.has_unknown_order()) else {
            continue;
        };
        if pure.need(index) == Need::Ordered {
            let orders = vague::permutations(&unordered.items()).filter(|_| lists.len() < 64)?;
            let with_order = |(list, order): (&Vec<Value>, &Vec<Value>)| {
                let mut list = list.clone();
                list[index] = Value::collection(Shape::Seq, order.clone());
                list
            };
            let pairs = lists
                .iter()
                .flat_map(|list| orders.iter().map(move |order| (list, order)));
            lists = pairs.map(with_order).collect();
        }
    }
    Some(lists)
}

/// These throw whatever the other operand is. Division, `max` and `min` do not if it is NaN.
fn arithmetic_on_nil(name: &str, arguments: &[Value]) -> Option<Outcome> {
    let is_strict = matches!(
        name,
        "+" | "-" | "*" | "quot" | "rem" | "mod" | "<" | ">" | "<=" | ">=" | "=="
    );
    (is_strict && arguments.len() == 2 && arguments.iter().any(Value::is_nil)).then(|| Outcome {
        may_throw: true,
        ..Outcome::default()
    })
}

fn has_exact_keys(value: &Value) -> bool {
    let keyed = value.shaped(|shape| shape.is_map() || shape == Shape::Set);
    value.is_exact()
        || (keyed.is_none_or(|it| it.keys().all(Value::is_exact))
            && value
                .as_collection()
                .is_none_or(|it| it.parts.iter().all(has_exact_keys)))
}

impl World<'_> {
    pub fn is_pure(&self, name: &str) -> bool {
        PURE.contains_key(name)
            || table::TESTS.contains(&name)
            || self.class_tests.contains_key(name)
    }

    pub(super) fn knows_core(&self, name: &str) -> bool {
        self.is_pure(name)
            || table::RULES.contains(&name)
            || table::WAITS.contains(&name)
            || Self::has_model(Library::Core, name)
    }

    pub fn pure_names(&self) -> Vec<&str> {
        let tests = table::TESTS
            .iter()
            .copied()
            .chain(self.class_tests.keys().map(String::as_str));
        PURE.keys().copied().chain(tests).collect()
    }

    /// The names of the other functions of clojure.core that have no model, and of
    /// clojure.string's.
    pub fn rule_and_string_names() -> [Vec<&'static str>; 2] {
        [table::RULES.to_vec(), table::string_functions()]
    }

    pub fn call_pure(&self, name: &str, arguments: &[Value], aliases: &Aliases) -> Outcome {
        let pure = PURE.get(name);
        let mut outcome = match pure {
            None => self.test(name, arguments, aliases),
            Some(pure) => (self.really_run(name, pure, arguments))
                .or_else(|| arithmetic_on_nil(name, arguments))
                .or_else(|| self.few_choices(name, arguments))
                .or_else(|| extended::call(&self.classes, name, arguments))
                .or_else(|| vague::call(&self.classes, name, arguments))
                .unwrap_or_else(|| self.by_class(name, pure, arguments)),
        };
        // Arithmetic and the tests of class look at no more than a number or a class.
        let looks_inside = match pure {
            Some(pure) => pure.keeps_arguments || pure.needs != [Need::Constant],
            None => {
                matches!(name, "=" | "not=")
                    && arguments.iter().filter(|it| !it.is_scalar()).count() > 1
            }
        };
        if !outcome.ran && looks_inside && arguments.iter().any(|it| it.has(Traits::RUNS_CODE)) {
            outcome.runs_code = true;
            outcome.may_throw |= pure.is_none();
        }
        outcome
    }

    fn test(&self, name: &str, arguments: &[Value], aliases: &Aliases) -> Outcome {
        let classes = &self.classes;
        let equality = || match arguments {
            [a, b] if b.is_unknown() => (1, classes.split_by_equality(b, a, aliases)),
            [a, b] => (0, classes.split_by_equality(a, b, aliases)),
            _ => (
                0,
                Split::of(classes.all_equal(arguments, aliases), &arguments[0]),
            ),
        };
        let is_interned =
            |it: &Value| it.is_nil() || it.is_keyword() || matches!(it, Value::Channel(_));
        let (subject, split) = match (name, arguments) {
            ("=" | "not=", [_, ..]) => equality(),
            ("identical?", [a, b]) if is_interned(a) || is_interned(b) => equality(),
            ("instance?", [class, x]) if class.as_class().is_some() => {
                (1, classes.split_by_class(x, class.as_class().as_slice()))
            }
            ("nil?" | "some?", [x]) => (0, x.split_by_nil()),
            ("boolean", [x]) if x.types().iter().any(|it| classes.may_be_boolean_copy(it)) => {
                return Outcome::sure([Value::some_boolean()]);
            }
            ("boolean" | "not", [x]) => (0, x.split_by_truth()),
            ("true?" | "false?", [x]) => (
                0,
                classes.split_by_equality(x, &Value::Bool(name == "true?"), aliases),
            ),
            ("any?", [x]) => (0, Split::of(Some(true), x)),
            (_, [x]) if self.class_tests.contains_key(name) => {
                (0, classes.split_by_class(x, &self.class_tests[name]))
            }
            _ => return Outcome::risky(Value::some_boolean()),
        };
        let is_negated = matches!(name, "not=" | "some?" | "not");
        Outcome::tested(subject, if is_negated { split.negated() } else { split })
    }

    fn really_run(&self, name: &str, pure: &Pure, arguments: &[Value]) -> Option<Outcome> {
        let is_ready = |(index, argument)| meets(pure.need(index), argument);
        // peek and pop treat a list unlike other seqs, and a range may overflow on a huge count.
        let is_odd_count =
            |it: &Value| it.is_number() && it.as_int().is_none_or(|n| n.unsigned_abs() > 1 << 30);
        let counts = pure.needs.contains(&Need::Constant) && arguments.iter().any(is_odd_count);
        let asks_class =
            (counts || matches!(name, "peek" | "pop")) && arguments.iter().any(is_any_seq);
        // Subtracting the least long overflows if the compiler has boxed it, and may not otherwise.
        let asks_boxing = matches!(name, "-" | "unchecked-subtract")
            && arguments.iter().any(|it| it.as_int() == Some(i64::MIN));
        if pure.needs == [Need::Never]
            || asks_class
            || asks_boxing
            || !arguments.iter().enumerate().all(is_ready)
        {
            return None;
        }
        let run = |arguments: &[Value]| match exact::call(name, arguments) {
            Some(value) => Some(Outcome {
                ran: true,
                ..Outcome::sure([value])
            }),
            None => self.run_in_host(name, arguments),
        };
        if !arguments
            .iter()
            .filter_map(Value::as_collection)
            .any(|it| it.has_unknown_order())
        {
            return run(arguments);
        }
        let mut values = Vec::new();
        for list in in_each_order(pure, arguments)? {
            values.extend(run(&list).filter(|outcome| outcome.ran)?.values);
        }
        Some(Outcome {
            ran: true,
            ..Outcome::sure(values)
        })
    }

    /// Has Clojure run the function, with a token for each part of an argument that is not data.
    pub(super) fn run_in_host(&self, name: &str, arguments: &[Value]) -> Option<Outcome> {
        self.calls
            .get_or((name.to_owned(), arguments.to_vec()), |_| {
                let mut tokens = Tokens::default();
                let mut token = |value: &Value| {
                    Datum::tagged(
                        "token",
                        [Datum::Int(tokens.insert_full(value.clone()).0 as i64)],
                    )
                };
                let described =
                    Datum::list(arguments.iter().map(|it| describe_data(it, &mut token)));
                let answer = self.host.ask("call", [name.into(), described]);
                let sent = arguments.iter().map(|it| i64::from(it.weight()));
                let steps = STEPS_PER_HOST_CALL + STEPS_PER_PART_SENT * sent.sum::<i64>();
                self.unpaid_steps.set(self.unpaid_steps.get() + steps);
                if answer.some()?.at(0).text() == "threw" {
                    let throws = Some(Class(answer.at(1).object()));
                    // `compare` refuses two lists, unless they are one object, which is not known.
                    let may_be_identical = name == "compare" || name.starts_with("sort");
                    let is_sure = arguments.iter().all(Value::is_constant) && !may_be_identical;
                    return is_sure.then(|| Outcome {
                        throws,
                        ..Outcome::default()
                    });
                }
                let value = self.value_among(answer.at(1), &tokens);
                has_exact_keys(&value).then(|| Outcome {
                    ran: true,
                    ..Outcome::sure([value])
                })
            })
    }

    fn few_choices(&self, name: &str, arguments: &[Value]) -> Option<Outcome> {
        let (bound, class) = match (name, arguments) {
            ("rand-int", [bound]) => (bound, Class::INTEGER),
            ("mod", [x, bound]) if self.is_integer(x) => (bound, Class::LONG),
            _ => return None,
        };
        let bound = bound
            .as_int()
            .filter(|bound| (1..=MAX_CHOICES).contains(bound))?;
        Some(Outcome::sure(
            (0..bound).map(|number| Value::Int(number, class)),
        ))
    }

    fn is_integer(&self, value: &Value) -> bool {
        self.classes.is_surely(value, Class::FIXED_INTEGERS)
    }

    fn are_all(&self, values: &[Value], bases: &[Class]) -> bool {
        values
            .iter()
            .all(|value| self.classes.is_surely(value, bases))
    }

    fn arithmetic(&self, arguments: &[Value]) -> Value {
        let is_double = |value| self.classes.is_surely(value, &[Class::DOUBLE]);
        let primitives = [Class::FIXED_INTEGERS, &[Class::DOUBLE]].concat();
        if arguments.len() < 2 && !self.are_all(arguments, &[Class::NUMBER]) {
            // (+ nil) and (num nil) are nil.
            Value::some(&[Class::NUMBER, Class::NIL])
        } else if arguments.len() > 1 && self.are_all(arguments, Class::FIXED_INTEGERS) {
            Value::some(&[Class::LONG])
        } else if arguments.iter().any(is_double) && self.are_all(arguments, &primitives) {
            Value::some(&[Class::DOUBLE])
        } else {
            Value::some(&[Class::NUMBER])
        }
    }

    fn by_class(&self, name: &str, pure: &Pure, arguments: &[Value]) -> Outcome {
        let all = |bases| self.are_all(arguments, bases);
        let value = match pure.gives {
            Gives::Some(classes) => Value::some(classes),
            Gives::Nil => Value::Nil,
            Gives::Step => self.arithmetic(&[&[Value::long(1)], arguments].concat()),
            Gives::Promoted if all(Class::FIXED_INTEGERS) => Value::some(&[Class::NUMBER]),
            Gives::Magnitude if all(&[Class::LONG]) => Value::some(&[Class::LONG]),
            Gives::Arithmetic | Gives::Promoted | Gives::Magnitude => self.arithmetic(arguments),
            Gives::Extreme if arguments.len() < 2 => Value::anything(),
            Gives::Extreme if all(&[Class::NUMBER]) => join_all(arguments).forgotten(),
            Gives::Extreme => Value::some(&[Class::NUMBER]),
            Gives::SeqFrom(count) if arguments.len() < count => Value::some(&[Class::FUNCTION]),
            Gives::SeqFrom(_) => Value::some(&[Class::SEQ]),
            Gives::Anything => Value::anything(),
        };
        Outcome {
            may_throw: !self.cannot_throw(name, arguments),
            ..Outcome::sure([value]).losing(if pure.keeps_arguments { arguments } else { &[] })
        }
    }

    fn cannot_throw(&self, name: &str, arguments: &[Value]) -> bool {
        let are_numbers = || self.are_all(arguments, &[Class::LONG, Class::INTEGER, Class::DOUBLE]);
        match (name, arguments) {
            ("str" | "pr-str", _) => self.are_all(
                arguments,
                &[Class::NUMBER, Class::STRING, Class::KEYWORD, Class::BOOLEAN],
            ),
            ("<" | ">" | "<=" | ">=" | "==", [_, ..])
            | ("zero?" | "pos?" | "neg?", [_])
            | ("rand", [] | [_]) => are_numbers(),
            ("atom" | "volatile!" | "class" | "ex-message", [_]) | ("random-uuid", []) => true,
            _ => false,
        }
    }
}

fn is_any_seq(value: &Value) -> bool {
    matches!(value.shape(), Some(Shape::Seq | Shape::LazySeq))
}
