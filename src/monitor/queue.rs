//! A sequence under `causal` as a linked list, threaded once more for each role.
//!
//! An action follows the thread of its own roles, so it never visits the messages in flight
//! between others, however many there are.

use smallvec::SmallVec;

use super::holdings::Holder;
use super::run::{Choice, Choices, Path};
use crate::protocol::{Action, Lazy, Mode, Store, Term};

/// Stands before the first item and after the last, in every lane.
const ENDS: u32 = 0;
/// The lane that holds all items.
const ORDER: u32 = 64;

#[derive(Clone, Copy, Default)]
struct Link {
    previous: u32,
    next: u32,
}

#[derive(Clone)]
struct Item {
    term: Term,
    /// The lanes it is in: at least those of its term.
    lanes: u64,
    /// One for each of `lanes`, then one for `ORDER`.
    links: SmallVec<[Link; 3]>,
}

#[derive(Clone)]
pub struct Queue {
    items: Vec<Item>,
    vacant: Vec<u32>,
    /// In the order of the last gather: an item, and what is left of it once it is overtaken.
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

impl Queue {
    pub fn new(holder: &mut Holder<'_>, body: Term) -> Self {
        let mut queue = Self {
            items: vec![Item::new(Term::END, u64::MAX)],
            vacant: Vec::new(),
            visited: Vec::new(),
        };
        for part in holder.store.sequence(body) {
            queue.insert_before(holder, ENDS, part);
        }
        queue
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

    pub fn release(self, holder: &mut Holder<'_>) {
        self.terms().for_each(|term| holder.release(term));
    }

    pub fn fold(&self, store: &mut Store) -> Term {
        let body = store.cat_all(&self.terms().collect::<Vec<_>>(), Term::END);
        store.causal(body)
    }

    pub fn stops(&self, store: &mut Store) -> Lazy<bool> {
        for term in self.terms() {
            if !store.stops(term)? {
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

    /// `next` must be in every lane of the term.
    fn insert_before(&mut self, holder: &mut Holder<'_>, next: u32, term: Term) {
        holder.hold(term);
        let lanes = holder.store.summary(term).lanes;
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

    fn remove(&mut self, holder: &mut Holder<'_>, item: u32) {
        for (rank, lane) in each_lane(self.items[item as usize].lanes).enumerate() {
            let Link { previous, next } = self.items[item as usize].links[rank];
            self.link(previous, lane).next = next;
            self.link(next, lane).previous = previous;
        }
        holder.release(self.items[item as usize].term);
        self.vacant.push(item);
    }

    /// What is left of an item has no lanes that the item lacks.
    fn replace(&mut self, holder: &mut Holder<'_>, item: u32, mut rest: Term) {
        while rest != Term::END {
            let (head, tail) = holder.store.uncons(rest);
            let own = &mut self.items[item as usize];
            if tail == Term::END && holder.store.summary(head).lanes == own.lanes {
                return holder.replace(&mut own.term, head);
            }
            self.insert_before(holder, item, head);
            rest = tail;
        }
        self.remove(holder, item);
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
            let derived = store.derive(term, action, Mode::Causal)?;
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

    /// `position` counts the items that the last gather visited.
    pub fn commit(&mut self, holder: &mut Holder<'_>, position: u32, to: Term) {
        for at in 0..position as usize {
            let (item, left) = self.visited[at];
            if left != self.items[item as usize].term {
                self.replace(holder, item, left);
            }
        }
        self.replace(holder, self.visited[position as usize].0, to);
    }
}
