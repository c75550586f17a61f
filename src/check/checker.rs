//! One check from start to report, as searches that pause whenever they need the host.

use std::sync::Arc;

use serde::Serialize;

use super::endings::{judge_endings, judge_idle_ends};
use super::fault::Fate;
use super::host::{Answers, Flow, Requests, Stop};
use super::model::Model;
use super::narrator::Narrator;
use super::plan::Plan;
use super::program::Program;
use super::reduce::Reducer;
use super::report::{Escaped, LinkPlan, Report};
use super::search::{Bench, Search};
use crate::protocol::Protocol;
use crate::{Error, Result};

const VERSION: u32 = 1;
const DEFAULT_BUDGET: usize = 200_000;
const MAX_BUDGET: usize = 100_000_000;
/// The budgets of the searches that only improve the traces and the plan.
const TRACE_BUDGET: usize = 10_000;
const PLAN_BUDGET: usize = 50_000;

#[derive(Debug, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Reply {
    Requests(Requests),
    Report(Report),
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Goal {
    /// Decides the doubts and findings.
    Verdict,
    /// Looks for an endless run that is free of faults.
    Certainty,
    /// Unreduced, since a reduced path may hold steps that have no bearing on its fault.
    Traces,
    /// Sees every order of the protocols' actions.
    Plan,
}

pub struct Checker {
    model: Model,
    bench: Bench,
    budget: usize,
    running: Option<(Goal, Search)>,
    /// The goals still to take up, last first.
    goals: Vec<Goal>,
    /// The model's count of work when the present goal was taken up.
    work_from: usize,
    /// The host has given an edge since the running search began.
    learnt: bool,
    host_is_spent: bool,
    /// The finished searches: the verdict's, and then the one for traces.
    finished: Vec<Search>,
    limit: Option<String>,
    plan: Option<Plan>,
    saw_every_order: bool,
}

/// Checks a program that has every edge, against protocols that have every definition.
pub fn check(protocols: Vec<Arc<Protocol>>, program: Program) -> Result<Report> {
    let mut checker = Checker::new(protocols, program)?;
    loop {
        match checker.advance()? {
            Reply::Report(report) => return Ok(report),
            Reply::Requests(requests) if requests.is_empty() => {}
            Reply::Requests(_) => {
                return Err(Error::invalid(
                    "The check needs a host: the program is lazy, or a protocol calls one that is not defined.",
                ));
            }
        }
    }
}

impl Checker {
    /// The program's protocol ids are positions in `protocols`.
    pub fn new(protocols: Vec<Arc<Protocol>>, program: Program) -> Result<Self> {
        if program.version != VERSION {
            return Err(Error::invalid(format!(
                "The program has version {}, but this checker reads version {VERSION}.",
                program.version
            )));
        }
        let budget = program.budget.unwrap_or(DEFAULT_BUDGET);
        if budget > MAX_BUDGET {
            return Err(Error::limit(format!(
                "A budget may be at most {MAX_BUDGET} states. Lower it from {budget}."
            )));
        }
        let mut checker = Self {
            model: Model::new(protocols, program)?,
            bench: Bench::default(),
            budget,
            running: None,
            goals: Vec::new(),
            work_from: 0,
            learnt: false,
            host_is_spent: false,
            finished: Vec::new(),
            limit: None,
            plan: None,
            saw_every_order: false,
        };
        checker.start(Goal::Verdict);
        Ok(checker)
    }

    /// The program with every edge that is known so far.
    pub fn program(&self) -> &Program {
        &self.model.program
    }

    /// Works until the check is done, the host is needed, or it is time for a pause.
    pub fn advance(&mut self) -> Result<Reply> {
        match self.search().and_then(|()| self.report()) {
            Ok(report) => Ok(Reply::Report(report)),
            Err(Stop::Ask) => Ok(Reply::Requests(std::mem::take(&mut self.model.requests))),
            Err(Stop::Limit(reason)) => Err(Error::Limit(reason)),
            Err(Stop::Failed(error)) => Err(error),
        }
    }

    /// Takes in answers. What is left unanswered is asked again.
    pub fn answer(&mut self, answers: Answers) -> Result<()> {
        self.host_is_spent |= answers.spent;
        let edges = self.model.learn(answers);
        if let Some((_, search)) = &mut self.running {
            let edges = edges.as_deref();
            // An invalid answer may have been taken in up to its fault.
            self.learnt |= !edges.is_ok_and(<[_]>::is_empty);
            if let Some(reducer) = &mut search.reducer {
                let tables = self.model.tables();
                reducer.touch.guess(tables, edges.unwrap_or_default());
            }
        }
        edges.map(drop)
    }

    fn start(&mut self, goal: Goal) {
        let (reduces, budget) = match goal {
            Goal::Verdict | Goal::Certainty => (self.model.program.reduce, self.budget),
            Goal::Traces => (false, self.budget.min(TRACE_BUDGET)),
            Goal::Plan => (true, self.budget.min(PLAN_BUDGET)),
        };
        let reducer = reduces.then(|| Reducer::new(&self.model, goal == Goal::Plan));
        self.model.work += 50 * self.model.tables().states.len();
        self.learnt = false;
        let mut search = Search::new(reducer, budget, self.work_from);
        search.breaks_every_cycle = goal == Goal::Certainty;
        self.running = Some((goal, search));
    }

    fn search(&mut self) -> Flow<()> {
        while let Some((_, search)) = &mut self.running {
            let (model, bench) = (&mut self.model, &mut self.bench);
            let outcome = search.run(model, bench);
            let outcome = outcome.and_then(|()| judge_idle_ends(search, model, bench));
            search.complete = outcome.is_ok();
            let limit = match outcome {
                Ok(()) => None,
                Err(Stop::Ask) if self.host_is_spent => {
                    Some("The program has more local states than its host will build.".to_string())
                }
                Err(Stop::Limit(reason)) => Some(reason),
                Err(stop) => return Err(stop),
            };
            // The stubborn sets rested on what was known when the search began.
            let is_stale =
                search.complete && search.reduced && (self.model.regrets_swaps()? || self.learnt);
            if let Some((goal, search)) = self.running.take() {
                if is_stale {
                    drop(search);
                    self.start(goal);
                } else {
                    self.conclude(goal, search, limit);
                }
            }
            self.model.requests = Requests::default();
        }
        Ok(())
    }

    fn conclude(&mut self, goal: Goal, mut search: Search, limit: Option<String>) {
        let reducer = search.reducer.take();
        let skipped_orders = search.reduced && reducer.is_some_and(|reducer| reducer.commuted);
        self.saw_every_order |= search.complete && !skipped_orders;
        let fate_is_open =
            goal != Goal::Plan && judge_endings(&mut search, &mut self.model, &mut self.bench);
        match goal {
            Goal::Verdict => {
                let plan = Plan::new(&self.model, &search);
                let has_traces = search.reduced && !search.witnesses.is_empty();
                self.goals.extend(plan.may_improve().then_some(Goal::Plan));
                self.goals.extend(has_traces.then_some(Goal::Traces));
                self.goals.extend(fate_is_open.then_some(Goal::Certainty));
                (self.plan, self.limit) = (Some(plan), limit);
                self.finished.push(search);
            }
            Goal::Certainty if search.complete => self.finished[0].fate = search.fate,
            Goal::Certainty => self.finished[0].fate = Fate::Clean,
            Goal::Traces => self.finished.push(search),
            Goal::Plan => {}
        }
        self.work_from = self.model.work;
        match self.goals.pop() {
            Some(Goal::Plan) if self.saw_every_order => {}
            Some(next) => self.start(next),
            None => {}
        }
    }

    fn report(&mut self) -> Flow<Report> {
        let (model, search) = (&mut self.model, &self.finished[0]);
        let plan = self.plan.as_mut().expect("the first search makes the plan");
        if self.saw_every_order {
            match plan.improve(model) {
                Ok(()) | Err(Stop::Limit(_)) => {}
                Err(stop) => return Err(stop),
            }
        }
        let mut narrator = Narrator::new(&self.finished, model, &mut self.bench);
        let findings = narrator.findings(search)?;
        let sites = narrator.sites(search)?;
        let link_plan = |(link, &mode)| LinkPlan { link, mode };
        Ok(Report {
            version: VERSION,
            complete: search.complete,
            limit: self.limit.clone(),
            states: search.store.len(),
            rejected: search.complete && search.fate == Fate::Rejecting,
            sites,
            findings,
            escaped: Escaped {
                channels: model.seen.escaped_channels.iter().copied().collect(),
                protocols: model.seen.escaped_protocols.iter().copied().collect(),
            },
            plan: (0..).zip(&plan.modes).map(link_plan).collect(),
            residuals: plan.residuals.clone(),
        })
    }
}
