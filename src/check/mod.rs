//! The checker: explores processes × buffers × protocols, and says which commits may be refused,
//! which faults a run can meet, and which channels need a monitor.
//!
//! Process automata may be given lazily. The [`Checker`] then returns [`Requests`] for the edges
//! that it has reached, and goes on when the host gives [`Answers`].

mod checker;
mod close;
mod commit;
mod components;
mod content;
mod endings;
mod fault;
mod fire;
mod host;
mod interner;
mod learn;
mod model;
mod narrator;
mod plan;
pub mod program;
mod reduce;
pub mod report;
mod residual;
mod search;
mod silent;
mod store;
mod touch;
mod trace;
mod validate;
mod watch;
mod world;

pub use checker::{Checker, Reply, check};
pub use host::{
    Answers, EdgeAnswer, EdgeRequest, Expansion, Input, MatchAnswer, MatchRequest, Outcome,
    Requests, Signal, SlotAnswer, SlotRequest,
};
pub use program::Program;
pub use report::Report;
