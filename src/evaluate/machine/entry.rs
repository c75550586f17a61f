//! Stands in for the caller of an entry point, when a whole project is checked.
//!
//! An argument starts as an unknown that remembers where it came from, and so does a part that is
//! looked up in one. If it is then used as a channel or as a count, the attempt starts again with a
//! peer's channel or a small number in its place. A channel that is given back gets a reader or a
//! writer in the same way, once an attempt has shown what the code itself does with it.

use std::collections::BTreeMap;
use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::Machine;
use super::notes::Why;
use super::state::{Effect, Site, State};
use crate::check::format::program::{Buffer, Peer};
use crate::evaluate::code::Name;
use crate::evaluate::host::Class;
use crate::evaluate::value::{ChannelKind, Shape, Unknown, Value};

/// The key under which a map that came from the caller has all that is not known of it.
const REST: &str = "entente/other-entries";
const STOP_KEYS: [&str; 7] = [
    "stop",
    "stop!",
    "stop-fn",
    "shutdown",
    "shutdown!",
    "close",
    "close!",
];
/// How deep the parts of an argument are told apart.
const MAX_PATH: usize = 4;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Channel,
    Count,
    /// A collection that is walked more than once or also counted, so that its length matters.
    Items,
    /// A map in which the code stores a channel or a function.
    Map,
}

bitflags::bitflags! {
    /// What code does with a channel.
    #[derive(Clone, Copy, Default, PartialEq, Eq)]
    pub struct Uses: u8 {
        const PUTS = 1;
        const TAKES = 1 << 1;
        const CLOSES = 1 << 2;
    }
}

/// What earlier attempts, or the host, have learnt of an entry point's surroundings.
#[derive(Clone, Default, PartialEq)]
pub struct Surroundings {
    pub roles: BTreeMap<u32, Role>,
    /// For the place that makes a channel which is given back, what the code does with it.
    pub uses: FxHashMap<Site, Uses>,
    /// The top-level channels that some code in the project closes.
    pub closed: FxHashSet<String>,
    /// What a count of workers, turns, slots or items is taken to be.
    pub count: i64,
}

impl Surroundings {
    /// True if a finding may depend on the value of `count`.
    pub fn has_guessed_count(&self) -> bool {
        let mut roles = self.roles.values();
        roles.any(|role| matches!(role, Role::Count | Role::Items))
    }
}

/// How code uses an argument that may be a collection.
#[derive(Default)]
pub struct ItemUses {
    /// The calls that walk it or count it.
    passes: FxHashSet<Site>,
    /// It is also used in a way that a vector could not stand for.
    has_other_use: bool,
}

impl ItemUses {
    pub fn role(&self) -> Option<Role> {
        (self.passes.len() > 1 && !self.has_other_use).then_some(Role::Items)
    }
}

/// The channels in a collection at any depth, and the other things that may hold one.
fn sort_out(value: &Value, channels: &mut Vec<Value>, others: &mut Vec<Value>) {
    match value {
        Value::Channel(it) if it.kind.is_ordinary() => {
            channels.extend((!channels.contains(value)).then(|| value.clone()));
        }
        Value::Channel(it) if matches!(it.kind, ChannelKind::Peer(_)) => {}
        Value::Collection(known) => known
            .parts
            .iter()
            .for_each(|part| sort_out(part, channels, others)),
        _ => others.push(value.clone()),
    }
}

impl Machine<'_> {
    /// The argument at this position, or the part of `whole` at this key.
    fn input(&mut self, whole: Option<u32>, key: &Value) -> Option<Value> {
        let id = {
            let mut inputs = self.world.inputs.borrow_mut();
            let path = std::iter::successors(whole, |&id| inputs[id as usize].0);
            (path.count() < MAX_PATH).then_some(())?;
            let known = inputs.iter().position(|it| it.0 == whole && it.1 == *key);
            known.unwrap_or_else(|| {
                inputs.push((whole, key.clone()));
                inputs.len() - 1
            }) as u32
        };
        let unknown = Unknown {
            input: Some(id),
            ..Value::anything().blurred()
        }
        .into();
        let Surroundings { roles, count, .. } = self.premises.entry.as_ref()?;
        let (role, count) = (roles.get(&id).copied(), *count);
        Some(match role {
            Some(Role::Channel) => {
                self.channel_of(&Value::long(id.into()), ChannelKind::Peer(Peer::Closing))
            }
            Some(Role::Count) => Value::long(count),
            Some(Role::Items) => {
                let item = |index| self.input(Some(id), &Value::long(index));
                Value::vector((0..count).map(item).collect::<Option<_>>()?)
            }
            Some(Role::Map) => {
                Value::collection(Shape::ArrayMap, vec![Value::keyword(REST), unknown])
            }
            None => unknown,
        })
    }

    pub(super) fn note_role(&mut self, value: &Value, role: Role) {
        if let Some(input) = value.as_unknown().and_then(|unknown| unknown.input) {
            self.notes.roles.entry(input).or_insert(role);
        }
    }

    /// Notes a use of an argument as a count. Gives the part of an argument that a call looks up.
    pub(super) fn use_input(
        &mut self,
        state: &State,
        name: &str,
        arguments: &[Value],
    ) -> Option<Value> {
        for input in arguments.iter().filter_map(|it| it.as_unknown()?.input) {
            let uses = self.notes.item_uses.entry(input).or_default();
            match name {
                "count" | "seq" | "vec" => _ = uses.passes.insert(state.site()),
                "empty?" | "nil?" | "not" | "some?" | "vector" | "hash-map" => {}
                _ => uses.has_other_use = true,
            }
        }
        let ends_loop = state.instruction().exit.is_some()
            && state
                .instruction()
                .written
                .as_ref()
                .is_some_and(|it| it.is_test);
        match (name, arguments) {
            ("get" | "nth", [whole, key, default @ ..])
                if key.is_scalar() && default.iter().all(Value::is_plain) =>
            {
                let map = whole
                    .shaped(Shape::is_map)
                    .filter(|map| map.get(key).is_none());
                let rest = map.and_then(|map| map.get(&Value::keyword(REST)));
                let whole = rest
                    .unwrap_or(whole)
                    .as_unknown()
                    .filter(|it| it.entry(key).is_none())?;
                return self.input(Some(whole.input?), key);
            }
            // Destructuring asks this of every map, in case it is a seq of keyword arguments.
            ("seq?", [whole]) => return whole.as_unknown()?.input.map(|_| Value::Bool(false)),
            ("assoc", [map, entries @ ..]) if !entries.iter().all(Value::is_plain) => {
                self.note_role(map, Role::Map)
            }
            ("range" | "long" | "int", [count]) | ("repeat", [count, _]) => {
                self.note_role(count, Role::Count)
            }
            ("zero?" | "pos?", [count]) if ends_loop => self.note_role(count, Role::Count),
            (
                "<" | ">" | "<=" | ">=" | "=" | "==",
                [Value::Int(..), count] | [count, Value::Int(..)],
            ) if ends_loop => self.note_role(count, Role::Count),
            _ => {}
        }
        None
    }

    /// The channel that stands for a var's value, if that is a channel and there is a project.
    pub(super) fn top_level_channel(&mut self, var: &Rc<Name>, root: &Value) -> Option<Value> {
        let entry = self.premises.entry.as_ref()?;
        self.world
            .classes
            .is_surely(root, &[Class::READ_PORT])
            .then_some(())?;
        let name = format!("{}/{}", var.namespace, var.name);
        let peer = if entry.closed.contains(&name) {
            Peer::Closing
        } else {
            Peer::Endless
        };
        Some(self.channel_of(&Value::keyword(&name), ChannelKind::Peer(peer)))
    }

    /// The function of no arguments that a map has under one of the usual keys for stopping.
    fn stop_function(&self, result: &Value) -> Option<Value> {
        let map = result.shaped(Shape::is_map)?;
        let found = STOP_KEYS
            .iter()
            .find_map(|key| map.get(&Value::keyword(key)))?;
        let Value::Closure(closure) = found else {
            return None;
        };
        let group = self.world.code.group(closure.group);
        group.arity_for(closure.index, 0)?;
        Some(found.clone())
    }

    fn made_at(&self, channel: &Value) -> Site {
        channel
            .as_own_channel()
            .map_or_else(Site::default, |it| self.channels[it.id as usize].site)
    }

    /// What earlier attempts have seen the code do with a channel that it gives away.
    fn uses_of(&mut self, channel: &Value) -> Uses {
        let site = self.made_at(channel);
        self.notes.given_back.insert(site);
        let known = self
            .premises
            .entry
            .as_ref()
            .and_then(|it| it.uses.get(&site));
        known.copied().unwrap_or_default()
    }

    /// The one channel in a message to a peer, if it has no buffer and the code only takes from it.
    pub(super) fn reply_channel(&mut self, port: &Value, message: &Value) -> Option<Value> {
        matches!(port.as_own_channel()?.kind, ChannelKind::Peer(_)).then_some(())?;
        let (mut channels, mut others) = (Vec::new(), Vec::new());
        sort_out(message, &mut channels, &mut others);
        let [reply] = <[_; 1]>::try_from(channels).ok()?;
        let info = &self.channels[reply.as_own_channel()?.id as usize];
        let is_unbuffered = info.buffer.kind == Buffer::None && info.escapes.is_none();
        (is_unbuffered && others.iter().all(Value::is_plain) && self.uses_of(&reply) == Uses::TAKES)
            .then_some(reply)
    }

    /// The helpers that `models/caller.clj` is written with.
    pub(super) fn call_entry_helper(&mut self, mut state: State, name: &str, arguments: &[Value]) {
        let value = match (name, arguments) {
            ("argument", [position]) => self.input(None, position).unwrap_or_default(),
            ("caller.whim", []) => self.channel_of(&Value::Nil, ChannelKind::Peer(Peer::Closing)),
            ("caller.sort-out", [whole]) => {
                let (mut channels, mut others) = (Vec::new(), Vec::new());
                sort_out(whole, &mut channels, &mut others);
                Value::vector(vec![Value::vector(channels), Value::vector(others)])
            }
            ("caller.stop-function", [result]) => self.stop_function(result).unwrap_or_default(),
            ("caller.keep", _) => {
                self.lose(&mut state, arguments, Why::Returned);
                Value::Nil
            }
            ("caller.uses", [channel]) => {
                let uses = self.uses_of(channel);
                let has = |one| Value::Bool(uses.contains(one));
                Value::vector([Uses::PUTS, Uses::TAKES, Uses::CLOSES].map(has).into())
            }
            // What the process does is charged to the place that made the channel.
            ("caller.spawn", [channel, function]) => {
                let (function, site) = (function.clone(), self.made_at(channel));
                return self.stop(
                    state,
                    Effect::Spawn {
                        function,
                        result: Value::Nil,
                        site,
                        is_go: false,
                    },
                );
            }
            _ => return self.call_helper(state, name, arguments),
        };
        self.give(state, value);
    }
}
