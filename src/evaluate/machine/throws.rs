//! Exceptions: those that are sure, and those that a call is only assumed to throw.

use rustc_hash::FxHashSet;

use super::callers::Callers;
use super::notes::{Flags, Why};
use super::state::{Effect, Frame, State};
use super::{Machine, Purpose};
use crate::evaluate::code::{Handlers, Op};
use crate::evaluate::host::Class;
use crate::evaluate::value::{Assumed, Unknown, Value};

impl Machine<'_> {
    /// The current instruction surely throws an instance of `class`.
    pub(super) fn throw_surely(&mut self, state: State, class: Class) {
        if !self.run.is_hypothetical && !self.handlers(&state).contains(Handlers::CATCH) {
            self.notes.throws.insert((state.site(), class));
        }
        self.raise(state, &Value::some(&[class]));
    }

    /// Within a `try`, the current instruction may throw an instance of `class`.
    pub(super) fn may_throw(&mut self, state: &State, class: Class) {
        if self.run.is_hypothetical {
            self.notes.flags |= Flags::LAZY_THROWS;
        }
        self.assume_throw(state, class);
    }

    /// The same, where the exception would be that of a lazy seq which was made earlier.
    pub(super) fn assume_throw(&mut self, state: &State, class: Class) {
        if !self.handlers(state).is_empty() && !self.premises.no_assumed_throws {
            self.notes.flags |= Flags::ASSUMED_THROWS;
            let thrown = Unknown {
                assumed: Some(Assumed::Thrown),
                ..self.world.classes.instance(class)
            };
            let mut state = state.clone();
            state.choice_free.clear();
            self.raise(state, &thrown.into());
        }
    }

    /// Runs a `Throw`.
    pub(super) fn throw_value(&mut self, state: State, thrown: &Value, after_finally: bool) {
        match thrown.as_unknown() {
            _ if !self.world.classes.is_surely(thrown, &[Class::THROWABLE]) => {
                self.throw_surely(state, Class::THROWABLE);
            }
            Some(unknown) if after_finally && unknown.assumed.is_some() => {
                self.raise(
                    state,
                    &Unknown {
                        assumed: Some(Assumed::CleanedUp),
                        ..unknown.clone()
                    }
                    .into(),
                );
            }
            _ => self.raise(state, thrown),
        }
    }

    pub(super) fn raise(&mut self, state: State, thrown: &Value) {
        self.unwind(state, thrown, &mut FxHashSet::default());
    }

    /// `passed` has the frames that the exception has left, since a repeated one can come again.
    fn unwind(&mut self, state: State, thrown: &Value, passed: &mut FxHashSet<(Callers, Frame)>) {
        self.fuel -= 1;
        if state.instruction().handler.is_some() {
            return self.catch(&state, thrown);
        }
        let may_repeat = state
            .callers
            .split()
            .is_some_and(|(caller, _)| caller.is_repeated());
        if may_repeat && !passed.insert((state.callers.clone(), state.top.clone())) {
            return;
        }
        let resume = &mut |machine: &mut Self, caller| machine.unwind(caller, thrown, passed);
        if let Some(state) = self.leave_frame(state, resume) {
            self.uncaught(state, thrown);
        }
    }

    fn catch(&mut self, state: &State, thrown: &Value) {
        let handler = state
            .instruction()
            .handler
            .map(|pc| &state.top.arity.code[pc as usize]);
        let Some((
            Op::Catch {
                clauses,
                otherwise,
                reports,
                ..
            },
            Some(register),
        )) = handler.map(|it| (&it.op, it.result))
        else {
            unreachable!("a handler is a Catch")
        };
        // With no protocol there is nothing to prove, and `is` would report such a throw itself.
        if *reports
            && !self.premises.is_session
            && thrown.as_unknown().is_some_and(|it| it.assumed.is_some())
        {
            return;
        }
        let mut rest = Some(thrown.clone());
        for &(class, pc) in clauses.iter().chain([&(Class::OBJECT, *otherwise)]) {
            let Some(thrown) = &rest else { break };
            let split = self.world.classes.split_by_class(thrown, &[class]);
            if let Some(caught) = split.yes {
                let mut state = state.clone();
                state.top.set(register, caught);
                (state.top.pc, state.is_warned) = (pc, false);
                self.queue(state);
            }
            rest = split.no;
        }
    }

    /// An exception that was only assumed makes no finding, so its path just ends.
    fn uncaught(&mut self, mut state: State, thrown: &Value) {
        let assumed = thrown.as_unknown().and_then(|unknown| unknown.assumed);
        match (self.run.purpose, assumed) {
            (Purpose::Summary, _) => _ = self.run.summary.thrown.insert(thrown.clone()),
            (_, Some(Assumed::Thrown)) => {}
            (Purpose::Process, None) if !self.premises.is_session => {
                let why = if state.is_main {
                    Why::Returned
                } else {
                    Why::Interop
                };
                self.lose(&mut state, std::slice::from_ref(thrown), why);
                self.finish(state, Value::Nil);
            }
            _ => self.stop(state, Effect::Failing),
        }
    }
}
