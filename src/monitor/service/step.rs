//! One step of a service: which run takes the event, and what that does to the others.
//!
//! The root is asked first. A test of the root that leads into a `per-key` is passed if the run of
//! the message's key takes the event. Usually the root then stays as it is.

use super::ServiceMonitor;
use super::consent::RootTarget;
use super::events::{Answer, Ask, Event, ROOT, Refusal, RunId, SHARED, Source, Stop};
use super::repeat::{DirectStep, LastStep};
use super::runs::Channels;
use super::states::{Level, MovesId, Passed, StateId, Transition};
use super::transition::Subject;
use crate::Error;
use crate::protocol::limits::{self, MAX_OPEN_KEYS};
use crate::protocol::{Guard, Kind, Term};

/// How many runs that faults have started are kept at once. Nothing may ever end such a run.
const MAX_DOUBTFUL: usize = 4096;

const UNEXPECTED: Stop = Stop::Refused(Refusal::Unexpected);

/// A run that can take the event, and the root's test that leads to it.
struct Taker {
    root_test: u32,
    subject: Subject,
    moves: MovesId,
    passed: Passed,
}

enum Found {
    Run(Subject),
    Nothing,
    Unsampled,
}

/// How far [`ServiceMonitor::take_directly`] has come.
#[derive(Default)]
pub struct Direct {
    pub has_run: bool,
    root_moves: MovesId,
    subject: Subject,
    tested: usize,
    passed: Passed,
}

impl Direct {
    #[inline]
    fn begin(&mut self, root_moves: MovesId, subject: Subject) {
        (self.has_run, self.root_moves, self.subject) = (true, root_moves, subject);
        self.tested = 0;
        self.passed.clear();
    }
}

/// The root's part in a step.
struct RootStep {
    transition: Transition,
    linked: Channels,
    narrowed: Vec<(RunId, StateId)>,
}

fn ambiguous(what: &str) -> Stop {
    Error::invalid(format!(
        "The action fits {what}. Give them sorts that do not overlap, or different roles."
    ))
    .into()
}

impl ServiceMonitor {
    pub(super) fn take_start(&mut self, now: u64) -> Result<(), Stop> {
        let protocol = self.protocol.clone();
        let store = &mut *protocol.lock();
        let state = self.states.intern(store, Term::END, Level::Root)?;
        let (id, candidate, root) = (None, None, store.root);
        let subject = Subject {
            id,
            state,
            candidate,
        };
        let transition = self.arrive(store, subject, root, None)?;
        let linked = self.link(subject, transition, false)?;
        let (states, effects) = (&mut self.states, &mut self.effects);
        effects.clear();
        self.runs.add(states, (ROOT, state), None, false);
        (self.runs).advance(states, ROOT, (transition, &linked), now, effects);
        Ok(())
    }

    pub(super) fn root(&self) -> Subject {
        Subject {
            id: Some(ROOT),
            state: self.runs[ROOT].state,
            candidate: None,
        }
    }

    #[inline]
    pub(super) fn take(&mut self, event: &Event, now: u64) -> Result<(), Stop> {
        if !self.direct.has_run {
            if let Some(owner) = event.owner {
                self.runs.check(owner)?;
            }
            if event.channel != SHARED && self.is_after_its_body(event)? {
                self.effects.clear();
                self.last_step = LastStep::NoChange;
                return Ok(());
            }
            let root = self.runs[ROOT].state;
            let moves = (self.states).moves_of(&self.protocol, root, event.action)?;
            match &self.states.moves[moves as usize].tests[..] {
                [only] if only.keyed.is_some() && only.target == self.states[root].term => {}
                _ => return self.take_in_general(moves, event, now),
            }
            match self.find_run((moves, 0), event, &mut 0)? {
                Found::Run(subject) => self.direct.begin(moves, subject),
                Found::Nothing => return Err(UNEXPECTED),
                Found::Unsampled => return self.leave_out(),
            }
            self.dialogue.checkpoint();
        }
        self.take_directly(event, now)
    }

    /// The usual step, in which the root only hands the event to one `per-key` and stays as it is.
    /// It keeps its progress between questions, so that no work is done twice.
    #[inline]
    fn take_directly(&mut self, event: &Event, now: u64) -> Result<(), Stop> {
        let subject = self.direct.subject;
        let moves = (self.states).moves_of(&self.protocol, subject.state, event.action)?;
        while self.direct.tested < self.states.moves[moves as usize].tests.len() {
            let test = self.direct.tested;
            if self.passes(subject, (moves, test), event)? {
                self.direct.passed.push(test as u32);
            }
            self.direct.tested += 1;
            self.dialogue.checkpoint();
        }
        if self.direct.passed.is_empty() {
            return Err(UNEXPECTED);
        }
        let passed = std::mem::take(&mut self.direct.passed);
        let taker = Taker {
            root_test: 0,
            subject,
            moves,
            passed,
        };
        let outcome = self.commit_keyed(self.direct.root_moves, None, &taker, event, now);
        self.direct.passed = taker.passed;
        self.effects.is_direct = outcome.is_ok();
        outcome
    }

    fn leave_out(&mut self) -> Result<(), Stop> {
        self.effects.clear();
        self.effects.untracked = true;
        Ok(())
    }

    #[inline(never)]
    fn take_in_general(&mut self, moves: MovesId, event: &Event, now: u64) -> Result<(), Stop> {
        let root = self.root();
        let (mut own, mut takers, mut keys, mut unsampled) = (Vec::new(), Vec::new(), 0, false);
        for index in 0..self.states.moves[moves as usize].tests.len() {
            match self.find_run((moves, index), event, &mut keys)? {
                Found::Run(subject) => takers.extend(self.try_run(index, subject, event)?),
                Found::Unsampled => unsampled = true,
                Found::Nothing => {
                    let is_own = self.states.moves[moves as usize].tests[index]
                        .keyed
                        .is_none()
                        && event.owner.is_none_or(|it| it == ROOT);
                    if is_own && self.passes(root, (moves, index), event)? {
                        own.push(index as u32);
                    }
                }
            }
        }
        let tests = &self.states.moves[moves as usize].tests;
        let stays =
            |it: &Taker| tests[it.root_test as usize].target == self.states[root.state].term;
        match (&takers[..], own.is_empty()) {
            ([taker], true) if stays(taker) => self.commit_keyed(moves, None, taker, event, now),
            ([], true) if unsampled => self.leave_out(),
            ([], true) => Err(UNEXPECTED),
            ([], false) if self.runs.groups.is_empty() => {
                let transition = self.transition(root, (moves, &own), event)?;
                let step = self.root_step(transition, Vec::new(), event)?;
                self.commit_own((moves, &own), step, event, now)
            }
            _ => self.take_among(moves, &own, takers, event, now),
        }
    }

    /// Whether the event is the close of a `via` channel that the protocol has no more use for.
    /// A message on such a channel is refused.
    #[inline]
    fn is_after_its_body(&self, event: &Event) -> Result<bool, Stop> {
        let run = &self.runs[event.owner.unwrap_or(ROOT)];
        let mut uses = self.states[run.state].channels.iter();
        let is_receive = event.action.kind == Kind::Receive;
        if uses.any(|it| {
            (is_receive || !it.is_draining) && run.channels.contains(&(it.term, event.channel))
        }) {
            return Ok(false);
        }
        match event.action.kind {
            Kind::Close => Ok(true),
            // The root may have linked the channel of a message that a keyed run took.
            Kind::Receive => Ok(false),
            Kind::Sync | Kind::Send => Err(Stop::Refused(Refusal::ChannelIsOver)),
        }
    }

    /// The run of the event's key, if one of the root's tests leads into a `per-key`.
    #[inline]
    fn find_run(
        &mut self,
        (root_moves, index): (MovesId, usize),
        event: &Event,
        keys: &mut u32,
    ) -> Result<Found, Stop> {
        let Some(keyed) = &self.states.moves[root_moves as usize].tests[index].keyed else {
            return Ok(Found::Nothing);
        };
        let (id, candidate) = match event.owner {
            Some(ROOT) => return Ok(Found::Nothing),
            Some(owner) => (Some(owner), Some(0)),
            None if !event.action.kind.has_payload() => return Ok(Found::Nothing),
            None => {
                *keys += 1;
                let (candidate, group) = (Some(*keys), keyed.group);
                match (self.dialogue).ask(Ask::Key, &keyed.key, candidate, |it| it.group = group)? {
                    Answer::NO_KEY => return Ok(Found::Nothing),
                    Answer::UNSAMPLED => return Ok(Found::Unsampled),
                    Answer::NEW_KEY => (None, candidate),
                    id => self.runs.check(id).map(|()| (Some(id), candidate))?,
                }
            }
        };
        let state = match (id, keyed.start_state) {
            (Some(id), _) if id == ROOT || self.runs[id].group != keyed.group => {
                return Ok(Found::Nothing);
            }
            (Some(id), _) => self.runs[id].state,
            (None, _) if event.forced && self.runs.doubtful >= MAX_DOUBTFUL => {
                return Ok(Found::Nothing);
            }
            (None, Some(start)) => start,
            (None, None) => {
                let (protocol, start) = (self.protocol.clone(), keyed.start);
                let store = &mut *protocol.lock();
                let start = self.decide(store, start, candidate)?;
                self.states.intern(store, start, Level::Keyed)?
            }
        };
        Ok(Found::Run(Subject {
            id,
            state,
            candidate,
        }))
    }

    fn try_run(
        &mut self,
        root_test: usize,
        subject: Subject,
        event: &Event,
    ) -> Result<Option<Taker>, Stop> {
        let moves = (self.states).moves_of(&self.protocol, subject.state, event.action)?;
        let mut passed = Passed::new();
        for test in 0..self.states.moves[moves as usize].tests.len() {
            if self.passes(subject, (moves, test), event)? {
                passed.push(test as u32);
            }
        }
        Ok((!passed.is_empty()).then_some(Taker {
            root_test: root_test as u32,
            subject,
            moves,
            passed,
        }))
    }

    /// The step in which the root moves while it has groups, or in which one begins.
    #[cold]
    fn take_among(
        &mut self,
        moves: MovesId,
        own: &Passed,
        takers: Vec<Taker>,
        event: &Event,
        now: u64,
    ) -> Result<(), Stop> {
        let mut ways: Vec<(Passed, Option<Taker>)> = Vec::new();
        ways.extend(takers.into_iter().map(|it| (vec![it.root_test], Some(it))));
        ways.extend((!own.is_empty()).then(|| (own.clone(), None)));
        // The root's next term is not pinned until it is a state, so the lock is held until then.
        let protocol = self.protocol.clone();
        let mut store = protocol.lock();
        let (mut found, mut refusal) = (None, Refusal::Unexpected);
        for (passed, taker) in ways {
            let tests = &self.states.moves[moves as usize].tests;
            let guards: Vec<Guard> = passed.iter().map(|&it| tests[it as usize].guard).collect();
            let entered = tests[passed[0] as usize]
                .keyed
                .as_ref()
                .and_then(|it| it.group);
            match self.root_target(&mut store, event.action, &guards, entered)? {
                Err(why) => refusal = why,
                Ok(target) if found.is_none() => found = Some((target, taker)),
                Ok(_) if event.forced => {}
                Ok(_) => return Err(ambiguous("both a per-key and another part of the protocol")),
            }
        }
        let (RootTarget { term, narrowed }, taker) = found.ok_or(Stop::Refused(refusal))?;
        let own_event = taker.is_none().then_some(event);
        let transition = self.arrive(&mut store, self.root(), term, own_event)?;
        drop(store);
        let groups = &self.states[transition.to].groups;
        if groups.windows(2).any(|two| two[0].0 == two[1].0) {
            return Err(ambiguous(
                "both a part after a per-key and a part beside it",
            ));
        }
        let step = self.root_step(transition, narrowed, event)?;
        match taker {
            Some(taker) => self.commit_keyed(moves, Some(step), &taker, event, now),
            None => self.commit_own((moves, own), step, event, now),
        }
    }

    fn root_step(
        &mut self,
        transition: Transition,
        narrowed: Vec<(RunId, StateId)>,
        event: &Event,
    ) -> Result<RootStep, Stop> {
        Ok(RootStep {
            transition,
            linked: self.link(self.root(), transition, event.forced)?,
            narrowed,
        })
    }

    /// Whether the message's dequeue is no action.
    #[inline]
    fn is_untracked(&self, moves: MovesId, passed: &Passed, event: &Event) -> Result<bool, Stop> {
        let tests = &self.states.moves[moves as usize].tests;
        match passed
            .iter()
            .filter(|&&it| tests[it as usize].lossy)
            .count()
        {
            _ if event.forced => Ok(true),
            0 => Ok(false),
            lossy if lossy == passed.len() => Ok(true),
            _ => Err(ambiguous("both a lossy message and one that is not")),
        }
    }

    fn move_root(&mut self, step: &RootStep, now: u64) {
        let (states, effects) = (&mut self.states, &mut self.effects);
        for &(id, to) in &step.narrowed {
            self.runs.settle(states, id, to, effects);
        }
        (self.runs).advance(states, ROOT, (step.transition, &step.linked), now, effects);
    }

    fn commit_own(
        &mut self,
        (moves, passed): (MovesId, &Passed),
        step: RootStep,
        event: &Event,
        now: u64,
    ) -> Result<(), Stop> {
        let untracked = self.is_untracked(moves, passed, event)?;
        self.effects.clear();
        self.effects.untracked = untracked;
        self.effects.stored = step.transition.slot.map(Source::of);
        self.move_root(&step, now);
        Ok(())
    }

    #[inline]
    fn commit_keyed(
        &mut self,
        root_moves: MovesId,
        root_step: Option<RootStep>,
        taker: &Taker,
        event: &Event,
        now: u64,
    ) -> Result<(), Stop> {
        let subject = taker.subject;
        if subject.id.is_none() && self.runs.open_keys() >= MAX_OPEN_KEYS {
            return Err(limits::open_keys().into());
        }
        let untracked = self.is_untracked(taker.moves, &taker.passed, event)?;
        let transition = self.transition(subject, (taker.moves, &taker.passed), event)?;
        let linked = self.link(subject, transition, event.forced)?;

        self.effects.clear();
        let test = &self.states.moves[root_moves as usize].tests[taker.root_test as usize];
        let (mut group, start) = test
            .keyed
            .as_ref()
            .map_or((None, None), |it| (it.group, it.start_state));
        // A body that the host has named depends on more than the answers yes and no.
        let is_repeatable = self.direct.has_run && !event.forced && self.dialogue.bodies.is_empty();
        if let (true, Some(group), [] | [_]) = (is_repeatable, group, &linked[..]) {
            self.last_step = LastStep::Direct(DirectStep {
                from: subject.state,
                group,
                transition,
                linked: linked.first().map(|it| it.0),
            });
        }
        // The host must not be given the id of a run that this same step ends.
        let id = subject.id.unwrap_or_else(|| self.runs.new_id());
        if let Some(step) = root_step {
            group = group.or(step.transition.slot);
            self.move_root(&step, now);
        }
        let (states, effects) = (&mut self.states, &mut self.effects);
        if subject.id.is_none() {
            effects.started_in = group;
            self.runs
                .add(states, (id, subject.state), group, event.forced);
        }
        effects.run = subject.candidate.map(|candidate| (candidate, id));
        effects.stored = transition.slot.map(Source::of);
        effects.untracked = untracked;
        // A run that is back at its start allows just what a new one would.
        if Some(transition.to) == start && states[transition.to].may_stop {
            self.runs.end(states, id, effects);
        } else {
            (self.runs).advance(states, id, (transition, &linked), now, effects);
        }
        Ok(())
    }
}
