//! Runs one check from start to report.
//!
//! A check is up to five searches, one for each [`Goal`]. The first decides the verdict, and the
//! others only refine it. Any search can pause when it needs an answer from the host.
//!
//! A program with `counting` first goes to the [`Prover`]. It is searched only if that leaves some
//! suspects, and then at small sizes, to find their traces.

use std::sync::Arc;

use serde::Serialize;

use super::counting::{self, Proof, Prover};
use super::format::program::{Program, SiteId};
use super::format::report::{Escaped, LinkPlan, Report};
use super::format::requests::{Answers, Requests};
use super::model::Model;
use super::plan::Plan;
use super::reduction::Reducer;
use super::report::{ReportBuilder, counted};
use super::search::Search;
use super::search::endless::{judge_endless_runs, judge_idle_ends};
use super::search::scratch::Scratch;
use super::support::interrupt::{Interrupt, Interruptible};
use super::transition::fault::RunOutcome;
use crate::protocol::Protocol;
use crate::{Error, Result};

const VERSION: u32 = 1;
const DEFAULT_BUDGET: usize = 200_000;
const MAX_BUDGET: usize = 100_000_000;
/// The budgets of the searches that only improve the traces and the plan.
const TRACE_BUDGET: usize = 10_000;
const PLAN_BUDGET: usize = 50_000;
/// A search that has learnt an edge must be repeated. It does not wait for its end to do so, once
/// it has grown by this factor with no new edge. Below the least size, repeating costs too little.
const GROWTH_BEFORE_RESTART: usize = 4;
const LEAST_STATES_AT_RESTART: usize = 512;

/// What [`Checker::advance`] returns: questions for the host, or the finished report.
#[derive(Debug, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Reply {
    Requests(Requests),
    Report(Report),
}

/// The purpose of one search.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Goal {
    /// Decides the doubts and findings.
    Verdict,
    /// Looks for an endless run without faults. If there is one, findings are only possible.
    Certainty,
    /// Finds shortest traces. It uses no reduction, which can add irrelevant steps to a trace.
    Traces,
    /// Sees every order of the protocols' actions, which a residual monitor must cover.
    Plan,
    /// Looks for a state in which the session may end, since only outsiders could move a process.
    Silence,
}

/// A check in progress. The host calls `advance` and `answer` in turn until it gets a report.
pub struct Checker {
    model: Model,
    scratch: Scratch,
    budget: usize,
    max_work: usize,
    prover: Option<Prover>,
    proof: Option<Proof>,
    running: Option<(Goal, Search)>,
    /// The goals that remain, as a stack.
    goals: Vec<Goal>,
    /// The value of `model.work` when work on the current goal began.
    work_from: usize,
    /// The host has given an edge since the running search began.
    learnt_an_edge: bool,
    /// The size at which a search was last given up, to be started again.
    last_restart: usize,
    host_budget_spent: bool,
    /// The search for the verdict postpones choices, until it finds a fault.
    postpones_choices: bool,
    /// The search for the verdict, followed by the search for traces if there was one.
    finished: Vec<Search>,
    /// The limit that ended the search for the verdict, if any.
    limit: Option<String>,
    plan: Option<Plan>,
    /// Some complete search left out no order of the protocols' actions.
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
                    "The check needs a host: the program is lazy, or a protocol calls one that \
                     is not defined.",
                ));
            }
        }
    }
}

impl Checker {
    /// Starts a check. The program refers to protocols by their position in `protocols`.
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
            scratch: Scratch::default(),
            budget,
            max_work: usize::MAX,
            prover: None,
            proof: None,
            running: None,
            goals: Vec::new(),
            work_from: 0,
            learnt_an_edge: false,
            last_restart: 0,
            host_budget_spent: false,
            postpones_choices: true,
            finished: Vec::new(),
            limit: None,
            plan: None,
            saw_every_order: false,
        };
        match checker.model.program.counting {
            true => checker.prover = Some(Prover::default()),
            false => checker.start(Goal::Verdict),
        }
        Ok(checker)
    }

    /// The program with every edge that is known so far.
    pub fn program(&self) -> &Program {
        &self.model.program
    }

    /// The work that all searches have done so far. One unit takes a few nanoseconds.
    pub fn work(&self) -> usize {
        self.model.work
    }

    /// Notes sites that a process reaches after it has slept. A loop through one causes no
    /// overflow.
    pub fn pace(&mut self, sites: impl IntoIterator<Item = SiteId>) {
        self.model.paced_sites.extend(sites);
    }

    /// Lowers the most states that a search may keep, and the most work that all may do together.
    pub fn restrict(&mut self, states: usize, work: usize) {
        (self.budget, self.max_work) = (self.budget.min(states), self.max_work.min(work));
        if let Some((_, search)) = &mut self.running {
            search.restrict(self.budget, self.max_work);
        }
    }

    /// Works until the check is done, the host is needed, or it is time for a pause.
    pub fn advance(&mut self) -> Result<Reply> {
        match self
            .prove()
            .and_then(|()| self.search())
            .and_then(|()| self.report())
        {
            Ok(report) => Ok(Reply::Report(report)),
            Err(Interrupt::NeedsHost) => {
                Ok(Reply::Requests(std::mem::take(&mut self.model.requests)))
            }
            Err(Interrupt::Limit(reason)) => Err(Error::Limit(reason)),
            Err(Interrupt::Failed(error)) => Err(error),
        }
    }

    /// Adds the host's answers. A request that has no answer is made again.
    pub fn answer(&mut self, answers: Answers) -> Result<()> {
        self.host_budget_spent |= answers.spent;
        let edges = self.model.learn(answers);
        if let Some((_, search)) = &mut self.running {
            let edges = edges.as_deref();
            // An invalid batch may have added some edges before its error was found.
            if !edges.is_ok_and(<[_]>::is_empty) {
                self.learnt_an_edge = true;
                let size = search.store.len().max(self.last_restart);
                search.pause_at = (GROWTH_BEFORE_RESTART * size).max(LEAST_STATES_AT_RESTART);
            }
            if let Some(reducer) = &mut search.reducer {
                (reducer.footprints).estimate_new_states(&self.model, edges.unwrap_or_default());
            }
        }
        edges.map(drop)
    }

    fn start(&mut self, goal: Goal) {
        let (reduces, budget) = match goal {
            Goal::Verdict | Goal::Certainty => (self.model.program.reduce, self.budget),
            Goal::Traces => (false, self.budget.min(TRACE_BUDGET)),
            Goal::Plan | Goal::Silence => (true, self.budget.min(PLAN_BUDGET)),
        };
        let mut reducer = reduces.then(|| Reducer::new(&self.model, goal == Goal::Plan));
        if let Some(reducer) = &mut reducer {
            reducer.postpones_choices = goal == Goal::Verdict && self.postpones_choices;
            reducer.seeks_silence = goal == Goal::Silence;
        }
        self.model.work += 50 * self.model.tables().states.len();
        self.learnt_an_edge = false;
        let mut search = Search::new(reducer, budget, self.work_from);
        search.restrict(budget, self.max_work);
        search.seeks_overflow = goal == Goal::Verdict;
        search.breaks_every_cycle = goal == Goal::Certainty;
        self.running = Some((goal, search));
    }

    fn start_without_postponing(&mut self) {
        (self.postpones_choices, self.work_from) = (false, self.model.work);
        self.start(Goal::Verdict);
    }

    fn prove(&mut self) -> Interruptible<()> {
        let Some(prover) = &mut self.prover else {
            return Ok(());
        };
        match prover.run(
            &mut self.model,
            self.budget,
            self.max_work.min(Search::work_for(self.budget)),
        ) {
            Ok(proof) => {
                if proof.suspects.has_findings() || !proof.suspects.doubts.is_empty() {
                    self.model.use_examples(&proof.least_sizes);
                    self.work_from = self.model.work;
                    self.start(Goal::Verdict);
                }
                self.proof = Some(proof);
            }
            Err(Interrupt::NeedsHost) if self.host_budget_spent => {
                self.limit = Some(counting::refusal("its processes have too many states"))
            }
            Err(Interrupt::Limit(reason)) => self.limit = Some(reason),
            Err(interrupt) => return Err(interrupt),
        }
        self.prover = None;
        Ok(())
    }

    fn search(&mut self) -> Interruptible<()> {
        while let Some((goal, search)) = &mut self.running {
            if search.postponed_before_a_fault() {
                self.start_without_postponing();
                continue;
            }
            if search.store.len() >= search.pause_at {
                search.pause_at = usize::MAX;
                if search.reduced {
                    let goal = *goal;
                    self.last_restart = search.store.len();
                    self.start(goal);
                    continue;
                }
            }
            let (model, scratch) = (&mut self.model, &mut self.scratch);
            let outcome = search.run(model, scratch);
            let outcome = outcome.and_then(|()| judge_idle_ends(search, model, scratch));
            search.complete = outcome.is_ok();
            let limit = match outcome {
                Ok(()) => None,
                Err(Interrupt::NeedsHost) if self.host_budget_spent => {
                    Some("The program has more local states than its host will build.".to_string())
                }
                Err(Interrupt::Limit(reason)) => Some(reason),
                Err(interrupt) => return Err(interrupt),
            };
            // Reduction relied on the edges and the actions that were known when the search began,
            // and on swaps being harmless. If that no longer holds, the search must start again.
            let learnt_an_action = (search.reducer.as_ref())
                .is_some_and(|it| it.tracked_channels != self.model.tracked_channels());
            let is_stale = search.complete
                && search.reduced
                && (self.model.revoke_unsafe_swaps()? || self.learnt_an_edge || learnt_an_action);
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

    /// Keeps the result of a finished search, and starts the next one that is needed.
    fn conclude(&mut self, goal: Goal, mut search: Search, limit: Option<String>) {
        let reducer = search.reducer.take();
        let skipped_orders = search.reduced && reducer.is_some_and(|reducer| reducer.commuted);
        let certainty_is_open = !matches!(goal, Goal::Plan | Goal::Silence)
            && judge_endless_runs(&mut search, &mut self.model, &mut self.scratch);
        if search.postponed_before_a_fault() {
            return self.start_without_postponing();
        }
        self.saw_every_order |= search.complete && !skipped_orders;
        match goal {
            Goal::Verdict => {
                let plan = Plan::new(&self.model, &search);
                let has_traces = search.reduced && !search.witnesses.is_empty();
                // Small sizes show neither a plan nor that every run fails.
                let is_whole = self.proof.is_none();
                let certainty_is_open = certainty_is_open && is_whole;
                let may_miss_silence = search.complete
                    && search.reduced
                    && is_whole
                    && self.model.reached.waits_for_outsider;
                self.goals.extend(may_miss_silence.then_some(Goal::Silence));
                self.goals
                    .extend((plan.may_improve() && is_whole).then_some(Goal::Plan));
                self.goals.extend(has_traces.then_some(Goal::Traces));
                self.goals
                    .extend(certainty_is_open.then_some(Goal::Certainty));
                (self.plan, self.limit) = (Some(plan), limit);
                self.finished.push(search);
            }
            Goal::Certainty if search.complete => {
                self.finished[0].best_outcome = search.best_outcome
            }
            Goal::Certainty => self.finished[0].best_outcome = RunOutcome::Clean,
            Goal::Traces => self.finished.push(search),
            Goal::Plan => {}
            Goal::Silence => {
                let verdict = &mut self.finished[0];
                verdict.best_outcome = match search.complete {
                    true => verdict.best_outcome.max(search.best_outcome),
                    false => RunOutcome::Clean,
                };
                self.model.reached.leaves_waiting |= !search.complete;
                self.model.reached.needs_outsider |= !search.complete;
                self.plan = Some(Plan::new(&self.model, verdict));
            }
        }
        self.work_from = self.model.work;
        if self.saw_every_order {
            self.goals.retain(|&goal| goal != Goal::Plan);
        }
        if let Some(next) = self.goals.pop() {
            self.start(next);
        }
    }

    fn report(&mut self) -> Interruptible<Report> {
        if !self.model.program.counting {
            return self.report_searches();
        }
        let small = (!self.finished.is_empty()).then(|| self.report_searches());
        let mut report = counted::report(&self.model, self.proof.as_ref(), small.transpose()?);
        if self.proof.is_none() {
            report.limit.clone_from(&self.limit);
        }
        Ok(Report {
            version: VERSION,
            ..report
        })
    }

    fn report_searches(&mut self) -> Interruptible<Report> {
        let (model, search) = (&mut self.model, &self.finished[0]);
        let plan = self.plan.as_mut().expect("the first search makes the plan");
        if self.saw_every_order && self.proof.is_none() {
            match plan.improve(model) {
                Ok(()) | Err(Interrupt::Limit(_)) => {}
                Err(interrupt) => return Err(interrupt),
            }
        }
        let mut builder = ReportBuilder::new(&self.finished, model, &mut self.scratch);
        let findings = builder.findings(search)?;
        let sites = builder.sites(search)?;
        let link_plan = |(link, &mode)| LinkPlan { link, mode };
        Ok(Report {
            version: VERSION,
            complete: search.complete,
            limit: self.limit.clone(),
            growth: (!search.complete).then(|| search.growth(model)).flatten(),
            states: search.store.len(),
            least_sizes: Vec::new(),
            sites_hold: false,
            lost_service: !model.has_followed_services(!findings.is_empty()),
            leaves_waiting: model.reached.leaves_waiting,
            needs_outsider: model.reached.needs_outsider,
            rejected: search.complete && search.best_outcome == RunOutcome::Rejecting,
            sites,
            findings,
            escaped: Escaped {
                channels: model.reached.escaped_channels.iter().copied().collect(),
                protocols: model.reached.escaped_protocols.iter().copied().collect(),
            },
            plan: (0..).zip(&plan.modes).map(link_plan).collect(),
            residuals: plan.residuals.clone(),
        })
    }
}
