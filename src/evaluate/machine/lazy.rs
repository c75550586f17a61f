//! Lazy seqs. One with no effects is computed at once. One with effects stays a function, which a
//! model calls where the seq is walked whole.

use super::notes::Why;
use super::state::{Effect, State};
use super::{Machine, Purpose, Run};
use crate::evaluate::code::{Op, Operand};
use crate::evaluate::value::{Library, Shape, Value};

/// About how many equal lazy seqs with effects a process may hold.
const MAX_EQUAL: u8 = 12;

fn replace(value: &Value, pending: &Value, items: &Value) -> Value {
    match value {
        _ if value == pending => items.clone(),
        _ if value.holds(pending) => value.map_parts(|part| replace(part, pending, items)),
        _ => value.clone(),
    }
}

impl Machine<'_> {
    /// A lazy seq with no effects is computed at once. Two equal ones that have effects could not
    /// be told apart when one is realised, so the second is wrapped until it differs.
    pub(super) fn make_lazy(&mut self, state: State, thunk: &Value) {
        let lazy = Value::lazy(thunk.clone());
        if self.run.purpose == Purpose::Speculation || self.is_effect_free(&state, thunk) {
            self.call_helper(state, "realise", std::slice::from_ref(thunk));
        } else if state.holds_elsewhere(&lazy) && thunk.depth() < MAX_EQUAL {
            self.call_helper(state, "another-lazy", std::slice::from_ref(thunk));
        } else if state.holds_elsewhere(&lazy) {
            self.call_unfollowed(
                state,
                std::slice::from_ref(&lazy),
                lazy.forgotten(),
                Why::Lazy,
            );
        } else {
            self.give(state, lazy);
        }
    }

    /// True if calling the thunk always returns, having at most made channels.
    pub(super) fn is_effect_free(&mut self, state: &State, thunk: &Value) -> bool {
        let start = self.first_state(
            &self.helper("run"),
            std::slice::from_ref(thunk),
            state.site(),
        );
        let run = Run {
            purpose: Purpose::Speculation,
            is_hypothetical: true,
            ..Run::default()
        };
        let stops = self
            .perform(run, |machine| machine.proceed(start))
            .map(|run| run.stops);
        stops.is_some_and(|stops| {
            !stops.is_empty() && stops.iter().all(|stop| stop.effect == Effect::End)
        })
    }

    /// True if calling the function can neither touch a channel nor cut a traversal short.
    pub(super) fn is_inert(&mut self, function: &Value) -> bool {
        let world = self.world;
        let is_harmless = |it: &Value| {
            it.is_keyword()
                || it
                    .name_in(Library::Core)
                    .is_some_and(|name| world.is_pure(name))
        };
        let opened = self.open(function);
        let Value::Closure(closure) = opened.as_ref().unwrap_or(function) else {
            return is_harmless(function) || function.shape() == Some(Shape::Set);
        };
        closure.captured.iter().all(Value::is_plain)
            && !world.code.any_instruction(closure.group, |here| {
                match (&here.op, here.operands.first()) {
                    (Op::Call, Some(Operand::Constant(callee))) => !is_harmless(callee),
                    (Op::Call, Some(Operand::Var(var))) => !is_harmless(&self.value_of(var)),
                    (op, _) => matches!(op, Op::Call | Op::Interop(_) | Op::Throw { .. }),
                }
            })
    }

    /// Puts the items in place of a lazy seq, wherever the process holds it.
    pub(super) fn realised(&mut self, mut state: State, pending: &Value, items: &Value) {
        state.map_values(|value| replace(value, pending, items));
        self.give(state, items.clone());
    }
}
