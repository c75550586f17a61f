//! One step of a monitor, and what is kept while it waits for the host.
//!
//! A step has three phases. It gathers the transitions that the action could take. It asks the host
//! about their sorts, one at a time. Then it commits to all the transitions whose sorts matched.
//! Only the last phase changes the state, so a refused or abandoned step leaves it as it was.

use std::sync::Arc;

use smallvec::SmallVec;

use super::residual::ResidualGraph;
use super::split::{Choice, Choices, Path, Resources, SplitTerm};
use super::step_cache::{MAX_TESTS_IN_STEP, StepCache, Test, Tests};
use super::verdicts::Verdicts;
use crate::protocol::limits::{self, MAX_ALTERNATIVES};
use crate::protocol::{Action, Flags, Guard, Lazy, SortId, Store, Term};
use crate::{Error, Result};

/// What an action did to a monitor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    Allowed,
    Refused,
    /// The host must say, with [`super::Monitor::answer`], whether the payload is of this sort.
    NeedsSort(SortId),
}

#[derive(Clone)]
pub enum Position {
    Protocol(SplitTerm),
    Residual(Arc<ResidualGraph>, u32),
}

/// All of a monitor but its protocol, so that this can change while the protocol's lock is held.
pub struct Stepping {
    pub position: Position,
    pub resources: Resources,
    pub cache: StepCache,
    /// The step that waits for answers.
    pub pending: Option<(Action, Verdicts)>,
    /// The guards to ask the host about, sorted and pinned.
    pub questions: SmallVec<[Guard; 2]>,
    /// Whether the questions came from the cache. If so, the cache pins them, and `choices` is
    /// stale.
    from_cache: bool,
    pub answers: SmallVec<[bool; 8]>,
    /// For each question in turn, how many slots it reads and then those slots.
    reads: SmallVec<[u32; 6]>,
    pub reads_at: usize,
    choices: Choices,
    /// The store's epoch when `choices` were gathered.
    epoch: u64,
}

pub fn unbound_name() -> Error {
    Error::invalid(
        "A sort reads a name that no bind has given a payload. \
         List the name in the reads of each call on the way.",
    )
}

fn verdict(guard: Guard, verdicts: Verdicts, questions: &[Guard], answers: &[bool]) -> bool {
    verdicts.on_guard(guard).unwrap_or_else(|| {
        let asked = questions.binary_search(&Guard { note: 0, ..guard });
        asked.is_ok_and(|index| answers[index])
    })
}

impl Stepping {
    pub fn new(position: Position, resources: Resources) -> Self {
        Self {
            position,
            resources,
            cache: StepCache::default(),
            pending: None,
            questions: SmallVec::new(),
            from_cache: false,
            answers: SmallVec::new(),
            reads: SmallVec::new(),
            reads_at: 0,
            choices: Choices::new(),
            epoch: 0,
        }
    }

    pub fn reads(&self) -> &[u32] {
        match self.reads.get(self.reads_at..) {
            Some([count, slots @ ..]) => &slots[..*count as usize],
            _ => &[],
        }
    }

    pub fn question(&self) -> Step {
        let sort = self.questions[self.answers.len()].sort;
        sort.map_or(Step::Refused, Step::NeedsSort)
    }

    fn verdict(&self, guard: Guard, verdicts: Verdicts) -> bool {
        verdict(guard, verdicts, &self.questions, &self.answers)
    }

    #[inline]
    pub fn forget_questions(&mut self, store: &mut Store) {
        if !self.questions.is_empty() {
            if !self.from_cache {
                self.questions.iter().for_each(|&it| store.unpin_guard(it));
            }
            self.clear_questions();
        }
    }

    #[inline]
    fn clear_questions(&mut self) {
        self.questions.clear();
        self.answers.clear();
        self.reads.clear();
        (self.reads_at, self.pending, self.from_cache) = (0, None, false);
    }

    #[inline]
    pub fn begin_step(&mut self) {
        self.resources.slots.begin_step();
        self.cache.begin_step();
        if self.from_cache {
            self.clear_questions();
        }
    }

    /// Begins a guarded step that the cache knows, or gives `None` with nothing changed.
    #[inline]
    pub fn start_cached(&mut self, action: Action, verdicts: Verdicts) -> Option<Step> {
        for test in self.cache.tests(action)? {
            if verdicts.on_guard(test.guard).is_none() {
                self.questions.push(test.guard);
                self.reads.push(u32::from(test.read.is_some()));
                self.reads.extend(test.read);
            }
        }
        if self.questions.is_empty() {
            return self.take_guarded(action, verdicts).then_some(Step::Allowed);
        }
        (self.pending, self.from_cache) = (Some((action, verdicts)), true);
        Some(self.question())
    }

    /// Ends a step that the cache began. It is false if the cache has not seen these answers.
    #[inline]
    pub fn finish_cached(&mut self, action: Action, verdicts: Verdicts) -> bool {
        let taken = self.from_cache && self.take_guarded(action, verdicts);
        if taken {
            self.clear_questions();
        }
        taken
    }

    #[inline]
    fn take_guarded(&mut self, action: Action, verdicts: Verdicts) -> bool {
        let passes = |guard| verdict(guard, verdicts, &self.questions, &self.answers);
        let slots = self.cache.take_guarded(action, passes);
        slots
            .map(|slots| self.resources.slots.repeat(slots))
            .is_some()
    }

    /// The guards of the choices, each with its verdict, unless they are too many to keep.
    fn tests(&self, store: &Store, verdicts: Verdicts) -> Option<Tests> {
        if self.choices.len() > MAX_TESTS_IN_STEP {
            return None;
        }
        let mut tests = Tests::new();
        for choice in &self.choices {
            let guard = Guard {
                note: 0,
                ..choice.edge.guard
            };
            let read = match store.bindings(guard.env) {
                [] => None,
                [(_, slot)] => Some(*slot),
                _ => return None,
            };
            let passed = self.verdict(guard, verdicts);
            tests.push(Test {
                guard,
                read,
                passed,
            });
        }
        tests.sort_unstable_by_key(|test| test.guard);
        tests.dedup();
        Some(tests)
    }

    #[inline]
    pub fn start(&mut self, store: &mut Store, action: Action, verdicts: Verdicts) -> Lazy<Step> {
        self.forget_questions(store);
        if let Position::Protocol(state) = &mut self.position {
            state.catch_up(store, &mut self.cache);
            if state.try_plain(store, &mut self.cache, action, verdicts)? {
                return Ok(Step::Allowed);
            }
        }
        store.check_size()?;
        self.gather(store, action)?;
        let unknown = |choice: &Choice| verdicts.on_guard(choice.edge.guard).is_none();
        if !self.choices.iter().any(unknown) {
            return self.finish(store, action, verdicts);
        }
        self.prepare_questions(store, verdicts)?;
        self.pending = Some((action, verdicts));
        Ok(self.question())
    }

    fn gather(&mut self, store: &mut Store, action: Action) -> Lazy<()> {
        self.choices.clear();
        self.epoch = store.epoch;
        match &mut self.position {
            Position::Protocol(state) => {
                state.gather(store, action, Path::default(), &mut self.choices)
            }
            Position::Residual(..) => Ok(()),
        }
    }

    fn prepare_questions(&mut self, store: &mut Store, verdicts: Verdicts) -> Result<()> {
        let guards = self.choices.iter().map(|choice| choice.edge.guard);
        if guards
            .clone()
            .any(|it| store.has(it.env, Flags::READS_UNBOUND))
        {
            return Err(unbound_name());
        }
        let unknown = guards.filter(|&guard| verdicts.on_guard(guard).is_none());
        self.questions
            .extend(unknown.map(|it| Guard { note: 0, ..it }));
        self.questions.sort_unstable();
        self.questions.dedup();
        for &guard in &self.questions {
            store.pin_guard(guard);
            let bindings = store.bindings(guard.env);
            self.reads.push(bindings.len() as u32);
            let slots = &self.resources.slots;
            self.reads
                .extend(bindings.iter().map(|it| slots.host(it.1)));
        }
        Ok(())
    }

    fn keep_matching(&mut self, verdicts: Verdicts) {
        let mut choices = std::mem::take(&mut self.choices);
        choices.retain(|choice| self.verdict(choice.edge.guard, verdicts));
        self.choices = choices;
    }

    pub fn finish(&mut self, store: &mut Store, action: Action, verdicts: Verdicts) -> Lazy<Step> {
        let mut from = None;
        if let Position::Protocol(state) = &mut self.position {
            state.catch_up(store, &mut self.cache);
            from = state.plain();
        }
        if self.from_cache || self.epoch != store.epoch {
            self.gather(store, action)?;
        }
        // A cached step leaves the backlog and the names of slots alone, so it must not have any.
        let is_repeatable = |&from: &Term| {
            !store.has(from, Flags::LONG_QUEUE) && !self.resources.slots.is_renamed()
        };
        let mut tests = from
            .filter(is_repeatable)
            .and_then(|_| self.tests(store, verdicts));
        self.keep_matching(verdicts);
        if self
            .choices
            .windows(2)
            .any(|two| two[0].path != two[1].path)
        {
            // The action fits several parts. Only a single term can keep all of them open.
            if let Position::Protocol(state) = &mut self.position {
                state.collapse(&mut self.resources.with(store));
            }
            self.gather(store, action)?;
            self.keep_matching(verdicts);
        }
        let (Position::Protocol(state), [first, others @ ..]) =
            (&mut self.position, &self.choices[..])
        else {
            return Ok(Step::Refused);
        };
        let mut target = first.edge.to;
        if others.len() >= MAX_ALTERNATIVES {
            return Err(limits::alternatives().into());
        } else if !others.is_empty() {
            let all: SmallVec<[Term; 8]> = self.choices.iter().map(|it| it.edge.to).collect();
            target = store.alt(&all);
        }
        let Resources { slots, backlog, .. } = &mut self.resources;
        target = slots.bind_payload(store, target)?;
        if from.is_some() && (store.has(target, Flags::LONG_QUEUE) || !backlog.is_empty()) {
            target = backlog.balance(store, slots, target)?;
            tests = None;
        }
        state.commit(&mut self.resources.with(store), first.path, 0, target);
        self.resources.slots.end_step();
        let learnt = (from, tests, self.resources.slots.change(), state.plain());
        if let (Some(from), Some(tests), Some(slots), Some(to)) = learnt {
            (self.cache).learn_guarded(store, (from, action, to), &tests, slots);
        }
        store.evict_if_full();
        Ok(Step::Allowed)
    }

    pub fn start_residual(&mut self, action: Action, verdicts: Verdicts) -> Step {
        self.questions.clear();
        self.answers.clear();
        if let Position::Residual(graph, state) = &self.position {
            let unknown = |sort: &&SortId| verdicts.on(**sort).is_none();
            let asks = graph.asks(*state, action).iter().filter(unknown);
            self.questions.extend(asks.map(|&sort| Guard::of(sort)));
        }
        self.pending = (!self.questions.is_empty()).then_some((action, verdicts));
        match self.pending {
            Some(_) => self.question(),
            None => self.finish_residual(action, verdicts),
        }
    }

    pub fn finish_residual(&mut self, action: Action, verdicts: Verdicts) -> Step {
        let matches = |sort| self.verdict(Guard::of(sort), verdicts);
        let next = match &self.position {
            Position::Residual(graph, state) => graph.next(*state, action, matches),
            Position::Protocol(_) => None,
        };
        match (next, &mut self.position) {
            (Some(next), Position::Residual(_, state)) => {
                self.cache.note_residual_step(*state, next);
                *state = next;
                Step::Allowed
            }
            _ => Step::Refused,
        }
    }
}
