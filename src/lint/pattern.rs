//! The runs that show a formula to be true, as a small automaton over positions.
//!
//! One run can follow only one claim, so of a conjunction it shows the first part that has a
//! future and the first that has a past. The other parts are only required to hold.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::formula::{Formula, Node, TRUE};
use super::model::Model;
use super::positions::Set;

pub enum Step {
    Done,
    /// Go on only if the run is at one of these positions.
    Guard(Rc<Set>, usize),
    Either(Vec<usize>),
    /// Take any one action.
    Act(usize),
    /// End with a cycle through these positions.
    Cycle(Rc<Set>),
    /// End with two actions that are in order for no reason, and lead to one of these positions.
    Uncaused(Rc<Set>),
}

pub struct Pattern {
    pub steps: Vec<Step>,
    pub start: usize,
}

impl Pattern {
    pub fn new(model: &mut Model, formula: Formula) -> Self {
        let mut builder = Builder {
            model,
            steps: Vec::new(),
            futures: FxHashMap::default(),
        };
        let start = match *builder.model.formulas.node(formula) {
            Node::Until(TRUE, goal) if !formula.negated => {
                let after = builder.future(goal);
                builder.past(goal, after)
            }
            _ => builder.future(formula),
        };
        let steps = builder.steps;
        Self { steps, start }
    }
}

struct Builder<'m, 'a> {
    model: &'m mut Model<'a>,
    steps: Vec<Step>,
    futures: FxHashMap<Formula, usize>,
}

impl Builder<'_, '_> {
    fn add(&mut self, step: Step) -> usize {
        self.steps.push(step);
        self.steps.len() - 1
    }

    fn guard(&mut self, formula: Formula, then: usize) -> usize {
        let set = self.model.set(formula);
        self.add(Step::Guard(set, then))
    }

    /// Any number of actions that each lead to where `hold` is true, and then `exit`.
    fn repeat(&mut self, hold: Formula, exit: usize) -> usize {
        let choice = self.add(Step::Done);
        let again = self.guard(hold, choice);
        let act = self.add(Step::Act(again));
        self.steps[choice] = Step::Either(vec![exit, act]);
        choice
    }

    /// The runs on from a position that show the formula to be true there.
    fn future(&mut self, formula: Formula) -> usize {
        if let Some(&step) = self.futures.get(&formula) {
            return step;
        }
        let formulas = self.model.formulas;
        let shown = |part: &&Formula| formulas.evidence(**part).future;
        let rest = match *formulas.node(formula) {
            _ if !formulas.evidence(formula).future => self.add(Step::Done),
            Node::And(ref parts) if formula.negated => {
                let options = parts.iter().map(|&part| self.future(!part)).collect();
                self.add(Step::Either(options))
            }
            Node::And(ref parts) => self.future(*parts.iter().find(shown).unwrap_or(&TRUE)),
            Node::Next(next) => {
                let then = self.future(next);
                self.add(Step::Act(then))
            }
            Node::Uncaused(later) => {
                let within = self.model.set(later);
                self.add(Step::Uncaused(within))
            }
            Node::Until(hold, goal) => {
                let choice = self.add(Step::Done);
                let again = self.guard(formula, choice);
                let act = self.add(Step::Act(again));
                self.steps[choice] = Step::Either(vec![self.future(goal), self.guard(hold, act)]);
                choice
            }
            _ => {
                let within = self.model.set(formula);
                let cycle = self.add(Step::Cycle(within));
                self.repeat(formula, cycle)
            }
        };
        let step = self.guard(formula, rest);
        self.futures.insert(formula, step);
        step
    }

    /// The runs from the start that show the formula to be true where they end, and then `then`.
    fn past(&mut self, formula: Formula, then: usize) -> usize {
        let formulas = self.model.formulas;
        let shown = |part: &&Formula| formulas.evidence(**part).past;
        let then = self.guard(formula, then);
        match *formulas.node(formula) {
            _ if !formulas.evidence(formula).past => self.repeat(TRUE, then),
            Node::And(ref parts) if formula.negated => {
                let options = parts.iter().map(|&part| self.past(!part, then)).collect();
                self.add(Step::Either(options))
            }
            Node::And(ref parts) => self.past(*parts.iter().find(shown).unwrap_or(&TRUE), then),
            Node::Previous(previous) => {
                let act = self.add(Step::Act(then));
                self.past(previous, act)
            }
            Node::Since(hold, origin) => {
                let since = self.repeat(hold, then);
                self.past(origin, since)
            }
            _ => then,
        }
    }
}
