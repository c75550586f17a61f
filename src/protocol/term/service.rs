//! The terms that only the protocols of services have.
//!
//! They say what a term alone cannot know: which conversations are open, which channel a message
//! came on, and what time it is. A term only has a slot for each of these, as it has for a bound
//! payload, and `monitor::service` keeps what is in the slots.
//!
//! An *expression* is something that the host evaluates, such as a key function. It has an id and
//! reads bound payloads just as a sort does, so it is kept as an `Act` of no action.

use bitflags::bitflags;

use super::Term;
use crate::protocol::action::Action;

bitflags! {
    /// What a protocol may use, in any of its calls. A host says so before the first monitor.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Features: u8 {
        /// Any form of this module.
        const SERVICE = 1;
        const VIA = 1 << 1;
        const WITHIN = 1 << 2;
        /// The protocol is only the outline of a service, for the checker. It has no keys, so any
        /// run of a `per-key` may take any message.
        const OUTLINE = 1 << 3;
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Form {
    PerKey(PerKey),
    Within(Within),
    /// How an action travels. `channel` is the expression of its `via`, or `NONE`.
    Route {
        channel: Term,
        lossy: bool,
    },
    /// A body that the host builds from a payload, as soon as that is bound. Until then, `passed`
    /// has the actions that have overtaken it.
    Decide {
        expression: Term,
        passed: Vec<Action>,
    },
}

/// Any number of runs of a body, one for each key.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct PerKey {
    /// The expression that gives a payload's key.
    pub key: Term,
    /// The body as it was written. It has every action that an open run may take.
    pub body: Term,
    /// What a new run may do. Under `causal`, each action that goes ahead narrows this.
    pub start: Term,
    /// An `Env` with the slot that names the group of open runs, or `NONE` before the first run.
    pub group: Term,
    /// The actions that have overtaken the group, sorted.
    pub passed: Vec<Action>,
    pub hold: Hold,
}

/// What the open runs of a group rule out. A monitor sets this for one step, and then clears it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Hold {
    /// Some run may not stop.
    pub owes: bool,
    /// The action of this step cannot overtake some run.
    pub blocks: bool,
}

/// A body that must come to where it may stop in time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Within {
    pub nanoseconds: u64,
    pub body: Term,
    /// An `Env` with the slot of the time at which the body became possible, or `NONE`.
    pub clock: Term,
    /// The body has taken an action, so nothing can stop its clock any more.
    pub entered: bool,
    pub expired: bool,
}

impl Form {
    pub fn children(&self) -> [Term; 4] {
        const NONE: Term = Term::NONE;
        match *self {
            Self::PerKey(ref it) => [it.key, it.body, it.start, it.group],
            Self::Within(it) => [it.body, it.clock, NONE, NONE],
            Self::Route { channel: only, .. }
            | Self::Decide {
                expression: only, ..
            } => [only, NONE, NONE, NONE],
        }
    }
}

/// A change that a monitor makes to the forms in its state.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Change {
    /// Stops the clock of each `within` that has taken no action.
    StopClocks,
    /// The clock in this slot has run for so long.
    Expire {
        slot: u32,
        nanoseconds: u64,
    },
    /// Lifts each deadline that has passed.
    Forgive,
    Hold {
        slot: u32,
        hold: Hold,
    },
    /// The group in this slot has no open run.
    Disband {
        slot: u32,
    },
    /// Puts the host's body in the place of a `Decide`.
    Decide {
        decide: Term,
        body: Term,
    },
}

/// Adds an action to a sorted list, unless it is there.
pub fn note_passed(passed: &mut Vec<Action>, action: Action) {
    if let Err(at) = passed.binary_search(&action) {
        passed.insert(at, action);
    }
}
