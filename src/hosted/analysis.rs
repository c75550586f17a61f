//! Work on a whole protocol, asked for and answered in JSON.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;

use super::{Host, Hosted};
use crate::lts::{Bounds, Builder};
use crate::{Result, json, lint};

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
struct LintRequest {
    version: u32,
    checks: Option<BTreeMap<String, Value>>,
    witness: Option<bool>,
    max_states: Option<usize>,
    in_flight: Option<usize>,
}

impl<H: Host> Hosted<H> {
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
        let mut builder = Builder::new(Arc::clone(&self.protocol), bounds)?;
        lint::check(&self.serve(|| builder.run())?, &request)
    }
}
