//! The syntax of protocols. Every state of a protocol is a term too.

use super::pool::Pool;
use super::turns::Turns;
use super::{Action, SortId};

/// The id of a node in a store. It is valid until the next eviction, or while it is pinned.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Term(pub u32);

impl Term {
    /// Stands where there is no environment, history or body.
    pub const NONE: Self = Self(0);
    pub const END: Self = Self(1);
    pub const STUCK: Self = Self(2);
    pub const WILDCARD: Self = Self(3);
    /// The history before the first action.
    pub const ORIGIN: Self = Self(4);
    /// In a call, stands for the history at the time the call is opened.
    pub const PRESENT: Self = Self(5);
    pub const CONSTANTS: u32 = 6;
}

/// What a payload must satisfy for a transition to be taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Guard {
    pub sort: Option<SortId>,
    /// The bound payloads that the sort reads.
    pub env: Term,
    /// What the host wants to see of this action in a history.
    pub note: u32,
}

impl Guard {
    pub const WILDCARD: Self = Self {
        sort: None,
        env: Term::NONE,
        note: u32::MAX,
    };

    pub fn of(sort: SortId) -> Self {
        Self {
            sort: Some(sort),
            env: Term::NONE,
            note: 0,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Edge {
    pub guard: Guard,
    pub to: Term,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Node {
    /// One of [`Term`]'s constants, or an evicted node.
    Constant,
    Act(Action, Guard),
    /// A list: the head is never a `Cat`.
    Cat(Term, Term),
    /// Sorted, with no repeats and no `Alt` within.
    Alt(Box<[Term]>),
    /// Sorted, with no `Par` within.
    Par(Box<[Term]>),
    Star(Term),
    Causal(Term),
    /// Under `causal`, equal loops that are dealt their rounds in turn.
    Turns(Turns),
    /// Under `causal`, equal loops that take jobs from one sender.
    Pool(Box<Pool>),
    Call {
        id: u32,
        env: Term,
        past: Term,
    },
    /// `action`, then `body` with the payload as `variable`.
    Bind {
        variable: u32,
        action: Term,
        body: Term,
    },
    /// What is left of a recursive call under `causal`, once `action` has been taken from it with
    /// this guard, or, with none, has overtaken it. It is opened like a call.
    Remainder {
        call: Term,
        action: Action,
        guard: Option<Guard>,
    },
    /// A state with the history that led to it.
    Traced(Term, Term),
    /// A history and the note of one more action.
    Past(Term, u32),
    /// Variables, each with the slot in which the host keeps its payload.
    Env(Box<[(u32, u32)]>),
}

impl Node {
    pub fn each_child(&self, mut visit: impl FnMut(Term)) {
        match *self {
            Self::Constant | Self::Env(_) => {}
            Self::Act(_, guard) => visit(guard.env),
            Self::Star(inner) | Self::Causal(inner) | Self::Past(inner, _) => visit(inner),
            Self::Turns(ref turns) => visit(turns.round),
            Self::Pool(ref pool) => {
                visit(pool.round);
                pool.owed().for_each(|(part, _)| visit(part));
            }
            Self::Alt(ref parts) | Self::Par(ref parts) => parts.iter().copied().for_each(visit),
            Self::Remainder { call, guard, .. } => {
                visit(call);
                visit(guard.map_or(Term::NONE, |guard| guard.env));
            }
            Self::Cat(first, second)
            | Self::Traced(first, second)
            | Self::Call {
                env: first,
                past: second,
                ..
            }
            | Self::Bind {
                action: first,
                body: second,
                ..
            } => {
                visit(first);
                visit(second);
            }
        }
    }

    pub fn heap_bytes(&self) -> usize {
        match self {
            Self::Alt(parts) | Self::Par(parts) => size_of_val(&**parts),
            Self::Turns(turns) => turns.heap_bytes(),
            Self::Pool(pool) => pool.heap_bytes(),
            Self::Env(entries) => size_of_val(&**entries),
            _ => 0,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Flags(pub u8);

impl Flags {
    /// It has calls or wildcards, so its actions cannot be read off.
    pub const OPAQUE: Self = Self(1);
    /// It reads a variable that has no payload yet.
    pub const OPEN: Self = Self(2);
    /// It reads the payload of the action being taken.
    pub const FRESH: Self = Self(4);
    /// It reads a payload that the host keeps.
    pub const HOLDS: Self = Self(8);
    /// It has a `Causal` node.
    pub const CAUSAL: Self = Self(16);
    /// It starts with a wide `Par` or a long `Causal`, which a monitor takes apart. Unlike the
    /// others, this flag is not inherited from every child.
    pub const SPLITS: Self = Self(32);

    pub fn has(self, flag: Self) -> bool {
        self.0 & flag.0 != 0
    }

    pub fn set(&mut self, flag: Self, on: bool) {
        self.0 = if on {
            self.0 | flag.0
        } else {
            self.0 & !flag.0
        };
    }
}

/// What is known of a term without walking it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Summary {
    /// The lanes whose actions it may take or hold up.
    pub lanes: u64,
    pub flags: Flags,
    /// Whether it may stop here. `None` while that depends on a call.
    pub stops: Option<bool>,
    /// For a `Cat`, how many parts follow its head, up to 255.
    pub length: u8,
}
