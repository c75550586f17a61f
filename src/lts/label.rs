//! The label of a transition, and how it is written as text.
//!
//! | Text | Means |
//! |---|---|
//! | `‽(Long,a,b)` | `a` hands a `Long` to `b` over an unbuffered channel |
//! | `!(Long,a,b)` | `a` puts a `Long` in the buffer of its channel to `b` |
//! | `?(a,b)` | `b` takes a message from that buffer |
//! | `C(a,b)` | `a` closes the channel |
//! | `★` | any action |

use std::fmt::{self, Write};

use serde::ser::{Serialize, SerializeMap, Serializer};

use crate::protocol::{Kind, Move, Protocol, SortId};

const SYMBOLS: [(Kind, char); 4] = [
    (Kind::Sync, '‽'),
    (Kind::Send, '!'),
    (Kind::Receive, '?'),
    (Kind::Close, 'C'),
];

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Label {
    /// An action on a channel. Only a put has a sort.
    Action {
        kind: Kind,
        sort: Option<String>,
        from: String,
        to: String,
    },
    /// The wildcard, `★`.
    Any,
    /// A label from another tool's file that is not an action.
    Other(String),
}

impl Label {
    /// The label of a protocol's move, and the id of its sort.
    pub fn of(protocol: &Protocol, step: Move) -> (Self, Option<SortId>) {
        let Move::Act(action, sort) = step else {
            return (Self::Any, None);
        };
        let label = Self::Action {
            kind: action.kind,
            sort: sort.map(|sort| protocol.sort_label(sort)),
            from: protocol.role_name(action.from),
            to: protocol.role_name(action.to),
        };
        (label, sort)
    }

    /// Reads `‽(sort,p,q)`, `!(sort,p,q)`, `?(p,q)`, `C(p,q)` or `★`, with any spacing. A missing
    /// sort is `Object`, `w[0][1]` is `w[0 1]`, and `\u002c` is the character with that code.
    pub fn parse(text: &str) -> Self {
        match text.trim() {
            "★" => Self::Any,
            text => parse_action(text).unwrap_or_else(|| Self::Other(unescape(text))),
        }
    }

    /// One line of text that [`Label::parse`] reads back as this label.
    pub fn escaped(&self) -> String {
        match self {
            Self::Action {
                kind,
                sort,
                from,
                to,
            } => {
                let sort = sort.as_deref().map(|sort| escape(sort, |_, _| false));
                action_text(*kind, sort.as_deref(), &escape_role(from), &escape_role(to))
            }
            Self::Any => self.to_string(),
            Self::Other(text) => {
                // If the text would be read back as an action, escape its first character. Test
                // this after escaping, which can turn a blank into a valid role name.
                let plain = escape(text, |_, _| false);
                let reads_as_ours = !matches!(Self::parse(&plain), Self::Other(_));
                escape(text, |at, _| at == 0 && reads_as_ours)
            }
        }
    }

    /// The sender and the receiver.
    pub fn channel(&self) -> Option<(&str, &str)> {
        match self {
            Self::Action { from, to, .. } => Some((from, to)),
            _ => None,
        }
    }

    pub fn kind(&self) -> Option<Kind> {
        match self {
            Self::Action { kind, .. } => Some(*kind),
            _ => None,
        }
    }

    /// The roles that perform an action. If there is only one, it is given twice.
    pub fn actors(&self) -> Option<[&str; 2]> {
        let (from, to) = self.channel()?;
        Some(match self.kind()? {
            Kind::Sync => [from, to],
            Kind::Send | Kind::Close => [from, from],
            Kind::Receive => [to, to],
        })
    }

    /// Whether the role acts in this transition. Any role may act in a wildcard.
    pub fn has_actor(&self, role: &str) -> bool {
        *self == Self::Any || self.actors().is_some_and(|actors| actors.contains(&role))
    }
}

impl fmt::Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Action {
                kind,
                sort,
                from,
                to,
            } => f.write_str(&action_text(*kind, sort.as_deref(), from, to)),
            Self::Any => f.write_char('★'),
            Self::Other(text) => f.write_str(text),
        }
    }
}

/// A label is serialised as an object with its text and, for an action, its parts.
impl Serialize for Label {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("label", &self.escaped())?;
        match self {
            Self::Action {
                kind,
                sort,
                from,
                to,
            } => {
                map.serialize_entry("type", kind)?;
                map.serialize_entry("sender", from)?;
                map.serialize_entry("receiver", to)?;
                if let Some(sort) = sort {
                    map.serialize_entry("sort", sort)?;
                }
            }
            Self::Any => map.serialize_entry("type", "any")?,
            Self::Other(_) => map.serialize_entry("type", "other")?,
        }
        map.end()
    }
}

fn action_text(kind: Kind, sort: Option<&str>, from: &str, to: &str) -> String {
    let symbol = SYMBOLS
        .iter()
        .find(|(k, _)| *k == kind)
        .map_or('?', |s| s.1);
    match sort {
        Some(sort) => format!("{symbol}({sort},{from},{to})"),
        None => format!("{symbol}({from},{to})"),
    }
}

fn parse_action(text: &str) -> Option<Label> {
    let (kind, rest) = SYMBOLS
        .iter()
        .find_map(|&(kind, symbol)| Some((kind, text.strip_prefix(symbol)?)))?;
    let inside = rest.trim_start().strip_prefix('(')?.strip_suffix(')')?;
    let (rest, to) = split_last(inside)?;
    let (sort, from) = split_last(rest).map_or((None, rest), |(sort, from)| (Some(sort), from));
    let sort = match (kind, sort) {
        (Kind::Sync | Kind::Send, sort) => Some(unescape(sort.unwrap_or("Object").trim())),
        (_, None) => None,
        (_, Some(_)) => return None,
    };
    let (from, to) = (parse_role(from)?, parse_role(to)?);
    Some(Label::Action {
        kind,
        sort,
        from,
        to,
    })
}

/// Splits at the last comma that is not among a role's indices. Labels are parsed from the right,
/// because a sort may contain any text.
fn split_last(text: &str) -> Option<(&str, &str)> {
    let mut in_indices = false;
    let (at, _) = text.char_indices().rev().find(|&(_, c)| {
        in_indices = c == ']' || (in_indices && c != '[');
        c == ',' && !in_indices
    })?;
    Some((&text[..at], &text[at + 1..]))
}

fn parse_role(text: &str) -> Option<String> {
    let text = text.trim();
    (!text.is_empty()).then(|| unescape(&indexed_role(text).unwrap_or_else(|| text.to_owned())))
}

/// The usual spelling of a role with indices, if the text is one.
fn indexed_role(text: &str) -> Option<String> {
    let (name, indices) = text.strip_suffix(']')?.split_once('[')?;
    let indices: Vec<&str> = indices
        .split(|c: char| c.is_whitespace() || "[],".contains(c))
        .filter(|index| !index.is_empty())
        .collect();
    let numbers = indices.iter().all(|index| index.parse::<f64>().is_ok());
    (numbers && !name.contains(']')).then(|| format!("{}[{}]", name.trim_end(), indices.join(" ")))
}

fn escape_role(role: &str) -> String {
    let indexed = indexed_role(role).is_some_and(|usual| usual == role);
    escape(role, |_, c| c == ',' || (!indexed && "[]".contains(c)))
}

/// Escapes only what would be misread, so that ordinary labels look as they do everywhere else.
fn escape(text: &str, special: impl Fn(usize, char) -> bool) -> String {
    let mut escaped = String::with_capacity(text.len());
    for (at, c) in text.char_indices() {
        let rest = &text[at + c.len_utf8()..];
        let would_be_trimmed = c.is_whitespace() && (at == 0 || rest.is_empty());
        let starts_escape = c == '\\' && rest.starts_with('u');
        if c.is_control() || would_be_trimmed || starts_escape || special(at, c) {
            escaped.push_str(&format!("\\u{:04x}", u32::from(c)));
        } else {
            escaped.push(c);
        }
    }
    escaped
}

fn unescape(text: &str) -> String {
    let mut pieces = text.split("\\u");
    let mut plain = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let code = piece
            .get(..4)
            .filter(|digits| digits.bytes().all(|digit| digit.is_ascii_hexdigit()))
            .and_then(|digits| char::from_u32(u32::from_str_radix(digits, 16).ok()?));
        match code {
            Some(c) => plain.extend([c].into_iter().chain(piece[4..].chars())),
            None => plain.extend(["\\u", piece]),
        }
    }
    plain
}
