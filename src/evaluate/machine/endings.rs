//! Tells whether every path of a run can end.
//!
//! A run gives only its stops, so a path that goes round for ever leaves no trace among them. That
//! would hide a lazy seq which has an end on some paths and none on others.

/// A state that a run has queued, by its number. The run starts at 0.
pub type Node = usize;

const STOPPED: Node = Node::MAX;

/// The steps between a run's queued states, each as its target and its source.
#[derive(Default)]
pub struct Endings {
    steps: Vec<(Node, Node)>,
}

impl Endings {
    pub fn note_step(&mut self, from: Node, to: Node) {
        self.steps.push((to, from));
    }

    pub fn note_stop(&mut self, from: Node) {
        self.note_step(from, STOPPED);
    }

    /// True if a stop can be reached from every state.
    pub fn all_can_stop(mut self) -> bool {
        self.steps.sort_unstable();
        let mut can_stop = rustc_hash::FxHashSet::from_iter([STOPPED]);
        let mut todo = vec![STOPPED];
        while let Some(node) = todo.pop() {
            let first = self.steps.partition_point(|&(to, _)| to < node);
            let into_it = self.steps[first..].iter().take_while(|(to, _)| *to == node);
            todo.extend(
                into_it
                    .map(|&(_, from)| from)
                    .filter(|&it| can_stop.insert(it)),
            );
        }
        can_stop.contains(&0) && self.steps.iter().all(|(to, _)| can_stop.contains(to))
    }
}
