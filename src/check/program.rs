//! A program as the host writes it: process automata over tables of channels and payloads.
//!
//! Every id is a position in one of the [`Tables`], which only ever grow.

use serde::{Deserialize, Deserializer, Serialize};

pub type SiteId = u32;
pub type LinkId = u32;
pub type ChannelId = u32;
pub type PayloadId = u32;
pub type LocalId = u32;
pub type ProtocolId = u32;

/// The payload of which nothing is known.
pub const UNKNOWN: PayloadId = 0;

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Program {
    pub version: u32,
    /// A session waits for its processes, so a leak is a deadlock.
    #[serde(default = "yes", deserialize_with = "or_default")]
    pub session: bool,
    /// The most states that a search may keep.
    #[serde(default)]
    pub budget: Option<usize>,
    #[serde(default = "yes", deserialize_with = "or_yes")]
    pub reduce: bool,
    #[serde(default = "yes", deserialize_with = "or_yes")]
    pub elide: bool,
    /// An incomplete end or an orphan never rejects.
    #[serde(default, deserialize_with = "or_default")]
    pub lenient: bool,
    /// A session whose main process has ended does not wait for processes that are parked on
    /// unlinked channels, provided that its protocols may end.
    #[serde(default, deserialize_with = "or_default")]
    pub leaves_parked: bool,
    /// Closing a linked, buffered channel first steps the monitor with a `send` for each put
    /// that waits on it.
    #[serde(default, deserialize_with = "or_default")]
    pub enqueues_at_close: bool,
    /// The host answers requests for edges, slots and matches that are not given.
    #[serde(default, deserialize_with = "or_default", skip_serializing)]
    pub lazy: bool,
    pub main: LocalId,
    #[serde(flatten)]
    pub tables: Tables,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Tables {
    #[serde(default, deserialize_with = "or_default")]
    pub sites: Vec<Site>,
    #[serde(default, deserialize_with = "or_default")]
    pub links: Vec<Link>,
    #[serde(default, deserialize_with = "or_default")]
    pub channels: Vec<Channel>,
    #[serde(default, deserialize_with = "or_default")]
    pub payloads: Vec<Payload>,
    #[serde(default, deserialize_with = "or_default")]
    pub states: Vec<Local>,
}

/// A channel operation in the source.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Site {
    #[serde(default, deserialize_with = "or_default")]
    pub dynamic: bool,
}

/// A pair of roles in one protocol.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize, Serialize)]
pub struct Link {
    #[serde(default)]
    pub protocol: ProtocolId,
    pub from: String,
    pub to: String,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Channel {
    #[serde(default, deserialize_with = "or_default")]
    pub buffer: Buffer,
    #[serde(default, deserialize_with = "or_default")]
    pub size: u64,
    #[serde(default)]
    pub link: Option<LinkId>,
    /// Handed out by [`Op::New`], and used again once nothing holds it.
    #[serde(default, deserialize_with = "or_default")]
    pub pooled: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Buffer {
    #[default]
    None,
    Fixed,
    Dropping,
    Sliding,
    Promise,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Payload {
    #[serde(default, deserialize_with = "or_default")]
    pub holds: Vec<ChannelId>,
    /// The protocols whose channels it gives access to.
    #[serde(default, deserialize_with = "or_default")]
    pub protocols: Vec<ProtocolId>,
    /// The labels of the sorts that it has. Read only if the program is not lazy.
    #[serde(default, deserialize_with = "or_default")]
    pub is: Vec<String>,
    /// The labels of the sorts that it may have.
    #[serde(default, deserialize_with = "or_default")]
    pub maybe: Vec<String>,
}

/// One state of a process.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Local {
    /// The pooled channels that the process can still reach.
    #[serde(default, deserialize_with = "or_default")]
    pub holds: Vec<ChannelId>,
    #[serde(flatten)]
    pub op: Op,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(tag = "op", rename_all = "kebab-case")]
pub enum Op {
    End,
    /// An uncaught exception, which stops the session.
    Abort,
    Choice {
        to: Vec<LocalId>,
    },
    Spawn {
        child: LocalId,
        to: LocalId,
    },
    NilPut {
        #[serde(default)]
        site: Option<SiteId>,
        to: LocalId,
    },
    Link {
        channel: ChannelId,
        link: LinkId,
        to: LocalId,
    },
    Escape {
        #[serde(default, deserialize_with = "or_default")]
        channels: Vec<ChannelId>,
        #[serde(default, deserialize_with = "or_default")]
        protocols: Vec<ProtocolId>,
        to: LocalId,
    },
    /// Takes the first slot whose channel nothing holds.
    New {
        #[serde(default, deserialize_with = "or_default")]
        slots: Vec<Slot>,
    },
    Close {
        channel: ChannelId,
        #[serde(default)]
        site: Option<SiteId>,
        to: LocalId,
    },
    Select {
        #[serde(default)]
        site: Option<SiteId>,
        branches: Vec<Branch>,
    },
}

#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub struct Slot {
    pub channel: ChannelId,
    pub to: LocalId,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Branch {
    #[serde(flatten)]
    pub offer: Offer,
    /// Where the process goes when the branch commits; for a take, with any payload not in `on`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub to: Option<LocalId>,
    /// Where it goes when the channel is closed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub closed: Option<LocalId>,
    #[serde(default, deserialize_with = "or_default")]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub on: Vec<Received>,
}

#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub struct Received {
    pub payload: PayloadId,
    pub to: LocalId,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(tag = "op", rename_all = "lowercase")]
pub enum Offer {
    Put {
        channel: ChannelId,
        #[serde(default)]
        payload: PayloadId,
        /// The put waits already, so a close does not fail it.
        #[serde(default, deserialize_with = "or_default")]
        parked: bool,
    },
    Take {
        channel: ChannelId,
    },
    /// A timeout or a foreign channel, which may fire at any time.
    Wait,
    Default,
}

impl Offer {
    pub fn channel(self) -> Option<ChannelId> {
        match self {
            Self::Put { channel, .. } | Self::Take { channel } => Some(channel),
            Self::Wait | Self::Default => None,
        }
    }
}

impl Op {
    pub fn site(&self) -> Option<SiteId> {
        match self {
            Self::NilPut { site, .. } | Self::Close { site, .. } | Self::Select { site, .. } => {
                *site
            }
            _ => None,
        }
    }

    pub fn branches(&self) -> &[Branch] {
        match self {
            Self::Select { branches, .. } => branches,
            _ => &[],
        }
    }

    /// The channels that a process in this state operates on.
    pub fn channels(&self) -> impl Iterator<Item = ChannelId> {
        let closing = match self {
            Self::Close { channel, .. } => Some(*channel),
            _ => None,
        };
        let offered = self.branches().iter().filter_map(|b| b.offer.channel());
        offered.chain(closing)
    }

    pub fn has_default(&self) -> bool {
        self.branches().iter().any(|b| b.offer == Offer::Default)
    }

    /// Adds every state known to follow this one, a spawned child included.
    pub fn successors(&self, out: &mut Vec<LocalId>) {
        match self {
            Self::End | Self::Abort => {}
            Self::Choice { to } => out.extend(to),
            Self::Spawn { child, to } => out.extend([child, to]),
            Self::NilPut { to, .. }
            | Self::Link { to, .. }
            | Self::Escape { to, .. }
            | Self::Close { to, .. } => out.push(*to),
            Self::New { slots } => out.extend(slots.iter().map(|slot| slot.to)),
            Self::Select { branches, .. } => {
                for branch in branches {
                    out.extend(branch.to.iter().chain(&branch.closed));
                    out.extend(branch.on.iter().map(|received| received.to));
                }
            }
        }
    }
}

impl Tables {
    pub fn op(&self, state: LocalId) -> &Op {
        &self.states[state as usize].op
    }

    pub fn channel(&self, channel: ChannelId) -> &Channel {
        &self.channels[channel as usize]
    }

    pub fn payload(&self, payload: PayloadId) -> &Payload {
        &self.payloads[payload as usize]
    }

    pub fn protocol_of(&self, link: LinkId) -> usize {
        self.links[link as usize].protocol as usize
    }

    pub fn is_dynamic(&self, site: SiteId) -> bool {
        self.sites[site as usize].dynamic
    }
}

fn yes() -> bool {
    true
}

fn or_yes<'de, D: Deserializer<'de>>(input: D) -> Result<bool, D::Error> {
    Ok(Option::deserialize(input)?.unwrap_or(true))
}

/// Reads null as the default, as hosts with nil-punning write it.
pub(super) fn or_default<'de, D, T>(input: D) -> Result<T, D::Error>
where
    D: Deserializer<'de>,
    T: Deserialize<'de> + Default,
{
    Ok(Option::deserialize(input)?.unwrap_or_default())
}
