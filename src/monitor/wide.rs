//! A `par` as separate parts, with an index from each action to the parts that could take it.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::holdings::Holder;
use super::run::{Choices, Path, Run};
use crate::protocol::{Action, Flags, Halt, Lazy, Move, Node, Request, Store, Term};

#[derive(Default)]
pub struct Wide {
    /// A finished part stays as `END` until its place is used again.
    parts: Vec<Part>,
    vacant: Vec<u32>,
    /// May list parts that can no longer take the action.
    routes: FxHashMap<u64, SmallVec<[u32; 2]>>,
    /// The parts that are asked about every action.
    unrouted: Vec<u32>,
    /// The parts whose next actions are not in `routes` yet.
    stale: Vec<u32>,
    /// The parts that are not known to be able to stop.
    unsettled: Vec<u32>,
    level: usize,
}

struct Part {
    run: Run,
    routing: Routing,
    unsettled: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Routing {
    /// `routes` gets its next actions after each of its steps.
    Stepwise,
    /// `routes` has every action that it will ever take.
    Complete,
    Unrouted,
}

impl Wide {
    pub fn new(holder: &mut Holder<'_>, par: Term, level: usize) -> Self {
        let mut wide = Self {
            level,
            ..Self::default()
        };
        wide.add_all(holder, par);
        wide.routes.reserve(2 * wide.parts.len());
        wide
    }

    pub fn is_empty(&self) -> bool {
        self.vacant.len() == self.parts.len()
    }

    pub fn release(mut self, holder: &mut Holder<'_>) {
        self.parts.iter_mut().for_each(|it| it.run.release(holder));
    }

    pub fn fold(&self, store: &mut Store) -> Term {
        let parts: Vec<_> = self.parts.iter().map(|it| it.run.fold(store)).collect();
        store.par(&parts)
    }

    fn add_all(&mut self, holder: &mut Holder<'_>, par: Term) {
        let Node::Par(terms) = holder.store.node(par).clone() else {
            return;
        };
        for term in terms {
            let run = Run::new(holder, term, self.level + 1);
            let index = if let Some(index) = self.vacant.pop() {
                std::mem::replace(&mut self.parts[index as usize].run, run).release(holder);
                index
            } else {
                self.parts.push(Part {
                    run,
                    routing: Routing::Stepwise,
                    unsettled: false,
                });
                self.parts.len() as u32 - 1
            };
            self.changed(index);
        }
    }

    #[inline]
    fn changed(&mut self, index: u32) {
        let part = &mut self.parts[index as usize];
        if part.routing == Routing::Stepwise {
            self.stale.push(index);
        }
        if !std::mem::replace(&mut part.unsettled, true) {
            self.unsettled.push(index);
        }
    }

    /// Routes all stale parts, with one request for all the calls that they need.
    #[cold]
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
        for action in actions.iter() {
            let parts = self.routes.entry(action.packed()).or_default();
            if let Err(place) = parts.binary_search(&index) {
                parts.insert(place, index);
            }
        }
        Ok(())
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
        let routed = self.routes.get(&action.packed()).map_or(&[][..], |it| it);
        // Parts in the same state are interchangeable, so one of them stands for all.
        let mut seen = SmallVec::<[Term; 8]>::new();
        for (at, &index) in routed.iter().chain(&self.unrouted).enumerate() {
            let part = &mut self.parts[index as usize];
            if at < routed.len() && part.routing == Routing::Unrouted {
                continue;
            }
            let (state, before) = (part.run.plain(), choices.len());
            if state.is_some_and(|term| seen.contains(&term)) {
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
        if run.plain() == Some(Term::END) {
            self.vacate(index);
        } else {
            self.changed(index);
        }
        if forks {
            self.add_all(holder, to);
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
