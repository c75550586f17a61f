//! Decides whether a new machine allows every run of an old one.
//!
//! This tells whether a changed protocol still accepts the programs that kept the old protocol. The
//! search is breadth first, and pairs each old state with the set of new states that the same run
//! reaches.

use rustc_hash::FxHashSet;

use super::subsets::Subsets;
use super::{Graph, Limits};
use crate::{Error, Result};

/// A run of the old machine that tells the two apart.
#[derive(Debug, PartialEq, Eq, serde::Serialize)]
pub struct Difference {
    /// The run, as pairs of an old label and one of its cases in `cover`.
    pub run: Vec<(u32, usize)>,
    /// If true, the new machine refuses the last action. If false, it allows the whole run, but
    /// only the old machine may stop there.
    pub refused: bool,
}

/// An old state, and the set of new states that the same run reaches.
struct Visit {
    old: u32,
    new: u32,
    /// The visit before this one and the step from it.
    from: Option<(usize, (u32, usize))>,
}

/// Finds a shortest run of `old` that `new` does not allow.
///
/// Only the host can compare sorts, so it supplies `cover`. For each old label, `cover` splits the
/// payloads into cases, and lists for each case the new labels that surely allow it. For example,
/// the old sort `#{:yes :no}` has two cases, which different new labels may cover.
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
                    limits.check_size(visits.len(), subsets.members)?;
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
