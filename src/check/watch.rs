//! What the checker knows of one protocol's monitor.
//!
//! Usually that is its exact state. Once a linked channel has escaped, an outsider may act on
//! that pair at any time, and a watch is then every state that the monitor could be in.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::host::Outcome;
use super::interner::Interner;
use super::program::PayloadId;
use super::report::Doubt;
use crate::protocol::{Action, Kind, Lazy, Move, Protocol, RoleId, SetId, SortId, Space};

pub type WatchId = u32;
pub type Pair = (RoleId, RoleId);

/// Outsiders could put the monitor in too many states to follow.
pub const LOST: WatchId = 0;
/// Every channel of the protocol has escaped.
pub const ESCAPED: WatchId = 1;

const MAX_POSSIBLE_STATES: usize = 128;
const WORK_PER_TERM: usize = 50;

#[derive(Clone, PartialEq, Eq, Hash)]
enum Watch {
    Lost,
    Escaped,
    Among {
        sets: SmallVec<[SetId; 2]>,
        /// The pairs on which outsiders act.
        loose: Vec<Pair>,
    },
}

/// What the monitor does with one commit.
#[derive(Clone, Default)]
pub struct Verdict {
    pub doubt: Option<Doubt>,
    /// The next watch and the refined payload, for each way to pass.
    pub passes: SmallVec<[(WatchId, PayloadId); 2]>,
}

/// The commits of one action that the program has tried in one exact state.
#[derive(Default)]
pub struct Attempt {
    pub asks: Vec<SortId>,
    /// For each list of matching sorts, the next watch, or `None` for a refusal.
    pub cases: Vec<(Vec<SortId>, Option<WatchId>)>,
}

pub struct Watcher {
    pub protocol: Arc<Protocol>,
    pub space: Space,
    watches: Interner<Watch>,
    pub verdicts: FxHashMap<(WatchId, Action, PayloadId), Verdict>,
    pub attempts: FxHashMap<(WatchId, Action), Attempt>,
    /// The watches in which the session can end, and whether the monitor then accepts.
    pub ends: FxHashMap<WatchId, bool>,
    /// An outsider may have acted on the protocol.
    pub has_outsiders: bool,
    /// A close may find that a waiting put's `send` is not allowed. The run time must then tell
    /// a wrong payload from a wrong moment, which takes the full monitor.
    pub may_refuse_at_close: bool,
    /// Reduction may leave out an order of two actions that the protocol merely lets swap.
    pub trusts_swaps: bool,
    pub relied_on_swaps: bool,
    /// The work of the space that has been counted.
    counted: usize,
}

impl Watcher {
    pub fn new(protocol: Arc<Protocol>) -> Self {
        let mut watches = Interner::default();
        watches.intern(Watch::Lost);
        watches.intern(Watch::Escaped);
        Self {
            space: Space::new(Arc::clone(&protocol)),
            protocol,
            watches,
            verdicts: FxHashMap::default(),
            attempts: FxHashMap::default(),
            ends: FxHashMap::default(),
            has_outsiders: false,
            may_refuse_at_close: false,
            trusts_swaps: true,
            relied_on_swaps: false,
            counted: 0,
        }
    }

    pub fn start(&mut self) -> Lazy<WatchId> {
        let start = self.space.start_set()?;
        self.close_over_outsiders(SmallVec::from_elem(start, 1), Vec::new())
    }

    /// The work done since the last call, in the model's units.
    pub fn take_work(&mut self) -> usize {
        let before = std::mem::replace(&mut self.counted, self.space.work());
        WORK_PER_TERM * (self.counted - before)
    }

    fn parts(&self, watch: WatchId) -> (SmallVec<[SetId; 2]>, Vec<Pair>) {
        match &self.watches[watch] {
            Watch::Among { sets, loose } => (sets.clone(), loose.clone()),
            Watch::Lost | Watch::Escaped => Default::default(),
        }
    }

    pub fn is_exact(&self, watch: WatchId) -> bool {
        matches!(&self.watches[watch], Watch::Among { loose, .. } if loose.is_empty())
    }

    /// The watch once outsiders can act on `pair`.
    pub fn loosen(&mut self, watch: WatchId, pair: Pair) -> Lazy<WatchId> {
        self.has_outsiders = true;
        let (sets, mut loose) = self.parts(watch);
        match loose.binary_search(&pair) {
            Err(at) if !sets.is_empty() => loose.insert(at, pair),
            _ => return Ok(watch),
        }
        self.close_over_outsiders(sets, loose)
    }

    fn close_over_outsiders(
        &mut self,
        mut sets: SmallVec<[SetId; 2]>,
        loose: Vec<Pair>,
    ) -> Lazy<WatchId> {
        let mut seen: FxHashSet<SetId> = FxHashSet::default();
        sets.retain(|set| seen.insert(*set));
        let mut next = 0;
        while let Some(&set) = sets.get(next) {
            next += 1;
            for &(from, to) in &loose {
                for kind in [Kind::Sync, Kind::Send, Kind::Receive, Kind::Close] {
                    let action = Action { kind, from, to };
                    // Matching several sorts allows just what matching one of them does.
                    let sorts = self.space.sorts(set, action)?;
                    for matching in sorts.chunks(1).chain([&[][..]]) {
                        let reached = self.space.step(set, action, matching)?;
                        sets.extend(reached.filter(|&set| seen.insert(set)));
                    }
                }
            }
            if sets.len() > MAX_POSSIBLE_STATES {
                return Ok(LOST);
            }
        }
        sets.sort_unstable();
        Ok(self.watches.intern(Watch::Among { sets, loose }))
    }

    /// The sorts that a commit of `action` is asked about.
    pub fn asks(&mut self, watch: WatchId, action: Action) -> Lazy<Vec<SortId>> {
        let mut asks = Vec::new();
        for set in self.parts(watch).0 {
            asks.extend(self.space.sorts(set, action)?);
        }
        asks.sort_unstable();
        asks.dedup();
        Ok(asks)
    }

    /// Judges a commit, given every way in which its payload can match `asks`.
    pub fn judge(
        &mut self,
        (watch, action, payload): (WatchId, Action, PayloadId),
        asks: Vec<SortId>,
        outcomes: &[Outcome],
    ) -> Lazy<Verdict> {
        let (sets, loose) = self.parts(watch);
        let mut verdict = Verdict::default();
        if sets.is_empty() {
            verdict.doubt = Some(Doubt::Escaped);
            verdict.passes.push((watch, payload));
            return Ok(verdict);
        }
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
                let watch = self.close_over_outsiders(reached, loose.clone())?;
                let refined = outcome.payload.unwrap_or(payload);
                verdict.passes.push((watch, refined));
                next = Some(watch);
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
        let attempt = self.attempts.entry((watch, action)).or_default();
        attempt.asks = asks;
        attempt.cases.extend(cases);
        Ok(verdict)
    }

    /// Whether a waiting put's `send` is allowed for some payload, in an exact state.
    pub fn allows_at_close(&mut self, watch: WatchId, send: Action) -> Lazy<bool> {
        let asks = self.asks(watch, send)?;
        let set = self.parts(watch).0[0];
        if !asks.is_empty() || self.space.step(set, send, &[])?.is_some() {
            return Ok(true);
        }
        // This is no fault, but another order of earlier actions might have allowed the `send`.
        self.attempts.entry((watch, send)).or_default().cases = vec![(asks, None)];
        self.may_refuse_at_close = true;
        Ok(false)
    }

    /// Whether reduction may leave out the runs in which `b` goes before `a`.
    pub fn independent(&mut self, a: Action, b: Action) -> Lazy<bool> {
        if self.space.commute(a, b)? {
            return Ok(true);
        }
        let swaps = self.trusts_swaps && self.space.swap(a, b)?;
        self.relied_on_swaps |= swaps;
        Ok(swaps)
    }

    /// If every run that was tried is allowed, so is each that swapping makes of one. After a
    /// refusal or an unfinished end that another order might have avoided, that no longer holds:
    /// this then stops trusting swaps, and returns true.
    pub fn regrets_swaps(&mut self) -> Lazy<bool> {
        if !self.relied_on_swaps {
            return Ok(false);
        }
        let mut sorts: FxHashMap<Action, FxHashSet<SortId>> = FxHashMap::default();
        for (action, sort) in self.space.all_sorts()?.unwrap_or_default() {
            sorts.entry(action).or_default().insert(sort);
        }
        let ends_badly = self.ends.values().any(|&accepts| !accepts);
        let regrets = ends_badly
            || self.attempts.iter().any(|((_, action), attempt)| {
                let is_asked =
                    |&sort: &SortId| attempt.asks.iter().any(|asked| asked.base() == sort);
                let asks_all = sorts
                    .get(action)
                    .is_some_and(|all| all.iter().all(is_asked));
                attempt.cases.iter().any(|(_, next)| next.is_none()) && !asks_all
            });
        if regrets {
            (self.trusts_swaps, self.relied_on_swaps) = (false, false);
        }
        Ok(regrets)
    }

    /// Notes that the session can end here, and says whether the monitor may then accept.
    pub fn end(&mut self, watch: WatchId) -> Lazy<bool> {
        let sets = self.parts(watch).0;
        let mut accepts = sets.is_empty();
        for set in sets {
            accepts |= self.space.set_accepting(set)?;
        }
        self.ends.insert(watch, accepts);
        Ok(accepts)
    }

    pub fn expected(&mut self, watches: &[WatchId]) -> Lazy<Vec<Move>> {
        let mut moves = Vec::new();
        for &watch in watches {
            for set in self.parts(watch).0 {
                moves.extend(self.space.expected(set)?);
            }
        }
        moves.sort_unstable();
        moves.dedup();
        Ok(moves)
    }
}
