//! The rules that models are written with, under the alias `m`.

use super::calls::Arguments;
use super::channels::{ChannelInfo, buffer_shape};
use super::entry::Role;
use super::notes::{Assumption, Why};
use super::select::Manner;
use super::state::State;
use super::{Following, Machine};
use crate::check::format::program::{Buffer, Stage};
use crate::evaluate::code::Operation;
use crate::evaluate::host::{Class, Datum};
use crate::evaluate::library::Outcome;
use crate::evaluate::value::{
    Aliases, BufferShape, ChannelKind, Function, Library, Shape, Tag, Traits, Value, join_all,
};

const MAX_LOCKS: usize = 16;
/// The largest buffer that `to-chan!` makes.
const TO_CHAN_BUFFER: usize = 100;

fn handle(name: &str, content: Value) -> Value {
    Value::boxed(Tag::Model(name.to_owned()), content)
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
                "try-take" | "take-left" => Some(handle("nothing", Value::Nil)),
                "try-put" => Some(Value::keyword("full")),
                _ => None,
            },
            parked: name == "parked-put",
            stage: match name {
                "add" => Stage::Add,
                "release" => Stage::Release,
                "end" => Stage::End,
                "look" => Stage::Look,
                _ => Stage::Whole,
            },
            hidden: matches!(
                name,
                "put-result" | "take-quietly" | "take-left" | "add" | "release" | "end" | "look"
            ),
            blocking: name == "wait",
            stands_for: match name {
                "wait" | "wait-briefly" | "wait-to-put" => Some(Operation::Wait),
                "put-taken" => Some(Operation::LostMessage),
                "callers-put" => Some(Operation::CallersPut),
                "callers-reply" => Some(Operation::CallersReply),
                "callers-take" => Some(Operation::CallersTake),
                _ => None,
            },
        };
        let subject = || Class(function.subject.expect("a factory has a class"));
        match (name, arguments) {
            (
                "take" | "callers-take" | "take-quietly" | "try-take" | "take-left" | "wait"
                | "wait-briefly",
                [port],
            ) => self.take(state, function, port, manner()),
            (
                "put" | "callers-put" | "callers-reply" | "try-put" | "parked-put" | "put-result"
                | "put-taken" | "wait-to-put" | "add",
                [port, value],
            ) => {
                self.put(state, function, port, value, manner());
            }
            ("release" | "end" | "look", [port]) => {
                self.put(state, function, port, &Value::Bool(true), manner())
            }
            ("chan-through", [size, transducer]) => {
                let info =
                    ChannelInfo::new(ChannelKind::Plain, buffer_shape(size).unwrap_or_default());
                self.new_channel(
                    state,
                    ChannelInfo {
                        transducer: transducer.clone(),
                        ..info
                    },
                );
            }
            ("call-unknown", [function, rest @ ..]) => self.call_unknown(state, function, rest),
            ("try-late", [port]) => self.try_late(state, port),
            ("unreachable", []) => {}
            ("outside-wait", []) => {
                self.assume(&state, Assumption::OutsideWait);
                self.give(state, Value::Nil);
            }
            ("monitor-enter" | "monitor-exit", [object]) => self.use_monitor(state, name, object),
            ("var", [namespace, simple]) => self.name_var(state, namespace, simple),
            ("close-result", [port]) => self.close(state, port, true),
            ("chan", _) => self.chan(state, arguments, false),
            ("cell" | "result-chan", []) => {
                let kind = if name == "cell" {
                    ChannelKind::Cell
                } else {
                    ChannelKind::Result
                };
                let one_slot = buffer_shape(&Value::long(1)).unwrap_or_default();
                self.new_channel(state, ChannelInfo::new(kind, one_slot));
            }
            ("source-chan", []) => {
                let (kind, size) = (Buffer::Sliding, 1);
                let info = ChannelInfo::new(ChannelKind::Source, BufferShape { kind, size });
                self.new_channel(state, info);
            }
            ("signal" | "permit-chan", _) => {
                let (kind, size) = (Buffer::Promise, 1);
                let permits = arguments.first().and_then(buffer_shape);
                let shape = permits.unwrap_or(BufferShape { kind, size });
                self.new_channel(state, ChannelInfo::new(ChannelKind::Wait, shape));
            }
            ("name-port", [port @ Value::Unknown(_)]) => {
                self.note_role(port, Role::Channel);
                self.new_channel(
                    state,
                    ChannelInfo::new(ChannelKind::Outside, BufferShape::default()),
                );
            }
            ("name-port", [port]) => self.give(state, port.clone()),
            ("spawn", [function, result]) => self.spawn(state, function, result.clone()),
            ("hold", [lock]) => {
                // A loop that takes a lock again and again would have no end of states.
                if state.locks.len() < MAX_LOCKS {
                    state.locks.push(lock.clone());
                } else {
                    self.lose(&mut state, arguments, Why::Widened);
                }
                self.give(state, Value::Nil);
            }
            ("let-go", [lock]) => {
                let position = state.locks.iter().rposition(|held| held == lock);
                position.map(|index| state.locks.remove(index));
                self.give(state, Value::Nil);
            }
            ("multimethod" | "protocol-method", _)
                if self.premises.following == Following::None =>
            {
                self.call_model_helper(
                    state,
                    &Function {
                        name: "unfollowed".into(),
                        ..function.clone()
                    },
                    arguments,
                )
            }
            ("unfollowed", _) => {
                self.assume(&state, Assumption::UnfollowedCode);
                self.call_unfollowed(state, arguments, Value::anything(), Why::UnknownCode);
            }
            ("look-at", _) => {
                let runs_code = arguments.iter().any(|it| it.has(Traits::RUNS_CODE));
                let lazy: Vec<_> = arguments
                    .iter()
                    .filter(|it| it.has(Traits::LAZY))
                    .cloned()
                    .collect();
                let outcome = Outcome {
                    runs_code,
                    ..Outcome::risky(Value::anything()).losing(&lazy)
                };
                self.apply_outcome(state, outcome, Why::Lazy);
            }
            ("multimethod", _) => self.call_multimethod(state, function, arguments),
            ("method", [Value::Function(multimethod), value]) => {
                self.choose_method(state, multimethod, value)
            }
            ("protocol-method", _) => self.call_protocol_method(state, function, arguments),
            ("any-order", [Value::Function(lister), whole]) => match whole
                .in_any_order(&lister.name)
            {
                Some(items) => self.give(state, items),
                None => self.call_core(state, &lister.name, &arguments[1..], Arguments::Computed),
            },
            ("escape", [why, values @ ..]) => {
                let why = serde_json::from_value(why.as_keyword().into())
                    .expect("a model names a reason");
                self.note_throwing_arguments(&state, values);
                self.call_unfollowed(state, values, Value::anything(), why);
            }
            ("or-anything", [value]) => {
                self.fork(state, [value.clone(), Value::anything()], Self::give)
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
            ("init-proxy", _) => self.init_proxy(state, arguments),
            ("factory", _) => self.apply_outcome(
                state,
                world.construct(subject(), arguments),
                Why::LostInData,
            ),
            ("map->record", _) => self.apply_outcome(
                state,
                world.record_from_map(subject(), arguments),
                Why::LostInData,
            ),
            ("protocol-of", _) => {
                let definition = handle("Object", Value::long(subject().0.into()));
                let call = vec![definition, Value::vector(arguments.to_vec())];
                self.give(state, handle("protocol", Value::vector(call)));
            }
            ("role", _) => {
                let role = Value::function_of(Library::Model, name, function.subject);
                self.indexed_role(state, &role, arguments, "role");
            }
            ("indexed-role", [role, indices @ ..]) => {
                self.indexed_role(state, role, indices, "indexed-role")
            }
            _ => self.call_lazy_helper(state, name, arguments),
        }
    }

    /// The helpers that only give a value.
    fn compute_helper(&mut self, state: &State, name: &str, arguments: &[Value]) -> Option<Value> {
        let answer = match (name, arguments) {
            ("anything", []) => return Some(Value::anything()),
            ("something", []) => return Some(Value::something()),
            ("reify", _) => {
                self.note_reify(arguments);
                return Some(handle("reify", Value::vector(arguments.to_vec())));
            }
            ("status", _) => return Some(Value::something()),
            ("handle", [name, content]) => {
                return Some(handle(name.as_keyword()?, content.clone()));
            }
            // Its model does the same, but every walk over a collection starts with it.
            ("force-for", [_, items]) if !items.is_lazy() && !self.may_change(items) => {
                return Some(items.clone());
            }
            ("content", [whole]) => return whole.parts().first().cloned(),
            ("source-item", [items]) => return Some(self.source_item(items).unwrap_or_default()),
            ("handle?", [name, value]) => value.inside(name.as_keyword()?).is_some(),
            ("holds?", [lock]) => state.locks.contains(lock),
            ("for-channel?", []) => self.is_in_transducer(state),
            ("inside-try?", []) => !self.handlers(state).is_empty(),
            ("effect-free?", [thunk]) => self.is_effect_free(state, thunk),
            ("only-starts?", [thunk]) => self.only_starts_processes(state, thunk),
            ("nil?", [value]) => value.is_nil(),
            ("unknown?", [value]) => value.is_unknown(),
            ("no-channels?", [value]) => !value.has(Traits::CHANNEL),
            ("assumed?", [thrown]) => thrown.as_unknown().is_some_and(|it| it.assumed.is_some()),
            ("session?", []) => self.premises.is_session,
            ("library-transducer?", [value]) => self.world.transducer_expands(value).is_some(),
            ("expanding?", [value]) => self.world.transducer_expands(value) == Some(true),
            ("inert?", [function]) => self.handlers(state).is_empty() && self.is_inert(function),
            _ => return None,
        };
        Some(Value::Bool(answer))
    }

    /// A vector of one value that covers all the items of a `to-chan!`, if they are too many to
    /// keep. Past its buffer's size, their number decides whether its process can end.
    fn source_item(&self, items: &Value) -> Option<Value> {
        let items = items.as_sequence().filter(|_| items.is_plain())?;
        let is_long = self.limits.source_items < items.len() && items.len() <= TO_CHAN_BUFFER;
        let item = is_long.then(|| join_all(items))?;
        (item.split_by_nil().yes.is_none()).then(|| Value::vector(vec![item]))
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
}
