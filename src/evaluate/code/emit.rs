//! The bookkeeping under `lower`: registers, labels, locals and what a closure captures.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::desugar::parks;
use super::form::{Form, Meaning, Symbol};
use super::instruction::{Instruction, Op, Operand, Pc, Register, Written};
use super::{Tables, Unit, UnitId};
use crate::evaluate::host::{Class, Classes};
use crate::evaluate::value::{Library, Value};

struct Local {
    name: String,
    operand: Operand,
    /// The position in `Emitter::scopes` of the function that it belongs to.
    scope: usize,
    outer: Option<Rc<Local>>,
}

/// The loop that a `recur` in tail position would go to.
pub struct Loop {
    pub head: Pc,
    pub variables: Vec<Register>,
    /// [`Env::in_parking_loop`] for the loop form itself.
    pub in_parking_loop: bool,
}

/// What a form inherits from the forms around it.
#[derive(Clone, Default)]
pub struct Env {
    locals: Option<Rc<Local>>,
    pub handler: Option<Pc>,
    pub exit: Option<Pc>,
    pub tail: Option<Rc<Loop>>,
    /// The next function is the body of a go block.
    pub starts_go: bool,
    /// The form is in a loop that parks, and not on its way out. core.async's compiler takes such a
    /// form apart, as it does one that parks itself.
    pub in_parking_loop: bool,
    /// What a call here would say of itself.
    pub written: Written,
}

/// The state of one closure, or of the closures of one `letfn`.
#[derive(Default)]
pub struct Scope {
    pub last_register: Register,
    /// Each register that holds a captured value, with its operand in the scope around.
    pub captures: Vec<(Register, Operand)>,
    pub code: Vec<Instruction>,
    pub labels: Vec<Pc>,
    /// The names that a `let` has bound in this stretch of a go block, where that `let` parks.
    pub parked_names: Vec<String>,
}

pub struct Emitter<'c> {
    pub classes: &'c Classes<'c>,
    pub(super) code: &'c Tables,
    pub unit_id: UnitId,
    pub unit: Unit,
    pub scopes: Vec<Scope>,
    /// The form is kept, so that no other can get its identity.
    sites: FxHashMap<usize, (u32, Form)>,
    /// How many instructions have been written.
    pub size: usize,
    /// How many forms are being lowered.
    pub depth: usize,
}

impl Env {
    fn locals(&self) -> impl Iterator<Item = &Local> {
        std::iter::successors(self.locals.as_deref(), |local| local.outer.as_deref())
    }

    pub fn local_names(&self) -> Vec<&str> {
        self.locals().map(|local| &*local.name).collect()
    }

    /// What a symbol means, unless it is a local.
    pub fn meaning<'f>(&self, form: &'f Form) -> Option<&'f Meaning> {
        let Symbol { text, meaning } = form.as_symbol()?;
        self.locals()
            .all(|local| local.name != *text)
            .then_some(meaning)
    }

    pub fn class(&self, form: &Form) -> Option<Class> {
        match self.meaning(form)? {
            Meaning::Class(class) => Some(*class),
            _ => None,
        }
    }

    /// Whether core.async's compiler takes this form apart, and so may change what it means.
    pub fn is_rewritten(&self, form: &Form) -> bool {
        parks(form)
            || (self.in_parking_loop && !self.written.is_verbatim && !self.is_constant(form))
    }

    /// True for a constant, or a literal collection of constants.
    fn is_constant(&self, form: &Form) -> bool {
        match self.meaning(form) {
            Some(Meaning::Class(_)) => true,
            Some(Meaning::Var(var)) => var.inlined.is_some(),
            _ if form.is_list() || form.as_symbol().is_some() => false,
            _ => form.parts().iter().all(|part| self.is_constant(part)),
        }
    }

    /// The environment for a form in which a go block cannot park.
    pub fn verbatim(&self) -> Self {
        let mut env = self.clone();
        env.written.is_verbatim = true;
        env
    }

    /// The environment for a form whose value is used by the form around it.
    pub fn for_value(&self) -> Self {
        let mut env = self.clone();
        (env.tail, env.written.is_test, env.written.maker) = (None, false, None);
        env
    }
}

pub fn helper(name: &str) -> Operand {
    Operand::Constant(Value::function(Library::Model, name))
}

impl<'c> Emitter<'c> {
    pub(super) fn new(
        classes: &'c Classes<'c>,
        code: &'c Tables,
        unit_id: UnitId,
        unit: Unit,
    ) -> Self {
        let (scopes, sites) = (vec![Scope::default()], FxHashMap::default());
        Self {
            classes,
            code,
            unit_id,
            unit,
            scopes,
            sites,
            size: 0,
            depth: 0,
        }
    }

    pub fn scope(&mut self) -> &mut Scope {
        self.scopes.last_mut().expect("the outermost scope stays")
    }

    pub fn register(&mut self) -> Register {
        self.scope().last_register += 1;
        self.scope().last_register
    }

    pub fn bind(&self, env: &mut Env, name: &str, operand: Operand) {
        let (name, scope, outer) = (name.to_owned(), self.scopes.len() - 1, env.locals.take());
        env.locals = Some(Rc::new(Local {
            name,
            operand,
            scope,
            outer,
        }));
    }

    /// The operand by which the current function reads a local. It captures the local if it must.
    pub fn local(&mut self, env: &Env, name: &str) -> Option<Operand> {
        let local = env.locals().find(|local| local.name == name)?;
        let mut operand = local.operand.clone();
        if matches!(operand, Operand::Constant(_)) {
            return Some(operand);
        }
        for scope in &mut self.scopes[local.scope + 1..] {
            let known = scope.captures.iter().find(|(_, outer)| *outer == operand);
            operand = Operand::Register(known.map(|(inner, _)| *inner).unwrap_or_else(|| {
                scope.last_register += 1;
                scope.captures.push((scope.last_register, operand));
                scope.last_register
            }));
        }
        Some(operand)
    }

    /// Appends an instruction, which inherits the handler and the loop that it may end.
    pub fn push(&mut self, env: &Env, instruction: Instruction) {
        let (handler, exit) = (env.handler, env.exit);
        self.size += 1;
        self.scope().code.push(Instruction {
            handler,
            exit,
            ..instruction
        });
    }

    pub fn emit(&mut self, env: &Env, op: Op, operands: Vec<Operand>) {
        self.push(env, Instruction::new(op, operands));
    }

    pub fn emit_into(&mut self, env: &Env, result: Register, op: Op, operands: Vec<Operand>) {
        let result = Some(result);
        self.push(
            env,
            Instruction {
                result,
                ..Instruction::new(op, operands)
            },
        );
    }

    /// Appends an instruction that gives a value.
    pub fn compute(&mut self, env: &Env, op: Op, operands: Vec<Operand>) -> Operand {
        let result = self.register();
        self.emit_into(env, result, op, operands);
        Operand::Register(result)
    }

    /// `compute` for a call that a report can point at.
    pub fn compute_at(
        &mut self,
        env: &Env,
        form: &Form,
        op: Op,
        operands: Vec<Operand>,
    ) -> Operand {
        let next = self.sites.len() as u32;
        let (site, _) = self
            .sites
            .entry(form.identity())
            .or_insert_with(|| (next, form.clone()));
        let written = Written {
            site: *site,
            ..env.written.clone()
        };
        let result = self.compute(env, op, operands);
        self.scope()
            .code
            .last_mut()
            .expect("it was just written")
            .written = Some(written);
        result
    }

    pub fn label(&mut self) -> Pc {
        self.scope().labels.push(0);
        self.scope().labels.len() as Pc - 1
    }

    pub fn place(&mut self, label: Pc) {
        let scope = self.scope();
        scope.labels[label as usize] = scope.code.len() as Pc;
    }

    /// Takes the instructions so far, with positions in place of labels.
    pub fn take_code(&mut self) -> Vec<Instruction> {
        let labels = std::mem::take(&mut self.scope().labels);
        let mut code = std::mem::take(&mut self.scope().code);
        code.iter_mut()
            .for_each(|instruction| instruction.locate(&labels));
        code
    }
}
