//! A protocol as its users hold it: one store behind one lock, shared by all of its monitors.

use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};

use super::Store;
use super::evict::Released;
use crate::Result;
use crate::protocol::action::{Expected, Move, RoleId, SortId};
use crate::protocol::term::service::Features;

pub struct Protocol {
    store: Mutex<Store>,
}

impl Protocol {
    /// A protocol that allows nothing until [`Protocol::define_root`], for a host that has its own
    /// tables of sorts and calls.
    pub fn hosted() -> Arc<Self> {
        Self::around(Store::new())
    }

    pub(in crate::protocol) fn around(store: Store) -> Arc<Self> {
        Arc::new(Self {
            store: Mutex::new(store),
        })
    }

    #[inline]
    pub(crate) fn lock(&self) -> MutexGuard<'_, Store> {
        self.store.lock()
    }

    /// Says which forms of a service the protocol may use. This must come before its root.
    pub fn announce(&self, features: Features) {
        self.lock().features = features;
    }

    /// Whether only a [`crate::monitor::service::ServiceMonitor`] can follow this protocol.
    pub fn is_service(&self) -> bool {
        self.lock().is_service()
    }

    pub fn has_reply_channels(&self) -> bool {
        self.lock().features.contains(Features::VIA)
    }

    pub fn is_outline(&self) -> bool {
        self.lock().features.contains(Features::OUTLINE)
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

    /// Collects the ids that evictions have freed. The host must not call this between choosing the
    /// ids in a body and defining that body.
    pub fn take_released(&self) -> Released {
        let mut store = self.lock();
        Released {
            calls: store.unused_calls.drain().collect(),
            sorts: store.unused_sorts.drain().collect(),
        }
    }
}
