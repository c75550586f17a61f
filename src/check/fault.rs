//! What a search records against the program.

use smallvec::SmallVec;

use super::program::{LinkId, Program, SiteId};
use super::report::{Doubt, FindingKind};
use super::world::{Flags, World};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Fault {
    Doubt(Option<SiteId>, LinkId, Doubt),
    Finding(FindingKind, SmallVec<[SiteId; 2]>),
}

impl Fault {
    pub fn finding(kind: FindingKind, sites: impl IntoIterator<Item = SiteId>) -> Self {
        let mut sites: SmallVec<_> = sites.into_iter().collect();
        sites.sort_unstable();
        sites.dedup();
        Self::Finding(kind, sites)
    }
}

/// The best of the runs seen so far. It decides certainty and rejection.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fate {
    #[default]
    Rejecting,
    /// A run has faults, but none that rejects the program.
    Excused,
    Clean,
}

impl Fate {
    pub fn excused_if(excused: bool) -> Self {
        if excused {
            Self::Excused
        } else {
            Self::Rejecting
        }
    }

    /// The fate of a run that ends this way after the nil puts that led to `world`.
    pub fn after(self, world: &World, program: &Program) -> Self {
        // A session that goes on after a nil put has caught its exception.
        let caught = program.session && !world.flags.has(Flags::ABORTING);
        if world.flags.has(Flags::NIL_PUT_OUTSIDE_DYNAMIC) && !caught {
            Self::Rejecting
        } else if world.flags.has(Flags::NIL_PUT) {
            self.min(Self::Excused)
        } else {
            self
        }
    }
}
