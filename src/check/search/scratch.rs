//! The working memory for expanding one global state. It is reused, so an expansion seldom
//! allocates.

use super::edges::Edge;
use super::store::{Node, StateStore};
use crate::check::model::Model;
use crate::check::state::global::GlobalState;
use crate::check::support::interrupt::{Interrupt, Interruptible};
use crate::check::transition::commit::Commits;
use crate::check::transition::fire::{Effects, Firing};

/// A decoded state, its commits, and the results of those that have been fired.
#[derive(Default)]
pub struct Scratch {
    pub global: GlobalState,
    pub commits: Commits,
    pub effects: Effects,
    pub(super) edges: Vec<Edge>,
}

impl Scratch {
    /// Decodes a stored state, and lists its commits.
    pub fn load(&mut self, model: &mut Model, store: &StateStore, node: Node) {
        self.decode(model, store, node);
        self.commits.find(model, &self.global);
    }

    pub fn decode(&mut self, model: &Model, store: &StateStore, node: Node) {
        self.global.decode(store.get(node), model.monitors.len());
        self.effects.clear();
    }

    /// Fires a range of the commits. It goes on past those that need the host, to batch requests.
    pub fn fire(&mut self, model: &mut Model, from: usize, to: usize) -> Interruptible<()> {
        let mut result = Ok(());
        for &commit in &self.commits.list[from..to] {
            let mut firing = Firing {
                model,
                global: &self.global,
                commit,
                effects: &mut self.effects,
                earlier_sends: 0..0,
            };
            match firing.fire() {
                Err(Interrupt::NeedsHost) => result = Err(Interrupt::NeedsHost),
                other => other?,
            }
            self.effects.check_size()?;
        }
        result
    }
}
