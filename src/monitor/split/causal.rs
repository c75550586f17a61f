//! A long sequence under `causal`, held as a linked list of its parts.
//!
//! Such a sequence grows with the messages in flight, and an action may overtake any of them that
//! belong to other roles. So each part is also linked into one list for each of its lanes (a lane
//! stands for a role). An action follows only the lists of its own roles, and never visits the
//! messages between others.
//!
//! Example: with 1,000 messages from `a` waiting for `b`, a step of `c` visits none of them.

use smallvec::SmallVec;

use super::choice::{Choice, Choices, Path};
use super::retainer::Retainer;
use crate::protocol::{Action, Lazy, Mode, Store, Term, derive};

/// The item that stands before the first and after the last in every list.
const ENDS: u32 = 0;
/// The extra lane that holds every item, in the order of the sequence.
const ORDER: u32 = 64;

#[derive(Clone, Copy, Default)]
struct Link {
    previous: u32,
    next: u32,
}

#[derive(Clone)]
struct Item {
    term: Term,
    /// The lanes whose lists the item is in. They include those of its term.
    lanes: u64,
    /// One for each of `lanes`, then one for `ORDER`.
    links: SmallVec<[Link; 3]>,
}

#[derive(Clone)]
pub struct SplitCausal {
    items: Vec<Item>,
    vacant: Vec<u32>,
    /// The items that the last gather visited, each with what is left of it if it is overtaken.
    visited: Vec<(u32, Term)>,
}

fn each_lane(mut lanes: u64) -> impl Iterator<Item = u32> {
    let of_roles = std::iter::from_fn(move || {
        let lane = (lanes != 0).then(|| lanes.trailing_zeros())?;
        lanes &= lanes - 1;
        Some(lane)
    });
    of_roles.chain([ORDER])
}

impl Item {
    fn new(term: Term, lanes: u64) -> Self {
        let links = SmallVec::from_elem(Link::default(), lanes.count_ones() as usize + 1);
        Self { term, lanes, links }
    }

    #[inline]
    fn rank(&self, lane: u32) -> usize {
        let below = 1u64.checked_shl(lane).unwrap_or(0).wrapping_sub(1);
        (self.lanes & below).count_ones() as usize
    }
}

impl SplitCausal {
    pub fn new(retainer: &mut Retainer<'_>, body: Term) -> Self {
        let mut sequence = Self {
            items: vec![Item::new(Term::END, u64::MAX)],
            vacant: Vec::new(),
            visited: Vec::new(),
        };
        for part in retainer.store.sequence(body) {
            sequence.insert_before(retainer, ENDS, part);
        }
        sequence
    }

    pub fn is_empty(&self) -> bool {
        self.next(ENDS, ORDER) == ENDS
    }

    fn terms(&self) -> impl Iterator<Item = Term> {
        let after = |&item: &u32| Some(self.next(item, ORDER)).filter(|&next| next != ENDS);
        std::iter::successors(after(&ENDS), after).map(|item| self.items[item as usize].term)
    }

    pub fn pin(&self, store: &mut Store) {
        self.terms().for_each(|term| store.pin(term));
    }

    pub fn release(self, retainer: &mut Retainer<'_>) {
        self.terms().for_each(|term| retainer.release(term));
    }

    pub fn to_term(&self, store: &mut Store) -> Term {
        let body = store.cat_all(&self.terms().collect::<Vec<_>>(), Term::END);
        store.causal(body)
    }

    pub fn may_stop(&self, store: &mut Store) -> Lazy<bool> {
        for term in self.terms() {
            if !derive::may_stop(store, term)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    #[inline]
    fn next(&self, item: u32, lane: u32) -> u32 {
        let item = &self.items[item as usize];
        item.links[item.rank(lane)].next
    }

    #[inline]
    fn link(&mut self, item: u32, lane: u32) -> &mut Link {
        let item = &mut self.items[item as usize];
        let rank = item.rank(lane);
        &mut item.links[rank]
    }

    /// Adds a term before the item `next`, which must be in every lane of the term.
    fn insert_before(&mut self, retainer: &mut Retainer<'_>, next: u32, term: Term) {
        retainer.retain(term);
        let lanes = retainer.store.summary(term).lanes;
        let item = self.vacant.pop().unwrap_or(self.items.len() as u32);
        match self.items.get_mut(item as usize) {
            Some(used) => {
                (used.term, used.lanes) = (term, lanes);
                used.links
                    .resize(lanes.count_ones() as usize + 1, Link::default());
            }
            None => self.items.push(Item::new(term, lanes)),
        }
        for (rank, lane) in each_lane(lanes).enumerate() {
            let previous = std::mem::replace(&mut self.link(next, lane).previous, item);
            self.link(previous, lane).next = item;
            self.items[item as usize].links[rank] = Link { previous, next };
        }
    }

    fn remove(&mut self, retainer: &mut Retainer<'_>, item: u32) {
        for (rank, lane) in each_lane(self.items[item as usize].lanes).enumerate() {
            let Link { previous, next } = self.items[item as usize].links[rank];
            self.link(previous, lane).next = next;
            self.link(next, lane).previous = previous;
        }
        retainer.release(self.items[item as usize].term);
        self.vacant.push(item);
    }

    /// Replaces an item by what is left of it, which has no lanes that the item lacks.
    fn replace(&mut self, retainer: &mut Retainer<'_>, item: u32, mut rest: Term) {
        while rest != Term::END {
            let (head, tail) = retainer.store.uncons(rest);
            let own = &mut self.items[item as usize];
            if tail == Term::END && retainer.store.summary(head).lanes == own.lanes {
                return retainer.replace(&mut own.term, head);
            }
            self.insert_before(retainer, item, head);
            rest = tail;
        }
        self.remove(retainer, item);
    }

    pub fn gather(
        &mut self,
        store: &mut Store,
        action: Action,
        path: Path,
        choices: &mut Choices,
    ) -> Lazy<()> {
        self.visited.clear();
        let lanes = action.lanes();
        let (low, high) = (lanes.trailing_zeros(), 63 - lanes.leading_zeros());
        let (mut in_low, mut in_high) = (self.next(ENDS, low), self.next(ENDS, high));
        loop {
            // Only an item in both lanes can take the action. The two walks meet at each of those.
            let in_both = |item: u32| self.items[item as usize].lanes & lanes == lanes;
            let item = if in_both(in_low) { in_high } else { in_low };
            if item == ENDS {
                return Ok(());
            }
            let term = self.items[item as usize].term;
            let derived = derive::by_action(store, term, action, Mode::Causal)?;
            let path = path.into_part(self.visited.len() as u32);
            let edges = store.edges(derived).iter();
            choices.extend(edges.map(|&edge| Choice { path, edge }));
            self.visited.push((item, derived.overtaken.unwrap_or(term)));
            if derived.overtaken.is_none() {
                return Ok(());
            }
            if item == in_low {
                in_low = self.next(item, low);
            }
            if item == in_high {
                in_high = self.next(item, high);
            }
        }
    }

    /// Takes a step in the visited item at `position`, overtaking the ones before it.
    pub fn commit(&mut self, retainer: &mut Retainer<'_>, position: u32, to: Term) {
        for at in 0..position as usize {
            let (item, left) = self.visited[at];
            if left != self.items[item as usize].term {
                self.replace(retainer, item, left);
            }
        }
        self.replace(retainer, self.visited[position as usize].0, to);
    }
}
