//! Finds rational values for variables that have bounds, and some of which are sums of others.
//!
//! This is the simplex method in the form that SMT solvers use (Dutertre and de Moura, 2006).
//! Bounds can be added and taken back, and each check starts from the values of the last.

use std::collections::BTreeSet;

use num_rational::Rational64 as Ratio;
use num_traits::{CheckedAdd, CheckedDiv, CheckedMul, Signed, Zero};

pub type Variable = u32;

/// The number of the decision that set a bound. Level 0 holds for good.
pub type Level = u32;

/// After this many pivots, a check picks variables by Bland's rule, which is slow but must end.
const GREEDY_PIVOTS: usize = 500;

#[derive(Clone, Copy, Debug)]
pub struct Bound {
    pub variable: Variable,
    pub is_upper: bool,
    pub value: i64,
}

/// Why there are no values.
pub enum Failure {
    /// The bounds of these levels contradict each other.
    Conflict(BTreeSet<Level>),
    /// The work ran out, or a number outgrew 64 bits. Nothing is known.
    GaveUp,
}

#[derive(Default)]
struct Column {
    value: Ratio,
    /// The lower bound and the upper.
    bounds: [Option<(i64, Level)>; 2],
    /// The row that defines it, if it is *basic*.
    row: Option<usize>,
    /// The rows that mention it.
    uses: Vec<usize>,
}

/// A basic variable as a sum of others, which are sorted and not basic.
struct Row {
    basic: Variable,
    terms: Vec<(Variable, Ratio)>,
}

#[derive(Default)]
pub struct Simplex {
    columns: Vec<Column>,
    rows: Vec<Row>,
    /// The basic variables that may lie outside their bounds.
    unchecked: BTreeSet<Variable>,
    /// Each bound that was set, with the one that it replaced.
    trail: Vec<(Bound, Option<(i64, Level)>)>,
    /// The variables whose values have changed, until the solver collects them.
    pub moved: Vec<Variable>,
    pub work: usize,
    pub max_work: usize,
}

/// `sum + a * b`. Nearly all numbers are whole, and then no fraction has to be reduced.
#[inline(always)]
fn add_product(sum: Ratio, a: Ratio, b: Ratio) -> Result<Ratio, Failure> {
    let result = if sum.is_integer() && a.is_integer() && b.is_integer() {
        let product = i64::checked_mul(*a.numer(), *b.numer());
        product.and_then(|it| i64::checked_add(it, *sum.numer()).map(Ratio::from))
    } else {
        add_product_of_fractions(sum, a, b)
    };
    // The least number is left out so that any other can be negated.
    result
        .filter(|it| *it.numer() != i64::MIN)
        .ok_or(Failure::GaveUp)
}

#[cold]
fn add_product_of_fractions(sum: Ratio, a: Ratio, b: Ratio) -> Option<Ratio> {
    a.checked_mul(&b)?.checked_add(&sum)
}

fn divide(a: Ratio, b: Ratio) -> Result<Ratio, Failure> {
    a.checked_div(&b).ok_or(Failure::GaveUp)
}

impl Bound {
    fn allows(self, value: Ratio) -> bool {
        let scaled = i128::from(self.value) * i128::from(*value.denom());
        let numerator = i128::from(*value.numer());
        (self.is_upper && numerator <= scaled) || (!self.is_upper && numerator >= scaled)
    }
}

impl Row {
    fn position(&self, variable: Variable) -> Result<usize, usize> {
        self.terms.binary_search_by_key(&variable, |it| it.0)
    }

    fn factor(&self, variable: Variable) -> Ratio {
        self.position(variable)
            .map_or(Ratio::zero(), |at| self.terms[at].1)
    }
}

impl Simplex {
    pub fn add_variable(&mut self) -> Variable {
        self.columns.push(Column::default());
        self.columns.len() as Variable - 1
    }

    /// A new variable that always equals the sum of these terms.
    pub fn define(&mut self, terms: &[(Variable, i64)]) -> Result<Variable, Failure> {
        let (basic, row) = (self.add_variable(), self.rows.len());
        self.rows.push(Row {
            basic,
            terms: Vec::new(),
        });
        let mut value = Ratio::zero();
        for &(variable, factor) in terms {
            let column = &self.columns[variable as usize];
            value = add_product(value, factor.into(), column.value)?;
            let definition = match column.row {
                Some(own) => self.rows[own].terms.clone(),
                None => vec![(variable, 1.into())],
            };
            self.add_to_row(row, factor.into(), &definition)?;
        }
        let column = &mut self.columns[basic as usize];
        (column.value, column.row) = (value, Some(row));
        Ok(basic)
    }

    pub fn value(&self, variable: Variable) -> Ratio {
        self.columns[variable as usize].value
    }

    /// Whether the present values are within this bound.
    pub fn satisfies(&self, bound: Bound) -> bool {
        bound.allows(self.value(bound.variable))
    }

    /// The level of the opposite bound, if that rules this one out.
    pub fn contradiction(&self, bound: Bound) -> Option<Level> {
        let bounds = &self.columns[bound.variable as usize].bounds;
        let (value, level) = bounds[usize::from(!bound.is_upper)]?;
        (!bound.allows(value.into())).then_some(level)
    }

    pub fn set(&mut self, bound: Bound, level: Level) -> Result<(), Failure> {
        if let Some(other) = self.contradiction(bound) {
            return Err(Failure::Conflict([level, other].into()));
        }
        let column = &mut self.columns[bound.variable as usize];
        let own = &mut column.bounds[usize::from(bound.is_upper)];
        if own.is_some_and(|(value, _)| bound.allows(value.into())) {
            return Ok(());
        }
        self.trail.push((bound, own.replace((bound.value, level))));
        if column.row.is_some() {
            self.unchecked.insert(bound.variable);
        } else if !bound.allows(column.value) {
            let change = add_product(bound.value.into(), (-1).into(), column.value)?;
            self.shift(bound.variable, change)?;
        }
        Ok(())
    }

    pub fn mark(&self) -> usize {
        self.trail.len()
    }

    /// Takes back the bounds that were set since the mark.
    pub fn undo(&mut self, mark: usize) {
        for (bound, before) in self.trail.drain(mark..).rev() {
            self.columns[bound.variable as usize].bounds[usize::from(bound.is_upper)] = before;
        }
    }

    /// Moves the values until all are within their bounds.
    pub fn check(&mut self) -> Result<(), Failure> {
        let mut pivots = 0;
        while let Some(&basic) = self.unchecked.first() {
            if self.work > self.max_work {
                return Err(Failure::GaveUp);
            }
            if let Some((row, broken)) = self.columns[basic as usize].row.zip(self.broken(basic)) {
                let entering = self.entering(row, broken, pivots < GREEDY_PIVOTS)?;
                let gap = add_product(broken.0.value.into(), (-1).into(), self.value(basic))?;
                self.shift(entering, divide(gap, self.rows[row].factor(entering))?)?;
                self.pivot(row, entering)?;
                self.unchecked.insert(entering);
                pivots += 1;
            }
            self.unchecked.remove(&basic);
        }
        Ok(())
    }

    fn bound(&self, variable: Variable, is_upper: bool) -> Option<(Bound, Level)> {
        let (value, level) = self.columns[variable as usize].bounds[usize::from(is_upper)]?;
        let bound = Bound {
            variable,
            is_upper,
            value,
        };
        Some((bound, level))
    }

    fn broken(&self, variable: Variable) -> Option<(Bound, Level)> {
        let bounds = [false, true].map(|is_upper| self.bound(variable, is_upper));
        bounds
            .into_iter()
            .flatten()
            .find(|it| !self.satisfies(it.0))
    }

    /// A variable of the row that has room to move the basic one towards its broken bound.
    fn entering(
        &mut self,
        row: usize,
        (broken, level): (Bound, Level),
        is_greedy: bool,
    ) -> Result<Variable, Failure> {
        self.work += self.rows[row].terms.len();
        let stopped_by = |&(variable, factor): &(Variable, Ratio)| {
            let must_rise = factor.is_positive() != broken.is_upper;
            let (bound, level) = self.bound(variable, must_rise)?;
            (self.value(variable) == bound.value.into()).then_some(level)
        };
        let terms = &self.rows[row].terms;
        let free = terms.iter().filter(|it| stopped_by(it).is_none());
        // A variable that few rows mention keeps the rows short.
        let cost = |it: &Variable| usize::from(is_greedy) * self.columns[*it as usize].uses.len();
        free.map(|it| it.0).min_by_key(cost).ok_or_else(|| {
            Failure::Conflict(terms.iter().filter_map(stopped_by).chain([level]).collect())
        })
    }

    /// Changes a variable that is not basic, and with it those that are defined by it.
    fn shift(&mut self, variable: Variable, change: Ratio) -> Result<(), Failure> {
        let at = variable as usize;
        self.columns[at].value = add_product(self.columns[at].value, 1.into(), change)?;
        self.moved.push(variable);
        for index in 0..self.columns[at].uses.len() {
            let row = &self.rows[self.columns[at].uses[index]];
            let value = &mut self.columns[row.basic as usize].value;
            *value = add_product(*value, row.factor(variable), change)?;
            self.unchecked.insert(row.basic);
            self.moved.push(row.basic);
            self.work += 8;
        }
        Ok(())
    }

    /// Makes `entering` the basic variable of the row, and takes it out of all other rows.
    fn pivot(&mut self, row: usize, entering: Variable) -> Result<(), Failure> {
        let (leaving, own) = (self.rows[row].basic, &mut self.rows[row]);
        let (_, factor) = own
            .terms
            .remove(own.position(entering).expect("it is in the row"));
        let at = own
            .position(leaving)
            .expect_err("a basic variable is in no row");
        own.terms.insert(at, (leaving, (-1).into()));
        let scale = divide((-1).into(), factor)?;
        for term in &mut own.terms {
            term.1 = add_product(Ratio::zero(), term.1, scale)?;
        }
        own.basic = entering;
        let definition = own.terms.clone();
        self.columns[leaving as usize].row = None;
        self.columns[leaving as usize].uses.push(row);
        self.columns[entering as usize].row = Some(row);
        for other in std::mem::take(&mut self.columns[entering as usize].uses) {
            if let Ok(at) = self.rows[other].position(entering) {
                let (_, factor) = self.rows[other].terms.remove(at);
                self.add_to_row(other, factor, &definition)?;
            }
        }
        Ok(())
    }

    fn add_to_row(
        &mut self,
        row: usize,
        scale: Ratio,
        added: &[(Variable, Ratio)],
    ) -> Result<(), Failure> {
        let old = std::mem::take(&mut self.rows[row].terms);
        let mut merged = Vec::with_capacity(old.len() + added.len());
        self.work += 4 + old.len() / 2 + 3 * added.len();
        let mut old = &old[..];
        for &(variable, factor) in added {
            let less = old.iter().take_while(|it| it.0 < variable).count();
            if less > 0 {
                merged.extend_from_slice(&old[..less]);
            }
            let before = old.get(less).filter(|it| it.0 == variable).map(|it| it.1);
            old = &old[less + usize::from(before.is_some())..];
            let after = add_product(before.unwrap_or(Ratio::ZERO), scale, factor)?;
            let uses = &mut self.columns[variable as usize].uses;
            if after.is_zero() {
                let position = uses.iter().rposition(|&other| other == row);
                position.map(|at| uses.remove(at));
            } else {
                uses.extend(before.is_none().then_some(row));
                merged.push((variable, after));
            }
        }
        merged.extend_from_slice(old);
        self.rows[row].terms = merged;
        Ok(())
    }
}
