//! Turns a form into instructions. Lowering gives the operand of the form's value, or `None` if
//! the form always recurs. The forms that branch, loop or make functions are in `control`.

use super::desugar;
use super::emit::{Emitter, Env, helper};
use super::form::{Form, Kind, Meaning};
use super::instruction::{Literal, Mark, Member, MemberKind, Op, Operand, Throw};
use super::reader::call;
use crate::evaluate::host::Class;
use crate::evaluate::value::{Library, Value};

/// Past these limits a form is unknown code. The JVM cannot compile a method of that size.
const MAX_INSTRUCTIONS: usize = 30_000;
const MAX_DEPTH: usize = 2_000;

pub const NIL: Operand = Operand::Constant(Value::Nil);

/// The conversion that the compiler may make to fit a type hint.
fn conversion(tag: &str) -> Option<&'static str> {
    Some(match tag.trim_start_matches("java.lang.") {
        "long" | "Long" => "long",
        "double" | "Double" => "double",
        "float" | "Float" => "float",
        "int" | "Integer" | "short" | "Short" | "byte" | "Byte" => "int",
        "char" | "Character" => "char",
        _ => return None,
    })
}

impl Emitter<'_> {
    pub(super) fn lower(&mut self, env: &Env, form: &Form) -> Option<Operand> {
        let value = match form.kind() {
            Kind::Constant(value) => return Some(Operand::Constant(value.clone())),
            Kind::Symbol(symbol) => self.symbol(env, form, &symbol.text),
            _ if self.size > MAX_INSTRUCTIONS || self.depth > MAX_DEPTH => self.opaque(env, form),
            Kind::List(_) => {
                let mut env = env.clone();
                if form.meta().line.is_some() {
                    (env.written.line, env.written.column) = (form.meta().line, form.meta().column);
                }
                self.depth += 1;
                let value = self.list(&env, form);
                self.depth -= 1;
                value?
            }
            Kind::Vector(_) => return Some(self.collection(env, form, Literal::Vector)),
            Kind::Set(_) => return Some(self.collection(env, form, Literal::Set)),
            Kind::Map(_) => return Some(self.collection(env, form, Literal::Map)),
        };
        Some(self.hinted(env, &form.meta().tag, value))
    }

    /// Lowers a form that is not in tail position.
    pub(super) fn value(&mut self, env: &Env, form: &Form) -> Operand {
        self.lower(&env.for_value(), form).unwrap_or(NIL)
    }

    pub(super) fn values(&mut self, env: &Env, forms: &[Form]) -> Vec<Operand> {
        forms.iter().map(|form| self.value(env, form)).collect()
    }

    pub(super) fn body(&mut self, env: &Env, forms: &[Form]) -> Option<Operand> {
        let Some((last, statements)) = forms.split_last() else {
            return Some(NIL);
        };
        self.values(env, statements);
        self.lower(env, last)
    }

    /// A type hint proves nothing, but the compiler may convert a value to fit it.
    pub(super) fn hinted(&mut self, env: &Env, tag: &Option<String>, value: Operand) -> Operand {
        let Some(conversion) = tag.as_deref().and_then(conversion) else {
            return value;
        };
        let conversion = Operand::Constant(Value::keyword(conversion));
        self.compute(env, Op::Call, vec![helper("convert"), conversion, value])
    }

    pub(super) fn unknown_call(
        &mut self,
        env: &Env,
        form: &Form,
        mut operands: Vec<Operand>,
    ) -> Operand {
        operands.insert(0, Operand::Constant(Value::something()));
        self.compute_at(&env.for_value(), form, Op::Call, operands)
    }

    /// Code that is not followed, and may do anything with any local.
    pub(super) fn opaque(&mut self, env: &Env, form: &Form) -> Operand {
        let mut locals = env.local_names();
        locals.sort_unstable();
        locals.dedup();
        let operands = locals
            .iter()
            .filter_map(|name| self.local(env, name))
            .collect();
        self.unknown_call(env, form, operands)
    }

    fn symbol(&mut self, env: &Env, form: &Form, name: &str) -> Operand {
        if let Some(local) = self.local(env, name) {
            return local;
        }
        let value = self.global(env, form);
        match self.may_be_hidden(env, form) {
            true => self.compute(env, Op::Call, vec![helper("or-anything"), value]),
            false => value,
        }
    }

    fn global(&mut self, env: &Env, form: &Form) -> Operand {
        match env.meaning(form).unwrap_or(&Meaning::Nothing) {
            Meaning::Function(function) => Operand::Constant(function.clone()),
            Meaning::Class(class) => Operand::Constant(Value::class(*class)),
            Meaning::Var(var) => match &var.inlined {
                Some(value) => Operand::Constant(value.clone()),
                None if Library::of(&var.name.namespace).is_some() => {
                    Operand::Var(var.name.clone())
                }
                // The var may be one whose changes are followed, and then reading it is an effect.
                None => {
                    let value = self.compute(env, Op::Move, vec![Operand::Var(var.name.clone())]);
                    self.hinted(env, &var.tag, value)
                }
            },
            Meaning::Member(_, name) if name.starts_with('.') => {
                self.closure(env, &[], &[desugar::method_value(&name[1..])])
            }
            Meaning::Member(owner, name) => {
                self.interop(env, form, MemberKind::StaticField(*owner), name, &[])
            }
            Meaning::Constructor(_) | Meaning::Nothing => {
                self.compute(env, Op::Call, vec![helper("anything")])
            }
        }
    }

    fn interop(
        &mut self,
        env: &Env,
        form: &Form,
        kind: MemberKind,
        name: &str,
        arguments: &[Form],
    ) -> Operand {
        let (name, operands) = match arguments {
            // A go block evaluates the target last, and takes `.-name` for `.name`.
            [target, given @ ..] if kind == MemberKind::Instance && env.is_rewritten(form) => {
                let mut operands = self.values(env, given);
                operands.insert(0, self.value(env, target));
                (name.trim_start_matches('-').to_owned(), operands)
            }
            _ => (name.to_owned(), self.values(env, arguments)),
        };
        let mut env = env.clone();
        env.written.gets_no_future = form.meta().gets_no_future;
        self.compute_at(&env, form, Op::Interop(Member { kind, name }), operands)
    }

    /// `(. target member argument...)` or `(. target (member argument...))`.
    fn dot(&mut self, env: &Env, form: &Form) -> Operand {
        let (target, third) = (form.part(1), form.part(2));
        let call = if third.is_list() {
            third.parts()
        } else {
            form.parts_from(2)
        };
        let Some((name, arguments)) = call.split_first() else {
            return self.opaque(env, form);
        };
        // A syntax quote gives the member a namespace, which the compiler ignores.
        let name = name.text().unwrap_or_default();
        let name = name.rsplit_once('/').map_or(name, |(_, bare)| bare);
        match env.class(&target) {
            Some(owner) => self.interop(env, form, MemberKind::Static(owner), name, arguments),
            None => self.interop(
                env,
                form,
                MemberKind::Instance,
                name,
                &[&[target], arguments].concat(),
            ),
        }
    }

    pub(super) fn with_metadata(&mut self, env: &Env, form: &Form, value: Operand) -> Operand {
        let Some(extra) = &form.meta().extra else {
            return value;
        };
        // A go block neither parks there nor keeps the metadata.
        if desugar::parks(extra) {
            return self.opaque(env, form);
        }
        let with_meta = Operand::Constant(Value::function(Library::Core, "with-meta"));
        let operands = vec![with_meta, value, self.value(env, extra)];
        self.compute_at(&env.for_value(), extra, Op::Call, operands)
    }

    fn collection(&mut self, env: &Env, form: &Form, literal: Literal) -> Operand {
        self.depth += 1;
        let (literal, operands) = if literal == Literal::Map && env.is_rewritten(form) {
            // A go block then evaluates the keys first, and calls `hash-map`.
            let mut every_other = |start| {
                let forms = form.parts_from(start).iter().step_by(2);
                forms.map(|part| self.value(env, part)).collect::<Vec<_>>()
            };
            let entries = every_other(0).into_iter().zip(every_other(1));
            (Literal::HashMap, entries.flat_map(<[_; 2]>::from).collect())
        } else {
            (literal, self.values(env, form.parts()))
        };
        self.depth -= 1;
        let value = self.compute(env, Op::Collect(literal), operands);
        self.with_metadata(env, form, value)
    }

    fn bindings(&mut self, env: &Env, bindings: &Form) -> Env {
        let mut env = env.clone();
        for pair in bindings.parts().chunks_exact(2) {
            let value = self.value(&env, &pair[1]);
            let mut value = self.hinted(&env, &pair[0].meta().tag, value);
            if pair[0].meta().adapts {
                value = self.unknown_call(&env, &pair[0], vec![value]);
            } else if matches!(value, Operand::Var(_)) {
                value = self.compute(&env, Op::Move, vec![value]);
            }
            self.bind(&mut env, pair[0].text().unwrap_or_default(), value);
        }
        env
    }

    /// Notes the names of a `let` that parks, if they hide a var.
    fn note_parked_names(&mut self, env: &Env, form: &Form) {
        let names = form.part(1);
        let names = names.parts().iter().step_by(2).filter_map(Form::as_symbol);
        let mut hiding = names
            .filter(|it| matches!(it.meaning, Meaning::Var(_)))
            .peekable();
        if hiding.peek().is_some() && !env.in_parking_loop && desugar::parks(form) {
            (self.scope().parked_names).extend(hiding.map(|it| it.text.clone()));
        }
    }

    /// core.async's compiler puts the locals of a stretch of a go block in one `let`. So one may
    /// still hide a var after its own `let` has ended, until the block parks or takes a branch that
    /// does.
    fn may_be_hidden(&self, env: &Env, form: &Form) -> bool {
        let mut names = self.scopes.iter().flat_map(|scope| &scope.parked_names);
        names.any(|name| form.text() == Some(name)) && env.meaning(form).is_some()
    }

    /// `def`, `set!` or `var`.
    fn assignment(&mut self, env: &Env, form: &Form) -> Operand {
        let target = form.part(1);
        let Some(Meaning::Var(var)) = target.as_symbol().map(|symbol| &symbol.meaning) else {
            let operands = self.values(env, form.parts_from(if target.is_list() { 1 } else { 2 }));
            return self.unknown_call(env, form, operands);
        };
        self.unit.assigned.push(var.name.clone());
        let name =
            [&var.name.namespace, &var.name.name].map(|it| Operand::Constant(Value::keyword(it)));
        let var = self.compute(env, Op::Call, [&[helper("var")], &name[..]].concat());
        let values = self.values(env, form.parts_from(2));
        match (form.head(), values.last()) {
            (Some("def"), Some(value)) => {
                let operands = vec![helper("var.define"), var, value.clone()];
                self.compute_at(env, form, Op::Call, operands)
            }
            (Some("set!"), _) => self.unknown_call(env, form, [vec![var], values].concat()),
            _ => var,
        }
    }

    fn list(&mut self, env: &Env, form: &Form) -> Option<Operand> {
        let tail = form.parts_from(1);
        Some(match form.head().unwrap_or_default() {
            "do" => return self.body(env, tail),
            "if" => return self.conditional(env, form),
            "clojure.core/case" => return self.case(env, form),
            "loop*" => return self.looping(env, form),
            "recur" => return self.recur(env, form),
            "letfn*" => return self.letfn(env, form),
            "let*" => {
                let env = self.bindings(env, &form.part(1));
                let value = self.body(&env, form.parts_from(2));
                self.note_parked_names(&env, form);
                return value;
            }
            "fn*" => {
                let closure = self.closure(env, &[], std::slice::from_ref(form));
                self.with_metadata(env, form, closure)
            }
            "try" => self.trying(env, tail),
            "throw" => {
                let thrown = self.value(env, &form.part(1));
                // Only the default that `case` adds has a second part.
                let why = if tail.len() > 1 {
                    Throw::NoMatch
                } else {
                    Throw::Written
                };
                self.emit(env, Op::Throw(why), vec![thrown]);
                NIL
            }
            "." => self.dot(env, form),
            "new" => {
                let class = env.class(&form.part(1)).unwrap_or(Class::OBJECT);
                self.interop(
                    env,
                    form,
                    MemberKind::Constructor(class),
                    "new",
                    form.parts_from(2),
                )
            }
            "def" => self.assignment(&env.verbatim(), form),
            "set!" | "var" => self.assignment(env, form),
            name @ ("monitor-enter" | "monitor-exit") => {
                let operands = vec![helper(name), self.value(&env.verbatim(), &form.part(1))];
                self.compute_at(env, form, Op::Call, operands)
            }
            "reify*" => {
                let object = self.reify(env, form);
                self.with_metadata(env, form, object)
            }
            "case*" | "deftype*" | "clojure.core/import*" | "catch" | "finally" | "&" => {
                self.opaque(env, form)
            }
            "entente.gradual/static" => return self.marked(env, Mark::Static, tail),
            "entente.gradual/dynamic" => return self.marked(env, Mark::Dynamic, tail),
            "entente.impl.frontend.expanded/vouched" => {
                let mut env = env.clone();
                let number = form.part(2).as_constant().and_then(Value::as_int);
                env.written.maker = number.map(|number| number as u32);
                return self.lower(&env, &form.part(3));
            }
            _ => return self.invocation(env, form),
        })
    }

    fn marked(&mut self, env: &Env, mark: Mark, body: &[Form]) -> Option<Operand> {
        let mut env = env.clone();
        env.written.mark = Some(mark);
        self.unit.dynamic |= mark == Mark::Dynamic;
        self.body(&env, body)
    }

    fn invocation(&mut self, env: &Env, form: &Form) -> Option<Operand> {
        if self.may_be_hidden(env, &form.part(0)) {
            let operands = self.values(env, form.parts());
            return Some(self.compute_at(&env.for_value(), form, Op::Call, operands));
        }
        if let Some(simpler) = desugar::simplify(env, form) {
            return self.lower(env, &simpler);
        }
        let (head, arguments) = (form.part(0), form.parts_from(1));
        let meaning = env.meaning(&head).unwrap_or(&Meaning::Nothing);
        let known = |(library, name)| Operand::Constant(Value::function(library, name));
        let method = head
            .text()
            .and_then(|text| text.rsplit('/').next()?.strip_prefix('.'));
        let callee = match (meaning, meaning.function_name()) {
            (_, Some(named @ (library, "go" | "thread" | "io-thread"))) if library.is_async() => {
                let thunk = call("fn*", &[&[Form::vector([])], arguments].concat());
                let mut inside = env.clone();
                inside.starts_go = named.1 == "go";
                let operands = vec![known(named), self.closure(&inside, &[], &[thunk])];
                return Some(self.compute_at(env, form, Op::Call, operands));
            }
            (_, Some(named @ (Library::EntenteAsync, "<!" | ">!" | "alts!"))) => known(named),
            (Meaning::Var(var), _) if var.is_macro => return Some(self.opaque(env, form)),
            (Meaning::Var(var), _) if var.inlined.is_none() => Operand::Var(var.name.clone()),
            (Meaning::Var(_) | Meaning::Function(_), _) => self.value(env, &head),
            _ if method.is_some_and(|name| !name.is_empty()) && !arguments.is_empty() => {
                let name = method.unwrap_or_default();
                return Some(self.interop(env, form, MemberKind::Instance, name, arguments));
            }
            (Meaning::Member(owner, name), _) => {
                return Some(self.interop(env, form, MemberKind::Static(*owner), name, arguments));
            }
            (Meaning::Constructor(class), _) => {
                return Some(self.interop(
                    env,
                    form,
                    MemberKind::Constructor(*class),
                    "new",
                    arguments,
                ));
            }
            _ => self.value(env, &head),
        };
        let is_alts = |(library, name): (Library, _)| {
            library.is_async() && matches!(name, "alts!" | "alts!!")
        };
        let is_select = meaning.function_name().is_some_and(is_alts);
        let mut operands = vec![callee];
        let ports = match form.part(1) {
            _ if !is_select => None,
            ports if ports.is_vector() => Some(self.ports(env, &ports)),
            _ => desugar::ports_in_any_order(env, form).map(|ports| self.value(env, &ports)),
        };
        let others = &arguments[usize::from(ports.is_some())..];
        operands.extend(ports);
        operands.extend(self.values(env, others));
        let mut env = env.clone();
        env.written.roles = desugar::roles(&form.part(1)).filter(|_| !is_select);
        let value = self.compute_at(&env, form, Op::Call, operands);
        let is_park = |(library, name): (Library, _)| {
            library.is_async() && matches!(name, "<!" | ">!" | "alts!")
        };
        if meaning.function_name().is_some_and(is_park) {
            self.scope().parked_names.clear();
        }
        Some(match meaning {
            Meaning::Var(var) => self.hinted(&env, &var.tag, value),
            _ => value,
        })
    }

    /// Gives each port of a literal vector an identity, so that the one chosen can be compared
    /// with the local that named it.
    fn ports(&mut self, env: &Env, ports: &Form) -> Operand {
        let mut operands = Vec::new();
        for choice in ports.parts() {
            let is_put = choice.is_vector() && choice.parts().len() == 2;
            let port = self.value(env, if is_put { &choice.parts()[0] } else { choice });
            if let Some(register) = port.register() {
                self.emit_into(
                    env,
                    register,
                    Op::Call,
                    vec![helper("name-port"), port.clone()],
                );
            }
            operands.push(if is_put {
                let put = vec![port, self.value(env, &choice.part(1))];
                self.compute(env, Op::Collect(Literal::Vector), put)
            } else {
                port
            });
        }
        self.compute(env, Op::Collect(Literal::Vector), operands)
    }
}
