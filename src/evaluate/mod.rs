//! The evaluator, which turns a Clojure body into the state machines that the checker explores.
//!
//! It runs the body on *abstract values*, such as "some Long" or "a map whose `:reply` is channel
//! 3", down every path, from one channel operation to the next. The JVM expands the body's macros
//! first. After that it only answers the requests of a [`Host`]: what a var holds, what a class
//! extends, or what a pure function gives for known arguments.
//!
//! Each folder uses only those above it in this table. `docs/evaluator.md` has more.
//!
//! | Folder | Holds |
//! |---|---|
//! | `host` | The data that passes to and from the JVM, and its classes |
//! | `value` | Abstract values, with their equality, joins and widening |
//! | `code` | Forms, and the register code that they are lowered to |
//! | `library` | Pure functions, interop, sorts, and the models of functions that call back |
//! | `machine` | Runs one process as far as its next channel operations |
//! | `analysis` | Serves the checker's search, and gathers the result |

mod analysis;
mod code;
mod host;
mod library;
mod machine;
mod value;

use std::sync::Arc;

pub use code::Models;
pub use host::{Class, Datum, Host};

use crate::Result;
use crate::protocol::Protocol;
use library::{World, model_names};
use machine::{Limits, Machine, Premises};
use value::Library;

/// Does one of the jobs that `entente.impl.frontend.analysis` describes. Any number of jobs may
/// use the same `models`, one after another.
pub fn run(
    host: &dyn Host,
    models: &Models,
    protocols: Vec<Arc<Protocol>>,
    job: &Datum,
) -> Result<Datum> {
    let world = World::new(host, models, job.get("class-tests"));
    match job.get("job").text() {
        "analyse" => analysis::analyse(&world, protocols, job),
        "returns" => Ok(returns(&world, job)),
        _ => Ok(modelled(&world)),
    }
}

fn returns(world: &World, job: &Datum) -> Datum {
    const STEPS: usize = 20_000;
    let premises = Premises {
        is_session: true,
        aliases: true,
        ..Premises::default()
    };
    let (function, arguments) = (
        world.value(job.get("function")),
        world.values(job.get("arguments").items()),
    );
    let returned =
        Machine::new(world, premises, Limits::USUAL, STEPS).returned_by(&function, &arguments);
    returned
        .map(|values| Datum::list(values.iter().map(|value| world.describe(value))))
        .into()
}

fn modelled(world: &World) -> Datum {
    let [rules, strings] = World::rule_and_string_names();
    let asynchronous = Machine::ASYNC_RULES
        .iter()
        .copied()
        .chain(model_names(Library::EntenteAsync));
    Datum::map([
        ("pure", Datum::list(world.pure_names())),
        (
            "other",
            Datum::list(rules.into_iter().chain(model_names(Library::Core))),
        ),
        ("string", Datum::list(strings)),
        ("async", Datum::list(asynchronous)),
    ])
}
