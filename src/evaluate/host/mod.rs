//! The evaluator's line to the JVM, which alone knows vars, classes and real Clojure values.

mod classes;
mod contracts;
mod datum;

pub use classes::{Class, Classes};
pub use contracts::Contract;
pub use datum::{Datum, Handle};

/// Answers the evaluator's requests. `entente.impl.frontend.requests` describes each kind.
pub trait Host {
    /// Sends a list of a keyword and its arguments, and waits for the answer.
    fn answer(&self, request: Datum) -> Datum;
}

impl dyn Host + '_ {
    pub fn ask<const N: usize>(&self, kind: &str, arguments: [Datum; N]) -> Datum {
        self.answer(Datum::tagged(kind, arguments))
    }
}
