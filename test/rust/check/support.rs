//! A short way to write straight-line programs and their protocols.

use std::sync::Arc;

use entente::check::format::report::{Certainty, Doubt, EventKind, FindingKind, Mode};
use entente::check::{Program, Report, check};
use entente::protocol::Protocol;
use serde_json::{Value, json};

pub const UNKNOWN: u32 = 0;
pub const LONG: u32 = 1;
pub const STRING: u32 = 2;

pub fn protocol(term: &Value) -> Arc<Protocol> {
    let text = json!({"version": 1, "protocol": term}).to_string();
    Protocol::from_json(text.as_bytes()).unwrap()
}

/// An action between two one-letter roles, such as `act("sync", "ab")`. Its sort is Long.
pub fn act(op: &str, pair: &str) -> Value {
    let mut action = json!({"op": op, "from": &pair[..1], "to": &pair[1..]});
    if !matches!(op, "close" | "receive") {
        action["sort"] = json!("Long");
    }
    action
}

pub fn of(op: &str, parts: impl IntoIterator<Item = Value>) -> Value {
    json!({"op": op, "parts": parts.into_iter().collect::<Vec<_>>()})
}

pub fn put_of(channel: u32, payload: u32) -> Value {
    select([json!({"op": "put", "channel": channel, "payload": payload})])
}

pub fn put(channel: u32) -> Value {
    put_of(channel, LONG)
}

pub fn take(channel: u32) -> Value {
    select([json!({"op": "take", "channel": channel})])
}

pub fn wait() -> Value {
    select([json!({"op": "wait"})])
}

pub fn close(channel: u32) -> Value {
    json!({"op": "close", "channel": channel})
}

pub fn select(branches: impl IntoIterator<Item = Value>) -> Value {
    json!({"op": "select", "branches": branches.into_iter().collect::<Vec<_>>()})
}

/// Sites are numbered in the order in which operations are added.
pub struct Builder {
    pub json: Value,
    children: Vec<usize>,
    term: Option<Value>,
}

impl Builder {
    pub fn new(term: Option<Value>) -> Self {
        let json = json!({
            "version": 1, "session": term.is_some(), "main": 0,
            "sites": [], "links": [], "channels": [], "states": [{"op": "end"}],
            "payloads": [{}, {"is": ["Long"]}, {"is": ["String"]}],
        });
        Self {
            json,
            children: Vec::new(),
            term,
        }
    }

    pub fn add(&mut self, table: &str, entry: Value) -> usize {
        let table = self.json[table].as_array_mut().unwrap();
        table.push(entry);
        table.len() - 1
    }

    pub fn next_state(&self) -> usize {
        self.json["states"].as_array().unwrap().len()
    }

    pub fn channel(&mut self, size: u32) -> u32 {
        let buffer = if size == 0 { "none" } else { "fixed" };
        self.add("channels", json!({"buffer": buffer, "size": size})) as u32
    }

    pub fn linked(&mut self, pair: &str, size: u32) -> u32 {
        let link = self.add("links", json!({"from": &pair[..1], "to": &pair[1..]}));
        let channel = self.channel(size);
        self.json["channels"][channel as usize]["link"] = json!(link);
        channel
    }

    /// Adds operations that follow each other and then go to `then`. Returns the first.
    pub fn chain(&mut self, ops: &[Value], then: usize) -> usize {
        let first = self.next_state();
        for (at, mut op) in ops.iter().cloned().enumerate() {
            let next = if at + 1 == ops.len() {
                then
            } else {
                first + at + 1
            };
            if matches!(op["op"].as_str(), Some("select" | "close" | "nil-put")) {
                op["site"] = json!(self.add("sites", json!({})));
            }
            let fill = |edges: &mut Value, key| {
                if edges[key].is_null() {
                    edges[key] = json!(next);
                }
            };
            match op.get_mut("branches").and_then(Value::as_array_mut) {
                Some(branches) => branches.iter_mut().for_each(|branch| {
                    fill(branch, "to");
                    fill(branch, "closed");
                }),
                None => fill(&mut op, "to"),
            }
            self.add("states", op);
        }
        if ops.is_empty() { then } else { first }
    }

    pub fn go(&mut self, ops: &[Value]) -> &mut Self {
        let first = self.chain(ops, 0);
        self.children.push(first);
        self
    }

    pub fn forever(&mut self, ops: &[Value]) -> &mut Self {
        let first = self.chain(ops, self.next_state());
        self.children.push(first);
        self
    }

    /// The main process starts the others, and then does `ops`.
    pub fn main(&mut self, ops: &[Value]) -> &mut Self {
        let mut main = self.chain(ops, 0);
        for child in std::mem::take(&mut self.children) {
            main = self.add("states", json!({"op": "spawn", "child": child, "to": main}));
        }
        self.set("main", json!(main))
    }

    pub fn set(&mut self, key: &str, value: Value) -> &mut Self {
        self.json[key] = value;
        self
    }

    pub fn try_check(&self) -> entente::Result<Report> {
        let program: Program = entente::json::parse(self.json.to_string().as_bytes())?;
        check(self.term.iter().map(protocol).collect(), program)
    }

    pub fn check(&self) -> Report {
        self.try_check().unwrap()
    }
}

pub fn kinds(report: &Report) -> Vec<(FindingKind, Certainty)> {
    let mut kinds: Vec<_> = report
        .findings
        .iter()
        .map(|f| (f.kind, f.certainty))
        .collect();
    kinds.dedup();
    kinds
}

pub fn doubts(report: &Report) -> Vec<(u32, Doubt)> {
    let sites = report.sites.iter();
    sites.filter_map(|site| site.site.zip(site.doubt)).collect()
}

pub fn modes(report: &Report) -> Vec<Mode> {
    report.plan.iter().map(|link| link.mode).collect()
}

pub fn trace(report: &Report) -> Vec<(EventKind, Option<u32>)> {
    let events = report.findings[0].trace.iter();
    events.map(|event| (event.kind, event.channel)).collect()
}
