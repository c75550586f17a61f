//! Runs the checker, and answers its requests for edges, channels and sorts. So only those pairs of
//! a local state and a payload that can really meet are ever evaluated.

use super::Job;
use super::automata::{Automata, Local};
use super::likeness::likeness;
use crate::Result;
use crate::check::format::requests::{
    Answers, EdgeAnswer, EdgeRequest, Input, MatchAnswer, MatchOutcome,
};
use crate::check::format::requests::{MatchRequest, Requests, Signal, SlotAnswer, SlotRequest};
use crate::check::{Checker, Program, Reply, Report};
use crate::evaluate::host::Datum;
use crate::evaluate::machine::{Branch, Effect, Flags, MAX_WAITING, Offer, Stop};
use crate::evaluate::value::Value;
use crate::protocol::Protocol;
use std::rc::Rc;
use std::sync::Arc;

/// A first search that takes more work than this, a few milliseconds, makes way for counting.
const WORK_BEFORE_COUNTING: usize = 1 << 20;

impl Automata<'_> {
    /// Gives `None` if the budget ran out before the body's first step.
    pub fn explore(&mut self, job: &Job) -> Result<Option<(Report, Checker)>> {
        let code = &self.machine.world.code;
        // A bare monitor does not fail for being left unfinished.
        let lenient = code.unit(code.group(job.body).unit).dynamic || !job.premises.is_session;
        let sessions: Vec<_> = (0..)
            .take(job.protocols.len() * usize::from(job.premises.is_session))
            .map(Value::Session)
            .collect();
        let captured = match self.machine.premises.counts {
            true => self.machine.names.captured(&job.captured),
            false => job.captured.clone(),
        };
        let stops = self
            .machine
            .start(&Value::closure(job.body, 0, captured), &sessions);
        let Some(main) = self
            .choice_id(stops)
            .filter(|_| self.describe_new_locals().is_some())
        else {
            return Ok(None);
        };
        let program = Program {
            version: 1,
            session: job.premises.is_session,
            budget: Some(self.budget.states),
            reduce: job.reduce,
            elide: job.elide,
            lenient,
            leaves_parked: true,
            enqueues_at_close: true,
            counting: self.machine.premises.counts,
            lazy: true,
            max_waiting: Some(MAX_WAITING),
            follows_services: true,
            main,
            tables: self.new_entries(),
        };
        let mut checker = Checker::new(job.protocols.clone(), program)?;
        loop {
            self.work = checker.work();
            // An argument has turned out to be a channel or a count, so this attempt is of no use.
            if !self.machine.notes.roles.is_empty() {
                return Ok(None);
            }
            let (flags, premises) = (&mut self.machine.notes.flags, &self.machine.premises);
            if self.machine.most_spawns < usize::MAX && checker.work() > WORK_BEFORE_COUNTING {
                *flags |= Flags::LARGE;
            }
            if flags.contains(Flags::LARGE)
                || (flags.contains(Flags::MANY_TAPS) && !premises.many_taps)
            {
                return Ok(None);
            }
            if self.machine.notes.flags.contains(Flags::CUT_SHORT) {
                self.budget = self.if_cut_short.within(self.budget);
                self.machine.limit_steps(self.budget.steps);
            }
            if !self.machine.notes.paced.is_empty() {
                let is_paced =
                    |(_, (site, _)): &(_, &(_, _))| self.machine.notes.paced.contains(site);
                checker.pace((0..).zip(&self.sites).filter(is_paced).map(|(id, _)| id));
            }
            checker.restrict(self.budget.states, self.budget.work);
            match checker.advance()? {
                Reply::Report(report) => {
                    self.work = checker.work();
                    return Ok(Some((report, checker)));
                }
                Reply::Requests(requests) => {
                    checker.answer(self.answer(requests, &job.protocols))?
                }
            }
        }
    }

    fn answer(&mut self, requests: Requests, protocols: &[Arc<Protocol>]) -> Answers {
        let host = self.machine.world.host;
        if requests.is_empty() {
            host.ask("pause", []);
        }
        for expansion in &requests.expansions {
            host.ask(
                "expand",
                [expansion.protocol.into(), Datum::of(&expansion.request)],
            );
        }
        let mut answers = Answers::default();
        let mut answer_all = || {
            for request in &requests.edges {
                answers.edges.push(self.edge(*request)?);
            }
            for request in &requests.slots {
                answers.slots.push(self.slot(*request)?);
            }
            for request in &requests.matches {
                answers.matches.push(self.matching(request.clone())?);
            }
            for request in &requests.values {
                answers
                    .values
                    .push((request.clone(), self.cases(request, protocols)));
            }
            Some(())
        };
        let spent = answer_all().is_none();
        Answers {
            spent,
            tables: self.new_entries(),
            ..answers
        }
    }

    fn edge(&mut self, request: EdgeRequest) -> Option<EdgeAnswer> {
        let local = Rc::clone(&self.locals[request.state as usize]);
        let Local::Stop(stop) = &*local else {
            return None;
        };
        let to = if let Effect::Select {
            branches, paired, ..
        } = &stop.effect
        {
            let Branch { port, offer } = &branches[request.branch as usize];
            let value = match (offer, request.input) {
                (Offer::Put { .. }, input) => Value::Bool(input == Input::Signal(Signal::Done)),
                (Offer::Take, Input::Payload(id)) => self.payloads[id as usize].clone(),
                (Offer::Take, Input::Signal(_)) | (Offer::GiveUp | Offer::Interrupt, _) => {
                    Value::Nil
                }
                (Offer::Wait(value) | Offer::Default(value), _) => value.clone(),
            };
            let given = if *paired {
                Value::vector(vec![value.clone(), port.clone()])
            } else {
                value.clone()
            };
            let closed = request.input == Input::Signal(Signal::Closed);
            let transduced =
                self.machine
                    .resume_transducing(stop, request.branch as usize, closed, &given);
            let stops = match offer {
                _ if transduced.is_some() => transduced?,
                Offer::Take => {
                    self.machine
                        .resume_taking(stop.state.as_ref()?, port, &value, given)
                }
                Offer::Interrupt => self.machine.resume_interrupted(stop.state.as_ref()?),
                _ => self.machine.resume(stop.state.as_ref()?, given),
            };
            self.choice_id(stops)?
        } else {
            self.local_id(Local::Stop(Stop {
                effect: Effect::Abort,
                ..stop.clone()
            }))?
        };
        self.describe_new_locals()?;
        Some(EdgeAnswer { request, to })
    }

    fn slot(&mut self, request: SlotRequest) -> Option<SlotAnswer> {
        let local = Rc::clone(&self.locals[request.state as usize]);
        let Local::Stop(
            stop @ Stop {
                state: Some(state),
                effect: Effect::New(info),
                ..
            },
        ) = &*local
        else {
            return None;
        };
        let likeness = likeness(&self.machine, stop, info);
        let (channel, stops) =
            self.machine
                .resume_with_channel(state, info, likeness, request.slot)?;
        let to = self.choice_id(Some(stops))?;
        self.describe_new_locals()?;
        Some(SlotAnswer {
            request,
            channel,
            to,
        })
    }

    fn matching(&mut self, request: MatchRequest) -> Option<MatchAnswer> {
        let payload = &self.payloads[request.payload as usize];
        let ways = self
            .machine
            .world
            .match_sorts(payload, request.protocol, &request.sorts)?;
        self.machine.fuel -= (ways.len() * request.sorts.len()) as i64;
        let outcome = |(sorts, known)| MatchOutcome {
            sorts,
            payload: Some(self.payload_id(known)),
        };
        Some(MatchAnswer {
            request,
            outcomes: ways.into_iter().map(outcome).collect(),
        })
    }
}
