//! A monitor follows one running session through its protocol, and refuses the actions that the
//! protocol does not allow.
//!
//! The host calls [`Monitor::step`] for each action. The monitor never sees a payload: when it must
//! know whether one matches a sort, it asks the host. Here a protocol allows a `Long` from `a` to
//! `b`:
//!
//! ```
//! use entente::monitor::{Monitor, Step, Verdicts};
//! use entente::protocol::{Action, Kind, Protocol};
//!
//! let protocol = Protocol::from_json(
//!     br#"{"version": 1, "protocol": {"op": "sync", "from": "a", "to": "b", "sort": "Long"}}"#,
//! )?;
//! let (from, to, long) = (protocol.role("a")?, protocol.role("b")?, protocol.sort("Long")?);
//! let action = Action { kind: Kind::Sync, from, to };
//!
//! let mut monitor = Monitor::new(protocol);
//! assert_eq!(monitor.step(action, Verdicts::default()), Ok(Step::NeedsSort(long)));
//! assert_eq!(monitor.answer(true), Ok(Step::Allowed));
//! assert_eq!(monitor.step(action, Verdicts::default()), Ok(Step::Refused));
//! # Ok::<(), entente::Error>(())
//! ```
//!
//! Each module uses only those above it:
//!
//! | Module | Holds |
//! |---|---|
//! | `verdicts`, `slot_names`, `slots` | What the host knows of a payload, and where it is kept |
//! | `backlog` | The rounds of a pool's long queues, which stay outside the state |
//! | `residual` | What is left to check of a protocol after a proof |
//! | `step_cache` | The monitor's recent steps, which a loop repeats with no lock |
//! | `split` | The state in a protocol, with wide and long terms split into parts |
//! | `step` | The phases of one step |
//! | `unfold` | The rounds of a loop that counts, as one term with holes |
//! | `service` | The monitor for protocols with keys, reply channels and deadlines |

mod backlog;
mod residual;
pub mod service;
mod slot_names;
mod slots;
mod split;
mod step;
mod step_cache;
mod unfold;
mod verdicts;

use std::sync::Arc;

use crate::Error;
use crate::protocol::{Action, Halt, Lazy, Move, Protocol, StateSpace, Store, Term};
pub use residual::{Residual, ResidualGraph, ResidualState, ResidualStep};
use split::{Resources, SplitTerm};
pub use step::Step;
use step::{Position, Stepping};
pub use step_cache::Repeat;
pub use verdicts::Verdicts;

pub struct Monitor {
    protocol: Arc<Protocol>,
    stepping: Stepping,
}

impl Monitor {
    pub fn new(protocol: Arc<Protocol>) -> Self {
        let mut resources = Resources::default();
        let state = {
            let store = &mut *protocol.lock();
            let root = store.root;
            SplitTerm::new(&mut resources.with(store), root, 0)
        };
        Self::at(protocol, Position::Protocol(state), resources)
    }

    /// A monitor that follows the checker's residual instead of the whole protocol.
    pub fn residual(graph: Arc<ResidualGraph>) -> Self {
        let protocol = Arc::clone(graph.protocol());
        Self::at(protocol, Position::Residual(graph, 0), Resources::default())
    }

    fn at(protocol: Arc<Protocol>, position: Position, resources: Resources) -> Self {
        let stepping = Stepping::new(position, resources);
        Self { protocol, stepping }
    }

    pub fn protocol(&self) -> &Arc<Protocol> {
        &self.protocol
    }

    /// Tries an action, and abandons any step that still waits for an answer. After a request for
    /// calls, from here or from [`Monitor::answer`], the host starts again here.
    #[inline]
    pub fn step(&mut self, action: Action, verdicts: Verdicts) -> Lazy<Step> {
        let stepping = &mut self.stepping;
        stepping.begin_step();
        if stepping.cache.take_plain(action, verdicts) {
            return Ok(Step::Allowed);
        }
        if let Some(step) = stepping.start_cached(action, verdicts) {
            return Ok(step);
        }
        if let Position::Residual(..) = stepping.position {
            return Ok(stepping.start_residual(action, verdicts));
        }
        stepping.start(&mut self.protocol.lock(), action, verdicts)
    }

    /// Goes on with the step that gave [`Step::NeedsSort`].
    pub fn answer(&mut self, matches: bool) -> Lazy<Step> {
        let stepping = &mut self.stepping;
        let Some((action, verdicts)) = stepping.pending else {
            return Err(Error::invalid("The monitor has asked about no sort.").into());
        };
        stepping.answers.push(matches);
        if stepping.answers.len() < stepping.questions.len() {
            stepping.reads_at += stepping.reads().len() + 1;
            return Ok(stepping.question());
        }
        stepping.pending = None;
        if let Position::Residual(..) = stepping.position {
            return Ok(stepping.finish_residual(action, verdicts));
        }
        if stepping.finish_cached(action, verdicts) {
            return Ok(Step::Allowed);
        }
        let store = &mut *self.protocol.lock();
        let step = stepping.finish(store, action, verdicts);
        stepping.forget_questions(store);
        step
    }

    /// After [`Step::NeedsSort`], the slots of the bound payloads that the sort reads, in the
    /// order in which the protocol lists them.
    pub fn reads(&self) -> &[u32] {
        self.stepping.reads()
    }

    /// After [`Step::Allowed`], the slot in which the host must keep the payload, if it is bound.
    #[inline]
    pub fn stored(&self) -> Option<u32> {
        self.stepping.resources.slots.stored
    }

    /// After [`Step::Allowed`], the slots whose payloads will not be read again.
    #[inline]
    pub fn freed(&self) -> &[u32] {
        &self.stepping.resources.slots.freed
    }

    /// After [`Step::Allowed`], the step if the host may take it by itself from now on.
    #[inline]
    pub fn repeated(&self) -> Option<Repeat> {
        self.stepping.cache.repeated
    }

    /// Moves to the state that such steps have led to. The monitor must have taken no other step
    /// since it last gave a [`Repeat`].
    pub fn skip_to(&mut self, state: u32) -> crate::Result<()> {
        let stepping = &mut self.stepping;
        let is_known = match &mut stepping.position {
            Position::Protocol(split) => {
                let term = split.plain().and_then(|_| stepping.cache.enter(state));
                let slots = &mut stepping.resources.slots;
                term.map(|term| slots.reset(self.protocol.lock().slots(term)))
            }
            Position::Residual(graph, here) => graph.has(state).then(|| *here = state),
        };
        is_known.ok_or_else(|| Error::invalid(format!("No step has led to the state {state}.")))
    }

    /// Whether the session may end here.
    pub fn accepting(&mut self) -> Lazy<bool> {
        let Stepping {
            position, cache, ..
        } = &mut self.stepping;
        match position {
            Position::Protocol(state) => {
                let store = &mut *self.protocol.lock();
                state.catch_up(store, cache);
                state.may_stop(store)
            }
            Position::Residual(graph, state) => Ok(graph.state(*state).accepting),
        }
    }

    /// True only if both monitors allow the same from here on, given the same payloads in their
    /// slots. It may be false for two that do.
    pub fn same_state(&self, other: &Self) -> bool {
        match (&self.stepping.position, &other.stepping.position) {
            _ if !Arc::ptr_eq(&self.protocol, &other.protocol) => false,
            (Position::Protocol(ours), Position::Protocol(theirs)) => {
                let store = &mut *self.protocol.lock();
                let (own, others) = (&self.stepping.resources, &other.stepping.resources);
                let same = self.term(ours, store) == other.term(theirs, store)
                    && own.backlog.is_same(&others.backlog)
                    && own.slots.is_named_like(&others.slots)
                    && ours.enqueue_order(store) == theirs.enqueue_order(store);
                store.evict_if_full();
                same
            }
            (Position::Residual(ours, here), Position::Residual(theirs, there)) => {
                Arc::ptr_eq(ours, theirs) && here == there
            }
            _ => false,
        }
    }

    /// The state as one term, without its backlog.
    fn term(&self, state: &SplitTerm, store: &mut Store) -> Term {
        let ahead = self.stepping.cache.term();
        ahead.unwrap_or_else(|| state.to_term(store))
    }

    /// Makes a new state space of this monitor's protocol start where the monitor is now.
    pub(crate) fn start_space(&self, space: &mut StateSpace) -> crate::Result<()> {
        let Position::Protocol(state) = &self.stepping.position else {
            return Err(Error::invalid(
                "The monitor does not know its place in the protocol, because the proof let it \
                 skip actions. Turn elide off.",
            ));
        };
        let Resources { slots, backlog, .. } = &self.stepping.resources;
        let whole = |store: &mut Store| {
            let term = self.term(state, store);
            (backlog.clone()).return_everything(store, &mut slots.clone(), term)
        };
        space.start_at(whole).map_err(Halt::into_error)
    }

    /// What is allowed next, sorted.
    pub fn expected(&mut self) -> Lazy<Vec<Move>> {
        match &mut self.stepping.position {
            Position::Protocol(state) => {
                let store = &mut *self.protocol.lock();
                state.catch_up(store, &mut self.stepping.cache);
                let moves = state.expected(store)?;
                moves.iter().for_each(|&step| store.keep_sort_of(step));
                Ok(moves)
            }
            Position::Residual(graph, state) => Ok(graph.state(*state).expected.clone()),
        }
    }
}

/// The copy reads the same slots, so the host copies its payloads too. A step that still waits for
/// an answer is not copied.
impl Clone for Monitor {
    fn clone(&self) -> Self {
        let mut position = self.stepping.position.clone();
        if let Position::Protocol(state) = &mut position {
            let store = &mut *self.protocol.lock();
            state.pin(store);
            if let Some(ahead) = self.stepping.cache.term() {
                state.move_to(store, ahead);
            }
        }
        let mut resources = Resources::default();
        resources.slots.clone_from(&self.stepping.resources.slots);
        resources
            .backlog
            .clone_from(&self.stepping.resources.backlog);
        Self::at(Arc::clone(&self.protocol), position, resources)
    }
}

impl Drop for Monitor {
    fn drop(&mut self) {
        if let Position::Protocol(state) = &mut self.stepping.position {
            let store = &mut *self.protocol.lock();
            state.catch_up(store, &mut self.stepping.cache);
            state.release(&mut self.stepping.resources.with(store));
            self.stepping.cache.release(store);
            self.stepping.forget_questions(store);
        }
    }
}
