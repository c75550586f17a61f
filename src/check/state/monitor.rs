//! Follows one protocol's monitor through a check.
//!
//! Usually the checker knows the monitor's exact state. That changes when a linked channel escapes
//! to code that the checker cannot see. Such an *outsider* may act on the channel at any time, so
//! the checker keeps the set of all states that the monitor could be in.
//!
//! For example, take the protocol `a → b; c → d`. Once the channel `a → b` has escaped, the monitor
//! may be before or after the first message, so a put on `c → d` is in doubt.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::service::{OpenRun, ServiceState};
use crate::check::format::program::PayloadId;
use crate::check::format::report::Doubt;
use crate::check::format::requests::MatchOutcome;
use crate::check::support::interner::Interner;
use crate::monitor::service::{ROOT, Reply, RunId, ServiceMonitor};
use crate::protocol::{Action, Kind, Lazy, Move, Protocol, RoleId, SetId, SortId, StateSpace};

pub type MonitorStateId = u32;
/// A sender and a receiver.
pub type Pair = (RoleId, RoleId);

/// The checker has stopped tracking the monitor's state, so every commit is in doubt.
pub const UNTRACKED: MonitorStateId = 0;
/// Every channel of the protocol has escaped.
pub const ESCAPED: MonitorStateId = 1;

/// With more possible states than this, the monitor's state becomes [`UNTRACKED`].
const MAX_POSSIBLE_STATES: usize = 128;
const WORK_PER_TERM: usize = 50;

/// What the checker knows of a monitor's state.
#[derive(Clone, PartialEq, Eq, Hash)]
enum MonitorState {
    Untracked,
    Escaped,
    OneOf {
        /// The states that the real monitor may be in. Each is a set of protocol states.
        sets: SmallVec<[SetId; 2]>,
        /// The pairs on which outsiders act.
        escaped_pairs: Vec<Pair>,
    },
    Service(ServiceState),
}

/// What the monitor does with one commit.
#[derive(Clone, Default)]
pub struct Verdict {
    pub doubt: Option<Doubt>,
    /// For each way in which the commit can pass: the next state, and what is then known of the
    /// payload.
    pub passes: SmallVec<[(MonitorStateId, PayloadId); 2]>,
}

impl Verdict {
    /// The verdict in a state that is not tracked.
    pub fn untracked(state: MonitorStateId, payload: PayloadId) -> Self {
        Self {
            doubt: Some(Doubt::Escaped),
            passes: SmallVec::from_elem((state, payload), 1),
        }
    }
}

/// What happened when the program tried one action in one state. The plan is built from these.
#[derive(Default)]
pub struct Attempt {
    /// The sorts that the payload was matched against.
    pub asks: Vec<SortId>,
    /// For each list of sorts that matched: the next state, or `None` if the commit was refused.
    pub cases: Vec<(Vec<SortId>, Option<MonitorStateId>)>,
}

/// A monitor that steps on descriptions of payloads, and remembers all that it was asked.
pub struct AbstractMonitor {
    pub protocol: Arc<Protocol>,
    pub space: StateSpace,
    /// Takes the place of `space` for a service. `model::service` steps it.
    pub service: Option<ServiceMonitor>,
    pub has_reply_channels: bool,
    states: Interner<MonitorState>,
    pub verdicts: FxHashMap<(MonitorStateId, Action, PayloadId), Verdict>,
    pub attempts: FxHashMap<(MonitorStateId, Action), Attempt>,
    /// The states in which the session can end, and whether the protocol may end in each.
    pub ends: FxHashMap<MonitorStateId, bool>,
    /// An outsider may have acted on the protocol.
    pub has_outsiders: bool,
    /// The `send`s that a close has found allowed, each with the state in which it asked.
    pub sends_at_close: FxHashSet<(MonitorStateId, Action)>,
    /// A close has found that the protocol allows no `send` for a waiting put. A residual could
    /// not promise the same answer, so the protocol keeps its full monitor.
    pub lacks_send_at_close: bool,
    /// Some state whose moves were listed allows any action.
    pub has_listed_wildcard: bool,
    /// Whether reduction may use swaps. See [`Self::independent`].
    pub may_use_swaps: bool,
    pub relied_on_swaps: bool,
    /// How much of the space's work [`Self::take_work`] has already reported.
    counted: usize,
}

impl AbstractMonitor {
    pub fn new(protocol: Arc<Protocol>, follows_services: bool) -> Self {
        let is_service = follows_services && protocol.is_service();
        let mut service = is_service.then(|| ServiceMonitor::new(Arc::clone(&protocol)));
        service.iter_mut().for_each(ServiceMonitor::keep_states);
        let mut states = Interner::default();
        states.intern(MonitorState::Untracked);
        states.intern(MonitorState::Escaped);
        Self {
            space: StateSpace::new(Arc::clone(&protocol)),
            service,
            has_reply_channels: is_service && protocol.has_reply_channels(),
            protocol,
            states,
            verdicts: FxHashMap::default(),
            attempts: FxHashMap::default(),
            ends: FxHashMap::default(),
            has_outsiders: false,
            sends_at_close: FxHashSet::default(),
            lacks_send_at_close: false,
            has_listed_wildcard: false,
            may_use_swaps: true,
            relied_on_swaps: false,
            counted: 0,
        }
    }

    pub fn is_service(&self) -> bool {
        self.service.is_some()
    }

    /// The runs of a service, unless they are not tracked.
    #[inline]
    pub fn service_state(&self, state: MonitorStateId) -> Option<&ServiceState> {
        match self.service.as_ref().map(|_| &self.states[state])? {
            MonitorState::Service(state) => Some(state),
            _ => None,
        }
    }

    pub fn service_id(&mut self, state: ServiceState) -> MonitorStateId {
        self.states.intern(MonitorState::Service(state))
    }

    /// The service's monitor in this state, and how many runs it then has.
    fn service_in(&mut self, state: MonitorStateId) -> Option<(&mut ServiceMonitor, RunId)> {
        let (service, MonitorState::Service(state)) = (self.service.as_mut()?, &self.states[state])
        else {
            return None;
        };
        service.restore(state.runs.iter().map(|run| &run.position));
        Some((service, state.runs.len() as RunId))
    }

    pub fn start(&mut self) -> Lazy<MonitorStateId> {
        if let Some(service) = &mut self.service {
            service.restore([]);
            // It asks for a channel that is in no payload, which is none of the program's.
            if service.start(0)? != Reply::Allowed {
                self.has_outsiders = true;
                return Ok(UNTRACKED);
            }
            let (position, key, bound) = (service.position(ROOT), None, SmallVec::new());
            let root = OpenRun {
                position,
                key,
                bound,
            };
            return Ok(self.service_id(ServiceState::sorted(vec![(ROOT, root)], Vec::new())));
        }
        let start = self.space.start_set()?;
        self.close_over_outsiders(SmallVec::from_elem(start, 1), Vec::new())
    }

    /// The work done since the last call, in the model's units.
    pub fn take_work(&mut self) -> usize {
        let before = std::mem::replace(&mut self.counted, self.space.work());
        WORK_PER_TERM * (self.counted - before)
    }

    /// The possible states and the escaped pairs. Both are empty if the state is not tracked, or is
    /// a service's.
    fn parts(&self, state: MonitorStateId) -> (SmallVec<[SetId; 2]>, Vec<Pair>) {
        match &self.states[state] {
            MonitorState::OneOf {
                sets,
                escaped_pairs,
            } => (sets.clone(), escaped_pairs.clone()),
            _ => Default::default(),
        }
    }

    pub fn is_exact(&self, state: MonitorStateId) -> bool {
        match &self.states[state] {
            MonitorState::OneOf { escaped_pairs, .. } => escaped_pairs.is_empty(),
            MonitorState::Service(_) => true,
            MonitorState::Untracked | MonitorState::Escaped => false,
        }
    }

    /// The state once outsiders can act on `pair`.
    pub fn admit_outsiders(&mut self, state: MonitorStateId, pair: Pair) -> Lazy<MonitorStateId> {
        self.has_outsiders = true;
        if self.service_state(state).is_some() {
            return Ok(UNTRACKED);
        }
        let (sets, mut escaped_pairs) = self.parts(state);
        match escaped_pairs.binary_search(&pair) {
            Err(at) if !sets.is_empty() => escaped_pairs.insert(at, pair),
            _ => return Ok(state),
        }
        self.close_over_outsiders(sets, escaped_pairs)
    }

    /// Adds to `sets` every state that outsiders can reach from them.
    fn close_over_outsiders(
        &mut self,
        mut sets: SmallVec<[SetId; 2]>,
        escaped_pairs: Vec<Pair>,
    ) -> Lazy<MonitorStateId> {
        let mut seen: FxHashSet<SetId> = FxHashSet::default();
        sets.retain(|set| seen.insert(*set));
        let mut next = 0;
        while let Some(&set) = sets.get(next) {
            next += 1;
            for &(from, to) in &escaped_pairs {
                for kind in [Kind::Sync, Kind::Send, Kind::Receive, Kind::Close] {
                    let action = Action { kind, from, to };
                    // A payload with several sorts allows only runs that one of them allows, so it
                    // is enough to try each sort alone.
                    let sorts = self.space.sorts(set, action)?;
                    for matching in sorts.chunks(1).chain([&[][..]]) {
                        let reached = self.space.step(set, action, matching)?;
                        sets.extend(reached.filter(|&set| seen.insert(set)));
                    }
                }
            }
            if sets.len() > MAX_POSSIBLE_STATES {
                return Ok(UNTRACKED);
            }
        }
        sets.sort_unstable();
        Ok(self.states.intern(MonitorState::OneOf {
            sets,
            escaped_pairs,
        }))
    }

    /// The sorts that the payload of `action` must be matched against.
    pub fn asks(&mut self, state: MonitorStateId, action: Action) -> Lazy<Vec<SortId>> {
        let mut asks = Vec::new();
        for set in self.parts(state).0 {
            asks.extend(self.space.sorts(set, action)?);
        }
        asks.sort_unstable();
        asks.dedup();
        Ok(asks)
    }

    /// Judges a commit, given every way in which its payload can match `asks`.
    pub fn judge(
        &mut self,
        (state, action, payload): (MonitorStateId, Action, PayloadId),
        asks: Vec<SortId>,
        outcomes: &[MatchOutcome],
    ) -> Lazy<Verdict> {
        let (sets, escaped_pairs) = self.parts(state);
        if sets.is_empty() {
            return Ok(Verdict::untracked(state, payload));
        }
        let mut verdict = Verdict::default();
        let mut refusals = vec![0; sets.len()];
        let mut cases = Vec::new();
        for outcome in outcomes {
            let mut reached = SmallVec::new();
            for (&set, refusals) in sets.iter().zip(&mut refusals) {
                match self.space.step(set, action, &outcome.sorts)? {
                    Some(next) => reached.push(next),
                    None => *refusals += 1,
                }
            }
            let mut next = None;
            if !reached.is_empty() {
                let state = self.close_over_outsiders(reached, escaped_pairs.clone())?;
                let refined = outcome.payload.unwrap_or(payload);
                verdict.passes.push((state, refined));
                next = Some(state);
            }
            cases.push((outcome.sorts.clone(), next));
        }
        verdict.passes.sort_unstable();
        verdict.passes.dedup();
        verdict.doubt = match refusals.iter().max() {
            None | Some(0) => None,
            _ if verdict.passes.is_empty() && asks.is_empty() => Some(Doubt::Order),
            Some(&most) if most == outcomes.len() && !verdict.passes.is_empty() => {
                Some(Doubt::Escaped)
            }
            _ => Some(Doubt::Payload),
        };
        let attempt = self.attempts.entry((state, action)).or_default();
        attempt.asks = asks;
        attempt.cases.extend(cases);
        Ok(verdict)
    }

    /// Whether a waiting put's `send` is allowed for some payload, in an exact state.
    pub fn allows_at_close(&mut self, state: MonitorStateId, send: Action) -> Lazy<bool> {
        if self.is_service() {
            return Ok(true);
        }
        let asks = self.asks(state, send)?;
        let set = self.parts(state).0[0];
        if !asks.is_empty() || self.space.step(set, send, &[])?.is_some() {
            self.sends_at_close.insert((state, send));
            return Ok(true);
        }
        // This is no fault. It is recorded as a refusal because another order of earlier actions
        // might have allowed the `send`, which `revoke_unsafe_swaps` must know.
        self.attempts.entry((state, send)).or_default().cases = vec![(asks, None)];
        self.lacks_send_at_close = true;
        Ok(false)
    }

    /// Whether reduction may leave out the runs in which `b` goes before `a`.
    ///
    /// That is always safe if the actions *commute*: neither affects the other. Under `causal` they
    /// may merely *swap*: if `a b` is allowed then so is `b a`, yet `a` may rule `b` out.
    pub fn independent(&mut self, a: Action, b: Action) -> Lazy<bool> {
        if self.is_service() {
            return Ok(false);
        } else if self.space.commute(a, b)? {
            return Ok(true);
        }
        let swaps = self.may_use_swaps && self.space.swap(a, b)?;
        self.relied_on_swaps |= swaps;
        Ok(swaps)
    }

    /// Stops using swaps if they may have hidden a run, and returns whether it did.
    ///
    /// Swaps are safe while every explored run is allowed, because the swapped runs then are too.
    /// But after a refusal or an unfinished end, a skipped order might have got further.
    pub fn revoke_unsafe_swaps(&mut self) -> Lazy<bool> {
        if !self.relied_on_swaps {
            return Ok(false);
        }
        let mut sorts: FxHashMap<Action, FxHashSet<SortId>> = FxHashMap::default();
        for (action, sort) in self.space.all_sorts()?.unwrap_or_default() {
            sorts.entry(action).or_default().insert(sort);
        }
        let ends_badly = self.ends.values().any(|&accepts| !accepts);
        let is_unsafe = ends_badly
            || self.attempts.iter().any(|((_, action), attempt)| {
                let is_asked =
                    |&sort: &SortId| attempt.asks.iter().any(|asked| asked.base() == sort);
                let asks_all = sorts
                    .get(action)
                    .is_some_and(|all| all.iter().all(is_asked));
                attempt.cases.iter().any(|(_, next)| next.is_none()) && !asks_all
            });
        if is_unsafe {
            (self.may_use_swaps, self.relied_on_swaps) = (false, false);
        }
        Ok(is_unsafe)
    }

    /// Records that the session can end in this state, and returns whether the protocol may.
    pub fn end(&mut self, state: MonitorStateId) -> Lazy<bool> {
        let accepts = self.accepts(state)?;
        self.ends.insert(state, accepts);
        Ok(accepts)
    }

    /// Whether the protocol may end in this state.
    pub fn accepts(&mut self, state: MonitorStateId) -> Lazy<bool> {
        let sets = self.parts(state).0;
        let mut accepts = match self.service_in(state) {
            Some((service, _)) => service.may_stop(ROOT)?,
            None => sets.is_empty(),
        };
        for set in sets {
            accepts |= self.space.set_accepting(set)?;
        }
        Ok(accepts)
    }

    /// Whether a message may be left in a buffer in this state. A service says itself which
    /// messages must be taken, and a part that allows any action leaves that open.
    pub fn excuses_unread(&mut self, state: MonitorStateId) -> Lazy<bool> {
        Ok(self.is_service()
            || self.protocol.is_outline()
            || self.expected(&[state])?.contains(&Move::Wildcard))
    }

    /// The moves that the protocol allows in any of these states.
    pub fn expected(&mut self, states: &[MonitorStateId]) -> Lazy<Vec<Move>> {
        let mut moves = Vec::new();
        for &state in states {
            if let Some((service, runs)) = self.service_in(state) {
                for run in 0..runs {
                    moves.extend(service.expected(run)?);
                }
            }
            for set in self.parts(state).0 {
                moves.extend(self.space.expected(set)?);
            }
        }
        moves.sort_unstable();
        moves.dedup();
        self.has_listed_wildcard |= moves.contains(&Move::Wildcard);
        Ok(moves)
    }
}
