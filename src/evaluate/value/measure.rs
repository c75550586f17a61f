//! What is known of how large an unknown is, in an attempt that proves by counting.
//!
//! A loop of many turns is run as one that takes from a *cursor*: a closed channel with a message
//! for each turn. The loop's variable then carries its cursor. Only the newest copy of the variable
//! may do so, since a turn uses a message up.

use super::{Tag, Traits, Unknown, Value};
use crate::check::format::program::ChannelId;

/// Stands for a value that the body works out once, so that its uses are known to agree.
pub type Name = u32;

/// A named number plus a constant, or only the constant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Quantity {
    pub name: Option<Name>,
    pub plus: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Measure {
    /// The value itself. With nothing added, it need not be a number.
    Is(Quantity),
    Length(Quantity),
    Index(Index),
    /// A seq that is not empty. The cursor has a message for each item after the first.
    Rest(ChannelId),
}

/// A number that steps by one towards a goal. The cursor has a message for each step that is left.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Index {
    pub cursor: ChannelId,
    pub goal: Quantity,
    pub step: i64,
    /// The message for the next step has been taken.
    pub is_tested: bool,
}

impl Quantity {
    pub fn known(plus: i64) -> Self {
        Self { name: None, plus }
    }

    pub fn named(name: Name) -> Self {
        Self {
            name: Some(name),
            plus: 0,
        }
    }

    /// `None` if the constant is beyond what the checker takes.
    pub fn add(self, more: i64) -> Option<Self> {
        let plus = self.plus.checked_add(more)?;
        (plus.unsigned_abs() < 1 << 31).then_some(Self { plus, ..self })
    }
}

impl Measure {
    pub fn cursor(self) -> Option<ChannelId> {
        match self {
            Self::Index(Index { cursor, .. }) | Self::Rest(cursor) => Some(cursor),
            Self::Is(_) | Self::Length(_) => None,
        }
    }
}

impl Value {
    pub fn measure(&self) -> Option<Measure> {
        self.as_unknown()?.measure
    }

    /// This unknown with another measure. Any other value stays as it is.
    pub fn measured(&self, measure: Option<Measure>) -> Self {
        match self.as_unknown() {
            Some(unknown) if unknown.measure != measure => Unknown::clone(unknown).with(measure),
            _ => self.clone(),
        }
    }

    /// What this value is as a number, if that is known or has a name.
    pub fn quantity(&self) -> Option<Quantity> {
        match (self, self.measure()) {
            (Self::Int(number, _), _) => Quantity::known(0).add(*number),
            (_, Some(Measure::Is(quantity))) => Some(quantity),
            _ => None,
        }
    }

    /// Applies `change` to each part that has a cursor or may still grow, innermost first.
    pub fn map_counters(&self, change: &impl Fn(&Self) -> Self) -> Self {
        match self.has(Traits::COUNTER) {
            true => change(&self.map_parts(|part| part.map_counters(change))),
            false => self.clone(),
        }
    }

    /// The cursor that this value itself can take from.
    pub fn cursor(&self) -> Option<ChannelId> {
        match self {
            Self::Boxed(boxed) if boxed.tag == Tag::Walk => {
                Some(boxed.content.parts().get(1)?.as_own_channel()?.id)
            }
            _ => self.measure()?.cursor(),
        }
    }

    /// A copy that can neither take from a cursor nor be added to.
    pub fn frozen(&self) -> Self {
        self.map_counters(&Self::itself_frozen)
    }

    /// The same, leaving its parts alone.
    pub fn itself_frozen(&self) -> Self {
        match self {
            Self::Boxed(boxed) => match boxed.tag {
                Tag::Walk => {
                    Self::boxed(Tag::Walk, Self::vector(boxed.content.parts()[..1].to_vec()))
                }
                Tag::Bag { class, .. } => Self::boxed(
                    Tag::Bag {
                        class,
                        is_open: false,
                    },
                    boxed.content.clone(),
                ),
                _ => self.clone(),
            },
            _ if self.cursor().is_some() => self.measured(None),
            _ => self.clone(),
        }
    }
}
