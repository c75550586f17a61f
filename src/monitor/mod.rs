//! One running session: the state of a protocol, moved on by one commit at a time.
//!
//! A step has three phases. It gathers the transitions that the action could take, asks the host
//! about their sorts, and commits to those that match. Only the last changes the state, so a
//! refused or abandoned step leaves the monitor as it was.

mod circuit;
mod holdings;
mod queue;
mod residual;
mod run;
mod session;
mod wide;

use std::sync::Arc;

use crate::Error;
use crate::protocol::{Action, Guard, Lazy, Move, Protocol, SortId, Space, Store, Term};
use holdings::Holdings;
pub use residual::{Residual, ResidualGraph, ResidualState, ResidualStep};
use run::Run;
use session::{Position, Session};

/// What an action did to a monitor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    Allowed,
    Refused,
    /// The host must say, with [`Monitor::answer`], whether the payload is of this sort.
    NeedsSort(SortId),
}

/// What the host knows in advance about a payload, as one bit for each sort id below 64.
#[derive(Clone, Copy, Debug, Default)]
pub struct Verdicts {
    pub known: u64,
    pub matching: u64,
}

impl Verdicts {
    #[inline]
    fn on(self, sort: SortId) -> Option<bool> {
        let bit = 1u64.checked_shl(sort.0)?;
        (self.known & bit != 0).then_some(self.matching & bit != 0)
    }

    #[inline]
    fn on_guard(self, guard: Guard) -> Option<bool> {
        match guard.sort {
            None => Some(true),
            Some(sort) if guard.env == Term::NONE => self.on(sort),
            Some(_) => None,
        }
    }
}

pub struct Monitor {
    protocol: Arc<Protocol>,
    session: Session,
}

impl Monitor {
    pub fn new(protocol: Arc<Protocol>) -> Self {
        let mut holdings = Holdings::default();
        let run = {
            let store = &mut *protocol.lock();
            let root = store.root;
            Run::new(&mut holdings.with(store), root, 0)
        };
        Self::at(protocol, Position::Protocol(run), holdings)
    }

    /// A monitor that follows the checker's residual instead of the whole protocol.
    pub fn residual(graph: Arc<ResidualGraph>) -> Self {
        let protocol = Arc::clone(graph.protocol());
        Self::at(protocol, Position::Residual(graph, 0), Holdings::default())
    }

    fn at(protocol: Arc<Protocol>, position: Position, holdings: Holdings) -> Self {
        let session = Session::new(position, holdings);
        Self { protocol, session }
    }

    pub fn protocol(&self) -> &Arc<Protocol> {
        &self.protocol
    }

    /// Tries an action, and abandons any step that still waits for an answer. After a request for
    /// calls, from here or from [`Monitor::answer`], the host starts again here.
    #[inline]
    pub fn step(&mut self, action: Action, verdicts: Verdicts) -> Lazy<Step> {
        let session = &mut self.session;
        session.begin_step();
        if session.circuit.follow(action, verdicts) {
            return Ok(Step::Allowed);
        }
        if let Some(step) = session.start_turnoff(action, verdicts) {
            return Ok(step);
        }
        if let Position::Residual(..) = session.position {
            return Ok(session.start_residual(action, verdicts));
        }
        session.start(&mut self.protocol.lock(), action, verdicts)
    }

    /// Goes on with the step that gave [`Step::NeedsSort`].
    pub fn answer(&mut self, matches: bool) -> Lazy<Step> {
        let session = &mut self.session;
        let Some((action, verdicts)) = session.pending else {
            return Err(Error::invalid("The monitor has asked about no sort.").into());
        };
        session.answers.push(matches);
        if session.answers.len() < session.questions.len() {
            session.reads_at += session.reads().len() + 1;
            return Ok(session.question());
        }
        session.pending = None;
        if let Position::Residual(..) = session.position {
            return Ok(session.finish_residual(action, verdicts));
        }
        if session.finish_turnoff(action, verdicts) {
            return Ok(Step::Allowed);
        }
        let store = &mut *self.protocol.lock();
        let step = session.finish(store, action, verdicts);
        session.forget_questions(store);
        step
    }

    /// After [`Step::NeedsSort`], the slots of the bound payloads that the sort reads, in the
    /// order in which the protocol lists them.
    pub fn reads(&self) -> &[u32] {
        self.session.reads()
    }

    /// After [`Step::Allowed`], the slot in which the host must keep the payload, if it is bound.
    #[inline]
    pub fn stored(&self) -> Option<u32> {
        self.session.holdings.stored
    }

    /// After [`Step::Allowed`], the slots whose payloads will not be read again.
    #[inline]
    pub fn freed(&self) -> &[u32] {
        &self.session.holdings.freed
    }

    /// Whether the session may end here.
    pub fn accepting(&mut self) -> Lazy<bool> {
        let Session {
            position, circuit, ..
        } = &mut self.session;
        match position {
            Position::Protocol(run) => {
                let store = &mut *self.protocol.lock();
                run.catch_up(store, circuit);
                run.stops(store)
            }
            Position::Residual(graph, state) => Ok(graph.state(*state).accepting),
        }
    }

    /// True only if both monitors allow the same from here on, given the same payloads in their
    /// slots. It may be false for two that do.
    pub fn same_state(&self, other: &Self) -> bool {
        match (&self.session.position, &other.session.position) {
            _ if !Arc::ptr_eq(&self.protocol, &other.protocol) => false,
            (Position::Protocol(ours), Position::Protocol(theirs)) => {
                let store = &mut *self.protocol.lock();
                let same = self.term(ours, store) == other.term(theirs, store)
                    && ours.seniority(store) == theirs.seniority(store);
                store.tidy();
                same
            }
            (Position::Residual(ours, here), Position::Residual(theirs, there)) => {
                Arc::ptr_eq(ours, theirs) && here == there
            }
            _ => false,
        }
    }

    /// The whole state as one term.
    fn term(&self, run: &Run, store: &mut Store) -> Term {
        let ahead = self.session.circuit.term();
        ahead.unwrap_or_else(|| run.fold(store))
    }

    /// Makes a new space of this monitor's protocol start where the monitor is now.
    pub(crate) fn start_space(&self, space: &mut Space) -> crate::Result<()> {
        let Position::Protocol(run) = &self.session.position else {
            return Err(Error::invalid(
                "The monitor does not know its place in the protocol, because the proof let it skip \
                 actions. Turn elide off.",
            ));
        };
        space.start_at(|store| self.term(run, store));
        Ok(())
    }

    /// What is allowed next, sorted.
    pub fn expected(&mut self) -> Lazy<Vec<Move>> {
        match &mut self.session.position {
            Position::Protocol(run) => {
                let store = &mut *self.protocol.lock();
                run.catch_up(store, &mut self.session.circuit);
                let moves = run.expected(store)?;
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
        let mut position = self.session.position.clone();
        if let Position::Protocol(run) = &mut position {
            let store = &mut *self.protocol.lock();
            run.pin(store);
            if let Some(ahead) = self.session.circuit.term() {
                run.move_to(store, ahead);
            }
        }
        let holdings = self.session.holdings.copy_slots();
        Self::at(Arc::clone(&self.protocol), position, holdings)
    }
}

impl Drop for Monitor {
    fn drop(&mut self) {
        if let Position::Protocol(run) = &mut self.session.position {
            let store = &mut *self.protocol.lock();
            run.catch_up(store, &mut self.session.circuit);
            run.release(&mut self.session.holdings.with(store));
            self.session.circuit.release(store);
            self.session.forget_questions(store);
        }
    }
}
