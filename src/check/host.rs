//! What the checker asks of its host, and what the host answers.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::program::{ChannelId, LocalId, PayloadId, ProtocolId, Tables, or_default};
use crate::Error;
use crate::protocol::{Halt, Lazy, Request, SortId};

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

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
pub struct EdgeRequest {
    pub state: LocalId,
    pub branch: u32,
    pub input: Input,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
pub struct SlotRequest {
    pub state: LocalId,
    pub slot: u32,
}

/// Which of these sorts does the payload have?
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize, Serialize)]
pub struct MatchRequest {
    pub payload: PayloadId,
    pub protocol: ProtocolId,
    pub sorts: Vec<SortId>,
}

/// A call that the host must expand in one of the protocols.
#[derive(Clone, Debug, Serialize)]
pub struct Expansion {
    pub protocol: ProtocolId,
    pub request: Request,
}

/// May be empty: a long search pauses now and then, so that its host can give up.
#[derive(Debug, Default, Serialize)]
pub struct Requests {
    pub edges: BTreeSet<EdgeRequest>,
    pub slots: BTreeSet<SlotRequest>,
    pub matches: BTreeSet<MatchRequest>,
    pub expansions: Vec<Expansion>,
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
    pub outcomes: Vec<Outcome>,
}

/// One way for the maybes to fall: the sorts that match, and what is then known of the payload.
#[derive(Clone, Debug, Deserialize)]
pub struct Outcome {
    #[serde(default, deserialize_with = "or_default")]
    pub sorts: Vec<SortId>,
    /// The payload that was asked about, if absent.
    #[serde(default)]
    pub payload: Option<PayloadId>,
}

#[derive(Debug, Default, Deserialize)]
pub struct Answers {
    /// Entries to append.
    #[serde(default, deserialize_with = "or_default")]
    pub tables: Tables,
    #[serde(default)]
    pub edges: Vec<EdgeAnswer>,
    #[serde(default)]
    pub slots: Vec<SlotAnswer>,
    #[serde(default)]
    pub matches: Vec<MatchAnswer>,
    /// The host's own budget is spent, and it will answer nothing more.
    #[serde(default)]
    pub spent: bool,
}

/// Why a piece of work cannot go on.
#[derive(Debug)]
pub enum Stop {
    /// It can be tried again once the host has answered the [`Requests`].
    Ask,
    /// The search ends here, incomplete, for this reason.
    Limit(String),
    Failed(Error),
}

pub type Flow<T> = Result<T, Stop>;

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        match error {
            Error::Limit(reason) => Self::Limit(reason),
            error => Self::Failed(error),
        }
    }
}

impl Requests {
    pub fn is_empty(&self) -> bool {
        self.edges.is_empty()
            && self.slots.is_empty()
            && self.matches.is_empty()
            && self.expansions.is_empty()
    }

    /// Passes on what a protocol needs from the host, one call at a time for each protocol.
    pub(super) fn relay<T>(&mut self, protocol: ProtocolId, result: Lazy<T>) -> Flow<T> {
        result.map_err(|halt| match halt {
            Halt::Failed(error) => error.into(),
            Halt::Expand(request) => {
                if self.expansions.iter().all(|e| e.protocol != protocol) {
                    self.expansions.push(Expansion { protocol, request });
                }
                Stop::Ask
            }
        })
    }
}
