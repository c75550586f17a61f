//! The last few plain steps of one monitor, kept so that a loop can repeat them without the lock
//! that all monitors of a protocol share. Its terms are pinned, so eviction cannot change them.

use smallvec::SmallVec;

use super::Verdicts;
use crate::protocol::{Action, Edge, SortId, Store, Term};

const MAX_STOPS: usize = 16;

#[derive(Clone, Copy)]
struct Way {
    action: Action,
    sort: Option<SortId>,
    to: u8,
}

struct Stop {
    term: Term,
    /// The two that were learnt last.
    ways: [Option<Way>; 2],
}

#[derive(Default)]
pub struct Circuit {
    stops: SmallVec<[Stop; MAX_STOPS]>,
    /// While there is one, this is the monitor's state, and its `Run` may lag behind.
    at: Option<u8>,
}

impl Circuit {
    /// Takes the step if it is a known one.
    #[inline]
    pub fn follow(&mut self, action: Action, verdicts: Verdicts) -> bool {
        let Some(at) = self.at else { return false };
        let passes = |way: &&Way| {
            way.action == action && way.sort.is_none_or(|sort| verdicts.on(sort) == Some(true))
        };
        let way = self.stops[at as usize].ways.iter().flatten().find(passes);
        way.map(|way| self.at = Some(way.to)).is_some()
    }

    pub fn term(&self) -> Option<Term> {
        self.at.map(|at| self.stops[at as usize].term)
    }

    /// Gives the state back, for the `Run` to go on from.
    pub fn leave(&mut self) -> Option<Term> {
        let term = self.term();
        self.at = None;
        term
    }

    /// Notes a step that was just taken, and that had no other way to go.
    pub fn learn(&mut self, store: &mut Store, from: Term, action: Action, edge: Edge) {
        if self.stops.len() + 2 > MAX_STOPS {
            self.release(store);
        }
        let (from, to) = (self.stop_at(store, from), self.stop_at(store, edge.to));
        let sort = edge.guard.sort;
        let ways = &mut self.stops[from as usize].ways;
        *ways = [Some(Way { action, sort, to }), ways[0]];
        self.at = Some(to);
    }

    fn stop_at(&mut self, store: &mut Store, term: Term) -> u8 {
        let known = self.stops.iter().position(|stop| stop.term == term);
        known.unwrap_or_else(|| {
            store.pin(term);
            let ways = [None; 2];
            self.stops.push(Stop { term, ways });
            self.stops.len() - 1
        }) as u8
    }

    pub fn release(&mut self, store: &mut Store) {
        self.at = None;
        self.stops.drain(..).for_each(|stop| store.unpin(stop.term));
    }
}
