//! Calls of multimethods, and of the methods of protocols, records, types and `reify`.
//!
//! The host does the dispatch, on the real multimethod or protocol, and describes the function that
//! it leads to.

use super::calls::Arguments;
use super::lost_code::Callee;
use super::notes::{Assumption, Flags};
use super::state::State;
use super::{Following, Machine};
use crate::evaluate::code::{INTERFACES, Name, Operand};
use crate::evaluate::host::{Class, Classes, Datum};
use crate::evaluate::value::{Function, Library, Shape, Tag, Traits, Value};

/// The functions of clojure.core, and the methods of a multimethod, that change where calls lead.
pub(super) const CHANGERS: &[&str] = &[
    "extend",
    "derive",
    "underive",
    "prefer-method",
    "remove-method",
    "remove-all-methods",
    "addMethod",
    "preferMethod",
    "removeMethod",
];

/// The methods that clojure.core calls to print, compare or measure an object.
const INSPECTORS: &[&str] = &[
    "toString",
    "equals",
    "equiv",
    "hashCode",
    "hasheq",
    "compareTo",
    "count",
    "size",
    "length",
    "seq",
    "iterator",
    "contains",
    "containsKey",
    "getName",
    "getNamespace",
    "meta",
    "getData",
    "deref",
];

fn subject(function: &Function) -> Datum {
    Datum::Object(
        function
            .subject
            .expect("the host names what it dispatches on"),
    )
}

impl Machine<'_> {
    /// `name` is that of a member, or of a function of clojure.core.
    pub(super) fn note_change_of_dispatch(&mut self, name: &str) {
        if CHANGERS.contains(&name) {
            self.notes.flags |= Flags::CHANGES_DISPATCH;
        }
    }

    /// Adds the objects in a value whose own code may run when it is printed, compared or measured.
    pub(super) fn add_inspected(value: &Value, objects: &mut Vec<Value>) {
        let has = |name: &&str| Self::reified_method(value, name).is_some();
        match value {
            _ if !value.has(Traits::TRACKED) => {}
            Value::Boxed(boxed) if boxed.tag == Tag::Instance(Class::EXCEPTION_INFO) => {
                Self::add_inspected(&boxed.content, objects)
            }
            Value::Boxed(boxed)
                if matches!(boxed.tag, Tag::Instance(_)) || INSPECTORS.iter().any(has) =>
            {
                objects.push(value.clone())
            }
            Value::Collection(collection) => {
                (collection.parts.iter()).for_each(|part| Self::add_inspected(part, objects))
            }
            _ => {}
        }
    }

    /// Whether the body may set the var or the reference that holds a multimethod's own hierarchy.
    fn may_change_hierarchy(&mut self, multimethod: &Function) -> bool {
        match &*self.world.ask("hierarchy", [subject(multimethod)]) {
            Datum::List(name) => {
                let var = Name::new(name[0].text(), name[1].text());
                // A var that is read is known to be assigned by the next attempt, if it is.
                self.value_of(&var);
                self.premises.assigned.contains(&var)
            }
            is_elsewhere => is_elsewhere.is_truthy(),
        }
    }

    pub(super) fn call_multimethod(
        &mut self,
        state: State,
        multimethod: &Function,
        arguments: &[Value],
    ) {
        if self.premises.changes_dispatch || self.may_change_hierarchy(multimethod) {
            let unknown =
                Value::function_of(multimethod.library, &multimethod.name, multimethod.subject);
            return self.call_unknown(state, &unknown, arguments);
        }
        let value_of = self
            .world
            .value(&self.world.ask("dispatch-function", [subject(multimethod)]));
        let own = Value::function_of(Library::Model, &multimethod.name, multimethod.subject);
        self.call_helper(state, "dispatch", &[&[own, value_of], arguments].concat());
    }

    /// Gives the method for a dispatch value, or each method if that is not known.
    pub(super) fn choose_method(&mut self, state: State, multimethod: &Function, value: &Value) {
        let known = Datum::list(value.is_constant().then(|| self.world.describe(value)));
        let methods = self.world.values(
            self.world
                .ask("methods", [subject(multimethod), known])
                .items(),
        );
        if methods.is_empty() {
            return self.throw_surely(state, Class::ILLEGAL_ARGUMENT);
        }
        if !value.is_constant() {
            self.may_throw(&state, Class::ILLEGAL_ARGUMENT);
        }
        self.fork(state, methods, Self::give);
    }

    /// The class of a value at run time, if that is known exactly.
    fn exact_class(&self, value: &Value) -> Option<Class> {
        match (
            value.types().as_slice(),
            value.shape().and_then(Shape::exact_class),
        ) {
            (_, Some(class)) => Some(class),
            (&[class], _) => {
                (class.is_falsy() || self.world.classes.info(class).is_final).then_some(class)
            }
            _ => None,
        }
    }

    fn reified_method(target: &Value, name: &str) -> Option<Value> {
        let name = Value::keyword(&name.replace('-', "_"));
        let mut methods = target.inside("reify")?.parts().chunks(2);
        methods
            .find(|method| method[0] == name)
            .map(|method| method[1].clone())
    }

    /// The function for `(.name target argument...)`, if the target's own Clojure code has it.
    fn own_method(&self, name: &str, arguments: &[Value]) -> Option<Value> {
        let target = arguments.first()?;
        if let Some(method) = Self::reified_method(target, name) {
            return Some(method);
        }
        let is_own = target.is_record()
            || matches!(target, Value::Boxed(boxed) if matches!(boxed.tag, Tag::Instance(_)));
        let class = self
            .exact_class(target)
            .filter(|_| is_own && self.premises.following != Following::None)
            .filter(|_| self.world.field(target, name).is_none())?;
        let method = self
            .world
            .ask("own-method", [Datum::Object(class.0), name.into()]);
        method.some().map(|method| self.world.value(method))
    }

    /// A vector of the classes that declare the target's own methods.
    fn declaring_classes(&self, target: &Value) -> Option<Value> {
        let own_class = || Some(Value::vector(vec![Value::class(self.exact_class(target)?)]));
        Self::reified_method(target, INTERFACES)
            .or_else(own_class)
            .filter(Value::is_constant)
    }

    /// The declared types of a method of the target. It is `None` if the method is overloaded,
    /// since its name and its number of arguments then do not tell which code runs.
    fn signature(&self, name: &str, arguments: &[Value]) -> Option<Datum> {
        let (target, given) = arguments.split_first()?;
        let classes = self.declaring_classes(target)?;
        let mut signatures = self.world.signatures(&classes, name, given.len());
        signatures.pop().filter(|_| signatures.is_empty())
    }

    /// A hint or a declared type may make the JVM refuse the call of an object's own member. That
    /// is so rare that a proof allows for it, but a finding does not.
    pub(super) fn may_refuse_member(&mut self, state: &State) {
        if self.premises.is_session {
            self.may_throw(state, Class::THROWABLE);
        }
    }

    /// The function and the arguments that do the work of `(.name target argument...)`, if the
    /// target's own Clojure code has that method. A primitive type converts what passes through it.
    pub(super) fn own_call(&self, name: &str, arguments: &[Value]) -> Option<(Value, Vec<Value>)> {
        let method = self.own_method(name, arguments)?;
        let (target, given) = arguments.split_first()?;
        let signature = self.signature(name, arguments)?;
        let (result, parameters) = signature.items().split_first()?;
        let primitive = |declared: &Datum| declared.some().map(|it| Classes::primitive(it.text()));
        let converted = (parameters.iter().zip(given))
            .map(|(declared, argument)| primitive(declared).unwrap_or_else(|| argument.clone()));
        let arguments = [target.clone()].into_iter().chain(converted);
        Some(match primitive(result) {
            None => (method, arguments.collect()),
            Some(value) => (
                self.world.model(Library::Model, "giving")?,
                [value, method].into_iter().chain(arguments).collect(),
            ),
        })
    }

    /// Calls something that is not known to be a function, but may implement `IFn`.
    pub(super) fn call_object(&mut self, state: State, object: &Value, arguments: &[Value]) {
        let with_object = [std::slice::from_ref(object), arguments].concat();
        if let Some((method, with_object)) = self.own_call("invoke", &with_object) {
            self.may_refuse_member(&state);
            return self.invoke(state, &method, &with_object, Arguments::Computed);
        }
        let classes = &self.world.classes;
        let is_clojure = |class: Class| {
            classes.is_surely(object, &[Class::TYPE, Class::RECORD, Class::REF])
                || classes.info(class).name.contains("$reify__")
        };
        // A var that the body may set has lost its value, but is known to have held a function.
        let is_changed_var = match state.instruction().operands.first() {
            Some(Operand::Var(var)) if self.premises.assigned.contains(var) => {
                self.world.var(var).is_some_and(|root| root.is_function)
            }
            _ => false,
        };
        let is_library = match state.instruction().operands.first() {
            Some(Operand::Var(var)) if Library::of(&var.namespace).is_some() => {
                self.var_values.get(var) == Some(object)
            }
            _ => false,
        };
        if is_changed_var
            || object.inside("var").is_some()
            || self.exact_class(object).is_some_and(is_clojure)
        {
            self.assume(&state, Assumption::UnfollowedCode);
        } else if is_library {
            // It is no unknown that may hide a function of the body's.
            return self.call_unknown(state, &Value::Nil, arguments);
        } else {
            self.note_outside_call(&state, Callee::Function);
        }
        self.call_unknown(state, object, arguments);
    }

    pub(super) fn call_protocol_method(
        &mut self,
        state: State,
        method: &Function,
        arguments: &[Value],
    ) {
        let target = arguments.first().unwrap_or(&Value::Nil);
        let class = self.exact_class(target).map(|class| Datum::Object(class.0));
        let answer = self.world.ask(
            "implementation",
            [subject(method), class.into(), target.is_record().into()],
        );
        // What a function that was skipped has made is no object from outside.
        let is_from_outside = target.is_unknown()
            && self.exact_class(target).is_none()
            && !self.notes.flags.contains(Flags::SKIPPED_CODE);
        // A method of the same name may be that of another interface.
        let (name, interface) = (answer.at(0).text(), Class(answer.at(1).object()));
        let own = Self::reified_method(target, INTERFACES)
            .filter(|interfaces| interfaces.parts().contains(&Value::class(interface)))
            .and_then(|_| Self::reified_method(target, name));
        let is_inline = own.is_some() || self.world.classes.is_surely(target, &[interface]);
        let function = match (own, answer.at(2).some()) {
            _ if is_inline && !is_from_outside && self.signature(name, arguments).is_none() => {
                Value::function(Library::Model, "unfollowed")
            }
            (Some(own), _) => own,
            (None, Some(implementation)) if !self.premises.changes_dispatch => {
                self.world.value(implementation)
            }
            // An object that came from outside is like a function that did.
            (None, None) if is_from_outside => {
                let callee = Callee::Method(target.forgotten(), name.into(), method.subject);
                self.note_outside_call(&state, callee);
                return self.call_unknown(state, &Value::something(), arguments);
            }
            (None, _) => Value::function(Library::Model, "unfollowed"),
        };
        // A method that lacks the arity throws another error than a function would.
        if let Value::Closure(closure) = &function {
            let group = self.world.code.group(closure.group);
            if group.arity_for(closure.index, arguments.len()).is_none() {
                self.may_refuse_member(&state);
            }
        }
        self.invoke(state, &function, arguments, Arguments::Computed);
    }
}
