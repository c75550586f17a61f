//! Constructors and accessors for the terms of `term::service`.

use super::Store;
use crate::protocol::action::{Action, SortId};
use crate::protocol::term::binding::FRESH;
use crate::protocol::term::service::{Features, Form, PerKey, Within};
use crate::protocol::term::{Guard, Node, Term};
use crate::{Error, Result};

/// The variable under which an `Env` holds a clock or a group. No `bind` has it.
const OWN_VARIABLE: u32 = u32::MAX;

impl Store {
    pub fn form(&self, term: Term) -> Option<&Form> {
        match self.node(term) {
            Node::Service(form) => Some(form),
            _ => None,
        }
    }

    pub fn service(&mut self, form: Form) -> Term {
        match form {
            Form::PerKey(it) if it.group == Term::NONE && it.start == Term::END => Term::END,
            form => self.intern(Node::Service(Box::new(form))),
        }
    }

    pub fn is_service(&self) -> bool {
        self.features.contains(Features::SERVICE) && !self.features.contains(Features::OUTLINE)
    }

    /// Refuses a form that the host did not announce, since running monitors could not follow it.
    fn require(&self, feature: Features) -> Result<()> {
        if self.features.contains(feature) {
            return Ok(());
        }
        Err(Error::invalid(
            "per-key, via, within and lossy need a protocol of version 2.",
        ))
    }

    /// A guard as a term, so that one pin keeps all that it mentions.
    pub fn guard_term(&mut self, guard: Guard) -> Term {
        self.act(Action::UNNAMED, guard)
    }

    pub fn expression(&mut self, id: SortId, env: Term) -> Term {
        self.guard_term(Guard {
            env,
            ..Guard::of(id)
        })
    }

    /// The id of an expression, and the `Env` that it reads.
    pub fn expression_parts(&self, expression: Term) -> (SortId, Term) {
        match *self.node(expression) {
            Node::Act(
                _,
                Guard {
                    sort: Some(id),
                    env,
                    ..
                },
            ) => (id, env),
            _ => unreachable!("only `Store::expression` makes an expression"),
        }
    }

    /// The channel's expression or `NONE`, and whether the message is lossy.
    pub fn route_parts(&self, route: Term) -> (Term, bool) {
        match self.form(route) {
            Some(&Form::Route { channel, lossy }) => (channel, lossy),
            _ => (Term::NONE, false),
        }
    }

    /// An action, put on a `channel` unless that is `NONE`, and made lossy if `lossy`.
    pub fn routed(&mut self, act: Term, channel: Term, lossy: bool) -> Result<Term> {
        let Node::Act(action, guard) = *self.node(act) else {
            return Err(Error::invalid("Only a single action has a route."));
        };
        let (own_channel, own_lossy) = self.route_parts(guard.route());
        let (channel, lossy) = (channel.max(own_channel), lossy || own_lossy);
        match channel {
            Term::NONE if !lossy => return Ok(act),
            Term::NONE => self.require(Features::SERVICE)?,
            _ => self.require(Features::VIA)?,
        }
        let route = self.service(Form::Route { channel, lossy });
        Ok(self.act(action, guard.with_route(route)))
    }

    pub fn within(&mut self, nanoseconds: u64, body: Term) -> Result<Term> {
        self.require(Features::WITHIN)?;
        Ok(self.service(Form::Within(Within {
            nanoseconds,
            body,
            clock: Term::NONE,
            entered: false,
            expired: false,
        })))
    }

    pub fn decide(&mut self, expression: Term) -> Result<Term> {
        self.require(Features::SERVICE)?;
        let passed = Vec::new();
        Ok(self.service(Form::Decide { expression, passed }))
    }

    /// `body` must already read its key from the slot `KEY`.
    pub(in crate::protocol) fn per_key(&mut self, key: Term, body: Term) -> Result<Term> {
        self.require(Features::SERVICE)?;
        Ok(self.service(Form::PerKey(PerKey {
            key,
            body,
            start: body,
            group: Term::NONE,
            passed: Vec::new(),
            hold: Default::default(),
        })))
    }

    /// The `Env` of a clock that starts, or of a group that begins, in this step.
    pub fn fresh_slot(&mut self) -> Term {
        self.intern(Node::Env([(OWN_VARIABLE, FRESH)].into()))
    }

    /// The slot of a clock or of a group, if it has one.
    pub fn slot_in(&self, env: Term) -> Option<u32> {
        self.bindings(env).first().map(|binding| binding.1)
    }
}
