//! Whether one machine allows every run of another.

use rustc_hash::FxHashSet;

use super::subsets::Subsets;
use super::{Graph, Limits};
use crate::{Error, Result};

/// A run of the old machine that tells the two apart.
#[derive(Debug, PartialEq, Eq, serde::Serialize)]
pub struct Difference {
    /// Labels of the old machine, each with the case of it that the run takes.
    pub run: Vec<(u32, usize)>,
    /// If true, the new machine refuses the last action. If false it allows them all, but the old
    /// one may stop there and the new one may not.
    pub refused: bool,
}

struct Visit {
    old: u32,
    new: u32,
    /// The visit before this one and the step from it.
    from: Option<(usize, (u32, usize))>,
}

/// A shortest run of `old` that is no run of `new`.
///
/// Only the host can compare sorts. For each old label, `cover` lists the cases into which its
/// payloads fall, and for each case the new labels that are sure to allow it.
pub fn difference(
    old: &Graph,
    new: &Graph,
    cover: &[Vec<Vec<u32>>],
    limits: Limits,
) -> Result<Option<Difference>> {
    if cover.len() != old.labels().len() {
        return Err(Error::invalid("The cover needs one entry for each label."));
    }
    let mut subsets = Subsets::default();
    let start = subsets.id(&mut vec![new.start()]);
    let mut seen = FxHashSet::from_iter([(old.start(), start)]);
    let mut visits = vec![Visit {
        old: old.start(),
        new: start,
        from: None,
    }];
    let stops_early =
        |state, set: &[u32]| old.accepting(state) && !set.iter().any(|&state| new.accepting(state));
    if stops_early(old.start(), &[new.start()]) {
        let (run, refused) = (Vec::new(), false);
        return Ok(Some(Difference { run, refused }));
    }

    let mut targets = Vec::new();
    let mut at = 0;
    while let Some(visit) = visits.get(at) {
        let set = subsets.get(visit.new as usize).unwrap_or_default();
        for edge in old.edges(visit.old) {
            for (case, labels) in cover[edge.label as usize].iter().enumerate() {
                targets.clear();
                for (&state, &label) in set.iter().flat_map(|s| labels.iter().map(move |l| (s, l)))
                {
                    targets.extend(new.edges_with(state, label).map(|edge| edge.to));
                }
                let step = (edge.label, case);
                if targets.is_empty() || stops_early(edge.to, &targets) {
                    let (run, refused) = (run_to(&visits, at, step), targets.is_empty());
                    return Ok(Some(Difference { run, refused }));
                }
                let (old, new, from) = (edge.to, subsets.id(&mut targets), Some((at, step)));
                if seen.insert((old, new)) {
                    visits.push(Visit { old, new, from });
                    limits.admit(visits.len(), subsets.members)?;
                }
            }
        }
        at += 1;
    }
    Ok(None)
}

fn run_to(visits: &[Visit], at: usize, last: (u32, usize)) -> Vec<(u32, usize)> {
    let back = std::iter::successors(Some((at, last)), |&(at, _)| visits[at].from);
    let mut run: Vec<_> = back.map(|(_, step)| step).collect();
    run.reverse();
    run
}
