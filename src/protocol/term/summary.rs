//! Facts about a term that are worked out when it is built, so that reading them takes no walk.

use bitflags::bitflags;

bitflags! {
    /// A term has every flag that one of its children has, except for `SPLITS`.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Flags: u16 {
        /// The term has calls or wildcards, so its actions cannot be read off it.
        const OPAQUE = 1;
        /// A sort reads a variable that has no payload yet.
        const READS_UNBOUND = 1 << 1;
        /// A sort reads the payload of the action being taken.
        const READS_FRESH = 1 << 2;
        /// A sort reads a payload that the host keeps in a slot.
        const READS_SLOT = 1 << 3;
        const HAS_CAUSAL = 1 << 4;
        /// The term starts with a wide `Par` or a long `Causal`, which a monitor splits into parts.
        const SPLITS = 1 << 5;
        /// The term has a form of `term::service`.
        const SERVICE = 1 << 6;
        /// The time of a `within` has run out.
        const EXPIRED = 1 << 7;
        /// The term has a sort or a call that is a hole. See `term::hole`.
        const HOLES = 1 << 8;
        /// A group of replicas has many rounds, or has some that a monitor holds for it.
        const LONG_QUEUE = 1 << 9;
    }
}

/// What is known of a term without walking it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Summary {
    /// The lanes of the actions that the term may take or make wait. See `Action::lanes`.
    pub lanes: u64,
    pub flags: Flags,
    /// Whether the protocol may stop here. It is `None` while that depends on a call.
    pub may_stop: Option<bool>,
    /// For a `Cat`, how many parts follow its head, up to 255.
    pub length: u8,
}
