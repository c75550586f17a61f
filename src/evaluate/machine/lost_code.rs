//! Notices that an unknown function, or the method of an unknown object, may be the body's own.
//!
//! What comes from outside is taken to return. But a function or a record that the body has put in
//! an atom, or merged with unknown data, comes back as an unknown too, and its code may wait.

use super::Machine;
use super::notes::{Assumption, Flags, Why};
use super::state::{Site, State};
use crate::evaluate::code::{Instruction, Op, Operand};
use crate::evaluate::host::{Class, Datum, Handle};
use crate::evaluate::value::{Library, Traits, Value};

/// The functions of clojure.core that give a var which the code does not name.
pub(super) const VAR_FINDERS: &[&str] = &["find-var", "ns-resolve", "requiring-resolve", "resolve"];

/// A call that is taken to reach code from outside.
#[derive(PartialEq, Eq, Hash)]
pub struct OutsideCall {
    site: Site,
    is_main: bool,
    callee: Callee,
}

#[derive(PartialEq, Eq, Hash)]
pub(super) enum Callee {
    Function,
    /// An argument of unknown code, which may call it.
    Argument,
    /// The body of a delay, which a var may hold.
    Delay,
    /// A lost lazy seq of the body's own, which may throw.
    ThrowingSeq,
    /// A target and its method's Java name, with the protocol's function if it is called by one.
    Method(Value, String, Option<Handle>),
}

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

/// The function of clojure.core and the Java methods that are seldom used except to wait. Most
/// functions call `deref` or `join` somewhere, so those alone do not count.
const SIGNS_OF_WAITING: &[&str] = &["acquire", "await", "promise"];

/// The methods by which Java calls a function.
const CALLING_METHODS: &[&str] = &["applyTo", "call", "compare", "invoke", "run"];

fn is_wait((library, name): (Library, &str)) -> bool {
    (library.is_async() && !PROMPT.contains(&name))
        || (library == Library::Core && SIGNS_OF_WAITING.contains(&name))
}

fn names_wait(here: &Instruction) -> bool {
    matches!(&here.op, Op::Interop(member) if SIGNS_OF_WAITING.contains(&member.name.as_str()))
        || (here.operands.iter().filter_map(Operand::function_name)).any(is_wait)
}

impl Machine<'_> {
    pub(super) fn note_outside_call(&mut self, state: &State, callee: Callee) {
        if !self.run.is_hypothetical {
            self.notes.outside_calls.insert(OutsideCall {
                site: state.site(),
                is_main: state.is_main,
                callee,
            });
        }
    }

    /// Notes that unknown code has been given these values.
    pub(super) fn note_arguments(&mut self, state: &State, values: &[Value]) {
        let classes = &self.world.classes;
        if (values.iter()).any(|it| it.is_unknown() && classes.may_be(it, Class::FUNCTION)) {
            self.note_outside_call(state, Callee::Argument);
        }
    }

    /// Any process may walk a lazy seq that has become unknown, and no call shows where.
    pub(super) fn note_lost_seqs(&mut self, state: &State, values: &[Value]) {
        let mut seqs = values.iter().filter(|it| it.has(Traits::LAZY));
        if seqs.any(|it| !Self::shows_escape(it) && self.shows_wait(std::slice::from_ref(it))) {
            self.assume(state, Assumption::UnfollowedCode);
            self.notes.flags |= Flags::CHILD_WAITS_UNSEEN;
        }
    }

    /// A process that walks a lost lazy seq may die of its exception, and leave others waiting. A
    /// session would fail then, which no proof rules out.
    pub(super) fn note_lost_throws(&mut self, state: &State, values: &[Value], why: Why) {
        if self.notes.flags.contains(Flags::KEPT_THROWING_SEQ)
            && !self.premises.is_session
            && (why == Why::Lazy || values.iter().any(|it| it.has(Traits::LAZY)))
        {
            self.note_outside_call(state, Callee::ThrowingSeq);
        }
    }

    /// Notes that a session's process, other than its body, may run these values' functions unseen.
    pub(super) fn note_hidden_waits(&mut self, values: &[Value]) {
        if self.premises.is_session && self.shows_wait(values) {
            self.notes.flags |= Flags::CHILD_WAITS_UNSEEN;
        }
    }

    fn object_shows_wait(&self, object: Handle) -> bool {
        let prompt = Datum::list(PROMPT.iter().copied());
        let signs = Datum::list(SIGNS_OF_WAITING.iter().copied());
        let question = [Datum::Object(object), prompt, signs];
        self.world.ask("shows-wait", question).is_truthy()
    }

    /// Whether the functions in these values show a sign of waiting. `may_wait` is true of far
    /// more, since it counts every `deref` and every dispatch.
    fn shows_wait(&mut self, values: &[Value]) -> bool {
        let uses = |machine: &Self, function: &Value| match function {
            Value::Closure(closure) => {
                (machine.world.code).any_instruction(closure.group, names_wait)
            }
            Value::Function(known) => match function.name_in(Library::Model) {
                Some("loaded" | "multimethod" | "protocol-method") => {
                    (known.subject).is_none_or(|it| machine.object_shows_wait(it))
                }
                name => is_wait((known.library, &known.name)) || name == Some("unfollowed"),
            },
            _ => false,
        };
        self.find_among(values, false, uses) != Some(false)
    }

    /// Whether a method shows a sign of waiting for an object whose class the analysis has met, or
    /// for one that its protocol is extended to.
    fn method_shows_wait(&self, target: &Value, name: &str, function: Option<Handle>) -> bool {
        let has_method = |class: &Class| {
            let own = self.world.ask("own-methods", [Datum::Object(class.0)]);
            own.items().iter().any(|it| it.text() == name)
                && self.world.classes.may_be(target, *class)
        };
        let met = self.world.classes.suspects.classes_met().into_iter();
        let mut owners = met.filter(has_method).map(|it| it.0).chain(function);
        owners.any(|it| self.object_shows_wait(it))
    }

    pub(super) fn may_be_delay(&self, value: &Value) -> bool {
        value.is_unknown() && self.world.classes.may_be(value, Class::DELAY)
    }

    /// Whether a var that was read holds a delay which has yet to run, and may wait.
    fn has_waiting_delay(&self) -> bool {
        (self.notes.vars.values())
            .any(|it| self.may_be_delay(&it.value) && self.object_shows_wait(it.witness))
    }

    /// Adds an assumption for each outside call that may reach code which waits. One process may
    /// lose that code after another has made the call, so this comes once all are evaluated.
    pub fn review_outside_calls(&mut self) {
        let calls = std::mem::take(&mut self.notes.outside_calls);
        if calls.is_empty() {
            return;
        }
        let blurred: Vec<Value> = self.notes.blurred.iter().cloned().collect();
        let has_lost_wait = self.shows_wait(&blurred);
        let roots = (self.notes.named_vars.iter()).filter_map(|var| self.world.var(var));
        let roots: Vec<Value> = roots.map(|root| root.value).collect();
        let may_call_var = self.notes.flags.contains(Flags::FINDS_VARS) || self.shows_wait(&roots);
        for call in calls {
            if !call.is_main
                && matches!(call.callee, Callee::Function | Callee::Method(.., Some(_)))
            {
                self.notes.flags |= Flags::CHILD_CALLS_OUTSIDE;
            }
            let is_unsafe = match &call.callee {
                Callee::Function => has_lost_wait || may_call_var,
                Callee::Argument => has_lost_wait,
                Callee::ThrowingSeq => !self.notes.spawns.is_empty(),
                Callee::Delay => self.has_waiting_delay(),
                Callee::Method(target, name, function) => {
                    let calls_function = CALLING_METHODS.contains(&name.as_str())
                        && self.world.classes.may_be(target, Class::FUNCTION);
                    (has_lost_wait && (calls_function || self.notes.reified.contains(name)))
                        || self.method_shows_wait(target, name, *function)
                }
            };
            if is_unsafe {
                self.notes.flags |= Flags::CALLS_LOST_CODE;
                self.assume_at(call.site, call.is_main, Assumption::UnfollowedCode);
            }
        }
    }
}
