//! What the evaluator knows of Clojure's library, of Java interop and of a protocol's sorts.
//!
//! A function of clojure.core that calls nothing and touches no channel is *pure*. It is computed
//! where enough of its arguments is known, here for the commonest cases (`exact`) and else by the
//! host. Otherwise `vague` says what it can, and `table` gives a class. A function that calls back
//! or starts processes has a *model*, which is Clojure code that only the evaluator runs.

mod descriptions;
pub mod exact;
mod extended;
mod formulas;
mod hints;
mod interop;
mod models;
mod pure;
mod sorts;
mod table;
mod vague;
mod world;

pub use models::model_names;
pub use pure::Outcome;
pub use table::{WAITS, string_result};
pub use world::{Memo, VarRoot, World};
