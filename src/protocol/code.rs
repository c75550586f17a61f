//! Terms as postfix code, for a host that numbers its own sorts and calls.
//!
//! A protocol with a counter needs a new body for every message, which JSON is too slow for. The
//! Clojure side of this format is `entente.impl.spec.encode`.

use super::store::Tenure;
use super::{Action, Guard, Kind, Node, Protocol, RoleId, SortId, Store, Term};
use crate::{Error, Result};

const END: u32 = 0;
const WILDCARD: u32 = 1;
/// Followed by kind, from, to, sort (unless there is no payload), note and the variables read.
const ACT: u32 = 2;
/// Each followed by a count of parts. An `ALT` of none is stuck.
const CAT: u32 = 3;
const ALT: u32 = 4;
const PAR: u32 = 5;
const STAR: u32 = 6;
const PLUS: u32 = 7;
const CAUSAL: u32 = 8;
/// Followed by an id, whether the body reads the history, and the variables read.
const CALL: u32 = 9;
/// Takes a message and a body, and is followed by a variable.
const BIND: u32 = 10;

/// What a host is taken to keep for each call that it expands.
const HOST_BYTES: usize = 1024;

impl Protocol {
    /// Sets the term that monitors start from. Only if `traced` may calls read the history.
    pub fn define_root(&self, code: &[i32], traced: bool) -> Result<()> {
        let store = &mut *self.lock();
        let root = store.decode(code)?;
        store.root = if traced {
            store.intern(Node::Traced(Term::ORIGIN, root))
        } else {
            root
        };
        Ok(())
    }

    /// Answers a [`super::Wanted`]. The result says whether there are ids to
    /// [`Protocol::take_released`].
    pub fn define(&self, id: u32, history: Option<&[i32]>, code: &[i32]) -> Result<bool> {
        let store = &mut *self.lock();
        let body = store.decode(code)?;
        let extend = |past, &note: &i32| store.intern(Node::Past(past, note as u32));
        let past = history.map_or(Term::NONE, |notes| notes.iter().fold(Term::ORIGIN, extend));
        store.define(id, past, body, Tenure::Recent);
        Ok(!(store.unused_calls.is_empty() && store.unused_sorts.is_empty()))
    }
}

struct Reader<'a>(std::slice::Iter<'a, i32>);

fn malformed() -> Error {
    Error::Internal("A protocol's code is malformed.".to_owned())
}

impl Reader<'_> {
    fn word(&mut self) -> Result<u32> {
        self.0.next().map(|&word| word as u32).ok_or_else(malformed)
    }

    fn env(&mut self, store: &mut Store) -> Result<Term> {
        let variables: Result<Vec<_>> = (0..self.word()?).map(|_| self.word()).collect();
        Ok(store.env(variables?))
    }

    fn act(&mut self, store: &mut Store) -> Result<Term> {
        let kind = *Kind::ALL.get(self.word()? as usize).ok_or_else(malformed)?;
        let (from, to) = (RoleId(self.word()?), RoleId(self.word()?));
        let sort = kind
            .has_payload()
            .then(|| self.word().map(SortId))
            .transpose()?;
        let (note, env) = (self.word()?, self.env(store)?);
        Ok(store.act(Action { kind, from, to }, Guard { sort, env, note }))
    }
}

impl Store {
    pub(super) fn define(&mut self, id: u32, past: Term, body: Term, tenure: Tenure) {
        let call = self.call(id, Term::NONE, past);
        let entry = self.entry(call);
        if entry.body == Term::NONE {
            (entry.body, entry.tenure) = (body, tenure);
            if tenure == Tenure::Recent {
                self.bytes += HOST_BYTES;
            }
        }
    }

    fn decode(&mut self, code: &[i32]) -> Result<Term> {
        let (mut reader, mut stack) = (Reader(code.iter()), Vec::new());
        while let Ok(op) = reader.word() {
            let count = match op {
                CAT | ALT | PAR => reader.word()? as usize,
                STAR | PLUS | CAUSAL => 1,
                BIND => 2,
                _ => 0,
            };
            let base = stack.len().checked_sub(count).ok_or_else(malformed)?;
            let parts = &stack[base..];
            let term = match op {
                END => Term::END,
                WILDCARD => Term::WILDCARD,
                ACT => reader.act(self)?,
                CAT => self.cat_all(parts, Term::END),
                ALT => self.alt(parts),
                PAR => self.par(parts),
                STAR => self.star(parts[0]),
                PLUS => self.plus(parts[0]),
                CAUSAL => self.causal(parts[0]),
                CALL => {
                    let id = reader.word()?;
                    let past = if reader.word()? == 0 {
                        Term::NONE
                    } else {
                        Term::PRESENT
                    };
                    let env = reader.env(self)?;
                    self.call(id, env, past)
                }
                BIND => self.bind(reader.word()?, parts[0], parts[1])?,
                _ => return Err(malformed()),
            };
            stack.truncate(base);
            stack.push(term);
        }
        match stack[..] {
            [term] => Ok(term),
            _ => Err(malformed()),
        }
    }
}
