//! What can go wrong in a run, and how well a run ends.

use smallvec::SmallVec;

use crate::check::format::program::{LinkId, Program, SiteId};
use crate::check::format::report::{Doubt, FindingKind};
use crate::check::state::global::{Flags, GlobalState};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Fault {
    /// The monitor may refuse the operation at this site, so it must be checked at run time.
    Doubt(Option<SiteId>, LinkId, Doubt),
    /// A run surely goes wrong, at these sites.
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

/// How well a run ends, from worst to best.
///
/// The best outcome of all runs decides the verdict. Findings are certain if no run is clean, and
/// the program is rejected if every run is rejecting.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum RunOutcome {
    #[default]
    Rejecting,
    /// The run has faults, but none that rejects the program.
    Excused,
    /// Its only fault is a leak.
    Leaking,
    Clean,
}

impl RunOutcome {
    pub fn excused_if(excused: bool) -> Self {
        if excused {
            Self::Excused
        } else {
            Self::Rejecting
        }
    }

    /// This outcome, made worse by any nil put on the way to `global`.
    pub fn after(self, global: &GlobalState, program: &Program) -> Self {
        // A session that goes on after a nil put has caught its exception.
        let caught = program.session && !global.flags.contains(Flags::ABORTING);
        if global.flags.contains(Flags::NIL_PUT_OUTSIDE_DYNAMIC) && !caught {
            Self::Rejecting
        } else if global.flags.contains(Flags::NIL_PUT) {
            self.min(Self::Excused)
        } else {
            self
        }
    }
}
