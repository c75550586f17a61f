//! The actions that a protocol is made of, by id for the core and by name for hosts and people.
//!
//! An action is one event on the channel from one role to another. A message on an unbuffered
//! channel is one action, a `Sync`. On a buffered channel it is two: the enqueue, `Send`, and the
//! dequeue, `Receive`. A sort is a test on a payload, such as a class or a predicate. The core
//! knows a sort only by its id, and the host runs the test.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct RoleId(pub u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct SortId(pub u32);

impl SortId {
    /// A sort id uses this many bits. A state space uses the bits above them to tell apart the
    /// instances of one sort that read different bound payloads.
    pub(super) const BITS: u32 = 20;

    /// The sort itself, whichever instance this is.
    pub fn base(self) -> Self {
        Self(self.0 & ((1 << Self::BITS) - 1))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Sync,
    Send,
    Receive,
    Close,
}

impl Kind {
    pub const ALL: [Self; 4] = [Self::Sync, Self::Send, Self::Receive, Self::Close];

    pub fn has_payload(self) -> bool {
        matches!(self, Self::Sync | Self::Send)
    }

    pub fn name(self) -> &'static str {
        ["sync", "send", "receive", "close"][self as usize]
    }
}

/// One event on the channel from one role to another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Action {
    pub kind: Kind,
    pub from: RoleId,
    pub to: RoleId,
}

impl Action {
    /// An action that only the wildcard allows.
    pub(super) const UNNAMED: Self = Self {
        kind: Kind::Sync,
        from: RoleId(u32::MAX),
        to: RoleId(u32::MAX),
    };

    fn actors(self) -> [RoleId; 2] {
        match self.kind {
            Kind::Sync => [self.from, self.to],
            Kind::Send | Kind::Close => [self.from; 2],
            Kind::Receive => [self.to; 2],
        }
    }

    /// Whether, under `causal`, this may happen before an action written ahead of it.
    pub(super) fn may_overtake(self, earlier: Self) -> bool {
        let awaits_it = (self.kind, earlier.kind) == (Kind::Receive, Kind::Send)
            && (self.from, self.to) == (earlier.from, earlier.to);
        let theirs = earlier.actors();
        !awaits_it && !self.actors().iter().any(|role| theirs.contains(role))
    }

    /// The dequeue that belongs to this action, if it is an enqueue.
    pub(super) fn dequeue(self) -> Option<Self> {
        let kind = Kind::Receive;
        (self.kind == Kind::Send).then_some(Self { kind, ..self })
    }

    /// The lanes of the roles that take this action. A lane is one bit of a word, picked by the
    /// role's id modulo 64. Two sets of lanes that do not overlap have no role in common.
    pub(crate) fn lanes(self) -> u64 {
        let [first, second] = self.actors();
        lane(first) | lane(second)
    }

    /// The lanes whose actions may have to wait for this one. A dequeue waits for its enqueue.
    pub(super) fn blocked_lanes(self) -> u64 {
        match self.kind {
            Kind::Send => lane(self.from) | lane(self.to),
            _ => self.lanes(),
        }
    }

    /// The action in 62 bits, as a key.
    #[inline]
    pub(crate) fn packed(self) -> u64 {
        const ROLE: u32 = (1 << 30) - 1;
        u64::from(self.from.0 & ROLE) << 32 | u64::from(self.to.0 & ROLE) << 2 | self.kind as u64
    }
}

fn lane(role: RoleId) -> u64 {
    1 << (role.0 % 64)
}

/// The label of a transition. An action has a sort if it has a payload.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Move {
    Act(Action, Option<SortId>),
    Wildcard,
}

/// An action by name. A payload's sort defaults to `Object`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Label {
    pub kind: Kind,
    pub from: String,
    pub to: String,
    pub sort: Option<String>,
}

/// A move by name. The wildcard has the type `any` and no roles.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct Expected {
    #[serde(rename = "type")]
    pub kind: &'static str,
    pub sender: Option<String>,
    pub receiver: Option<String>,
    pub sort: Option<String>,
}

impl fmt::Display for Expected {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Some(from), Some(to)) = (&self.sender, &self.receiver) else {
            return f.write_str("★");
        };
        let sort = self.sort.as_deref().unwrap_or("Object");
        match self.kind {
            "sync" => write!(f, "‽({sort},{from},{to})"),
            "send" => write!(f, "!({sort},{from},{to})"),
            "receive" => write!(f, "?({from},{to})"),
            _ => write!(f, "C({from},{to})"),
        }
    }
}
