//! The syntax of protocols. Every state of a protocol is a term too.
//!
//! A [`Term`] is only an id. The store maps it to a [`Node`], whose children are terms again.

pub mod backlog;
pub mod binding;
pub mod hole;
pub mod replicas;
pub mod service;
mod summary;

use super::action::{Action, SortId};
use replicas::Replicas;
use service::Form;
pub use summary::{Flags, Summary};

/// The id of a node in a store. It is valid until the next eviction, or while it is pinned.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Term(pub u32);

impl Term {
    /// Stands where there is no environment, history or body.
    pub const NONE: Self = Self(0);
    /// Allows no action, and may stop.
    pub const END: Self = Self(1);
    /// Allows no action, and may not stop.
    pub const STUCK: Self = Self(2);
    /// Allows any one action.
    pub const WILDCARD: Self = Self(3);
    /// The history before the first action.
    pub const EMPTY_HISTORY: Self = Self(4);
    /// In a call, stands for the history at the time the call is opened.
    pub const CURRENT_HISTORY: Self = Self(5);
    /// How many ids are reserved for the terms above.
    pub const CONSTANTS: u32 = 6;
}

/// What a payload must satisfy for a transition to be taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Guard {
    pub sort: Option<SortId>,
    /// An `Env` of the bound payloads that the sort reads, or `NONE`.
    pub env: Term,
    /// The host's number for this action, which is added to the history when it is taken.
    ///
    /// A service has no history, and keeps its [`Guard::route`] here, so that no term is larger.
    pub note: u32,
}

impl Guard {
    /// Lets every payload pass.
    pub const NONE: Self = Self {
        sort: None,
        env: Term::NONE,
        note: 0,
    };
    pub const WILDCARD: Self = Self {
        note: u32::MAX,
        ..Self::NONE
    };

    /// Marks a note that is a route. No host has that many actions.
    const ROUTED: u32 = 1 << 31;

    /// A `Route` for an action under `via` or `lossy`, the `PerKey` whose runs decide, or `NONE`.
    #[inline]
    pub fn route(self) -> Term {
        let route = self.note.checked_sub(Self::ROUTED);
        route
            .filter(|_| self.note != Self::WILDCARD.note)
            .map_or(Term::NONE, Term)
    }

    pub fn with_route(self, route: Term) -> Self {
        let note = match route {
            Term::NONE => self.note,
            _ => Self::ROUTED + route.0,
        };
        Self { note, ..self }
    }

    pub fn of(sort: SortId) -> Self {
        Self {
            sort: Some(sort),
            ..Self::NONE
        }
    }
}

/// One way to take an action: what the payload must satisfy, and the term that is left.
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
    /// A sequence, as its first part and the rest. The first part is never a `Cat`.
    Cat(Term, Term),
    /// A choice. Its branches are sorted and different, and none is an `Alt`.
    Alt(Box<[Term]>),
    /// Parts that interleave. They are sorted, and none is a `Par`.
    Par(Box<[Term]>),
    /// Any number of rounds of a term.
    Star(Term),
    /// A term in which only the actions of one role, and the two halves of a message, are ordered.
    Causal(Term),
    /// Under `causal`, equal parts of a `Par` that are tracked as one group.
    Replicas(Box<Replicas>),
    /// A use of a definition, whose body the host supplies on request. `history` is `NONE` unless
    /// the body depends on the actions so far.
    Call {
        id: u32,
        env: Term,
        history: Term,
    },
    /// `action`, then `body` with the payload as `variable`.
    Bind {
        variable: u32,
        action: Term,
        body: Term,
    },
    /// What is left of a recursive call under `causal`. With a guard, the call has taken `action`.
    /// With none, `action` has overtaken the call. See `causal::recursion`.
    Remainder {
        call: Term,
        action: Action,
        guard: Option<Guard>,
    },
    /// A form that only services have.
    Service(Box<Form>),
    /// A history, and the state that it led to.
    Traced(Term, Term),
    /// A history and the note of one more action.
    History(Term, u32),
    /// Variables, each with the slot in which the host keeps its payload.
    Env(Box<[(u32, u32)]>),
}

impl Node {
    pub fn each_child(&self, mut visit: impl FnMut(Term)) {
        match *self {
            Self::Constant | Self::Env(_) => {}
            Self::Act(_, guard) => [guard.env, guard.route()].into_iter().for_each(visit),
            Self::Service(ref form) => form.children().into_iter().for_each(visit),
            Self::Star(inner) | Self::Causal(inner) | Self::History(inner, _) => visit(inner),
            Self::Replicas(ref replicas) => {
                visit(replicas.round);
                replicas
                    .cohorts
                    .iter()
                    .for_each(|cohort| visit(cohort.term));
                replicas.held_kinds().iter().copied().for_each(visit);
            }
            Self::Alt(ref parts) | Self::Par(ref parts) => parts.iter().copied().for_each(visit),
            Self::Remainder { call, guard, .. } => {
                visit(call);
                let guard = guard.unwrap_or(Guard::NONE);
                [guard.env, guard.route()].into_iter().for_each(visit);
            }
            Self::Cat(first, second)
            | Self::Traced(first, second)
            | Self::Call {
                env: first,
                history: second,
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

    /// The host's id for the call that this node is, or for the sort that it tests.
    pub fn host_id(&self) -> Option<u32> {
        match *self {
            Self::Call { id, .. } => Some(id),
            Self::Act(_, guard) => guard.sort.map(|sort| sort.0),
            _ => None,
        }
    }

    pub fn heap_bytes(&self) -> usize {
        match self {
            Self::Alt(parts) | Self::Par(parts) => size_of_val(&**parts),
            Self::Replicas(replicas) => replicas.heap_bytes(),
            Self::Service(form) => size_of_val(&**form),
            Self::Env(entries) => size_of_val(&**entries),
            _ => 0,
        }
    }
}
