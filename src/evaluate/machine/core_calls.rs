//! Calls a function of clojure.core, by a rule, a model or the table of pure functions.

use super::calls::Arguments;
use super::lazy::can_step;
use super::notes::{Flags, Why};
use super::state::State;
use super::{Atoms, Machine};
use crate::evaluate::host::{Class, Contract};
use crate::evaluate::library::{Outcome, WAITS, exact};
use crate::evaluate::value::{Library, Shape, Tag, Traits, Value};

/// These walk all of their last argument at once.
const WHOLE_CONSUMERS: &[&str] = &[
    "count",
    "vec",
    "set",
    "into",
    "last",
    "reverse",
    "sort",
    "frequencies",
];

/// `apply` walks all the arguments that it gives one of these, at once.
const EAGER_VARIADICS: &[&str] = &[
    "+", "+'", "*", "*'", "-", "/", "max", "min", "str", "pr-str", "print", "println", "prn",
    "list", "vector", "hash-map", "hash-set", "merge",
];

/// These keep nothing of an argument, but may call its methods.
const INSPECTING: &[&str] = &[
    "=",
    "not=",
    "compare",
    "distinct?",
    "hash",
    "count",
    "empty?",
    "contains?",
    "name",
    "namespace",
    "meta",
    "ex-data",
    "type",
    "str",
    "format",
    "pr-str",
    "prn-str",
    "print-str",
    "println-str",
    "print",
    "println",
    "prn",
    "printf",
];

/// These call no function, and do not throw on what an atom that is used with them usually holds.
const SAFE_CHANGES: &[&str] = &[
    "assoc", "assoc-in", "conj", "dec", "disj", "dissoc", "inc", "merge", "not",
];

/// True if a consumer with these first arguments may throw before it has walked all of its last.
fn may_refuse_an_item(name: &str, others: &[Value]) -> bool {
    match (name, others) {
        ("into", [target]) => target.shaped(|shape| !shape.is_map()).is_none(),
        ("apply", [function, ..]) => (function.name_in(Library::Core)).is_some_and(|name| {
            matches!(
                name,
                "+" | "+'" | "*" | "*'" | "-" | "/" | "max" | "min" | "merge"
            )
        }),
        _ => false,
    }
}

impl Machine<'_> {
    pub(super) fn call_core(
        &mut self,
        mut state: State,
        name: &str,
        arguments: &[Value],
        source: Arguments,
    ) {
        if let Some(value) = self.walk_known(name, arguments) {
            return self.give_built(state, value);
        }
        let may_be_validator = |it: &Value| it.as_keyword() != Some("meta");
        if name == "atom" && arguments.iter().skip(1).step_by(2).any(may_be_validator) {
            self.world.classes.suspects.add(":watched-atom", None);
        }
        if self.world.classes.suspects.count() > 0 {
            match self.call_on_suspect(state, name, arguments) {
                Some(back) => state = back,
                None => return,
            }
        }
        let walks_last = match arguments {
            [.., last] if !last.is_lazy() => false,
            [function, ..] if name == "apply" => self.takes_all(function),
            _ => matches!(arguments.len(), 1 | 2) && WHOLE_CONSUMERS.contains(&name),
        };
        match (name, arguments) {
            (_, [others @ .., last]) if walks_last => {
                let forcing = [
                    &[Value::function(Library::Core, name), last.clone()],
                    others,
                ]
                .concat();
                let may_stop = last.has(Traits::CHANNEL)
                    && !self.handlers(&state).is_empty()
                    && may_refuse_an_item(name, others);
                let model = if may_stop {
                    "forcing-by-steps"
                } else {
                    "forcing"
                };
                self.call_helper(state, model, &forcing);
            }
            _ if arguments.iter().any(Value::is_lazy) && can_step(name, arguments) => {
                self.call_on_lazy(state, name, arguments)
            }
            ("apply", _) => self.apply(state, arguments),
            ("atom" | "volatile!", [initial]) if self.follows_atom(&state, initial) => {
                self.call_helper(state, name, arguments)
            }
            ("deref", [atom])
            | (
                "reset!" | "reset-vals!" | "swap!" | "swap-vals!" | "compare-and-set!",
                [atom, ..],
            ) if atom.inside("atom").is_some() => {
                self.call_helper(state, name, arguments);
            }
            ("swap!" | "swap-vals!", [_, change @ ..]) if self.may_wait_unseen(change) => {
                self.call_helper(state, &format!("unknown.{name}"), arguments);
            }
            ("deref", [place]) | ("vreset!", [place, _]) if place.inside("volatile").is_some() => {
                self.call_helper(state, name, arguments);
            }
            ("alter-var-root" | "var-get" | "deref", [var, ..]) if var.inside("var").is_some() => {
                self.call_helper(state, &format!("var.{name}"), arguments);
            }
            ("alter-var-root", _) => {
                self.notes.flags |= Flags::SETS_ANY_VAR;
                self.call_unknown(state, &Value::something(), arguments);
            }
            _ if WAITS.contains(&name) => self.call_waiting(state, name, arguments),
            ("reduced", [value]) => {
                self.give_built(state, Value::boxed(Tag::Reduced, value.clone()))
            }
            ("deref", [Value::Boxed(boxed)]) if boxed.tag == Tag::Reduced => {
                self.give(state, boxed.content.clone())
            }
            ("deref", [place])
                if self.world.classes.is_surely(
                    place,
                    &[Class::ABSTRACT_REF, Class::VOLATILE, Class::REDUCED],
                ) =>
            {
                self.give(state, Value::anything());
            }
            ("deref", _) => self.call_waiting(state, name, arguments),
            // A pure function may have a model for the arity that takes or gives a transducer.
            _ if self.world.is_pure(name) && !self.has_model_for(name, arguments.len()) => {
                self.call_pure(state, name, arguments, source);
            }
            _ => {
                let function = self
                    .world
                    .model(Library::Core, name)
                    .unwrap_or_else(Value::something);
                self.invoke(state, &function, arguments, source);
            }
        }
    }

    /// A third of all calls walk or extend a known sequence, and need none of the rules.
    fn walk_known(&self, name: &str, arguments: &[Value]) -> Option<Value> {
        let is_plain_run = self.premises.entry.is_none() && !self.premises.counts;
        arguments.first()?.as_sequence()?;
        (is_plain_run && matches!(name, "seq" | "first" | "next" | "nth" | "conj"))
            .then(|| exact::call(name, arguments))?
    }

    /// True if `apply` walks all the arguments that it gives this function, at once.
    fn takes_all(&self, function: &Value) -> bool {
        match self.open(function).as_ref().unwrap_or(function) {
            Value::Closure(closure) => {
                let group = self.world.code.group(closure.group);
                !group.functions[closure.index]
                    .iter()
                    .any(|arity| arity.has_rest)
            }
            _ if function.name_in(Library::Model) == Some("multiplex") => true,
            _ => function
                .name_in(Library::Core)
                .is_some_and(|name| EAGER_VARIADICS.contains(&name)),
        }
    }

    fn has_model_for(&self, name: &str, count: usize) -> bool {
        matches!(self.world.model(Library::Core, name), Some(Value::Closure(model))
            if self.world.code.group(model.group).arity_for(0, count).is_some())
    }

    /// Counters and flags multiply states, so they are followed only to settle a doubt.
    fn follows_atom(&mut self, state: &State, initial: &Value) -> bool {
        let is_simple = matches!(initial, Value::Int(..) | Value::Bool(_)) || initial.is_keyword();
        if self.run.is_hypothetical {
            return false;
        }
        if self.is_in_transducer(state) {
            return true;
        }
        if is_simple {
            self.notes.flags |= Flags::ATOMS;
        }
        self.limits.atoms == Atoms::All || (is_simple && self.limits.atoms == Atoms::Simple)
    }

    fn apply(&mut self, state: State, arguments: &[Value]) {
        if let [function, leading @ .., last] = arguments {
            if let Some(spread) = last.as_sequence() {
                let is_lazy = last.shape() == Some(Shape::LazySeq);
                let source = if is_lazy {
                    Arguments::Lazy
                } else {
                    Arguments::Computed
                };
                return self.invoke(state, function, &[leading, spread].concat(), source);
            }
        }
        // The function is called at once, and the body's own exception strands no caller.
        let given = arguments
            .get(usize::from(state.is_main)..)
            .unwrap_or_default();
        self.note_throwing_arguments(&state, given);
        let makes_text = arguments.first().and_then(|it| it.name_in(Library::Core)) == Some("str");
        let result = if makes_text {
            self.applied_text(&arguments[1..])
        } else {
            Value::anything()
        };
        self.call_unfollowed(state, arguments, result, Why::UnknownCode);
    }

    /// True for a call that throws only in theory. A proof allows for that, but a finding should
    /// not.
    fn is_safe_in_practice(&self, name: &str, arguments: &[Value]) -> bool {
        let is = |value, class| self.world.classes.is_surely(value, &[class]);
        let suspects = &self.world.classes.suspects;
        let is_bare_atom = |value| is(value, Class::ATOM) && !suspects.doubts(Contract::Atoms);
        match (name, arguments) {
            ("print" | "println" | "prn" | "newline" | "flush" | "str" | "pr-str", _) => true,
            ("count" | "empty?" | "seq" | "first", [collection]) => {
                [Class::VECTOR, Class::MAP, Class::SET, Class::STRING]
                    .into_iter()
                    .any(|it| is(collection, it))
            }
            ("reset!", [atom, _]) => is_bare_atom(atom),
            ("swap!", [atom, change, more @ ..]) if is_bare_atom(atom) => {
                match change.name_in(Library::Core) {
                    Some("+" | "-") => more.iter().all(|it| is(it, Class::NUMBER)),
                    Some(change) => SAFE_CHANGES.contains(&change),
                    None => false,
                }
            }
            ("get", _) => true,
            _ => false,
        }
    }

    /// A loop whose test is more turns from ending it than will be unrolled is widened at once.
    fn look_ahead(&mut self, state: &mut State, name: &str, arguments: &[Value]) {
        let (Some(_), [Value::Int(a, _), Value::Int(b, _)]) = (state.instruction().exit, arguments)
        else {
            return;
        };
        let turns = a.abs_diff(*b);
        if matches!(name, "<" | ">" | "<=" | ">=" | "=" | "==" | "not=")
            && turns > self.limits.control as u64
        {
            if turns > self.limits.choice_free as u64 {
                state.choice_free.clear();
            } else {
                self.notes.flags |= Flags::CUT_SHORT;
            }
            state.unsettle();
        }
    }

    pub(super) fn outcome_of(&self, name: &str, arguments: &[Value]) -> Outcome {
        let mut outcome = self.world.call_pure(name, arguments, &self.aliases);
        outcome.may_throw &= self.premises.is_session || !self.is_safe_in_practice(name, arguments);
        if !outcome.ran && INSPECTING.contains(&name) {
            if matches!((name, arguments), ("str" | "name", [x]) if self.may_lack_text(x)) {
                outcome.values.push(Value::Nil);
            }
            let before = outcome.lost.len();
            (arguments.iter()).for_each(|it| Self::add_inspected(it, &mut outcome.lost));
            outcome.runs_code |= outcome.lost.len() > before;
        }
        outcome
    }

    pub(super) fn call_pure(
        &mut self,
        mut state: State,
        name: &str,
        arguments: &[Value],
        source: Arguments,
    ) {
        if self.premises.entry.is_some() {
            if let Some(part) = self.use_input(&state, name, arguments) {
                return self.give(state, part);
            }
        }
        if self.premises.counts {
            match self.call_counting(state, name, arguments, source == Arguments::Operands) {
                Some(back) => state = back,
                None => return,
            }
        }
        let here = state.instruction();
        let refines =
            source == Arguments::Operands && here.written.as_ref().is_some_and(|it| it.is_test);
        // `(when (seq channels) ...)` does not depend on the order of a set.
        if let ("seq", [whole], true) = (name, arguments, refines) {
            if let Some(items) = whole.in_any_order(name) {
                return self.give(state, items);
            }
        }
        let mut outcome = self.outcome_of(name, arguments);
        self.look_ahead(&mut state, name, arguments);
        let stores = matches!(
            name,
            "atom" | "volatile!" | "swap!" | "swap-vals!" | "reset!" | "reset-vals!" | "vreset!"
        );
        if stores
            && arguments
                .iter()
                .any(|argument| argument.has(Traits::CHANNEL))
        {
            self.notes.flags |= Flags::CHANNELS_IN_ATOMS;
        }
        if matches!(name, "sort" | "sort-by" | "swap!" | "swap-vals!") {
            self.note_arguments(&state, arguments);
            // These call the function at once, and the body's own exception strands no caller.
            if !state.is_main {
                self.note_throwing_arguments(&state, arguments);
            }
        }
        if !outcome.ran && (outcome.test.is_none() || matches!(name, "=" | "not=")) {
            let lazy = arguments
                .iter()
                .filter(|argument| argument.has(Traits::LAZY));
            let lazy: Vec<_> = lazy.cloned().collect();
            // `=` realises a lazy seq even to compare it with a scalar.
            outcome.may_throw |= outcome.test.is_some() && !lazy.is_empty();
            self.lose(&mut state, &lazy, Why::Lazy);
        }
        let here = state.instruction();
        let test = outcome
            .test
            .take()
            .filter(|(_, split)| refines && split.answer().is_none());
        match test
            .and_then(|(subject, split)| Some((here.operands[subject + 1].register()?, split)))
        {
            None => self.apply_outcome(state, outcome, Why::LostInData),
            Some((register, split)) => {
                self.take_risks(&mut state, &outcome, Why::LostInData);
                self.fork(
                    state,
                    split.cases(),
                    |machine, mut state, (answer, known)| {
                        state.top.set(register, known);
                        machine.give(state, Value::Bool(answer));
                    },
                );
            }
        }
    }
}
