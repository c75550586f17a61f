//! Reads and writes Aldebaran text, the `.aut` format of the CADP and mCRL2 tools.
//!
//! A file is a header with the start state and two counts, and then one line for each transition:
//!
//! ```text
//! des (0,2,3)
//! (0,"!(Long,a,b)",1)
//! (1,"?(a,b)",2)
//! ```
//!
//! The format cannot mark accepting states. As in mCRL2, a state accepts if it has a `Terminate`
//! transition. In a file with no `Terminate`, a state accepts if it has no transitions.

use std::fmt::Write;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Edge, Graph, Label, Limits};
use crate::protocol::Protocol;
use crate::{Error, Result};

const TERMINATE: &str = "Terminate";

/// Reads a file's text. States that the start does not reach are dropped.
pub fn read(text: &str) -> Result<Graph> {
    let mut lines = numbered_lines(text.trim_start_matches('\u{feff}'));
    let (number, line) = lines.next().ok_or_else(|| {
        Error::invalid(
            "The Aldebaran text is empty. It must start with des (start, transitions, states).",
        )
    })?;
    let header = Header::parse(line).map_err(|cause| at_line(number, line, &cause))?;

    let mut labels = Vec::new();
    let mut label_ids = FxHashMap::default();
    let mut transitions = Vec::new();
    let mut terminating = FxHashSet::default();
    let mut count = 0;
    for (number, line) in lines {
        let transition = header.transition(line);
        let (from, text, to) = transition.map_err(|cause| at_line(number, line, &cause))?;
        count += 1;
        Limits::MAX.check_size(0, count)?;
        if text == TERMINATE {
            terminating.insert(from);
            continue;
        }
        let label = *label_ids.entry(text).or_insert_with(|| {
            labels.push(Label::parse(text));
            labels.len() as u32 - 1
        });
        transitions.push((from, Edge { label, to }));
    }
    if count != header.transitions as usize {
        return Err(Error::invalid(format!(
            "The Aldebaran header disagrees with the body: it says {} transitions, and there \
             are {count}.",
            header.transitions
        )));
    }
    Graph::from_transitions(header.start, &labels, transitions, |state, edges| {
        terminating.contains(&state) || (terminating.is_empty() && edges.is_empty())
    })
}

/// The protocol in a file's text. Every label must be an action or `★`.
pub fn protocol(text: &str) -> Result<Arc<Protocol>> {
    read(text)?.to_protocol()
}

/// Writes only the transitions, for people to read. It does not say which states accept.
pub fn outline(graph: &Graph) -> String {
    let labels: Vec<String> = graph.labels().iter().map(Label::escaped).collect();
    text(graph, &labels, &[], graph.states())
}

/// Writes a file that [`read`] turns back into the same machine, with the same accepting states.
pub fn write(graph: &Graph) -> String {
    // mCRL2 ends a label at the first quote.
    let portable = |label: &Label| label.escaped().replace('"', "\\u0022");
    let labels: Vec<String> = graph.labels().iter().map(portable).collect();
    let mut states = graph.states();
    let mut terminating = Vec::new();
    if (0..states).any(|state| graph.accepting(state) != graph.edges(state).is_empty()) {
        terminating.extend((0..states).filter(|&state| graph.accepting(state)));
        if terminating.is_empty() {
            // Without a Terminate somewhere, stuck states would be read as finished.
            terminating.push(states);
            states += 1;
        }
    }
    text(graph, &labels, &terminating, states) + "\n"
}

fn text(graph: &Graph, labels: &[String], terminating: &[u32], states: u32) -> String {
    let transitions = graph.all_edges().len() + terminating.len();
    let mut text = format!("des ({},{transitions},{states})", graph.start());
    let mut line = |from: u32, label: &str, to: u32| {
        // Writing to a string cannot fail.
        let _ = write!(text, "\n({from},\"{label}\",{to})");
    };
    for from in 0..graph.states() {
        for edge in graph.edges(from) {
            line(from, &labels[edge.label as usize], edge.to);
        }
    }
    for &state in terminating {
        line(state, TERMINATE, state);
    }
    text
}

/// The lines that are not blank, trimmed. A line ends with LF, CRLF or CR.
fn numbered_lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let lines = text.lines().flat_map(|line| line.split('\r'));
    (1..)
        .zip(lines.map(str::trim))
        .filter(|(_, line)| !line.is_empty())
}

/// Whether the text is what separates two labels on one line, such as `,1) (1,`.
fn is_between_labels(text: &str) -> bool {
    let marks = text
        .chars()
        .filter(|c| !c.is_ascii_digit() && !c.is_whitespace());
    marks.eq(",)(,".chars())
}

fn at_line(number: usize, line: &str, cause: &str) -> Error {
    Error::invalid(format!(
        "Aldebaran line {number}, {}: {cause}.",
        excerpt(line)
    ))
}

fn excerpt(text: &str) -> String {
    match text.char_indices().nth(60) {
        Some((end, _)) => format!("`{}…`", &text[..end]),
        None => format!("`{text}`"),
    }
}

struct Header {
    start: u32,
    transitions: u32,
    states: u32,
}

impl Header {
    fn parse(line: &str) -> Result<Self, String> {
        let (start, transitions, states) = line
            .split_at_checked(3)
            .filter(|(word, _)| word.eq_ignore_ascii_case("des"))
            .and_then(|(_, rest)| triple(rest))
            .ok_or("expected the header, des (start, transitions, states)")?;
        let header = Self {
            start: number(start)?,
            transitions: number(transitions)?,
            states: number(states)?,
        };
        header.state(start)?;
        Ok(header)
    }

    fn transition<'a>(&self, line: &'a str) -> Result<(u32, &'a str, u32), String> {
        let (from, label, to) =
            triple(line).ok_or("expected a transition, (from, \"label\", to)")?;
        let label = match label.strip_prefix('"') {
            Some(rest) => rest
                .strip_suffix('"')
                .ok_or("the label has no closing quote")?,
            None if label.is_empty() => return Err("the label is missing".into()),
            None if label.ends_with('"') => return Err("the label has no opening quote".into()),
            None => label,
        };
        if label.split('"').any(is_between_labels) {
            return Err("there is more than one transition on the line".into());
        }
        Ok((self.state(from)?, label.trim(), self.state(to)?))
    }

    fn state(&self, text: &str) -> Result<u32, String> {
        let (state, states) = (number(text)?, self.states);
        if state >= states {
            return Err(format!(
                "the header disagrees with state {state}: it says {states} states, and they are \
                 numbered from 0"
            ));
        }
        Ok(state)
    }
}

/// The parts of `(first, middle, last)`. Only the middle may hold commas.
fn triple(text: &str) -> Option<(&str, &str, &str)> {
    let inside = text.trim().strip_prefix('(')?.strip_suffix(')')?;
    let (first, rest) = inside.split_once(',')?;
    let (middle, last) = rest.rsplit_once(',')?;
    Some((first.trim(), middle.trim(), last.trim()))
}

fn number(text: &str) -> Result<u32, String> {
    let cause = |_| format!("{} is not a number from 0 to {}", excerpt(text), u32::MAX);
    text.parse().map_err(cause)
}
