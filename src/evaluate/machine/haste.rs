//! Widens a loop's data sooner than other attempts do.
//!
//! A loop's first turns have states of their own, since a count is still 0 or a vector has only one
//! item. Each such variable in each process multiplies the search, and a proof seldom needs them.

use super::notes::Flags;
use super::{Machine, Purpose};
use crate::evaluate::code::Register;
use crate::evaluate::value::{Unknown, Value};

/// An attempt that was hasty may have to be made again, so it gets only a few milliseconds.
const HASTY_STEPS: usize = 50_000;

impl Machine<'_> {
    pub(super) fn is_hasty(&self) -> bool {
        self.limits.is_hasty && self.run.purpose == Purpose::Process
    }

    fn forget_hastily(&mut self, value: &Value) -> Value {
        self.notes.flags |= Flags::HASTY;
        self.limit_steps(HASTY_STEPS);
        value.forgotten()
    }

    /// Forgets the numbers with which a loop's tallies start.
    pub(super) fn widen_tallies(
        &mut self,
        variables: &[Register],
        values: &mut [Value],
        tallies: &[Register],
    ) {
        for (variable, value) in variables.iter().zip(values) {
            if tallies.contains(variable) && value.is_number() {
                *value = self.forget_hastily(value);
            }
        }
    }

    /// If all that a loop has gathered so far is one keyword, keeps only its class.
    pub(super) fn forget_only_item(&mut self, gathered: Value) -> Value {
        match gathered.as_unknown() {
            Some(
                all @ Unknown {
                    item: Some(item), ..
                },
            ) if item.is_keyword() => Unknown {
                item: Some(self.forget_hastily(item)),
                ..all.clone()
            }
            .into(),
            _ => gathered,
        }
    }
}
