//! One step of a service: which run takes the event, and what that does to the others.
//!
//! The root is asked first. A test of the root that leads into a `per-key` is passed if the run of
//! the message's key takes the event. Usually the root then stays as it is.
//!
//! An action that comes after a `per-key` needs the consent of its open runs. In strict order each
//! must be able to stop. Under `causal` the action must overtake each, which may narrow it. That
//! takes time in proportion to the open runs, but only the first time that an action does so.

use rustc_hash::FxHashMap;
use smallvec::smallvec;

use super::ServiceMonitor;
use super::events::{Answer, Ask, Event, ROOT, Refusal, RunId, SHARED, Source, Stop};
use super::runs::Channels;
use super::states::{Level, MovesId, Passed, StateId, Transition};
use super::transition::Subject;
use crate::Error;
use crate::protocol::limits::{self, MAX_OPEN_KEYS};
use crate::protocol::service::{changed, overtaken, survey};
use crate::protocol::{Action, Change, Guard, Hold, Kind, Lazy, Mode, Store, Term, derive};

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

enum Keyed {
    Takes(Taker),
    Refuses,
    Unsampled,
}

/// The root's next term, and the next state of each run that the action overtakes.
pub struct RootTarget {
    term: Term,
    narrowed: Vec<(RunId, StateId)>,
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

    fn root(&self) -> Subject {
        Subject {
            id: Some(ROOT),
            state: self.runs[ROOT].state,
            candidate: None,
        }
    }

    #[inline]
    pub(super) fn take(&mut self, event: Event, now: u64) -> Result<(), Stop> {
        if let Some(owner) = event.owner {
            self.runs.check(owner)?;
        }
        if event.channel != SHARED && self.is_after_its_body(&event)? {
            self.effects.clear();
            return Ok(());
        }
        let root = self.root();
        let moves = (self.states).moves_of(&self.protocol, root.state, event.action)?;
        let (mut own, mut takers, mut keys, mut unsampled) = (Passed::new(), Vec::new(), 0, false);
        let mut first = None;
        for index in 0..self.states.moves[moves as usize].tests.len() {
            if self.states.moves[moves as usize].tests[index]
                .keyed
                .is_some()
            {
                match self.try_keyed((moves, index), &event, &mut keys)? {
                    Keyed::Takes(taker) if first.is_none() => first = Some(taker),
                    Keyed::Takes(taker) => takers.push(taker),
                    Keyed::Unsampled => unsampled = true,
                    Keyed::Refuses => {}
                }
            } else if event.owner.is_none_or(|it| it == ROOT)
                && self.passes(root, (moves, index), &event)?
            {
                own.push(index as u32);
            }
        }
        let tests = &self.states.moves[moves as usize].tests;
        match first {
            Some(taker)
                if own.is_empty()
                    && takers.is_empty()
                    && tests[taker.root_test as usize].target == self.states[root.state].term =>
            {
                self.commit_keyed(moves, None, &taker, &event, now)
            }
            None if own.is_empty() && unsampled => {
                self.effects.clear();
                self.effects.untracked = true;
                Ok(())
            }
            None if own.is_empty() => Err(UNEXPECTED),
            None if self.runs.groups.is_empty() => {
                let transition = self.transition(root, (moves, &own), &event)?;
                let step = self.root_step(transition, Vec::new(), &event)?;
                self.commit_own((moves, &own), step, &event, now)
            }
            _ => {
                takers.splice(0..0, first);
                self.take_among(moves, &own, takers, &event, now)
            }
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

    /// Offers the event to the run of its key, in the `per-key` behind one of the root's tests.
    #[inline]
    fn try_keyed(
        &mut self,
        (root_moves, index): (MovesId, usize),
        event: &Event,
        keys: &mut u32,
    ) -> Result<Keyed, Stop> {
        let Some(keyed) = &self.states.moves[root_moves as usize].tests[index].keyed else {
            return Ok(Keyed::Refuses);
        };
        let (id, candidate) = match event.owner {
            Some(ROOT) => return Ok(Keyed::Refuses),
            Some(owner) => (Some(owner), Some(0)),
            None if !event.action.kind.has_payload() => return Ok(Keyed::Refuses),
            None => {
                *keys += 1;
                let (candidate, group) = (Some(*keys), keyed.group);
                match (self.dialogue).ask(Ask::Key, &keyed.key, candidate, |it| it.group = group)? {
                    Answer::NO_KEY => return Ok(Keyed::Refuses),
                    Answer::UNSAMPLED => return Ok(Keyed::Unsampled),
                    Answer::NEW_KEY => (None, candidate),
                    id => self.runs.check(id).map(|()| (Some(id), candidate))?,
                }
            }
        };
        let state = match (id, keyed.start_state) {
            (Some(id), _) if id == ROOT || self.runs[id].group != keyed.group => {
                return Ok(Keyed::Refuses);
            }
            (Some(id), _) => self.runs[id].state,
            (None, _) if event.forced && self.runs.doubtful >= MAX_DOUBTFUL => {
                return Ok(Keyed::Refuses);
            }
            (None, Some(start)) => start,
            (None, None) => {
                let (protocol, start) = (self.protocol.clone(), keyed.start);
                let store = &mut *protocol.lock();
                let start = self.decide(store, start, candidate)?;
                self.states.intern(store, start, Level::Keyed)?
            }
        };
        let subject = Subject {
            id,
            state,
            candidate,
        };
        let moves = self.states.moves_of(&self.protocol, state, event.action)?;
        let mut passed = Passed::new();
        for test in 0..self.states.moves[moves as usize].tests.len() {
            if self.passes(subject, (moves, test), event)? {
                passed.push(test as u32);
            }
        }
        Ok(match passed.is_empty() {
            true => Keyed::Refuses,
            false => Keyed::Takes(Taker {
                root_test: index as u32,
                subject,
                moves,
                passed,
            }),
        })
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
        ways.extend(
            takers
                .into_iter()
                .map(|it| (smallvec![it.root_test], Some(it))),
        );
        ways.extend((!own.is_empty()).then(|| (own.clone(), None)));
        let (mut found, mut refusal) = (None, Refusal::Unexpected);
        for (passed, taker) in ways {
            let tests = &self.states.moves[moves as usize].tests;
            let guards: Vec<Guard> = passed.iter().map(|&it| tests[it as usize].guard).collect();
            let entered = tests[passed[0] as usize]
                .keyed
                .as_ref()
                .and_then(|it| it.group);
            match self.root_target(event.action, &guards, entered)? {
                Err(why) => refusal = why,
                Ok(target) if found.is_none() => found = Some((target, taker)),
                Ok(_) if event.forced => {}
                Ok(_) => return Err(ambiguous("both a per-key and another part of the protocol")),
            }
        }
        let (RootTarget { term, narrowed }, taker) = found.ok_or(Stop::Refused(refusal))?;
        let (protocol, root) = (self.protocol.clone(), self.root());
        let own_event = taker.is_none().then_some(event);
        let transition = self.arrive(&mut protocol.lock(), root, term, own_event)?;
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

    /// Where the root goes by the edges with these guards, if the open runs let it. `entered` is
    /// the group that takes the action, if one does.
    pub(super) fn root_target(
        &mut self,
        action: Action,
        guards: &[Guard],
        entered: Option<u32>,
    ) -> Lazy<Result<RootTarget, Refusal>> {
        let protocol = self.protocol.clone();
        let store = &mut *protocol.lock();
        let (root, groups) = (self.runs[ROOT].state, self.runs.groups.clone());
        let mut blockers: Vec<(u32, RunId)> = Vec::new();
        'again: loop {
            let mut term = self.states[root].term;
            for group in &groups {
                let (slot, owes) = (group.slot, group.owing > 0);
                let blocks = blockers.iter().any(|it| it.0 == slot);
                let hold = Hold { owes, blocks };
                term = changed(store, term, Change::Hold { slot, hold })?;
            }
            let derived = derive::by_action(store, term, action, Mode::Strict)?;
            let edges = store
                .edges(derived)
                .iter()
                .filter(|it| guards.contains(&it.guard));
            let targets: Vec<Term> = edges.map(|edge| edge.to).collect();
            if targets.is_empty() {
                let holder = blockers.first().map(|it| it.1).or_else(|| self.owing_run());
                return Ok(Err(holder.map_or(Refusal::Unexpected, Refusal::HeldBy)));
            }
            let mut term = store.alt(&targets);
            for group in &groups {
                let (slot, hold) = (group.slot, Hold::default());
                term = changed(store, term, Change::Hold { slot, hold })?;
                if group.open == 0 && entered != Some(slot) {
                    term = changed(store, term, Change::Disband { slot })?;
                }
            }
            let mut narrowed = Vec::new();
            for group in survey(store, term)?.groups {
                if group.1.contains(&action) && !self.states[root].groups.contains(&group) {
                    if let Some(run) = self.overtake(store, group.0, action, &mut narrowed)? {
                        blockers.push((group.0, run));
                        continue 'again;
                    }
                }
            }
            return Ok(Ok(RootTarget { term, narrowed }));
        }
    }

    fn owing_run(&self) -> Option<RunId> {
        let owing = self.runs.groups.iter().filter(|group| group.owing > 0);
        let mut members = owing.flat_map(|group| self.runs.members(group.slot));
        let found = members.find(|(_, run)| !self.states[run.state].may_stop);
        found.map(|it| it.0)
    }

    /// Adds the runs of a group that an action narrows, or gives a run that it cannot overtake.
    fn overtake(
        &mut self,
        store: &mut Store,
        group: u32,
        action: Action,
        narrowed: &mut Vec<(RunId, StateId)>,
    ) -> Lazy<Option<RunId>> {
        let mut known: FxHashMap<StateId, StateId> = FxHashMap::default();
        for (id, run) in self.runs.members(group) {
            let to = match known.get(&run.state) {
                Some(&to) => to,
                None => match overtaken(store, self.states[run.state].term, action)? {
                    Some(left) => self.states.intern(store, left, Level::Keyed)?,
                    None => return Ok(Some(id)),
                },
            };
            known.insert(run.state, to);
            narrowed.extend((to != run.state).then_some((id, to)));
        }
        Ok(None)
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
