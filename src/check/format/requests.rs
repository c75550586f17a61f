//! The questions that the checker asks its host during a check, and the host's answers.
//!
//! For example, a run may reach a take in local state 4 with payload 2 waiting. If the program does
//! not say what follows, the checker sends an [`EdgeRequest`]. The host interprets the process up
//! to its next operation, and answers with that state and any new table entries.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::program::{ChannelId, LocalId, PayloadId, ProtocolId, Tables, or_default};
use crate::check::support::interrupt::{Interrupt, Interruptible};
use crate::protocol::{Halt, Lazy, Request, RoleId, SortId};

/// How a branch of a select completes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(untagged)]
pub enum Input {
    Signal(Signal),
    Payload(PayloadId),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Signal {
    Done,
    Closed,
}

/// Asks which state follows when a branch completes with this input.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
pub struct EdgeRequest {
    pub state: LocalId,
    pub branch: u32,
    pub input: Input,
}

/// Asks for one more channel for a `new` operation, because all its channels are in use.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
pub struct SlotRequest {
    pub state: LocalId,
    pub slot: u32,
}

/// Asks which of these sorts a payload has.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize, Serialize)]
pub struct MatchRequest {
    pub payload: PayloadId,
    pub protocol: ProtocolId,
    pub sorts: Vec<SortId>,
}

/// A sort or another expression of a service, with the bound payloads that it reads.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Expression {
    pub protocol: ProtocolId,
    pub id: SortId,
    pub reads: Vec<PayloadId>,
}

/// Asks what a service's monitor would ask about real values. The answer has one [`Case`] or more.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum ValueRequest {
    /// Has the payload this sort? The case's value is what is then known of the payload.
    Sort(Expression, PayloadId),
    /// Does this function give the payload a key? The case's value is that key.
    Key(Expression, PayloadId),
    Equal(PayloadId, PayloadId),
    /// Does the expression surely give a channel that can be linked? The case's value is that
    /// channel, and the host adds a link for the pair of roles.
    Channel(Expression, (RoleId, RoleId)),
}

#[derive(Clone, Copy, Debug)]
pub struct Case {
    pub holds: bool,
    pub value: u32,
}

/// A call that the host must expand in one of the protocols.
#[derive(Clone, Debug, Serialize)]
pub struct Expansion {
    pub protocol: ProtocolId,
    pub request: Request,
}

/// A batch of questions. It may be empty: a long search pauses so that its host can cancel it.
#[derive(Debug, Default, Serialize)]
pub struct Requests {
    pub edges: BTreeSet<EdgeRequest>,
    pub slots: BTreeSet<SlotRequest>,
    pub matches: BTreeSet<MatchRequest>,
    pub expansions: Vec<Expansion>,
    #[serde(skip)]
    pub values: BTreeSet<ValueRequest>,
}

#[derive(Debug, Deserialize)]
pub struct EdgeAnswer {
    #[serde(flatten)]
    pub request: EdgeRequest,
    pub to: LocalId,
}

#[derive(Debug, Deserialize)]
pub struct SlotAnswer {
    #[serde(flatten)]
    pub request: SlotRequest,
    pub channel: ChannelId,
    pub to: LocalId,
}

#[derive(Debug, Deserialize)]
pub struct MatchAnswer {
    #[serde(flatten)]
    pub request: MatchRequest,
    pub outcomes: Vec<MatchOutcome>,
}

/// One possible answer to a [`MatchRequest`]. A payload that is not fully known has several.
#[derive(Clone, Debug, Deserialize)]
pub struct MatchOutcome {
    #[serde(default, deserialize_with = "or_default")]
    pub sorts: Vec<SortId>,
    /// What is known of the payload in this case. If absent, nothing new is known.
    #[serde(default)]
    pub payload: Option<PayloadId>,
}

#[derive(Debug, Default, Deserialize)]
pub struct Answers {
    /// The entries to append to the program's tables.
    #[serde(default, deserialize_with = "or_default")]
    pub tables: Tables,
    #[serde(default)]
    pub edges: Vec<EdgeAnswer>,
    #[serde(default)]
    pub slots: Vec<SlotAnswer>,
    #[serde(default)]
    pub matches: Vec<MatchAnswer>,
    #[serde(skip)]
    pub values: Vec<(ValueRequest, Vec<Case>)>,
    /// The host's own budget is spent, and it will answer nothing more.
    #[serde(default)]
    pub spent: bool,
}

impl Requests {
    pub fn is_empty(&self) -> bool {
        self.edges.is_empty()
            && self.slots.is_empty()
            && self.matches.is_empty()
            && self.expansions.is_empty()
            && self.values.is_empty()
    }

    /// Turns a protocol's need for a call's body into a request. A batch holds one for each
    /// protocol.
    pub(in crate::check) fn relay<T>(
        &mut self,
        protocol: ProtocolId,
        result: Lazy<T>,
    ) -> Interruptible<T> {
        result.map_err(|halt| match halt {
            Halt::Failed(error) => error.into(),
            Halt::Expand(request) => {
                if self.expansions.iter().all(|e| e.protocol != protocol) {
                    self.expansions.push(Expansion { protocol, request });
                }
                Interrupt::NeedsHost
            }
        })
    }
}
