//! A walk is one recursive pass over terms. It counts its depth and its work against the limits,
//! and collects the calls whose bodies the host must still supply.
//!
//! A walk starts on the host's stack, which may be small, so it may go only a little way down. The
//! rare walk that needs more is done again on a thread whose stack fits the depth limit.

pub mod edges;
pub mod rewrite;

use rustc_hash::{FxHashMap, FxHashSet};

use super::limits::{self, MAX_DEPTH, MAX_OPEN_CALLS, MAX_WANTED, MAX_WORK};
use super::request::{Halt, Lazy, Request, Wanted};
use super::store::{Frontier, Retention, Store};
use super::term::binding::Rewrite;
use super::term::{Node, Term};
use crate::Error;
use edges::Outcome;
use rewrite::rewrite;

const HOST_STACK_DEPTH: usize = 40;
const STACK_BYTES: usize = MAX_DEPTH * 8192;

/// Why a walk ended early.
pub enum Abort {
    /// The calls in [`Walk::wanted`] have no body.
    NeedsBodies,
    TooDeep,
    Failed(Box<Error>),
}

pub type Walked<T> = Result<T, Abort>;

impl From<Error> for Abort {
    fn from(error: Error) -> Self {
        Self::Failed(Box::new(error))
    }
}

/// A call that is being derived under `causal`, and the result to assume for it where it recurs.
pub struct Recursion {
    pub ahead: usize,
    pub assumed: Outcome,
    pub recurred: bool,
}

pub struct Walk<'a> {
    pub store: &'a mut Store,
    /// The history of the state being walked.
    pub history: Term,
    /// The calls being derived strictly, and those being derived under `causal`.
    pub deriving: FxHashSet<Term>,
    pub overtaking: FxHashMap<Term, Recursion>,
    /// How many unfinished parts the action has overtaken on its way to the current term.
    pub ahead: usize,
    /// How often a call has been met within itself. A result that met one is not cached, since it
    /// depends on where the walk came from.
    pub cycles: usize,
    /// The first call whose body was missing.
    pub frontier: Option<Frontier>,
    /// The calls of which the walk is finding out whether they may stop.
    pub stopping: FxHashSet<Term>,
    wanted: Vec<Term>,
    depth_left: usize,
    work: usize,
    bytes_before: usize,
}

/// Runs a pass. It may be run twice, the second time on a larger stack.
pub fn run<T: Send>(
    store: &mut Store,
    mut pass: impl FnMut(&mut Walk<'_>) -> Walked<T> + Send,
) -> Lazy<T> {
    if let Some(result) = Walk::new(store, HOST_STACK_DEPTH).attempt(&mut pass) {
        return result;
    }
    let deep = std::thread::scope(|scope| {
        std::thread::Builder::new()
            .stack_size(STACK_BYTES)
            .spawn_scoped(scope, || Walk::new(store, MAX_DEPTH).attempt(&mut pass))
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

fn wanted(store: &Store, call: Term) -> Option<Wanted> {
    let Node::Call { id, history, .. } = *store.node(call) else {
        return None;
    };
    let (name, args) = store.names.call_of(id).cloned().unzip();
    let history = (history != Term::NONE).then(|| notes(store, history));
    Some(Wanted {
        id,
        name,
        args,
        history,
    })
}

fn notes(store: &Store, mut history: Term) -> Vec<u32> {
    let mut notes = Vec::new();
    while let Node::History(before, note) = *store.node(history) {
        notes.push(note);
        history = before;
    }
    notes.reverse();
    notes
}

impl<'a> Walk<'a> {
    fn new(store: &'a mut Store, depth_left: usize) -> Self {
        Self {
            bytes_before: store.bytes,
            store,
            history: Term::NONE,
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

    /// The result of the pass, or `None` if it ran out of depth.
    fn attempt<T>(mut self, pass: &mut impl FnMut(&mut Self) -> Walked<T>) -> Option<Lazy<T>> {
        let outcome = pass(&mut self);
        self.store.work += self.work;
        Some(match outcome {
            Ok(value) => Ok(value),
            Err(Abort::TooDeep) => return None,
            Err(Abort::Failed(error)) => Err(Halt::Failed(*error)),
            Err(Abort::NeedsBodies) => {
                self.wanted.sort_unstable();
                self.wanted.dedup();
                let calls = self.wanted.iter().filter_map(|&c| wanted(self.store, c));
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
        self.depth_left = self.depth_left.checked_sub(1).ok_or(Abort::TooDeep)?;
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
                Err(Abort::NeedsBodies) => outcome = Err(Abort::NeedsBodies),
                other => other?,
            }
        }
        outcome
    }

    pub fn in_history<T>(&mut self, history: Term, inner: impl FnOnce(&mut Self) -> T) -> T {
        let outer = std::mem::replace(&mut self.history, history);
        let result = inner(self);
        self.history = outer;
        result
    }

    pub fn open_calls(&self) -> usize {
        self.deriving.len() + self.overtaking.len() + self.stopping.len()
    }

    /// The body of a `Call`, or `None` for any other term.
    pub fn open_call(&mut self, call: Term) -> Walked<Option<Term>> {
        if self.deriving.len().max(self.stopping.len()) > MAX_OPEN_CALLS {
            return Err(limits::expansion().into());
        }
        let Node::Call { id, env, history } = *self.store.node(call) else {
            return Ok(None);
        };
        let plain = match (env, history) {
            (Term::NONE, Term::NONE) => call,
            (_, Term::NONE) => self.store.call(id, Term::NONE, history),
            _ if self.history == Term::NONE => self.store.call(id, Term::NONE, Term::EMPTY_HISTORY),
            _ => self.store.call(id, Term::NONE, self.history),
        };
        let entry = self.store.entry(plain);
        let mut body = entry.body;
        if body == Term::NONE {
            self.wanted.push(plain);
            if self.wanted.len() > MAX_WANTED {
                return Err(limits::expansion().into());
            }
            return Err(Abort::NeedsBodies);
        }
        entry.retention = entry.retention.max(Retention::Recent);
        for (variable, slot) in self.store.bindings(env).to_vec() {
            body = rewrite(self, body, Rewrite::Assign { variable, slot })?;
        }
        Ok(Some(body))
    }
}
