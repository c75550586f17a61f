//! What one attempt learns on the side, apart from the processes' automata.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::callers::Callers;
use super::entry::{ItemUses, Role};
use super::lost_code::OutsideCall;
use super::state::Site;
use super::vars::add_functions;
use super::{IndexMap, IndexSet};
use crate::check::format::program::{ChannelId, ProtocolId};
use crate::evaluate::code::{At, Mark, Name, Operation, Register};
use crate::evaluate::host::{Class, Datum};
use crate::evaluate::library::VarRoot;
use crate::evaluate::value::{GroupId, Traits, Value};

bitflags::bitflags! {
    #[derive(Clone, Copy, Default)]
    pub struct Flags: u32 {
        /// Something known was forgotten.
        const WIDENED = 1;
        /// A limit was met that the usual attempt has more of than the quick one.
        const CUT_SHORT = 1 << 1;
        /// The body makes an atom that could be followed.
        const ATOMS = 1 << 2;
        /// Code may run that was not followed.
        const UNKNOWN_CODE = 1 << 3;
        const TIMEOUTS_CARRY = 1 << 4;
        const SHARED_BUFFERS = 1 << 5;
        /// A channel may have been lost in an atom, a volatile or a var.
        const CHANNELS_IN_ATOMS = 1 << 6;
        /// A call inside a `try` was assumed to throw.
        const ASSUMED_THROWS = 1 << 7;
        /// A loaded function that only computes on data was not followed.
        const SKIPPED_CODE = 1 << 8;
        /// A lock cannot be followed: its object may be any other, or a go block parks under it.
        const UNKNOWN_LOCK = 1 << 9;
        /// The attempt was stopped, since the body looks too large for a search.
        const LARGE = 1 << 10;
        /// A counted loop taps a mult, subscribes to a pub or adds to a mix.
        const MANY_TAPS = 1 << 11;
        /// A loop was counted that could have been unrolled.
        const SHORT_LOOP_COUNTED = 1 << 12;
        /// An alts chooses between a channel from outside and another port.
        const OUTSIDE_CHOICE = 1 << 13;
        /// The body gives channels to its caller, who was taken not to use them.
        const UNUSED_RESULT = 1 << 14;
        /// The body changes a multimethod, a hierarchy or a protocol, as `defmethod` does.
        const CHANGES_DISPATCH = 1 << 15;
        /// Something was forgotten that only a hasty attempt forgets.
        const HASTY = 1 << 16;
        /// The body may cancel a future, a thread or a task.
        const CANCELS = 1 << 17;
        /// The body may change a collection in place.
        const MUTATES = 1 << 18;
        /// A session's value holds channels.
        const GIVES_CHANNELS = 1 << 19;
        /// A process other than the body may wait in code that is not followed.
        const CHILD_WAITS_UNSEEN = 1 << 20;
        /// The body may look a var up by its name, as `resolve` does.
        const FINDS_VARS = 1 << 21;
        /// A call of something unknown may reach code that the body has lost, and that may wait.
        const CALLS_LOST_CODE = 1 << 22;
        /// The body may set a var that is not known.
        const SETS_ANY_VAR = 1 << 23;
        /// A lazy seq was computed at once, though a walk of the real one may throw.
        const LAZY_THROWS = 1 << 24;
        /// A process other than the body runs unknown code, such as a lazy seq from outside.
        const CHILD_CALLS_OUTSIDE = 1 << 25;
        /// A lazy seq was not computed at once, because it may throw.
        const KEPT_THROWING_SEQ = 1 << 26;
    }
}

/// What can escape.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Thing {
    Channel(ChannelId),
    Protocol(ProtocolId),
}

/// Why a value went out of sight. Reports give these as keywords.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Why {
    Interop,
    Lazy,
    LostInData,
    Outsider,
    Returned,
    Transducer,
    UnknownBuffer,
    UnknownChannel,
    UnknownCode,
    UnknownLink,
    UnknownRole,
    Unmodelled,
    Widened,
}

/// What a process may wait for unseen.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Assumption {
    /// Clojure code that was not followed.
    UnfollowedCode,
    /// A channel that the body did not make.
    OutsideChannel,
    /// A promise, future, latch or lock that is not followed.
    OutsideWait,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Escape {
    pub site: Site,
    pub things: BTreeSet<Thing>,
    pub why: Why,
}

/// A place at which the distinct values are counted.
#[derive(PartialEq, Eq, Hash)]
pub(super) enum Place {
    Crossing(At, Option<At>),
    Arguments(u32),
}

#[derive(Default)]
pub struct Notes {
    pub flags: Flags,
    pub vars: IndexMap<Rc<Name>, VarRoot>,
    /// The vars that the code which was seen may change.
    pub assigned: FxHashSet<Rc<Name>>,
    pub escapes: IndexSet<Escape>,
    pub assumptions: IndexSet<(Site, Assumption)>,
    /// The code that outsiders may run, with the mark that it was under.
    pub lost_code: IndexSet<(GroupId, Option<Mark>)>,
    /// The functions that went into unknown data or code, from which the body may get them back.
    pub(super) blurred: IndexSet<Value>,
    /// The vars that the code has as objects, which may go into unknown data too.
    pub(super) named_vars: IndexSet<Rc<Name>>,
    /// The names of the methods that a `reify` has.
    pub(super) reified: FxHashSet<String>,
    pub(super) outside_calls: IndexSet<OutsideCall>,
    /// The operations on channels that are not known.
    pub loose_sites: IndexSet<(Site, Operation)>,
    /// The calls that may have made a channel without being followed.
    pub loose_calls: FxHashSet<At>,
    /// Where a process may wait while it holds a lock.
    pub locked: IndexSet<Site>,
    /// The arguments of an entry point that this attempt has shown to be a channel or a count.
    pub roles: BTreeMap<u32, Role>,
    pub item_uses: BTreeMap<u32, ItemUses>,
    /// Where the channels were made that an entry point gives back.
    pub given_back: FxHashSet<Site>,
    /// The operations that a process may reach after it has slept.
    pub paced: FxHashSet<Site>,
    /// Where a process may end by throwing.
    pub throws: IndexSet<(Site, Class)>,
    /// The channels that `a/link` has linked.
    pub linked: FxHashSet<ChannelId>,
    /// The plain `defn`s that were followed.
    pub followed: IndexSet<Datum>,
    /// The longest collection with which each loop variable started, by its arity and register.
    pub(super) lengths: FxHashMap<(u32, Register), usize>,
    /// Every frame that was ever folded, by the arity, the callers below it and the result channel.
    pub(super) folded: FxHashMap<(u32, Callers, Value), Callers>,
    /// The greatest known number of turns of a counted loop that starts processes.
    pub largest_pool: i64,
    /// How often a start of a process has been evaluated at each place.
    pub(super) spawns: FxHashMap<Site, usize>,
    variety: FxHashMap<Place, FxHashSet<Value>>,
}

impl Notes {
    /// Notes that a value passed a place. True once more than `limit` other values have.
    pub(super) fn is_varied(&mut self, place: Place, value: &Value, limit: usize) -> bool {
        let seen = self.variety.entry(place).or_default();
        if seen.len() < limit {
            seen.insert(value.clone());
        }
        !seen.contains(value)
    }

    /// Notes that any buffer object in the value may come to serve more than one channel.
    pub(super) fn share_buffers(&mut self, value: &Value) {
        if value.has(Traits::BUFFER) {
            self.flags |= Flags::SHARED_BUFFERS;
        }
    }

    /// Notes that the values went out of sight, and gives what escapes with them.
    pub(super) fn lose(&mut self, values: &[Value], site: Site, mut why: Why) -> BTreeSet<Thing> {
        let mut things = BTreeSet::new();
        for value in values {
            self.share_buffers(value);
            if matches!(why, Why::LostInData | Why::UnknownCode | Why::Widened) {
                add_functions(&mut self.blurred, value);
            }
            value.visit(Traits::TRACKED, &mut |part| match part {
                Value::Channel(channel) if channel.is_own() => {
                    _ = things.insert(Thing::Channel(channel.id))
                }
                Value::Channel(_) if part.has(Traits::TIMEOUT) => {
                    self.flags |= Flags::TIMEOUTS_CARRY
                }
                Value::Session(protocol) => _ = things.insert(Thing::Protocol(*protocol)),
                Value::Closure(closure) => _ = self.lost_code.insert((closure.group, site.mark)),
                Value::Lazy(_) => {
                    self.flags |= Flags::UNKNOWN_CODE;
                    why = Why::Lazy;
                }
                _ => {}
            });
        }
        if !things.is_empty() {
            self.escapes.insert(Escape {
                site,
                things: things.clone(),
                why,
            });
        }
        things
    }
}
