//! Calls an abstract value: a closure, a collection, a `k`, or a function with a rule or a model.
//! Anything else is unknown code.

use std::rc::Rc;

use super::callers::Caller;
use super::notes::{Flags, Place, Why};
use super::state::{Effect, Frame, Site, State};
use super::summary::Verdict;
use super::{Machine, Purpose};
use crate::evaluate::code::Arity;
use crate::evaluate::host::Class;
use crate::evaluate::library::Outcome;
use crate::evaluate::value::{ChannelKind, Closure, Function, Library, Shape, Traits, Value};

/// How deep a model may call itself before its callers are folded.
const MODEL_DEPTH: usize = 64;

/// Where the arguments of a call come from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Arguments {
    /// They are the instruction's own, so a test can refine their registers.
    Operands,
    Computed,
    /// `apply` took them from a lazy seq.
    Lazy,
}

fn is_too_deep(state: &State, arity: &Rc<Arity>, limit: usize) -> bool {
    let mut same = state
        .callers
        .iter()
        .filter(|it| it.frames().iter().any(|frame| frame.arity == *arity));
    same.by_ref().take(limit - 1).any(Caller::is_repeated) || same.next().is_some()
}

impl Machine<'_> {
    pub(super) fn helper(&self, name: &str) -> Value {
        self.world
            .model(Library::Model, name)
            .unwrap_or_else(|| panic!("There is no model m/{name}."))
    }

    pub(super) fn call_helper(&mut self, state: State, name: &str, arguments: &[Value]) {
        self.invoke(state, &self.helper(name), arguments, Arguments::Computed);
    }

    pub(super) fn call_unknown(&mut self, state: State, function: &Value, arguments: &[Value]) {
        self.note_throwing_arguments(&state, arguments);
        let values = [std::slice::from_ref(function), arguments].concat();
        self.call_unfollowed(state, &values, Value::anything(), Why::UnknownCode);
    }

    /// True if a report would list the value's escape. It lists none for the cell of an atom.
    pub(super) fn shows_escape(value: &Value) -> bool {
        let mut shows = false;
        value.visit(Traits::CHANNEL, &mut |part| match part {
            Value::Channel(channel) => shows |= channel.kind != ChannelKind::Cell,
            Value::Session(_) => shows = true,
            _ => {}
        });
        shows
    }

    /// True if a function among these values may wait, and no escape of a channel would say so.
    pub(super) fn may_wait_unseen(&mut self, values: &[Value]) -> bool {
        !values.iter().any(Self::shows_escape) && self.may_wait(values)
    }

    /// Calls a function for the current instruction.
    pub(super) fn invoke(
        &mut self,
        state: State,
        function: &Value,
        arguments: &[Value],
        source: Arguments,
    ) {
        let is_name = matches!(
            function.scalar_class(),
            Some(Class::KEYWORD | Class::SYMBOL)
        );
        let mut look_up = |state, collection: &Value, rest: &[Value]| {
            let arguments = [std::slice::from_ref(collection), rest].concat();
            self.call_pure(state, "get", &arguments, Arguments::Computed);
        };
        match (function, function.shape(), arguments) {
            (Value::Closure(closure), ..) => {
                self.call_closure(state, function, closure, arguments, source)
            }
            (Value::Function(known), ..) => self.call_known(state, known, arguments, source),
            (Value::Session(protocol), ..) => self.session_channel(state, *protocol, arguments),
            (_, _, [map, default @ ..]) if is_name && default.len() <= 1 => {
                look_up(
                    state,
                    map,
                    &[std::slice::from_ref(function), default].concat(),
                );
            }
            (_, Some(Shape::Set), [_])
            | (_, Some(Shape::ArrayMap | Shape::HashMap), [_] | [_, _]) => {
                look_up(state, function, arguments);
            }
            (_, Some(shape), [index]) if shape.is_vector() => {
                self.call_vector(state, function, index)
            }
            (Value::Nil, ..) => self.throw_surely(state, Class::NULL_POINTER),
            _ if function.has_known_form()
                && !self.world.classes.may_be(function, Class::CALLABLE) =>
            {
                self.throw_surely(state, Class::CLASS_CAST);
            }
            _ => self.call_object(state, function, arguments),
        }
    }

    /// Unlike `nth`, a vector refuses an index that is not an integer.
    fn call_vector(&mut self, state: State, vector: &Value, index: &Value) {
        let integers = [
            Class::LONG,
            Class::INTEGER,
            Class::BIG_INT,
            Class::BIG_INTEGER,
        ];
        match self.world.classes.split_by_class(index, &integers).answer() {
            Some(false) if index.is_constant() => {
                return self.throw_surely(state, Class::ILLEGAL_ARGUMENT);
            }
            _ if matches!(index, Value::Int(_, Class::SHORT | Class::BYTE)) => {
                self.may_throw(&state, Class::ILLEGAL_ARGUMENT);
            }
            _ => {}
        }
        self.call_pure(
            state,
            "nth",
            &[vector.clone(), index.clone()],
            Arguments::Computed,
        );
    }

    fn call_closure(
        &mut self,
        mut state: State,
        function: &Value,
        closure: &Closure,
        arguments: &[Value],
        source: Arguments,
    ) {
        let group = self.world.code.group(closure.group);
        let Some(arity) = group.arity_for(closure.index, arguments.len()) else {
            return match group.is_model {
                true => self.call_unknown(state, function, arguments),
                false => self.throw_surely(state, Class::ARITY_EXCEPTION),
            };
        };
        if arity.has_rest && self.is_too_heavy(&Value::vector(arguments.to_vec())) {
            return self.call_unknown(state, function, arguments);
        }
        let lazy_rest = arity.has_rest && source == Arguments::Lazy;
        if group.is_model {
            let is_deep =
                state.callers.depth() > MODEL_DEPTH && is_too_deep(&state, arity, MODEL_DEPTH);
            let callee = Frame::new(&group, arity, function, arguments, state.site(), lazy_rest);
            return self.push_frame(state, callee, is_deep);
        }
        let is_on_data = closure
            .captured
            .iter()
            .chain(arguments)
            .all(Value::is_plain);
        let unit = self.world.code.unit(group.unit);
        self.notes.followed.extend(unit.plain.clone());
        self.note_assignments(function);
        let is_deep = is_too_deep(&state, arity, self.depth_limit(function, arguments));
        if is_deep && is_on_data && self.run.purpose != Purpose::Speculation {
            self.notes.flags |= Flags::WIDENED;
            return self.call_unknown(state, function, arguments);
        }
        let mut arguments = arguments.to_vec();
        if group.is_named {
            let (place, all) = (Place::Arguments(arity.id), Value::vector(arguments.clone()));
            let limit = self.call_limit(&state, arity);
            if is_deep || self.notes.is_varied(place, &all, limit) {
                self.widening(&mut state, |widening, _| {
                    arguments
                        .iter_mut()
                        .for_each(|value| *value = widening.clip(value, 0));
                });
            }
            if !lazy_rest {
                match self.summarise(&mut state, function, arity, &arguments) {
                    Verdict::Known(summary) => return self.apply_summary(state, &summary),
                    Verdict::TooCostly
                        if !self.is_worth_inlining(arity, &[function.clone(), all]) =>
                    {
                        self.notes.flags |= Flags::WIDENED | Flags::CUT_SHORT;
                        return self.call_unknown(state, function, &arguments);
                    }
                    Verdict::TooCostly | Verdict::HasEffects => {}
                }
            }
        }
        let context = Site {
            origin: None,
            ..state.site()
        };
        self.push_frame(
            state,
            Frame::new(&group, arity, function, &arguments, context, lazy_rest),
            is_deep,
        );
    }

    fn push_frame(&mut self, mut state: State, mut callee: Frame, is_deep: bool) {
        let mut recursive = is_deep.then(|| callee.arity.id);
        let (is_tail, callers_before) = (state.instruction().is_tail, state.callers.clone());
        if is_tail && self.premises.counts {
            self.names.note_tail_call(&mut callee, &state.top);
        }
        if !is_tail {
            let caller = state.top.suspended();
            // Recursion through a model, or by a tail call, shows only as a caller that is there
            // again.
            let equal = state
                .callers
                .frames()
                .filter(|frame| **frame == caller)
                .count();
            // A model that holds nothing is also there again for each stage of a lazy seq.
            let is_empty_model = caller.arity.is_model && caller.registers.is_empty();
            if !is_deep && !is_empty_model && equal >= self.limits.repeats {
                recursive = Some(caller.arity.id);
            }
            state.callers = state.callers.push(Caller::One(caller));
        }
        if let Some(arity) = recursive {
            self.notes.flags |= Flags::WIDENED;
            if self.run.purpose == Purpose::Speculation {
                return self.stop(state, Effect::Failing);
            }
            self.fold_recursion(&mut state, arity);
            // The stack may overflow.
            let mut before = state.clone();
            before.callers = callers_before;
            self.may_throw(&before, Class::THROWABLE);
        }
        state.top = callee;
        if is_tail || recursive.is_some() {
            self.queue(state)
        } else {
            self.proceed(state)
        }
    }

    /// Turns the callers, from the first one in `arity` on, into one that repeats. That has every
    /// frame ever folded at this place, since each subset would be a state of its own.
    fn fold_recursion(&mut self, state: &mut State, arity: u32) {
        let callers = state.callers.clone();
        let levels = callers
            .levels()
            .filter(|(it, _)| it.frames().iter().any(|frame| frame.arity.id == arity));
        let outer = levels.last().map_or(&callers, |(_, below)| below);
        let place = (arity, outer.clone(), state.result.clone());
        let known = self.notes.folded.remove(&place).unwrap_or_default();
        let before = known.split().map_or(&[][..], |(it, _)| it.frames());
        let mut added = Vec::new();
        let inner: Vec<_> = callers
            .iter()
            .take(callers.depth() - outer.depth())
            .collect();
        self.widening(state, |widening, _| {
            for frame in inner.into_iter().rev().flat_map(Caller::frames) {
                let frame = frame
                    .clone()
                    .map_values(|value| widening.clip(&value.frozen(), 0));
                if !before.contains(&frame) && !added.contains(&frame) {
                    added.push(frame);
                }
            }
        });
        self.fuel -= (before.len() + added.len()) as i64;
        // States that share one stack are compared without walking its frames.
        state.callers = match added.is_empty() && !before.is_empty() {
            true => known,
            false => (outer.clone()).push(Caller::Repeated([before, &added].concat())),
        };
        self.notes.folded.insert(place, state.callers.clone());
    }

    fn call_known(
        &mut self,
        state: State,
        function: &Function,
        arguments: &[Value],
        source: Arguments,
    ) {
        let name = function.name.as_str();
        match function.library {
            Library::Core => self.call_core(state, name, arguments, source),
            Library::CoreAsync | Library::EntenteAsync => {
                self.call_async(state, function, arguments)
            }
            Library::Model if name == "loaded" => {
                self.call_loaded(state, function, arguments, source)
            }
            Library::Model => self.call_model_helper(state, function, arguments),
            Library::Strings
                if arguments.first() == Some(&Value::Nil) && !matches!(name, "blank?" | "join") =>
            {
                self.throw_surely(state, Class::THROWABLE);
            }
            Library::Strings
                if matches!(name, "escape" | "replace" | "replace-first")
                    && (arguments.last())
                        .is_some_and(|it| self.world.classes.may_be(it, Class::FUNCTION)) =>
            {
                self.note_throwing_arguments(&state, arguments);
                let result = self.string_result(name, arguments);
                self.call_unfollowed(state, arguments, result, Why::UnknownCode);
            }
            Library::Strings => {
                let outcome = Outcome {
                    runs_code: arguments
                        .iter()
                        .any(|argument| argument.has(Traits::RUNS_CODE)),
                    ..Outcome::risky(self.string_result(name, arguments)).losing(arguments)
                };
                self.apply_outcome(state, outcome, Why::UnknownCode);
            }
        }
    }
}
