//! A sum of variables, each times a whole number, plus a constant.

use std::ops::{Add, Sub};

use super::Variable;

#[derive(Clone, Default)]
pub struct Sum {
    pub terms: Vec<(Variable, i64)>,
    pub constant: i64,
}

impl Sum {
    pub fn of(variables: impl IntoIterator<Item = Variable>) -> Self {
        Self {
            terms: variables.into_iter().map(|it| (it, 1)).collect(),
            constant: 0,
        }
    }

    /// The terms in order, with each variable once.
    pub(super) fn merged_terms(mut self) -> Vec<(Variable, i64)> {
        self.terms.sort_unstable();
        self.terms.dedup_by(|later, earlier| {
            earlier.1 += if later.0 == earlier.0 { later.1 } else { 0 };
            later.0 == earlier.0
        });
        self.terms.retain(|&(_, factor)| factor != 0);
        self.terms
    }
}

impl From<i64> for Sum {
    fn from(constant: i64) -> Self {
        Self {
            terms: Vec::new(),
            constant,
        }
    }
}

impl<T: Into<Self>> Add<T> for Sum {
    type Output = Self;

    fn add(mut self, other: T) -> Self {
        let other = other.into();
        self.terms.extend(other.terms);
        self.constant += other.constant;
        self
    }
}

impl<T: Into<Self>> Sub<T> for Sum {
    type Output = Self;

    fn sub(mut self, other: T) -> Self {
        let other = other.into();
        let negated = other.terms.iter().map(|&(it, factor)| (it, -factor));
        self.terms.extend(negated);
        self.constant -= other.constant;
        self
    }
}

impl std::iter::Sum for Sum {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        parts.fold(Self::default(), Add::add)
    }
}
