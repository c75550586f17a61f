//! How a term refers to a payload that `bind` has named.
//!
//! The host keeps such payloads in numbered slots, and a term says only which slot each variable
//! is in. Slots are used again, so a million different payloads pass through the same few states.
//!
//! Example: in `bind x = ask; answer(x)`, the slot of `x` is [`UNBOUND`] at first. In the
//! derivative by `ask` it is [`FRESH`]. The monitor then picks a free slot, say 0, and its state
//! becomes `answer(x in slot 0)`.

use super::service::Change;
use super::{Flags, Term};

/// The slot of a variable whose action has not happened.
pub const UNBOUND: u32 = u32::MAX;

/// The slot of the payload being sent, until a monitor picks one.
pub const FRESH: u32 = u32::MAX - 1;

/// The slot of a run's key, under `per-key`.
pub const KEY: u32 = u32::MAX - 2;

/// The slot of the payload of any job that a monitor holds outside its state.
pub const HELD: u32 = u32::MAX - 3;

/// A change to the slots that a term reads, or to some of its parts.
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
    /// Reads one slot in the place of another.
    Move {
        from: u32,
        to: u32,
    },
    /// Puts the id of a sort or a call in the place of a hole.
    Fill {
        hole: u32,
        id: u32,
    },
    /// Puts a body in the place of the call that is this hole.
    Unfold {
        hole: u32,
        body: Term,
    },
    /// Replaces a group of replicas that has a long queue.
    ReplaceGroup {
        from: Term,
        to: Term,
    },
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
            Self::Forget | Self::Move { .. } => flags.contains(Flags::READS_SLOT),
            Self::Fill { .. } | Self::Unfold { .. } => flags.contains(Flags::HOLES),
            Self::ReplaceGroup { .. } => flags.contains(Flags::LONG_QUEUE),
            Self::Service(_) => flags.contains(Flags::SERVICE),
        }
    }

    pub fn apply(self, binding: (u32, u32)) -> (u32, u32) {
        match self {
            Self::Assign { variable, slot } if binding == (variable, UNBOUND) => (variable, slot),
            Self::AssignFresh { slot } if binding.1 == FRESH => (binding.0, slot),
            Self::Forget if binding.1 < FRESH => (binding.0, 0),
            Self::Move { from, to } if binding.1 == from => (binding.0, to),
            _ => binding,
        }
    }

    /// What becomes of the id of a sort or a call.
    pub fn apply_to_id(self, own: u32) -> u32 {
        match self {
            Self::Fill { hole, id } if own == hole => id,
            _ => own,
        }
    }
}
