//! Follows the keys and the reply channels of a service.
//!
//! The checker steps the same [`ServiceMonitor`] that runs in production, and plays its host. Where
//! a real host computes a key or tests a sort, the checker asks what is known of the payload, and
//! tries each answer that may be true. Time stands still.
//!
//! For example, a job whose id is unknown is put while another job is open. If their ids are equal
//! the put is refused, so it is in doubt. If not, it starts a run, whose take and reply can be
//! proved.
//!
//! Some things cannot be followed, such as a reply channel that may have been used before. The
//! checker then *loses track* of the service, and its host falls back on the service's outline.

use rustc_hash::{FxHashMap, FxHashSet};

use super::Model;
use super::service_step::{Ending, Step};
use crate::check::format::program::{Buffer, ChannelId, LinkId, Offer, Op, PayloadId};
use crate::check::format::report::Doubt;
use crate::check::format::requests::{Case, ValueRequest};
use crate::check::state::global::GlobalState;
use crate::check::state::monitor::{MonitorStateId, UNTRACKED, Verdict};
use crate::check::support::interrupt::Interruptible;
use crate::protocol::Kind;

/// With more ways to answer the monitor's questions in one step, the checker loses track.
const MAX_WAYS: usize = 256;
const WORK_PER_RUN: usize = 100;

/// An action on a channel. A take's payload is the message that it gets.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Event {
    pub link: LinkId,
    pub kind: Kind,
    pub channel: ChannelId,
    pub payload: PayloadId,
}

/// What all searches have learnt about the services of a program.
#[derive(Default)]
pub struct Services {
    pub answers: FxHashMap<ValueRequest, Vec<Case>>,
    verdicts: FxHashMap<(MonitorStateId, Event), Verdict>,
    /// The channels that some run links through a `via`, and those that some run uses unlinked. A
    /// used channel cannot be linked, so no channel should be in both.
    reply_channels: FxHashSet<ChannelId>,
    used_unlinked: FxHashSet<ChannelId>,
    /// For each message that a buffer may hold, whether its take is an action.
    is_tracked: FxHashMap<(ChannelId, PayloadId), bool>,
    /// The channels on which some take is an action. Reduction leaves out the takes on the others.
    tracked_channels: FxHashSet<ChannelId>,
    /// A message with an unknown key could go to several runs, so some explored runs are not real.
    has_guessed: bool,
    is_lost: bool,
}

impl Model {
    pub fn is_service(&self, link: LinkId) -> bool {
        self.monitors[self.tables().protocol_of(link)].is_service()
    }

    pub fn is_reply_channel(&self, channel: ChannelId) -> bool {
        self.services.reply_channels.contains(&channel)
    }

    /// Whether a take on a linked channel may step its monitor, as far as is known.
    pub fn tracks_takes(&self, channel: ChannelId, link: LinkId) -> bool {
        !self.is_service(link) || self.services.tracked_channels.contains(&channel)
    }

    /// A number that grows whenever [`Self::tracks_takes`] changes.
    pub fn tracked_channels(&self) -> usize {
        self.services.tracked_channels.len()
    }

    /// Whether a report can be trusted for the services, given whether it has findings.
    pub fn has_followed_services(&self, has_findings: bool) -> bool {
        let (found, mut monitors) = (&self.services, self.monitors.iter());
        let is_lost = found.is_lost
            || !found.reply_channels.is_disjoint(&found.used_unlinked)
            || monitors.any(|it| it.is_service() && it.has_outsiders);
        !(is_lost || (found.has_guessed && has_findings))
    }

    /// What a service's monitor does with a commit.
    pub fn service_verdict(
        &mut self,
        state: MonitorStateId,
        event: Event,
    ) -> Interruptible<Verdict> {
        if let Some(verdict) = self.services.verdicts.get(&(state, event)) {
            return Ok(verdict.clone());
        }
        let verdict = self.try_each_way(state, event)?.unwrap_or_else(|| {
            self.services.is_lost = true;
            Verdict::untracked(UNTRACKED, event.payload)
        });
        let verdicts = &mut self.services.verdicts;
        verdicts.insert((state, event), verdict.clone());
        Ok(verdict)
    }

    /// Gives `None` if the checker loses track.
    fn try_each_way(&mut self, id: MonitorStateId, event: Event) -> Interruptible<Option<Verdict>> {
        let protocol = self.tables().protocol_of(event.link);
        let Some(state) = self.monitors[protocol].service_state(id).cloned() else {
            return Ok(Some(Verdict::untracked(id, event.payload)));
        };
        let (mut verdict, mut takers) = (Verdict::default(), FxHashSet::default());
        let (mut untried, mut tried) = (vec![Vec::new()], 0);
        while let Some(choices) = untried.pop() {
            tried += 1;
            self.work += WORK_PER_RUN * state.runs.len();
            match Step::new(self, &state, event, choices, &mut untried).take()? {
                _ if tried > MAX_WAYS => return Ok(None),
                Ending::Lost => return Ok(None),
                Ending::Refused(doubt) => {
                    verdict.doubt = verdict.doubt.map(|it| it.min(doubt)).or(Some(doubt));
                }
                Ending::Passed {
                    next,
                    payload,
                    taker,
                } => {
                    takers.insert(taker);
                    let next = self.monitors[protocol].service_id(next);
                    verdict.passes.push((next, payload));
                }
            }
        }
        if !verdict.passes.is_empty() {
            verdict.doubt = verdict.doubt.and(Some(Doubt::Payload));
        }
        self.services.has_guessed |= takers.len() > 1;
        verdict.passes.sort_unstable();
        verdict.passes.dedup();
        Ok(Some(verdict))
    }

    /// Notes whether the take of a message is an action. It is false if that cannot be followed:
    /// the buffer may drop the message, or holds equal ones of both kinds.
    pub(super) fn note_put(
        &mut self,
        channel: ChannelId,
        payload: PayloadId,
        is_tracked: bool,
    ) -> bool {
        let keeps_all = self.tables().channel(channel).buffer == Buffer::Fixed;
        self.services
            .tracked_channels
            .extend(is_tracked.then_some(channel));
        let noted = self.services.is_tracked.entry((channel, payload));
        *noted.or_insert(is_tracked) == is_tracked && (keeps_all || !is_tracked)
    }

    /// Links the channels that a service's last steps have asked for.
    pub fn link_reply_channels(&mut self, global: &mut GlobalState, protocol: usize) {
        let monitor = &mut self.monitors[protocol];
        let state = monitor.service_state(global.monitor_states[protocol]);
        let Some(mut state) = state.filter(|it| !it.newly_linked.is_empty()).cloned() else {
            return;
        };
        let linked = std::mem::take(&mut state.newly_linked);
        global.monitor_states[protocol] = monitor.service_id(state);
        for (channel, link) in linked {
            let view = self.view(global, channel);
            self.services.is_lost |= view.link.is_some() || view.escaped;
            self.services.reply_channels.insert(channel);
            self.set_link(global, channel, link);
        }
    }

    /// Notes that a channel has a link of its own, so that no `via` could link it.
    pub(super) fn note_own_link(&mut self, channel: ChannelId) {
        self.services.used_unlinked.insert(channel);
    }

    /// Notes the unlinked channels that the processes of a state are about to put on or close. A
    /// take that only waits is no use of a channel.
    pub fn note_unlinked_uses(&mut self, global: &GlobalState) {
        if !self.monitors.iter().any(|it| it.has_reply_channels) {
            return;
        }
        for (_, process) in global.distinct() {
            let op = self.program.tables.op(self.state_of(process));
            let closed = op.channels().filter(|_| matches!(op, Op::Close { .. }));
            let put_on = op.branches().iter().filter_map(|it| match it.offer {
                Offer::Put { channel, .. } => Some(channel),
                _ => None,
            });
            for channel in closed.chain(put_on) {
                if self.view(global, channel).link.is_none() {
                    self.services.used_unlinked.insert(channel);
                }
            }
        }
    }

    /// The channels that the services' monitors refer to, which must not be used afresh.
    pub(super) fn held_by_services(&self, global: &GlobalState) -> impl Iterator<Item = ChannelId> {
        let monitors = self.monitors.iter().zip(&global.monitor_states);
        let states = monitors.filter_map(|(monitor, &id)| monitor.service_state(id));
        states.flat_map(|state| {
            let inside = state.payloads().map(|it| &self.tables().payload(it).holds);
            state.channels().chain(inside.flatten().copied())
        })
    }
}
