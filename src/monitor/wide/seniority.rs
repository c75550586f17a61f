//! Which of several parts a dequeue belongs to, where they differ only in their bound payloads.
//!
//! It is the one that enqueued first. Keeping the others open too would take a state for each
//! subset of them. They have the same runs but for what their sorts read, so no order is lost.

use rustc_hash::FxHashMap;

use super::{Wide, parts_on};
use crate::protocol::{Action, Flags, Kind, Lazy, Node, Store, Term};

/// Older than any enqueue that a `Wide` has seen.
pub const AT_START: Option<u64> = Some(0);

/// The parts that hold payloads, oldest first, each with its rank by age and its own inner order.
#[derive(Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Seniority(Vec<(Option<usize>, Term, Seniority)>);

impl Wide {
    /// The order of the enqueues without their times, so that two monitors can be compared.
    pub fn seniority(&self, store: &mut Store) -> Seniority {
        let mut holders = Vec::new();
        for part in &self.parts {
            let term = part.run.fold(store);
            if store.has(term, Flags::HOLDS) {
                holders.push((part.enqueued, term, part.run.seniority(store)));
            }
        }
        holders.sort_unstable();
        let times: Vec<_> = holders.iter().filter_map(|it| it.0).collect();
        let rank = |time| times.partition_point(|&other| other < time);
        let ranked = holders.into_iter();
        Seniority(
            ranked
                .map(|(time, term, inner)| (time.map(rank), term, inner))
                .collect(),
        )
    }

    /// The time of the step being committed, if it is an enqueue.
    pub(super) fn enqueue_time(&mut self) -> Option<u64> {
        self.clock += 1;
        (self.gathered == Some(Kind::Send)).then_some(self.clock)
    }

    /// The parts that must leave this dequeue to an older one, sorted.
    pub(super) fn juniors(&self, store: &mut Store, take: Action) -> Lazy<Vec<u32>> {
        let (mut waiting, mut oldest) = (Vec::new(), FxHashMap::<Term, u64>::default());
        let routed = parts_on(self.routes.get(&take.packed()));
        for &index in routed.iter().chain(&self.unrouted) {
            let part = &self.parts[index as usize];
            let holds = part.run.plain().filter(|&it| store.has(it, Flags::HOLDS));
            let (Some(term), Some(time)) = (holds, part.enqueued) else {
                continue;
            };
            if matches!(*store.node(store.uncons(term).0), Node::Act(own, _) if own == take) {
                let shape = store.without_slots(term)?;
                let first = oldest.entry(shape).or_insert(time);
                *first = time.min(*first);
                waiting.push((index, shape, time));
            }
        }
        waiting.retain(|(_, shape, time)| oldest[shape] < *time);
        waiting.sort_unstable();
        Ok(waiting.into_iter().map(|(index, ..)| index).collect())
    }
}
