//! Looks through functions that are not run, for signs that they wait or throw.

use super::Machine;
use crate::evaluate::code::{Arity, Instruction, Member, MemberKind, Op, Operand, Throw};
use crate::evaluate::host::{Class, Datum, Handle};
use crate::evaluate::library::VarRoot;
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

/// What to look for. Any other function of core.async is a sign of waiting too.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Signs {
    /// The function of clojure.core and the Java methods that are seldom used except to wait.
    Strong,
    /// A `deref`, unless it evidently reads a var's atom, and the other methods that may wait.
    Weak,
    /// A `throw` that the function does not catch on the spot.
    Throwing,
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
            Self::Throwing => &["throw"],
        }
    }

    fn include(self, (library, name): (Library, &str)) -> bool {
        (self != Self::Throwing && library.is_async() && !PROMPT.contains(&name))
            || (library == Library::Core && self.names().contains(&name))
    }

    fn show_in(self, here: &Instruction) -> bool {
        let is_method = |name: &str| match self {
            Self::Weak => here.is_java_wait() || here.may_get_future(),
            _ => self.names().contains(&name),
        };
        matches!(&here.op, Op::Interop(member) if is_method(&member.name))
            || (here.operands.iter().filter_map(Operand::function_name)).any(|it| self.include(it))
    }
}

impl Machine<'_> {
    /// Whether the functions in these values show one of the signs. `may_wait` is true of far more,
    /// since it counts every `put!` and every dispatch.
    pub(super) fn shows_sign(&mut self, values: &[Value], signs: Signs) -> bool {
        let uses = |machine: &Self, function: &Value| match function {
            Value::Closure(closure) => machine.closure_shows(closure, signs),
            Value::Function(known) => match function.name_in(Library::Model) {
                Some("loaded" | "multimethod" | "protocol-method") => {
                    (known.subject).is_none_or(|it| machine.object_shows(it, signs))
                }
                Some("unfollowed") => signs != Signs::Throwing,
                // A `deref` that a closure only names has been judged there.
                _ if signs == Signs::Weak && !values.contains(function) => false,
                _ => signs.include((known.library, &known.name)),
            },
            _ => false,
        };
        self.find_among(values, false, uses) != Some(false)
    }

    fn closure_shows(&self, closure: &Closure, signs: Signs) -> bool {
        let code = &self.world.code;
        // The models read volatiles of their own, and throw only on bad arguments.
        if signs != Signs::Strong && code.group(closure.group).is_model {
            return false;
        }
        if signs == Signs::Throwing {
            return self.closure_shows_throw(closure);
        }
        let mut place = None;
        code.any_instruction(closure.group, |here| {
            let reads_place = matches!(&here.operands[..], [callee, Operand::Register(it)]
                if place == Some(*it) && callee.function_name() == Some((Library::Core, "deref")));
            let root = self.var_loaded_by(here);
            let is_one_of = |classes| {
                (root.as_ref()).is_some_and(|it| self.world.classes.is_surely(&it.value, classes))
            };
            place =
                (here.result).filter(|_| is_one_of(&[Class::REF, Class::VOLATILE, Class::DELAY]));
            let has_waiting_delay = is_one_of(&[Class::DELAY])
                && root.is_some_and(|it| self.object_shows(it.witness, signs));
            has_waiting_delay || (!reads_place && signs.show_in(here))
        })
    }

    fn var_loaded_by(&self, here: &Instruction) -> Option<VarRoot> {
        match (&here.op, &here.operands[..]) {
            (Op::Move, [Operand::Var(var)]) => self.world.var(var),
            _ => None,
        }
    }

    pub(super) fn object_shows(&self, object: Handle, signs: Signs) -> bool {
        let list = |names: &[&str]| Datum::list(names.iter().copied());
        let prompt = (signs != Signs::Throwing).then(|| list(PROMPT));
        let question = [
            Datum::Object(object),
            prompt.unwrap_or_default(),
            list(signs.names()),
        ];
        self.world.ask("shows-sign", question).is_truthy()
    }

    fn closure_shows_throw(&self, closure: &Closure) -> bool {
        let (code, mut found) = (&self.world.code, false);
        code.each_instruction(closure.group, &mut |at, here| {
            found |= matches!(here.op, Op::Throw(Throw::Written))
                && !self.is_caught(&code.arity(at.arity), at.pc as usize);
        });
        found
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
