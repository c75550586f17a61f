//! Lowers the forms that branch, loop, catch or make functions.

use std::rc::Rc;

use super::desugar::{always_recurs, may_recur, parks};
use super::emit::{Emitter, Env, Loop, Scope, helper};
use super::form::Form;
use super::instruction::{INTERFACES, Op, Operand, Pc, Register, Throw};
use super::lower::NIL;
use super::prepare::{self, prepare};
use super::reader::{call, template};
use super::{Arity, Group};
use crate::evaluate::host::Class;
use crate::evaluate::value::{GroupId, Value};

/// The environment for a test whose branches may leave the loop around it.
fn deciding<'f>(env: &Env, mut branches: impl Iterator<Item = &'f Form>) -> Env {
    let mut env = env.clone();
    if let Some(around) = env.tail.as_ref().filter(|_| !branches.all(always_recurs)) {
        env.exit = Some(around.head);
    }
    env
}

/// `(name [this x] body)` as an arity. A `recur` in a method leaves out the object.
fn method_arity(method: &Form) -> Form {
    let signature = method.part(1);
    let bindings = signature
        .parts_from(1)
        .iter()
        .flat_map(|name| [name.clone(), name.clone()]);
    let body = call(
        "loop*",
        &[&[Form::vector(bindings)], method.parts_from(2)].concat(),
    );
    Form::list([signature, body])
}

fn guarded(env: &Env, handler: Pc) -> Env {
    let mut env = env.for_value();
    env.handler = Some(handler);
    env
}

impl Emitter<'_> {
    fn leave(&mut self, env: &Env, result: Register, value: Operand, end: Pc) {
        self.emit_into(env, result, Op::Move, vec![value]);
        self.emit(env, Op::Jump(end), vec![]);
    }

    /// Lowers each form at its label, to leave its value in one register.
    fn branches(&mut self, env: &Env, branches: Vec<(Pc, Form)>) -> Option<Operand> {
        let (result, end) = (self.register(), self.label());
        let mut gives = None;
        let may_leave = env.in_parking_loop && branches.iter().any(|it| may_recur(&it.1));
        let mut leaving = env.clone();
        leaving.in_parking_loop = env.tail.as_ref().is_some_and(|it| it.in_parking_loop);
        let start_stretch = |emitter: &mut Self, label| {
            emitter.place(label);
            let names = &mut emitter.scope().parked_names;
            if !names.is_empty() && branches.iter().any(|it| parks(&it.1)) {
                names.clear();
            }
        };
        for (label, form) in &branches {
            start_stretch(self, *label);
            let leaves = may_leave && !may_recur(form);
            if let Some(value) = self.lower(if leaves { &leaving } else { env }, form) {
                self.leave(env, result, value, end);
                gives = Some(Operand::Register(result));
            }
        }
        start_stretch(self, end);
        gives
    }

    pub(super) fn conditional(&mut self, env: &Env, form: &Form) -> Option<Operand> {
        let (then, otherwise) = (form.part(2), form.part(3));
        let mut testing = deciding(env, [&then, &otherwise].into_iter()).for_value();
        testing.written.is_test = true;
        let value = self.lower(&testing, &form.part(1)).unwrap_or(NIL);
        let (yes, no) = (self.label(), self.label());
        self.emit(&testing, Op::Branch { otherwise: no }, vec![value]);
        self.branches(env, vec![(yes, then), (no, otherwise)])
    }

    /// The host has turned each test into a vector of constants.
    pub(super) fn case(&mut self, env: &Env, form: &Form) -> Option<Operand> {
        let pairs = form.parts_from(2).chunks_exact(2);
        let default = pairs.remainder().first().cloned();
        let no_match = "(throw (new java.lang.IllegalArgumentException) :no-match)";
        let default = default.unwrap_or_else(|| template(no_match, []));
        let testing = deciding(env, pairs.clone().map(|pair| &pair[1]).chain([&default]));
        let mut value = self.value(&testing, &form.part(1));
        if form.meta().confuses_go && env.is_rewritten(form) {
            value = self.unknown_call(&testing, form, vec![value]);
        }
        let (mut clauses, mut branches) = (Vec::new(), Vec::new());
        for pair in pairs {
            let label = self.label();
            let constants = pair[0].parts().iter().filter_map(Form::as_constant);
            clauses.extend(constants.map(|constant| (constant.clone(), label)));
            branches.push((label, pair[1].clone()));
        }
        let otherwise = self.label();
        branches.push((otherwise, default));
        self.emit(&testing, Op::Case { clauses, otherwise }, vec![value]);
        self.branches(env, branches)
    }

    /// Lowers `body` as the target of a `recur` to `names`, which start as `initial`. `parks` is
    /// true for a loop that parks.
    fn loop_body(
        &mut self,
        env: &Env,
        names: &[&Form],
        initial: Vec<Operand>,
        (body, parks): (&[Form], bool),
    ) -> Option<Operand> {
        let variables: Vec<_> = names.iter().map(|_| self.register()).collect();
        let head = self.label();
        self.emit(
            env,
            Op::Enter {
                variables: variables.clone(),
                head,
                loops: false,
                tallies: Vec::new(),
            },
            initial,
        );
        self.place(head);
        let mut env = self.with_variables(env, names, &variables);
        env.tail = Some(Rc::new(Loop {
            head,
            variables,
            in_parking_loop: env.in_parking_loop,
        }));
        env.in_parking_loop |= parks && body.last().is_some_and(may_recur);
        (env.exit, env.written.is_test) = (None, false);
        self.body(&env, body)
    }

    fn with_variables(&mut self, env: &Env, names: &[&Form], variables: &[Register]) -> Env {
        let mut env = env.clone();
        for (name, &variable) in names.iter().zip(variables) {
            let value = self.hinted(&env, &name.meta().tag, Operand::Register(variable));
            self.bind(&mut env, name.text().unwrap_or_default(), value);
        }
        env
    }

    pub(super) fn looping(&mut self, env: &Env, form: &Form) -> Option<Operand> {
        let bindings = form.part(1);
        let (mut inner, mut names, mut initial) = (env.clone(), Vec::new(), Vec::new());
        for pair in bindings.parts().chunks_exact(2) {
            let value = self.value(&inner, &pair[1]);
            self.bind(
                &mut inner,
                pair[0].text().unwrap_or_default(),
                value.clone(),
            );
            names.push(&pair[0]);
            initial.push(value);
        }
        self.loop_body(env, &names, initial, (form.parts_from(2), parks(form)))
    }

    pub(super) fn recur(&mut self, env: &Env, form: &Form) -> Option<Operand> {
        let arguments = form.parts_from(1);
        let Some(target) = env
            .tail
            .as_ref()
            .filter(|it| it.variables.len() == arguments.len())
        else {
            return Some(self.opaque(env, form));
        };
        let (variables, control) = (target.variables.clone(), Default::default());
        let operands = self.values(env, arguments);
        self.emit(
            env,
            Op::Recur {
                variables,
                head: target.head,
                control,
            },
            operands,
        );
        None
    }

    pub(super) fn trying(&mut self, env: &Env, parts: &[Form]) -> Operand {
        let headed = |head| parts.iter().filter(move |part| part.head() == Some(head));
        let mut protected = parts.to_vec();
        if let Some(cleanup) = headed("finally").next() {
            protected.retain(|part| part.head() != Some("finally"));
            return self.finally(env, &protected, cleanup.parts_from(1));
        }
        protected.retain(|part| part.head() != Some("catch"));
        match &headed("catch").collect::<Vec<_>>()[..] {
            [] => self.value(env, &call("do", parts)),
            catches => self.catches(env, &protected, catches),
        }
    }

    fn catches(&mut self, env: &Env, protected: &[Form], catches: &[&Form]) -> Operand {
        let [handler, otherwise, end] = [(); 3].map(|()| self.label());
        let [result, thrown] = [(); 2].map(|()| self.register());
        let caught = |clause: &&Form| env.class(&clause.part(1)).unwrap_or(Class::THROWABLE);
        let clauses: Vec<_> = catches
            .iter()
            .map(|clause| (caught(clause), self.label()))
            .collect();
        let value = self.body(&guarded(env, handler), protected).unwrap_or(NIL);
        self.leave(env, result, value, end);
        self.place(handler);
        let catch = Op::Catch {
            clauses: clauses.clone(),
            otherwise,
            locked: false,
            reports: catches
                .iter()
                .any(|clause| clause.part(3).head() == Some("clojure.test/do-report")),
        };
        self.emit_into(env, thrown, catch, vec![]);
        for (clause, (_, label)) in catches.iter().zip(clauses) {
            self.place(label);
            let mut inner = env.for_value();
            self.bind(
                &mut inner,
                clause.part(2).text().unwrap_or_default(),
                Operand::Register(thrown),
            );
            let value = self.body(&inner, clause.parts_from(3)).unwrap_or(NIL);
            self.leave(env, result, value, end);
        }
        self.place(otherwise);
        self.emit(
            env,
            Op::Throw(Throw::Uncaught),
            vec![Operand::Register(thrown)],
        );
        self.place(end);
        Operand::Register(result)
    }

    fn finally(&mut self, env: &Env, protected: &[Form], cleanup: &[Form]) -> Operand {
        let [handler, otherwise, end] = [(); 3].map(|()| self.label());
        let thrown = self.register();
        let value = self.trying(&guarded(env, handler), protected);
        self.values(env, cleanup);
        self.emit(env, Op::Jump(end), vec![]);
        self.place(handler);
        let locked = cleanup
            .iter()
            .any(|form| form.head() == Some("monitor-exit"));
        self.emit_into(
            env,
            thrown,
            Op::Catch {
                clauses: vec![],
                otherwise,
                locked,
                reports: false,
            },
            vec![],
        );
        self.place(otherwise);
        self.values(env, cleanup);
        self.emit(
            env,
            Op::Throw(Throw::AfterFinally),
            vec![Operand::Register(thrown)],
        );
        self.place(end);
        value
    }

    /// `names` has the name by which the body can call each function of its group.
    fn arity(&mut self, env: &Env, names: &[Option<&str>], parts: &[Form]) -> Rc<Arity> {
        let mut env = env.for_value();
        (env.handler, env.exit) = (None, None);
        (env.written.is_verbatim, env.in_parking_loop) = (false, false);
        let is_go = std::mem::take(&mut env.starts_go);
        for (index, name) in names.iter().enumerate() {
            if let Some(name) = name {
                let sibling = self.compute(&env, Op::Sibling(index), vec![Operand::Register(0)]);
                self.bind(&mut env, name, sibling);
            }
        }
        let signature = parts.first().cloned().unwrap_or_else(|| Form::vector([]));
        let names: Vec<_> = signature
            .parts()
            .iter()
            .filter(|it| it.text() != Some("&"))
            .collect();
        let parameters: Vec<_> = names.iter().map(|_| self.register()).collect();
        let body = parts.get(1..).unwrap_or_default();
        let value = if body.last().is_some_and(may_recur) {
            let initial = parameters.iter().copied().map(Operand::Register).collect();
            self.loop_body(&env, &names, initial, (body, false))
        } else {
            let env = self.with_variables(&env, &names, &parameters);
            self.body(&env, body)
        };
        if let Some(value) = value {
            let value = self.hinted(&env, &signature.meta().tag, value);
            self.emit(&env, Op::Return, vec![value]);
        }
        let mut code = self.take_code();
        let merged = prepare(
            &mut code,
            self.scope().last_register as usize + 1,
            self.classes,
        );
        let mut arities = self.code.arities.borrow_mut();
        let id = self.code.first_id + arities.len() as u32;
        arities.push(Rc::new(Arity {
            id,
            unit: self.unit_id,
            is_model: self.unit.model.is_some(),
            has_rest: !names.is_empty() && names.len() < signature.parts().len(),
            is_go,
            parameters,
            code,
            merged,
        }));
        Rc::clone(arities.last().expect("it was just added"))
    }

    /// Lowers `fn*` forms in the current scope, which it ends. Gives what they capture.
    fn group(&mut self, env: &Env, names: &[&Form], forms: &[Form]) -> (GroupId, Vec<Operand>) {
        let mut functions = Vec::new();
        let mut is_named = !names.is_empty();
        for (index, form) in forms.iter().enumerate() {
            let own_name = form.parts().get(1).and_then(Form::text);
            let mut known: Vec<_> = names.iter().map(|name| name.text()).collect();
            known.resize(forms.len(), None);
            known[index] = own_name.or(known[index]);
            is_named |= own_name.is_some();
            let tail = form.parts_from(if own_name.is_some() { 2 } else { 1 });
            functions.push(match tail.first().is_some_and(Form::is_vector) {
                true => vec![self.arity(env, &known, tail)],
                false => tail
                    .iter()
                    .map(|arity| self.arity(env, &known, arity.parts()))
                    .collect(),
            });
        }
        let scope = self.scopes.pop().expect("the caller has opened a scope");
        let (captures, captured): (Vec<_>, _) = scope.captures.into_iter().unzip();
        let (is_top, is_model) = (self.scopes.len() == 1, self.unit.model.is_some());
        let flags = if is_model {
            vec![]
        } else {
            prepare::flags(&functions, &captures)
        };
        let mut groups = self.code.groups.borrow_mut();
        let id = self.code.first_id + groups.len() as GroupId;
        let (unit, is_named) = (self.unit_id, is_named || is_top);
        groups.push(Rc::new(Group {
            unit,
            is_model,
            is_named,
            functions,
            captures,
            flags,
        }));
        (id, captured)
    }

    pub(super) fn closure(&mut self, env: &Env, names: &[&Form], forms: &[Form]) -> Operand {
        self.scopes.push(Scope::default());
        let (group, captured) = self.group(env, names, forms);
        self.compute(env, Op::Closure(group), captured)
    }

    pub(super) fn letfn(&mut self, env: &Env, form: &Form) -> Option<Operand> {
        let bindings = form.part(1);
        let pairs = bindings.parts().chunks_exact(2);
        let (names, forms): (Vec<_>, Vec<_>) =
            pairs.map(|pair| (&pair[0], pair[1].clone())).unzip();
        if forms.iter().any(|function| function.head() != Some("fn*")) {
            return Some(self.opaque(env, form));
        }
        let group = self.closure(env, &names, &forms);
        let mut env = env.verbatim();
        for (index, name) in names.iter().enumerate() {
            let sibling = self.compute(&env, Op::Sibling(index), vec![group.clone()]);
            self.bind(&mut env, name.text().unwrap_or_default(), sibling);
        }
        self.body(&env, form.parts_from(2))
    }

    /// An object whose methods are closures. Each takes the object first, as in the source.
    pub(super) fn reify(&mut self, env: &Env, form: &Form) -> Operand {
        let methods: Vec<_> = form
            .parts_from(2)
            .iter()
            .filter(|part| part.is_list())
            .collect();
        let simple = |method: &Form| Some(method.head()?.rsplit('/').next()?.replace('-', "_"));
        let names: std::collections::BTreeSet<_> =
            methods.iter().filter_map(|it| simple(it)).collect();
        let mut operands = vec![
            helper("reify"),
            Operand::Constant(Value::keyword(INTERFACES)),
            self.value(env, &form.part(1)),
        ];
        for name in names {
            let own = methods
                .iter()
                .filter(|method| simple(method).as_ref() == Some(&name));
            let arities: Vec<_> = own.map(|method| method_arity(method)).collect();
            operands.push(Operand::Constant(Value::keyword(&name)));
            operands.push(self.closure(env, &[], &[call("fn*", &arities)]));
        }
        self.compute(env, Op::Call, operands)
    }

    /// Lowers a unit's function. It captures all of `outer`, in that order.
    pub(super) fn top_function(&mut self, function: &Form, outer: &[&str]) -> GroupId {
        let mut env = Env::default();
        env.written.line = self.unit.line;
        for name in outer {
            let register = Operand::Register(self.register());
            self.bind(&mut env, name, register);
        }
        self.scopes.push(Scope::default());
        for name in outer {
            self.local(&env, name);
        }
        self.group(&env, &[], std::slice::from_ref(function)).0
    }
}
