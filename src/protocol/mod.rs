//! Protocols as hash-consed terms, whose automaton is built one derivative at a time.
//!
//! A protocol may have infinitely many states, so nothing here enumerates them. All monitors and
//! spaces of a protocol share one store behind one lock. They pin the terms they stand on, and
//! everything else may be evicted. The core never calls its host: when it lacks the body of a call
//! it halts with a [`Request`], and the same operation is tried again after the answer.

mod action;
mod binding;
mod branches;
mod build;
mod causal;
mod code;
mod collect;
mod commute;
mod derive;
mod json;
pub mod limits;
mod loops;
mod names;
mod pool;
mod product;
mod reach;
mod recursion;
mod resume;
mod space;
mod store;
mod successors;
mod term;
mod turns;
mod walk;

use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};
use serde::{Deserialize, Serialize};

pub use action::{Action, Expected, Kind, Label, Move, RoleId, SortId};
pub use collect::Released;
pub use space::{SetId, Space, StateId};
pub(crate) use store::{Mode, Store};
pub(crate) use term::{Edge, Flags, Guard, Node, Term};

use crate::{Error, Result};

/// Why an operation stopped short. It has changed nothing that its caller can see.
#[derive(Clone, Debug, PartialEq)]
pub enum Halt {
    /// The host must expand these calls, then ask again.
    Expand(Request),
    Failed(Error),
}

pub type Lazy<T> = std::result::Result<T, Halt>;

impl From<Error> for Halt {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Request {
    pub calls: Vec<Wanted>,
}

/// A call whose body is needed. JSON hosts know it by name and arguments, others by id.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Wanted {
    pub id: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub args: Option<serde_json::Value>,
    /// The host's notes on the actions so far, if the body depends on them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub history: Option<Vec<u32>>,
}

pub struct Protocol {
    store: Mutex<Store>,
}

impl Protocol {
    /// A protocol that allows nothing until [`Protocol::define_root`], for a host that has its own
    /// tables of sorts and calls.
    pub fn hosted() -> Arc<Self> {
        Self::around(Store::new())
    }

    fn around(store: Store) -> Arc<Self> {
        Arc::new(Self {
            store: Mutex::new(store),
        })
    }

    #[inline]
    pub(crate) fn lock(&self) -> MutexGuard<'_, Store> {
        self.store.lock()
    }

    /// The id of a role, which the protocol need not mention.
    pub fn role(&self, name: &str) -> Result<RoleId> {
        self.lock().names.role(name)
    }

    /// How many roles have an id. Ids count from 0.
    pub fn role_count(&self) -> usize {
        self.lock().names.role_count()
    }

    pub fn role_name(&self, role: RoleId) -> String {
        self.lock().names.role_name(role).to_owned()
    }

    /// One more than the highest sort id.
    pub fn sort_count(&self) -> usize {
        self.lock().names.sort_count()
    }

    pub fn sort_label(&self, sort: SortId) -> String {
        self.lock().names.sort_label(sort).to_owned()
    }

    /// The id of a label, which a protocol read from JSON or a graph need not mention.
    pub fn sort(&self, label: &str) -> Result<SortId> {
        self.lock().names.sort(label)
    }

    /// The sort with this label, in a protocol read from JSON or a graph.
    pub fn find_sort(&self, label: &str) -> Option<SortId> {
        self.lock().names.find_sort(label)
    }

    /// Labels a sort id that the host has chosen: the next unused one, or a released one. Ids
    /// below 64 may be used in any order, and are never released.
    pub fn name_sort(&self, sort: SortId, label: &str) -> Result<()> {
        self.lock().names.name_sort(sort, label)
    }

    pub fn describe(&self, step: Move) -> Expected {
        self.lock().names.describe(step)
    }

    /// A move as Aldebaran labels it, such as `‽(Long,a,b)`.
    pub fn label(&self, step: Move) -> String {
        self.describe(step).to_string()
    }

    /// Sets how many bytes the cache may grow by between evictions.
    pub fn set_cache_budget(&self, bytes: usize) {
        self.lock().set_budget(bytes);
    }

    /// Roughly how many bytes the terms and the cache take now.
    pub fn cache_bytes(&self) -> usize {
        self.lock().bytes
    }

    /// How many terms have been visited so far, in all steps.
    pub fn work(&self) -> usize {
        self.lock().work
    }
}
