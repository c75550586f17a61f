//! Reads vars, and finds the code that a function can reach through them.

use std::rc::Rc;

use super::{IndexSet, Machine};
use crate::evaluate::code::{Instruction, Name, Operand};
use crate::evaluate::value::{GroupId, Traits, Value};

/// The most functions that are searched for channel operations.
const MAX_REACH: usize = 256;

impl Machine<'_> {
    /// The value of a var, which is noted as something that the proof has read.
    pub(super) fn value_of(&mut self, var: &Rc<Name>) -> Value {
        if let Some(value) = self.var_values.get(var) {
            return value.clone();
        }
        let mut value = Value::anything();
        if let Some(root) = self
            .world
            .var(var)
            .filter(|_| !self.premises.assigned.contains(var))
        {
            if root.is_function || !self.premises.unknown_data {
                value = root.value.clone();
            }
            self.notes.vars.insert(Rc::clone(var), root);
        }
        self.note_assignments(&value);
        self.var_values.insert(Rc::clone(var), value.clone());
        value
    }

    /// Notes the vars that a function may change, if its code is known.
    pub(super) fn note_assignments(&mut self, function: &Value) {
        if let Value::Closure(closure) = function {
            self.notes
                .assigned
                .extend(self.world.code.unit_of(closure).assigned.iter().cloned());
        }
    }

    /// Visits `group`, and the code of the functions that it names, directly or not, until `found`
    /// is true of one. Gives `None` if there were too many to tell.
    pub fn find_reachable(
        &mut self,
        group: GroupId,
        mut found: impl FnMut(GroupId) -> bool,
    ) -> Option<bool> {
        let mut reached = IndexSet::from_iter([group]);
        for index in 0..MAX_REACH {
            let Some(&group) = reached.get_index(index) else {
                return Some(false);
            };
            if found(group) {
                return Some(true);
            }
            self.world
                .code
                .each_instruction(group, &mut |_, instruction| {
                    for operand in &instruction.operands {
                        if let Operand::Var(var) = operand {
                            reached.extend(group_of(&self.value_of(var)));
                        }
                    }
                });
        }
        None
    }

    /// True unless the code in these values is known to name none of core.async's functions.
    pub(super) fn may_use_channels(&mut self, values: &[Value]) -> bool {
        let (code, mut groups, mut found) = (&self.world.code, Vec::new(), false);
        for value in values {
            value.visit(Traits::TRACKED, &mut |part| {
                groups.extend(group_of(part));
                found |= matches!(part, Value::Function(known) if known.library.is_async());
            });
        }
        let names_async = |group| code.any_instruction(group, Instruction::names_async);
        found
            || groups.into_iter().any(|group| {
                let known = self.summaries.channel_users.get(&group).copied();
                let uses =
                    known.unwrap_or_else(|| self.find_reachable(group, names_async) != Some(false));
                self.summaries.channel_users.insert(group, uses);
                uses
            })
    }
}

fn group_of(value: &Value) -> Option<GroupId> {
    match value {
        Value::Closure(closure) => Some(closure.group),
        _ => None,
    }
}
