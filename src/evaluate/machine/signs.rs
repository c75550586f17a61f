//! Looks through functions that are not run, for signs that they wait or throw.

use super::Machine;
use crate::evaluate::code::{Arity, Instruction, Member, MemberKind, Op, Operand, Throw};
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
    /// A `deref`, unless it evidently reads a var's atom, and the other methods that may wait.
    Weak,
}

impl Signs {
    fn names(self) -> &'static [&'static str] {
        match self {
            Self::Strong => &["acquire", "await", "promise"],
            Self::Weak => &[
                "acquireUninterruptibly",
                "deref",
                "future-get",
                "join",
                "lock",
                "lockInterruptibly",
            ],
        }
    }

    fn include(self, (library, name): (Library, &str)) -> bool {
        (library.is_async() && !PROMPT.contains(&name))
            || (library == Library::Core && self.names().contains(&name))
    }

    fn show_in(self, here: &Instruction) -> bool {
        let is_method = |name: &str| match self {
            Self::Strong => self.names().contains(&name),
            Self::Weak => here.is_java_wait() || here.may_get_future(),
        };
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

    /// Whether a function in these values has a `throw` that it does not catch.
    pub(super) fn shows_throw(&mut self, values: &[Value]) -> bool {
        let throws = |machine: &Self, function: &Value| match function {
            Value::Closure(closure) if !machine.world.code.group(closure.group).is_model => {
                let (code, mut found) = (&machine.world.code, false);
                code.each_instruction(closure.group, &mut |at, here| {
                    found |= matches!(here.op, Op::Throw(Throw::Written))
                        && !machine.is_caught(&code.arity(at.arity), at.pc as usize);
                });
                found
            }
            Value::Function(known) if function.name_in(Library::Model) == Some("loaded") => {
                let ask = |it| machine.world.ask("shows-throw", [Datum::Object(it)]);
                known.subject.is_some_and(|it| ask(it).is_truthy())
            }
            _ => false,
        };
        self.find_among(values, false, throws) != Some(false)
    }

    /// True if a clause around the throw at `pc` surely takes its exception.
    fn is_caught(&self, arity: &Arity, pc: usize) -> bool {
        let (code, thrown) = (&arity.code, thrown_class(&arity.code, pc));
        let handler = |pc: usize| code[pc].handler.map(|it| it as usize);
        std::iter::successors(handler(pc), |&it| handler(it)).any(|it| {
            matches!(&code[it].op, Op::Catch { clauses, .. }
                if clauses.iter().any(|clause| self.world.classes.extends(thrown, clause.0)))
        })
    }
}

/// The class of what the throw at `pc` is given, as far as the instruction before it shows that.
fn thrown_class(code: &[Instruction], pc: usize) -> Class {
    let thrown = code[pc].operands[0].register();
    let Some(maker) = code[..pc].last().filter(|it| it.result == thrown) else {
        return Class::THROWABLE;
    };
    match maker.op {
        Op::Interop(Member {
            kind: MemberKind::Constructor(class),
            ..
        }) => class,
        _ if maker.calls_core(&["ex-info"]) => Class::EXCEPTION_INFO,
        _ => Class::THROWABLE,
    }
}
