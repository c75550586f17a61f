//! The documents that pass between a host and the checker, as JSON.
//!
//! The host sends a [`program`], answers any [`requests`], and gets a [`report`]. `docs/json.md`
//! describes the program and the report for the authors of hosts.

pub mod program;
pub mod report;
pub mod requests;
pub(super) mod validate;
