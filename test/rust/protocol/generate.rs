//! Random protocols.

use std::sync::Arc;

use entente::protocol::{Action, Kind, Protocol, RoleId};
use fastrand::Rng;
use serde_json::{Map, Value, json};

use crate::support::{act, group, load};

#[derive(Clone, Debug)]
pub enum Form {
    Sync(u32, u32),
    Async(u32, u32),
    Close(u32, u32),
    Cat(Vec<Form>),
    Alt(Vec<Form>),
    Par(Vec<Form>),
    Star(Box<Form>),
    Causal(Box<Form>),
    /// A definition, which always stands behind an action.
    Call(usize),
}

#[derive(Debug)]
pub struct Sample {
    pub root: Form,
    pub definitions: Vec<Form>,
    pub roles: u32,
}

#[derive(Clone, Copy)]
pub struct Shape {
    pub roles: u32,
    pub depth: usize,
    pub width: usize,
    pub definitions: usize,
    pub loops: bool,
    pub par: bool,
    pub causal: bool,
}

pub fn message(rng: &mut Rng, roles: u32) -> Form {
    let from = rng.u32(..roles);
    let to = (from + rng.u32(1..roles)) % roles;
    match rng.u8(..5) {
        0 | 1 => Form::Sync(from, to),
        2 | 3 => Form::Async(from, to),
        _ => Form::Close(from, to),
    }
}

pub fn form(rng: &mut Rng, shape: Shape) -> Form {
    if shape.depth == 0 {
        return message(rng, shape.roles);
    }
    let depth = rng.usize(shape.depth.saturating_sub(2)..shape.depth);
    let inner = Shape { depth, ..shape };
    let several = |rng: &mut Rng| {
        (0..rng.usize(2..=shape.width))
            .map(|_| form(rng, inner))
            .collect()
    };
    match rng.u8(..12) {
        0 | 1 => Form::Alt(several(rng)),
        2 => Form::Alt(vec![form(rng, inner), Form::Cat(vec![])]),
        3 | 4 if shape.par => Form::Par(several(rng)),
        5 | 6 if shape.loops => Form::Star(Box::new(form(rng, inner))),
        7 if shape.causal => Form::Causal(Box::new(form(rng, inner))),
        8 | 9 if shape.definitions > 0 => Form::Cat(vec![
            message(rng, shape.roles),
            Form::Call(rng.usize(..shape.definitions)),
        ]),
        _ => Form::Cat(several(rng)),
    }
}

pub fn sample(rng: &mut Rng, shape: Shape) -> Sample {
    let small = Shape {
        depth: 2,
        causal: false,
        ..shape
    };
    // The way out keeps every state able to finish.
    let definition = |_| Form::Alt(vec![form(rng, small), message(rng, shape.roles)]);
    let definitions = (0..shape.definitions).map(definition).collect();
    Sample {
        root: form(rng, shape),
        definitions,
        roles: shape.roles,
    }
}

impl Form {
    fn json(&self) -> Value {
        let message = |op, from: &u32, to: &u32| act(op, &from.to_string(), &to.to_string());
        match self {
            Self::Sync(from, to) => message("sync", from, to),
            Self::Async(from, to) => message("async", from, to),
            Self::Close(from, to) => message("close", from, to),
            Self::Cat(parts) => group("cat", parts.iter().map(Self::json)),
            Self::Alt(parts) => group("alt", parts.iter().map(Self::json)),
            Self::Par(parts) => group("par", parts.iter().map(Self::json)),
            Self::Star(body) => group("star", [body.json()]),
            Self::Causal(body) => group("causal", [body.json()]),
            Self::Call(index) => json!({"op": "call", "name": index.to_string()}),
        }
    }
}

impl Sample {
    /// The protocol, in which role number n has the id n.
    pub fn load(&self) -> Arc<Protocol> {
        let named = |(index, form): (usize, &Form)| (index.to_string(), form.json());
        let definitions: Map<_, _> = self.definitions.iter().enumerate().map(named).collect();
        let mention = |role: u32| act("close", &role.to_string(), "0");
        let mut never = vec![json!({"op": "stuck"}), act("close", "0", "0")];
        never.extend((0..self.roles).map(mention));
        let root = group("alt", [group("cat", never), self.root.json()]);
        load(&root, &definitions.into())
    }

    pub fn actions(&self) -> Vec<Action> {
        let pairs = (0..self.roles).flat_map(|from| (0..self.roles).map(move |to| (from, to)));
        let kinds = |(from, to)| Kind::ALL.map(|kind| numbered(kind, from, to));
        pairs
            .filter(|(from, to)| from != to)
            .flat_map(kinds)
            .collect()
    }
}

pub fn numbered(kind: Kind, from: u32, to: u32) -> Action {
    let (from, to) = (RoleId(from), RoleId(to));
    Action { kind, from, to }
}
