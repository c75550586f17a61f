//! Answers the checker's requests about the keys, the sorts and the reply channels of a service.

use std::sync::Arc;

use super::automata::Automata;
use crate::check::format::program::{Link, PayloadId};
use crate::check::format::requests::{Case, Expression, ValueRequest};
use crate::evaluate::value::{Aliases, Channel, ChannelKind, Value};
use crate::protocol::Protocol;

const NO: Case = Case {
    holds: false,
    value: 0,
};

fn yes(value: u32) -> Case {
    Case { holds: true, value }
}

impl Automata<'_> {
    fn values_of<'a>(&self, ids: impl IntoIterator<Item = &'a PayloadId>) -> Vec<Value> {
        let value = |&id| self.payloads[id as usize].clone();
        ids.into_iter().map(value).collect()
    }

    /// What an expression gives, and whether it may throw. A key function is applied to `payload`.
    fn evaluate(&self, expression: &Expression, payload: Option<&PayloadId>) -> (Value, bool) {
        let (world, Expression { protocol, id, .. }) = (self.machine.world, expression);
        let formula = world.ask("formula", [(*protocol).into(), id.0.into()]);
        let inputs = self.values_of(expression.reads.iter().chain(payload));
        world.work_out(&formula, &inputs)
    }

    pub(super) fn cases(&mut self, request: &ValueRequest, all: &[Arc<Protocol>]) -> Vec<Case> {
        let world = self.machine.world;
        match request {
            ValueRequest::Sort(sort, payload) => {
                let (payload, bound) = (&self.payloads[*payload as usize], &sort.reads);
                let cases =
                    world.match_sort(payload, (sort.protocol, sort.id), &self.values_of(bound));
                let case = |(holds, known)| Case {
                    holds,
                    value: self.payload_id(known),
                };
                cases.into_iter().map(case).collect()
            }
            ValueRequest::Key(function, payload) => {
                let (key, may_throw) = self.evaluate(function, Some(payload));
                let is_nil = key.split_by_nil();
                let found = is_nil.no.map(|key| yes(self.payload_id(key)));
                let missing = (may_throw || is_nil.yes.is_some()).then_some(NO);
                found.into_iter().chain(missing).collect()
            }
            ValueRequest::Equal(a, b) => {
                let keys = self.values_of([a, b]);
                let may_alias = !keys.iter().all(|it| it.as_own_channel().is_some());
                match (world.classes).equal(&keys[0], &keys[1], &Aliases::new(may_alias)) {
                    Some(holds) => vec![Case { holds, ..NO }],
                    None => vec![yes(0), NO],
                }
            }
            ValueRequest::Channel(expression, (from, to)) => {
                let kind = ChannelKind::Linkable;
                let id = match self.evaluate(expression, None) {
                    (Value::Channel(channel @ Channel { id, .. }), false)
                        if channel.kind == kind =>
                    {
                        id
                    }
                    _ => return vec![NO],
                };
                let protocol = expression.protocol;
                let [from, to] = [from, to].map(|&it| all[protocol as usize].role_name(it));
                self.machine.links.insert(Link { protocol, from, to });
                self.machine.notes.linked.insert(id);
                vec![yes(id)]
            }
        }
    }
}
