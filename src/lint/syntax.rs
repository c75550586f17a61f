//! Reads formulas from JSON, and defines the built-in checks.
//!
//! A formula is an array of an operator and its arguments. An operator with no arguments may stand
//! alone. For example, this says that the protocol can always stop some time after `a` sends:
//!
//! ```json
//! ["AG", ["implies", ["send", "a", null], ["AF", "fin"]]]
//! ```

use rustc_hash::FxHashMap;
use serde_json::Value;

use super::formula::{FALSE, Formula, Formulas, Node, TRUE};
use crate::lts::{Graph, Label};
use crate::protocol::Kind;
use crate::{Error, Result};

/// The names of the built-in checks. Each is also an operator.
pub const CHECKS: [&str; 8] = [
    "cant-terminate",
    "causality",
    "close-after-send",
    "may-terminate",
    "must-terminate",
    "never-stuck",
    "no-act-after-close",
    "send-before-close",
];

/// A sender and a receiver. `None` is any role.
type Channel<'a> = (Option<&'a str>, Option<&'a str>);

/// Reads formulas about one machine.
pub struct Reader<'g> {
    pub formulas: Formulas,
    graph: &'g Graph,
    labels: FxHashMap<Channel<'g>, Vec<u32>>,
    wildcards: Vec<u32>,
}

impl<'g> Reader<'g> {
    pub fn new(graph: &'g Graph) -> Self {
        let mut labels: FxHashMap<Channel, Vec<u32>> = FxHashMap::default();
        let mut wildcards = Vec::new();
        for (label, id) in graph.labels().iter().zip(0..) {
            if let Some((from, to)) = label.channel() {
                let (from, to) = (Some(from), Some(to));
                for channel in [(from, to), (from, None), (None, to), (None, None)] {
                    labels.entry(channel).or_default().push(id);
                }
            } else if *label == Label::Any {
                wildcards.push(id);
            }
        }
        Self {
            formulas: Formulas::new(),
            graph,
            labels,
            wildcards,
        }
    }

    pub fn read(&mut self, json: &Value) -> Result<Formula> {
        let (operator, arguments) = match json {
            Value::Bool(truth) => return Ok(if *truth { TRUE } else { FALSE }),
            Value::String(operator) => (operator.as_str(), &[][..]),
            Value::Array(parts) => match parts.split_first() {
                Some((Value::String(operator), arguments)) => (operator.as_str(), arguments),
                _ => return Err(not_a("formula", json)),
            },
            _ => return Err(not_a("formula", json)),
        };
        let kind = match operator {
            "handshake" => Some(Kind::Sync),
            "send" => Some(Kind::Send),
            "receive" => Some(Kind::Receive),
            "close" => Some(Kind::Close),
            _ => None,
        };
        match (kind, operator, arguments) {
            (Some(kind), _, [from, to]) => Ok(self.actions(kind, (role(from)?, role(to)?))),
            (Some(_), _, _) => Err(unknown(operator, arguments.len())),
            (_, "act", [actor]) => Ok(self.act(role(actor)?)),
            (
                _,
                "causality" | "close-after-send" | "no-act-after-close" | "send-before-close",
                _,
            ) => self.on_channels(operator, arguments),
            _ => {
                // Try the operator first, so that an unknown one is reported before any error in
                // its arguments.
                apply(&mut Formulas::new(), operator, &vec![TRUE; arguments.len()])?;
                let parts = arguments.iter().map(|part| self.read(part));
                let parts = parts.collect::<Result<Vec<_>>>()?;
                apply(&mut self.formulas, operator, &parts)
            }
        }
    }

    fn matching(&self, channel: Channel, test: impl Fn(&Label) -> bool) -> Vec<u32> {
        let labels = self.labels.get(&channel).into_iter().flatten().copied();
        labels.filter(|&id| test(self.graph.label(id))).collect()
    }

    fn actions(&mut self, kind: Kind, channel: Channel) -> Formula {
        let labels = self.matching(channel, |l| l.kind() == Some(kind));
        self.formulas.add(Node::Labels(labels))
    }

    fn act(&mut self, role: Option<&str>) -> Formula {
        let acts = |label: &Label| role.is_none_or(|role| label.has_actor(role));
        let (sent, taken) = (
            self.matching((role, None), acts),
            self.matching((None, role), acts),
        );
        let labels = [&sent[..], &taken, &self.wildcards].concat();
        self.formulas.add(Node::Labels(labels))
    }

    /// Builds a check of the given channels, or of every channel if none is given.
    fn on_channels(&mut self, check: &str, arguments: &[Value]) -> Result<Formula> {
        let channels: Vec<Channel> = match arguments {
            [] => Vec::from_iter(self.graph.channels().iter().map(|c| (Some(c.0), Some(c.1)))),
            [Value::Array(pairs)] => pairs.iter().map(channel).collect::<Result<_>>()?,
            [other] => return Err(not_a("list of channels", other)),
            _ => return Err(unknown(check, arguments.len())),
        };
        let mut parts = Vec::new();
        // Channels that the check need not tell apart are merged, so that one pass covers them.
        let mut together = Vec::new();
        for channel in channels {
            let put = self.matching(channel, |l| {
                matches!(l.kind(), Some(Kind::Sync | Kind::Send))
            });
            let close = self.matching(channel, |l| l.kind() == Some(Kind::Close));
            match check {
                "causality" => together.extend([put, close].concat()),
                "close-after-send" if close.is_empty() => together.extend(put),
                "send-before-close" if put.is_empty() => together.extend(close),
                _ => parts.push(on_channel(&mut self.formulas, check, put, close)),
            }
        }
        let f = &mut self.formulas;
        parts.push(match check {
            "causality" => {
                let later = f.add(Node::Labels(together));
                let uncaused = f.add(Node::Uncaused(later));
                f.ag(!uncaused)
            }
            "close-after-send" => on_channel(f, check, together, Vec::new()),
            _ => on_channel(f, check, Vec::new(), together),
        });
        Ok(f.and(parts))
    }
}

fn on_channel(f: &mut Formulas, check: &str, put: Vec<u32>, close: Vec<u32>) -> Formula {
    let (put, close) = (f.add(Node::Labels(put)), f.add(Node::Labels(close)));
    let (premise, conclusion) = match check {
        "close-after-send" => (put, !f.eg(!close)),
        "send-before-close" => (close, f.all_since(TRUE, put)),
        _ => {
            let either = f.or([put, close]);
            let later = f.ef(either);
            (close, !f.add(Node::Next(later)))
        }
    };
    let holds = f.implies(premise, conclusion);
    f.ag(holds)
}

fn apply(f: &mut Formulas, operator: &str, parts: &[Formula]) -> Result<Formula> {
    let (init, fin, dead) = (
        f.add(Node::Init),
        f.add(Node::Accepting),
        f.add(Node::NoAction),
    );
    Ok(match (operator, parts) {
        ("init", []) => init,
        ("fin", []) => fin,
        ("diamond", []) => f.add(Node::Diamond),
        ("and", _) => f.and(parts.iter().copied()),
        ("or", _) => f.or(parts.iter().copied()),
        ("not", &[a]) => !a,
        ("implies", &[a, b]) => f.implies(a, b),
        ("AX", &[a]) => f.ax(a),
        ("EX", &[a]) => f.add(Node::Next(a)),
        ("AF", &[a]) => !f.eg(!a),
        ("EF", &[a]) => f.ef(a),
        ("AG", &[a]) => f.ag(a),
        ("EG", &[a]) => f.eg(a),
        ("AU", &[a, b]) => f.au(a, b),
        ("EU", &[a, b]) => f.add(Node::Until(a, b)),
        ("AY", &[a]) => f.ay(a),
        ("EY", &[a]) => f.add(Node::Previous(a)),
        ("AP", &[a]) => f.all_since(TRUE, a),
        ("EP", &[a]) => f.add(Node::Since(TRUE, a)),
        ("AH", &[a]) => f.all_since(a, init),
        ("EH", &[a]) => f.add(Node::Since(a, init)),
        ("AS", &[a, b]) => f.all_since(a, b),
        ("ES", &[a, b]) => f.add(Node::Since(a, b)),
        ("cant-terminate", []) => f.ag(!fin),
        ("may-terminate", []) => {
            let can_end = f.ef(fin);
            f.ag(can_end)
        }
        ("never-stuck", []) => {
            let finished = f.implies(dead, fin);
            f.ag(finished)
        }
        ("must-terminate", []) => {
            let parts = [apply(f, "never-stuck", &[])?, !f.add(Node::Forever(TRUE))];
            f.and(parts)
        }
        _ => return Err(unknown(operator, parts.len())),
    })
}

fn role(json: &Value) -> Result<Option<&str>> {
    match json {
        Value::Null => Ok(None),
        Value::String(name) => Ok(Some(name)),
        _ => Err(not_a("role's name", json)),
    }
}

fn channel(json: &Value) -> Result<Channel<'_>> {
    match json.as_array().map(Vec::as_slice) {
        Some([from, to]) => Ok((role(from)?, role(to)?)),
        _ => Err(not_a("pair of roles", json)),
    }
}

fn not_a(what: &str, json: &Value) -> Error {
    Error::invalid(format!("{:.80} is not a {what}.", json.to_string()))
}

fn unknown(operator: &str, arguments: usize) -> Error {
    Error::invalid(format!(
        "No operator or check named \"{operator:.80}\" takes {arguments} arguments."
    ))
}
