//! A protocol's whole state machine, written out, and what can be done with one.
//!
//! Monitors never come here: they build states on demand. Everything in this module needs all of
//! them, so each way of making a [`Graph`] stops at a limit instead of giving a partial one.

pub mod aldebaran;
mod bisimulation;
mod builder;
mod graph;
pub mod host;
mod inclusion;
mod label;
mod subsets;
mod table;

pub use bisimulation::{bisimilar, minimise, twin};
pub use builder::{Bounds, Builder};
pub use graph::{Draft, Edge, Graph, Limits};
pub use inclusion::{Difference, difference};
pub use label::Label;
pub use subsets::{determinise, view};
pub(crate) use table::Table;
