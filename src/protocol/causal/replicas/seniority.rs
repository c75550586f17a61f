//! Replicas that differ only in their bound payloads, and that a monitor holds as separate parts.
//!
//! When several of them wait for the same dequeue, it belongs to the one that enqueued first, as
//! it does in the channel. The parts have the same runs apart from what their sorts read, so no
//! order of actions is lost. Leaving the owner open would take a state for each subset of them.
//!
//! Example: two parts `bind x = put; take; reply(x)` have put 1 and then 2. After one `take`, the
//! reply must be 1.

use rustc_hash::FxHashMap;

use crate::protocol::action::Action;
use crate::protocol::request::Lazy;
use crate::protocol::store::Store;
use crate::protocol::term::{Flags, Node, Term};
use crate::protocol::walk::rewrite::without_slots;

/// A part whose last action was an enqueue.
pub struct Waiting {
    pub index: u32,
    pub term: Term,
    /// The time of the enqueue. Parts with equal times are equally entitled.
    pub since: u64,
}

/// The indices of the parts that must leave this dequeue to an older replica, sorted.
pub fn juniors(
    store: &mut Store,
    parts: impl Iterator<Item = Waiting>,
    take: Action,
) -> Lazy<Vec<u32>> {
    let (mut waiting, mut oldest) = (Vec::new(), FxHashMap::<Term, u64>::default());
    for Waiting { index, term, since } in parts {
        if store.has(term, Flags::READS_SLOT)
            && matches!(*store.node(store.uncons(term).0), Node::Act(own, _) if own == take)
        {
            let shape = without_slots(store, term)?;
            let first = oldest.entry(shape).or_insert(since);
            *first = since.min(*first);
            waiting.push((index, shape, since));
        }
    }
    waiting.retain(|(_, shape, since)| oldest[shape] < *since);
    waiting.sort_unstable();
    Ok(waiting.into_iter().map(|(index, ..)| index).collect())
}
