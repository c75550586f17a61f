//! The rules that models are written with, under the alias `m`: processes, lazy seqs and handles.

use super::calls::Arguments;
use super::channels::{ChannelInfo, buffer_shape};
use super::notes::Why;
use super::select::Manner;
use super::state::{Caller, Callers, Effect, Frame, State};
use super::{Machine, Purpose, Run};
use crate::evaluate::code::{Op, Operand};
use crate::evaluate::host::{Class, Datum};
use crate::evaluate::library::Outcome;
use crate::evaluate::value::{
    Aliases, BufferShape, ChannelKind, Function, Library, Shape, Tag, Traits, Value,
};

fn handle(name: &str, content: Value) -> Value {
    Value::boxed(Tag::Model(name.to_owned()), content)
}

fn replace(value: &Value, pending: &Value, items: &Value) -> Value {
    match value {
        _ if value == pending => items.clone(),
        _ if value.holds(pending) => value.map_parts(|part| replace(part, pending, items)),
        _ => value.clone(),
    }
}

impl Machine<'_> {
    pub(super) fn call_model_helper(
        &mut self,
        mut state: State,
        function: &Function,
        arguments: &[Value],
    ) {
        let (name, world) = (function.name.as_str(), self.world);
        if let Some(value) = self.compute_helper(&state, name, arguments) {
            return self.give(state, value);
        }
        let manner = || Manner {
            default: match name {
                "try-take" => Some(handle("nothing", Value::Nil)),
                "try-put" => Some(Value::keyword("full")),
                _ => None,
            },
            parked: name == "parked-put",
            hidden: name == "put-result",
            blocking: false,
        };
        let subject = || Class(function.subject.expect("a factory has a class"));
        match (name, arguments) {
            ("take" | "try-take", [port]) => self.take(state, port, manner()),
            ("put" | "try-put" | "parked-put" | "put-result", [port, value]) => {
                self.put(state, function, port, value, manner());
            }
            ("close-result", [port]) => self.close(state, port, true),
            ("chan", _) => self.chan(state, arguments, false),
            ("cell", []) => {
                let one_slot = buffer_shape(&Value::long(1)).unwrap_or_default();
                self.new_channel(state, ChannelInfo::new(ChannelKind::Cell, one_slot));
            }
            ("name-port", [Value::Unknown(_)]) => {
                self.new_channel(
                    state,
                    ChannelInfo::new(ChannelKind::Outside, BufferShape::default()),
                );
            }
            ("name-port", [port]) => self.give(state, port.clone()),
            ("spawn", [function, result]) => self.spawn(state, function, result.clone()),
            ("lazy", [thunk]) => self.make_lazy(state, thunk),
            ("realised", [pending, items]) => {
                let in_frame =
                    |frame: &Frame| frame.clone().map_values(|it| replace(it, pending, items));
                let callers: Vec<_> = state.callers.frames().map(in_frame).collect();
                state.callers = callers
                    .into_iter()
                    .map(Caller::One)
                    .rfold(Callers::default(), Callers::push);
                state.top = in_frame(&state.top);
                self.give(state, items.clone());
            }
            ("escape", [why, values @ ..]) => {
                let why = serde_json::from_value(why.as_keyword().into())
                    .expect("a model names a reason");
                self.call_unfollowed(state, values, Value::anything(), why);
            }
            ("callable", [function]) => {
                if !world.classes.is_surely(function, &[Class::CALLABLE]) {
                    self.may_throw(&state, Class::CLASS_CAST);
                }
                self.give(state, function.clone());
            }
            ("convert", [primitive, value]) => {
                let outcome = world.convert(primitive.as_keyword().unwrap_or_default(), value);
                self.apply_outcome(state, outcome, Why::LostInData);
            }
            ("keyword-arguments", [items]) => {
                self.apply_outcome(state, self.keyword_arguments(items), Why::LostInData)
            }
            ("record", _) => {
                self.apply_outcome(state, world.record(subject(), arguments), Why::LostInData)
            }
            ("map->record", _) => self.apply_outcome(
                state,
                world.record_from_map(subject(), arguments),
                Why::LostInData,
            ),
            ("role", _) => {
                let role = Value::function_of(Library::Model, name, function.subject);
                self.indexed_role(state, &role, arguments, "role");
            }
            ("indexed-role", [role, indices @ ..]) => {
                self.indexed_role(state, role, indices, "indexed-role")
            }
            _ => self.call_helper(state, name, arguments),
        }
    }

    /// The helpers that only give a value.
    fn compute_helper(&mut self, state: &State, name: &str, arguments: &[Value]) -> Option<Value> {
        let answer = match (name, arguments) {
            ("anything", []) => return Some(Value::anything()),
            ("status", _) => return Some(Value::something()),
            ("handle", [name, content]) => {
                return Some(handle(name.as_keyword()?, content.clone()));
            }
            ("content" | "thunk", [whole]) => return whole.parts().first().cloned(),
            ("as-seq", [items]) => {
                let item = || items.as_unknown().map(|unknown| unknown.item());
                return Some(match items.as_sequence() {
                    Some(items) => Value::collection(Shape::LazySeq, items.to_vec()),
                    None => {
                        item().map_or_else(|| items.clone(), |item| Value::many(Class::SEQ, item))
                    }
                });
            }
            ("handle?", [name, value]) => value.inside(name.as_keyword()?).is_some(),
            ("lazy?", [value]) => value.is_lazy(),
            ("nil?", [value]) => value.is_nil(),
            ("plain?", [value]) => value.is_plain(),
            ("unknown?", [value]) => value.is_unknown(),
            ("no-channels?", [value]) => !value.has(Traits::CHANNEL),
            ("assumed?", [thrown]) => thrown.as_unknown().is_some_and(|it| it.assumed.is_some()),
            ("session?", []) => self.premises.is_session,
            ("library-transducer?", [value]) => self.world.transducer_expands(value).is_some(),
            ("expanding?", [value]) => self.world.transducer_expands(value) == Some(true),
            ("inert?", [function]) => self.handlers(state).is_empty() && self.is_inert(function),
            ("may-realise?", [pending]) => {
                // A throw half way would leave the seq partly realised for its other holders.
                let users = state.frames().filter(|frame| !frame.arity.is_model);
                let is_held = || {
                    users
                        .flat_map(Frame::values)
                        .any(|value| value.holds(pending))
                };
                !state.callers.iter().any(Caller::is_repeated)
                    && (self.handlers(state).is_empty() || !is_held())
            }
            _ => return None,
        };
        Some(Value::Bool(answer))
    }

    /// True if calling the function can neither touch a channel nor cut a traversal short.
    fn is_inert(&mut self, function: &Value) -> bool {
        let world = self.world;
        let is_harmless = |it: &Value| {
            it.is_keyword()
                || it
                    .name_in(Library::Core)
                    .is_some_and(|name| world.is_pure(name))
        };
        let Value::Closure(closure) = function else {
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

    fn keyword_arguments(&self, items: &Value) -> Outcome {
        let exact = items.shaped(Shape::is_sequential).and_then(|known| {
            let (pairs, extra) = known.parts.split_at(known.parts.len() & !1);
            let call = |name, arguments: &[Value]| {
                Some(self.world.call_pure(name, arguments, &Aliases::new(true))).filter(|it| it.ran)
            };
            let map = call("array-map", pairs)?;
            match extra {
                [] => Some(map),
                [extra] => extra
                    .shaped(Shape::is_map)
                    .and_then(|_| call("merge", &[map.values[0].clone(), extra.clone()])),
                _ => None,
            }
        });
        exact.unwrap_or_else(|| {
            Outcome::risky(Value::some(&[Class::MAP])).losing(std::slice::from_ref(items))
        })
    }

    /// `(worker 1)` or `(::worker 1)`. The second is a lookup if its argument is not a number.
    fn indexed_role(&mut self, state: State, role: &Value, indices: &[Value], request: &str) {
        let numbers: Option<Vec<_>> = indices
            .iter()
            .map(|index| index.as_int().map(Datum::Int))
            .collect();
        let is_lookup = || {
            let is_other = |it: &Value| !self.world.classes.may_be(it, Class::NUMBER);
            request == "indexed-role" && role.is_keyword() && indices.first().is_some_and(is_other)
        };
        if let (Some(designator), Some(numbers)) = (self.world.role_designator(role), numbers) {
            let answer = self.world.ask(request, [designator, Datum::List(numbers)]);
            self.give(
                state,
                answer
                    .some()
                    .map_or_else(Value::something, |role| self.world.value(role)),
            );
        } else if is_lookup() {
            self.invoke(state, role, indices, Arguments::Computed);
        } else {
            self.apply_outcome(
                state,
                Outcome::risky(Value::anything()).losing(indices),
                Why::LostInData,
            );
        }
    }

    fn spawn(&mut self, mut state: State, function: &Value, result: Value) {
        let function = self.crossing(&mut state, function, self.limits.spawns);
        let site = state.site();
        self.stop(
            state,
            Effect::Spawn {
                function,
                result,
                site,
            },
        );
    }

    /// True if nothing will read the value of the current call.
    fn is_discarded(&self, state: &State) -> bool {
        let mut calls = vec![state.instruction()];
        let callers = state
            .callers
            .iter()
            .take_while(|caller| !caller.is_repeated());
        calls.extend(callers.flat_map(Caller::frames).map(Frame::instruction));
        match calls.iter().find(|call| call.is_discarded || !call.is_tail) {
            Some(call) => call.is_discarded,
            None => {
                calls.len() > state.callers.depth()
                    && state.result.is_nil()
                    && !self.returns_to_outsider(state)
            }
        }
    }

    /// What the body gives goes to code that is not followed, but in a session only when all is over.
    fn returns_to_outsider(&self, state: &State) -> bool {
        state.is_main && !self.premises.is_session
    }

    /// `go` and `thread`. A result channel that nothing reads is left out.
    pub(super) fn start_process(&mut self, state: State, body: &Value) {
        if self.is_discarded(&state) {
            self.spawn(state, body, Value::Nil);
        } else {
            self.call_helper(state, "with-result", std::slice::from_ref(body));
        }
    }

    /// The outermost call has given `value`.
    pub(super) fn finish(&mut self, mut state: State, value: Value) {
        if self.run.purpose == Purpose::Summary {
            self.run.summary.returned.insert(value);
        } else if state.result.is_nil() {
            if self.returns_to_outsider(&state) {
                self.lose(&mut state, &[value], Why::Returned);
            }
            self.stop(state, Effect::End);
        } else {
            let arguments = [state.result.clone(), value];
            let delivering =
                self.first_state(&self.helper("deliver-result"), &arguments, state.site());
            self.proceed(State {
                escaping: state.escaping,
                ..delivering
            });
        }
    }

    /// True if calling the thunk always returns, having at most made channels.
    fn is_effect_free(&mut self, state: &State, thunk: &Value) -> bool {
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

    /// A lazy seq with no effects is computed at once. Two equal ones that have effects could not
    /// be told apart when one is realised.
    pub(super) fn make_lazy(&mut self, state: State, thunk: &Value) {
        let lazy = Value::lazy(thunk.clone());
        if self.run.purpose == Purpose::Speculation || self.is_effect_free(&state, thunk) {
            self.call_helper(state, "realise", std::slice::from_ref(thunk));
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

    /// What calling a closure may return, or `None` if that is not known. Tests of the models use it.
    pub fn returned_by(&mut self, function: &Value, arguments: &[Value]) -> Option<Vec<Value>> {
        let start = self.first_state(function, arguments, super::Site::default());
        let run = Run {
            purpose: Purpose::Summary,
            ..Run::default()
        };
        let run = self
            .perform(run, |machine| machine.proceed(start))
            .filter(|run| run.stops.is_empty())?;
        Some(run.summary.returned.into_iter().collect())
    }
}
