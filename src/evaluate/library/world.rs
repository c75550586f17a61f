//! What all attempts at one analysis share: the host, its answers so far, and the lowered code.

use std::cell::{Cell, RefCell};
use std::hash::Hash;
use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::pure::Outcome;
use super::sorts::Sort;
use crate::check::format::program::ProtocolId;
use crate::evaluate::code::{Code, Models, Name, Unit, read_source};
use crate::evaluate::host::{Class, Classes, Datum, Handle, Host};
use crate::evaluate::value::{GroupId, Value};
use crate::protocol::SortId;

/// Keeps answers. Working one out may ask for others.
pub struct Memo<K, V>(RefCell<FxHashMap<K, V>>);

impl<K, V> Default for Memo<K, V> {
    fn default() -> Self {
        Self(RefCell::default())
    }
}

impl<K: Eq + Hash, V: Clone> Memo<K, V> {
    pub fn get_or(&self, key: K, find: impl FnOnce(&K) -> V) -> V {
        if let Some(known) = self.0.borrow().get(&key) {
            return known.clone();
        }
        let found = find(&key);
        self.0.borrow_mut().insert(key, found.clone());
        found
    }
}

/// What a var holds.
#[derive(Clone)]
pub struct VarRoot {
    pub value: Value,
    pub is_function: bool,
    /// The host's record of the var and its root, which a proof keeps.
    pub witness: Handle,
}

pub struct World<'h> {
    pub host: &'h dyn Host,
    pub classes: Classes<'h>,
    pub code: Code<'h>,
    /// For each predicate such as `string?`, the classes whose instances it accepts.
    pub(super) class_tests: FxHashMap<String, Vec<Class>>,
    pub(super) models: Memo<usize, Value>,
    pub(super) calls: Memo<(String, Vec<Value>), Option<Outcome>>,
    pub(super) sorts: Memo<(ProtocolId, SortId), Rc<Sort>>,
    /// The arguments of an entry point and their parts, each as its whole and its key.
    pub inputs: RefCell<Vec<(Option<u32>, Value)>>,
    /// The closure that each loaded function is, if its source is known.
    pub closures: Memo<Handle, Option<Value>>,
    /// What the host's work has cost since the machine last charged it to the budget.
    pub unpaid_steps: Cell<i64>,
    sources: Memo<Handle, GroupId>,
    vars: Memo<Rc<Name>, Option<VarRoot>>,
    answers: Memo<Datum, Rc<Datum>>,
}

impl<'h> World<'h> {
    pub fn new(host: &'h dyn Host, models: &'h Models, class_tests: &Datum) -> Self {
        let test = |entry: &Datum| {
            let classes = entry
                .at(1)
                .items()
                .iter()
                .map(|class| Class(class.object()));
            (entry.at(0).text().to_owned(), classes.collect())
        };
        Self {
            host,
            classes: Classes::new(host),
            code: Code::new(models),
            class_tests: class_tests.items().iter().map(test).collect(),
            models: Memo::default(),
            calls: Memo::default(),
            sorts: Memo::default(),
            inputs: RefCell::default(),
            closures: Memo::default(),
            unpaid_steps: Cell::default(),
            sources: Memo::default(),
            vars: Memo::default(),
            answers: Memo::default(),
        }
    }

    /// Asks the host, unless it has answered this before.
    pub fn ask<const N: usize>(&self, kind: &str, arguments: [Datum; N]) -> Rc<Datum> {
        let ask = |request: &Datum| Rc::new(self.host.answer(request.clone()));
        self.answers.get_or(Datum::tagged(kind, arguments), ask)
    }

    /// Gives `None` for a var that is dynamic or does not exist.
    pub fn var(&self, var: &Rc<Name>) -> Option<VarRoot> {
        self.vars.get_or(Rc::clone(var), |var| {
            let answer = self
                .host
                .ask("var", [var.namespace.as_str(), &var.name].map(Datum::from));
            answer.some().map(|answer| match *answer {
                Datum::Object(witness) => VarRoot {
                    witness,
                    is_function: true,
                    value: self.library_function(&var.namespace, &var.name),
                },
                _ => VarRoot {
                    witness: answer.at(0).object(),
                    is_function: answer.at(1).is_truthy(),
                    value: self.value(answer.at(2)),
                },
            })
        })
    }

    /// The code of one of the host's `Source` objects.
    pub fn source(&self, source: Handle) -> GroupId {
        self.sources.get_or(source, |_| {
            let answer = self.host.ask("source", [Datum::Object(source)]);
            let literals = self.values(answer.get("literals").items());
            let [outer, texts, symbols, form] =
                [0, 1, 2, 3].map(|index| answer.get("code").at(index));
            let unit = Unit {
                file: answer.get("file").clone(),
                line: answer.get("line").some().map(|line| line.int() as u32),
                plain: answer.get("plain").some().cloned(),
                ..Unit::default()
            };
            let outer: Vec<_> = outer.items().iter().map(Datum::text).collect();
            let form = read_source(&literals, texts, symbols, form);
            self.code.lower(&self.classes, unit, &form, &outer)
        })
    }

    /// The name of the role that a value surely stands for.
    pub fn role_name(&self, role: &Value) -> Option<String> {
        let answer = self.ask("role-name", [self.role_designator(role)?, Datum::Nil]);
        answer.some().map(|name| name.text().to_owned())
    }

    /// The description of a value by which the host can look a role up.
    pub fn role_designator(&self, role: &Value) -> Option<Datum> {
        match role {
            Value::Function(known) if known.name == "role" => {
                Some(Datum::tagged("constant", [Datum::Object(known.subject?)]))
            }
            _ => role.is_scalar().then(|| self.describe(role)),
        }
    }
}
