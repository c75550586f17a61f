//! One recursive pass over terms, kept within the stack and the limits.
//!
//! A walk starts on the host's stack, of which it uses little. The rare one that goes deeper is
//! done again on a thread whose stack fits the depth limit.

use rustc_hash::{FxHashMap, FxHashSet};

use super::binding::Rewrite;
use super::limits::{self, MAX_DEPTH, MAX_OPEN_CALLS, MAX_WANTED, MAX_WORK};
use super::recursion::Recursion;
use super::resume::{Frontier, Purpose};
use super::store::Tenure;
use super::{Halt, Lazy, Node, Request, Store, Term, Wanted};
use crate::Error;

const HOST_STACK_DEPTH: usize = 40;
const STACK_BYTES: usize = MAX_DEPTH * 8192;

pub enum Stop {
    /// The calls in [`Walk::wanted`] have no body.
    Wants,
    TooDeep,
    Failed(Box<Error>),
}

pub type Walked<T> = Result<T, Stop>;

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Failed(Box::new(error))
    }
}

pub struct Walk<'a> {
    pub store: &'a mut Store,
    /// The history of the state being walked.
    pub past: Term,
    /// The calls being derived strictly, and those being derived under `causal`.
    pub deriving: FxHashSet<Term>,
    pub overtaking: FxHashMap<Term, Recursion>,
    /// How many unfinished parts the action is ahead of.
    pub ahead: usize,
    /// Counts the times a call was met within itself. A result that saw one is not cached, since
    /// it depends on where the walk came from.
    pub cycles: usize,
    pub frontier: Option<Frontier>,
    stopping: FxHashSet<Term>,
    wanted: Vec<Term>,
    depth_left: usize,
    work: usize,
    bytes_before: usize,
}

impl Store {
    pub(super) fn walk<T: Send>(
        &mut self,
        mut pass: impl FnMut(&mut Walk<'_>) -> Walked<T> + Send,
    ) -> Lazy<T> {
        if let Some(result) = Walk::new(self, HOST_STACK_DEPTH).run(&mut pass) {
            return result;
        }
        let deep = std::thread::scope(|scope| {
            std::thread::Builder::new()
                .stack_size(STACK_BYTES)
                .spawn_scoped(scope, || Walk::new(self, MAX_DEPTH).run(&mut pass))
                .map(|thread| thread.join())
        });
        match deep {
            Ok(Ok(result)) => result.unwrap_or_else(|| Err(limits::depth().into())),
            Ok(Err(panic)) => std::panic::resume_unwind(panic),
            Err(error) => Err(Halt::Failed(Error::limit(format!(
                "A deeply nested protocol needs a thread, and none could start: {error}"
            )))),
        }
    }

    fn wanted(&self, call: Term) -> Option<Wanted> {
        let Node::Call { id, past, .. } = *self.node(call) else {
            return None;
        };
        let (name, args) = self.names.call_of(id).cloned().unzip();
        let history = (past != Term::NONE).then(|| self.notes(past));
        Some(Wanted {
            id,
            name,
            args,
            history,
        })
    }

    fn notes(&self, mut past: Term) -> Vec<u32> {
        let mut notes = Vec::new();
        while let Node::Past(before, note) = *self.node(past) {
            notes.push(note);
            past = before;
        }
        notes.reverse();
        notes
    }
}

impl<'a> Walk<'a> {
    fn new(store: &'a mut Store, depth_left: usize) -> Self {
        Self {
            bytes_before: store.bytes,
            store,
            past: Term::NONE,
            deriving: FxHashSet::default(),
            overtaking: FxHashMap::default(),
            ahead: 0,
            cycles: 0,
            frontier: None,
            stopping: FxHashSet::default(),
            wanted: Vec::new(),
            depth_left,
            work: 0,
        }
    }

    /// `None` if the pass ran out of depth.
    fn run<T>(mut self, pass: &mut impl FnMut(&mut Self) -> Walked<T>) -> Option<Lazy<T>> {
        let outcome = pass(&mut self);
        self.store.work += self.work;
        Some(match outcome {
            Ok(value) => Ok(value),
            Err(Stop::TooDeep) => return None,
            Err(Stop::Failed(error)) => Err(Halt::Failed(*error)),
            Err(Stop::Wants) => {
                self.wanted.sort_unstable();
                self.wanted.dedup();
                let calls = self.wanted.iter().filter_map(|&c| self.store.wanted(c));
                let calls = calls.collect();
                Err(Halt::Expand(Request { calls }))
            }
        })
    }

    pub fn spend(&mut self, work: usize) -> Walked<()> {
        self.work += work;
        if self.work + (self.store.bytes - self.bytes_before) / 16 > MAX_WORK {
            return Err(limits::work().into());
        }
        Ok(())
    }

    /// Every recursive step goes through here.
    pub fn nested<T>(&mut self, inner: impl FnOnce(&mut Self) -> Walked<T>) -> Walked<T> {
        self.spend(1)?;
        self.depth_left = self.depth_left.checked_sub(1).ok_or(Stop::TooDeep)?;
        let result = inner(self);
        self.depth_left += 1;
        result
    }

    /// Visits all parts even if some lack a body, so that one request covers them all.
    pub fn each(
        &mut self,
        count: usize,
        mut visit: impl FnMut(&mut Self, usize) -> Walked<()>,
    ) -> Walked<()> {
        let mut outcome = Ok(());
        for index in 0..count {
            match visit(self, index) {
                Err(Stop::Wants) => outcome = Err(Stop::Wants),
                other => other?,
            }
        }
        outcome
    }

    pub fn in_past<T>(&mut self, past: Term, inner: impl FnOnce(&mut Self) -> T) -> T {
        let outer = std::mem::replace(&mut self.past, past);
        let result = inner(self);
        self.past = outer;
        result
    }

    pub fn open_calls(&self) -> usize {
        self.deriving.len() + self.overtaking.len() + self.stopping.len()
    }

    /// The body of a `Call` or a `Remainder`.
    pub fn open(&mut self, call: Term) -> Walked<Term> {
        if self.deriving.len().max(self.stopping.len()) > MAX_OPEN_CALLS {
            return Err(limits::expansion().into());
        }
        let Node::Call { id, env, past } = *self.store.node(call) else {
            return self.open_remainder(call);
        };
        let plain = match (env, past) {
            (Term::NONE, Term::NONE) => call,
            (_, Term::NONE) => self.store.call(id, Term::NONE, past),
            _ if self.past == Term::NONE => self.store.call(id, Term::NONE, Term::ORIGIN),
            _ => self.store.call(id, Term::NONE, self.past),
        };
        let entry = self.store.entry(plain);
        let mut body = entry.body;
        if body == Term::NONE {
            self.wanted.push(plain);
            if self.wanted.len() > MAX_WANTED {
                return Err(limits::expansion().into());
            }
            return Err(Stop::Wants);
        }
        entry.tenure = entry.tenure.max(Tenure::Recent);
        for (variable, slot) in self.store.bindings(env).to_vec() {
            body = self.rewrite(body, Rewrite::Assign { variable, slot })?;
        }
        Ok(body)
    }

    pub fn stops(&mut self, term: Term) -> Walked<bool> {
        if let Some(stops) = self.store.summary(term).stops {
            return Ok(stops);
        }
        let cycles = self.cycles;
        let stops = self.nested(|walk| walk.stops_node(term))?;
        if self.stopping.is_empty() {
            self.cycles = cycles;
        }
        if self.past == Term::NONE && self.cycles == cycles {
            self.store.entry(term).summary.stops = Some(stops);
        }
        Ok(stops)
    }

    fn stops_node(&mut self, term: Term) -> Walked<bool> {
        match self.store.node(term).clone() {
            Node::Cat(..) => {
                let mut rest = term;
                while self.store.summary(rest).stops.is_none() {
                    let (head, tail) = self.store.uncons(rest);
                    if !self.stops(head)? {
                        return Ok(false);
                    }
                    rest = tail;
                }
                self.stops(rest)
            }
            Node::Alt(parts) => Ok(self.count_stopping(&parts)? > 0),
            Node::Par(parts) => Ok(self.count_stopping(&parts)? == parts.len()),
            Node::Pool(pool) => {
                let parts: Vec<_> = pool.owed().map(|(part, _)| part).collect();
                Ok(self.count_stopping(&parts)? == parts.len())
            }
            Node::Causal(body) => self.stops(body),
            Node::Traced(past, state) => self.in_past(past, |walk| walk.stops(state)),
            _ if self.stopping.insert(term) => {
                let stops = self
                    .open_for(term, Purpose::Stops)
                    .and_then(|body| self.stops(body));
                self.stopping.remove(&term);
                stops
            }
            _ => {
                self.cycles += 1;
                Ok(false)
            }
        }
    }

    fn count_stopping(&mut self, parts: &[Term]) -> Walked<usize> {
        let mut count = 0;
        self.each(parts.len(), |walk, index| {
            count += usize::from(walk.stops(parts[index])?);
            Ok(())
        })?;
        Ok(count)
    }
}
