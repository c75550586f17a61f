//! Works out once what a named function gives for some data, and reuses that at each such call.
//!
//! The function runs apart from its caller. If it turns out to have an effect, it is inlined from
//! then on. A recursive call gets what is known so far, and the function is run again until that no
//! longer grows. So a tree walk over unknown data costs a few runs of its body. A call that takes
//! too long counts as unknown code, so no computation on data can use up the budget.

use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::notes::Flags;
use super::state::{Site, State};
use super::{IndexSet, Machine, Purpose, Run};
use crate::evaluate::code::{Arity, Handlers};
use crate::evaluate::host::Class;
use crate::evaluate::value::widen::Widening;
use crate::evaluate::value::{Traits, Value, join_all};

const MAX_ROUNDS: usize = 8;
const MAX_NESTING: usize = 256;
/// How much deeper a recursion may go once its arguments are widened.
const WIDENED_DEPTH: usize = 4;

#[derive(Clone, Default, PartialEq)]
pub struct Summary {
    pub returned: IndexSet<Value>,
    pub thrown: IndexSet<Value>,
}

#[derive(Clone)]
pub enum Verdict {
    Known(Rc<Summary>),
    TooCostly,
    HasEffects,
}

/// All that a summary depends on.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Call {
    function: Value,
    arguments: Vec<Value>,
    context: Site,
    handlers: Handlers,
    is_hypothetical: bool,
}

struct Pending {
    call: Call,
    arity: u32,
    so_far: Rc<Summary>,
    is_recursive: bool,
    /// The position of the outermost pending call whose unfinished summary this one has used.
    rests_on: usize,
}

#[derive(Default)]
pub struct Summaries {
    finished: FxHashMap<Call, Verdict>,
    pending: Vec<Pending>,
    /// The arities that were seen to have effects.
    inlined: FxHashSet<u32>,
    /// The arities that were being summarised when a recursion on data was met.
    recursive: FxHashSet<u32>,
}

impl Summary {
    /// One value that covers all that both return, so that a recursion comes to rest.
    fn widened_by(&self, other: &Self) -> Option<Self> {
        let returned: Vec<_> = self.returned.union(&other.returned).cloned().collect();
        let mut wider = Self {
            thrown: &self.thrown | &other.thrown,
            returned: returned.iter().cloned().collect(),
        };
        if returned.len() > 1 {
            returned.iter().all(Value::is_plain).then_some(())?;
            wider.returned =
                IndexSet::from_iter([Widening::default().clip(&join_all(&returned), 0)]);
        }
        Some(wider)
    }
}

impl Machine<'_> {
    /// Recursion is unrolled only while a known number or collection may bound it, or for a few
    /// levels while a channel may.
    pub(super) fn depth_limit(&self, function: &Value, arguments: &[Value]) -> usize {
        let may_bound = |value: &Value| value.is_number() || value.shape().is_some();
        if arguments.iter().chain(function.parts()).any(may_bound) {
            self.limits.depth
        } else if function.has(Traits::CHANNEL) {
            self.limits.repeats + 1
        } else {
            2
        }
    }

    /// How many distinct lists of arguments a function keeps. One with effects has no summaries to
    /// pay for, and its arguments may be sizes. But tail calls are a loop that nothing else widens.
    pub(super) fn call_limit(&self, state: &State, arity: &Arity) -> usize {
        match self.summaries.inlined.contains(&arity.id) && !state.instruction().is_tail {
            true => self.limits.spawns,
            false => self.limits.calls,
        }
    }

    /// Whether a call that is too costly to summarise is followed as part of its caller, so that
    /// its waits are seen. Any multimethod may wait, and inlining a recursive one seldom ends.
    pub(super) fn is_worth_inlining(&mut self, arity: &Arity, values: &[Value]) -> bool {
        (self.limits.inlines_recursion || !self.summaries.recursive.contains(&arity.id))
            && self.may_wait(values)
    }

    pub(super) fn summarise(
        &mut self,
        state: &mut State,
        function: &Value,
        arity: &Arity,
        arguments: &[Value],
    ) -> Verdict {
        let needs_caller = |value: &Value| value.has(Traits::CHANNEL | Traits::LAZY);
        if self.summaries.inlined.contains(&arity.id)
            || needs_caller(function)
            || arguments.iter().any(needs_caller)
        {
            return Verdict::HasEffects;
        }
        let depth = self
            .summaries
            .pending
            .iter()
            .filter(|it| it.arity == arity.id)
            .count();
        if depth > 0 {
            let Summaries {
                pending, recursive, ..
            } = &mut self.summaries;
            recursive.extend(pending.iter().map(|it| it.arity));
        }
        let limit = self.depth_limit(function, arguments);
        let arguments = self.widening(state, |widening, _| {
            let widened = |it: &Value| {
                if depth < limit {
                    it.clone()
                } else {
                    widening.clip(it, 0)
                }
            };
            arguments.iter().map(widened).collect()
        });
        let call = Call {
            function: function.clone(),
            arguments,
            context: Site {
                origin: None,
                ..state.site()
            },
            handlers: self.handlers(state),
            is_hypothetical: self.run.is_hypothetical,
        };
        let pending = &mut self.summaries.pending;
        if let Some(verdict) = self.summaries.finished.get(&call) {
            verdict.clone()
        } else if let Some(index) = pending.iter().position(|it| it.call == call) {
            pending[index].is_recursive = true;
            pending[index..]
                .iter_mut()
                .for_each(|inner| inner.rests_on = inner.rests_on.min(index));
            let so_far = Rc::clone(&pending[index].so_far);
            // The stack may overflow.
            self.may_throw(state, Class::THROWABLE);
            Verdict::Known(so_far)
        } else if depth >= self.limits.depth.max(limit) + WIDENED_DEPTH
            || pending.len() >= MAX_NESTING
        {
            Verdict::TooCostly
        } else {
            self.make_summary(call, arity.id)
        }
    }

    fn make_summary(&mut self, call: Call, arity: u32) -> Verdict {
        let (index, reserve) = (self.summaries.pending.len(), self.reserve);
        self.reserve = reserve.max(self.fuel - self.limits.summary_steps);
        let so_far = Rc::default();
        self.summaries.pending.push(Pending {
            call: call.clone(),
            arity,
            so_far,
            is_recursive: false,
            rests_on: index,
        });
        let verdict = self.iterate(&call, index);
        let rests_on = self
            .summaries
            .pending
            .pop()
            .map_or(index, |done| done.rests_on);
        self.reserve = reserve;
        match verdict {
            Verdict::HasEffects => _ = self.summaries.inlined.insert(arity),
            // If it was the caller's steps that ran out, this call has not had its chance.
            _ if rests_on < index || self.fuel < reserve => {}
            _ => _ = self.summaries.finished.insert(call, verdict.clone()),
        }
        verdict
    }

    fn iterate(&mut self, call: &Call, index: usize) -> Verdict {
        let (precision, before) = (Flags::WIDENED | Flags::CUT_SHORT, self.notes.flags);
        for _ in 0..MAX_ROUNDS {
            let start = self.first_state(&call.function, &call.arguments, call.context);
            let run = Run {
                purpose: Purpose::Summary,
                is_hypothetical: call.is_hypothetical,
                outer_handlers: call.handlers,
                ..Run::default()
            };
            let Some(Run { stops, summary, .. }) =
                self.perform(run, |machine| machine.proceed(start))
            else {
                break;
            };
            // Only its caller can tell whether a lazy seq with effects is held twice.
            if !stops.is_empty() || summary.returned.iter().any(|value| value.has(Traits::LAZY)) {
                return Verdict::HasEffects;
            }
            let pending = &mut self.summaries.pending[index];
            if !pending.is_recursive {
                return Verdict::Known(Rc::new(summary));
            }
            let Some(wider) = pending.so_far.widened_by(&summary) else {
                return Verdict::HasEffects;
            };
            // What a recursion returns is widened at any precision, so keeping more would not help.
            self.notes.flags = (self.notes.flags - precision) | before;
            if wider.returned.is_empty() && wider.thrown == pending.so_far.thrown {
                // It never returns, but a run goes on once the stack has overflowed.
                break;
            } else if wider == *pending.so_far {
                return Verdict::Known(Rc::new(summary));
            }
            pending.so_far = Rc::new(wider);
        }
        Verdict::TooCostly
    }

    pub(super) fn apply_summary(&mut self, state: State, summary: &Summary) {
        for thrown in &summary.thrown {
            let mut throwing = state.clone();
            if !summary.returned.is_empty() {
                throwing.choice_free.clear();
            }
            self.raise(throwing, thrown);
        }
        self.fork(state, summary.returned.iter().cloned(), Self::give);
    }

    /// What calling a closure may return, or `None` if that is not known. Tests of the models use
    /// it.
    pub fn returned_by(&mut self, function: &Value, arguments: &[Value]) -> Option<Vec<Value>> {
        let start = self.first_state(function, arguments, Site::default());
        let run = Run {
            purpose: Purpose::Summary,
            ..Run::default()
        };
        let run = self
            .perform(run, |machine| machine.proceed(start))
            .filter(|run| run.stops.is_empty())?;
        Some(run.summary.returned.into_iter().collect())
    }
}
