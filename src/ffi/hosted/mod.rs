//! The request loop for hosts that answer through callbacks, as C hosts do.
//!
//! The rest of the core never calls its host. When it lacks the body of a call, or cannot tell
//! whether a payload has a sort, it returns a request and must be called again. No other thread may
//! use the monitor between those calls.
//!
//! This module runs that loop and passes each request to a [`Host`]. So each operation becomes one
//! call, which any thread may make. The JVM has a loop of its own, and the cases in
//! `test/conformance` hold both loops to the same behaviour.

mod analysis;
mod monitor;
mod service;
mod shape;

use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::protocol::{Halt, Lazy, Protocol, Request, SortId};
use crate::{Error, Result, json};
pub use analysis::check;
pub use monitor::{HostedMonitor, Outcome, Payload};
pub use service::{Commit, Evaluator, HostedService};
use shape::Shape;

/// The questions that only the host can answer. No protocol is locked during these calls.
pub trait Host {
    /// The host's handle for a payload.
    type Value: Copy;

    /// The body of a call as a JSON form, or `None` if there is no such definition.
    fn expand(&self, name: &str, args: &Value) -> Result<Option<Value>>;

    /// Whether a payload has a sort, or `None` if the host cannot judge sorts. `bound` holds the
    /// earlier payloads that the sort reads.
    fn matches(&self, sort: SortId, value: Self::Value, bound: &[Self::Value]) -> Option<bool>;

    /// Gives a handle for the payload that stays valid until [`Host::release`].
    fn keep(&self, value: Self::Value) -> Self::Value;

    fn release(&self, kept: Self::Value);
}

/// A protocol, together with the host that answers its requests.
pub struct HostedProtocol<H> {
    protocol: Arc<Protocol>,
    host: H,
    shapes: FxHashMap<SortId, Shape>,
    /// The id of `Object`, the sort that every payload has.
    object: SortId,
}

#[derive(Default, Deserialize)]
struct Sorts {
    #[serde(default)]
    sorts: BTreeMap<String, Shape>,
}

impl<H: Host> HostedProtocol<H> {
    pub fn new(protocol: Arc<Protocol>, host: H) -> Result<Self> {
        Self::with_sorts(protocol, host, Sorts::default())
    }

    pub fn from_json(bytes: &[u8], host: H) -> Result<Self> {
        Self::with_sorts(Protocol::from_json(bytes)?, host, json::parse(bytes)?)
    }

    fn with_sorts(protocol: Arc<Protocol>, host: H, Sorts { sorts }: Sorts) -> Result<Self> {
        let mut shapes = FxHashMap::default();
        for (label, shape) in Shape::classes().chain(sorts) {
            shapes.insert(protocol.sort(&label)?, shape);
        }
        Ok(Self {
            object: protocol.sort("Object")?,
            protocol,
            host,
            shapes,
        })
    }

    pub fn protocol(&self) -> &Arc<Protocol> {
        &self.protocol
    }

    pub fn host(&self) -> &H {
        &self.host
    }

    /// Runs an operation, and runs it again after each call that the host has to expand.
    #[inline]
    fn retry_until_expanded<T>(&self, mut operation: impl FnMut() -> Lazy<T>) -> Result<T> {
        loop {
            match operation() {
                Ok(value) => return Ok(value),
                Err(Halt::Failed(error)) => return Err(error),
                Err(Halt::Expand(request)) => self.expand(&request)?,
            }
        }
    }

    fn expand(&self, request: &Request) -> Result<()> {
        let mut calls = Vec::new();
        for call in &request.calls {
            let name = call.name.as_deref().unwrap_or_default();
            let args = call.args.as_ref().unwrap_or(&Value::Null);
            let body = self.host.expand(name, args)?;
            let body = body.ok_or_else(|| undefined(name, args))?;
            calls.push(json!({"name": name, "args": args, "body": body}));
        }
        let answer = json::write(&json!({"version": 1, "calls": calls}))?;
        self.protocol
            .answer_json(&answer)
            .map_err(|error| match error {
                Error::Invalid(cause) => {
                    Error::invalid(format!("In a body from the host: {cause}"))
                }
                other => other,
            })
    }
}

fn reentered() -> Error {
    Error::invalid("A callback used the monitor that called it.")
}

fn undefined(name: &str, args: &Value) -> Error {
    let with = match args {
        Value::Null => String::new(),
        _ => format!(" with {}", shape::excerpt(args)),
    };
    Error::invalid(format!(
        "The protocol calls \"{name:.80}\"{with}. No definition fits, and the host gave no body."
    ))
}

/// Refuses an id that is out of range. `kind` names it in the message, as in "role".
pub fn check_id(kind: &str, id: usize, count: usize) -> Result<()> {
    if id >= count {
        return Err(Error::invalid(format!(
            "No {kind} has the id {id}: the protocol has {count} of them."
        )));
    }
    Ok(())
}
