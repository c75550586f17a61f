//! A wide `par`, held as separate parts.
//!
//! A routing table maps each action to the parts that could take it, so a step costs the same
//! however many parts there are. A part with no calls is routed once, for every action that it
//! will ever take. A part with calls is routed again after each of its steps, for its next actions.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::SplitTerm;
use super::choice::{Choices, Path};
use super::par_ages::AT_START;
use super::retainer::Retainer;
use crate::monitor::verdicts::Verdicts;
use crate::protocol::{
    Action, Edge, Flags, Halt, Kind, Lazy, Move, Node, Request, SortId, Store, Term, derive,
};

#[derive(Clone, Default)]
pub struct SplitPar {
    /// A finished part stays as `END` until its place is used again.
    pub(super) parts: Vec<Part>,
    pub(super) vacant: Vec<u32>,
    /// The parts to ask about each action. It may list parts that can no longer take the action.
    pub(super) routes: FxHashMap<u64, Route>,
    /// The parts that are asked about every action.
    pub(super) unrouted: Vec<u32>,
    /// The parts whose next actions are not in `routes` yet.
    stale: Vec<u32>,
    /// The parts that are not known to be able to stop.
    may_not_stop: Vec<u32>,
    pub(super) level: usize,
    /// For a term, a place whose routes already cover it. This is valid only within `epoch`.
    pub(super) places: FxHashMap<Term, (u32, Routing)>,
    pub(super) epoch: u64,
    /// The number of commits so far, which gives each enqueue its time.
    pub(super) clock: u64,
    /// The kind of action in the last gather.
    pub(super) gathered: Option<Kind>,
}

#[derive(Clone, Default)]
pub(super) struct Route {
    pub(super) parts: SmallVec<[u32; 2]>,
    last: Option<Shortcut>,
}

/// The last plain step along a route. A step in a very wide `par` mostly waits for memory, and
/// repeating this one touches little of it.
#[derive(Clone, Copy)]
struct Shortcut {
    epoch: u64,
    from: Term,
    to: Term,
    sort: Option<SortId>,
}

#[derive(Clone)]
pub(super) struct Part {
    pub(super) state: SplitTerm,
    pub(super) routing: Routing,
    may_not_stop: bool,
    /// The time of the part's last step, if that was an enqueue.
    pub(super) enqueued: Option<u64>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Routing {
    /// The part's next actions are added to `routes` after each of its steps.
    Stepwise,
    /// `routes` has every action that the part will ever take.
    Complete,
    /// The part's actions cannot be listed, so it is asked about every action.
    Unrouted,
}

pub(super) fn parts_of(store: &Store, par: Term) -> Box<[Term]> {
    match store.node(par) {
        Node::Par(terms) => terms.clone(),
        _ => Box::new([par]),
    }
}

pub(super) fn parts_on(route: Option<&Route>) -> &[u32] {
    route.map_or(&[], |it| &it.parts)
}

impl SplitPar {
    pub fn new(retainer: &mut Retainer<'_>, par: Term, level: usize) -> Box<Self> {
        if let Some(mut spare) = retainer.resources.spare.take() {
            if spare.refill(retainer, par, level) {
                return spare;
            }
        }
        let mut split = Box::new(Self {
            level,
            epoch: retainer.store.epoch,
            ..Self::default()
        });
        split.add_all(retainer, par, AT_START);
        split.routes.reserve(2 * split.parts.len());
        split
    }

    pub fn is_empty(&self) -> bool {
        self.vacant.len() == self.parts.len()
    }

    /// Lets go of the parts. A finished `par` is kept, so that a loop's next round can use its
    /// routes.
    pub fn release(mut self: Box<Self>, retainer: &mut Retainer<'_>) {
        if self.is_empty() {
            retainer.resources.spare = Some(self);
        } else {
            self.parts
                .iter_mut()
                .for_each(|it| it.state.release(retainer));
        }
    }

    pub fn pin(&self, store: &mut Store) {
        self.parts.iter().for_each(|it| it.state.pin(store));
    }

    pub fn to_term(&self, store: &mut Store) -> Term {
        let parts: Vec<_> = self
            .parts
            .iter()
            .map(|it| it.state.to_term(store))
            .collect();
        store.par(&parts)
    }

    fn add_all(&mut self, retainer: &mut Retainer<'_>, par: Term, enqueued: Option<u64>) {
        for term in parts_of(retainer.store, par) {
            self.add(retainer, term, enqueued);
        }
    }

    pub(super) fn add(&mut self, retainer: &mut Retainer<'_>, term: Term, enqueued: Option<u64>) {
        let state = SplitTerm::new(retainer, term, self.level + 1);
        let index = if let Some(index) = self.vacant.pop() {
            std::mem::replace(&mut self.parts[index as usize].state, state).release(retainer);
            self.parts[index as usize].enqueued = enqueued;
            index
        } else {
            self.parts.push(Part {
                state,
                routing: Routing::Stepwise,
                may_not_stop: false,
                enqueued,
            });
            self.parts.len() as u32 - 1
        };
        self.changed(index);
    }

    #[inline]
    pub(super) fn changed(&mut self, index: u32) {
        if self.parts[index as usize].routing == Routing::Stepwise {
            self.stale.push(index);
        }
        self.doubt_stopping(index);
    }

    #[inline]
    pub(super) fn doubt_stopping(&mut self, index: u32) {
        if !std::mem::replace(&mut self.parts[index as usize].may_not_stop, true) {
            self.may_not_stop.push(index);
        }
    }

    /// Routes all stale parts, with one request for all the calls that they need.
    fn refresh(&mut self, store: &mut Store) -> Lazy<()> {
        let (mut request, mut kept) = (Request::default(), 0);
        for at in 0..self.stale.len() {
            match self.route(store, self.stale[at]) {
                Ok(()) => continue,
                Err(Halt::Expand(more)) => request.calls.extend(more.calls),
                Err(failed) => return Err(failed),
            }
            self.stale.swap(kept, at);
            kept += 1;
        }
        self.stale.truncate(kept);
        if kept > 0 {
            return Err(Halt::Expand(request));
        }
        Ok(())
    }

    fn route(&mut self, store: &mut Store, index: u32) -> Lazy<()> {
        let part = &mut self.parts[index as usize];
        if part.routing != Routing::Stepwise {
            return Ok(());
        }
        let term = part.state.to_term(store);
        let opaque = store.has(term, Flags::OPAQUE);
        let routes = if opaque && part.state.plain().is_none() {
            None
        } else {
            derive::routes(store, term)?
        };
        let Some(actions) = routes else {
            part.routing = Routing::Unrouted;
            self.unrouted.push(index);
            return Ok(());
        };
        if !opaque {
            part.routing = Routing::Complete;
        }
        let routing = part.routing;
        if self.epoch == store.epoch && self.places.len() < 4 * self.parts.len() {
            self.places.insert(term, (index, routing));
        }
        for action in actions.iter() {
            let parts = &mut self.routes.entry(action.packed()).or_default().parts;
            if let Err(place) = parts.binary_search(&index) {
                parts.insert(place, index);
            }
        }
        Ok(())
    }

    /// Does what [`SplitTerm::try_plain`] does, for an action that only one part could take. It
    /// declines a step of the last unfinished part, since that may finish the whole `par`.
    #[inline]
    pub fn try_plain(
        &mut self,
        store: &mut Store,
        action: Action,
        verdicts: Verdicts,
    ) -> Lazy<bool> {
        if !self.stale.is_empty() {
            self.refresh(store)?;
        }
        let width = self.parts.len();
        let Some(Route { parts, last }) = self.routes.get_mut(&action.packed()) else {
            return Ok(false);
        };
        let (&[index], []) = (&parts[..], &self.unrouted[..]) else {
            return Ok(false);
        };
        let state = &mut self.parts[index as usize].state;
        let Some(from) = state.plain().filter(|_| self.vacant.len() + 1 < width) else {
            return Ok(false);
        };
        let applies = |it: &Shortcut| {
            (it.from, it.epoch) == (from, store.epoch)
                && it.sort.is_none_or(|sort| verdicts.on(sort) == Some(true))
        };
        if let Some(Shortcut { to, .. }) = last.filter(applies) {
            state.move_to(store, to);
            // This part has been there before, so its next actions are routed.
            if to == Term::END {
                self.vacate(index);
            } else {
                self.doubt_stopping(index);
            }
            return Ok(true);
        }
        let Some(Edge { guard, to }) = state.step_term(store, action, verdicts, Flags::empty())?
        else {
            return Ok(false);
        };
        let (epoch, sort) = (store.epoch, guard.sort);
        // A shortcut skips `refresh`, so there is none to a state that `refresh` cannot route.
        let routed = !store.has(to, Flags::OPAQUE) || derive::has_routes(store, to);
        *last = routed.then_some(Shortcut {
            epoch,
            from,
            to,
            sort,
        });
        self.moved(index);
        Ok(true)
    }

    #[inline]
    fn moved(&mut self, index: u32) {
        if self.parts[index as usize].state.plain() == Some(Term::END) {
            self.vacate(index);
        } else {
            self.changed(index);
        }
    }

    /// Adds the transitions that the parts have for this action to `choices`.
    pub fn gather(
        &mut self,
        store: &mut Store,
        action: Action,
        path: Path,
        choices: &mut Choices,
    ) -> Lazy<()> {
        if !self.stale.is_empty() {
            self.refresh(store)?;
        }
        self.gathered = Some(action.kind);
        let juniors = match action.kind {
            Kind::Receive => self.juniors(store, action)?,
            _ => Vec::new(),
        };
        let routed = parts_on(self.routes.get(&action.packed()));
        // Parts in the same state are interchangeable, so one of them stands for all.
        let mut seen = SmallVec::<[Term; 8]>::new();
        for (at, &index) in routed.iter().chain(&self.unrouted).enumerate() {
            let part = &mut self.parts[index as usize];
            if at < routed.len() && part.routing == Routing::Unrouted {
                continue;
            }
            let (term, before) = (part.state.plain(), choices.len());
            if term.is_some_and(|term| seen.contains(&term))
                || juniors.binary_search(&index).is_ok()
            {
                continue;
            }
            part.state
                .gather(store, action, path.into_part(index), choices)?;
            if choices.len() > before && seen.len() < seen.inline_size() {
                seen.extend(term);
            }
        }
        Ok(())
    }

    pub fn commit(&mut self, retainer: &mut Retainer<'_>, path: Path, to: Term) {
        let (index, level) = (path.at(self.level), self.level + 1);
        let state = &mut self.parts[index as usize].state;
        let forks = state.plain().is_some() && matches!(retainer.store.node(to), Node::Par(_));
        state.commit(retainer, path, level, if forks { Term::END } else { to });
        self.parts[index as usize].enqueued = self.enqueue_time();
        self.moved(index);
        if forks {
            self.add_all(retainer, to, None);
        }
    }

    fn vacate(&mut self, index: u32) {
        let part = &mut self.parts[index as usize];
        if std::mem::replace(&mut part.routing, Routing::Stepwise) == Routing::Unrouted {
            self.unrouted.retain(|&other| other != index);
        }
        self.vacant.push(index);
    }

    /// Whether every part may stop. It looks only at the parts that have moved since it last
    /// looked, so it takes constant time on average.
    pub fn may_stop(&mut self, store: &mut Store) -> Lazy<bool> {
        while let Some(&index) = self.may_not_stop.last() {
            let part = &mut self.parts[index as usize];
            if !part.state.may_stop(store)? {
                return Ok(false);
            }
            part.may_not_stop = false;
            self.may_not_stop.pop();
        }
        Ok(true)
    }

    pub fn expected(&mut self, store: &mut Store) -> Lazy<Vec<Move>> {
        self.refresh(store)?;
        let mut moves = Vec::new();
        for part in &mut self.parts {
            moves.extend(part.state.expected(store)?);
        }
        Ok(moves)
    }
}
