//! A host that keeps bound payloads, which are numbers.

use std::collections::BTreeMap;

use entente::monitor::{Monitor, Step, Verdicts};
use entente::protocol::Kind;
use serde_json::{Value, json};

use crate::support::{action, plain};

/// The sorts "even" and "odd" mean that, and any other means equal to what it reads.
pub struct Host {
    pub monitor: Monitor,
    pub slots: BTreeMap<u32, u64>,
}

impl Host {
    pub fn new(protocol: &Value) -> Self {
        let (monitor, slots) = (Monitor::new(plain(protocol)), BTreeMap::new());
        Self { monitor, slots }
    }

    pub fn allows(&mut self, kind: Kind, from: &str, to: &str, payload: u64) -> bool {
        let action = action(self.monitor.protocol(), kind, from, to);
        let mut step = self.monitor.step(action, Verdicts::default()).unwrap();
        while let Step::NeedsSort(sort) = step {
            let matches = match self.monitor.protocol().sort_label(sort).as_str() {
                "even" => payload % 2 == 0,
                "odd" => payload % 2 == 1,
                _ => (self.monitor.reads().iter()).all(|it| self.slots[it] == payload),
            };
            step = self.monitor.answer(matches).unwrap();
        }
        if step == Step::Allowed {
            for slot in self.monitor.freed() {
                self.slots.remove(slot).unwrap();
            }
            if let Some(slot) = self.monitor.stored() {
                assert_eq!(self.slots.insert(slot, payload), None);
            }
        }
        step == Step::Allowed
    }

    /// The payloads that it keeps, sorted.
    pub fn payloads(&self) -> Vec<u64> {
        let mut payloads: Vec<u64> = self.slots.values().copied().collect();
        payloads.sort_unstable();
        payloads
    }
}

pub fn same(op: &str, from: &str, to: &str) -> Value {
    json!({"op": op, "from": from, "to": to, "sort": "same", "reads": ["x"]})
}

pub fn bind(message: Value, parts: &[Value]) -> Value {
    json!({"op": "bind", "name": "x", "action": message, "parts": parts})
}
