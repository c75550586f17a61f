//! Decides which of the stops that make a channel draw it from one pool.

use std::hash::{Hash, Hasher};

use rustc_hash::FxHasher;

use crate::evaluate::machine::{ChannelInfo, Machine, Stop};
use crate::evaluate::value::{Shape, Tag, Traits, Value};

struct Likeness<'a> {
    machine: &'a Machine<'a>,
    made: &'a ChannelInfo,
    hasher: FxHasher,
}

impl Likeness<'_> {
    fn add(&mut self, value: &Value) {
        let counts = self.machine.premises.counts;
        match value {
            // A loop's first turn gathers into an empty vector, and the others into a bag.
            Value::Boxed(boxed) if matches!(boxed.tag, Tag::Bag { is_open: true, .. }) => {}
            _ if counts && value.shape() == Some(Shape::Vector) && value.parts().is_empty() => {}
            // Counting adds up all channels of one pool, so those of different stages stay apart.
            Value::Channel(held) if counts => {
                let held_info = &self.machine.channels[held.id as usize];
                let is_own = (held_info.site, held_info.kind, held_info.buffer)
                    == (self.made.site, self.made.kind, self.made.buffer);
                (!is_own).then_some(held.id).hash(&mut self.hasher);
            }
            _ if !value.has(Traits::CHANNEL) => value.hash(&mut self.hasher),
            _ => {
                if let Value::Closure(closure) = value {
                    closure.group.hash(&mut self.hasher);
                }
                value.parts().len().hash(&mut self.hasher);
                value.parts().iter().for_each(|part| self.add(part));
            }
        }
    }
}

fn has_set_of_channels(value: &Value) -> bool {
    value.has(Traits::CHANNEL)
        && (value.shape() == Some(Shape::Set) || value.parts().iter().any(has_set_of_channels))
}

/// A hash that does not tell channels apart, so that a loop which makes one on each turn draws them
/// all from one pool.
pub fn likeness<'a>(machine: &'a Machine<'a>, stop: &Stop, made: &'a ChannelInfo) -> u64 {
    // The states of a set are its subsets, so its members should be as few as they can.
    if stop.values().into_iter().any(has_set_of_channels) {
        return 0;
    }
    let mut hasher = FxHasher::default();
    if let Some(state) = &stop.state {
        for frame in state.frames() {
            (frame.at(), frame.context, &frame.undecided).hash(&mut hasher);
        }
        (state.is_main, &state.choice_free).hash(&mut hasher);
    }
    let mut likeness = Likeness {
        machine,
        made,
        hasher,
    };
    stop.values()
        .into_iter()
        .for_each(|value| likeness.add(value));
    likeness.hasher.finish()
}
