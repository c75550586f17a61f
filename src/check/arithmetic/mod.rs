//! Decides whether linear constraints on whole numbers can hold together.
//!
//! A constraint is a choice between *cases*, and a case is a list of bounds on sums. For example,
//! "if x is at least 1, then y + z is 0" has the cases `x ≤ 0` and `x ≥ 1, y + z ≤ 0`. The
//! [`Solver`] tries cases until the [`simplex`] method finds values that satisfy all constraints,
//! or shows that there are none.
//!
//! All arithmetic is exact, since a rounding error here would be a false proof.

mod simplex;
mod solver;
mod sum;

pub use simplex::{Bound, Variable};
pub use solver::{Case, Solver};
pub use sum::Sum;
