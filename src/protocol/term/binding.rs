//! How a term refers to a payload that `bind` has named.
//!
//! The host keeps such payloads in numbered slots, and a term says only which slot each variable
//! is in. Slots are used again, so a million different payloads pass through the same few states.
//!
//! Example: in `bind x = ask; answer(x)`, the slot of `x` is [`UNBOUND`] at first. In the
//! derivative by `ask` it is [`FRESH`]. The monitor then picks a free slot, say 0, and its state
//! becomes `answer(x in slot 0)`.

use super::Flags;
use super::service::Change;

/// The slot of a variable whose action has not happened.
pub const UNBOUND: u32 = u32::MAX;

/// The slot of the payload being sent, until a monitor picks one.
pub const FRESH: u32 = u32::MAX - 1;

/// The slot of a run's key, under `per-key`.
pub const KEY: u32 = u32::MAX - 2;

/// A change to the slots that a term reads, or to the forms of a service.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Rewrite {
    /// Gives a slot to a free variable.
    Assign {
        variable: u32,
        slot: u32,
    },
    /// Gives a slot to the payload being sent.
    AssignFresh {
        slot: u32,
    },
    /// Puts every payload in slot 0, so that terms can be compared apart from their slots.
    Forget,
    Service(Change),
}

/// The flags of an `Env` with these pairs of a variable and a slot.
pub fn flags(bindings: &[(u32, u32)]) -> Flags {
    let mut flags = Flags::default();
    for &(_, slot) in bindings {
        let flag = match slot {
            UNBOUND => Flags::READS_UNBOUND,
            FRESH => Flags::READS_FRESH,
            _ => Flags::READS_SLOT,
        };
        flags.insert(flag);
    }
    flags
}

impl Rewrite {
    /// Whether a term with these flags may be changed.
    pub fn affects(self, flags: Flags) -> bool {
        match self {
            Self::Assign { slot, .. } => slot != UNBOUND && flags.contains(Flags::READS_UNBOUND),
            Self::AssignFresh { .. } => flags.contains(Flags::READS_FRESH),
            Self::Forget => flags.contains(Flags::READS_SLOT),
            Self::Service(_) => flags.contains(Flags::SERVICE),
        }
    }

    pub fn apply(self, binding: (u32, u32)) -> (u32, u32) {
        match self {
            Self::Assign { variable, slot } if binding == (variable, UNBOUND) => (variable, slot),
            Self::AssignFresh { slot } if binding.1 == FRESH => (binding.0, slot),
            Self::Forget if binding.1 < FRESH => (binding.0, 0),
            _ => binding,
        }
    }
}
