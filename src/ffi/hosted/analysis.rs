//! Runs lint and the checker for a host with callbacks. Both take their input as JSON.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;

use super::{Host, HostedProtocol};
use crate::check::{Checker, Program, Reply, Report};
use crate::lts::{Bounds, Builder, aldebaran};
use crate::{Error, Result, json, lint};

/// The keys that a serialised program omits when they are null, false or empty.
const MAY_BE_LEFT_OUT: [&str; 4] = ["lazy", "to", "closed", "on"];

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
struct LintRequest {
    version: u32,
    checks: Option<BTreeMap<String, Value>>,
    witness: Option<bool>,
    max_states: Option<usize>,
    in_flight: Option<usize>,
}

impl<H: Host> HostedProtocol<H> {
    pub fn lint(&self, request: &[u8]) -> Result<lint::Report> {
        let request: LintRequest = json::parse(request)?;
        let bounds = Bounds {
            max_states: request.max_states,
            in_flight: request.in_flight,
        };
        let request = lint::Request {
            version: Some(request.version),
            checks: request.checks,
            witness: request.witness,
        };
        // Try the request on a trivial machine first, so that a mistake in it is reported before a
        // long build.
        lint::check(&aldebaran::read("des (0, 0, 1)")?, &request)?;
        let mut builder = Builder::new(Arc::clone(&self.protocol), bounds)?;
        lint::check(&self.retry_until_expanded(|| builder.run())?, &request)
    }
}

/// Checks a program that gives all its edges. Its protocol ids are positions in `protocols`.
pub fn check<H: Host>(protocols: &[&HostedProtocol<H>], bytes: &[u8]) -> Result<Report> {
    let program: Program = json::parse(bytes)?;
    if program.lazy {
        return Err(Error::invalid(
            "The program is lazy, and this host cannot be asked for edges. Give them all.",
        ));
    }
    // A misspelt "link" would leave a channel unchecked, and the program would be proved. serde
    // cannot refuse unknown keys in flattened types, so write the program back out and look for
    // keys that were lost.
    let understood: Value = json::parse(&json::write(&program)?)?;
    if let Some(path) = find_unknown_key(&json::parse(bytes)?, &understood) {
        return Err(Error::invalid(format!(
            "The program has an unknown key: program{path:.200}."
        )));
    }
    let cores = protocols.iter().map(|it| Arc::clone(&it.protocol));
    let mut checker = Checker::new(cores.collect(), program)?;
    loop {
        match checker.advance()? {
            Reply::Report(report) => return Ok(report),
            Reply::Requests(requests) => {
                for expansion in requests.expansions {
                    protocols[expansion.protocol as usize].expand(&expansion.request)?;
                }
            }
        }
    }
}

/// The path to a key that `given` has and `kept` lacks.
fn find_unknown_key(given: &Value, kept: &Value) -> Option<String> {
    match given {
        Value::Object(entries) => entries.iter().find_map(|(key, value)| {
            let is_blank = value.is_null() || value == false || *value == Value::Array(Vec::new());
            match kept.get(key) {
                Some(kept) => find_unknown_key(value, kept).map(|rest| format!(".{key}{rest}")),
                None if is_blank && MAY_BE_LEFT_OUT.contains(&key.as_str()) => None,
                None => Some(format!(".{key}")),
            }
        }),
        Value::Array(items) => items.iter().enumerate().find_map(|(index, item)| {
            find_unknown_key(item, &kept[index]).map(|rest| format!("[{index}]{rest}"))
        }),
        _ => None,
    }
}
