//! Starts a `par` in the places of a finished one, so that a loop builds its routing table once.
//!
//! In `(a ∥ b ∥ …)*`, each round starts with nearly the same parts. A part that gets the place that
//! it had in an earlier round finds its routes already there.

use super::par::{SplitPar, parts_of};
use super::par_ages::AT_START;
use super::retainer::Retainer;
use crate::protocol::{Flags, Store, Term, derive};

/// With more parts than this that have no known place, it counts as a different `par`. There is
/// usually one: the part that took the first action of the round.
const MAX_NEWCOMERS: usize = 2;

impl SplitPar {
    /// Starts `par` in this finished one. If the places do not suit, it gives false and retains
    /// nothing.
    pub(super) fn refill(&mut self, retainer: &mut Retainer<'_>, par: Term, level: usize) -> bool {
        if (self.epoch, self.level) != (retainer.store.epoch, level) {
            return false;
        }
        let mut placed = vec![None; self.parts.len()];
        let mut newcomers = Vec::new();
        for term in parts_of(retainer.store, par) {
            match self.places.get(&term) {
                Some(&(index, routing)) if placed[index as usize].is_none() => {
                    placed[index as usize] = Some((term, routing));
                }
                _ if newcomers.len() == MAX_NEWCOMERS => return false,
                _ => newcomers.push(term),
            }
        }
        self.vacant.clear();
        for (index, place) in (0..).zip(placed) {
            let Some((term, routing)) = place else {
                self.vacant.push(index);
                continue;
            };
            let part = &mut self.parts[index as usize];
            part.state.restart(retainer, term, level + 1);
            (part.routing, part.enqueued) = (routing, AT_START);
            if part.state.plain().is_some() {
                self.doubt_stopping(index);
            } else {
                self.changed(index);
            }
        }
        for term in newcomers {
            self.offer_place(retainer.store, term);
            self.add(retainer, term, AT_START);
        }
        true
    }

    /// If the term's actions are already routed to a vacant place, makes that the next to be
    /// filled.
    fn offer_place(&mut self, store: &mut Store, term: Term) {
        if self.vacant.len() < 2 || store.has(term, Flags::OPAQUE) {
            return;
        }
        let Ok(Some(actions)) = derive::routes(store, term) else {
            return;
        };
        let routes = actions
            .iter()
            .filter_map(|it| self.routes.get(&it.packed()));
        let mut places = routes.flat_map(|route| &route.parts);
        let last = self.vacant.len() - 1;
        if let Some(at) = places.find_map(|place| self.vacant.iter().position(|it| it == place)) {
            self.vacant.swap(at, last);
        }
    }
}
