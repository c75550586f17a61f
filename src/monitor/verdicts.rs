//! What the host knows in advance about a payload, which spares the monitor from asking.

use crate::protocol::{Guard, SortId, Term};

/// What the host knows in advance about a payload, as one bit for each sort id below 64.
#[derive(Clone, Copy, Debug, Default)]
pub struct Verdicts {
    pub known: u64,
    pub matching: u64,
}

impl Verdicts {
    #[inline]
    pub(super) fn on(self, sort: SortId) -> Option<bool> {
        let bit = 1u64.checked_shl(sort.0)?;
        (self.known & bit != 0).then_some(self.matching & bit != 0)
    }

    #[inline]
    pub(super) fn on_guard(self, guard: Guard) -> Option<bool> {
        match guard.sort {
            None => Some(true),
            Some(sort) if guard.env == Term::NONE => self.on(sort),
            Some(_) => None,
        }
    }
}
