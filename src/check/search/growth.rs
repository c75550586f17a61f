//! Says what made a search run out of budget, from a sample of its states.

use rustc_hash::{FxHashMap, FxHashSet};

use super::Search;
use super::store::Node;
use crate::check::format::program::SiteId;
use crate::check::format::report::{Cause, Growth};
use crate::check::model::Model;
use crate::check::state::global::GlobalState;

const SAMPLES: usize = 512;

/// What the sample shows of the processes that stand at one site.
#[derive(Default)]
struct AtSite {
    most: usize,
    states: FxHashSet<u32>,
}

impl Search {
    pub fn growth(&self, model: &Model) -> Option<Growth> {
        let mut sites = FxHashMap::<SiteId, AtSite>::default();
        let mut contents = FxHashMap::<_, FxHashSet<_>>::default();
        let mut global = GlobalState::default();
        let stride = self.store.len().div_ceil(SAMPLES).max(1);
        for node in (0..self.store.len() as Node).rev().step_by(stride) {
            global.decode(self.store.get(node), model.monitors.len());
            let mut counts = FxHashMap::<SiteId, usize>::default();
            for &process in &global.processes {
                if let Some(site) = model.op_of(process).site() {
                    let (seen, count) = (
                        sites.entry(site).or_default(),
                        counts.entry(site).or_default(),
                    );
                    *count += 1;
                    seen.most = seen.most.max(*count);
                    seen.states.insert(model.state_of(process));
                }
            }
            for &(channel, content) in global.channels() {
                contents.entry(channel).or_default().insert(content);
            }
        }
        // One more process multiplies the states, whereas one more value only adds to them.
        let of_sites = sites.iter().map(|(&site, seen)| match seen.most {
            count @ 3.. => (
                count * seen.states.len().max(count),
                Cause::Processes { site, count },
            ),
            _ => (seen.states.len(), Cause::Data { site }),
        });
        let of_channels = contents
            .iter()
            .map(|(&channel, seen)| (seen.len(), Cause::Buffer { channel }));
        let (_, cause) = of_sites.chain(of_channels).max()?;
        let frontier = self.store.len() - self.unexpanded as usize;
        Some(Growth {
            cause,
            is_slowing: 4 * frontier < 3 * self.widest,
        })
    }
}
