//! The state of a service's monitor in a check: its open runs, with their keys and payloads.
//!
//! A real monitor's host keeps the values and the core keeps the rest. Here the checker is that
//! host, and a value is the id of a payload.

use smallvec::SmallVec;

use crate::check::format::program::{ChannelId, LinkId, PayloadId};
use crate::monitor::service::{Position, ROOT, RunId, Source};

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct OpenRun {
    pub position: Position,
    /// The root has none.
    pub key: Option<PayloadId>,
    /// The payloads that `bind` has named.
    pub bound: SmallVec<[(Source, PayloadId); 2]>,
}

/// A message in a buffer whose take is an action of the protocol.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Queued {
    pub channel: ChannelId,
    pub payload: PayloadId,
    /// The run that took its put, unless that is over.
    pub run: Option<RunId>,
}

#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct ServiceState {
    /// The root comes first. A run's id is its position here.
    pub runs: Vec<OpenRun>,
    /// Oldest first.
    pub queued: Vec<Queued>,
    /// The channels that the last steps have linked, until the global state is told of them.
    pub newly_linked: Vec<(ChannelId, LinkId)>,
}

/// The monitor's number for a channel that a `via` has linked. It keeps 0 for the shared ones.
pub fn number_of(channel: ChannelId) -> u32 {
    channel + 1
}

impl ServiceState {
    /// Numbers the runs in sorted order, so that states which differ only in their ids are equal.
    pub fn sorted(mut runs: Vec<(RunId, OpenRun)>, mut queued: Vec<Queued>) -> Self {
        let oldest_message = |id| queued.iter().position(|it| it.run == Some(id));
        runs.sort_by(|(a, x), (b, y)| {
            (*a != ROOT, x, oldest_message(*a)).cmp(&(*b != ROOT, y, oldest_message(*b)))
        });
        for message in &mut queued {
            let at = runs.iter().position(|it| Some(it.0) == message.run);
            message.run = at.map(|at| at as RunId);
        }
        Self {
            runs: runs.into_iter().map(|it| it.1).collect(),
            queued,
            newly_linked: Vec::new(),
        }
    }

    /// The run that has linked a channel, unless it has no more use for it.
    pub fn owner_of(&self, channel: ChannelId) -> Option<RunId> {
        let has = |run: &OpenRun| run.position.channels().any(|it| it == number_of(channel));
        self.runs.iter().position(has).map(|at| at as RunId)
    }

    /// The channels that it refers to directly.
    pub fn channels(&self) -> impl Iterator<Item = ChannelId> {
        let linked = self.runs.iter().flat_map(|run| run.position.channels());
        let queues = self.queued.iter().map(|it| it.channel);
        linked.map(|number| number - number_of(0)).chain(queues)
    }

    /// The keys and the bound payloads, which may hold channels too.
    pub fn payloads(&self) -> impl Iterator<Item = PayloadId> {
        let runs = self.runs.iter();
        runs.flat_map(|run| run.bound.iter().map(|it| it.1).chain(run.key))
    }
}
