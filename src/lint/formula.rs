//! Formulas, reduced to negation, conjunction and five existential operators.
//!
//! Equal formulas are one node, and what is known without looking at the machine is folded away:
//! most channel checks end here, because most channels are never closed.

use std::ops::Not;

use rustc_hash::FxHashMap;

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
    Init,
    /// The protocol may stop here.
    Fin,
    /// No action is possible.
    Dead,
    Diamond,
    /// The last action has one of these labels.
    Labels(Vec<u32>),
    /// Two actions can follow that share no role and cannot swap, and then the formula holds.
    Uncaused(Formula),
    And(Vec<Formula>),
    Next(Formula),
    Until(Formula, Formula),
    /// Some infinite run satisfies the formula throughout.
    Forever(Formula),
    Previous(Formula),
    Since(Formula, Formula),
}

/// In which directions a run can show that a formula is true. A universal claim has no such run.
#[derive(Clone, Copy, Default)]
pub struct Evidence {
    pub future: bool,
    pub past: bool,
}

pub struct Formulas {
    nodes: Vec<(Node, [Evidence; 2])>,
    ids: FxHashMap<Node, usize>,
}

impl Formulas {
    pub fn new() -> Self {
        Self {
            nodes: vec![(Node::True, Default::default())],
            ids: FxHashMap::default(),
        }
    }

    pub fn node(&self, formula: Formula) -> &Node {
        &self.nodes[formula.node].0
    }

    pub fn evidence(&self, formula: Formula) -> Evidence {
        self.nodes[formula.node].1[usize::from(formula.negated)]
    }

    pub fn add(&mut self, node: Node) -> Formula {
        match node {
            Node::Labels(labels) if labels.is_empty() => FALSE,
            Node::Next(FALSE) | Node::Forever(FALSE) | Node::Previous(FALSE) => FALSE,
            Node::Until(_, end @ (TRUE | FALSE)) | Node::Since(_, end @ (TRUE | FALSE)) => end,
            node => {
                let node = self.ids.get(&node).copied().unwrap_or_else(|| {
                    let evidence = [false, true].map(|negated| self.evidence_of(&node, negated));
                    self.ids.insert(node.clone(), self.nodes.len());
                    self.nodes.push((node, evidence));
                    self.nodes.len() - 1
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
        let (dead, otherwise) = (self.add(Node::Dead), self.add(Node::Next(!next)));
        self.and([!dead, !otherwise])
    }

    /// A run is infinite, or ends where the protocol may stop or is stuck.
    pub fn eg(&mut self, hold: Formula) -> Formula {
        let ends = [self.add(Node::Fin), self.add(Node::Dead)];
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

    /// The past is finite: every route begins at the initial position, however often it loops.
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
