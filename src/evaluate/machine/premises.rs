//! What one attempt takes for granted, and how much of the code it follows.

use std::collections::BTreeSet;
use std::rc::Rc;

use super::entry::Surroundings;
use crate::evaluate::code::Name;

/// Which loaded functions and methods are followed.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Following {
    None,
    /// Those that are given a channel or a function, or that may wait.
    #[default]
    ChannelUsers,
    All,
}

/// Which processes, apart from the body, may wait for an outsider before any of their effects. It
/// stands for a wait in unknown code, which even an `=` may run.
#[derive(Clone, Default, PartialEq)]
pub enum Stalling {
    #[default]
    None,
    /// The go blocks and threads that are written on these lines, and every other kind of process.
    Lines(Vec<u32>),
    All,
}

/// What one attempt takes for granted.
#[derive(Clone, Default, PartialEq)]
pub struct Premises {
    pub is_session: bool,
    pub following: Following,
    /// A var that holds no function is unknown.
    pub unknown_data: bool,
    /// An unknown value may be one of the program's channels.
    pub aliases: bool,
    /// Someone may put on a timeout.
    pub timeouts_carry: bool,
    /// A buffer object may serve two channels.
    pub shared_buffers: bool,
    /// A multimethod or a protocol may come to dispatch otherwise than it does now.
    pub changes_dispatch: bool,
    /// A future, a thread or a task may be interrupted while it waits.
    pub cancels: bool,
    /// A collection that is not known may change in place. A session always allows for that.
    pub mutates: bool,
    /// No call throws unless it surely does. This proves nothing, but shows what a finding needs.
    pub no_assumed_throws: bool,
    /// A timeout fires only when nothing else can happen. This too only shows what a finding needs.
    pub late_timeouts: bool,
    /// An alts never picks a channel from outside if it has another port. It has the same use.
    pub quiet_outsiders: bool,
    pub stalling: Stalling,
    /// Set if the body calls an entry point of a project.
    pub entry: Option<Surroundings>,
    /// The caller may use the channels in the body's value.
    pub result_escapes: bool,
    /// Long loops are counted, and the checker proves by counting.
    pub counts: bool,
    /// In such an attempt, a mult or a pub may have any number of taps, and a mix of inputs.
    pub many_taps: bool,
    /// `locking` is followed, on the objects that are known.
    pub follows_locks: bool,
    /// The changes to the vars in `assigned` are followed. Otherwise those vars are unknown.
    pub follows_vars: bool,
    /// The vars that may change while the body runs.
    pub assigned: BTreeSet<Rc<Name>>,
}
