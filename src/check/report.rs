//! What the checker tells its host.

use serde::Serialize;

use super::program::{ChannelId, LinkId, PayloadId, ProtocolId, SiteId};
use crate::monitor::Residual;
use crate::protocol::Expected;

#[derive(Debug, Serialize)]
pub struct Report {
    pub version: u32,
    /// False if a limit ended the search. Nothing is then proved.
    pub complete: bool,
    /// The limit that ended it.
    pub limit: Option<String>,
    pub states: usize,
    /// Every run meets a fault outside the dynamic sites.
    pub rejected: bool,
    pub sites: Vec<SiteReport>,
    pub findings: Vec<Finding>,
    pub escaped: Escaped,
    pub plan: Vec<LinkPlan>,
    /// For each protocol, the monitor that goes with the plan, if it is not the full one.
    pub residuals: Vec<Option<Residual>>,
}

/// A site that a process reaches, on one link or on an unlinked channel.
#[derive(Debug, Serialize)]
pub struct SiteReport {
    pub site: Option<SiteId>,
    pub link: Option<LinkId>,
    pub doubt: Option<Doubt>,
    pub trace: Vec<Event>,
    pub expected: Vec<Expected>,
}

/// Why a commit may be refused. Of several doubts about a site, the greatest is reported.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Doubt {
    Payload,
    Escaped,
    Order,
}

#[derive(Debug, Serialize)]
pub struct Finding {
    pub kind: FindingKind,
    pub certainty: Certainty,
    pub trace: Vec<Event>,
    /// The sites that are refused, wait, spin or put nil.
    pub sites: Vec<SiteId>,
    pub expected: Vec<Expected>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum FindingKind {
    Violation,
    NilPut,
    Deadlock,
    Leak,
    Spin,
    Orphan,
    Incomplete,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Certainty {
    /// No run is free of faults.
    Always,
    Possible,
}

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

#[derive(Debug, Serialize)]
pub struct Escaped {
    pub channels: Vec<ChannelId>,
    pub protocols: Vec<ProtocolId>,
}

#[derive(Debug, Serialize)]
pub struct LinkPlan {
    pub link: LinkId,
    pub mode: Mode,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    Off,
    /// Steps the monitor, because a later check needs to know.
    Track,
    Check,
}
