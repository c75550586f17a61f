//! `a/monitor`, in code that has no session.
//!
//! The checker needs its protocols before it starts. So the host notes each monitor that it is
//! asked about for the first time, and then analyses the body again with that protocol.

use super::Machine;
use super::notes::Why;
use super::state::State;
use crate::check::format::program::ProtocolId;
use crate::evaluate::host::{Datum, Handle};
use crate::evaluate::value::{ChannelKind, Shape, Value};

impl Machine<'_> {
    /// The description of a value that is data, or an object that the host has named.
    fn describe_exactly(&self, value: &Value) -> Option<Datum> {
        match value.inside("Object").and_then(Value::as_int) {
            Some(handle) => Some(Datum::tagged("constant", [Datum::Object(handle as Handle)])),
            None => value.is_constant().then(|| self.world.describe(value)),
        }
    }

    fn protocol_of(
        &self,
        state: &State,
        protocol: &Value,
        options: &[Value],
    ) -> Option<ProtocolId> {
        let options = match options {
            [map] => &map.shaped(Shape::is_map)?.parts[..],
            pairs => pairs,
        };
        // `:n` turns a deadlock into an exception, and it is a finding either way.
        let matters = |pair: &&[Value]| pair[0].as_keyword() != Some("n");
        let options: Vec<_> = options
            .chunks(2)
            .filter(matters)
            .flatten()
            .cloned()
            .collect();
        let (definition, arguments) = match protocol.inside("protocol").map(Value::parts) {
            Some([definition, arguments]) => (definition, arguments),
            _ => (protocol, &Value::Nil),
        };
        let origin = state.site().origin?;
        let line = self.world.code.arity(origin.arity).code[origin.pc as usize]
            .written
            .as_ref()?
            .line;
        let [definition, arguments, options] =
            [definition, arguments, &Value::vector(options)].map(|it| self.describe_exactly(it));
        let answer = self
            .world
            .ask("monitor", [definition?, arguments?, options?, line.into()]);
        Some(answer.some()?.int() as ProtocolId)
    }

    pub(super) fn monitor(&mut self, state: State, protocol: &Value, options: &[Value]) {
        let is_wanted = !self.premises.is_session && !self.run.is_hypothetical;
        match is_wanted
            .then(|| self.protocol_of(&state, protocol, options))
            .flatten()
        {
            Some(id) => {
                let made = self.channel_of(&Value::Session(id), ChannelKind::Cell);
                self.call_helper(state, "monitor-once", &[made, Value::Session(id)]);
            }
            None => {
                let values = [std::slice::from_ref(protocol), options].concat();
                self.call_unfollowed(state, &values, Value::something(), Why::UnknownCode);
            }
        }
    }
}
