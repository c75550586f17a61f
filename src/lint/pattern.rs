//! Describes the runs that show a formula to be true, as a small automaton over positions.
//!
//! A pattern works like a regular expression. For example, "some run reaches `p`" (`EF p`) becomes
//! "any number of actions, and then a position where `p` holds".
//!
//! One run can show only one claim. So for a conjunction, the pattern follows the first part about
//! the future and the first part about the past. The other parts need only hold.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::evaluator::Evaluator;
use super::formula::{Formula, Node, TRUE};
use super::positions::Set;

/// One instruction of a pattern. A `usize` is the index of the step that follows.
pub enum Step {
    Done,
    /// Go on only if the run is at one of these positions.
    Guard(Rc<Set>, usize),
    Either(Vec<usize>),
    /// Take any one action.
    Act(usize),
    /// End with a cycle through these positions.
    Cycle(Rc<Set>),
    /// End with two actions that share no role, cannot swap, and lead to one of these positions.
    Uncaused(Rc<Set>),
}

pub struct Pattern {
    pub steps: Vec<Step>,
    pub start: usize,
}

impl Pattern {
    pub fn new(evaluator: &mut Evaluator, formula: Formula) -> Self {
        let mut builder = Builder {
            evaluator,
            steps: Vec::new(),
            futures: FxHashMap::default(),
        };
        let start = match *builder.evaluator.formulas.node(formula) {
            Node::Until(TRUE, goal) if !formula.negated => {
                match *builder.evaluator.formulas.node(goal) {
                    // The step tests each state itself, so the costly set is not needed as a guard.
                    Node::Uncaused(later) if !goal.negated => {
                        let end = builder.uncaused(later);
                        builder.repeat(TRUE, end)
                    }
                    _ => {
                        let after = builder.future(goal);
                        builder.past(goal, after)
                    }
                }
            }
            _ => builder.future(formula),
        };
        let steps = builder.steps;
        Self { steps, start }
    }
}

struct Builder<'m, 'a> {
    evaluator: &'m mut Evaluator<'a>,
    steps: Vec<Step>,
    futures: FxHashMap<Formula, usize>,
}

impl Builder<'_, '_> {
    fn add(&mut self, step: Step) -> usize {
        self.steps.push(step);
        self.steps.len() - 1
    }

    fn guard(&mut self, formula: Formula, then: usize) -> usize {
        let set = self.evaluator.set(formula);
        self.add(Step::Guard(set, then))
    }

    fn uncaused(&mut self, later: Formula) -> usize {
        let within = self.evaluator.set(later);
        self.add(Step::Uncaused(within))
    }

    /// Any number of actions that each lead to where `hold` is true, and then `exit`.
    fn repeat(&mut self, hold: Formula, exit: usize) -> usize {
        let choice = self.add(Step::Done);
        let again = self.guard(hold, choice);
        let act = self.add(Step::Act(again));
        self.steps[choice] = Step::Either(vec![exit, act]);
        choice
    }

    /// Adds the steps for runs that start at a position and show that the formula is true there.
    fn future(&mut self, formula: Formula) -> usize {
        if let Some(&step) = self.futures.get(&formula) {
            return step;
        }
        let formulas = self.evaluator.formulas;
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
            Node::Uncaused(later) => self.uncaused(later),
            Node::Until(hold, goal) => {
                let choice = self.add(Step::Done);
                let again = self.guard(formula, choice);
                let act = self.add(Step::Act(again));
                self.steps[choice] = Step::Either(vec![self.future(goal), self.guard(hold, act)]);
                choice
            }
            _ => {
                let within = self.evaluator.set(formula);
                let cycle = self.add(Step::Cycle(within));
                self.repeat(formula, cycle)
            }
        };
        let step = self.guard(formula, rest);
        self.futures.insert(formula, step);
        step
    }

    /// Adds the steps for runs from the start that show the formula to be true where they end. The
    /// pattern goes on at `then`.
    fn past(&mut self, formula: Formula, then: usize) -> usize {
        let formulas = self.evaluator.formulas;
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
