//! Works out what each finding rests on.
//!
//! A finding *needs* a timeout if it goes away when timeouts fire only once nothing else can
//! happen. It needs a throw if it goes away when calls throw only where they surely do. Each takes
//! one more attempt, and is made only if there is a finding that some run is free of.

use super::Job;
use super::attempts::{Attempt, vary};
use crate::Result;
use crate::check::format::report::{Certainty, Finding, FindingKind};
use crate::evaluate::code::Operation;
use crate::evaluate::host::Datum;
use crate::evaluate::machine::{Flags, IndexSet, Premises, Site};
use crate::evaluate::value::ChannelKind;

/// What makes a finding the same one in another attempt.
type Identity = (FindingKind, IndexSet<(Site, Operation)>);

fn identity(attempt: &Attempt, finding: &Finding) -> Identity {
    let sites = finding
        .sites
        .iter()
        .map(|&id| attempt.automata.sites[id as usize]);
    (finding.kind, sites.collect())
}

/// The findings of a variant, each with whether its run makes a choice. `None` if it ran out.
struct Variant(Option<Vec<(Identity, bool)>>);

impl Variant {
    fn of(attempt: &Attempt) -> Self {
        let findings = attempt
            .report()
            .filter(|report| report.complete)
            .map(|report| &report.findings);
        Self(findings.map(|all| {
            all.iter()
                .map(|it| (identity(attempt, it), it.guesses.choice))
                .collect()
        }))
    }

    fn lacks(&self, finding: &Identity) -> bool {
        self.0.is_some() && self.chooses(finding).is_none()
    }

    fn chooses(&self, finding: &Identity) -> Option<bool> {
        self.0
            .as_ref()?
            .iter()
            .find(|(own, _)| own == finding)
            .map(|(_, chooses)| *chooses)
    }
}

/// Removes the findings that an outsider would have to bring about, or that follow from a guess
/// after a loop's channels were given up. The report must not be complete.
pub fn drop_guesses(attempt: &mut Attempt, gave_up_channels: bool) {
    use FindingKind::{Deadlock, Leak, NilPut, Spin};
    // A peer may close what it is given, and a loop must end then.
    let has_peers = attempt.automata.machine.premises.entry.is_some();
    let is_guess = |it: &Finding| {
        (it.guesses.outsider || (it.guesses.choice && gave_up_channels))
            && (it.certainty == Certainty::Possible || has_peers)
            && (matches!(it.kind, Deadlock | Leak | NilPut) || (it.kind == Spin && !has_peers))
    };
    if let Some((report, _)) = &mut attempt.checked {
        report.findings.retain(|finding| !is_guess(finding));
    }
}

/// For each finding, a list of keywords.
pub fn needs(attempt: &Attempt, job: &Job) -> Result<Datum> {
    let findings = attempt.report().map_or(&[][..], |report| &report.findings);
    // That every run has some fault says little of one finding, and a project's are ranked by this.
    let is_open = |it: &Finding| match job.premises.entry {
        Some(_) => true,
        None => it.certainty == Certainty::Possible && it.kind != FindingKind::Warning,
    };
    let machine = &attempt.automata.machine;
    let wanted = job.wants_program && findings.iter().any(is_open);
    let throws = wanted && attempt.has(Flags::ASSUMED_THROWS);
    let timeouts = wanted
        && machine
            .channels
            .values()
            .any(|info| info.kind == ChannelKind::Timeout);
    let without = |no_assumed_throws, late_timeouts| -> Result<Variant> {
        if !(no_assumed_throws || late_timeouts) {
            return Ok(Variant::of(attempt));
        }
        let premises = Premises {
            no_assumed_throws,
            late_timeouts,
            ..machine.premises.clone()
        };
        Ok(Variant::of(&vary(attempt, job, premises)?))
    };
    let neither = without(throws, timeouts)?;
    let singly = if throws && timeouts {
        Some([without(true, false)?, without(false, true)?])
    } else {
        None
    };
    let of_finding = |finding: &Finding| {
        let own = identity(attempt, finding);
        let mut needs = [throws, timeouts].map(|may| may && neither.lacks(&own));
        if let Some(lacking) = singly
            .as_ref()
            .map(|it| it.each_ref().map(|variant| variant.lacks(&own)))
        {
            // If either one is enough, both are named.
            if lacking.contains(&true) {
                needs = lacking;
            }
        }
        let chooses = neither
            .chooses(&own)
            .unwrap_or(finding.guesses.choice && !needs[0]);
        let named = [
            ("throw", needs[0]),
            ("timeout", needs[1]),
            ("unknown-value", chooses),
        ];
        let needed = named
            .into_iter()
            .filter(|(_, is_needed)| *is_needed && is_open(finding));
        Datum::list(needed.map(|(name, _)| Datum::keyword(name)))
    };
    Ok(Datum::list(findings.iter().map(of_finding)))
}
