//! A protocol's whole state machine, which is also called a labelled transition system (LTS).
//!
//! Lint, pictures and comparisons need every state of a protocol at once, as a [`Graph`]. Monitors
//! do not use this module, since they build states on demand. A protocol can have endless states,
//! so building a graph fails at a limit. It never gives a partial graph.
//!
//! ```
//! use entente::lts::{Limits, aldebaran, minimise};
//!
//! // States 1 and 2 are both final, so they merge.
//! let graph = aldebaran::read("des (0,2,3)\n(0,\"C(a,b)\",1)\n(0,\"C(b,a)\",2)")?;
//! assert_eq!(minimise(&graph, Limits::DEFAULT)?.states(), 2);
//! # Ok::<(), entente::Error>(())
//! ```

pub mod aldebaran;
mod bisimulation;
mod builder;
mod graph;
mod grouped;
pub mod host;
mod inclusion;
mod label;
mod product;
mod subsets;

pub use bisimulation::{bisimilar, find_bisimilar_state, minimise};
pub use builder::{Bounds, Builder};
pub use graph::{Edge, Graph, GraphWriter, Limits};
pub(crate) use grouped::GroupedLists;
pub use inclusion::{Difference, difference};
pub use label::Label;
pub use subsets::{determinise, view};
