//! The program and its protocols, as far as they are known.
//!
//! All searches of one check share a [`Model`]. It answers their questions, such as where an edge
//! leads or whether a monitor allows a commit. If only the host knows, the model notes a request.

mod answers;
mod examples;
mod service;
mod service_step;
mod silent;

use std::collections::BTreeSet;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use self::examples::Examples;
use self::service::{Event, Services};
use self::silent::SilentSteps;
use crate::check::format::program::{
    ChannelId, LinkId, LocalId, Op, Payload, PayloadId, Program, ProtocolId, SiteId, Tables,
    UNKNOWN,
};
use crate::check::format::requests::{
    EdgeRequest, Input, MatchOutcome, MatchRequest, Requests, Signal,
};
use crate::check::format::validate::in_range;
use crate::check::state::channel::{Content, ContentTable};
use crate::check::state::global::{GlobalState, Process};
use crate::check::state::monitor::{AbstractMonitor, ESCAPED, MonitorStateId, Pair, Verdict};
use crate::check::support::interner::Interner;
use crate::check::support::interrupt::{Interrupt, Interruptible};
use crate::protocol::{Action, Kind, Protocol};
use crate::{Error, Result};

/// The most sorts that may be uncertain at one step. Each one doubles the cases to explore.
const MAX_MAYBES: usize = 10;

/// What the runs of all searches so far have reached.
#[derive(Default)]
pub struct Reached {
    /// Each site at which a process has stood, with the link of the channel that it used.
    pub sites: FxHashSet<(Option<SiteId>, Option<LinkId>)>,
    /// For each local state, whether its site has been added to `sites`.
    pub noted: Vec<bool>,
    pub escaped_channels: BTreeSet<ChannelId>,
    pub escaped_protocols: BTreeSet<ProtocolId>,
    /// For each end of a channel, the longest queue from which no overflow could be reached.
    pub probed: FxHashMap<(ChannelId, bool), usize>,
    /// The links on which a message may be left unread.
    pub orphaned_links: FxHashSet<LinkId>,
    /// Some commit is one that the session may end without.
    pub waits_for_outsider: bool,
    /// The session may end while a process waits for an outsider.
    pub leaves_waiting: bool,
    /// A protocol may be unfinished at a point where only outsiders could move a process.
    pub needs_outsider: bool,
}

/// A select that was waiting to put on some channels when they closed.
#[derive(PartialEq, Eq, Hash)]
pub struct Parking {
    pub state: LocalId,
    pub channels: SmallVec<[ChannelId; 2]>,
    /// The refined payload of its only put, if the monitor has already seen the `send`.
    pub counted: Option<PayloadId>,
}

pub struct Model {
    pub program: Program,
    pub monitors: Vec<AbstractMonitor>,
    pub contents: ContentTable,
    pub parkings: Interner<Parking>,
    pub requests: Requests,
    pub reached: Reached,
    pub silent: SilentSteps,
    /// The effort spent so far, in steps of about equal cost. Limits use this in place of a clock.
    pub work: usize,
    examples: Option<Examples>,
    services: Services,
    has_channels_in_payloads: bool,
    /// The sites that a process reaches after it has slept.
    pub paced_sites: FxHashSet<SiteId>,
    /// The roles of each link.
    pub pairs: Vec<Pair>,
    /// The pairs that have a link, to refuse a second link for one of them.
    pub linked_pairs: FxHashSet<(ProtocolId, Pair)>,
    /// The host's answers about which sorts a payload has.
    pub matches: FxHashMap<MatchRequest, Vec<MatchOutcome>>,
}

/// A channel in one global state.
pub struct ChannelView<'a> {
    pub content: &'a Content,
    pub link: Option<LinkId>,
    pub escaped: bool,
}

impl Model {
    pub fn new(protocols: Vec<Arc<Protocol>>, mut program: Program) -> Result<Self> {
        let mut tables = std::mem::take(&mut program.tables);
        if tables.payloads.is_empty() {
            tables.payloads.push(Payload::default());
        }
        in_range("state", program.main, tables.states.len())?;
        let monitor = |protocol| AbstractMonitor::new(protocol, program.follows_services);
        let mut model = Self {
            monitors: protocols.into_iter().map(monitor).collect(),
            program,
            contents: ContentTable::new(),
            parkings: Interner::default(),
            requests: Requests::default(),
            reached: Reached::default(),
            silent: SilentSteps::default(),
            work: 0,
            examples: None,
            services: Services::default(),
            has_channels_in_payloads: false,
            paced_sites: FxHashSet::default(),
            pairs: Vec::new(),
            linked_pairs: FxHashSet::default(),
            matches: FxHashMap::default(),
        };
        model.append(tables)?;
        Ok(model)
    }

    pub fn tables(&self) -> &Tables {
        &self.program.tables
    }

    #[inline]
    pub fn state_of(&self, process: Process) -> LocalId {
        if process.is_parked() {
            self.parkings[process.index()].state
        } else {
            process.index()
        }
    }

    #[inline]
    pub fn op_of(&self, process: Process) -> &Op {
        self.tables().op(self.state_of(process))
    }

    /// The closed channels on which the process's put is still waiting.
    pub fn parked_on(&self, process: Process) -> &[ChannelId] {
        if process.is_parked() {
            &self.parkings[process.index()].channels
        } else {
            &[]
        }
    }

    /// The payload of the process's put, if a close has already shown it to the monitor.
    pub fn counted_payload(&self, process: Process) -> Option<PayloadId> {
        let parking = process.is_parked().then(|| &self.parkings[process.index()]);
        parking?.counted
    }

    #[inline(always)]
    pub fn view(&self, global: &GlobalState, channel: ChannelId) -> ChannelView<'_> {
        let content = &self.contents[global.content(channel)];
        let link = content.link.or(self.tables().channel(channel).link);
        let with_protocol =
            |link| global.monitor_states[self.tables().protocol_of(link)] == ESCAPED;
        ChannelView {
            content,
            link,
            escaped: content.escaped || link.is_some_and(with_protocol),
        }
    }

    pub fn pair(&self, link: LinkId) -> Pair {
        self.pairs[link as usize]
    }

    fn link_of(&self, protocol: ProtocolId, pair: Pair) -> Option<LinkId> {
        let mut links = 0..self.pairs.len() as LinkId;
        links
            .find(|&it| (self.tables().protocol_of(it), self.pair(it)) == (protocol as usize, pair))
    }

    pub fn action(&self, link: LinkId, kind: Kind) -> Action {
        let (from, to) = self.pair(link);
        Action { kind, from, to }
    }

    /// Stops using swaps in a protocol where they proved unsafe, and returns whether there was one.
    pub fn revoke_unsafe_swaps(&mut self) -> Interruptible<bool> {
        for (protocol, monitor) in (0..).zip(&mut self.monitors) {
            if self
                .requests
                .relay(protocol, monitor.revoke_unsafe_swaps())?
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Records the sites at which the processes of a state stand.
    pub fn note_sites(&mut self, global: &GlobalState) {
        self.note_unlinked_uses(global);
        let is_noted = |&process| self.reached.noted[self.state_of(process) as usize];
        if !self.silent.has_linked && global.processes.iter().all(is_noted) {
            return;
        }
        for (_, process) in global.distinct() {
            let state = self.state_of(process);
            let first = !std::mem::replace(&mut self.reached.noted[state as usize], true);
            if !first && !self.silent.has_linked {
                continue;
            }
            let op = self.program.tables.op(state);
            for channel in op.channels() {
                let link = self.view(global, channel).link;
                if link.is_some() || (first && op.site().is_some()) {
                    self.reached.sites.insert((op.site(), link));
                }
            }
        }
    }

    /// The local state that follows when a branch completes with this input.
    #[inline]
    pub fn edge(&mut self, state: LocalId, branch: u32, input: Input) -> Interruptible<LocalId> {
        let edges = &self.tables().op(state).branches()[branch as usize];
        let known = match input {
            Input::Signal(Signal::Done) => edges.to,
            Input::Signal(Signal::Closed) => edges.closed,
            Input::Payload(payload) => {
                let found = edges.on.binary_search_by_key(&payload, |on| on.payload);
                found.map(|at| edges.on[at].to).ok().or(edges.to)
            }
        };
        known.ok_or_else(|| {
            self.missing_edge(EdgeRequest {
                state,
                branch,
                input,
            })
        })
    }

    #[cold]
    fn missing_edge(&mut self, request: EdgeRequest) -> Interrupt {
        if self.program.lazy {
            self.requests.edges.insert(request);
            return Interrupt::NeedsHost;
        }
        let edge = match request.input {
            Input::Signal(Signal::Done) => "\"to\"".to_string(),
            Input::Signal(Signal::Closed) => "\"closed\"".to_string(),
            Input::Payload(payload) => format!("\"to\" or \"on\" for payload {payload}"),
        };
        Interrupt::Failed(Error::invalid(format!(
            "A run needs {edge} in branch {} of state {}, which has none.",
            request.branch, request.state
        )))
    }

    /// What the link's monitor does with a commit.
    pub fn verdict(
        &mut self,
        monitor_state: MonitorStateId,
        (link, kind): (LinkId, Kind),
        channel: ChannelId,
        payload: PayloadId,
    ) -> Interruptible<Verdict> {
        if self.is_service(link) {
            let event = Event {
                link,
                kind,
                channel,
                payload,
            };
            return self.service_verdict(monitor_state, event);
        }
        let payload = if kind.has_payload() { payload } else { UNKNOWN };
        let index = self.tables().protocol_of(link);
        let protocol = index as ProtocolId;
        let key = (monitor_state, self.action(link, kind), payload);
        if let Some(verdict) = self.monitors[index].verdicts.get(&key) {
            return Ok(verdict.clone());
        }
        let asks = self.monitors[index].asks(monitor_state, key.1);
        let asks = self.requests.relay(protocol, asks)?;
        let outcomes = self.outcomes(MatchRequest {
            payload,
            protocol,
            sorts: asks.clone(),
        })?;
        let monitor = &mut self.monitors[index];
        let verdict = monitor.judge(key, asks, &outcomes);
        self.work += monitor.take_work();
        let verdict = self.requests.relay(protocol, verdict)?;
        monitor.verdicts.insert(key, verdict.clone());
        Ok(verdict)
    }

    /// The process once its put on `channel` is parked.
    pub fn park(
        &mut self,
        process: Process,
        channel: ChannelId,
        counted: Option<PayloadId>,
    ) -> Process {
        let mut channels = SmallVec::from_slice(self.parked_on(process));
        channels.push(channel);
        channels.sort_unstable();
        process.parked(self.parkings.intern(Parking {
            state: self.state_of(process),
            channels,
            counted,
        }))
    }

    /// Whether the protocol allows a `send` on the link for any payload.
    pub fn allows_send(
        &mut self,
        monitor_state: MonitorStateId,
        link: LinkId,
    ) -> Interruptible<bool> {
        let (protocol, send) = (
            self.tables().protocol_of(link),
            self.action(link, Kind::Send),
        );
        let allows = self.monitors[protocol].allows_at_close(monitor_state, send);
        self.work += self.monitors[protocol].take_work();
        self.requests.relay(protocol as ProtocolId, allows)
    }

    /// Every way in which a payload can match some sorts.
    pub fn outcomes(&mut self, request: MatchRequest) -> Interruptible<Vec<MatchOutcome>> {
        if request.sorts.is_empty() || !self.program.lazy {
            return self.outcomes_by_label(&request);
        }
        if let Some(outcomes) = self.matches.get(&request) {
            return Ok(outcomes.clone());
        }
        self.requests.matches.insert(request);
        Err(Interrupt::NeedsHost)
    }

    /// The same, worked out from the payload's `is` and `maybe` labels without asking the host.
    fn outcomes_by_label(&self, request: &MatchRequest) -> Interruptible<Vec<MatchOutcome>> {
        let protocol = &self.monitors[request.protocol as usize].protocol;
        let payload = self.tables().payload(request.payload);
        let mut ways = vec![Vec::new()];
        for &sort in &request.sorts {
            let label = protocol.sort_label(sort);
            let mut first_matching = 0;
            if !payload.is.contains(&label) {
                if request.payload != UNKNOWN && !payload.maybe.contains(&label) {
                    continue;
                }
                if ways.len() >= 1 << MAX_MAYBES {
                    return Err(Interrupt::Limit(format!(
                        "A payload may have more than {MAX_MAYBES} sorts at one step. Say which \
                         it has."
                    )));
                }
                first_matching = ways.len();
                ways.extend_from_within(..);
            }
            ways[first_matching..].iter_mut().for_each(|w| w.push(sort));
        }
        let outcome = |sorts| MatchOutcome {
            sorts,
            payload: None,
        };
        Ok(ways.into_iter().map(outcome).collect())
    }
}
