//! Calls a function that was loaded as plain Clojure.
//!
//! The host has to compile its source again to be sure of it, so that is asked for only when the
//! function is called, and only if it matters.

use super::calls::Arguments;
use super::dispatch::CHANGERS;
use super::notes::Flags;
use super::state::State;
use super::{Following, Machine};
use crate::evaluate::code::{WAITING_FUNCTIONS, WAITING_METHODS};
use crate::evaluate::host::{Datum, Handle};
use crate::evaluate::value::{Function, Library, Value};

/// The most functions that one attempt follows for the sake of data alone.
const MAX_OPENED: usize = 48;

/// The functions of clojure.core, and the method that `def` compiles to, which set a var.
const SETTERS: &[&str] = &["alter-var-root", "intern", "bindRoot"];

fn subject(value: &Value) -> Option<Handle> {
    match value {
        Value::Function(known) if value.name_in(Library::Model) == Some("loaded") => known.subject,
        _ => None,
    }
}

impl Machine<'_> {
    /// The closure that a loaded function is, if its source is known.
    pub(super) fn open(&self, function: &Value) -> Option<Value> {
        let subject = subject(function).filter(|_| self.premises.following != Following::None)?;
        let closure = self.world.closures.get_or(subject, |&subject| {
            let code = self.world.ask("code", [Datum::Object(subject)]);
            code.some().map(|code| self.world.value(code))
        })?;
        Some(self.world.classes.as_held(&closure))
    }

    /// True for a loaded function that may use a channel or wait.
    pub(super) fn is_waiting_code(&self, function: &Value) -> bool {
        let names = || {
            // A var whose changes are followed may have been given a function that waits.
            let vars = (self.premises.assigned.iter())
                .filter(|_| self.premises.follows_vars)
                .map(|var| Datum::Text(format!("{}/{}", var.namespace, var.name)));
            let fixed = WAITING_METHODS.iter().chain(WAITING_FUNCTIONS);
            let fixed = fixed.chain(&["future-get"]);
            Datum::list(fixed.map(|&name| name.into()).chain(vars))
        };
        let ask =
            |&it: &Handle| (self.world.ask("may-reach", [Datum::Object(it), names()])).is_truthy();
        subject(function).is_some_and(|it| self.waiting_code.get_or(it, ask))
    }

    /// True for a loaded function that may set a var or change dispatch, on which a proof may rest.
    /// Any other may be skipped, so the suspects that it could give back are noted here.
    fn is_changing_code(&self, function: &Value) -> bool {
        let names = || Datum::list(SETTERS.iter().chain(CHANGERS).copied());
        let ask = |&it: &Handle| {
            let survey = self.world.ask("survey", [Datum::Object(it), names()]);
            survey.some().inspect(|it| self.note_survey(it)).is_none()
        };
        subject(function).is_some_and(|it| self.changing_code.get_or(it, ask))
    }

    pub(super) fn call_loaded(
        &mut self,
        state: State,
        known: &Function,
        arguments: &[Value],
        source: Arguments,
    ) {
        let function = Value::function_of(known.library, &known.name, known.subject);
        if arguments.iter().all(Value::is_plain)
            && !self.is_waiting_code(&function)
            && !self.is_changing_code(&function)
        {
            let has_room = self.opened.len() < MAX_OPENED || self.opened.contains(&function);
            if self.premises.following != Following::All || !has_room {
                self.notes.flags |= Flags::SKIPPED_CODE;
                return self.call_unknown(state, &function, arguments);
            }
            self.opened.insert(function.clone());
        }
        match self.open(&function) {
            Some(closure) => self.invoke(state, &closure, arguments, source),
            None => self.call_unknown(state, &function, arguments),
        }
    }
}
