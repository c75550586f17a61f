//! Represents formulas with only negation, conjunction and five operators about some run.
//!
//! The other operators are defined from these. For example, "`p` holds in every future" (`AG p`)
//! becomes "no run reaches a position where `p` fails".
//!
//! Equal formulas share one node. Parts that are constant are simplified at once, which settles
//! most checks about closing, because most channels are never closed.

use std::ops::Not;

use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;

/// A node, or its negation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Formula {
    pub node: usize,
    pub negated: bool,
}

pub const TRUE: Formula = Formula {
    node: 0,
    negated: false,
};

pub const FALSE: Formula = Formula {
    node: 0,
    negated: true,
};

impl Not for Formula {
    type Output = Self;

    fn not(self) -> Self {
        let negated = !self.negated;
        Self { negated, ..self }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Node {
    True,
    /// Nothing has happened yet.
    Init,
    /// The protocol may stop here.
    Accepting,
    /// No action is possible.
    NoAction,
    /// The last action can swap with an earlier one. See `ActionPairs::commuting`.
    Diamond,
    /// The last action has one of these labels.
    Labels(Vec<u32>),
    /// Two actions can follow that share no role and yet cannot swap, and the formula holds after
    /// them.
    Uncaused(Formula),
    And(Vec<Formula>),
    /// The formula holds at some next position.
    Next(Formula),
    /// On some run, the first formula holds until the second does.
    Until(Formula, Formula),
    /// Some infinite run satisfies the formula throughout.
    Forever(Formula),
    /// The formula holds at some previous position.
    Previous(Formula),
    /// On some run that leads here, the first formula has held since the second did.
    Since(Formula, Formula),
}

/// Whether a run into the future, or from the past, can show that a formula is true. No single run
/// can show a claim about all runs.
#[derive(Clone, Copy, Default)]
pub struct Evidence {
    pub future: bool,
    pub past: bool,
}

/// Every node of some formulas, each with its evidence when it is plain and when it is negated.
pub struct Formulas {
    nodes: IndexMap<Node, [Evidence; 2], FxBuildHasher>,
}

impl Formulas {
    pub fn new() -> Self {
        Self {
            nodes: IndexMap::from_iter([(Node::True, Default::default())]),
        }
    }

    pub fn node(&self, formula: Formula) -> &Node {
        let entry = self.nodes.get_index(formula.node);
        entry.expect("a formula comes from this table").0
    }

    pub fn evidence(&self, formula: Formula) -> Evidence {
        self.nodes[formula.node][usize::from(formula.negated)]
    }

    pub fn add(&mut self, node: Node) -> Formula {
        match node {
            Node::Labels(labels) if labels.is_empty() => FALSE,
            Node::Next(FALSE) | Node::Forever(FALSE) | Node::Previous(FALSE) => FALSE,
            Node::Until(_, end @ (TRUE | FALSE)) | Node::Since(_, end @ (TRUE | FALSE)) => end,
            node => {
                let node = self.nodes.get_index_of(&node).unwrap_or_else(|| {
                    let evidence = [false, true].map(|negated| self.evidence_of(&node, negated));
                    self.nodes.insert_full(node, evidence).0
                });
                Formula { node, ..TRUE }
            }
        }
    }

    pub fn and(&mut self, parts: impl IntoIterator<Item = Formula>) -> Formula {
        let parts: Vec<Formula> = parts.into_iter().filter(|&part| part != TRUE).collect();
        match parts[..] {
            [] => TRUE,
            [only] => only,
            _ if parts.contains(&FALSE) => FALSE,
            _ => self.add(Node::And(parts)),
        }
    }

    pub fn or(&mut self, parts: impl IntoIterator<Item = Formula>) -> Formula {
        !self.and(parts.into_iter().map(Not::not))
    }

    pub fn implies(&mut self, premise: Formula, conclusion: Formula) -> Formula {
        self.or([!premise, conclusion])
    }

    pub fn ef(&mut self, goal: Formula) -> Formula {
        self.add(Node::Until(TRUE, goal))
    }

    pub fn ag(&mut self, hold: Formula) -> Formula {
        !self.ef(!hold)
    }

    pub fn ax(&mut self, next: Formula) -> Formula {
        let (dead, otherwise) = (self.add(Node::NoAction), self.add(Node::Next(!next)));
        self.and([!dead, !otherwise])
    }

    /// `hold` is true throughout some run. A run is infinite, or ends where the protocol may stop
    /// or is stuck.
    pub fn eg(&mut self, hold: Formula) -> Formula {
        let ends = [self.add(Node::Accepting), self.add(Node::NoAction)];
        let end = self.or(ends);
        let last = self.and([hold, end]);
        let runs = [Node::Until(hold, last), Node::Forever(hold)].map(|node| self.add(node));
        self.or(runs)
    }

    pub fn au(&mut self, hold: Formula, goal: Formula) -> Formula {
        let neither = self.and([!hold, !goal]);
        let failures = [self.add(Node::Until(!goal, neither)), self.eg(!goal)];
        !self.or(failures)
    }

    pub fn ay(&mut self, previous: Formula) -> Formula {
        let (init, otherwise) = (self.add(Node::Init), self.add(Node::Previous(!previous)));
        self.and([!init, !otherwise])
    }

    /// On every run that leads here, `hold` has been true since `origin` was. The past is always
    /// finite, since every run begins at the initial position.
    pub fn all_since(&mut self, hold: Formula, origin: Formula) -> Formula {
        let init = self.add(Node::Init);
        let gives_out = self.or([!hold, init]);
        let failure = self.and([!origin, gives_out]);
        !self.add(Node::Since(!origin, failure))
    }

    fn evidence_of(&self, node: &Node, negated: bool) -> Evidence {
        if let Node::And(parts) = node {
            let evidence = |&part: &Formula| self.evidence(if negated { !part } else { part });
            return Evidence {
                future: parts.iter().any(|part| evidence(part).future),
                past: parts.iter().any(|part| evidence(part).past),
            };
        }
        Evidence {
            future: !negated
                && matches!(
                    node,
                    Node::Next(_) | Node::Until(..) | Node::Forever(_) | Node::Uncaused(_)
                ),
            past: !negated && matches!(node, Node::Previous(_) | Node::Since(..)),
        }
    }
}
