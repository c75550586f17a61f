//! The names behind the ids of roles, sorts, variables and calls.

use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap};
use serde_json::Value;

use crate::protocol::action::{Expected, Move, RoleId, SortId};
use crate::protocol::limits::{self, MAX_ROLES, MAX_SORTS};
use crate::{Error, Result};

/// A host can give its verdicts on the sorts below this id in advance, so they are never released.
pub const FIXED_SORTS: u32 = 64;

#[derive(Default)]
pub struct Names {
    roles: IndexSet<String, FxBuildHasher>,
    sorts: Vec<String>,
    /// This is empty if the host chooses the ids of sorts itself.
    sort_ids: FxHashMap<String, u32>,
    variables: IndexSet<String, FxBuildHasher>,
    calls: FxHashMap<u32, (String, Value)>,
    call_ids: FxHashMap<(String, Value), u32>,
    free_calls: Vec<u32>,
    call_count: u32,
}

impl Names {
    pub fn role(&mut self, name: &str) -> Result<RoleId> {
        if let Some(id) = self.roles.get_index_of(name) {
            return Ok(RoleId(id as u32));
        }
        if self.roles.len() == MAX_ROLES {
            return Err(limits::roles());
        }
        Ok(RoleId(self.roles.insert_full(name.to_owned()).0 as u32))
    }

    pub fn role_count(&self) -> usize {
        self.roles.len()
    }

    pub fn role_name(&self, role: RoleId) -> &str {
        let name = self.roles.get_index(role.0 as usize);
        name.map_or("?", String::as_str)
    }

    pub fn sort(&mut self, label: &str) -> Result<SortId> {
        if let Some(sort) = self.find_sort(label) {
            return Ok(sort);
        }
        let sort = SortId(self.sorts.len() as u32);
        self.name_sort(sort, label)?;
        self.sort_ids.insert(label.to_owned(), sort.0);
        Ok(sort)
    }

    pub fn find_sort(&self, label: &str) -> Option<SortId> {
        self.sort_ids.get(label).copied().map(SortId)
    }

    pub fn name_sort(&mut self, sort: SortId, label: &str) -> Result<()> {
        let index = sort.0 as usize;
        if index >= MAX_SORTS {
            return Err(limits::sorts());
        }
        if index >= self.sorts.len() {
            self.sorts.resize(index + 1, String::new());
        }
        label.clone_into(&mut self.sorts[index]);
        Ok(())
    }

    pub fn sort_count(&self) -> usize {
        self.sorts.len()
    }

    pub fn sort_label(&self, sort: SortId) -> &str {
        let label = self.sorts.get(sort.base().0 as usize);
        label.map_or("?", String::as_str)
    }

    pub fn variable(&mut self, name: &str) -> u32 {
        self.variables.insert_full(name.to_owned()).0 as u32
    }

    pub fn call(&mut self, name: &str, args: &Value) -> u32 {
        let call = (name.to_owned(), args.clone());
        if let Some(&id) = self.call_ids.get(&call) {
            return id;
        }
        let id = self.free_calls.pop().unwrap_or_else(|| self.unnamed_call());
        self.calls.insert(id, call.clone());
        self.call_ids.insert(call, id);
        id
    }

    pub fn unnamed_call(&mut self) -> u32 {
        self.call_count += 1;
        self.call_count - 1
    }

    pub fn call_of(&self, id: u32) -> Option<&(String, Value)> {
        self.calls.get(&id)
    }

    pub fn forget_call(&mut self, id: u32) {
        if let Some(call) = self.calls.remove(&id) {
            self.call_ids.remove(&call);
            self.free_calls.push(id);
        }
    }

    pub fn check_role(&self, role: RoleId) -> Result<()> {
        if role.0 as usize >= self.roles.len() {
            return Err(Error::invalid(format!("No role has the id {}.", role.0)));
        }
        Ok(())
    }

    pub fn check_sort(&self, sort: SortId) -> Result<()> {
        if sort.0 as usize >= self.sorts.len() {
            return Err(Error::invalid(format!("No sort has the id {}.", sort.0)));
        }
        Ok(())
    }

    pub fn describe(&self, step: Move) -> Expected {
        match step {
            Move::Act(action, sort) => Expected {
                kind: action.kind.name(),
                sender: Some(self.role_name(action.from).to_owned()),
                receiver: Some(self.role_name(action.to).to_owned()),
                sort: sort.map(|sort| self.sort_label(sort).to_owned()),
            },
            Move::Wildcard => Expected {
                kind: "any",
                sender: None,
                receiver: None,
                sort: None,
            },
        }
    }
}
