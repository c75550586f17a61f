//! The monitor of a protocol that has `per-key`, `via`, `within`, `lossy`, or a body that depends
//! on a payload.
//!
//! It follows several *runs* at once. The root is the protocol itself, and each open key has one
//! more. Runs that are at the same point share one state, so a step is a few table lookups however
//! many keys are open.
//!
//! The host knows the payloads, the keys, the channels and the time. It calls
//! [`ServiceMonitor::step`], answers each [`Question`] that comes back, and then applies the
//! [`Effects`]. For a job that carries its reply channel, it is asked for the job's key, then
//! whether the job has its sort, and then for the channel.
//!
//! | Module | Holds |
//! |---|---|
//! | `events` | What the host and the monitor say to each other |
//! | `states` | The states in use, with the moves that are known from each |
//! | `runs` | The open runs, their groups and their deadlines |
//! | `transition` | Where one run goes by an action |
//! | `consent` | Whether the open runs let an action come after their `per-key` |
//! | `step` | Which run takes an action, and what that does to the others |
//! | `repeat` | Steps that a host takes by itself, and reports later |
//! | `positions` | Saving the runs and putting them back, for the checker |

mod consent;
mod events;
mod positions;
mod repeat;
mod runs;
mod states;
mod step;
mod transition;

use std::sync::Arc;

use crate::protocol::service::{changed, in_time, next_actions, with_later_states};
use crate::protocol::{Action, Change, Form, Guard, Lazy, Move, Protocol, Store};
use crate::{Error, Result};
pub use events::{
    Answer, Ask, Effects, Event, Question, ROOT, Refusal, Reply, RunId, SHARED, Source, Timeout,
};
use events::{Dialogue, Stop};
pub use positions::Position;
pub use repeat::Remembered;
use repeat::{DirectStep, LastStep};
use runs::Runs;
use states::{Level, States};
use step::Direct;

pub struct ServiceMonitor {
    protocol: Arc<Protocol>,
    states: States,
    runs: Runs,
    dialogue: Dialogue,
    direct: Direct,
    /// The step that waits for answers. It has no event while the monitor starts.
    pending: (Option<Event>, u64),
    effects: Effects,
    last_step: LastStep,
    remembered: Vec<DirectStep>,
}

impl ServiceMonitor {
    /// The host must call [`ServiceMonitor::start`] before anything else.
    pub fn new(protocol: Arc<Protocol>) -> Self {
        Self {
            protocol,
            states: States::default(),
            runs: Runs::default(),
            dialogue: Dialogue::default(),
            direct: Direct::default(),
            pending: (None, 0),
            effects: Effects::default(),
            last_step: LastStep::Other,
            remembered: Vec::new(),
        }
    }

    pub fn protocol(&self) -> &Arc<Protocol> {
        &self.protocol
    }

    /// Starts the root's clocks, and asks for the channels that need no payload. `now` is in
    /// nanoseconds, from any origin that stays the same.
    pub fn start(&mut self, now: u64) -> Lazy<Reply> {
        self.begin(None, now)
    }

    /// Tries an action. Unless it is allowed, nothing changes.
    #[inline]
    pub fn step(&mut self, event: Event, now: u64) -> Lazy<Reply> {
        if self.runs.next_deadline().is_some_and(|it| it < now) {
            return Ok(Reply::Overdue);
        }
        self.begin(Some(event), now)
    }

    #[inline]
    fn begin(&mut self, event: Option<Event>, now: u64) -> Lazy<Reply> {
        self.pending = (event, now);
        self.dialogue.clear();
        self.direct.has_run = false;
        self.last_step = LastStep::Other;
        self.tidy();
        self.resume()
    }

    /// Lets go of what earlier steps used. No step may be under way.
    #[inline]
    fn tidy(&mut self) {
        if self.states.is_crowded() || !self.dialogue.bodies.is_empty() {
            let store = &mut *self.protocol.lock();
            self.dialogue.release(store);
            self.states.sweep_if_crowded(store);
            store.evict_if_full();
        }
    }

    /// Answers [`ServiceMonitor::question`], and goes on with the step.
    #[inline]
    pub fn answer(&mut self, answer: u32) -> Lazy<Reply> {
        if self.dialogue.question.ask == Ask::Body {
            let store = &mut *self.protocol.lock();
            self.dialogue.answer_with_call(store, answer);
        } else {
            self.dialogue.answers.push(answer);
        }
        self.resume()
    }

    /// Goes on with the step, once the host has expanded the calls that it asked for.
    ///
    /// A step runs again from its last checkpoint, and finds the answers so far in the dialogue.
    /// It changes the runs only after its last question.
    #[inline]
    pub fn resume(&mut self) -> Lazy<Reply> {
        self.dialogue.rewind();
        let outcome = match self.pending {
            (None, now) if self.runs.is_empty() => self.take_start(now),
            (Some(event), now) if !self.runs.is_empty() => self.take(&event, now),
            _ => return Err(Error::invalid("A monitor must be started, and only once.").into()),
        };
        match outcome {
            Ok(()) => Ok(Reply::Allowed),
            Err(Stop::Asks) => Ok(Reply::Asks),
            Err(Stop::Refused(why)) => Ok(Reply::Refused(why)),
            Err(Stop::Halt(halt)) => Err(*halt),
        }
    }

    /// After [`Reply::Asks`].
    pub fn question(&self) -> &Question {
        &self.dialogue.question
    }

    /// After [`Reply::Allowed`], and after [`ServiceMonitor::expire`].
    pub fn effects(&self) -> &Effects {
        &self.effects
    }

    pub fn next_deadline(&self) -> Option<u64> {
        self.runs.next_deadline()
    }

    /// Deals with the first deadline, which must have passed. If its run has no other way on, the
    /// result is the timeout. The run then goes on as if it had had no deadline.
    pub fn expire(&mut self) -> Lazy<Option<Timeout>> {
        self.tidy();
        self.effects.clear();
        let Some((deadline, id)) = self.runs.first_deadline() else {
            return Ok(None);
        };
        let store = &mut *self.protocol.lock();
        let (run, mut longest) = (&self.runs[id], 0);
        let state = &self.states[run.state];
        let mut term = state.term;
        for &(slot, nanoseconds) in &state.clocks {
            if run.deadline_of(slot, nanoseconds) <= deadline {
                term = changed(store, term, Change::Expire { slot, nanoseconds })?;
                longest = longest.max(nanoseconds);
            }
        }
        let is_fault = !in_time(store, term)?;
        if is_fault {
            term = changed(store, term, Change::Forgive)?;
        }
        let to = self.states.intern(store, term, Level::of(id))?;
        self.runs
            .settle(&mut self.states, id, to, &mut self.effects);
        Ok(is_fault.then_some(Timeout {
            run: id,
            nanoseconds: longest,
        }))
    }

    /// After a fault in the order of a run's actions, lets it also be a few actions further on,
    /// since those may have been left out. The host has no payloads for them.
    pub fn skip_ahead(&mut self, id: RunId) -> Lazy<()> {
        self.runs.check(id)?;
        self.tidy();
        self.effects.clear();
        let state = &self.states[self.runs[id].state];
        // The runs of a group can follow only one of the root's ways.
        if state.groups.is_empty() {
            let store = &mut *self.protocol.lock();
            let term = with_later_states(store, state.term, state.free_slot)?;
            let to = self.states.intern(store, term, Level::of(id))?;
            self.runs
                .settle(&mut self.states, id, to, &mut self.effects);
        }
        Ok(())
    }

    /// Forgets a run, whatever it still owes.
    pub fn forget(&mut self, id: RunId) -> Result<()> {
        self.runs.check(id)?;
        self.effects.clear();
        if id != ROOT {
            self.runs.end(&mut self.states, id, &mut self.effects);
        }
        Ok(())
    }

    pub fn open_keys(&self) -> usize {
        self.runs.open_keys()
    }

    /// Whether a run may stop here. The root may only if every other run may too.
    pub fn may_stop(&self, id: RunId) -> Result<bool> {
        self.runs.check(id)?;
        let own = self.states[self.runs[id].state].may_stop;
        Ok(own && (id != ROOT || !self.runs.any_owes()))
    }

    /// What a run allows next, sorted. For the root, that includes the start of a new run.
    pub fn expected(&mut self, id: RunId) -> Lazy<Vec<Move>> {
        self.runs.check(id)?;
        let term = self.states[self.runs[id].state].term;
        let protocol = self.protocol.clone();
        let store = &mut *protocol.lock();
        let mut moves = Vec::new();
        for (action, guard) in next_actions(store, term)? {
            let Some(action) = action else {
                moves.push(Move::Wildcard);
                continue;
            };
            if id != ROOT || self.root_target(store, action, &[guard], None)?.is_ok() {
                let guards = first_guards(store, action, guard)?.into_iter();
                moves.extend(guards.map(|guard| Move::Act(action, guard.sort)));
            }
        }
        moves.sort_unstable();
        moves.dedup();
        moves.iter().for_each(|&step| store.keep_sort_of(step));
        Ok(moves)
    }
}

/// The guard itself, or if it leads into a `per-key`, those with which a run may start.
fn first_guards(store: &mut Store, action: Action, guard: Guard) -> Lazy<Vec<Guard>> {
    let start = match store.form(guard.route()) {
        Some(Form::PerKey(per_key)) => per_key.start,
        _ => return Ok(vec![guard]),
    };
    let next = next_actions(store, start)?.into_iter();
    let own = next.filter(|it| it.0 == Some(action));
    Ok(own.map(|it| it.1).collect())
}

impl Drop for ServiceMonitor {
    fn drop(&mut self) {
        let store = &mut *self.protocol.lock();
        self.dialogue.release(store);
        self.states.release(store);
        store.evict_if_full();
    }
}
