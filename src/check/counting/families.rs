//! Finds the channel ids that stand for many channels, because a run may make them more than once.
//!
//! Such an id is a *family*, and each channel that is made under it is a *member*.

use fixedbitset::FixedBitSet;

use super::outline::{Move, Outline};
use crate::check::format::program::Tables;

pub fn families(tables: &Tables, outline: &Outline) -> FixedBitSet {
    let empty = FixedBitSet::with_capacity(tables.channels.len());
    // For each state, the channels that may still be made from there on.
    let mut made = vec![empty.clone(); tables.states.len()];
    let mut families = empty;
    let mut has_grown = true;
    while std::mem::take(&mut has_grown) {
        for (&state, steps) in outline.steps.iter().rev() {
            let mut own = made[state as usize].clone();
            for step in steps {
                let later = &made[step.to as usize];
                own.union_with(later);
                match step.kind {
                    Move::New(channel) => {
                        families
                            .extend(later.contains(channel as usize).then_some(channel as usize));
                        own.insert(channel as usize);
                    }
                    Move::Spawn(child) => {
                        families.extend(later.intersection(&made[child as usize]));
                        own.union_with(&made[child as usize]);
                    }
                    _ => {}
                }
            }
            has_grown |= own != made[state as usize];
            made[state as usize] = own;
        }
    }
    families
}
