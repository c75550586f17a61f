//! Computes the set of positions at which a formula holds, from the sets of its parts.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::formula::{Formula, Formulas, Node, TRUE};
use super::order::ActionPairs;
use super::positions::{Positions, Set};

/// How many bytes of computed sets are kept for later formulas.
const CACHE_BYTES: usize = 256 << 20;

pub struct Evaluator<'a> {
    pub positions: &'a Positions<'a>,
    pub formulas: &'a Formulas,
    cache: FxHashMap<Formula, Rc<Set>>,
}

impl<'a> Evaluator<'a> {
    pub fn new(positions: &'a Positions<'a>, formulas: &'a Formulas) -> Self {
        Self {
            positions,
            formulas,
            cache: FxHashMap::default(),
        }
    }

    /// Empties the cache if it is too large, except for the costly `Diamond`. Call this only
    /// between formulas: inside one, it could repeat the work at every level.
    pub fn trim(&mut self) {
        let each = self.cache.values().next().map_or(0, |set| set.len() / 8);
        if self.cache.len() * each > CACHE_BYTES {
            let formulas = self.formulas;
            self.cache
                .retain(|&f, _| *formulas.node(f) == Node::Diamond);
        }
    }

    pub fn holds_at_start(&mut self, formula: Formula) -> bool {
        match *self.formulas.node(formula) {
            Node::True => !formula.negated,
            // Every position can be reached from the start.
            Node::Until(TRUE, goal) => self.holds_somewhere(goal) != formula.negated,
            _ => self.set(formula)[self.positions.init],
        }
    }

    fn holds_somewhere(&mut self, formula: Formula) -> bool {
        match *self.formulas.node(formula) {
            // This one is costly at each state, so stop at the first.
            Node::Uncaused(later) if !formula.negated => {
                let (mut order, later) = (ActionPairs::new(self.positions), self.set(later));
                (0..self.positions.graph.states()).any(|it| order.uncaused(it, &later).is_some())
            }
            _ => !self.set(formula).is_clear(),
        }
    }

    pub fn set(&mut self, formula: Formula) -> Rc<Set> {
        if let Some(set) = self.cache.get(&formula) {
            return set.clone();
        }
        let set = Rc::new(if formula.negated {
            complement(Set::clone(&self.set(!formula)))
        } else {
            self.evaluate(self.formulas.node(formula))
        });
        self.cache.insert(formula, set.clone());
        set
    }

    fn evaluate(&mut self, node: &Node) -> Set {
        let positions = self.positions;
        let graph = positions.graph;
        match node {
            Node::True => complement(positions.none()),
            Node::Init => {
                let mut set = positions.none();
                set.insert(positions.init);
                set
            }
            Node::Accepting => positions.with_state(|state| graph.accepting(state)),
            Node::NoAction => positions.with_state(|state| graph.edges(state).is_empty()),
            Node::Diamond => ActionPairs::new(positions).commuting(),
            &Node::Uncaused(later) => {
                let (mut order, later) = (ActionPairs::new(positions), self.set(later));
                positions.with_state(|state| order.uncaused(state, &later).is_some())
            }
            Node::Labels(labels) => positions.with_labels(labels),
            Node::And(parts) => {
                let mut set = Set::clone(&self.set(TRUE));
                for &part in parts {
                    set.intersect_with(&self.set(part));
                    if set.is_clear() {
                        break;
                    }
                }
                set
            }
            &Node::Next(next) => positions.next(&self.set(next)),
            &Node::Until(hold, goal) => positions.until(&self.set(hold), &self.set(goal)),
            &Node::Forever(hold) => positions.forever(&self.set(hold)),
            &Node::Previous(previous) => positions.previous(&self.set(previous)),
            &Node::Since(hold, origin) => positions.since(&self.set(hold), &self.set(origin)),
        }
    }
}

fn complement(mut set: Set) -> Set {
    set.toggle_range(..);
    set
}
