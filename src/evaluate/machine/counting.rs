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

use super::channels::ChannelInfo;
use super::notes::{Flags, Why};
use super::state::{Effect, Frame, State};
use super::{Machine, Purpose};
use crate::check::format::program::{Buffer, ChannelId, Filling};
use crate::evaluate::code::{Op, Register};
use crate::evaluate::host::Class;
use crate::evaluate::value::{
    BufferShape, Channel, ChannelKind, Index, Measure, Quantity, Shape, Tag, Traits, Unknown,
    Value, join_all,
};

/// A loop is counted if it has more turns than this.
const FEW: i64 = 4;
/// Counting forgets how the items differ. So unless they are numbers, there must be this many.
const MANY: i64 = 32;

/// The cursor of an index while it is being made.
const NO_CURSOR: ChannelId = ChannelId::MAX;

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
pub(super) fn is_gathered(value: &Value) -> bool {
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

/// For `index name goal`: the index's step, what to add to the goal, and what the test gives while
/// there are steps left. `None` for the step means that either will do.
fn comparison(name: &str, is_index_first: bool) -> Option<(Option<i64>, i64, bool)> {
    let up = if is_index_first { 1 } else { -1 };
    Some(match name {
        "<" => (Some(up), 0, true),
        ">" => (Some(-up), 0, true),
        "<=" => (Some(up), up, true),
        ">=" => (Some(-up), -up, true),
        "not=" => (None, 0, true),
        "=" | "==" => (None, 0, false),
        _ => return None,
    })
}

impl State {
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
            None => self
                .names
                .length(as_bag(collection).map_or(collection, |it| it.3)),
        }
    }

    /// Notes the length of the counted loops in which a process is being started.
    pub(super) fn note_pool(&mut self, state: &State) {
        for cursor in state
            .frames()
            .flat_map(Frame::values)
            .filter_map(Value::cursor)
        {
            if let Some(Filling::Count(turns)) = self.channels[cursor as usize].starts_with {
                self.notes.largest_pool = self.notes.largest_pool.max(turns.plus);
            }
        }
    }

    fn is_long(&mut self, collection: &Value) -> bool {
        match collection.shaped(Shape::is_sequential) {
            Some(known) if collection.is_plain() => {
                let is_alike = |it: &Value| it.as_int().is_some() || *it == known.parts[0];
                let most = if known.parts.iter().all(is_alike) {
                    FEW
                } else {
                    MANY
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

    /// What a call gives, if that has a measure and needs no effect.
    fn measure_call(&mut self, name: &str, arguments: &[Value]) -> Option<Value> {
        let number = |quantity: Quantity, unknown: Value| match quantity.name {
            Some(_) => unknown.measured(Some(Measure::Is(quantity))),
            None => Value::long(quantity.plus),
        };
        let long = || Value::some(&[Class::LONG]);
        let usual = |machine: &Self| {
            let outcome = machine.outcome_of(name, arguments);
            <[Value; 1]>::try_from(outcome.values)
                .ok()
                .map(|[it]| it)
                .filter(Value::is_unknown)
        };
        let many = |count: Quantity, item: Value| {
            let is_many = count.name.is_some() || count.plus > MANY;
            is_many.then(|| of_length(&Value::many(Class::SEQ, item), Some(count)))
        };
        match (name, arguments) {
            ("first", [items]) => walked_item(items).cloned(),
            ("seq", [items]) if walked_item(items).is_some() => Some(items.clone()),
            ("seq", [items]) => matches!(items.measure()?, Measure::Rest(_)).then(|| items.clone()),
            ("empty?", [items]) if walked_item(items).is_some() => Some(Value::Bool(false)),
            ("empty?", [items]) => {
                matches!(items.measure()?, Measure::Rest(_)).then_some(Value::Bool(false))
            }
            ("vec", [items]) if as_bag(items).is_some() => {
                let (_, is_open, channel, length) = as_bag(items)?;
                Some(bag(Class::VECTOR, is_open, channel, length.clone()))
            }
            ("vec" | "reverse" | "sort" | "shuffle", [items]) if items.is_unknown() => {
                let length = self.length_of(items)?;
                Some(of_length(&usual(self)?, Some(length)))
            }
            ("count", [items]) if items.as_collection().is_none() => {
                // A length below 0 stands for 0, which a sum cannot say.
                let length = self
                    .length_of(items)
                    .filter(|it| it.plus >= 0 && !self.may_be_negative(*it))?;
                Some(match length.name {
                    Some(_) => number(length, Value::some_int()),
                    None => Value::Int(length.plus, Class::INTEGER),
                })
            }
            ("get" | "nth", [whole, lookup @ ..]) => {
                let value = usual(self).filter(|it| it.measure().is_none())?;
                let lookup = [&[Value::keyword(name)], lookup].concat();
                Some(number(self.names.part(whole, &lookup)?, value))
            }
            ("range", [end]) => many(self.count_in(end)?, long()),
            ("range", [Value::Int(start, Class::LONG), end]) => many(
                self.offset(self.count_in(end)?, start.checked_neg()?)?,
                long(),
            ),
            ("repeat", [count, item]) if item.is_plain() => {
                many(self.count_in(count)?, item.clone())
            }
            _ => {
                let (own, more) = sum_with_constant(name, arguments)?;
                let quantity = self.count_in(own).filter(|it| it.name.is_some())?;
                Some(number(self.offset(quantity, more)?, usual(self)?))
            }
        }
    }

    fn may_gather(&self, state: &State, items: &Value, item: &Value) -> bool {
        let is_first = items.shape() == Some(Shape::Vector) && items.parts().is_empty();
        let is_own = || as_bag(items).is_some_and(|it| it.1) && !state.holds_elsewhere(items);
        let starts = is_first && item.has(Traits::CHANNEL) && state.top.is_counting;
        state.looping_argument(0).is_some() && (starts || is_own())
    }

    /// Steps or tests an index, or makes one of a loop's variable.
    fn call_on_index(
        &mut self,
        mut state: State,
        name: &str,
        arguments: &[Value],
        are_operands: bool,
    ) -> Option<State> {
        if let Some((own, more)) = sum_with_constant(name, arguments) {
            let Some(Measure::Index(index)) = own.measure() else {
                return Some(state);
            };
            let is_step = more == index.step && index.is_tested;
            if more != 0 && !is_step {
                return Some(state);
            }
            let is_tested = index.is_tested && !is_step;
            if is_step {
                state.retire(index.cursor);
            }
            self.give(
                state,
                own.measured(Some(Measure::Index(Index { is_tested, ..index }))),
            );
            return None;
        }
        let zero = Value::long(0);
        let (name, sides) = match (name, arguments) {
            ("pos?", [own]) => (">", [own, &zero]),
            ("zero?", [own]) => ("==", [own, &zero]),
            (_, [a, b]) => (name, [a, b]),
            _ => return Some(state),
        };
        for side in [0, 1] {
            let register = state
                .looping_argument(side)
                .filter(|_| are_operands && side < arguments.len());
            if let Some((helper, arguments)) =
                self.test_index(&mut state, name, sides, side, register)
            {
                state.top.is_counting = true;
                self.call_helper(state, helper, &arguments);
                return None;
            }
        }
        Some(state)
    }

    /// The helper that does a comparison in which this side is an index, or can become one.
    fn test_index(
        &mut self,
        state: &mut State,
        name: &str,
        sides: [&Value; 2],
        side: usize,
        register: Option<Register>,
    ) -> Option<(&'static str, Vec<Value>)> {
        let (own, limit) = (sides[side], self.count_in(sides[1 - side])?);
        let (step, beyond, answer) = comparison(name, side == 0)?;
        // `(>= i n)` is `(not (< i n))`, so a test may serve a loop that steps the other way.
        let opposite = step.map(|step| (Some(-step), if beyond == 0 { -step } else { 0 }, !answer));
        let mut readings = [(step, beyond, answer)].into_iter().chain(opposite);
        if let Some(Measure::Index(index)) = own.measure() {
            let fits = |&(step, beyond, _): &_| {
                Some(index.goal) == self.offset(limit, beyond)
                    && match step {
                        Some(step) => step == index.step,
                        None => true,
                    }
            };
            let (.., answer) = readings.find(fits)?;
            let helper = if index.is_tested {
                "last-of"
            } else {
                "test-index"
            };
            return Some((helper, vec![own.clone(), Value::Bool(answer)]));
        }
        let (register, start) = register.zip(self.count_in(own))?;
        // A loop that hands a channel from turn to turn builds a chain, whose links must be told apart.
        let is_chain = state
            .loop_variables()
            .any(|it| state.top.get(it).has(Traits::CHANNEL));
        let most = if is_chain { MANY } else { FEW };
        let (index, turns, answer) = readings.find_map(|(step, beyond, answer)| {
            let goal = self.offset(limit, beyond)?;
            let rises = match (start.name, goal.name) {
                (None, None) => goal.plus > start.plus,
                (None, Some(_)) => true,
                (Some(_), None) => false,
                _ => return None,
            };
            let (high, low) = if rises { (goal, start) } else { (start, goal) };
            let turns = self.offset(high, -low.plus)?;
            // A test for equality ends a loop only if the index does not start past its goal.
            let fits = match step {
                Some(step) => rises == (step > 0),
                None => turns.plus >= 0 && !self.may_be_negative(turns),
            };
            let index = Index {
                cursor: NO_CURSOR,
                goal,
                step: if rises { 1 } else { -1 },
                is_tested: false,
            };
            (fits && (turns.name.is_some() || turns.plus > most)).then_some((index, turns, answer))
        })?;
        let own = Unknown::of(own.types()).with(Some(Measure::Index(index)));
        state.top.set(register, own.clone());
        let items = of_length(&Value::something(), Some(turns));
        Some(("test-new-index", vec![own, items, Value::Bool(answer)]))
    }

    /// The rules that `models/counting.clj` is written with.
    pub(super) fn call_counting_helper(
        &mut self,
        mut state: State,
        name: &str,
        arguments: &[Value],
    ) {
        let value = match (name, arguments) {
            ("many-taps?", []) => Value::Bool(self.premises.many_taps),
            ("note-tap", []) => {
                if state.frames().any(|frame| frame.is_counting) {
                    self.notes.flags |= Flags::MANY_TAPS;
                }
                Value::Nil
            }
            ("bag?", [items]) => Value::Bool(as_bag(items).is_some()),
            ("measured?", [items]) => {
                Value::Bool(items.as_collection().is_none() && self.length_of(items).is_some())
            }
            ("chain?", [init, items]) => {
                let is_short = items
                    .as_sequence()
                    .is_some_and(|it| it.len() as i64 <= MANY);
                Value::Bool(self.premises.counts && is_short && init.has(Traits::CHANNEL))
            }
            ("length", [_]) if !self.premises.counts => Value::Nil,
            ("length", [items]) => of_length(&Value::something(), self.length_of(items)),
            ("as-long-as", [length, items]) => match self.length_of(length) {
                Some(length) => of_length(items, Some(length)),
                None => items.clone(),
            },
            ("as-seq", [items]) => match (as_bag(items), items.as_sequence(), items.as_unknown()) {
                (Some((_, _, channel, length)), ..) => {
                    bag(Class::SEQ, false, channel, length.clone())
                }
                (_, Some(known), _) => Value::collection(Shape::LazySeq, known.to_vec()),
                (.., Some(unknown)) => of_length(
                    &Value::many(Class::SEQ, unknown.item()),
                    self.length_of(items),
                ),
                _ => items.clone(),
            },
            ("open-bag", [channel]) => bag(Class::VECTOR, true, channel, Value::Nil),
            ("bag-channel", [items]) => as_bag(items).map(|it| it.2.clone()).unwrap_or_default(),
            ("queue", []) => return self.new_channel(state, endless_cell()),
            ("cursor-over", [items]) => {
                let filling = match as_bag(items).and_then(|it| it.2.as_own_channel()) {
                    Some(channel) => Filling::Copy(channel.id),
                    None => {
                        let length = self
                            .length_of(items)
                            .expect("only what has a length is counted");
                        Filling::Count(self.amount(length, state.site()))
                    }
                };
                let starts_with = Some(filling);
                return self.new_channel(
                    state,
                    ChannelInfo {
                        starts_with,
                        ..endless_cell()
                    },
                );
            }
            ("walking", [Value::Channel(cursor), items, message]) => match message.parts() {
                [item] => Value::boxed(
                    Tag::Walk,
                    Value::vector(vec![item.clone(), cell(cursor.id)]),
                ),
                _ => {
                    let known = || join_all(items.parts());
                    let rest = Unknown {
                        item: Some(items.as_unknown().map_or_else(known, Unknown::item)),
                        filled: true,
                        ..Value::some(&[Class::SEQ]).blurred()
                    };
                    rest.with(Some(Measure::Rest(cursor.id)))
                }
            },
            ("cursor-of", [index]) => index.cursor().map(cell).unwrap_or_default(),
            ("attach" | "tested" | "used-up", [own, rest @ ..]) => {
                let Some(Measure::Index(index)) = own.measure() else {
                    unreachable!("only an index is tested");
                };
                let index = match rest {
                    [Value::Channel(cursor)] => Some(Index {
                        cursor: cursor.id,
                        ..index
                    }),
                    _ => (name == "tested").then_some(Index {
                        is_tested: true,
                        ..index
                    }),
                };
                let changed = own.measured(index.map(Measure::Index));
                state.replace_counter(own, &changed);
                changed
            }
            _ => return self.call_entry_helper(state, name, arguments),
        };
        self.give(state, value);
    }
}

fn endless_cell() -> ChannelInfo {
    let (kind, size) = (Buffer::Fixed, u64::from(u32::MAX));
    ChannelInfo::new(ChannelKind::Cell, BufferShape { kind, size })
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
