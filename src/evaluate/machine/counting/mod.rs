//! Runs a long loop as one turn that repeats, in an attempt that proves by counting.
//!
//! | Loop | Becomes |
//! |---|---|
//! | A number steps towards a large or unknown goal | An `Index`, with a cursor for its steps |
//! | `seq` and `next` walk a long or unknown collection | A `Rest`, with a cursor for its items |
//! | Such a loop gathers channels with `conj` | A *bag*: a channel that holds the items |
//! | `seq` and `next` walk a bag | A *walk*: an item, and a cursor that copies the bag |
//!
//! `value/measure.rs` says what a cursor is, and `models/counting.clj` has the steps with effects.
//! Whatever else is done with a bag or a walk makes its channels escape.

mod helpers;
mod indices;
mod measures;

use super::notes::Why;
use super::state::{Effect, Frame, Process, State};
use super::{Limits, Machine, Purpose};
use crate::check::format::program::{ChannelId, Filling};
use crate::evaluate::code::{Op, Register};
use crate::evaluate::host::Class;
use crate::evaluate::value::{Channel, ChannelKind, Measure, Quantity, Shape, Tag, Traits, Value};

fn cell(id: ChannelId) -> Value {
    let kind = ChannelKind::Cell;
    Value::Channel(Channel { id, kind })
}

/// The class of a bag, whether it may grow, its channel and a collection of its length.
fn as_bag(value: &Value) -> Option<(Class, bool, &Value, &Value)> {
    let Value::Boxed(boxed) = value else {
        return None;
    };
    match (&boxed.tag, boxed.content.parts()) {
        (&Tag::Bag { class, is_open }, [channel, length]) => {
            Some((class, is_open, channel, length))
        }
        _ => None,
    }
}

fn bag(class: Class, is_open: bool, channel: &Value, length: Value) -> Value {
    Value::boxed(
        Tag::Bag { class, is_open },
        Value::vector(vec![channel.clone(), length]),
    )
}

fn walked_item(value: &Value) -> Option<&Value> {
    match value {
        Value::Boxed(boxed) if boxed.tag == Tag::Walk => boxed.content.parts().first(),
        _ => None,
    }
}

/// Whether the value is a bag or a walk.
fn is_gathered(value: &Value) -> bool {
    as_bag(value).is_some() || walked_item(value).is_some()
}

fn of_length(collection: &Value, length: Option<Quantity>) -> Value {
    match as_bag(collection) {
        Some((class, _, channel, _)) => bag(
            class,
            false,
            channel,
            Value::something().measured(length.map(Measure::Length)),
        ),
        None => collection.measured(length.map(Measure::Length)),
    }
}

impl Process {
    /// The registers of the loop that this frame is in, or of those that it is nested in.
    fn loop_variables(&self) -> impl Iterator<Item = Register> {
        let later = self.top.arity.code[self.top.pc as usize..].iter();
        later.flat_map(|here| match &here.op {
            Op::Recur {
                variables, head, ..
            } if *head <= self.top.pc => variables.iter().copied(),
            _ => [].iter().copied(),
        })
    }

    /// The register of the current call's nth argument, if that is a loop's variable.
    fn looping_argument(&self, index: usize) -> Option<Register> {
        let register = self.instruction().operands.get(index + 1)?.register()?;
        self.loop_variables().find(|&it| it == register)
    }

    fn replace_counter(&mut self, old: &Value, new: &Value) {
        let change = |part: &Value| {
            if part == old {
                new.clone()
            } else {
                part.clone()
            }
        };
        self.map_values(|value| value.map_counters(&change));
    }

    /// Takes a cursor away from all values that have it.
    fn retire(&mut self, cursor: ChannelId) {
        let change = |part: &Value| match part.cursor() == Some(cursor) {
            true => part.itself_frozen(),
            false => part.clone(),
        };
        self.map_values(|value| value.map_counters(&change));
    }

    /// A copy of a value that may outlive this turn, or go to another process.
    pub(super) fn share(&mut self, value: &Value) -> Value {
        let mut open = Vec::new();
        value.visit(Traits::COUNTER, &mut |part| {
            open.extend(as_bag(part).map(|_| part.clone()))
        });
        open.iter()
            .for_each(|bag| self.replace_counter(bag, &bag.itself_frozen()));
        value.frozen()
    }
}

impl Machine<'_> {
    fn length_of(&mut self, collection: &Value) -> Option<Quantity> {
        match collection.as_collection() {
            Some(known) => Some(Quantity::known(known.count() as i64)),
            None if self.may_change(collection) => None,
            None => self
                .names
                .length(as_bag(collection).map_or(collection, |it| it.3)),
        }
    }

    /// The greatest known length of the counted loops that the process is in, or 0.
    pub(super) fn pool_size(&self, state: &State) -> i64 {
        let values = state.frames().flat_map(Frame::values);
        let turns = |cursor| match self.channels[cursor as usize].starts_with {
            Some(Filling::Count(turns)) => turns.plus,
            _ => 0,
        };
        values
            .filter_map(Value::cursor)
            .map(turns)
            .max()
            .unwrap_or(0)
    }

    fn is_long(&mut self, collection: &Value) -> bool {
        match collection.shaped(Shape::is_sequential) {
            Some(known) if collection.is_plain() => {
                let is_alike = |it: &Value| it.as_int().is_some() || *it == known.parts[0];
                let most = if known.parts.iter().all(is_alike) {
                    self.limits.unrolled
                } else {
                    Limits::MOST_UNROLLED
                };
                known.count() as i64 > most
            }
            _ => collection.as_collection().is_none() && self.length_of(collection).is_some(),
        }
    }

    /// Does a call of a pure function if counting concerns it, and otherwise gives the state back.
    pub(super) fn call_counting(
        &mut self,
        mut state: State,
        name: &str,
        arguments: &[Value],
        are_operands: bool,
    ) -> Option<State> {
        if let Some(value) = self.measure_call(name, arguments) {
            self.take_risks_of(&mut state, name, arguments);
            self.give(state, value);
            return None;
        }
        if self.run.purpose != Purpose::Process {
            // Walking a bag is an effect, and such a run only has to find that out.
            if !matches!((name, arguments), ("seq" | "next" | "rest", [it]) if is_gathered(it)) {
                return Some(state);
            }
            self.stop(state, Effect::Failing);
            return None;
        }
        let helper = match (name, arguments) {
            // A test only asks whether there is a first item.
            ("seq", [_])
                if are_operands
                    && state
                        .instruction()
                        .written
                        .as_ref()
                        .is_some_and(|it| it.is_test) =>
            {
                return Some(state);
            }
            ("seq", [items]) if self.may_change(items) => {
                self.call_helper(state, "seq-of-snapshot", arguments);
                return None;
            }
            ("seq", [items]) if as_bag(items).is_some() || self.is_long(items) => {
                self.take_risks_of(&mut state, name, arguments);
                ("first-step", vec![state.share(items)])
            }
            ("next" | "rest", [items])
                if items.cursor().is_some() && !items.types().contains(Class::LONG) =>
            {
                self.take_risks_of(&mut state, name, arguments);
                let cursor = items.cursor()?;
                state.retire(cursor);
                let sample = if is_gathered(items) {
                    Value::Nil
                } else {
                    items.frozen()
                };
                (
                    if name == "rest" {
                        "step-to-rest"
                    } else {
                        "step"
                    },
                    vec![cell(cursor), sample],
                )
            }
            ("conj", [items, item]) if are_operands && self.may_gather(&state, items, item) => {
                ("gather", arguments.to_vec())
            }
            _ => return self.call_on_index(state, name, arguments, are_operands),
        };
        self.pay_for_search(&state, Traits::COUNTER);
        state.top.is_counting = true;
        self.call_helper(state, helper.0, &helper.1);
        None
    }

    /// Lets a call throw and run code as it would with no counting.
    fn take_risks_of(&mut self, state: &mut State, name: &str, arguments: &[Value]) {
        if !arguments
            .iter()
            .any(|it| is_gathered(it) || it.shape().is_some())
        {
            self.take_risks(state, &self.outcome_of(name, arguments), Why::LostInData);
        }
    }

    fn may_gather(&self, state: &State, items: &Value, item: &Value) -> bool {
        let is_first = items.shape() == Some(Shape::Vector) && items.parts().is_empty();
        let is_own = || as_bag(items).is_some_and(|it| it.1) && !state.holds_elsewhere(items);
        let starts = is_first && item.has(Traits::CHANNEL) && state.top.is_counting;
        state.looping_argument(0).is_some() && (starts || is_own())
    }
}

/// The argument to which a call adds a constant, and that constant.
fn sum_with_constant<'a>(name: &str, arguments: &'a [Value]) -> Option<(&'a Value, i64)> {
    Some(match (name, arguments) {
        ("long", [own]) => (own, 0),
        ("inc" | "unchecked-inc", [own]) => (own, 1),
        ("dec" | "unchecked-dec", [own]) => (own, -1),
        ("+", [own, Value::Int(more, _)] | [Value::Int(more, _), own]) => (own, *more),
        ("-", [own, Value::Int(less, _)]) => (own, less.checked_neg()?),
        _ => return None,
    })
}
