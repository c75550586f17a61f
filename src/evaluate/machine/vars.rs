//! Reads vars, and finds the code that a function can reach through them.

use std::rc::Rc;

use super::lost_code::VAR_FINDERS;
use super::notes::Flags;
use super::state::State;
use super::{IndexSet, Machine};
use crate::evaluate::code::{Instruction, Name, Operand, WAITING_FUNCTIONS};
use crate::evaluate::value::{ChannelKind, Function, Library, Tag, Traits, Value};

/// The most functions that are searched for channel operations.
const MAX_REACH: usize = 256;

impl Machine<'_> {
    /// The value of a var, which is noted as something that the proof has read.
    pub(super) fn value_of(&mut self, var: &Rc<Name>) -> Value {
        if let Some(value) = self.var_values.get(var) {
            return value.clone();
        }
        if var.namespace == "clojure.core" {
            self.note_use_of(&var.name, var.name.starts_with("aset"));
            if var.name == "intern" {
                self.notes.flags |= Flags::SETS_ANY_VAR;
            } else if VAR_FINDERS.contains(&var.name.as_str()) {
                self.notes.flags |= Flags::FINDS_VARS;
            }
        }
        let mut value = Value::anything();
        if let Some(root) = self
            .world
            .var(var)
            .filter(|_| !self.premises.assigned.contains(var))
        {
            if root.is_function || !self.premises.unknown_data {
                value = self
                    .top_level_channel(var, &root.value)
                    .unwrap_or_else(|| self.world.classes.as_held(&root.value));
            }
            self.notes.vars.insert(Rc::clone(var), root);
        }
        self.note_assignments(&value);
        self.var_values.insert(Rc::clone(var), value.clone());
        value
    }

    /// Notes the hopes that a member, or a function of clojure.core, of this name puts in doubt.
    pub(super) fn note_use_of(&mut self, name: &str, is_mutation: bool) {
        self.note_change_of_dispatch(name);
        self.note_maker_of_suspects(name);
        self.note_canceller(name);
        if is_mutation {
            self.notes.flags |= Flags::MUTATES;
        }
        if matches!(name, "alterRoot" | "bindRoot") {
            self.notes.flags |= Flags::SETS_ANY_VAR;
        }
    }

    /// The atom that stands for a var, if this attempt follows the changes to it.
    pub(super) fn place_of(&mut self, var: &Rc<Name>) -> Option<Value> {
        // A library's var is read in place, with no instruction that could stop for its atom.
        let is_followed = self.premises.follows_vars && Library::of(&var.namespace).is_none();
        // A direct call of a protocol's method skips the var, if the object has its own.
        let may_be_skipped = || {
            let root = self
                .world
                .var(var)
                .map(|root| root.value)
                .unwrap_or_default();
            matches!(
                root.name_in(Library::Model),
                Some("protocol-method" | "unfollowed")
            )
        };
        (is_followed && self.premises.assigned.contains(var) && !may_be_skipped()).then(|| {
            let name = Value::keyword(&format!("{}/{}", var.namespace, var.name));
            let cell = self.channel_of(&name, ChannelKind::Cell);
            Value::boxed(Tag::Model("atom".into()), cell)
        })
    }

    /// `(var x)`, which is a handle round that atom or round nil.
    pub(super) fn name_var(&mut self, state: State, namespace: &Value, simple: &Value) {
        let [namespace, name] = [namespace, simple].map(|it| it.as_keyword().unwrap_or_default());
        self.notes.flags |= Flags::CHANNELS_IN_ATOMS;
        let var = Name::new(namespace, name);
        let place = self.place_of(&var);
        self.notes.named_vars.insert(var);
        self.give(
            state,
            Value::boxed(Tag::Model("var".into()), place.unwrap_or_default()),
        );
    }

    /// For each var that is followed, its atom and the value that it has at the start.
    pub(super) fn followed_vars(&mut self) -> Vec<Value> {
        let vars = self.premises.assigned.clone();
        let with_root = |var| {
            let root = self
                .world
                .var(&var)
                .map_or_else(Value::anything, |root| root.value);
            Some(Value::vector(vec![self.place_of(&var)?, root]))
        };
        vars.into_iter().filter_map(with_root).collect()
    }

    /// Notes the vars that a function may change, if its code is known.
    pub(super) fn note_assignments(&mut self, function: &Value) {
        if let Value::Closure(closure) = function {
            self.notes
                .assigned
                .extend(self.world.code.unit_of(closure).assigned.iter().cloned());
        }
    }

    /// Visits the closures in these values, and the functions that they name, directly or not,
    /// until `found` is true of one. Gives `None` if there were too many to tell.
    pub fn find_reachable(
        &mut self,
        values: &[Value],
        found: impl FnMut(&Self, &Value) -> bool,
    ) -> Option<bool> {
        self.find_among(values, true, found)
    }

    /// The same, but it looks into the source of a loaded function only if it `opens` those.
    pub(super) fn find_among(
        &mut self,
        values: &[Value],
        opens: bool,
        mut found: impl FnMut(&Self, &Value) -> bool,
    ) -> Option<bool> {
        let mut reached = IndexSet::default();
        values
            .iter()
            .for_each(|value| add_functions(&mut reached, value));
        for index in 0..MAX_REACH {
            let Some(function) = reached.get_index(index) else {
                return Some(false);
            };
            if found(self, function) {
                return Some(true);
            }
            let Value::Closure(closure) = function else {
                let opened = (opens && self.is_waiting_code(function)).then(|| self.open(function));
                add_functions(&mut reached, &opened.flatten().unwrap_or_default());
                continue;
            };
            self.world
                .code
                .each_instruction(closure.group, &mut |_, instruction| {
                    for operand in &instruction.operands {
                        if let Operand::Var(var) = operand {
                            add_functions(&mut reached, &self.value_of(var));
                        }
                    }
                });
        }
        None
    }

    /// True unless the functions in these values are known neither to use a channel nor to wait.
    pub(super) fn may_wait(&mut self, values: &[Value]) -> bool {
        let code = &self.world.code;
        let waits = |machine: &Self, function: &Value| match function {
            Value::Closure(closure) => code.any_instruction(closure.group, Instruction::may_wait),
            Value::Function(known) => {
                known.library.is_async()
                    || is_waiting_function(known)
                    || machine.is_waiting_code(function)
                    || matches!(
                        &*known.name,
                        "unfollowed" | "multimethod" | "protocol-method"
                    )
            }
            _ => false,
        };
        values
            .iter()
            .filter(|value| !value.is_plain())
            .any(|value| {
                if let Some(&known) = self.waiting.get(value) {
                    return known;
                }
                let answer = self.find_reachable(std::slice::from_ref(value), waits) != Some(false);
                self.waiting.insert(value.clone(), answer);
                answer
            })
    }
}

fn is_waiting_function(known: &Function) -> bool {
    known.library == Library::Core && WAITING_FUNCTIONS.contains(&known.name.as_str())
}

/// Adds the closures in a value, without what they capture, and the functions that are not pure.
pub(super) fn add_functions(functions: &mut IndexSet<Value>, value: &Value) {
    value.visit(Traits::TRACKED, &mut |part| match part {
        Value::Closure(closure) => _ = functions.insert(Value::closure(closure.group, 0, vec![])),
        Value::Function(known) if known.library != Library::Core || is_waiting_function(known) => {
            _ = functions.insert(part.clone())
        }
        _ => {}
    });
}
