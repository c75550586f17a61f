//! What the evaluator must know of a channel's transducer besides `models/transducers.clj`.

use super::Machine;
use super::state::{Branch, Frame, State};
use crate::evaluate::value::{Traits, Value};

impl Machine<'_> {
    pub(super) fn is_in_model(&self, state: &State, name: &str) -> bool {
        let unit = |frame: &Frame| self.world.code.unit(frame.arity.unit);
        !self.run.is_hypothetical
            && state
                .frames()
                .any(|frame| unit(frame).model.as_deref() == Some(name))
    }

    /// True while a channel's transducer is being started or run.
    pub(super) fn is_in_transducer(&self, state: &State) -> bool {
        self.is_in_model(state, "start-transducer")
    }

    /// True while a transducer runs for a put. The real channel is locked then, so a wait holds up
    /// all of its users.
    pub(super) fn holds_channel_lock(&self, state: &State) -> bool {
        self.is_in_model(state, "transduce-one")
    }

    /// True if a transducer may be using its own channel. The real lock lets it, and the model's
    /// would not.
    pub(super) fn may_reenter(&self, state: &State, branches: &[Branch]) -> bool {
        let has_transducer = |it: &Branch| self.transducer(&it.port).is_some();
        branches.iter().any(has_transducer) && self.holds_channel_lock(state)
    }

    /// The transducers of the channels in these values.
    pub(super) fn transducers_in(&self, values: &[Value]) -> Vec<Value> {
        let mut found = Vec::new();
        for value in values {
            value.visit(Traits::CHANNEL, &mut |part| {
                found.extend(self.transducer(part));
            });
        }
        found
    }

    /// Whether a transducer and a handler that hold channels can be followed. The model completes
    /// a transducer later than the real channel does, so completing must do nothing. A session
    /// would have to know which process runs each step.
    pub(super) fn may_transduce_with_channels(&self, how: &[Value; 2]) -> bool {
        !self.premises.is_session
            && self.world.transducer_expands(&how[0]).is_some()
            && !how.iter().any(|it| it.has(Traits::LAZY))
            && self.transducers_in(how).is_empty()
    }
}
