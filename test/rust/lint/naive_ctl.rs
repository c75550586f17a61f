//! CTL with past straight from its definitions: explicit positions, and fixed points by iteration.

use entente::lts::{Graph, Label};
use entente::protocol::Kind;
use serde_json::Value;

/// A state, and the label that entered it.
pub type Position = (u32, Option<u32>);

pub struct Naive<'g> {
    graph: &'g Graph,
    /// The initial position comes first.
    pub positions: Vec<Position>,
}

impl<'g> Naive<'g> {
    pub fn new(graph: &'g Graph) -> Self {
        let mut positions = vec![(graph.start(), None)];
        for edge in graph.all_edges() {
            if !positions.contains(&(edge.to, Some(edge.label))) {
                positions.push((edge.to, Some(edge.label)));
            }
        }
        Self { graph, positions }
    }

    pub fn next(&self, p: usize) -> Vec<usize> {
        let edges = self.graph.edges(self.positions[p].0);
        let leads_to = |q: &usize| {
            edges
                .iter()
                .any(|e| (e.to, Some(e.label)) == self.positions[*q])
        };
        (0..self.positions.len()).filter(leads_to).collect()
    }

    fn previous(&self, p: usize) -> Vec<usize> {
        (0..self.positions.len())
            .filter(|&q| self.next(q).contains(&p))
            .collect()
    }

    pub fn label(&self, p: usize) -> Option<&Label> {
        self.positions[p].1.map(|label| self.graph.label(label))
    }

    pub fn may_end(&self, p: usize) -> bool {
        self.graph.accepting(self.positions[p].0) || self.next(p).is_empty()
    }

    fn each(&self, test: impl Fn(usize) -> bool) -> Vec<bool> {
        (0..self.positions.len()).map(test).collect()
    }

    fn fix(&self, start: bool, rule: impl Fn(usize, &[bool]) -> bool) -> Vec<bool> {
        let mut set = self.each(|_| start);
        loop {
            let next = self.each(|p| rule(p, &set));
            if next == set {
                return set;
            }
            set = next;
        }
    }

    /// Whether a state's two actions in a row can swap, and whether they share a role.
    pub fn relation(&self, from: u32, earlier: u32, later: u32, end: u32) -> (bool, bool) {
        let graph = self.graph;
        let mut middles = graph.edges_with(from, later);
        let swaps = middles.any(|m| graph.edges_with(m.to, earlier).any(|e| e.to == end));
        let actors = graph.label(earlier).actors().unwrap();
        (
            swaps,
            actors.iter().any(|role| graph.label(later).has_actor(role)),
        )
    }

    fn commutes(&self, p: usize) -> bool {
        let (end, Some(later)) = self.positions[p] else {
            return false;
        };
        let mut relations = Vec::new();
        for from in 0..self.graph.states() {
            for earlier in self.graph.edges(from) {
                if self
                    .graph
                    .edges_with(earlier.to, later)
                    .any(|e| e.to == end)
                {
                    relations.push(self.relation(from, earlier.label, later, end));
                }
            }
        }
        relations.iter().any(|r| r.0) && relations.iter().all(|r| r.0 || r.1)
    }

    fn atom(&self, kind: Kind, from: &Value, to: &Value) -> Vec<bool> {
        let fits = |role: &Value, name: &str| role.is_null() || role == name;
        self.each(|p| {
            self.label(p).is_some_and(|label| {
                let (sender, receiver) = label.channel().unwrap();
                label.kind() == Some(kind) && fits(from, sender) && fits(to, receiver)
            })
        })
    }

    pub fn holds(&self, formula: &Value) -> Vec<bool> {
        let operator = formula[0].as_str().unwrap();
        match operator {
            "init" => return self.each(|p| p == 0),
            "fin" => return self.each(|p| self.graph.accepting(self.positions[p].0)),
            "diamond" => return self.each(|p| self.commutes(p)),
            "handshake" => return self.atom(Kind::Sync, &formula[1], &formula[2]),
            "send" => return self.atom(Kind::Send, &formula[1], &formula[2]),
            "receive" => return self.atom(Kind::Receive, &formula[1], &formula[2]),
            "close" => return self.atom(Kind::Close, &formula[1], &formula[2]),
            "act" => {
                let role = formula[1].as_str().unwrap();
                return self.each(|p| self.label(p).is_some_and(|l| l.has_actor(role)));
            }
            _ => {}
        }
        let a = self.holds(&formula[1]);
        let b = formula.get(2).map(|b| self.holds(b)).unwrap_or_default();
        let any_next = |p, set: &[bool]| self.next(p).iter().any(|&q| set[q]);
        let all_next = |p, set: &[bool]| self.next(p).iter().all(|&q| set[q]);
        let must_go_on = |p, set: &[bool]| !self.may_end(p) && all_next(p, set);
        let any_last = |p, set: &[bool]| self.previous(p).iter().any(|&q| set[q]);
        let all_last = |p, set: &[bool]| p != 0 && self.previous(p).iter().all(|&q| set[q]);
        match operator {
            "not" => self.each(|p| !a[p]),
            "and" => self.each(|p| a[p] && b[p]),
            "or" => self.each(|p| a[p] || b[p]),
            "implies" => self.each(|p| !a[p] || b[p]),
            "EX" => self.each(|p| any_next(p, &a)),
            "AX" => self.each(|p| !self.next(p).is_empty() && all_next(p, &a)),
            "EF" => self.fix(false, |p, x| a[p] || any_next(p, x)),
            "AF" => self.fix(false, |p, x| a[p] || must_go_on(p, x)),
            "EG" => self.fix(true, |p, x| a[p] && (self.may_end(p) || any_next(p, x))),
            "AG" => self.fix(true, |p, x| a[p] && all_next(p, x)),
            "EU" => self.fix(false, |p, x| b[p] || (a[p] && any_next(p, x))),
            "AU" => self.fix(false, |p, x| b[p] || (a[p] && must_go_on(p, x))),
            "EY" => self.each(|p| any_last(p, &a)),
            "AY" => self.each(|p| all_last(p, &a)),
            "EP" => self.fix(false, |p, x| a[p] || any_last(p, x)),
            "AP" => self.fix(true, |p, x| a[p] || all_last(p, x)),
            "EH" => self.fix(false, |p, x| p == 0 || (a[p] && any_last(p, x))),
            "AH" => self.fix(true, |p, x| p == 0 || (a[p] && all_last(p, x))),
            "ES" => self.fix(false, |p, x| b[p] || (a[p] && any_last(p, x))),
            "AS" => self.fix(true, |p, x| b[p] || (a[p] && all_last(p, x))),
            _ => panic!("no such operator: {operator}"),
        }
    }
}
