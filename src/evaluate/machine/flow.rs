//! The ways that a state moves: on, apart, together again, up by a return, and out to an effect.

use rustc_hash::FxHashMap;

use super::callers::Caller;
use super::notes::{Assumption, Flags, Why};
use super::state::{Effect, Frame, Site, State, Stop};
use super::{Machine, Purpose};
use crate::evaluate::code::{Handlers, Operation, Register};
use crate::evaluate::host::Class;
use crate::evaluate::library::Outcome;
use crate::evaluate::value::widen::Widening;
use crate::evaluate::value::{Traits, Value, join};

/// What it costs to copy a state for one of the frames that it may return to.
const STEPS_PER_RESUMED_FRAME: i64 = 2;
/// The parts of values that can be joined or widened in the time of one step.
const PARTS_PER_STEP: u32 = 2;
/// The same for those that are only searched or copied.
const PARTS_SEARCHED_PER_STEP: i64 = 16;

/// Most runs are one short path, which never comes back to a state. So until a run has had a
/// choice, it keeps no copy of this many states.
const UNREMEMBERED_TURNS: usize = 16;

/// The paths that have reached one choice.
#[derive(Default)]
pub struct Crowd {
    paths: usize,
    /// For each register, a value that covers what it held on the paths past the limit.
    joined: FxHashMap<Register, Value>,
}

impl Machine<'_> {
    /// Goes straight on.
    pub(super) fn proceed(&mut self, state: State) {
        if let Some(other) = self.run.next.replace(state) {
            self.queue(other);
        }
    }

    /// Goes on later, unless the run has been in this state.
    pub(super) fn queue(&mut self, mut state: State) {
        state.top.keep(|here| &here.live);
        let size = state.top.registers.len() + state.top.undecided.len() + state.choice_free.len();
        self.fuel -= size as i64 / 4;
        self.run.queued += 1;
        let (new, run) = (self.run.queued, &mut self.run);
        let node = match run.queued <= UNREMEMBERED_TURNS && run.crowds.is_empty() {
            true => new,
            false => run.seen.get(&state).copied().unwrap_or_else(|| {
                run.seen.insert(state.clone(), new);
                new
            }),
        };
        if let Some(endings) = &mut run.endings {
            endings.note_step(run.current, node);
        }
        if node == new {
            run.todo.push((state, node));
        }
    }

    pub(super) fn handlers(&self, state: &State) -> Handlers {
        state.instruction().handlers | state.callers.handlers() | self.run.outer_handlers
    }

    /// Where many paths meet, what tells them apart is mostly data that was built or chosen on the
    /// way. Joining that lets them merge.
    fn join_paths(&mut self, state: &mut State) {
        let top = &mut state.top;
        let crowd = self
            .run
            .crowds
            .entry((top.at(), top.context.origin))
            .or_default();
        crowd.paths += 1;
        if crowd.paths <= self.limits.paths {
            return;
        }
        top.keep(|here| &here.live);
        for (register, value) in top
            .registers
            .iter_mut()
            .filter(|(_, value)| value.is_plain())
        {
            if value.depth() > 0
                || value.shape().is_some()
                || top.arity.merged.contains(*register as usize)
            {
                let all = crowd
                    .joined
                    .entry(*register)
                    .or_insert_with(|| value.clone());
                if all != value {
                    self.fuel -= i64::from((all.weight() + value.weight()) / PARTS_PER_STEP);
                    *all = join(all, value);
                }
                if all != value {
                    self.notes.flags |= Flags::WIDENED | Flags::CUT_SHORT;
                    *value = all.clone();
                }
            }
        }
    }

    /// Goes on with each of the choices.
    pub(super) fn fork<T>(
        &mut self,
        mut state: State,
        choices: impl IntoIterator<Item = T>,
        then: impl Fn(&mut Self, State, T),
    ) {
        let mut choices = choices.into_iter();
        let Some(first) = choices.next() else { return };
        let Some(second) = choices.next() else {
            return then(self, state, first);
        };
        state.choice_free.clear();
        state.unsettle();
        self.join_paths(&mut state);
        for choice in [first, second].into_iter().chain(choices) {
            then(self, state.clone(), choice);
            if let Some(next) = self.run.next.take() {
                self.queue(next);
            }
        }
    }

    /// Stops at an effect.
    pub(super) fn stop(&mut self, mut state: State, effect: Effect) {
        if self.run.purpose != Purpose::Process && effect != Effect::End {
            // Such a run only had to find out whether there is an effect.
            self.run.todo.clear();
            self.run.next = None;
        }
        if matches!(effect, Effect::Select { .. } | Effect::Close { .. }) {
            state.choice_free.clear();
            if std::mem::take(&mut state.has_slept) {
                self.notes.paced.insert(state.site());
            }
        }
        let (is_main, escaping) = (state.is_main, std::mem::take(&mut state.escaping));
        let waits_first = state.may_stall;
        let goes_on = !matches!(effect, Effect::End | Effect::Failing);
        state.taken = None;
        state.is_warned = matches!(effect, Effect::Warn(_));
        state.top.keep(|here| {
            if state.is_warned {
                &here.live
            } else {
                &here.waiting
            }
        });
        let state = goes_on.then_some(state);
        if let Some(endings) = &mut self.run.endings {
            endings.note_stop(self.run.current);
        }
        self.run.stops.insert(Stop {
            state,
            is_main,
            escaping,
            waits_first,
            effect,
        });
    }

    /// Stops to make a finding, unless this instruction has just done so. Gives the state back
    /// then.
    pub(super) fn warn(&mut self, state: State, kind: Operation) -> Option<State> {
        if state.is_warned {
            return Some(state);
        }
        let site = state.site();
        self.stop(state, Effect::Warn((site, kind)));
        None
    }

    /// Notes that whether the process goes on depends on something that is not seen.
    pub(super) fn assume(&mut self, state: &State, assumption: Assumption) {
        if !self.run.is_hypothetical {
            self.assume_at(state.site(), state.is_main, assumption);
        }
    }

    pub(super) fn assume_at(&mut self, site: Site, is_main: bool, assumption: Assumption) {
        self.notes.assumptions.insert((site, assumption));
        if !is_main && assumption == Assumption::UnfollowedCode {
            self.notes.flags |= Flags::CHILD_WAITS_UNSEEN;
        }
    }

    /// Finishes the current instruction with `value`. An unknown boolean is tried both ways if it
    /// is read twice, so that the readers agree, or if it may end a loop.
    pub(super) fn give(&mut self, mut state: State, value: Value) {
        let here = state.instruction();
        if here.is_shared && value.is_some_boolean() {
            return self.fork(state, [true, false].map(Value::Bool), Self::give);
        }
        let result = here.result.expect("the instruction gives a value");
        let value = if self.premises.counts {
            self.named(&state, value)
        } else {
            value
        };
        state.top.set(result, value);
        state.is_warned = false;
        state.top.pc += 1;
        self.proceed(state);
    }

    /// Work on a value grows with its weight, so that is charged to the budget.
    pub(super) fn is_too_heavy(&mut self, value: &Value) -> bool {
        self.fuel -= value.parts().len() as i64 / 16 + i64::from(value.weight() / 256);
        value.is_too_heavy()
    }

    /// Charges the budget for a walk through the values with these traits, in every frame.
    pub(super) fn pay_for_search(&mut self, state: &State, traits: Traits) {
        let cost = |value: &Value| if value.has(traits) { value.weight() } else { 1 };
        let parts = state.frames().flat_map(Frame::values).map(cost);
        self.fuel -= parts.map(i64::from).sum::<i64>() / PARTS_SEARCHED_PER_STEP;
    }

    /// `give` for a value that was just put together from others.
    pub(super) fn give_built(&mut self, mut state: State, mut value: Value) {
        if self.is_too_heavy(&value) {
            self.lose(&mut state, std::slice::from_ref(&value), Why::Widened);
            value = value.forgotten();
        }
        self.give(state, value);
    }

    /// The values go where the evaluator cannot see.
    pub(super) fn lose(&mut self, state: &mut State, values: &[Value], why: Why) {
        if !values.iter().all(Value::is_constant) {
            // Whoever puts on a channel runs its transducer, with all that that holds.
            let values = [values, &self.transducers_in(values)].concat();
            self.note_lost_seqs(state, &values);
            self.note_lost_throws(state, &values, why);
            let things = self.notes.lose(&values, state.site(), why);
            state.escaping.extend(things);
        }
    }

    /// Runs `widen`, and loses what that has given up.
    pub(super) fn widening<T>(
        &mut self,
        state: &mut State,
        widen: impl FnOnce(&mut Widening, &State) -> T,
    ) -> T {
        let mut widening = Widening::default();
        let result = widen(&mut widening, state);
        self.fuel -= i64::from(widening.parts_seen / PARTS_PER_STEP);
        if !widening.forgotten.is_empty() {
            self.notes.flags |= Flags::WIDENED;
            self.lose(state, &widening.forgotten, Why::Widened);
        }
        result
    }

    /// Calls `resume` with each caller that the top frame may return to, and gives the state back
    /// if there may be none.
    pub(super) fn leave_frame(
        &mut self,
        mut state: State,
        resume: &mut impl FnMut(&mut Self, State),
    ) -> Option<State> {
        loop {
            let callers = state.callers.clone();
            match callers.split() {
                None => return Some(state),
                Some((Caller::One(frame), below)) => {
                    state.top.return_to(frame);
                    state.callers = below.clone();
                    resume(self, state);
                    return None;
                }
                Some((Caller::Repeated(frames), below)) => {
                    state.choice_free.clear();
                    self.fuel -= STEPS_PER_RESUMED_FRAME * frames.len() as i64;
                    for frame in frames {
                        let mut caller = state.clone();
                        caller.top = frame.clone();
                        resume(self, caller);
                        if let Some(next) = self.run.next.take() {
                            self.queue(next);
                        }
                    }
                    state.callers = below.clone();
                }
            }
        }
    }

    /// Hands the values to code that is not followed, which gives `result`.
    pub(super) fn call_unfollowed(
        &mut self,
        state: State,
        values: &[Value],
        result: Value,
        why: Why,
    ) {
        // These are the reasons for which the caller's own thread may run a function among them.
        if matches!(why, Why::Lazy | Why::LostInData | Why::UnknownCode) {
            // Any `deref` counts here, which is too weak a sign to keep a monitor for. So this does
            // not go through `assume`, and `note_hidden_waits` decides on a stronger one.
            if self.may_wait_unseen(values) && !self.run.is_hypothetical {
                (self.notes.assumptions).insert((state.site(), Assumption::UnfollowedCode));
            }
            if !state.is_main {
                self.note_hidden_waits(values);
            }
            self.note_arguments(&state, values);
        }
        self.notes.loose_calls.extend(state.site().origin);
        self.apply_outcome(
            state,
            Outcome {
                runs_code: true,
                ..Outcome::risky(result).losing(values)
            },
            why,
        );
    }

    pub(super) fn note_unknown_code(&mut self, state: &State) {
        self.notes.flags |= Flags::UNKNOWN_CODE;
        if !state.is_main {
            self.notes.flags |= Flags::CHILD_CALLS_OUTSIDE;
        }
    }

    /// Does what an outcome says besides giving its values.
    pub(super) fn take_risks(&mut self, state: &mut State, outcome: &Outcome, why: Why) {
        self.lose(state, &outcome.lost, why);
        if outcome.runs_code {
            self.note_unknown_code(state);
        }
        if outcome.may_throw {
            self.may_throw(state, Class::THROWABLE);
        }
    }

    pub(super) fn apply_outcome(&mut self, mut state: State, outcome: Outcome, why: Why) {
        self.take_risks(&mut state, &outcome, why);
        match outcome.throws {
            Some(class) => self.throw_surely(state, class),
            None => self.fork(state, outcome.values, Self::give_built),
        }
    }
}
