//! Where one run goes by an event: which of its tests the event passes, the state that follows, and
//! the channels to link there.

use super::ServiceMonitor;
use super::events::{Ask, Event, Expression, ROOT, Refusal, RunId, SHARED, Source, Stop};
use super::runs::Channels;
use super::states::{Level, MovesId, Passed, StateId, Transition};
use crate::protocol::service::{changed, decided, in_time, start_clocks, undecided};
use crate::protocol::{Action, Change, Flags, Kind, Lazy, Mode, Store, Term, assign_slot, derive};

/// How many sets of passed tests are remembered for one action in one state.
const MAX_KNOWN: usize = 32;

/// A run that an event may belong to.
#[derive(Clone, Copy, Default)]
pub struct Subject {
    /// It is `None` for a run that the event would start.
    pub id: Option<RunId>,
    pub state: StateId,
    /// See `Question::candidate`.
    pub candidate: Option<u32>,
}

impl ServiceMonitor {
    /// Whether the event passes a test that leads into no `per-key`.
    #[inline]
    pub(super) fn passes(
        &mut self,
        subject: Subject,
        (moves, index): (MovesId, usize),
        event: &Event,
    ) -> Result<bool, Stop> {
        let test = &self.states.moves[moves as usize].tests[index];
        let is_on_channel = if test.channel == Term::NONE {
            event.channel == SHARED
        } else {
            let has = |id| {
                self.runs[id]
                    .channels
                    .contains(&(test.channel, event.channel))
            };
            subject.id.is_some_and(has) || has(ROOT)
        };
        match (&test.sort, event.verdicts.on_guard(test.guard)) {
            _ if !is_on_channel || event.forced => Ok(is_on_channel),
            (Some(sort), None) => {
                Ok(self
                    .dialogue
                    .ask(Ask::Sort, sort, subject.candidate, |_| {})?
                    != 0)
            }
            (_, verdict) => Ok(verdict == Some(true)),
        }
    }

    /// Where the tests that the event has passed lead.
    #[inline]
    pub(super) fn transition(
        &mut self,
        subject: Subject,
        (moves, passed): (MovesId, &Passed),
        event: &Event,
    ) -> Result<Transition, Stop> {
        let known = &self.states.moves[moves as usize].known;
        match known.iter().find(|it| it.0.iter().eq(passed)) {
            Some(&(_, transition)) if !event.forced => Ok(transition),
            _ => self.work_out(subject, (moves, passed), event),
        }
    }

    #[cold]
    fn work_out(
        &mut self,
        subject: Subject,
        (moves, passed): (MovesId, &Passed),
        event: &Event,
    ) -> Result<Transition, Stop> {
        let tests = &self.states.moves[moves as usize].tests;
        let targets: Vec<Term> = passed.iter().map(|&it| tests[it as usize].target).collect();
        let protocol = self.protocol.clone();
        let store = &mut *protocol.lock();
        let target = store.alt(&targets);
        let is_fixed = !event.forced && undecided(store, target).is_none();
        let transition = self.arrive(store, subject, target, Some(event))?;
        let known = &mut self.states.moves[moves as usize].known;
        if is_fixed && known.len() < MAX_KNOWN {
            known.push((passed.clone(), transition));
        }
        Ok(transition)
    }

    /// Makes a state of the term that a step has led to.
    pub(super) fn arrive(
        &mut self,
        store: &mut Store,
        subject: Subject,
        target: Term,
        event: Option<&Event>,
    ) -> Result<Transition, Stop> {
        let mut target = self.decide(store, target, subject.candidate)?;
        if let Some(event) = event.filter(|it| it.forced) {
            target = self.after_fault(store, subject, target, event.action)?;
        } else if !in_time(store, target)? {
            return Err(Stop::Refused(Refusal::Late));
        }
        target = start_clocks(store, target)?;
        let from = &self.states[subject.state];
        let slot = store
            .has(target, Flags::READS_FRESH)
            .then_some(from.free_slot);
        if let Some(slot) = slot {
            target = assign_slot(store, target, slot)?;
        }
        let to = self.states.intern(store, target, from.level)?;
        Ok(Transition { to, slot })
    }

    /// Asks the host for each body whose payloads are now bound.
    pub(super) fn decide(
        &mut self,
        store: &mut Store,
        mut term: Term,
        candidate: Option<u32>,
    ) -> Result<Term, Stop> {
        while let Some((decide, expression)) = undecided(store, term) {
            let (id, env) = store.expression_parts(expression);
            let expression = Expression::new(store, (id, env));
            store.pin(env);
            self.dialogue.bodies.push(env);
            let call =
                (self.dialogue).ask(Ask::Body, &expression, candidate, |it| it.env = Some(env))?;
            let next = decided(store, term, decide, Term(call))?;
            term = next.ok_or(Stop::Refused(Refusal::Unexpected))?;
        }
        Ok(term)
    }

    /// After a reported fault, either the event stood for a right one or it was one too many. Both
    /// stay open. Its message is not tracked, so it counts as taken at once.
    fn after_fault(
        &mut self,
        store: &mut Store,
        subject: Subject,
        target: Term,
        action: Action,
    ) -> Lazy<Term> {
        let mut target = changed(store, target, Change::Forgive)?;
        if action.kind == Kind::Send {
            let kind = Kind::Receive;
            let derived =
                derive::by_action(store, target, Action { kind, ..action }, Mode::Strict)?;
            let taken: Vec<Term> = store.edges(derived).iter().map(|edge| edge.to).collect();
            if !taken.is_empty() {
                target = store.alt(&taken);
            }
        }
        let from = &self.states[subject.state];
        Ok(match subject.id {
            _ if target == Term::END && from.level == Level::Keyed => target,
            // The runs of a group can follow only one of the root's ways.
            Some(_) if !from.groups.is_empty() => target,
            Some(_) => store.alt(&[from.term, target]),
            None => store.alt(&[from.term, target, Term::END]),
        })
    }

    /// Has the host link each channel that the run does not have yet.
    #[inline]
    pub(super) fn link(
        &mut self,
        subject: Subject,
        transition: Transition,
        forced: bool,
    ) -> Result<Channels, Stop> {
        let mut linked = Channels::new();
        for channel in &self.states[transition.to].channels {
            let has = |id| self.runs[id].channels.iter().any(|it| it.0 == channel.term);
            if subject.id.is_some_and(has) {
                continue;
            }
            let (expression, candidate) = (&channel.expression, subject.candidate);
            let number = self
                .dialogue
                .ask(Ask::Channel, expression, candidate, |question| {
                    question.action = Some(channel.action);
                    // The host has not kept the payload yet.
                    let stored = transition.slot.map(Source::of);
                    for read in question.reads.iter_mut().filter(|it| Some(**it) == stored) {
                        *read = Source::Payload;
                    }
                })?;
            if number == SHARED && !forced {
                return Err(Stop::Refused(Refusal::NoChannel));
            }
            // A channel that could not be linked gets a number that no event has.
            linked.push((
                channel.term,
                if number == SHARED { u32::MAX } else { number },
            ));
        }
        Ok(linked)
    }
}
