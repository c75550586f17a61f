//! The limits on a protocol's size, and the error for each.
//!
//! A protocol can be infinite or ambiguous enough to use up any amount of time or memory. Past a
//! limit the core refuses quickly, with an error that names the remedy.

use crate::Error;

pub const MAX_ROLES: usize = 1_000_000;
pub const MAX_SORTS: usize = 1 << 20;
/// How deeply forms may nest, counted through the calls that one step opens.
pub const MAX_DEPTH: usize = 10_000;
/// How deeply the calls that one step opens may nest.
pub const MAX_OPEN_CALLS: usize = 2_000;
/// How many bodies one step may ask of the host at once.
pub const MAX_WANTED: usize = 100_000;
/// How many terms one step may visit or build.
pub const MAX_WORK: usize = 20_000_000;
/// In how many ways the actions so far may fit the protocol.
pub const MAX_ALTERNATIVES: usize = 100_000;
/// How many calls are searched for actions that could overtake others under `causal`.
pub const MAX_LOOKAHEAD: usize = 1_000;
/// How large the store may still be after an eviction.
pub const MAX_LIVE_BYTES: usize = 1 << 30;
/// How many keys may have an open run, in one monitor.
pub const MAX_OPEN_KEYS: usize = 4_000_000;
/// By default, how much the store may grow between evictions.
pub const CACHE_BYTES: usize = 8 << 20;

pub(super) fn roles() -> Error {
    Error::limit(format!(
        "The protocol has more than {MAX_ROLES} roles. Let several processes play one role."
    ))
}

pub(super) fn sorts() -> Error {
    Error::limit(format!(
        "The protocol has more than {MAX_SORTS} sorts at once. Use one predicate for many values."
    ))
}

pub(super) fn depth() -> Error {
    Error::limit(format!(
        "The protocol is nested more than {MAX_DEPTH} deep. \
         Flatten it, or recur outside par and bind."
    ))
}

pub(super) fn expansion() -> Error {
    Error::limit(format!(
        "The protocol expands more than {MAX_OPEN_CALLS} nested calls, or {MAX_WANTED} in all, \
         with no action. Put an action before the recursion, or use an -every form."
    ))
}

pub(super) fn overtaking(calls: usize) -> Error {
    Error::limit(format!(
        "Under causal, the search for actions that may go ahead passed {calls} calls. \
         Bound the recursion, write it without a counter, or move idle roles out with par."
    ))
}

pub(super) fn work() -> Error {
    Error::limit(format!(
        "One step of the protocol takes more than {MAX_WORK} operations. \
         Make its choices differ in their first actions."
    ))
}

pub(crate) fn alternatives() -> Error {
    Error::limit(format!(
        "The actions so far fit the protocol in more than {MAX_ALTERNATIVES} ways. \
         Make its choices differ in their first actions, or use par for independent parts."
    ))
}

pub(crate) fn open_keys() -> Error {
    Error::limit(format!(
        "More than {MAX_OPEN_KEYS} keys are open. A run is forgotten only when nothing more can \
         happen in it, so end the body of per-key with a last message."
    ))
}

pub(super) fn memory() -> Error {
    Error::limit(format!(
        "The protocol's states in use take more than {MAX_LIVE_BYTES} bytes. \
         Recur in tail position, or bound the protocol."
    ))
}

pub(super) fn instances(limit: u32) -> Error {
    Error::limit(format!(
        "More than {limit} instances of a bind wait for the same action. Bound how many overlap."
    ))
}
