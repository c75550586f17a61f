//! Searches the cases of the constraints, depth first.
//!
//! It branches only on a constraint that the simplex's present values break. When a case fails for
//! reasons that do not involve it, the search jumps back past its other cases.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use super::simplex::{Bound, Failure, Level, Simplex, Variable};
use super::sum::Sum;

const USUAL_TRIES: usize = 1024;
const MAX_DEPTH: Level = 400;

/// Bounds that all hold.
pub type Case = Vec<Bound>;

struct Constraint {
    cases: Vec<Case>,
    /// The solver's `focus` when it was added.
    position: u32,
    /// When it last took part in a conflict.
    blamed_at: usize,
}

pub struct Solver {
    simplex: Simplex,
    constraints: Vec<Constraint>,
    /// For each variable, the constraints that mention it.
    mentions: FxHashMap<Variable, Vec<usize>>,
    /// The constraints that the present values may break.
    unchecked: BTreeSet<usize>,
    /// The variable that stands for each sum.
    defined: FxHashMap<Vec<(Variable, i64)>, Variable>,
    whole: Vec<Variable>,
    tries: usize,
    /// One question may try this many cases. After that, its answer is that the case may hold.
    pub max_tries: usize,
    conflicts: usize,
    conflicts_before_question: usize,
    /// What the present constraint or question is about, on a scale where related things lie close.
    /// The search starts with the constraints that are nearest to its question.
    pub focus: u32,
    is_contradictory: bool,
    /// The simplex has given up, which may have left it half way through a change.
    pub has_given_up: bool,
}

/// Looks at values that satisfy all constraints so far, and returns true if it has added one that
/// they break.
pub type Refine<'a> = &'a dyn Fn(&mut Solver) -> bool;

impl Solver {
    pub fn new(max_work: usize) -> Self {
        let mut simplex = Simplex::default();
        simplex.max_work = max_work;
        Self {
            simplex,
            constraints: Vec::new(),
            defined: FxHashMap::default(),
            whole: Vec::new(),
            tries: 0,
            max_tries: USUAL_TRIES,
            mentions: FxHashMap::default(),
            unchecked: BTreeSet::new(),
            conflicts: 0,
            conflicts_before_question: 0,
            focus: 0,
            is_contradictory: false,
            has_given_up: false,
        }
    }

    pub fn work(&self) -> usize {
        self.simplex.work
    }

    /// A new whole number, from 0 up.
    pub fn natural(&mut self) -> Variable {
        let variable = self.simplex.add_variable();
        self.whole.push(variable);
        let bound = self.at_least(Sum::of([variable]), 0);
        self.require(bound);
        variable
    }

    /// The variable that equals these terms.
    fn variable_for(&mut self, terms: Vec<(Variable, i64)>) -> Variable {
        match (&terms[..], self.defined.get(&terms)) {
            (&[(variable, 1)], _) | (_, Some(&variable)) => variable,
            _ => {
                let defined = self.simplex.define(&terms);
                self.has_given_up |= defined.is_err();
                *self.defined.entry(terms).or_insert(defined.unwrap_or(0))
            }
        }
    }

    /// The same sum, written with one variable.
    pub fn name(&mut self, sum: Sum) -> Sum {
        let constant = sum.constant;
        Sum::of([self.variable_for(sum.merged_terms())]) + constant
    }

    pub fn at_least(&mut self, sum: Sum, least: i64) -> Bound {
        Bound {
            value: least - sum.constant,
            variable: self.variable_for(sum.merged_terms()),
            is_upper: false,
        }
    }

    pub fn at_most(&mut self, sum: Sum, most: i64) -> Bound {
        Bound {
            is_upper: true,
            ..self.at_least(sum, most)
        }
    }

    pub fn some(&mut self, sum: Sum) -> Bound {
        self.at_least(sum, 1)
    }

    pub fn none(&mut self, sum: Sum) -> Bound {
        self.at_most(sum, 0)
    }

    /// From now on, the bound holds. This must not be called during a question.
    pub fn require(&mut self, bound: Bound) {
        match self.simplex.set(bound, 0) {
            Ok(()) => {}
            Err(Failure::Conflict(_)) => self.is_contradictory = true,
            Err(Failure::GaveUp) => self.has_given_up = true,
        }
    }

    /// From now on, one of the cases holds.
    pub fn require_any(&mut self, cases: Vec<Case>) {
        let index = self.constraints.len();
        for bound in cases.iter().flatten() {
            self.mentions.entry(bound.variable).or_default().push(index);
        }
        self.unchecked.insert(index);
        self.constraints.push(Constraint {
            cases,
            position: self.focus,
            blamed_at: 0,
        });
    }

    /// From now on, if `count` is not 0, one of the cases holds.
    pub fn require_if(&mut self, count: Sum, mut cases: Vec<Case>) {
        let (some, none) = (self.some(count.clone()), self.none(count));
        cases.iter_mut().for_each(|case| case.push(some));
        cases.insert(0, vec![none]);
        self.require_any(cases);
    }

    /// Whether the variable is above 0 in the values that [`Refine`] is looking at.
    pub fn is_positive(&self, variable: Variable) -> bool {
        *self.simplex.value(variable).numer() > 0
    }

    pub fn charge(&mut self, work: usize) {
        self.simplex.work += work;
    }

    /// False only if the case cannot hold together with the constraints.
    pub fn may_hold(&mut self, case: &[Bound], refine: Refine) -> bool {
        (self.tries, self.conflicts_before_question) = (0, self.conflicts);
        self.has_given_up || (!self.is_contradictory && self.try_case(case, 1, refine).is_none())
    }

    /// Whether the last question ran out of tries.
    pub fn was_cut_short(&self) -> bool {
        self.tries > self.max_tries
    }

    /// Gives the levels to blame, if the case cannot hold.
    fn try_case(
        &mut self,
        case: &[Bound],
        level: Level,
        refine: Refine,
    ) -> Option<BTreeSet<Level>> {
        let mark = self.simplex.mark();
        let set = case.iter().try_for_each(|&it| self.simplex.set(it, level));
        let blamed = match set.and_then(|()| self.simplex.check()) {
            Ok(()) => self.branch(level + 1, refine),
            Err(Failure::Conflict(levels)) => Some(levels),
            Err(Failure::GaveUp) => {
                self.has_given_up = true;
                None
            }
        };
        self.simplex.undo(mark);
        blamed
    }

    fn branch(&mut self, level: Level, refine: Refine) -> Option<BTreeSet<Level>> {
        self.tries += 1;
        if self.was_cut_short() || level > MAX_DEPTH {
            return None;
        }
        let broken = self
            .most_urgent()
            .or_else(|| (refine(self) && !self.has_given_up).then(|| self.constraints.len() - 1));
        let cases = match broken {
            Some(index) => self.constraints[index].cases.clone(),
            None => self.roundings()?,
        };
        let mut blamed = BTreeSet::new();
        for case in &cases {
            let mut levels = self.try_case(case, level, refine)?;
            if !levels.remove(&level) {
                return Some(levels);
            }
            blamed.append(&mut levels);
        }
        self.conflicts += 1;
        if let Some(index) = broken {
            self.constraints[index].blamed_at = self.conflicts;
        }
        Some(blamed)
    }

    /// A broken constraint: one with no case left, the one that was blamed last, or the nearest.
    fn most_urgent(&mut self) -> Option<usize> {
        for variable in self.simplex.moved.drain(..) {
            self.unchecked
                .extend(self.mentions.get(&variable).into_iter().flatten());
        }
        self.simplex.work += 10 * self.unchecked.len();
        let simplex = &self.simplex;
        let holds = |case: &Case| case.iter().all(|&it| simplex.satisfies(it));
        let is_open = |case: &&Case| case.iter().all(|&it| simplex.contradiction(it).is_none());
        let constraints = &self.constraints;
        self.unchecked
            .retain(|&index| !constraints[index].cases.iter().any(holds));
        let broken = self
            .unchecked
            .iter()
            .map(|&index| (index, &constraints[index]));
        let urgency = |(_, it): &(usize, &Constraint)| {
            (
                !it.cases.iter().any(|case| is_open(&case)),
                it.blamed_at.max(self.conflicts_before_question),
                std::cmp::Reverse(it.position.abs_diff(self.focus)),
            )
        };
        broken.max_by_key(urgency).map(|(index, _)| index)
    }

    /// The two ways to round a variable that should be whole and is not.
    fn roundings(&self) -> Option<Vec<Case>> {
        let is_fraction = |it: &&Variable| !self.simplex.value(**it).is_integer();
        let variable = *self.whole.iter().find(is_fraction)?;
        let below = self.simplex.value(variable).to_integer();
        let rounded = |(value, is_upper)| {
            vec![Bound {
                variable,
                is_upper,
                value,
            }]
        };
        Some([(below, true), (below + 1, false)].map(rounded).into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Random constraints on three numbers up to 4, against trying all their values.
    #[test]
    fn agrees_with_trying_every_value() {
        let mut answers = [0, 0];
        for seed in 0..2000 {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut solver = Solver::new(usize::MAX);
            let variables = [(); 3].map(|()| solver.natural());
            for variable in variables {
                let bound = solver.at_most(Sum::of([variable]), 4);
                solver.require(bound);
            }
            let mut allowed: Vec<[i64; 3]> =
                (0..125).map(|it| [it / 25, it / 5 % 5, it % 5]).collect();
            for _ in 0..5 {
                let rows =
                    [(); 2].map(|()| ([(); 3].map(|()| random.i64(-3..4)), random.i64(0..9)));
                let cases = rows.map(|(factors, least)| {
                    let terms = variables.into_iter().zip(factors).collect();
                    vec![solver.at_least(Sum { terms, constant: 0 }, least)]
                });
                let meets = |values: &[i64; 3], (factors, least): &([i64; 3], i64)| {
                    values.iter().zip(factors).map(|(a, b)| a * b).sum::<i64>() >= *least
                };
                let expected = allowed.iter().any(|it| meets(it, &rows[0]));
                assert_eq!(solver.may_hold(&cases[0], &|_| false), expected, "{seed}");
                answers[usize::from(expected)] += 1;
                allowed.retain(|values| rows.iter().any(|row| meets(values, row)));
                solver.require_any(cases.into());
            }
        }
        assert!(answers.iter().all(|&count| count > 1000), "{answers:?}");
    }
}
