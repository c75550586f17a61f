//! Reads terms from postfix code, for a host that numbers its own sorts and calls.
//!
//! A protocol with a counter needs a new body for every message, and JSON is too slow for that.
//! The code is a list of numbers for a stack machine. For example, `(x; y)*` is `x y CAT 2 STAR`.
//! The Clojure side of this format is `entente.impl.spec.encode`.

use crate::protocol::action::{Action, Kind, RoleId, SortId};
use crate::protocol::store::{Protocol, Retention, Store};
use crate::protocol::term::{Guard, Node, Term};
use crate::protocol::walk::rewrite::assign_key;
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
/// Something for the host to evaluate. Followed by its id and the variables read.
const EXPRESSION: u32 = 11;
/// Takes a body and the key's expression, and is followed by a variable.
const PER_KEY: u32 = 12;
/// Takes a body, and is followed by the high and the low half of its time in nanoseconds.
const WITHIN: u32 = 13;
/// Takes an action and the expression of its channel.
const VIA: u32 = 14;
/// Takes an enqueue, whose dequeue is then no action.
const LOSSY: u32 = 15;
/// Takes the expression that gives a body.
const DECIDE: u32 = 16;

impl Protocol {
    /// Sets the term that monitors start from. Only if `traced` may calls read the history.
    pub fn define_root(&self, code: &[i32], traced: bool) -> Result<()> {
        let store = &mut *self.lock();
        let root = decode(store, code)?;
        store.root = if traced {
            store.intern(Node::Traced(Term::EMPTY_HISTORY, root))
        } else {
            root
        };
        Ok(())
    }

    /// Answers a [`crate::protocol::Wanted`]. The result says whether there are ids to
    /// [`Protocol::take_released`].
    pub fn define(&self, id: u32, history: Option<&[i32]>, code: &[i32]) -> Result<bool> {
        let store = &mut *self.lock();
        let body = decode(store, code)?;
        let extend = |history, &note: &i32| store.intern(Node::History(history, note as u32));
        let history = history.map_or(Term::NONE, |notes| {
            notes.iter().fold(Term::EMPTY_HISTORY, extend)
        });
        store.define(id, history, body, Retention::Recent);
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

pub fn decode(store: &mut Store, code: &[i32]) -> Result<Term> {
    let (mut reader, mut stack) = (Reader(code.iter()), Vec::new());
    while let Ok(op) = reader.word() {
        let count = match op {
            CAT | ALT | PAR => reader.word()? as usize,
            STAR | PLUS | CAUSAL | WITHIN | LOSSY | DECIDE => 1,
            BIND | PER_KEY | VIA => 2,
            _ => 0,
        };
        let base = stack.len().checked_sub(count).ok_or_else(malformed)?;
        let parts = &stack[base..];
        let term = match op {
            END => Term::END,
            WILDCARD => Term::WILDCARD,
            ACT => reader.act(store)?,
            CAT => store.cat_all(parts, Term::END),
            ALT => store.alt(parts),
            PAR => store.par(parts),
            STAR => store.star(parts[0]),
            PLUS => store.plus(parts[0]),
            CAUSAL => store.causal(parts[0]),
            CALL => {
                let id = reader.word()?;
                let history = if reader.word()? == 0 {
                    Term::NONE
                } else {
                    Term::CURRENT_HISTORY
                };
                let env = reader.env(store)?;
                store.call(id, env, history)
            }
            BIND => store.bind(reader.word()?, parts[0], parts[1])?,
            EXPRESSION => {
                let (id, env) = (SortId(reader.word()?), reader.env(store)?);
                store.expression(id, env)
            }
            PER_KEY => {
                let body = assign_key(store, parts[0], reader.word()?)?;
                store.per_key(parts[1], body)?
            }
            WITHIN => {
                let nanoseconds = u64::from(reader.word()?) << 32 | u64::from(reader.word()?);
                store.within(nanoseconds, parts[0])?
            }
            VIA => store.routed(parts[0], parts[1], false)?,
            LOSSY => store.routed(parts[0], Term::NONE, true)?,
            DECIDE => store.decide(parts[0])?,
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
