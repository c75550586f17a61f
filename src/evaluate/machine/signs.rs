//! Looks through functions that are not run, for signs that they wait or throw.

use super::Machine;
use crate::evaluate::code::{Handlers, Instruction, Member, MemberKind, Op, Operand};
use crate::evaluate::host::{Class, Datum, Handle};
use crate::evaluate::value::{Closure, Library, Value};

/// The usual functions of core.async that return at once.
const PROMPT: &[&str] = &[
    "chan",
    "close!",
    "offer!",
    "poll!",
    "promise-chan",
    "put!",
    "timeout",
];

/// What counts as a sign of waiting, besides the other functions of core.async.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Signs {
    /// The function of clojure.core and the Java methods that are seldom used except to wait.
    Strong,
    /// A `deref`, unless it evidently reads a var's atom. It seldom waits, but it may.
    Weak,
}

impl Signs {
    fn names(self) -> &'static [&'static str] {
        match self {
            Self::Strong => &["acquire", "await", "promise"],
            Self::Weak => &["deref"],
        }
    }

    fn include(self, (library, name): (Library, &str)) -> bool {
        (library.is_async() && !PROMPT.contains(&name))
            || (library == Library::Core && self.names().contains(&name))
    }

    fn show_in(self, here: &Instruction) -> bool {
        // The method `deref` is what `vswap!` calls.
        let is_method = |name: &str| self == Self::Strong && self.names().contains(&name);
        matches!(&here.op, Op::Interop(member) if is_method(&member.name))
            || (here.operands.iter().filter_map(Operand::function_name)).any(|it| self.include(it))
    }
}

impl Machine<'_> {
    /// Whether the functions in these values show a sign of waiting. `may_wait` is true of far
    /// more, since it counts every `put!` and every dispatch.
    pub(super) fn shows_wait(&mut self, values: &[Value], signs: Signs) -> bool {
        let uses = |machine: &Self, function: &Value| match function {
            Value::Closure(closure) => machine.closure_shows_wait(closure, signs),
            Value::Function(known) => match function.name_in(Library::Model) {
                Some("loaded" | "multimethod" | "protocol-method") => {
                    (known.subject).is_none_or(|it| machine.object_shows_wait(it, signs))
                }
                Some("unfollowed") => true,
                // A `deref` that a closure only names has been judged there.
                _ if signs == Signs::Weak && !values.contains(function) => false,
                _ => signs.include((known.library, &known.name)),
            },
            _ => false,
        };
        self.find_among(values, false, uses) != Some(false)
    }

    fn closure_shows_wait(&self, closure: &Closure, signs: Signs) -> bool {
        let code = &self.world.code;
        // The models of transducers read volatiles of their own.
        if signs == Signs::Weak && code.group(closure.group).is_model {
            return false;
        }
        let mut place = None;
        code.any_instruction(closure.group, |here| {
            let reads_place = matches!(&here.operands[..], [callee, Operand::Register(it)]
                if place == Some(*it) && callee.function_name() == Some((Library::Core, "deref")));
            place = here.result.filter(|_| self.loads_place(here));
            !reads_place && signs.show_in(here)
        })
    }

    /// True if it reads a var that holds an atom or the like.
    fn loads_place(&self, here: &Instruction) -> bool {
        let (Op::Move, [Operand::Var(var)]) = (&here.op, &here.operands[..]) else {
            return false;
        };
        let places = [Class::REF, Class::VOLATILE];
        (self.world.var(var)).is_some_and(|it| self.world.classes.is_surely(&it.value, &places))
    }

    pub(super) fn object_shows_wait(&self, object: Handle, signs: Signs) -> bool {
        let [prompt, names] = [PROMPT, signs.names()].map(|it| Datum::list(it.iter().copied()));
        let question = [Datum::Object(object), prompt, names];
        self.world.ask("shows-wait", question).is_truthy()
    }

    /// Whether a function in these values makes an exception and throws.
    pub(super) fn shows_throw(&mut self, values: &[Value]) -> bool {
        let throws = |machine: &Self, function: &Value| match function {
            Value::Closure(closure) => {
                let code = &machine.world.code;
                let is_throw = |here: &Instruction| matches!(here.op, Op::Throw { .. });
                !code.group(closure.group).is_model
                    && code.any_instruction(closure.group, is_throw)
                    && code.any_instruction(closure.group, |here| machine.makes_exception(here))
            }
            Value::Function(known) if function.name_in(Library::Model) == Some("loaded") => {
                let ask = |it| machine.world.ask("shows-throw", [Datum::Object(it)]);
                known.subject.is_some_and(|it| ask(it).is_truthy())
            }
            _ => false,
        };
        self.find_among(values, false, throws) != Some(false)
    }

    /// Inside a `catch`'s `try`, the function is taken to deal with its own exception.
    fn makes_exception(&self, here: &Instruction) -> bool {
        let is_exception = match here.op {
            Op::Interop(Member {
                kind: MemberKind::Constructor(class),
                ..
            }) => {
                // That of a `case` with no default is for what its author holds impossible.
                let is_no_match = class == Class::ILLEGAL_ARGUMENT && here.operands.is_empty();
                !is_no_match && self.world.classes.extends(class, Class::THROWABLE)
            }
            _ => (here.operands.iter().filter_map(Operand::function_name))
                .any(|it| it == (Library::Core, "ex-info")),
        };
        is_exception && !here.handlers.contains(Handlers::CATCH)
    }
}
