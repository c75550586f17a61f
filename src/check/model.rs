//! The program and its protocols as far as they are known, shared by every search of one check.

use std::collections::BTreeSet;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::content::{Content, Contents};
use super::host::{EdgeRequest, Flow, Input, MatchRequest, Outcome, Requests, Signal, Stop};
use super::interner::Interner;
use super::program::{
    ChannelId, LinkId, LocalId, Op, Payload, PayloadId, Program, ProtocolId, SiteId, Tables,
    UNKNOWN,
};
use super::silent::Settling;
use super::validate::in_range;
use super::watch::{ESCAPED, Pair, Verdict, WatchId, Watcher};
use super::world::{Process, World};
use crate::protocol::{Action, Kind, Protocol};
use crate::{Error, Result};

/// Each doubles the ways in which a payload of a complete program can match.
const MAX_MAYBES: usize = 10;

/// What any search has seen a run do.
#[derive(Default)]
pub struct Seen {
    pub sites: FxHashSet<(Option<SiteId>, Option<LinkId>)>,
    /// For each local state, whether `sites` has it already.
    pub noted: Vec<bool>,
    pub escaped_channels: BTreeSet<ChannelId>,
    pub escaped_protocols: BTreeSet<ProtocolId>,
    pub orphaned_links: FxHashSet<LinkId>,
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
    pub watchers: Vec<Watcher>,
    pub contents: Contents,
    pub parkings: Interner<Parking>,
    pub requests: Requests,
    pub seen: Seen,
    pub settling: Settling,
    /// Counts the effort spent, in steps of about equal cost.
    pub work: usize,
    /// The roles of each link.
    pub pairs: Vec<Pair>,
    pub linked_pairs: FxHashSet<(ProtocolId, Pair)>,
    pub matches: FxHashMap<MatchRequest, Vec<Outcome>>,
}

/// A channel in one global state.
pub struct View<'a> {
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
        let mut model = Self {
            program,
            watchers: protocols.into_iter().map(Watcher::new).collect(),
            contents: Contents::new(),
            parkings: Interner::default(),
            requests: Requests::default(),
            seen: Seen::default(),
            settling: Settling::default(),
            work: 0,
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

    pub fn state_of(&self, process: Process) -> LocalId {
        if process.is_parked() {
            self.parkings[process.index()].state
        } else {
            process.index()
        }
    }

    pub fn op_of(&self, process: Process) -> &Op {
        self.tables().op(self.state_of(process))
    }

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

    #[inline]
    pub fn view(&self, world: &World, channel: ChannelId) -> View<'_> {
        let content = &self.contents[world.content(channel)];
        let link = content.link.or(self.tables().channel(channel).link);
        let with_protocol = |link| world.watches[self.tables().protocol_of(link)] == ESCAPED;
        View {
            content,
            link,
            escaped: content.escaped || link.is_some_and(with_protocol),
        }
    }

    pub fn pair(&self, link: LinkId) -> Pair {
        self.pairs[link as usize]
    }

    pub fn action(&self, link: LinkId, kind: Kind) -> Action {
        let (from, to) = self.pair(link);
        Action { kind, from, to }
    }

    /// Whether some protocol must be searched again without trust in swaps.
    pub fn regrets_swaps(&mut self) -> Flow<bool> {
        for (protocol, watcher) in (0..).zip(&mut self.watchers) {
            if self.requests.relay(protocol, watcher.regrets_swaps())? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Notes the sites at which the processes of `world` stand.
    pub fn note_sites(&mut self, world: &World) {
        for (_, process) in world.distinct() {
            let state = self.state_of(process);
            let first = !std::mem::replace(&mut self.seen.noted[state as usize], true);
            if !first && !self.settling.has_linked {
                continue;
            }
            let op = self.program.tables.op(state);
            for channel in op.channels() {
                let link = self.view(world, channel).link;
                if link.is_some() || (first && op.site().is_some()) {
                    self.seen.sites.insert((op.site(), link));
                }
            }
        }
    }

    /// Where a branch leads.
    #[inline]
    pub fn edge(&mut self, state: LocalId, branch: u32, input: Input) -> Flow<LocalId> {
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
    fn missing_edge(&mut self, request: EdgeRequest) -> Stop {
        if self.program.lazy {
            self.requests.edges.insert(request);
            return Stop::Ask;
        }
        let edge = match request.input {
            Input::Signal(Signal::Done) => "\"to\"".to_string(),
            Input::Signal(Signal::Closed) => "\"closed\"".to_string(),
            Input::Payload(payload) => format!("\"to\" or \"on\" for payload {payload}"),
        };
        Stop::Failed(Error::invalid(format!(
            "A run needs {edge} in branch {} of state {}, which has none.",
            request.branch, request.state
        )))
    }

    /// What the link's monitor does with a commit.
    pub fn verdict(
        &mut self,
        watch: WatchId,
        link: LinkId,
        kind: Kind,
        payload: PayloadId,
    ) -> Flow<Verdict> {
        let index = self.tables().protocol_of(link);
        let protocol = index as ProtocolId;
        let key = (watch, self.action(link, kind), payload);
        if let Some(verdict) = self.watchers[index].verdicts.get(&key) {
            return Ok(verdict.clone());
        }
        let asks = self.watchers[index].asks(watch, key.1);
        let asks = self.requests.relay(protocol, asks)?;
        let outcomes = self.outcomes(MatchRequest {
            payload,
            protocol,
            sorts: asks.clone(),
        })?;
        let watcher = &mut self.watchers[index];
        let verdict = watcher.judge(key, asks, &outcomes);
        self.work += watcher.take_work();
        let verdict = self.requests.relay(protocol, verdict)?;
        watcher.verdicts.insert(key, verdict.clone());
        Ok(verdict)
    }

    fn outcomes(&mut self, request: MatchRequest) -> Flow<Vec<Outcome>> {
        if request.sorts.is_empty() || !self.program.lazy {
            return self.outcomes_by_label(&request);
        }
        if let Some(outcomes) = self.matches.get(&request) {
            return Ok(outcomes.clone());
        }
        self.requests.matches.insert(request);
        Err(Stop::Ask)
    }

    fn outcomes_by_label(&self, request: &MatchRequest) -> Flow<Vec<Outcome>> {
        let protocol = &self.watchers[request.protocol as usize].protocol;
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
                    return Err(Stop::Limit(format!(
                        "A payload may have more than {MAX_MAYBES} sorts at one step. Say which it has."
                    )));
                }
                first_matching = ways.len();
                ways.extend_from_within(..);
            }
            ways[first_matching..].iter_mut().for_each(|w| w.push(sort));
        }
        let outcome = |sorts| Outcome {
            sorts,
            payload: None,
        };
        Ok(ways.into_iter().map(outcome).collect())
    }
}
