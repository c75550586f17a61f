//! How a group of replicas says that a monitor keeps part of a long queue outside the term.
//!
//! `causal::replicas::backlog` moves rounds between the two, and says why that changes nothing.

use super::Term;
use crate::protocol::action::Action;

/// How many rounds of a queue stay in the term.
pub const WINDOW: u64 = 4;

/// A place in a group where rounds can pile up without bound.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Queue {
    /// The jobs of a pool that this action has put, and that have not been taken.
    Jobs(Action),
    /// The results of a pool that wait for this dequeue.
    Results(Term),
    /// Rounds in turn that lack just these steps, with one bit for each step. The action is the
    /// round's first, and tells groups apart.
    Steps(Action, u64),
}

/// What a group knows of the rounds that are kept outside it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Held {
    pub queues: Vec<Queue>,
    /// What is left to do of each kind of job that is held. `END` is a vacant place.
    pub kinds: Vec<Term>,
}

/// What the groups in a state need done with a queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Need {
    /// No round is held yet, and the queue has just outgrown the window.
    Begin,
    HoldOne,
    Nothing,
    ReturnOne,
    /// The groups that hold the queue no longer agree on its length.
    ReturnAll,
}

/// The move of one round out of a state or into it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Transfer {
    /// `stored` is the slot that the step has filled, which may be the payload of the round.
    Hold { begins: bool, stored: Option<u32> },
    Return {
        round: Round,
        last_of_kind: bool,
        last: bool,
    },
}

/// A round outside the term. Only jobs have more than one kind, or a payload in a slot.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Round {
    pub kind: u32,
    pub slot: Option<u32>,
}
