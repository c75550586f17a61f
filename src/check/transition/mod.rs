//! The steps from one global state to the next.
//!
//! [`commit`] lists the operations that can complete in a state. [`fire`] performs one of them,
//! which gives the next states and any [`fault`]s. [`end`] judges a state in which a run stops.

mod close;
pub mod commit;
pub mod end;
pub mod fault;
pub mod fire;
