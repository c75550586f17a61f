//! Describes a protocol by how often each action may have happened, where that is enough.
//!
//! It is if the protocol has no choice but between the sorts of one message, and names each action
//! once. Its parts are then single actions, and fixed rounds that run once or in a loop. For
//! example, a pool of n is n loops of the round `job; result`, and two closes.
//!
//! `causal::replicas::in_turn` says why one counter for each action loses no run.

use rustc_hash::FxHashSet;

use super::StateSpace;
use crate::protocol::action::{Action, SortId};
use crate::protocol::causal::open;
use crate::protocol::request::Lazy;
use crate::protocol::term::{Node, Term};
use crate::protocol::walk::{self, Walk, Walked};

/// A protocol with more different terms than this is not described. That also rules out recursion.
const MAX_TERMS: usize = 1000;

pub struct Rounds {
    is_causal: bool,
    pub parts: Vec<Part>,
}

/// So many copies of one round.
pub struct Part {
    pub steps: Vec<Step>,
    pub copies: u32,
    pub repeats: bool,
    /// The positions of the parts that are written ahead of it.
    pub follows: Vec<usize>,
}

#[derive(Clone)]
pub struct Step {
    pub action: Action,
    /// A payload must have one of these. They are sorted.
    pub sorts: Vec<SortId>,
}

impl Rounds {
    /// Whether an action has to wait for one that is written ahead of it.
    pub fn waits_for(&self, action: Action, earlier: Action) -> bool {
        !self.is_causal || !action.may_overtake(earlier)
    }
}

struct Reader<'a, 'w> {
    walk: &'a mut Walk<'w>,
    rounds: Rounds,
    terms: usize,
}

impl Reader<'_, '_> {
    /// The term's node, with calls opened.
    fn node(&mut self, mut term: Term) -> Walked<Option<Node>> {
        while self.terms < MAX_TERMS {
            self.terms += 1;
            match self.walk.store.node(term).clone() {
                Node::Call { history, .. } if history == Term::NONE => {
                    term = open(self.walk, term)?
                }
                Node::Constant if term != Term::END => break,
                node => return Ok(Some(node)),
            }
        }
        Ok(None)
    }

    /// Adds the parts of a term. False if it has a form that cannot be described.
    fn add(&mut self, term: Term, follows: &[usize], is_whole: bool) -> Walked<bool> {
        let first = self.rounds.parts.len();
        match self.node(term)? {
            None => Ok(false),
            Some(Node::Causal(body)) => {
                self.rounds.is_causal |= is_whole;
                Ok(self.rounds.is_causal && self.add(body, follows, false)?)
            }
            Some(Node::Cat(head, tail)) => Ok(self.add(head, follows, false)? && {
                let all = follows
                    .iter()
                    .copied()
                    .chain(first..self.rounds.parts.len());
                self.add(tail, &all.collect::<Vec<_>>(), false)?
            }),
            Some(Node::Par(parts)) => {
                for equal in parts.chunk_by(|a, b| a == b) {
                    let is_added = match *equal {
                        [only] => self.add(only, follows, false)?,
                        _ => self.add_round(equal[0], equal.len() as u32, follows)?,
                    };
                    if !is_added {
                        return Ok(false);
                    }
                }
                Ok(true)
            }
            Some(_) => self.add_round(term, 1, follows),
        }
    }

    fn add_round(&mut self, term: Term, copies: u32, follows: &[usize]) -> Walked<bool> {
        let (round, repeats) = match self.node(term)? {
            Some(Node::Star(round)) => (round, true),
            _ => (term, false),
        };
        let Some(steps) = self.steps(round)? else {
            return Ok(false);
        };
        self.rounds.parts.push(Part {
            steps,
            copies,
            repeats,
            follows: follows.to_vec(),
        });
        Ok(true)
    }

    fn steps(&mut self, term: Term) -> Walked<Option<Vec<Step>>> {
        Ok(match self.node(term)? {
            Some(Node::Constant) => Some(Vec::new()),
            Some(Node::Act(action, guard))
                if guard.env == Term::NONE && guard.route() == Term::NONE =>
            {
                let sorts = guard.sort.into_iter().collect();
                Some(vec![Step { action, sorts }])
            }
            Some(Node::Cat(head, tail)) => {
                let both = self.steps(head)?.zip(self.steps(tail)?);
                both.map(|(head, tail)| [head, tail].concat())
            }
            Some(Node::Alt(branches)) => {
                let mut all = self.steps(branches[0])?;
                for &branch in &branches[1..] {
                    all = all.zip(self.steps(branch)?).and_then(one_message);
                }
                all
            }
            _ => None,
        })
    }
}

/// The steps of both, if they are the same message with different sorts.
fn one_message((mut steps, other): (Vec<Step>, Vec<Step>)) -> Option<Vec<Step>> {
    let put = steps.first()?.action;
    let is_message = |steps: &[Step]| {
        let actions = [put].into_iter().chain(put.dequeue());
        steps.iter().map(|step| step.action).eq(actions) && !steps[0].sorts.is_empty()
    };
    (is_message(&steps) && is_message(&other)).then_some(())?;
    steps[0].sorts.extend(&other[0].sorts);
    steps[0].sorts.sort_unstable();
    steps[0].sorts.dedup();
    Some(steps)
}

impl StateSpace {
    /// The protocol as rounds, or `None` if it has another form.
    pub fn rounds(&mut self) -> Lazy<Option<Rounds>> {
        let store = &mut *self.protocol.lock();
        let rounds = walk::run(store, |walk| {
            let (root, parts) = (walk.store.root, Vec::new());
            let mut reader = Reader {
                walk,
                rounds: Rounds {
                    is_causal: false,
                    parts,
                },
                terms: 0,
            };
            Ok(reader.add(root, &[], true)?.then_some(reader.rounds))
        })?;
        let mut seen = FxHashSet::default();
        Ok(rounds.filter(|rounds| {
            let mut steps = rounds.parts.iter().flat_map(|part| &part.steps);
            steps.all(|step| {
                step.sorts.iter().for_each(|&sort| store.keep_sort(sort));
                seen.insert(step.action)
            })
        }))
    }
}
