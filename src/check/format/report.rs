//! The result of a check, as the host receives it.

use serde::Serialize;

use super::program::{ChannelId, LinkId, PayloadId, ProtocolId, SiteId};
use crate::monitor::Residual;
use crate::protocol::Expected;

#[derive(Debug, Default, Serialize)]
pub struct Report {
    pub version: u32,
    /// False if a limit ended the search. Nothing is then proved, unless `sites_hold`.
    pub complete: bool,
    /// The report is not complete, but counting has proved each site that has no doubt.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub sites_hold: bool,
    /// A service could not be followed, so nothing in the report holds.
    #[serde(skip)]
    pub lost_service: bool,
    /// The session may end while a process waits for an outsider.
    #[serde(skip)]
    pub leaves_waiting: bool,
    /// A protocol may be unfinished at a point where only outsiders could move a process.
    #[serde(skip)]
    pub needs_outsider: bool,
    /// A description of that limit.
    pub limit: Option<String>,
    /// What made the states so many, if a limit was met.
    #[serde(skip)]
    pub growth: Option<Growth>,
    pub states: usize,
    /// For a program that is proved by counting, the least value of each size that is covered.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub least_sizes: Vec<u64>,
    /// Every run meets a fault at a site that is not marked dynamic.
    pub rejected: bool,
    pub sites: Vec<SiteReport>,
    pub findings: Vec<Finding>,
    pub escaped: Escaped,
    pub plan: Vec<LinkPlan>,
    /// For each protocol, the smaller monitor that the plan needs in place of the full one, if any.
    pub residuals: Vec<Option<Residual>>,
}

#[derive(Clone, Copy, Debug)]
pub struct Growth {
    pub cause: Cause,
    /// Fewer new states were being found than before, so a larger budget may well be enough.
    pub is_slowing: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cause {
    /// A process reaches this site with many different values.
    Data { site: SiteId },
    /// This channel's buffer has many different contents.
    Buffer { channel: ChannelId },
    /// So many processes stand at this site at once.
    Processes { site: SiteId, count: usize },
}

/// The verdict on one site, when it is used with one link or with an unlinked channel.
#[derive(Debug, Serialize)]
pub struct SiteReport {
    pub site: Option<SiteId>,
    pub link: Option<LinkId>,
    /// Why the monitor may refuse the operation. `None` means that it is proved.
    pub doubt: Option<Doubt>,
    pub trace: Vec<Event>,
    pub expected: Vec<Expected>,
}

/// Why a commit may be refused. If a site has several doubts, the last in this list is reported.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Doubt {
    /// The payload may lack the sort that the protocol asks for.
    Payload,
    /// The checker does not know the monitor's state, usually because unseen code can change it.
    Escaped,
    /// The protocol may not allow the action at that moment.
    Order,
}

/// A fault that some run meets, with a shortest trace to it.
#[derive(Debug, Serialize)]
pub struct Finding {
    pub kind: FindingKind,
    pub certainty: Certainty,
    pub trace: Vec<Event>,
    /// The sites that are refused, wait, spin or put nil.
    pub sites: Vec<SiteId>,
    pub expected: Vec<Expected>,
    #[serde(skip)]
    pub guesses: Guesses,
    /// Where the main process is at the end of the trace.
    #[serde(skip)]
    pub main_site: Option<SiteId>,
}

/// What the run to a finding takes for granted.
#[derive(Clone, Copy, Debug, Default)]
pub struct Guesses {
    /// A process makes a choice that the program does not settle.
    pub choice: bool,
    /// An outsider does something with a channel that has escaped.
    pub outsider: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum FindingKind {
    /// The monitor refuses a commit.
    Violation,
    NilPut,
    /// A process waits for ever, and it is the main process or a session waits for it.
    Deadlock,
    /// A process waits for ever, and nothing waits for it.
    Leak,
    /// A loop keeps using a channel that is closed.
    Spin,
    /// A message is left unread in a linked channel.
    Orphan,
    /// The processes end before the protocol may.
    Incomplete,
    /// More processes than `max_waiting` wait at one end of a channel.
    Overflow,
    /// A run reaches a site that `warns`.
    Warning,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Certainty {
    /// No run is free of faults. For a finding other than a leak, a leak does not count as one.
    Always,
    Possible,
}

/// One step of a trace.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Event {
    #[serde(rename = "type")]
    pub kind: EventKind,
    pub channel: Option<ChannelId>,
    pub link: Option<LinkId>,
    pub payload: Option<PayloadId>,
    pub put: Option<SiteId>,
    pub take: Option<SiteId>,
    /// The site of an event that has one process.
    pub site: Option<SiteId>,
    pub refused: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum EventKind {
    Sync,
    Send,
    Receive,
    Close,
    ClosedTake,
    ClosedPut,
    Wait,
    Default,
    NilPut,
}

#[derive(Debug, Default, Serialize)]
pub struct Escaped {
    pub channels: Vec<ChannelId>,
    pub protocols: Vec<ProtocolId>,
}

#[derive(Debug, Serialize)]
pub struct LinkPlan {
    pub link: LinkId,
    pub mode: Mode,
}

/// What the run time does with the commits on one link.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    /// The monitor does not see them.
    Off,
    /// They are proved, but step the monitor because a later check depends on them.
    Track,
    /// They step the monitor, which may refuse them.
    Check,
}
