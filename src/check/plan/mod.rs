//! Decides which links need a monitor at run time.
//!
//! A link with a doubt is *checked*. A link without one is proved, but it must still be *tracked*
//! if a check or the end of the session depends on its actions. Every other link is *off*.
//!
//! For example, take the protocol `a → b; c → d; e → f`, where only `e → f` may come too early.
//! That link is checked, `c → d` is tracked to tell when it is allowed, and `a → b` is off. A
//! monitor that does not see every link needs a state machine of its own, called a [`residual`].

mod residual;

use rustc_hash::FxHashSet;

use self::residual::{AttemptGraph, DraftResidual};
use crate::check::format::program::{LinkId, ProtocolId};
use crate::check::format::report::Mode;
use crate::check::model::Model;
use crate::check::search::Search;
use crate::check::state::monitor::Pair;
use crate::check::support::interrupt::Interruptible;
use crate::check::transition::fault::Fault;
use crate::monitor::Residual;

/// How many states and attempts may be examined while looking for one protocol's residual.
const MAX_RESIDUAL_WORK: usize = 2_000_000;

pub struct Plan {
    pub modes: Vec<Mode>,
    pub residuals: Vec<Option<Residual>>,
    /// The protocols that need a monitor, but perhaps not on every link.
    improvable: Vec<usize>,
}

fn links_of(model: &Model, protocol: usize) -> impl Iterator<Item = LinkId> {
    let links = 0..model.tables().links.len() as LinkId;
    links.filter(move |&link| model.tables().protocol_of(link) == protocol)
}

impl Plan {
    /// Makes a plan with no residuals. Each protocol is either off, or sees all of its links.
    pub fn new(model: &Model, search: &Search) -> Self {
        let elides = search.complete && model.program.elide;
        let least = if elides { Mode::Track } else { Mode::Check };
        let mut plan = Self {
            modes: vec![least; model.tables().links.len()],
            residuals: model.monitors.iter().map(|_| None).collect(),
            improvable: Vec::new(),
        };
        for fault in search.witnesses.keys() {
            if let Fault::Doubt(_, link, _) = *fault {
                plan.modes[link as usize] = Mode::Check;
            }
        }
        for &(site, link) in &model.reached.sites {
            match (site, link) {
                (Some(site), Some(link)) if model.tables().is_dynamic(site) => {
                    plan.modes[link as usize] = Mode::Check;
                }
                _ => {}
            }
        }
        for (protocol, monitor) in model.monitors.iter().enumerate() {
            let links: Vec<LinkId> = links_of(model, protocol).collect();
            let needed = links.iter().filter(|&&l| plan.needs(model, l)).count();
            if monitor.has_outsiders || !elides {
                links.iter().for_each(|&link| plan.set(link, Mode::Check));
            } else if model.reached.leaves_waiting {
                // Only a whole monitor can tell whether the session may end without a process.
            } else if needed == 0 && monitor.ends.values().all(|&accepts| accepts) {
                links.iter().for_each(|&link| plan.set(link, Mode::Off));
            } else if needed < links.len()
                && !monitor.is_service()
                && !monitor.space.forgot_bindings()
                && !monitor.lacks_send_at_close
            {
                plan.improvable.push(protocol);
            }
        }
        plan
    }

    fn set(&mut self, link: LinkId, mode: Mode) {
        self.modes[link as usize] = mode;
    }

    /// Whether the link must stay on, whatever happens to the others.
    fn needs(&self, model: &Model, link: LinkId) -> bool {
        self.modes[link as usize] == Mode::Check || model.reached.orphaned_links.contains(&link)
    }

    pub fn may_improve(&self) -> bool {
        !self.improvable.is_empty()
    }

    /// Turns off the links that no check depends on. The searches must have seen every order of
    /// the protocols' actions.
    pub fn improve(&mut self, model: &mut Model) -> Interruptible<()> {
        while let Some(&protocol) = self.improvable.last() {
            let id = protocol as ProtocolId;
            let start = model.requests.relay(id, model.monitors[protocol].start())?;
            let graph = AttemptGraph::new(&model.monitors[protocol], start);
            if let Some((on, draft)) = self.fewest_pairs(model, protocol, &graph) {
                let residual = draft.finish(&mut model.monitors[protocol]);
                let residual = model.requests.relay(id, residual)?;
                // A residual cannot tell in which of its members an unread message is excused.
                let mut links = links_of(model, protocol);
                if !(model.monitors[protocol].has_listed_wildcard
                    && links.any(|link| model.reached.orphaned_links.contains(&link)))
                {
                    self.use_residual(model, protocol, &on, residual);
                }
            }
            self.improvable.pop();
        }
        Ok(())
    }

    fn use_residual(
        &mut self,
        model: &Model,
        protocol: usize,
        on: &FxHashSet<Pair>,
        residual: Residual,
    ) {
        self.residuals[protocol] = Some(residual);
        for link in links_of(model, protocol).filter(|&link| !on.contains(&model.pair(link))) {
            self.set(link, Mode::Off);
        }
    }

    /// Finds a small set of pairs to keep on, with its residual. Returns `None` if all must stay
    /// on.
    fn fewest_pairs(
        &self,
        model: &Model,
        protocol: usize,
        graph: &AttemptGraph<'_>,
    ) -> Option<(FxHashSet<Pair>, DraftResidual)> {
        let (needed, optional): (Vec<LinkId>, Vec<LinkId>) =
            links_of(model, protocol).partition(|&link| self.needs(model, link));
        let mut allowance = MAX_RESIDUAL_WORK;
        // With every link off, there would be no monitor to judge the end of the session.
        let mut attempt = |on: &FxHashSet<Pair>| {
            let draft = (!on.is_empty()).then(|| graph.residual(on, &mut allowance));
            draft.flatten()
        };
        let mut on: FxHashSet<Pair> = needed.iter().map(|&link| model.pair(link)).collect();
        if let Some(draft) = attempt(&on) {
            return Some((on, draft));
        }
        on.extend(optional.iter().map(|&link| model.pair(link)));
        let mut best = None;
        for pair in optional.into_iter().map(|link| model.pair(link)) {
            on.remove(&pair);
            match attempt(&on) {
                Some(draft) => best = Some(draft),
                None => drop(on.insert(pair)),
            }
        }
        Some((on, best?))
    }
}
