//! Starts and ends processes.

use super::callers::Caller;
use super::notes::{Flags, Why};
use super::state::{Effect, Frame, Site, State};
use super::{MAX_WAITING, Machine, Purpose, Stalling};
use crate::evaluate::code::{At, Operation};
use crate::evaluate::value::{ChannelKind, Traits, Value};

impl Machine<'_> {
    /// `go` and `thread`. A result channel that nothing reads is left out.
    pub(super) fn start_process(&mut self, state: State, body: &Value) {
        if self.is_discarded(&state) {
            self.spawn(state, body, Value::Nil);
        } else {
            self.call_helper(state, "with-result", std::slice::from_ref(body));
        }
    }

    /// True if nothing will read the value of the current call.
    fn is_discarded(&self, state: &State) -> bool {
        let mut calls = vec![state.instruction()];
        let callers = state
            .callers
            .iter()
            .take_while(|caller| !caller.is_repeated());
        calls.extend(callers.flat_map(Caller::frames).map(Frame::instruction));
        match calls.iter().find(|call| call.is_discarded || !call.is_tail) {
            Some(call) => call.is_discarded,
            None => {
                calls.len() > state.callers.depth()
                    && state.result.is_nil()
                    && !self.returns_to_outsider(state)
            }
        }
    }

    /// What the body gives goes to code that is not followed, but in a session only when all is
    /// over.
    fn returns_to_outsider(&self, state: &State) -> bool {
        state.is_main && !self.premises.is_session
    }

    pub(super) fn spawn(&mut self, mut state: State, function: &Value, result: Value) {
        if self.run.may_spawn {
            return self.give(state, result);
        }
        let pool = self.pool_size(&state);
        self.notes.largest_pool = self.notes.largest_pool.max(pool);
        // The checker does not count those who wait on a timeout.
        if pool > MAX_WAITING as i64 && function.has(Traits::TIMEOUT) {
            let Some(warned) = self.warn(state, Operation::Overflow) else {
                return;
            };
            state = warned;
        }
        let function = self.crossing(&mut state, function, self.limits.spawns);
        let (site, code) = (state.site(), &self.world.code);
        let spawns = self.notes.spawns.entry(site).or_default();
        *spawns += usize::from(self.run.purpose == Purpose::Process);
        if *spawns > self.most_spawns {
            self.notes.flags |= Flags::LARGE;
            self.reserve = i64::MAX;
        }
        let is_go = match &function {
            Value::Closure(body) => code.group(body.group).functions[0]
                .iter()
                .any(|arity| arity.is_go && !arity.is_model),
            _ => false,
        };
        self.stop(
            state,
            Effect::Spawn {
                function,
                result,
                site,
                is_go,
            },
        );
    }

    pub(super) fn may_stall(&self, spawn: Site) -> bool {
        let line_of_block = |at: At| {
            let here = &self.world.code.arity(at.arity).code[at.pc as usize];
            here.written.as_ref().filter(|_| here.starts_block())?.line
        };
        match &self.premises.stalling {
            Stalling::None => false,
            Stalling::Lines(lines) => {
                (spawn.origin.and_then(line_of_block)).is_none_or(|it| lines.contains(&it))
            }
            Stalling::All => true,
        }
    }

    /// An escape conflicts with every other step, which spoils the reduction. So the first hope is
    /// that all goes well without the caller, as it does when the body gives a stopped component.
    fn give_to_caller(&mut self, state: &mut State, value: Value) {
        let is_hoped = value.has(Traits::CHANNEL) && !value.has(Traits::LAZY);
        if is_hoped && !self.premises.result_escapes {
            self.notes.flags |= Flags::UNUSED_RESULT;
        } else {
            self.lose(state, &[value], Why::Returned);
        }
    }

    /// The outermost call has given `value`.
    pub(super) fn finish(&mut self, mut state: State, value: Value) {
        if self.run.purpose == Purpose::Summary {
            self.run.summary.returned.insert(value);
        } else if state.result.is_nil() {
            if self.returns_to_outsider(&state) {
                self.give_to_caller(&mut state, value);
            } else if state.is_main && value.has(Traits::CHANNEL) {
                self.notes.flags |= Flags::GIVES_CHANNELS;
            }
            self.stop(state, Effect::End);
        } else {
            let is_promise = state
                .result
                .as_own_channel()
                .is_some_and(|it| it.kind != ChannelKind::Result);
            let (model, site) = match &state.taken {
                Some((taken, site)) if *taken == value && !value.is_nil() && !is_promise => {
                    ("deliver-taken", *site)
                }
                _ => ("deliver-result", state.site()),
            };
            let mut delivering =
                self.first_state(&self.helper(model), &[state.result.clone(), value], site);
            (delivering.escaping, delivering.may_stall) = (state.escaping, state.may_stall);
            self.proceed(delivering);
        }
    }
}
