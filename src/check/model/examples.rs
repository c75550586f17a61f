//! Gives a program small sizes in place of its large and unknown ones, so that a search can find
//! short traces.
//!
//! Large numbers keep their order. With 64 workers and buffers of 1,024, the example has 2 workers
//! and buffers of 3.

use super::Model;
use crate::check::format::program::{Amount, Buffer, Channel, ChannelId, Filling, UNKNOWN};
use crate::check::state::channel::Content;
use crate::check::state::global::GlobalState;

/// A number up to this stays as it is.
const SMALL: u64 = 4;
const FIRST_EXAMPLE: u64 = 2;
const LAST_EXAMPLE: u64 = 6;

pub struct Examples {
    /// The program's large numbers, in order.
    large: Vec<u64>,
    sizes: Vec<u64>,
}

/// The channel's length or the size of its buffer, if that is known and large.
fn large_number(channel: &Channel) -> Option<u64> {
    let number = match channel.starts_with {
        Some(Filling::Count(Amount { size: None, plus })) => plus.try_into().ok()?,
        None if channel.buffer != Buffer::Promise && !channel.is_endless() => channel.size,
        _ => return None,
    };
    (number > SMALL && channel.unknown_size.is_none()).then_some(number)
}

impl Examples {
    fn number(&self, number: u64) -> u64 {
        match number {
            0..=SMALL => number,
            _ => LAST_EXAMPLE
                .min(FIRST_EXAMPLE + self.large.partition_point(|&it| it < number) as u64),
        }
    }

    fn amount(&self, Amount { size, plus }: Amount) -> u64 {
        match size {
            None => self.number(plus.max(0) as u64),
            Some(size) => {
                let value = self.sizes.get(size as usize).unwrap_or(&FIRST_EXAMPLE);
                value.saturating_add_signed(plus).min(1 << 10)
            }
        }
    }
}

impl Model {
    /// From now on, the program has small sizes. None is below its entry in `least_sizes`.
    pub fn use_examples(&mut self, least_sizes: &[u64]) {
        let channels = &self.tables().channels;
        let mut large: Vec<_> = channels.iter().filter_map(large_number).collect();
        large.sort_unstable();
        large.dedup();
        let mut sizes = least_sizes.to_vec();
        // A size that is only a buffer's stays least, so that a loop can overfill the buffer.
        for channel in channels {
            if let Some(Filling::Count(Amount {
                size: Some(size), ..
            })) = channel.starts_with
            {
                sizes[size as usize] = FIRST_EXAMPLE.max(sizes[size as usize]);
            }
        }
        self.examples = Some(Examples { large, sizes });
        self.shrink_buffers_from(0);
    }

    pub(super) fn shrink_buffers_from(&mut self, first: usize) {
        let Some(examples) = &self.examples else {
            return;
        };
        for channel in &mut self.program.tables.channels[first..] {
            channel.size = match (channel.unknown_size, large_number(channel)) {
                (Some(amount), _) => examples.amount(amount).max(1),
                (None, Some(size)) if channel.starts_with.is_none() => examples.number(size),
                _ => channel.size,
            };
        }
    }

    /// Gives a new channel the messages that it starts with, if any.
    pub(super) fn fill(&mut self, global: &mut GlobalState, channel: ChannelId) {
        let filled = match (self.tables().channel(channel).starts_with, &self.examples) {
            (Some(Filling::Count(amount)), Some(examples)) => Content::filled(std::iter::repeat_n(
                UNKNOWN,
                examples.amount(amount) as usize,
            )),
            (Some(Filling::Copy(source)), _) => {
                self.silent.affects_others = true;
                Content::filled(self.contents[global.content(source)].messages())
            }
            _ => return,
        };
        let content = self
            .contents
            .edit(global.content(channel), |it| *it = filled);
        global.set_content(channel, content);
    }
}
