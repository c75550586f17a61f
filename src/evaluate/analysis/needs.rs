//! Works out what each finding rests on.
//!
//! A finding *needs* a timeout if it goes away when timeouts fire only once nothing else can
//! happen. It needs a throw if it goes away when calls throw only where they surely do. If it goes
//! away when no alts picks a channel from outside, it needs an unknown value. Each takes one more
//! attempt, which is made only if there is a finding that some run is free of.

use super::Job;
use super::attempts::{Attempt, vary};
use crate::Result;
use crate::check::format::report::{Certainty, Finding, FindingKind};
use crate::evaluate::code::Operation;
use crate::evaluate::host::Datum;
use crate::evaluate::machine::{Flags, IndexSet, Premises, Site, Stalling};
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

bitflags::bitflags! {
    /// What a variant does without.
    #[derive(Clone, Copy, Default)]
    struct Causes: u8 {
        const THROW = 1;
        const TIMEOUT = 1 << 1;
        const OUTSIDER = 1 << 2;
    }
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

/// Whoever gets a session's value may use the channels in it, and so end a wait that was left.
pub fn doubt_leaks(attempt: &mut Attempt) {
    let gives_channels = attempt.has(Flags::GIVES_CHANNELS);
    if let Some((report, _)) = attempt.checked.as_mut().filter(|_| gives_channels) {
        let leaks = (report.findings.iter_mut()).filter(|it| it.kind == FindingKind::Leak);
        leaks.for_each(|leak| leak.certainty = Certainty::Possible);
    }
}

/// Whether a session may end well by leaving a process behind in a function from outside.
fn may_pass_if_outside_code_waits(attempt: &mut Attempt, job: &Job) -> Result<bool> {
    let is_certain = |it: &Finding| it.certainty == Certainty::Always;
    let has_certain = |it: &Attempt| it.findings().any(is_certain);
    if !attempt.has(Flags::CHILD_CALLS_OUTSIDE) || !has_certain(attempt) {
        return Ok(false);
    }
    let premises = Premises {
        stalling: Stalling::All,
        ..attempt.automata.machine.premises.clone()
    };
    let other = vary(attempt, job, premises)?;
    attempt.met_budget |= !other.is_complete();
    let may_leave = other.report().is_some_and(|it| it.leaves_waiting);
    Ok(!other.is_complete() || (may_leave && !has_certain(&other)))
}

/// A session may leave a process behind in code that was not followed, before it meets its fault.
pub fn doubt_after_unseen_waits(attempt: &mut Attempt, job: &Job) -> Result<()> {
    let may_leave = job.premises.is_session
        && (attempt.has(Flags::CHILD_WAITS_UNSEEN)
            || may_pass_if_outside_code_waits(attempt, job)?);
    if let Some((report, _)) = attempt.checked.as_mut().filter(|_| may_leave) {
        report.rejected = false;
        (report.findings.iter_mut()).for_each(|it| it.certainty = Certainty::Possible);
    }
    Ok(())
}

/// For each finding, a list of keywords.
pub fn needs(attempt: &Attempt, job: &Job) -> Result<Datum> {
    let findings = attempt.report().map_or(&[][..], |report| &report.findings);
    // The other warnings are wrong where they stand, whatever leads to them.
    let is_lost_message = |it: &Finding| {
        let mut sites = it
            .sites
            .iter()
            .map(|&id| attempt.automata.sites[id as usize]);
        sites.any(|(_, operation)| operation == Operation::LostMessage)
    };
    // That every run has some fault says little of one finding, and a project's are ranked by this.
    let is_open = |it: &Finding| match job.premises.entry {
        Some(_) => true,
        None if it.kind == FindingKind::Warning => is_lost_message(it),
        None => it.certainty == Certainty::Possible,
    };
    let machine = &attempt.automata.machine;
    let wanted = job.wants_program && findings.iter().any(is_open);
    let has_timeout = || {
        let mut channels = machine.channels.values();
        channels.any(|info| info.kind == ChannelKind::Timeout)
    };
    let mut causes = Causes::empty();
    causes.set(Causes::THROW, wanted && attempt.has(Flags::ASSUMED_THROWS));
    causes.set(Causes::TIMEOUT, wanted && has_timeout());
    causes.set(
        Causes::OUTSIDER,
        wanted && attempt.has(Flags::OUTSIDE_CHOICE),
    );
    let without = |causes: Causes| -> Result<Variant> {
        if causes.is_empty() {
            return Ok(Variant::of(attempt));
        }
        let premises = Premises {
            no_assumed_throws: causes.contains(Causes::THROW),
            late_timeouts: causes.contains(Causes::TIMEOUT),
            quiet_outsiders: causes.contains(Causes::OUTSIDER),
            ..machine.premises.clone()
        };
        Ok(Variant::of(&vary(attempt, job, premises)?))
    };
    let neither = without(causes)?;
    let mut singly = Vec::new();
    // A finding that is there without all the causes needs none of them.
    let is_kept = |it: &Finding| neither.chooses(&identity(attempt, it)).is_some();
    if causes.iter().count() > 1 && !findings.iter().all(is_kept) {
        for cause in causes.iter() {
            singly.push((cause, without(cause)?));
        }
    }
    let of_finding = |finding: &Finding| {
        let own = identity(attempt, finding);
        let lacking = singly.iter().filter(|(_, variant)| variant.lacks(&own));
        // If any one cause is enough, all are named.
        let needs = (lacking.map(|(cause, _)| *cause).reduce(Causes::union))
            .or(neither.lacks(&own).then_some(causes))
            .unwrap_or_default();
        let chooses = neither
            .chooses(&own)
            .unwrap_or(finding.guesses.choice && !needs.contains(Causes::THROW));
        let named = [
            ("throw", needs.contains(Causes::THROW)),
            ("timeout", needs.contains(Causes::TIMEOUT)),
            ("unknown-value", chooses || needs.contains(Causes::OUTSIDER)),
        ];
        let needed = named
            .into_iter()
            .filter(|(_, is_needed)| *is_needed && is_open(finding));
        Datum::list(needed.map(|(name, _)| Datum::keyword(name)))
    };
    Ok(Datum::list(findings.iter().map(of_finding)))
}
