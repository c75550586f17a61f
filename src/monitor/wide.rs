//! A `par` as separate parts, with an index from each action to the parts that could take it.

mod refill;
mod seniority;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::Verdicts;
use super::holdings::Holder;
use super::run::{Choices, Path, Run};
use crate::protocol::{
    Action, Edge, Flags, Halt, Kind, Lazy, Move, Node, Request, SortId, Store, Term,
};
pub use seniority::Seniority;

#[derive(Clone, Default)]
pub struct Wide {
    /// A finished part stays as `END` until its place is used again.
    parts: Vec<Part>,
    vacant: Vec<u32>,
    /// May list parts that can no longer take the action.
    routes: FxHashMap<u64, Route>,
    /// The parts that are asked about every action.
    unrouted: Vec<u32>,
    /// The parts whose next actions are not in `routes` yet.
    stale: Vec<u32>,
    /// The parts that are not known to be able to stop.
    unsettled: Vec<u32>,
    level: usize,
    /// The place whose routes cover a term. Like a shortcut, it is only good within one epoch.
    homes: FxHashMap<Term, (u32, Routing)>,
    epoch: u64,
    /// Counts commits.
    clock: u64,
    /// The kind of action in the last gather.
    gathered: Option<Kind>,
}

#[derive(Clone, Default)]
struct Route {
    parts: SmallVec<[u32; 2]>,
    last: Option<Shortcut>,
}

/// The last plain step along a route. Repeating it touches little memory, which is what a step
/// in a very wide `par` otherwise waits for.
#[derive(Clone, Copy)]
struct Shortcut {
    epoch: u64,
    from: Term,
    to: Term,
    sort: Option<SortId>,
}

#[derive(Clone)]
struct Part {
    run: Run,
    routing: Routing,
    unsettled: bool,
    /// When the message was enqueued that it waits to have dequeued, if that is known.
    enqueued: Option<u64>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Routing {
    /// `routes` gets its next actions after each of its steps.
    Stepwise,
    /// `routes` has every action that it will ever take.
    Complete,
    Unrouted,
}

fn parts_of(store: &Store, par: Term) -> Box<[Term]> {
    match store.node(par) {
        Node::Par(terms) => terms.clone(),
        _ => Box::new([par]),
    }
}

fn parts_on(route: Option<&Route>) -> &[u32] {
    route.map_or(&[], |it| &it.parts)
}

impl Wide {
    pub fn new(holder: &mut Holder<'_>, par: Term, level: usize) -> Box<Self> {
        if let Some(mut spare) = holder.spare().take() {
            if spare.refill(holder, par, level) {
                return spare;
            }
        }
        let mut wide = Box::new(Self {
            level,
            epoch: holder.store.epoch,
            ..Self::default()
        });
        wide.add_all(holder, par, seniority::AT_START);
        wide.routes.reserve(2 * wide.parts.len());
        wide
    }

    pub fn is_empty(&self) -> bool {
        self.vacant.len() == self.parts.len()
    }

    /// One that has run to its end is kept, for a loop's next round to use its routes.
    pub fn release(mut self: Box<Self>, holder: &mut Holder<'_>) {
        if self.is_empty() {
            *holder.spare() = Some(self);
        } else {
            self.parts.iter_mut().for_each(|it| it.run.release(holder));
        }
    }

    pub fn pin(&self, store: &mut Store) {
        self.parts.iter().for_each(|it| it.run.pin(store));
    }

    pub fn fold(&self, store: &mut Store) -> Term {
        let parts: Vec<_> = self.parts.iter().map(|it| it.run.fold(store)).collect();
        store.par(&parts)
    }

    fn add_all(&mut self, holder: &mut Holder<'_>, par: Term, enqueued: Option<u64>) {
        for term in parts_of(holder.store, par) {
            self.add(holder, term, enqueued);
        }
    }

    fn add(&mut self, holder: &mut Holder<'_>, term: Term, enqueued: Option<u64>) {
        let run = Run::new(holder, term, self.level + 1);
        let index = if let Some(index) = self.vacant.pop() {
            std::mem::replace(&mut self.parts[index as usize].run, run).release(holder);
            self.parts[index as usize].enqueued = enqueued;
            index
        } else {
            self.parts.push(Part {
                run,
                routing: Routing::Stepwise,
                unsettled: false,
                enqueued,
            });
            self.parts.len() as u32 - 1
        };
        self.changed(index);
    }

    #[inline]
    fn changed(&mut self, index: u32) {
        if self.parts[index as usize].routing == Routing::Stepwise {
            self.stale.push(index);
        }
        self.unsettle(index);
    }

    #[inline]
    fn unsettle(&mut self, index: u32) {
        if !std::mem::replace(&mut self.parts[index as usize].unsettled, true) {
            self.unsettled.push(index);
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
        let term = part.run.fold(store);
        let opaque = store.has(term, Flags::OPAQUE);
        let routes = if opaque && part.run.plain().is_none() {
            None
        } else {
            store.routes(term)?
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
        if self.epoch == store.epoch && self.homes.len() < 4 * self.parts.len() {
            self.homes.insert(term, (index, routing));
        }
        for action in actions.iter() {
            let parts = &mut self.routes.entry(action.packed()).or_default().parts;
            if let Err(place) = parts.binary_search(&index) {
                parts.insert(place, index);
            }
        }
        Ok(())
    }

    /// [`Run::try_plain`] for an action that only one part could take. The last part is left to
    /// [`Wide::commit`], after which the whole may be finished.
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
        let run = &mut self.parts[index as usize].run;
        let Some(from) = run.plain().filter(|_| self.vacant.len() + 1 < width) else {
            return Ok(false);
        };
        let applies = |it: &Shortcut| {
            (it.from, it.epoch) == (from, store.epoch)
                && it.sort.is_none_or(|sort| verdicts.on(sort) == Some(true))
        };
        if let Some(Shortcut { to, .. }) = last.filter(applies) {
            run.move_to(store, to);
            // This part has been there before, so its next actions are routed.
            if to == Term::END {
                self.vacate(index);
            } else {
                self.unsettle(index);
            }
            return Ok(true);
        }
        let Some(Edge { guard, to }) = run.step_term(store, action, verdicts)? else {
            return Ok(false);
        };
        let (epoch, sort) = (store.epoch, guard.sort);
        // A part that cannot be routed from there needs `refresh` to find that out each time.
        let routed = !store.has(to, Flags::OPAQUE) || store.has_routes(to);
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
        if self.parts[index as usize].run.plain() == Some(Term::END) {
            self.vacate(index);
        } else {
            self.changed(index);
        }
    }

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
            let (state, before) = (part.run.plain(), choices.len());
            if state.is_some_and(|term| seen.contains(&term))
                || juniors.binary_search(&index).is_ok()
            {
                continue;
            }
            part.run
                .gather(store, action, path.into_part(index), choices)?;
            if choices.len() > before && seen.len() < seen.inline_size() {
                seen.extend(state);
            }
        }
        Ok(())
    }

    pub fn commit(&mut self, holder: &mut Holder<'_>, path: Path, to: Term) {
        let (index, level) = (path.at(self.level), self.level + 1);
        let run = &mut self.parts[index as usize].run;
        let forks = run.plain().is_some() && matches!(holder.store.node(to), Node::Par(_));
        run.commit(holder, path, level, if forks { Term::END } else { to });
        self.parts[index as usize].enqueued = self.enqueue_time();
        self.moved(index);
        if forks {
            self.add_all(holder, to, None);
        }
    }

    fn vacate(&mut self, index: u32) {
        let part = &mut self.parts[index as usize];
        if std::mem::replace(&mut part.routing, Routing::Stepwise) == Routing::Unrouted {
            self.unrouted.retain(|&other| other != index);
        }
        self.vacant.push(index);
    }

    /// Looks again only at parts that have moved, so it takes constant time on average.
    pub fn stops(&mut self, store: &mut Store) -> Lazy<bool> {
        while let Some(&index) = self.unsettled.last() {
            let part = &mut self.parts[index as usize];
            if !part.run.stops(store)? {
                return Ok(false);
            }
            part.unsettled = false;
            self.unsettled.pop();
        }
        Ok(true)
    }

    pub fn expected(&mut self, store: &mut Store) -> Lazy<Vec<Move>> {
        self.refresh(store)?;
        let mut moves = Vec::new();
        for part in &mut self.parts {
            moves.extend(part.run.expected(store)?);
        }
        Ok(moves)
    }
}
