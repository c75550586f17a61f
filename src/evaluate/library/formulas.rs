//! Works out the formulas of a protocol, such as `(:reply job)`, on abstract payloads.
//!
//! `entente.impl.spec.formula` makes a formula of each expression that only calls clojure.core.

use super::World;
use crate::evaluate::host::Datum;
use crate::evaluate::value::{Aliases, Shape, Value, join_all};

impl World<'_> {
    /// A formula's value for these inputs, and whether it may throw instead.
    pub fn work_out(&self, formula: &Datum, inputs: &[Value]) -> (Value, bool) {
        let unknown = || (Value::anything(), true);
        if formula.some().is_none() {
            return unknown();
        }
        let detail = formula.at(1);
        let name = match formula.at(0).text() {
            "input" => return (inputs[detail.int() as usize].clone(), false),
            "constant" => return (self.value(detail), false),
            _ => detail.text(),
        };
        let parts = formula.items()[2..].iter();
        let (arguments, throws): (Vec<_>, Vec<_>) =
            parts.map(|part| self.work_out(part, inputs)).unzip();
        let name = match name {
            // Destructuring reads a seq as a map.
            "entry" if arguments[0].shaped(Shape::is_sequential).is_some() => return unknown(),
            "entry" => "get",
            _ if self.is_pure(name) => name,
            _ => return unknown(),
        };
        let outcome = self.call_pure(name, &arguments, &Aliases::new(true));
        let may_throw = outcome.may_throw || outcome.throws.is_some() || throws.contains(&true);
        (join_all(&outcome.values), may_throw)
    }
}
