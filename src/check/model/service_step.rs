//! One step of a service's monitor, with one choice of answers to its questions.
//!
//! A step is not copied where an answer is uncertain. It takes the first answer, and notes the
//! choices that lead to each other one. The step is then taken again from its start for those.

use std::collections::BTreeSet;

use smallvec::SmallVec;

use super::Model;
use super::service::Event;
use crate::check::format::program::{ChannelId, LinkId, PayloadId, ProtocolId, UNKNOWN};
use crate::check::format::report::Doubt;
use crate::check::format::requests::{Case, Expression, ValueRequest};
use crate::check::state::service::{OpenRun, Queued, ServiceState, number_of};
use crate::check::support::interrupt::Interrupt::NeedsHost;
use crate::check::support::interrupt::Interruptible;
use crate::monitor::Verdicts;
use crate::monitor::service::{
    self, Answer, Ask, Question, ROOT, Reply, RunId, SHARED, ServiceMonitor, Source,
};
use crate::protocol::{Halt, Kind, Lazy, SortId};

pub enum Ending {
    Passed {
        next: ServiceState,
        /// What the sorts have shown of the payload.
        payload: PayloadId,
        /// The run that took the action, if it was open before.
        taker: Option<RunId>,
    },
    Refused(Doubt),
    Lost,
}

/// A run that the event may belong to. It has no id if the event would start it.
#[derive(Clone, Copy)]
struct Candidate {
    id: Option<RunId>,
    key: Option<PayloadId>,
}

pub struct Step<'a> {
    model: &'a mut Model,
    protocol: ProtocolId,
    state: &'a ServiceState,
    /// Its payload is refined by each sort.
    event: Event,
    choices: Vec<usize>,
    choices_used: usize,
    untried: &'a mut Vec<Vec<usize>>,
    /// As `Question::candidate` numbers them.
    candidates: SmallVec<[Candidate; 2]>,
    /// Several `via`s of one run may give the same channel.
    linked: BTreeSet<(ChannelId, LinkId)>,
    /// Why the event is refused, if it is.
    doubt: Doubt,
}

impl<'a> Step<'a> {
    pub fn new(
        model: &'a mut Model,
        state: &'a ServiceState,
        event: Event,
        choices: Vec<usize>,
        untried: &'a mut Vec<Vec<usize>>,
    ) -> Self {
        Self {
            protocol: model.tables().protocol_of(event.link) as ProtocolId,
            model,
            state,
            event,
            choices,
            choices_used: 0,
            untried,
            candidates: SmallVec::new(),
            linked: BTreeSet::new(),
            doubt: Doubt::Order,
        }
    }

    fn monitor(&mut self) -> &mut ServiceMonitor {
        let monitor = self.model.monitors[self.protocol as usize].service.as_mut();
        monitor.expect("only a service's protocol has this state")
    }

    /// Does what `ServiceGuard.java` does with a commit.
    pub fn take(mut self) -> Interruptible<Ending> {
        let (state, event) = (self.state, self.event);
        let mut queued = state.queued.clone();
        let is_reply_channel = self.model.is_reply_channel(event.channel);
        let mut owner = state.owner_of(event.channel);
        let mut is_over = is_reply_channel && owner.is_none();
        if event.kind == Kind::Receive {
            let is_taken = |it: &Queued| (it.channel, it.payload) == (event.channel, event.payload);
            let taken = queued.iter().position(is_taken).map(|at| queued.remove(at));
            owner = taken.and_then(|it| it.run);
            is_over = owner.is_none();
        } else if owner == Some(ROOT) {
            // The root's channel may carry the messages of any key.
            owner = None;
        }
        if is_over && event.kind.has_payload() {
            return Ok(Ending::Refused(Doubt::Order));
        } else if is_over {
            let runs = (0..).zip(state.runs.iter().cloned()).collect();
            return Ok(self.passed(runs, queued, None));
        }
        self.candidates.push(self.candidate(owner));
        let step = service::Event {
            action: self.model.action(event.link, event.kind),
            verdicts: Verdicts::default(),
            owner,
            channel: match is_reply_channel {
                true => number_of(event.channel),
                false => SHARED,
            },
            forced: false,
        };
        let positions = state.runs.iter().map(|run| &run.position);
        self.monitor().restore(positions);
        let mut reply = self.monitor().step(step, 0);
        loop {
            match self.unless_failed(reply)? {
                Some(Reply::Allowed) => return self.apply_effects(queued),
                Some(Reply::Refused(_)) => return Ok(Ending::Refused(self.doubt)),
                Some(Reply::Overdue) | None => return Ok(Ending::Lost),
                Some(Reply::Asks) => {}
            }
            let question = self.monitor().question().clone();
            match self.answer(&question)? {
                Some(answer) => reply = self.monitor().answer(answer),
                None => return Ok(Ending::Lost),
            }
        }
    }

    /// An error in the protocol, such as an ambiguous message, is left for the run time to report.
    fn unless_failed<T>(&mut self, result: Lazy<T>) -> Interruptible<Option<T>> {
        match result {
            Err(Halt::Failed(_)) => Ok(None),
            other => self.model.requests.relay(self.protocol, other).map(Some),
        }
    }

    fn candidate(&self, id: Option<RunId>) -> Candidate {
        let key = id.and_then(|id| self.state.runs[id as usize].key);
        Candidate { id, key }
    }

    /// Gives `None` if the checker cannot answer.
    fn answer(&mut self, question: &Question) -> Interruptible<Option<u32>> {
        let expression = Expression {
            protocol: self.protocol,
            id: SortId(question.id),
            reads: question
                .reads
                .iter()
                .map(|&it| self.read(question, it))
                .collect(),
        };
        let payload = self.event.payload;
        match (question.ask, question.action) {
            (Ask::Sort, _) => {
                let case = self.pick(ValueRequest::Sort(expression, payload))?;
                (self.event.payload, self.doubt) = (case.value, Doubt::Payload);
                Ok(Some(case.holds.into()))
            }
            (Ask::Key, _) => {
                let case = self.pick(ValueRequest::Key(expression, payload))?;
                self.find_run(question.group, case.holds.then_some(case.value))
                    .map(Some)
            }
            (Ask::Channel, Some(action)) => {
                let pair = (action.from, action.to);
                let case = self.pick(ValueRequest::Channel(expression, pair))?;
                // Reduction expects only a put to link a channel, and only one in its payload.
                let is_carried = self.event.kind.has_payload()
                    && self
                        .model
                        .tables()
                        .payload(payload)
                        .holds
                        .contains(&case.value);
                let link = self.model.link_of(self.protocol, pair);
                let link = link.filter(|_| case.holds && is_carried);
                self.linked.extend(link.map(|link| (case.value, link)));
                Ok(link.map(|_| number_of(case.value)))
            }
            (Ask::Channel | Ask::Body, _) => Ok(None),
        }
    }

    fn read(&self, question: &Question, place: Source) -> PayloadId {
        let asked = question.candidate.map(|it| self.candidates[it as usize]);
        let bound_in = |id: RunId| {
            let mut bound = self.state.runs[id as usize].bound.iter();
            bound.find(|it| it.0 == place).map(|it| it.1)
        };
        match place {
            Source::Payload => Some(self.event.payload),
            Source::Key => asked.and_then(|it| it.key),
            Source::Root(_) => bound_in(ROOT),
            Source::Run(_) => asked.and_then(|it| bound_in(it.id?)),
        }
        .unwrap_or(UNKNOWN)
    }

    fn cases(&mut self, request: ValueRequest) -> Interruptible<Vec<Case>> {
        let known = self.model.services.answers.get(&request).cloned();
        known.ok_or_else(|| {
            self.model.requests.values.insert(request);
            NeedsHost
        })
    }

    /// The case that this step's choices give, among the host's answers to a request.
    fn pick(&mut self, request: ValueRequest) -> Interruptible<Case> {
        let cases = self.cases(request)?;
        if self.choices_used == self.choices.len() {
            let with = |other| [&self.choices[..], &[other]].concat();
            self.untried.extend((1..cases.len()).map(with));
            self.choices.push(0);
        }
        self.choices_used += 1;
        Ok(cases[self.choices[self.choices_used - 1]])
    }

    /// The answer to [`Ask::Key`].
    fn find_run(&mut self, group: Option<u32>, key: Option<PayloadId>) -> Interruptible<u32> {
        let mut found = Candidate { id: None, key };
        let Some(key) = key else {
            self.candidates.push(found);
            self.doubt = Doubt::Payload;
            return Ok(Answer::NO_KEY);
        };
        let runs = (0..).zip(&self.state.runs);
        let members = runs.filter(|(_, run)| group.is_some() && run.position.group == group);
        let mut questions = Vec::new();
        for (id, run) in members {
            let request = ValueRequest::Equal(key, run.key.unwrap_or(UNKNOWN));
            questions.push((self.cases(request.clone())?.len(), id, request));
        }
        // Open keys differ, so a key that is surely equal rules out those that may be.
        questions.sort_unstable();
        for (_, id, request) in questions {
            if self.pick(request)?.holds {
                found = self.candidate(Some(id));
                break;
            }
        }
        self.candidates.push(found);
        Ok(found.id.unwrap_or(Answer::NEW_KEY))
    }

    /// The state after a step that the monitor has allowed.
    fn apply_effects(mut self, mut queued: Vec<Queued>) -> Interruptible<Ending> {
        let Event {
            kind,
            channel,
            payload,
            ..
        } = self.event;
        let effects = self.monitor().effects().clone();
        let (taker, id) = match effects.run {
            Some((candidate, id)) => (self.candidates[candidate as usize], id),
            None => (self.candidate(Some(ROOT)), ROOT),
        };
        let mut runs: Vec<_> = (0..).zip(self.state.runs.iter().cloned()).collect();
        if taker.id.is_none() {
            let (position, key) = (self.monitor().position(id), taker.key);
            let bound = SmallVec::new();
            runs.push((
                id,
                OpenRun {
                    position,
                    key,
                    bound,
                },
            ));
        }
        runs.retain(|(id, _)| !effects.ended.contains(id));
        for (own, run) in &mut runs {
            let monitor = self.monitor();
            let position = monitor.position(*own);
            let stored = effects.stored.filter(|_| *own == id);
            run.bound
                .retain(|it| Some(it.0) != stored && monitor.reads(&position, it.0));
            run.bound.extend(
                stored
                    .filter(|_| kind.has_payload())
                    .map(|it| (it, payload)),
            );
            run.bound.sort_unstable();
            // Time would then decide whether a key's next message starts a new run.
            let is_timed = monitor.may_expire_quietly(&position);
            if *own != ROOT && self.unless_failed(is_timed)? != Some(false) {
                return Ok(Ending::Lost);
            }
            run.position = position;
        }
        if kind == Kind::Send {
            if !self.model.note_put(channel, payload, !effects.untracked) {
                return Ok(Ending::Lost);
            }
            let run = Some(id);
            queued.extend((!effects.untracked).then_some(Queued {
                channel,
                payload,
                run,
            }));
        }
        Ok(self.passed(runs, queued, taker.id))
    }

    fn passed(
        self,
        runs: Vec<(RunId, OpenRun)>,
        queued: Vec<Queued>,
        taker: Option<RunId>,
    ) -> Ending {
        let earlier = self.state.newly_linked.iter().copied();
        Ending::Passed {
            next: ServiceState {
                newly_linked: earlier.chain(self.linked).collect(),
                ..ServiceState::sorted(runs, queued)
            },
            payload: self.event.payload,
            taker,
        }
    }
}
