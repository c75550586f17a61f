//! Lazy seqs. One with no effects is computed at once. One with effects stays a recipe, which
//! `models/lazy.clj` follows where the seq is walked.

use super::callers::Caller;
use super::endings::Endings;
use super::notes::{Flags, Why};
use super::state::{Effect, Frame, State};
use super::{Machine, Purpose, Run};
use crate::evaluate::code::{Op, Operand};
use crate::evaluate::host::Class;
use crate::evaluate::value::{Collection, Library, Shape, Tag, Traits, Value};

/// How many equal lazy seqs with effects a process may hold.
const MAX_EQUAL: usize = 12;
/// The items in a chunk of a vector.
const CHUNK_SIZE: usize = 32;
/// The longest seq that is tried with chunks of every length. The states grow with its cube.
const MAX_SPLIT: usize = 16;

/// A lazy seq whose first items are there. It is an ordinary seq once the rest are too.
fn ready(items: Value, more: Value) -> Value {
    if let (Some(items), Some(more)) = (items.as_sequence(), more.as_sequence()) {
        return Value::collection(Shape::LazySeq, [items, more].concat());
    }
    let content = Value::vector(vec![items, more]);
    Value::lazy(Value::boxed(Tag::Model("ready".into()), content))
}

/// The first items and the rest of such a seq.
fn as_ready(value: &Value) -> Option<&[Value; 2]> {
    let Value::Lazy(recipe) = value else {
        return None;
    };
    recipe.inside("ready")?.parts().try_into().ok()
}

fn is_held<'f>(frames: impl Iterator<Item = &'f Frame>, lazy: &Value) -> bool {
    frames
        .flat_map(Frame::values)
        .any(|value| value.holds(lazy))
}

fn replace(value: &Value, pending: &Value, items: &Value) -> Value {
    let inner = |part: &Value| replace(part, pending, items);
    if value == pending {
        return items.clone();
    } else if !value.may_hold(pending) {
        return value.clone();
    } else if as_ready(value).is_none() {
        return value.map_parts(inner);
    }
    // Joining a long chain one link at a time would copy its items again at each link.
    let (mut links, mut rest) = (Vec::new(), value);
    while let Some([first, more]) = as_ready(rest).filter(|_| rest != pending) {
        links.push(inner(first));
        rest = more;
    }
    let rest = inner(rest);
    let known: Option<Vec<_>> = links
        .iter()
        .chain([&rest])
        .map(Value::as_sequence)
        .collect();
    match known {
        Some(parts) => Value::collection(Shape::LazySeq, parts.concat()),
        None => (links.into_iter()).rfold(rest, |more, first| ready(first, more)),
    }
}

/// The recipe of a lazy seq, without what only tells it from an equal one.
fn recipe(lazy: &Value) -> &Value {
    let mut recipe = &lazy.parts()[0];
    while let Some(inner) = recipe.inside("again") {
        recipe = inner;
    }
    recipe
}

/// The functions that give the whole seq and its next step, if a recipe has both.
fn steps(recipe: &Value) -> Option<&[Value]> {
    recipe.shaped(Shape::is_vector).map(|both| &both.parts[..])
}

fn is_endless(recipe: &Value) -> bool {
    steps(recipe).is_some_and(|both| both[0].is_nil())
}

/// True if this call of a core function has a model that walks a lazy seq a step at a time.
pub(super) fn can_step(name: &str, arguments: &[Value]) -> bool {
    let is_known = |it: &Value| it.shaped(Shape::is_sequential).is_some();
    match (name, arguments) {
        ("seq" | "first" | "second" | "rest" | "next" | "empty?", [_]) => true,
        ("cons" | "take", [_, Value::Lazy(_)]) | ("zipmap", [_, _]) => true,
        ("nth", [Value::Lazy(_), Value::Int(0.., _), default @ ..]) => default.len() <= 1,
        ("=", [a, b]) => is_known(a) || is_known(b),
        _ => false,
    }
}

/// Each way to split known items into a first chunk and the rest. A vector is chunked and a list
/// is not. Any other seq may have chunks of any length.
fn chunks(items: &Collection) -> Vec<Value> {
    let all = items.items();
    let lengths = match (items.shape, all.len()) {
        (Shape::Vector, count @ 1..=CHUNK_SIZE) => count..=count,
        (Shape::List, 1..) => 1..=1,
        (_, count @ 1..=MAX_SPLIT) if !items.has_unknown_order() => 1..=count,
        _ => return vec![Value::Nil],
    };
    let split = |length| {
        let (chunk, rest) = all.split_at(length);
        let shape = Some(items.shape).filter(|it| it.is_seq());
        let rest = Value::collection(shape.unwrap_or(Shape::Seq), rest.to_vec());
        Value::vector(vec![Value::vector(chunk.to_vec()), rest])
    };
    lengths.map(split).collect()
}

impl Machine<'_> {
    /// A walk of a lazy seq among these values may throw, and the seq then ends where it threw. One
    /// that holds channels keeps its items, so that a `finally` can still be seen to close them.
    pub(super) fn may_throw_in_walk(&mut self, state: &State, values: &[Value]) {
        if self.handlers(state).is_empty() || !self.notes.flags.contains(Flags::LAZY_THROWS) {
            return self.assume_throw(state, Class::THROWABLE);
        }
        let mut thrown = state.clone();
        for seq in values {
            if seq.has(Traits::LAZY_SEQ) && !seq.has(Traits::CHANNEL | Traits::LAZY) {
                self.lose(&mut thrown, std::slice::from_ref(seq), Why::LostInData);
                self.pay_for_search(&thrown, Traits::all());
                thrown.map_values(|value| match value.holds(seq) {
                    true => replace(value, seq, &seq.forgotten()),
                    false => value.clone(),
                });
            }
        }
        self.assume_throw(&thrown, Class::THROWABLE);
    }

    pub(super) fn call_on_lazy(&mut self, state: State, name: &str, arguments: &[Value]) {
        match (name, arguments) {
            ("cons", [item, more]) => self.give_built(
                state,
                ready(Value::vector(vec![item.clone()]), more.clone()),
            ),
            ("=", [lazy @ Value::Lazy(_), known]) => {
                self.call_helper(state, "lazy.=", &[known.clone(), lazy.clone()])
            }
            _ => self.call_helper(state, &format!("lazy.{name}"), arguments),
        }
    }

    /// The helpers that `models/lazy.clj` is written with.
    pub(super) fn call_lazy_helper(&mut self, mut state: State, name: &str, arguments: &[Value]) {
        if matches!(name, "realised" | "held-by-caller?" | "held-by-program?") {
            self.pay_for_search(&state, Traits::LAZY);
        }
        let answer = match (name, arguments) {
            ("lazy", [recipe]) => return self.make_lazy(state, recipe),
            ("recipe", [lazy]) => return self.give(state, lazy.parts()[0].clone()),
            ("ready", [items, more]) => {
                return self.give_built(state, ready(items.clone(), more.clone()));
            }
            ("realised", [pending, items]) => {
                state.map_values(|value| replace(value, pending, items));
                return self.give(state, items.clone());
            }
            ("split-chunk", [items]) => {
                let splits = items.as_collection().map_or(vec![Value::Nil], chunks);
                return self.fork(state, splits, Self::give);
            }
            ("channels-in", [value]) => {
                let mut channels = Vec::new();
                value.visit(Traits::CHANNEL, &mut |part| {
                    if matches!(part, Value::Channel(_) | Value::Session(_)) {
                        channels.push(part.clone());
                    }
                });
                return self.give(state, Value::vector(channels));
            }
            ("lazy?", [value]) => value.is_lazy(),
            ("holds-lazy?", [value]) => value.has(Traits::LAZY),
            ("endless?", [lazy]) => is_endless(recipe(lazy)),
            ("has-steps?", [lazy]) => steps(recipe(lazy)).is_some(),
            ("searching?", []) => !self.premises.counts,
            ("may-wait?", _) => self.may_wait(arguments),
            ("in-folded-recursion?", []) => state.callers.iter().any(Caller::is_repeated),
            ("held-by-caller?", [lazy]) => is_held(state.callers.frames(), lazy),
            ("held-by-program?", [lazy]) => {
                is_held(state.frames().filter(|frame| !frame.arity.is_model), lazy)
            }
            _ => return self.call_counting_helper(state, name, arguments),
        };
        self.give(state, Value::Bool(answer));
    }

    /// A lazy seq with no effects is computed at once. Two equal ones that have effects could not
    /// be told apart when one is realised, so the second is wrapped until it differs.
    fn make_lazy(&mut self, state: State, recipe: &Value) {
        let whole = steps(recipe).map_or(recipe, |both| &both[0]);
        if !is_endless(recipe)
            && (self.run.purpose == Purpose::Speculation || self.is_effect_free(&state, whole))
        {
            return self.call_helper(state, "realise", std::slice::from_ref(whole));
        }
        let again = |it: &Value| Some(Value::boxed(Tag::Model("again".into()), it.clone()));
        let mut candidates = std::iter::successors(Some(recipe.clone()), again)
            .take(MAX_EQUAL)
            .map(Value::lazy);
        let is_new = |lazy: &Value| {
            self.pay_for_search(&state, Traits::LAZY);
            !state.holds_elsewhere(lazy)
        };
        match candidates.find(is_new) {
            Some(lazy) => self.give(state, lazy),
            None => {
                let lazy = Value::lazy(recipe.clone());
                self.call_unfollowed(
                    state,
                    std::slice::from_ref(&lazy),
                    lazy.forgotten(),
                    Why::Lazy,
                );
            }
        }
    }

    /// True if calling the thunk always returns, having at most made channels.
    pub(super) fn is_effect_free(&mut self, state: &State, thunk: &Value) -> bool {
        self.always_returns(state, thunk, false)
    }

    /// The same, but it may start processes too.
    pub(super) fn only_starts_processes(&mut self, state: &State, thunk: &Value) -> bool {
        self.always_returns(state, thunk, true)
    }

    fn always_returns(&mut self, state: &State, thunk: &Value, may_spawn: bool) -> bool {
        let start = self.first_state(
            &self.helper("run"),
            std::slice::from_ref(thunk),
            state.site(),
        );
        let run = Run {
            purpose: Purpose::Speculation,
            is_hypothetical: true,
            may_spawn,
            endings: Some(Endings::default()),
            ..Run::default()
        };
        let run = self.perform(run, |machine| machine.proceed(start));
        run.is_some_and(|run| {
            if run.stops.iter().any(|stop| stop.effect == Effect::Failing) {
                self.notes.flags |= Flags::KEPT_THROWING_SEQ;
            }
            run.stops.iter().all(|stop| stop.effect == Effect::End)
                && run.endings.is_some_and(Endings::all_can_stop)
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
                    (op, _) => matches!(op, Op::Call | Op::Interop(_) | Op::Throw(_)),
                }
            })
    }
}
