//! Short ways to write protocols and to drive monitors.

use std::sync::Arc;

use entente::monitor::{Monitor, Step, Verdicts};
use entente::protocol::{Action, Halt, Kind, Lazy, Protocol};
use entente::{Error, Result};
use serde_json::{Value, json};

pub fn group(op: &str, parts: impl IntoIterator<Item = Value>) -> Value {
    json!({"op": op, "parts": parts.into_iter().collect::<Vec<_>>()})
}

pub fn act(op: &str, from: &str, to: &str) -> Value {
    json!({"op": op, "from": from, "to": to})
}

pub fn call(name: &str, args: impl Into<Value>) -> Value {
    json!({"op": "call", "name": name, "args": args.into()})
}

pub fn load(protocol: &Value, definitions: &Value) -> Arc<Protocol> {
    let document = json!({"version": 1, "protocol": protocol, "definitions": definitions});
    Protocol::from_json(document.to_string().as_bytes()).unwrap()
}

pub fn plain(protocol: &Value) -> Arc<Protocol> {
    load(protocol, &json!({}))
}

pub fn action(protocol: &Protocol, kind: Kind, from: &str, to: &str) -> Action {
    let (from, to) = (protocol.role(from).unwrap(), protocol.role(to).unwrap());
    Action { kind, from, to }
}

/// Tries an operation until the core has all the bodies it needs, which come from `body`.
pub fn served<T>(
    protocol: &Protocol,
    body: &dyn Fn(&Value) -> Value,
    mut operation: impl FnMut() -> Lazy<T>,
) -> Result<T, Error> {
    loop {
        match operation() {
            Ok(value) => return Ok(value),
            Err(Halt::Failed(error)) => return Err(error),
            Err(Halt::Expand(request)) => {
                let answer = |call: &entente::protocol::Wanted| {
                    let args = call.args.clone().unwrap();
                    json!({"name": call.name, "body": body(&args), "args": args})
                };
                let calls: Vec<_> = request.calls.iter().map(answer).collect();
                let answers = json!({"version": 1, "calls": calls});
                protocol.answer_json(answers.to_string().as_bytes())?;
            }
        }
    }
}

/// A step whose payload is of every sort.
pub fn try_step(monitor: &mut Monitor, action: Action) -> Lazy<bool> {
    // Some steps know that in advance and some are asked, as they take different paths.
    let known = if action.from.0 % 3 == 1 { 0 } else { u64::MAX };
    let mut step = monitor.step(
        action,
        Verdicts {
            known,
            matching: known,
        },
    )?;
    while let Step::NeedsSort(_) = step {
        step = monitor.answer(true)?;
    }
    Ok(step == Step::Allowed)
}

pub fn allows(monitor: &mut Monitor, kind: Kind, from: &str, to: &str) -> bool {
    let action = action(monitor.protocol(), kind, from, to);
    try_step(monitor, action).unwrap()
}
