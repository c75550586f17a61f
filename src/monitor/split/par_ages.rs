//! Keeps the order in which the parts of a `par` enqueued, for the rule in `replicas::seniority`.

use super::par::{SplitPar, parts_on};
use crate::protocol::causal::replicas::seniority::{self, Waiting};
use crate::protocol::{Action, Flags, Kind, Lazy, Store, Term};

/// The time of the parts that a `par` starts with, which is before any enqueue that it sees.
pub const AT_START: Option<u64> = Some(0);

/// The parts that read payloads, oldest first. Each has its rank by age, its state, and the order
/// among its own parts.
#[derive(Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct EnqueueOrder(Vec<(Option<usize>, Term, EnqueueOrder)>);

impl SplitPar {
    /// The time of the step being committed, if it is an enqueue.
    pub(super) fn enqueue_time(&mut self) -> Option<u64> {
        self.clock += 1;
        (self.gathered == Some(Kind::Send)).then_some(self.clock)
    }

    /// The parts that must leave this dequeue to an older one, sorted.
    pub(super) fn juniors(&self, store: &mut Store, take: Action) -> Lazy<Vec<u32>> {
        let waiting = |&index: &u32| {
            let part = &self.parts[index as usize];
            let (term, since) = (part.state.plain()?, part.enqueued?);
            Some(Waiting { index, term, since })
        };
        let routed = parts_on(self.routes.get(&take.packed()));
        let parts = routed.iter().chain(&self.unrouted).filter_map(waiting);
        seniority::juniors(store, parts, take)
    }

    /// The order of the enqueues without their times, so that two monitors can be compared.
    pub fn enqueue_order(&self, store: &mut Store) -> EnqueueOrder {
        let mut readers = Vec::new();
        for part in &self.parts {
            let term = part.state.to_term(store);
            if store.has(term, Flags::READS_SLOT) {
                readers.push((part.enqueued, term, part.state.enqueue_order(store)));
            }
        }
        readers.sort_unstable();
        let times: Vec<_> = readers.iter().filter_map(|it| it.0).collect();
        let rank = |time| times.partition_point(|&other| other < time);
        let ranked = |(time, term, inner): (Option<u64>, _, _)| (time.map(rank), term, inner);
        EnqueueOrder(readers.into_iter().map(ranked).collect())
    }
}
