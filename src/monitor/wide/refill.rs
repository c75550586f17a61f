//! Starting a `par` in the places of a finished one, so that a loop builds its routes once.

use super::seniority::AT_START;
use super::{Wide, parts_of};
use crate::monitor::holdings::Holder;
use crate::protocol::{Flags, Store, Term};

/// With more parts than this that have no home, it is a different `par`. The part that takes the
/// first action of a round has none.
const MAX_STRANGERS: usize = 2;

impl Wide {
    /// False, with nothing held, if the places do not suit.
    pub(super) fn refill(&mut self, holder: &mut Holder<'_>, par: Term, level: usize) -> bool {
        if (self.epoch, self.level) != (holder.store.epoch, level) {
            return false;
        }
        let mut placed = vec![None; self.parts.len()];
        let mut strangers = Vec::new();
        for term in parts_of(holder.store, par) {
            match self.homes.get(&term) {
                Some(&(index, routing)) if placed[index as usize].is_none() => {
                    placed[index as usize] = Some((term, routing));
                }
                _ if strangers.len() == MAX_STRANGERS => return false,
                _ => strangers.push(term),
            }
        }
        self.vacant.clear();
        for (index, place) in (0..).zip(placed) {
            let Some((term, routing)) = place else {
                self.vacant.push(index);
                continue;
            };
            let part = &mut self.parts[index as usize];
            part.run.restart(holder, term, level + 1);
            (part.routing, part.enqueued) = (routing, AT_START);
            if part.run.plain().is_some() {
                self.unsettle(index);
            } else {
                self.changed(index);
            }
        }
        for term in strangers {
            self.offer_place(holder.store, term);
            self.add(holder, term, AT_START);
        }
        true
    }

    /// Has the next part added go where its actions lead already, if that place is vacant.
    fn offer_place(&mut self, store: &mut Store, term: Term) {
        if self.vacant.len() < 2 || store.has(term, Flags::OPAQUE) {
            return;
        }
        let Ok(Some(actions)) = store.routes(term) else {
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
