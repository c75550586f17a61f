//! Protocols, and the automaton of each, which is built one transition at a time.
//!
//! A protocol is a term, much like a regular expression over actions. Its state after an action is
//! a term too, called the derivative. For example, the derivative of `(ask; answer)*` by `ask` is
//! `answer; (ask; answer)*`. Equal terms share one id, so a derivative is computed once and is then
//! a lookup. A protocol may have infinitely many states, so they are never built in advance.
//!
//! Each module uses only those above it:
//!
//! | Module | Holds |
//! |---|---|
//! | `action`, `limits`, `request` | Actions, size limits, and requests to the host |
//! | `term` | The syntax of terms |
//! | `store` | The table of terms, its caches, and eviction |
//! | `walk` | Recursion over terms within the limits |
//! | `causal` | Derivatives where actions may overtake each other |
//! | `derive` | Derivatives in strict order, and the questions that a monitor asks |
//! | `service` | The clocks, groups of runs and channels in the state of a service |
//! | `space` | Numbered states, for the checker and for lint |
//! | `format` | Reading protocols from JSON and from postfix code |

mod action;
pub(crate) mod causal;
pub(crate) mod derive;
mod format;
pub mod limits;
mod request;
pub(crate) mod service;
mod space;
mod store;
mod term;
mod walk;

pub use action::{Action, Expected, Kind, Label, Move, RoleId, SortId};
pub(crate) use format::decode;
pub use request::{Halt, Lazy, Request, Wanted};
pub use space::parts::Leftover;
pub use space::rounds::Rounds;
pub use space::{SetId, StateId, StateSpace};
pub(crate) use store::{Mode, Store};
pub use store::{Protocol, Released};
pub(crate) use term::backlog::{Need, Queue, Round, Transfer};
pub(crate) use term::binding::{FRESH, KEY};
pub(crate) use term::hole::is_hole;
pub use term::service::Features;
pub(crate) use term::service::{Change, Form, Hold};
pub(crate) use term::{Edge, Flags, Guard, Node, Term};
pub(crate) use walk::rewrite::{assign_slot, fill_hole, unfold_hole};
