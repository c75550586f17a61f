//! Reads protocols from JSON and from explicit graphs, which give roles, sorts and calls by name.
//! The JSON format is described in docs/json.md.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;

use crate::protocol::action::{Action, Kind, Label};
use crate::protocol::store::{Protocol, Retention, Store, Terms};
use crate::protocol::term::service::Features;
use crate::protocol::term::{Guard, Term};
use crate::protocol::walk::rewrite::assign_key;
use crate::{Error, Result, json};

/// Version 2 adds the forms of services to version 1.
const VERSION: u64 = 2;

#[derive(Deserialize)]
struct Versioned {
    version: u64,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Document {
    #[serde(rename = "version")]
    _version: u64,
    protocol: Form,
    #[serde(default)]
    definitions: BTreeMap<String, Form>,
    /// Read by [`crate::ffi::hosted`].
    #[serde(default, rename = "sorts")]
    _sorts: serde::de::IgnoredAny,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Answer {
    #[serde(rename = "version")]
    _version: u64,
    calls: Vec<Expansion>,
}

#[derive(Deserialize)]
struct Expansion {
    name: String,
    #[serde(default)]
    args: Value,
    body: Form,
}

#[derive(Deserialize)]
#[serde(tag = "op", rename_all = "lowercase", deny_unknown_fields)]
enum Form {
    End {},
    Stuck {},
    Any {},
    Sync(Message),
    Async(Message),
    Send(Message),
    Receive(Channel),
    Close(Channel),
    Cat(Parts),
    Alt(Parts),
    Par(Parts),
    Causal(Parts),
    Star(Parts),
    Plus(Parts),
    Optional(Parts),
    Omega(Parts),
    Call {
        name: String,
        #[serde(default)]
        args: Value,
        #[serde(default)]
        reads: Vec<String>,
    },
    Graph {
        start: usize,
        accepting: Vec<usize>,
        edges: Vec<(usize, Form, usize)>,
    },
    Bind {
        name: String,
        action: Box<Form>,
        parts: Vec<Form>,
    },
    #[serde(rename = "per-key")]
    PerKey {
        name: String,
        key: Expression,
        parts: Vec<Form>,
    },
    Within {
        ms: f64,
        parts: Vec<Form>,
    },
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Message {
    from: String,
    to: String,
    sort: Option<String>,
    #[serde(default)]
    reads: Vec<String>,
    via: Option<Expression>,
    #[serde(default)]
    lossy: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Channel {
    from: String,
    to: String,
    via: Option<Expression>,
}

/// Something that the host evaluates. It knows it by its label, as it does a sort.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Expression {
    label: String,
    #[serde(default)]
    reads: Vec<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Parts {
    parts: Vec<Form>,
}

fn check_version(bytes: &[u8]) -> Result<u64> {
    match json::parse::<Versioned>(bytes)?.version {
        version @ 1..=VERSION => Ok(version),
        other => Err(Error::invalid(format!(
            "This document has version {other}, and a protocol has version 1 or {VERSION}."
        ))),
    }
}

impl Protocol {
    /// A call with no arguments and a definition of its name is that definition. The host is
    /// asked for the body of any other.
    pub fn from_json(bytes: &[u8]) -> Result<Arc<Self>> {
        let version = check_version(bytes)?;
        let document: Document = json::parse(bytes)?;
        let mut store = Store::new();
        if version == VERSION {
            store.features = Features::all() - Features::OUTLINE;
        }
        store.root = Reader::new(&mut store, Some(Vec::new())).form(&document.protocol)?;
        for (name, form) in &document.definitions {
            let body = Reader::new(&mut store, None).form(form)?;
            let id = store.names.call(name, &Value::Null);
            store.define(id, Term::NONE, body, Retention::Fixed);
        }
        Ok(Self::around(store))
    }

    /// Answers a [`crate::protocol::Request`] with `{"version": 1, "calls": [{"name", "args",
    /// "body"}]}`. A call may be asked for again, and must then get the same body.
    pub fn answer_json(&self, bytes: &[u8]) -> Result<()> {
        check_version(bytes)?;
        let answer: Answer = json::parse(bytes)?;
        let store = &mut *self.lock();
        for id in std::mem::take(&mut store.unused_calls) {
            store.names.forget_call(id);
        }
        for Expansion { name, args, body } in &answer.calls {
            let body = Reader::new(store, None).form(body)?;
            let id = store.names.call(name, args);
            store.define(id, Term::NONE, body, Retention::Recent);
        }
        Ok(())
    }

    /// A state machine with one state for each entry of `accepting`. No label means the wildcard.
    pub fn from_graph(
        start: usize,
        accepting: &[bool],
        edges: &[(usize, Option<Label>, usize)],
    ) -> Result<Arc<Self>> {
        let states = edges.iter().flat_map(|edge| [edge.0, edge.2]);
        if let Some(state) = states.chain([start]).find(|&it| it >= accepting.len()) {
            let count = accepting.len();
            return Err(Error::invalid(format!(
                "The graph has {count} states, so it has no state {state}."
            )));
        }
        let mut store = Store::new();
        let mut reader = Reader::new(&mut store, None);
        let mut steps = Vec::with_capacity(edges.len());
        for (from, label, to) in edges {
            let step = match label {
                Some(it) => reader.act(it.kind, (&it.from, &it.to), it.sort.as_deref(), &[])?,
                None => Term::WILDCARD,
            };
            steps.push((*from, step, *to));
        }
        let accepting: Vec<_> = (0..accepting.len()).filter(|&it| accepting[it]).collect();
        store.root = reader.graph(start, &accepting, &steps);
        Ok(Self::around(store))
    }
}

struct Reader<'a> {
    store: &'a mut Store,
    /// The names bound around the current form. `None` in a body, whose caller may bind more.
    scope: Option<Vec<String>>,
}

impl<'a> Reader<'a> {
    fn new(store: &'a mut Store, scope: Option<Vec<String>>) -> Self {
        Self { store, scope }
    }

    /// The JSON reader's depth limit bounds this recursion.
    fn form(&mut self, form: &Form) -> Result<Term> {
        Ok(match form {
            Form::End {} => Term::END,
            Form::Stuck {} => Term::STUCK,
            Form::Any {} => Term::WILDCARD,
            Form::Sync(message) => self.message(Kind::Sync, message)?,
            Form::Send(message) => self.message(Kind::Send, message)?,
            Form::Async(message) if message.lossy => self.message(Kind::Send, message)?,
            Form::Async(it) => {
                let send = self.message(Kind::Send, it)?;
                let receive = self.bare(Kind::Receive, (&it.from, &it.to), it.via.as_ref())?;
                self.store.cat(send, receive)
            }
            Form::Receive(it) => self.bare(Kind::Receive, (&it.from, &it.to), it.via.as_ref())?,
            Form::Close(it) => self.bare(Kind::Close, (&it.from, &it.to), it.via.as_ref())?,
            Form::PerKey { name, key, parts } => {
                let key = self.expression(Some(key))?;
                let (variable, body) = self.scoped(name, parts)?;
                let body = assign_key(self.store, body, variable)?;
                self.store.per_key(key, body)?
            }
            Form::Within { ms, .. } if *ms <= 0.0 => {
                return Err(Error::invalid(format!(
                    "The time of a within must be positive, not {ms}."
                )));
            }
            Form::Within { ms, parts } => {
                let body = self.body(parts)?;
                self.store.within((ms * 1e6) as u64, body)?
            }
            Form::Alt(it) => self.forms(&it.parts).map(|all| self.store.alt(&all))?,
            Form::Par(it) => self.forms(&it.parts).map(|all| self.store.par(&all))?,
            Form::Cat(it) => self.body(&it.parts)?,
            Form::Causal(it) => self.body(&it.parts).map(|body| self.store.causal(body))?,
            Form::Star(it) => self.body(&it.parts).map(|body| self.store.star(body))?,
            Form::Plus(it) => self.body(&it.parts).map(|body| self.store.plus(body))?,
            Form::Optional(it) => {
                let body = self.body(&it.parts)?;
                self.store.alt(&[body, Term::END])
            }
            Form::Omega(it) => {
                let rounds = self.body(&it.parts).map(|body| self.store.star(body))?;
                self.store.cat(rounds, Term::STUCK)
            }
            Form::Call { name, args, reads } => {
                let (id, env) = (self.store.names.call(name, args), self.env(reads)?);
                self.store.call(id, env, Term::NONE)
            }
            Form::Graph {
                start,
                accepting,
                edges,
            } => {
                // A graph's states are calls that pass no payloads on.
                let mut closed = Reader::new(self.store, Some(Vec::new()));
                let step =
                    |(from, form, to): &(usize, Form, usize)| Ok((*from, closed.form(form)?, *to));
                let steps = edges.iter().map(step).collect::<Result<Vec<_>>>()?;
                self.graph(*start, accepting, &steps)
            }
            Form::Bind {
                name,
                action,
                parts,
            } => self.bind(name, action, parts)?,
        })
    }

    fn forms(&mut self, forms: &[Form]) -> Result<Terms> {
        forms.iter().map(|form| self.form(form)).collect()
    }

    fn body(&mut self, forms: &[Form]) -> Result<Term> {
        let parts = self.forms(forms)?;
        Ok(self.store.cat_all(&parts, Term::END))
    }

    fn bind(&mut self, name: &str, action: &Form, parts: &[Form]) -> Result<Term> {
        if !matches!(action, Form::Sync(_) | Form::Async(_) | Form::Send(_)) {
            return Err(Error::invalid(format!(
                "The action that binds \"{name}\" must be a sync, an async or a send."
            )));
        }
        let message = self.form(action)?;
        let (variable, body) = self.scoped(name, parts)?;
        self.store.bind(variable, message, body)
    }

    /// The variable for a name, and a body that may read it.
    fn scoped(&mut self, name: &str, parts: &[Form]) -> Result<(u32, Term)> {
        self.scope
            .iter_mut()
            .for_each(|it| it.push(name.to_owned()));
        let body = self.body(parts)?;
        self.scope.as_mut().map(Vec::pop);
        Ok((self.store.names.variable(name), body))
    }

    fn expression(&mut self, expression: Option<&Expression>) -> Result<Term> {
        let Some(Expression { label, reads }) = expression else {
            return Ok(Term::NONE);
        };
        let (id, env) = (self.store.names.sort(label)?, self.env(reads)?);
        Ok(self.store.expression(id, env))
    }

    fn env(&mut self, reads: &[String]) -> Result<Term> {
        let unbound = |name: &&String| self.scope.as_ref().is_some_and(|it| !it.contains(name));
        if let Some(name) = reads.iter().find(unbound) {
            return Err(Error::invalid(format!(
                "\"{name}\" is read outside a bind of that name."
            )));
        }
        let variables: Vec<_> = reads
            .iter()
            .map(|it| self.store.names.variable(it))
            .collect();
        Ok(self.store.env(variables))
    }

    fn message(&mut self, kind: Kind, it: &Message) -> Result<Term> {
        let act = self.act(kind, (&it.from, &it.to), it.sort.as_deref(), &it.reads)?;
        let channel = self.expression(it.via.as_ref())?;
        self.store
            .routed(act, channel, it.lossy && kind == Kind::Send)
    }

    /// An action that has no payload.
    fn bare(&mut self, kind: Kind, pair: (&str, &str), via: Option<&Expression>) -> Result<Term> {
        let (act, channel) = (self.act(kind, pair, None, &[])?, self.expression(via)?);
        self.store.routed(act, channel, false)
    }

    fn act(
        &mut self,
        kind: Kind,
        (from, to): (&str, &str),
        sort: Option<&str>,
        reads: &[String],
    ) -> Result<Term> {
        let names = &mut self.store.names;
        let (from, to) = (names.role(from)?, names.role(to)?);
        let label = kind.has_payload().then(|| sort.unwrap_or("Object"));
        let sort = label.map(|label| names.sort(label)).transpose()?;
        let env = self.env(reads)?;
        let action = Action { kind, from, to };
        Ok(self.store.act(
            action,
            Guard {
                sort,
                env,
                ..Guard::NONE
            },
        ))
    }

    /// Makes each state a definition, under an id that has no name.
    fn graph(&mut self, start: usize, accepting: &[usize], edges: &[(usize, Term, usize)]) -> Term {
        let mut states: BTreeMap<usize, (u32, Vec<Term>)> = BTreeMap::new();
        let mentioned = edges.iter().flat_map(|edge| [edge.0, edge.2]);
        for state in mentioned.chain([start]) {
            let fresh = || (self.store.names.unnamed_call(), Vec::new());
            states.entry(state).or_insert_with(fresh);
        }
        for &(from, step, to) in edges {
            let next = self.store.call(states[&to].0, Term::NONE, Term::NONE);
            let branch = self.store.cat(step, next);
            states.entry(from).and_modify(|state| state.1.push(branch));
        }
        for &state in accepting {
            states.entry(state).and_modify(|it| it.1.push(Term::END));
        }
        for (id, branches) in states.values() {
            let body = self.store.alt(branches);
            self.store.define(*id, Term::NONE, body, Retention::Fixed);
        }
        self.store.call(states[&start].0, Term::NONE, Term::NONE)
    }
}
