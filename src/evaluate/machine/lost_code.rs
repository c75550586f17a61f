//! Notices that an unknown function, or the method of an unknown object, may be the body's own.
//!
//! What comes from outside is taken to return. But a function or a record that the body has put in
//! an atom, or merged with unknown data, comes back as an unknown too, and its code may wait.

use super::Machine;
use super::notes::{Assumption, Flags};
use super::state::{Site, State};
use crate::evaluate::host::{Datum, Handle};
use crate::evaluate::value::Value;

/// The functions of clojure.core that give a var which the code does not name.
pub(super) const VAR_FINDERS: &[&str] = &["find-var", "ns-resolve", "requiring-resolve", "resolve"];

/// A call that is taken to reach code from outside.
#[derive(PartialEq, Eq, Hash)]
pub struct OutsideCall {
    site: Site,
    is_main: bool,
    /// The protocol's method, if it is the call of one.
    method: Option<Handle>,
}

impl Machine<'_> {
    pub(super) fn note_outside_call(&mut self, state: &State, method: Option<Handle>) {
        if !self.run.is_hypothetical {
            self.notes.outside_calls.insert(OutsideCall {
                site: state.site(),
                is_main: state.is_main,
                method,
            });
        }
    }

    /// Whether a method may wait for an object whose class the analysis has met, or for one that
    /// the protocol is extended to.
    fn method_may_wait(&mut self, method: Handle) -> bool {
        let met = self.world.classes.suspects.classes_met().into_iter();
        let met = Datum::list(met.map(|class| Datum::Object(class.0)));
        let found = (self.world).ask("implementations", [Datum::Object(method), met]);
        self.may_wait(&self.world.values(found.items()))
    }

    /// Adds an assumption for each outside call that may reach code which waits. One process may
    /// lose that code after another has made the call, so this comes once all are evaluated.
    pub fn review_outside_calls(&mut self) {
        let calls = std::mem::take(&mut self.notes.outside_calls);
        if calls.is_empty() {
            return;
        }
        let blurred: Vec<Value> = self.notes.blurred.iter().cloned().collect();
        let has_lost_wait = self.may_wait(&blurred);
        let finds_vars = self.notes.flags.contains(Flags::FINDS_VARS);
        for call in calls {
            if has_lost_wait || (call.method).map_or(finds_vars, |it| self.method_may_wait(it)) {
                self.notes.flags |= Flags::CALLS_LOST_CODE;
                self.assume_at(call.site, call.is_main, Assumption::UnfollowedCode);
            }
        }
    }
}
