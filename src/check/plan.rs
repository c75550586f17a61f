//! Decides for each link whether its commits are checked, only tracked, or not seen at all.

use rustc_hash::FxHashSet;

use super::fault::Fault;
use super::host::Flow;
use super::model::Model;
use super::program::{LinkId, ProtocolId};
use super::report::Mode;
use super::residual::{Draft, Observed};
use super::search::Search;
use super::watch::Pair;
use crate::monitor::Residual;

/// The states and attempts that the search for one protocol's residual may look at.
const ALLOWANCE: usize = 2_000_000;

pub struct Plan {
    pub modes: Vec<Mode>,
    pub residuals: Vec<Option<Residual>>,
    /// The protocols that need a monitor, but perhaps not on every link.
    open: Vec<usize>,
}

fn links_of(model: &Model, protocol: usize) -> impl Iterator<Item = LinkId> {
    let links = 0..model.tables().links.len() as LinkId;
    links.filter(move |&link| model.tables().protocol_of(link) == protocol)
}

impl Plan {
    /// The plan without residuals: a protocol is off as a whole, or tracked on every link.
    pub fn new(model: &Model, search: &Search) -> Self {
        let elides = search.complete && model.program.elide;
        let least = if elides { Mode::Track } else { Mode::Check };
        let mut plan = Self {
            modes: vec![least; model.tables().links.len()],
            residuals: model.watchers.iter().map(|_| None).collect(),
            open: Vec::new(),
        };
        for fault in search.witnesses.keys() {
            if let Fault::Doubt(_, link, _) = *fault {
                plan.modes[link as usize] = Mode::Check;
            }
        }
        for &(site, link) in &model.seen.sites {
            match (site, link) {
                (Some(site), Some(link)) if model.tables().is_dynamic(site) => {
                    plan.modes[link as usize] = Mode::Check;
                }
                _ => {}
            }
        }
        for (protocol, watcher) in model.watchers.iter().enumerate() {
            let links: Vec<LinkId> = links_of(model, protocol).collect();
            let needed = links.iter().filter(|&&l| plan.needs(model, l)).count();
            if watcher.has_outsiders || !elides {
                links.iter().for_each(|&link| plan.set(link, Mode::Check));
            } else if needed == 0 && watcher.ends.values().all(|&accepts| accepts) {
                links.iter().for_each(|&link| plan.set(link, Mode::Off));
            } else if needed < links.len()
                && !watcher.space.forgot_bindings()
                && !watcher.may_refuse_at_close
            {
                plan.open.push(protocol);
            }
        }
        plan
    }

    fn set(&mut self, link: LinkId, mode: Mode) {
        self.modes[link as usize] = mode;
    }

    fn needs(&self, model: &Model, link: LinkId) -> bool {
        self.modes[link as usize] == Mode::Check || model.seen.orphaned_links.contains(&link)
    }

    pub fn may_improve(&self) -> bool {
        !self.open.is_empty()
    }

    /// Turns off the links that no check depends on. The searches must have seen every order of
    /// the protocols' actions.
    pub fn improve(&mut self, model: &mut Model) -> Flow<()> {
        while let Some(&protocol) = self.open.last() {
            let id = protocol as ProtocolId;
            let start = model.requests.relay(id, model.watchers[protocol].start())?;
            let observed = Observed::new(&model.watchers[protocol], start);
            if let Some((on, draft)) = self.fewest_pairs(model, protocol, &observed) {
                let residual = draft.finish(&mut model.watchers[protocol]);
                self.residuals[protocol] = Some(model.requests.relay(id, residual)?);
                for link in links_of(model, protocol) {
                    if !on.contains(&model.pair(link)) {
                        self.set(link, Mode::Off);
                    }
                }
            }
            self.open.pop();
        }
        Ok(())
    }

    /// A set of pairs to keep on, with its residual, unless all of them must stay on.
    fn fewest_pairs(
        &self,
        model: &Model,
        protocol: usize,
        observed: &Observed<'_>,
    ) -> Option<(FxHashSet<Pair>, Draft)> {
        let (needed, optional): (Vec<LinkId>, Vec<LinkId>) =
            links_of(model, protocol).partition(|&link| self.needs(model, link));
        let mut allowance = ALLOWANCE;
        // With every link off there would be no monitor to judge the end.
        let mut attempt = |on: &FxHashSet<Pair>| {
            let draft = (!on.is_empty()).then(|| observed.residual(on, &mut allowance));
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
