//! Notes the suspects that a body makes, and calls the functions whose models they could belie.
//! See `host::contracts`.

use super::Machine;
use super::calls::Arguments;
use super::state::State;
use crate::evaluate::host::{Class, Contract, Datum};
use crate::evaluate::library::string_result;
use crate::evaluate::value::{Aliases, Shape, Value};

/// For each contract that the model of a function relies on, the argument that must keep it.
fn reliances<'v>(name: &str, arguments: &'v [Value]) -> Vec<(Contract, Option<&'v Value>)> {
    let storing = (Contract::Storing, arguments.first());
    let reducing = (Contract::Reducing, arguments.last());
    match name {
        "assoc" | "conj" | "rest" | "with-meta" => vec![storing],
        "filterv" | "frequencies" | "group-by" | "mapv" | "reduce" | "reduce-kv" => vec![reducing],
        "into" | "set" | "vec" => vec![storing, reducing],
        "apply" => vec![(Contract::Applying, arguments.first())],
        _ => vec![],
    }
}

impl Machine<'_> {
    /// `name` is that of a member, or of a function of clojure.core.
    pub(super) fn note_maker_of_suspects(&self, name: &str) {
        let suspects = &self.world.classes.suspects;
        match name {
            "sorted-map-by" => suspects.add(":sorted-by", Some(Class::ABSTRACT_MAP)),
            "aclone" | "aset" | "into-array" | "make-array" | "object-array" | "to-array"
            | "to-array-2d" | "toArray" => suspects.add(":array", None),
            "add-watch" | "addWatch" | "set-validator!" | "setValidator" => {
                suspects.add(":watched-atom", None)
            }
            _ => {}
        }
    }

    /// A survey has the functions of clojure.core that some code calls, and the objects that it
    /// makes or reads. Reading the description of an object notes it.
    pub(super) fn note_survey(&self, survey: &Datum) {
        for name in survey.at(0).items() {
            self.note_maker_of_suspects(name.text());
        }
        self.world.values(survey.at(1).items());
    }

    /// `methods` has each method's name and then its function.
    pub(super) fn note_reify(&mut self, methods: &[Value]) {
        for name in methods.iter().filter_map(Value::as_keyword) {
            self.notes.reified.insert(name.to_owned());
            self.world.classes.suspects.add(name, None);
        }
    }

    /// A proxy's class overrides every method, so only its map tells which ones are the user's.
    pub(super) fn init_proxy(&mut self, state: State, arguments: &[Value]) {
        if let [proxy, methods] = arguments {
            let known = methods.shaped(Shape::is_map);
            for name in known.into_iter().flat_map(|map| map.keys()) {
                let name = std::slice::from_ref(name);
                let keyword = self.world.call_pure("keyword", name, &Aliases::new(true));
                for sign in keyword.values.iter().filter_map(Value::as_keyword) {
                    let add = |class| self.world.classes.suspects.add(sign, Some(class));
                    proxy.types().iter().for_each(add);
                }
            }
        }
        self.call_unknown(state, &Value::something(), arguments);
    }

    /// Makes the call if a suspect may decide what it does. Otherwise it gives the state back.
    pub(super) fn call_on_suspect(
        &mut self,
        state: State,
        name: &str,
        arguments: &[Value],
    ) -> Option<State> {
        let classes = &self.world.classes;
        let may_break = |(contract, argument): (_, Option<_>)| {
            argument.is_some_and(|it| classes.may_break(contract, it))
        };
        if reliances(name, arguments).into_iter().any(may_break) {
            self.call_unknown(state, &Value::something(), arguments);
            return None;
        }
        let own_text = match (name, arguments) {
            ("str", [x]) if classes.may_break(Contract::Text, x) => {
                self.own_call("toString", arguments)
            }
            _ => None,
        };
        let Some((method, arguments)) = own_text else {
            return Some(state);
        };
        self.may_refuse_member(&state);
        self.invoke(state, &method, &arguments, Arguments::Computed);
        None
    }

    /// `str` of one object gives whatever its `toString` does, which may be nil.
    pub(super) fn may_lack_text(&self, value: &Value) -> bool {
        self.world.classes.may_break(Contract::Text, value)
    }

    /// What `(apply str argument... items)` gives.
    pub(super) fn applied_text(&self, arguments: &[Value]) -> Value {
        let may_be_nil = match arguments {
            [items] => self.world.classes.may_hold_breaker(Contract::Text, items),
            [first, _] => self.may_lack_text(first),
            _ => false,
        };
        match may_be_nil {
            true => Value::some(&[Class::STRING, Class::NIL]),
            false => Value::some(&[Class::STRING]),
        }
    }

    /// What a function of clojure.string gives.
    pub(super) fn string_result(&self, name: &str, arguments: &[Value]) -> Value {
        match (name, arguments) {
            ("join", [_]) => self.applied_text(arguments),
            // These give the text of a CharSequence that their argument has made.
            ("trim" | "triml" | "trimr", [text]) if self.may_lack_text(text) => Value::anything(),
            _ => string_result(name).unwrap_or_else(Value::anything),
        }
    }
}
