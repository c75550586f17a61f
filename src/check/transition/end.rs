//! Judges the states in which a session ends.
//!
//! A session ends when its last process does, or when a process throws. With `leaves_parked`, it
//! can also end while processes still wait on unlinked channels. Unless a process has thrown, every
//! protocol must be able to end, and every linked buffer must be empty.

use rustc_hash::FxHashSet;

use super::commit::Commit;
use super::fault::{Fault, RunOutcome};
use super::fire::Effects;
use crate::check::format::program::ProtocolId;
use crate::check::format::report::FindingKind;
use crate::check::model::Model;
use crate::check::state::global::{Flags, GlobalState, Process};
use crate::check::support::interrupt::Interruptible;

/// Judges a run that stops in this state, because a process has thrown or all have ended.
pub fn judge(model: &mut Model, global: &GlobalState, effects: &mut Effects) -> Interruptible<()> {
    let mut outcome = RunOutcome::Clean;
    if !global.flags.contains(Flags::ABORTING) {
        if !global.processes.is_empty() {
            return Ok(());
        }
        let orphaned = has_orphan(model, global)?;
        let incomplete = !protocols_may_end(model, global)?;
        for (found, kind) in [
            (orphaned, FindingKind::Orphan),
            (incomplete, FindingKind::Incomplete),
        ] {
            if found {
                effects.faults.push((Fault::finding(kind, []), None));
                outcome = RunOutcome::excused_if(model.program.lenient);
            }
        }
    }
    effects.outcome = effects.outcome.max(outcome.after(global, &model.program));
    Ok(())
}

/// Whether the main process has ended and no commit steps a monitor. A session with `leaves_parked`
/// can end if it stays in such states.
pub fn is_idle(model: &Model, global: &GlobalState, commits: &[Commit]) -> bool {
    model.program.leaves_parked
        && model.program.session
        && !global.processes.is_empty()
        && !global.flags.contains(Flags::ABORTING)
        && !global.processes.iter().any(|process| process.is_main())
        && commits.iter().all(|commit| commit.action().is_none())
}

/// Whether an idle session may end in this state, and leave the stuck processes behind.
pub fn may_leave(
    model: &mut Model,
    global: &GlobalState,
    stuck: &FxHashSet<Process>,
) -> Interruptible<bool> {
    if waits_on_link(model, global, stuck.iter()) {
        return Ok(false);
    }
    let has_orphan = has_orphan(model, global)?;
    Ok(protocols_may_end(model, global)? && !has_orphan)
}

/// Judges a state in which only outsiders could move a process. If they stay silent, the session
/// ends there if it may. If it may not, that is no finding, since they are assumed to act.
pub fn judge_silence(
    model: &mut Model,
    global: &GlobalState,
    commits: &[Commit],
    effects: &mut Effects,
) -> Interruptible<()> {
    let is_silent = !commits.is_empty()
        && commits.iter().all(|it| it.may_be_left_out(model, global))
        && is_idle(model, global, commits);
    if !is_silent || waits_on_link(model, global, global.processes.iter()) {
        return Ok(());
    }
    for (protocol, monitor) in model.monitors.iter_mut().enumerate() {
        let accepts = monitor.accepts(global.monitor_states[protocol]);
        if !model.requests.relay(protocol as ProtocolId, accepts)? {
            model.reached.needs_outsider = true;
            return Ok(());
        }
    }
    model.reached.leaves_waiting = true;
    let mut channels = global.channels().iter();
    model.reached.needs_outsider |= channels.any(|it| model.orphan_in(global, it.0).is_some());
    let outcome = RunOutcome::Clean.after(global, &model.program);
    effects.outcome = effects.outcome.max(outcome);
    Ok(())
}

fn waits_on_link<'p>(
    model: &Model,
    global: &GlobalState,
    mut processes: impl Iterator<Item = &'p Process>,
) -> bool {
    let is_linked = |channel| model.view(global, channel).link.is_some();
    processes.any(|&process| model.op_of(process).channels().any(is_linked))
}

/// Whether a linked channel is left with a message in it. The plan keeps such links on.
fn has_orphan(model: &mut Model, global: &GlobalState) -> Interruptible<bool> {
    // The flag does not say which link it was set for.
    let mut links = Vec::new();
    if global.flags.contains(Flags::ORPHANED) {
        links.extend(&model.reached.orphaned_links);
    }
    for &(channel, _) in global.channels() {
        if let Some(link) = model.orphan_in(global, channel) {
            links.push(link);
            model.reached.orphaned_links.insert(link);
        }
    }
    for link in links {
        let protocol = model.tables().protocol_of(link);
        let excused = model.monitors[protocol].excuses_unread(global.monitor_states[protocol]);
        if !model.requests.relay(protocol as ProtocolId, excused)? {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Whether every protocol may end here. This is recorded, since the plan must agree with it.
fn protocols_may_end(model: &mut Model, global: &GlobalState) -> Interruptible<bool> {
    let mut all_accept = true;
    for (protocol, monitor) in model.monitors.iter_mut().enumerate() {
        let accepts = monitor.end(global.monitor_states[protocol]);
        all_accept &= model.requests.relay(protocol as ProtocolId, accepts)?;
    }
    Ok(all_accept)
}
