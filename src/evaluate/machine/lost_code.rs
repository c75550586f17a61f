//! Notices that an unknown function, or the method of an unknown object, may be the body's own.
//!
//! What comes from outside is taken to return. But a function or a record that the body has put in
//! an atom, or merged with unknown data, comes back as an unknown too, and its code may wait.

use super::Machine;
use super::notes::{Assumption, Flags, Why};
use super::signs::Signs;
use super::state::{Site, State};
use crate::evaluate::host::{Class, Datum, Handle};
use crate::evaluate::value::{Traits, Value};

/// The functions of clojure.core that give a var which the code does not name.
pub(super) const VAR_FINDERS: &[&str] = &["find-var", "ns-resolve", "requiring-resolve", "resolve"];

/// A call that is taken to reach code from outside.
#[derive(PartialEq, Eq, Hash)]
pub struct OutsideCall {
    site: Site,
    is_main: bool,
    callee: Callee,
}

#[derive(PartialEq, Eq, Hash)]
pub(super) enum Callee {
    Function,
    /// An argument of unknown code, which may call it.
    Argument,
    /// The body of a delay, which a var may hold.
    Delay,
    /// A lost lazy seq of the body's own, or a function that it gives away, which may throw.
    Throwing,
    /// A target and its method's Java name, with the protocol's function if it is called by one.
    Method(Value, String, Option<Handle>),
}

/// The methods by which Java calls a function.
const CALLING_METHODS: &[&str] = &["applyTo", "call", "compare", "invoke", "run"];

impl Machine<'_> {
    pub(super) fn note_outside_call(&mut self, state: &State, callee: Callee) {
        if !self.run.is_hypothetical {
            self.notes.outside_calls.insert(OutsideCall {
                site: state.site(),
                is_main: state.is_main,
                callee,
            });
        }
    }

    /// Notes that unknown code has been given these values.
    pub(super) fn note_arguments(&mut self, state: &State, values: &[Value]) {
        let classes = &self.world.classes;
        if (values.iter()).any(|it| it.is_unknown() && classes.may_be(it, Class::FUNCTION)) {
            self.note_outside_call(state, Callee::Argument);
        }
    }

    /// Any process may walk a lazy seq that has become unknown, and no call shows where.
    pub(super) fn note_lost_seqs(&mut self, state: &State, values: &[Value]) {
        let seqs = values.iter().filter(|it| it.has(Traits::LAZY));
        let waits = |it| self.shows_sign(std::slice::from_ref(it), Signs::Strong);
        if seqs.filter(|it| !Self::shows_escape(it)).any(waits) {
            self.assume(state, Assumption::UnfollowedCode);
            self.notes.flags |= Flags::CHILD_WAITS_UNSEEN;
        }
    }

    /// A process that walks a lost lazy seq may die of its exception, and leave others waiting. A
    /// session would fail then, which no proof rules out.
    pub(super) fn note_lost_throws(&mut self, state: &State, values: &[Value], why: Why) {
        if self.notes.flags.contains(Flags::KEPT_THROWING_SEQ)
            && !self.premises.is_session
            && (why == Why::Lazy || values.iter().any(|it| it.has(Traits::LAZY)))
        {
            self.note_outside_call(state, Callee::Throwing);
        }
    }

    /// The same goes for a function that throws, if code that is not followed gets it.
    pub(super) fn note_throwing_arguments(&mut self, state: &State, arguments: &[Value]) {
        if self.premises.is_session {
            return;
        }
        let has_var = arguments.iter().any(|it| it.inside("var").is_some());
        let roots = if has_var { self.named_roots() } else { vec![] };
        if self.shows_sign(&[arguments, &roots].concat(), Signs::Throwing) {
            self.note_outside_call(state, Callee::Throwing);
        }
    }

    /// The values of the vars that the code names with `var`. A var's handle does not hold one.
    fn named_roots(&self) -> Vec<Value> {
        let roots = (self.notes.named_vars.iter()).filter_map(|var| self.world.var(var));
        roots.map(|root| root.value).collect()
    }

    /// Notes that a session's process, other than its body, may run these values' functions unseen.
    pub(super) fn note_hidden_waits(&mut self, values: &[Value]) {
        if self.premises.is_session && self.shows_sign(values, Signs::Strong) {
            self.notes.flags |= Flags::CHILD_WAITS_UNSEEN;
        }
    }

    /// Whether a method shows one of the signs for an object whose class the analysis has met, or
    /// for one that its protocol is extended to.
    fn method_shows(
        &self,
        target: &Value,
        name: &str,
        function: Option<Handle>,
        signs: Signs,
    ) -> bool {
        let has_method = |class: &Class| {
            let own = self.world.ask("own-methods", [Datum::Object(class.0)]);
            own.items().iter().any(|it| it.text() == name)
                && self.world.classes.may_be(target, *class)
        };
        let met = self.world.classes.suspects.classes_met().into_iter();
        let mut owners = met.filter(has_method).map(|it| it.0).chain(function);
        owners.any(|it| self.object_shows(it, signs))
    }

    pub(super) fn may_be_delay(&self, value: &Value) -> bool {
        value.is_unknown() && self.world.classes.may_be(value, Class::DELAY)
    }

    /// Whether a var that was read holds a delay which has yet to run, and shows a sign.
    fn delay_shows(&self, signs: Signs) -> bool {
        (self.notes.vars.values())
            .any(|it| self.may_be_delay(&it.value) && self.object_shows(it.witness, signs))
    }

    /// Takes out the calls that may reach code with one of the signs, and assumes that they return.
    fn assume_of_calls(&mut self, calls: &mut Vec<OutsideCall>, signs: Signs, kind: Assumption) {
        let blurred: Vec<Value> = self.notes.blurred.iter().cloned().collect();
        let has_lost_code = self.shows_sign(&blurred, signs);
        let roots = self.named_roots();
        let may_call_var =
            self.notes.flags.contains(Flags::FINDS_VARS) || self.shows_sign(&roots, signs);
        let is_unsafe = |call: &OutsideCall| match &call.callee {
            Callee::Function => has_lost_code || may_call_var,
            Callee::Argument => has_lost_code,
            Callee::Throwing => !self.notes.spawns.is_empty(),
            Callee::Delay => self.delay_shows(signs),
            Callee::Method(target, name, function) => {
                let calls_function = CALLING_METHODS.contains(&name.as_str())
                    && self.world.classes.may_be(target, Class::FUNCTION);
                (has_lost_code && (calls_function || self.notes.reified.contains(name)))
                    || self.method_shows(target, name, *function, signs)
            }
        };
        let (doubted, others) = calls.drain(..).partition::<Vec<_>, _>(is_unsafe);
        *calls = others;
        for call in doubted {
            self.notes.flags |= Flags::CALLS_LOST_CODE;
            self.assume_at(call.site, call.is_main, kind);
        }
    }

    /// Adds an assumption for each outside call that may reach code which waits or throws. One
    /// process may lose that code after another has made the call, so this comes after them all.
    pub fn review_outside_calls(&mut self) {
        let mut calls = Vec::from_iter(std::mem::take(&mut self.notes.outside_calls));
        if !calls.is_empty() {
            self.assume_of_calls(&mut calls, Signs::Strong, Assumption::UnfollowedCode);
            self.assume_of_calls(&mut calls, Signs::Weak, Assumption::OutsideWait);
        }
        // The body's own exception strands no caller, and a session would fail.
        calls.retain(|it| !it.is_main && it.callee != Callee::Argument);
        if !calls.is_empty() && !self.premises.is_session && !self.notes.spawns.is_empty() {
            self.assume_of_calls(&mut calls, Signs::Throwing, Assumption::UnfollowedCode);
        }
    }
}
