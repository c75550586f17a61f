//! Register code, in which a process's local state is just a position and its live registers.
//!
//! The host expands a body's macros and resolves its symbols. `lower` turns that form into
//! instructions, and `prepare` works out what the machine needs to know about each of them. For
//! example, `(fn [c] (a/>!! c (inc 1)))` becomes:
//!
//! ```text
//! 0  call    r2 <- inc 1
//! 1  call    r3 <- a/>!! r1 r2
//! 2  return  r3
//! ```

mod control;
mod desugar;
mod emit;
mod form;
mod instruction;
mod lower;
mod prepare;
mod reader;
mod source;

use std::cell::RefCell;
use std::rc::Rc;

use rustc_hash::FxHashMap;

pub use form::{Form, Name};
pub use instruction::{
    At, Handlers, INTERFACES, Instruction, Literal, Mark, Member, MemberKind, Op, Operand,
    Operation, Pc, Register, Registers, Throw, WAITING_FUNCTIONS, WAITING_METHODS,
};
pub use reader::read_all;
pub use source::read_source;

use super::host::{Classes, Datum};
use super::value::{Closure, GroupId, Value};

pub type UnitId = u32;

/// The code of one top-level form: a session's body, a `defn` or a model.
#[derive(Default)]
pub struct Unit {
    /// The name of the model that this is.
    pub model: Option<String>,
    pub file: Datum,
    pub line: Option<u32>,
    /// Set if this was read again from its file. It is the host's name for it.
    pub plain: Option<Datum>,
    /// It has a `g/dynamic`.
    pub dynamic: bool,
    /// The vars that it defines, sets or names with `var`. They may change while it runs.
    pub assigned: Vec<Rc<Name>>,
}

/// The functions of one `fn` form or one `letfn`, which capture the same locals.
pub struct Group {
    pub unit: UnitId,
    pub is_model: bool,
    /// It has a name, by which it may call itself.
    pub is_named: bool,
    /// The arities of each function.
    pub functions: Vec<Vec<Rc<Arity>>>,
    pub captures: Vec<Register>,
    /// The positions in `captures` of the values that it branches on.
    pub flags: Vec<usize>,
}

pub struct Arity {
    pub id: u32,
    pub unit: UnitId,
    pub is_model: bool,
    /// It is the body of a go block, so the parking operations that are written in it work.
    pub is_go: bool,
    pub parameters: Vec<Register>,
    pub has_rest: bool,
    pub code: Vec<Instruction>,
    /// The registers in which branches leave their value.
    pub merged: Registers,
}

/// The ids of the models' units, groups and arities start here.
const FIRST_MODEL_ID: u32 = 1 << 31;

/// Lowered code. An id is a position in one of these tables, plus `first_id`.
#[derive(Default)]
struct Tables {
    first_id: u32,
    units: RefCell<Vec<Rc<Unit>>>,
    groups: RefCell<Vec<Rc<Group>>>,
    arities: RefCell<Vec<Rc<Arity>>>,
}

/// The models that have been lowered. They outlive an analysis, so the order of their ids depends
/// on earlier analyses, and no result may depend on it.
pub struct Models {
    tables: Tables,
    groups: RefCell<FxHashMap<usize, GroupId>>,
}

/// All the code that one analysis can run.
pub struct Code<'m> {
    own: Tables,
    models: &'m Models,
}

impl Default for Models {
    fn default() -> Self {
        let tables = Tables {
            first_id: FIRST_MODEL_ID,
            ..Tables::default()
        };
        let groups = RefCell::default();
        Self { tables, groups }
    }
}

impl Group {
    /// The arity of function number `index` that takes `count` arguments.
    pub fn arity_for(&self, index: usize, count: usize) -> Option<&Rc<Arity>> {
        let arities = || self.functions[index].iter();
        let fixed = arities().find(|arity| !arity.has_rest && arity.parameters.len() == count);
        fixed.or_else(|| {
            arities().find(|arity| arity.has_rest && arity.parameters.len() <= count + 1)
        })
    }
}

impl Tables {
    fn lower(&self, classes: &Classes, unit: Unit, function: &Form, outer: &[&str]) -> GroupId {
        let id = self.first_id + self.units.borrow().len() as UnitId;
        let mut emitter = emit::Emitter::new(classes, self, id, unit);
        let group = emitter.top_function(function, outer);
        self.units.borrow_mut().push(Rc::new(emitter.unit));
        group
    }
}

impl<'m> Code<'m> {
    pub fn new(models: &'m Models) -> Self {
        let own = Tables::default();
        Self { own, models }
    }

    /// Lowers a `fn*` form, which captures the locals named `outer`.
    pub fn lower(&self, classes: &Classes, unit: Unit, function: &Form, outer: &[&str]) -> GroupId {
        self.own.lower(classes, unit, function, outer)
    }

    /// The group of the model with this number. If it is not lowered yet, `read` gives it.
    pub fn model(
        &self,
        classes: &Classes,
        number: usize,
        read: impl FnOnce() -> (Unit, Form),
    ) -> GroupId {
        let Models { tables, groups } = self.models;
        *groups.borrow_mut().entry(number).or_insert_with(|| {
            let (unit, function) = read();
            tables.lower(classes, unit, &function, &[])
        })
    }

    fn entry<T>(&self, id: u32, table: impl Fn(&Tables) -> &RefCell<Vec<Rc<T>>>) -> Rc<T> {
        let tables = if id < FIRST_MODEL_ID {
            &self.own
        } else {
            &self.models.tables
        };
        Rc::clone(&table(tables).borrow()[(id - tables.first_id) as usize])
    }

    pub fn unit(&self, id: UnitId) -> Rc<Unit> {
        self.entry(id, |tables| &tables.units)
    }

    pub fn group(&self, id: GroupId) -> Rc<Group> {
        self.entry(id, |tables| &tables.groups)
    }

    pub fn arity(&self, id: u32) -> Rc<Arity> {
        self.entry(id, |tables| &tables.arities)
    }

    pub fn unit_of(&self, closure: &Closure) -> Rc<Unit> {
        self.unit(self.group(closure.group).unit)
    }

    /// True if the value is the model of this name, or a closure that it made.
    pub fn is_made_by(&self, model: &str, value: &Value) -> bool {
        matches!(value, Value::Closure(f) if self.unit_of(f).model.as_deref() == Some(model))
    }

    /// Visits every instruction of a group and of the closures inside it.
    pub fn each_instruction(&self, group: GroupId, visit: &mut impl FnMut(At, &Instruction)) {
        for arity in self.group(group).functions.iter().flatten() {
            for (pc, instruction) in (0..).zip(&arity.code) {
                visit(
                    At {
                        arity: arity.id,
                        pc,
                    },
                    instruction,
                );
                if let Op::Closure(inner) = instruction.op {
                    self.each_instruction(inner, visit);
                }
            }
        }
    }

    pub fn any_instruction(
        &self,
        group: GroupId,
        mut test: impl FnMut(&Instruction) -> bool,
    ) -> bool {
        let mut found = false;
        self.each_instruction(group, &mut |_, instruction| {
            found = found || test(instruction)
        });
        found
    }
}
