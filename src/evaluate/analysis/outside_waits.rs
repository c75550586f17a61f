//! A promise, a latch or a lock that is handed to Java or to other unknown code, as in a callback
//! that delivers a result.
//!
//! Its model's channel escapes, but no channel of the program does. So the report lists the waits
//! that such code must end as assumptions, in place of the escape.

use super::attempts::Attempt;
use crate::evaluate::code::Operation;
use crate::evaluate::machine::{Branch, Effect, Escape, IndexSet, Site, Stop, Why};
use crate::evaluate::value::ChannelKind;

impl Attempt<'_> {
    /// The sites that may wait for unknown code, if such objects are all that escapes.
    pub(super) fn outside_waits(&self, escapes: &[(Escape, bool)]) -> Option<IndexSet<Site>> {
        let (channels, escaped) = (
            &self.automata.machine.channels,
            self.escaped_real_channels(),
        );
        let is_handed_over = |(escape, is_linked): &(Escape, bool)| {
            matches!(escape.why, Why::Interop | Why::UnknownCode) && !is_linked
        };
        let is_apart = escapes.iter().all(is_handed_over)
            && (escaped.iter()).all(|&id| channels[id as usize].kind == ChannelKind::Wait);
        let has_escaped = |branch: &Branch| {
            (branch.port.as_own_channel()).is_some_and(|it| escaped.contains(&it.id))
        };
        let wait = |stop: &Stop| match &stop.effect {
            Effect::Select {
                site: Some((site, Operation::Wait)),
                branches,
                ..
            } if branches.iter().any(has_escaped) => Some(*site),
            _ => None,
        };
        is_apart.then(|| {
            let mut sites: IndexSet<_> = self.stops().filter_map(wait).collect();
            // The callback itself may wait, on the thread that handed it over.
            if sites.is_empty() {
                sites.extend(escapes.iter().map(|(escape, _)| escape.site));
            }
            sites
        })
    }
}
