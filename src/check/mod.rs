//! The checker, which proves before a program runs that it keeps its protocols.
//!
//! A [`Program`] describes each process as a state machine over channel operations. The checker
//! explores the states that the processes, the channels and the protocols' monitors can reach
//! together. Its [`Report`] says which operations a monitor may refuse, which faults a run can
//! meet, and which channels still need a monitor at run time.
//!
//! ```
//! use entente::check::format::report::FindingKind;
//!
//! // The only process takes from a channel on which nothing is ever put.
//! let program = br#"{"version": 1, "main": 0, "channels": [{}], "states": [
//!     {"op": "select", "branches": [{"op": "take", "channel": 0, "to": 1}]},
//!     {"op": "end"}]}"#;
//! let report = entente::check::check(Vec::new(), entente::json::parse(program)?)?;
//! assert_eq!(report.findings[0].kind, FindingKind::Deadlock);
//! # Ok::<(), entente::Error>(())
//! ```
//!
//! A host may also give a program piece by piece. It then drives a [`Checker`], which asks for each
//! missing edge when a run first needs it.
//!
//! Each folder uses only those above it in this table. `docs/checker-internals.md` has more.
//!
//! | Folder | Holds |
//! |---|---|
//! | `support` | General tools that know nothing of programs |
//! | `arithmetic` | A solver for linear constraints on whole numbers |
//! | `format` | The documents that pass between the host and the checker |
//! | `state` | One global state: processes, channels and monitors |
//! | `model` | The program and its protocols, as far as they are known |
//! | `transition` | The steps from one global state to the next |
//! | `reduction` | The choice of steps that a search may leave out |
//! | `search` | The exploration, and the faults of endless runs |
//! | `counting` | Proofs for all sizes at once, with no search |
//! | `plan` | The choice of links that need a monitor at run time |
//! | `report` | The findings and their traces |

mod arithmetic;
mod checker;
mod counting;
pub mod format;
mod model;
mod plan;
mod reduction;
mod report;
mod search;
mod state;
mod support;
mod transition;

pub use checker::{Checker, Reply, check};
pub use format::program::Program;
pub use format::report::Report;
