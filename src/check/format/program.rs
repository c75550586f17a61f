//! A program as the host writes it.
//!
//! All processes share one state machine, whose states are called *local states*. Each local state
//! has one operation, such as a put or a spawn, and names the states that follow it.
//!
//! Every id is a position in one of the [`Tables`]. A host may append to them during a check, but
//! never changes an entry.

use std::collections::BTreeSet;

use serde::{Deserialize, Deserializer, Serialize};

pub type SiteId = u32;
pub type LinkId = u32;
pub type ChannelId = u32;
pub type PayloadId = u32;
pub type LocalId = u32;
pub type ProtocolId = u32;
pub type SizeId = u32;

/// The payload of which nothing is known.
pub const UNKNOWN: PayloadId = 0;

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Program {
    pub version: u32,
    /// The program is a session, which waits for its processes. A leak is then a deadlock.
    #[serde(default = "yes", deserialize_with = "or_default")]
    pub session: bool,
    /// The most states that a search may keep.
    #[serde(default)]
    pub budget: Option<usize>,
    /// Whether to use partial-order reduction.
    #[serde(default = "yes", deserialize_with = "or_yes")]
    pub reduce: bool,
    /// Whether the plan may leave out the checks that were proved.
    #[serde(default = "yes", deserialize_with = "or_yes")]
    pub elide: bool,
    /// An unfinished protocol or an unread message does not reject the program.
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
    /// The program is proved by counting. A search at small sizes looks for what that leaves open.
    #[serde(default, deserialize_with = "or_default")]
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub counting: bool,
    /// The program is partial, and the host answers requests for the rest.
    #[serde(default, deserialize_with = "or_default", skip_serializing)]
    pub lazy: bool,
    /// It is a finding if more processes than this wait at one end of a channel. Only the evaluator
    /// sets it.
    #[serde(skip)]
    pub max_waiting: Option<usize>,
    /// The host answers requests about values, so the keys and reply channels of a service can be
    /// followed. Only the evaluator sets it.
    #[serde(skip)]
    pub follows_services: bool,
    /// The state in which the main process starts.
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
    #[serde(default, deserialize_with = "or_default")]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub sizes: Vec<Size>,
}

/// A whole number that is not known, and is the same throughout a run.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Size {
    /// It is taken to be at least 1 if it says how many processes to start.
    #[serde(default, deserialize_with = "or_default")]
    pub may_size_pool: bool,
}

/// A size plus a constant, or only the constant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize, Serialize)]
pub struct Amount {
    #[serde(default)]
    pub size: Option<SizeId>,
    #[serde(default, deserialize_with = "or_default")]
    pub plus: i64,
}

/// The messages of a channel that is closed as soon as it is made. A process that takes them one by
/// one makes a loop of that length.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Filling {
    /// So many messages of which nothing is known.
    Count(Amount),
    /// The messages that this channel holds.
    Copy(ChannelId),
}

/// A channel operation in the source.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Site {
    /// The operation is always checked at run time, and a fault at it does not reject the program.
    #[serde(default, deserialize_with = "or_default")]
    pub dynamic: bool,
    /// It is a finding to take a default branch here, or to put on a channel that no one else
    /// holds. That does not make the run a failure. Only the evaluator sets this.
    #[serde(skip)]
    pub warns: bool,
}

/// A sender and a receiver in one protocol. The monitor sees the operations on their channels.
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
    /// Stands in place of `size`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unknown_size: Option<Amount>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub starts_with: Option<Filling>,
    #[serde(default)]
    pub link: Option<LinkId>,
    /// [`Op::New`] hands this channel out, and may do so again once nothing holds it.
    #[serde(default, deserialize_with = "or_default")]
    pub pooled: bool,
    /// Only the evaluator sets this.
    #[serde(skip)]
    pub peer: Option<Peer>,
}

/// A well-behaved party at the far end of a channel. It takes whatever is put, and may send any
/// number of messages.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Peer {
    /// It may close the channel in place of sending a message.
    Closing,
    Endless,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Buffer {
    #[default]
    None,
    Fixed,
    Dropping,
    Sliding,
    Promise,
}

/// What is known about the values of some messages.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Payload {
    /// The channels that the value contains.
    #[serde(default, deserialize_with = "or_default")]
    pub holds: Vec<ChannelId>,
    /// The protocols whose channels can be reached through the value.
    #[serde(default, deserialize_with = "or_default")]
    pub protocols: Vec<ProtocolId>,
    /// The labels of the sorts that the value surely has. A lazy program is asked instead.
    #[serde(default, deserialize_with = "or_default")]
    pub is: Vec<String>,
    /// The labels of the sorts that the value may or may not have.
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

/// What a process does in one local state. `to` is the state that follows.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(tag = "op", rename_all = "kebab-case")]
pub enum Op {
    End,
    /// An uncaught exception, which stops the session.
    Abort,
    /// Goes on at any of these states.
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
    /// Hands channels, or all channels of some protocols, to code that the checker cannot see.
    Escape {
        #[serde(default, deserialize_with = "or_default")]
        channels: Vec<ChannelId>,
        #[serde(default, deserialize_with = "or_default")]
        protocols: Vec<ProtocolId>,
        to: LocalId,
    },
    /// Makes a channel, by taking the first slot whose channel nothing holds.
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
    /// Waits until one branch can commit. A plain put or take has one branch.
    Select {
        #[serde(default)]
        site: Option<SiteId>,
        branches: Vec<Branch>,
    },
}

/// A pooled channel that [`Op::New`] may hand out, and the state that follows if it does.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub struct Slot {
    pub channel: ChannelId,
    pub to: LocalId,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Branch {
    #[serde(flatten)]
    pub offer: Offer,
    /// The next state when the branch commits. A take looks in `on` first.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub to: Option<LocalId>,
    /// The next state when the channel is closed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub closed: Option<LocalId>,
    /// The next states of a take that depend on the payload.
    #[serde(default, deserialize_with = "or_default")]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub on: Vec<Received>,
}

#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub struct Received {
    pub payload: PayloadId,
    pub to: LocalId,
}

/// What one branch of a select is ready to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(tag = "op", rename_all = "lowercase")]
pub enum Offer {
    Put {
        channel: ChannelId,
        #[serde(default)]
        payload: PayloadId,
        /// The put is already waiting, so a close does not fail it.
        #[serde(default, deserialize_with = "or_default")]
        parked: bool,
        /// Only the evaluator sets this.
        #[serde(skip)]
        stage: Stage,
    },
    Take {
        channel: ChannelId,
    },
    /// A timeout or a foreign channel, which may fire at any time.
    Wait,
    /// A wait that ends only when nothing else can happen. Only the evaluator makes one.
    #[serde(rename = "wait", skip_deserializing)]
    LateWait,
    /// A wait that may never end, since it need not be a timeout. Only the evaluator makes one.
    #[serde(rename = "wait", skip_deserializing)]
    OutsideWait,
    Default,
}

/// A put on a channel with a transducer may add any number of messages, so it is made in stages.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Stage {
    /// An ordinary put, which adds its payload.
    #[default]
    Whole,
    /// Waits or fails as an ordinary put does, but only reserves a place in the buffer.
    Reserve,
    /// Adds its payload, even to a channel that is full or closed.
    Add,
    /// Gives a reserved place back.
    Release,
    /// The transducer wants no more, so from now on no put waits.
    End,
    /// Changes nothing, and only learns whether the channel is closed.
    Look,
}

impl Channel {
    /// Its buffer is too large ever to fill.
    pub fn is_endless(&self) -> bool {
        self.size >= 1 << 31
    }
}

impl Stage {
    pub fn may_wait(self) -> bool {
        matches!(self, Self::Whole | Self::Reserve)
    }
}

impl Offer {
    pub fn channel(self) -> Option<ChannelId> {
        match self {
            Self::Put { channel, .. } | Self::Take { channel } => Some(channel),
            Self::Wait | Self::LateWait | Self::OutsideWait | Self::Default => None,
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

    /// Appends the states that are known to follow this one, including a spawned child's.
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
    /// These states, and all that a process or its children can reach from them.
    pub fn reached(&self, starts: impl IntoIterator<Item = LocalId>) -> BTreeSet<LocalId> {
        let (mut seen, mut pending) = (BTreeSet::new(), Vec::from_iter(starts));
        while let Some(state) = pending.pop() {
            if seen.insert(state) {
                self.op(state).successors(&mut pending);
            }
        }
        seen
    }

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

    pub fn warns(&self, site: Option<SiteId>) -> bool {
        site.is_some_and(|site| self.sites[site as usize].warns)
    }

    pub fn holds(&self, state: LocalId, channel: ChannelId) -> bool {
        self.states[state as usize].holds.contains(&channel)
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

/// Reads null as the default value, since Clojure writes an absent value as null.
pub(super) fn or_default<'de, D, T>(input: D) -> Result<T, D::Error>
where
    D: Deserializer<'de>,
    T: Deserialize<'de> + Default,
{
    Ok(Option::deserialize(input)?.unwrap_or_default())
}
