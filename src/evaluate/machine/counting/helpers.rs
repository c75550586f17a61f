//! The rules that `models/counting.clj` is written with.

use super::{as_bag, bag, cell, of_length};
use crate::check::format::program::{Buffer, Filling};
use crate::evaluate::host::Class;
use crate::evaluate::machine::{ChannelInfo, Flags, Limits, Machine, State};
use crate::evaluate::value::{
    BufferShape, ChannelKind, Index, Measure, Shape, Tag, Traits, Unknown, Value, join_all,
};

fn endless_cell() -> ChannelInfo {
    let (kind, size) = (Buffer::Fixed, u64::from(u32::MAX));
    ChannelInfo::new(ChannelKind::Cell, BufferShape { kind, size })
}

impl Machine<'_> {
    pub fn call_counting_helper(&mut self, mut state: State, name: &str, arguments: &[Value]) {
        let value = match (name, arguments) {
            ("many-taps?", []) => Value::Bool(self.premises.many_taps),
            ("note-tap", []) => {
                if state.frames().any(|frame| frame.is_counting) {
                    self.notes.flags |= Flags::MANY_TAPS;
                }
                Value::Nil
            }
            ("may-change?", [items]) => Value::Bool(self.may_change(items)),
            ("bag?", [items]) => Value::Bool(as_bag(items).is_some()),
            ("measured?", [items]) => {
                Value::Bool(items.as_collection().is_none() && self.length_of(items).is_some())
            }
            ("chain?", [init, items]) => {
                let is_short = items
                    .as_sequence()
                    .is_some_and(|it| it.len() as i64 <= Limits::MOST_UNROLLED);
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
                        if length.name.is_none() && length.plus <= Limits::MOST_UNROLLED {
                            self.notes.flags |= Flags::SHORT_LOOP_COUNTED;
                        }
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
                self.pay_for_search(&state, Traits::COUNTER);
                state.replace_counter(own, &changed);
                changed
            }
            _ => return self.call_entry_helper(state, name, arguments),
        };
        self.give(state, value);
    }
}
