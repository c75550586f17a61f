//! The C functions that start, step and free monitors.

use std::ffi::{c_char, c_void};
use std::sync::Arc;

use serde_json::json;

use super::{
    borrow, bytes, entente_host, entente_protocol, entente_result, fail, free, guard_outcome,
    guard_with_out, into_raw, json_into_raw,
};
use crate::ffi::hosted::{HostedMonitor, HostedProtocol, Outcome, Payload};
use crate::monitor::ResidualGraph;
use crate::protocol::{Action, Kind, RoleId, SortId};
use crate::{Error, Result, json};

/// The kind of a handshake on an unbuffered channel.
pub const ENTENTE_SYNC: u32 = 0;
/// The kind of an enqueue on a buffered channel.
pub const ENTENTE_SEND: u32 = 1;
/// The kind of a dequeue. Its roles are still the channel's: from the sender to the receiver.
pub const ENTENTE_RECEIVE: u32 = 2;
/// The kind of a channel's first close.
pub const ENTENTE_CLOSE: u32 = 3;

/// One running session of a protocol.
pub struct entente_monitor(HostedMonitor<entente_host>);

/// A residual: what is left to check of a protocol, once the checker has proved the rest for one
/// program.
pub struct entente_residual(Arc<HostedProtocol<entente_host>>, Arc<ResidualGraph>);

/// Starts a monitor.
///
/// Ownership: free `*out` with entente_monitor_free(), before or after `protocol`.
/// Threads: any number at once.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn entente_monitor_new(
    protocol: *const entente_protocol,
    out: *mut *mut entente_monitor,
) -> entente_result {
    unsafe {
        guard_with_out(out, || {
            let hosted = Arc::clone(&borrow("protocol", protocol)?.0);
            if hosted.protocol().is_service() {
                return Err(Error::invalid(
                    "A protocol of version 2 is monitored with entente_service_new().",
                ));
            }
            Ok(into_raw(entente_monitor(HostedMonitor::new(hosted))))
        })
    }
}

/// Loads one entry of the "residuals" that entente_check() gave for this same protocol object.
///
/// Ownership: `json` is only read; free `*out` with entente_residual_free(), before or after
/// `protocol`. Threads: any number at once.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn entente_residual_new(
    protocol: *const entente_protocol,
    json: *const c_char,
    len: usize,
    out: *mut *mut entente_residual,
) -> entente_result {
    unsafe {
        guard_with_out(out, || {
            let hosted = Arc::clone(&borrow("protocol", protocol)?.0);
            let residual = json::parse(bytes("json", json, len)?)?;
            let graph = ResidualGraph::new(Arc::clone(hosted.protocol()), residual)?;
            Ok(into_raw(entente_residual(hosted, graph)))
        })
    }
}

/// Frees a residual. Its monitors stay usable. NULL is ignored.
///
/// Ownership: takes `residual`. Threads: any, once no other call is using `residual`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn entente_residual_free(residual: *mut entente_residual) {
    unsafe { free(residual) }
}

/// Starts a monitor that is stepped only for the links that the plan does not turn "off".
///
/// Ownership: free `*out` with entente_monitor_free(), before or after `residual`.
/// Threads: any number at once.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn entente_monitor_new_residual(
    residual: *const entente_residual,
    out: *mut *mut entente_monitor,
) -> entente_result {
    unsafe {
        guard_with_out(out, || {
            let entente_residual(hosted, graph) = borrow("residual", residual)?;
            let monitor = HostedMonitor::residual(Arc::clone(hosted), Arc::clone(graph));
            Ok(into_raw(entente_monitor(monitor)))
        })
    }
}

/// Frees a monitor, and releases the payloads that it has kept. NULL is ignored.
///
/// Ownership: takes `monitor`. Threads: any, once no other call is using `monitor`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn entente_monitor_free(monitor: *mut entente_monitor) {
    unsafe { free(monitor) }
}

/// Takes an action on the channel between two role ids, and gives ENTENTE_OK or ENTENTE_REFUSED.
/// The payload has `sort` and "Object", and no other sort. A receive and a close ignore `sort`. Any
/// result but ENTENTE_OK leaves the monitor unchanged. An allowed step that is in the cache
/// allocates nothing.
///
/// Ownership: none changes. Threads: any number at once; each step is atomic. Call it under the
/// lock that commits the message, so that the monitor sees the real order.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn entente_monitor_step(
    monitor: *const entente_monitor,
    kind: u32,
    from: u32,
    to: u32,
    sort: u32,
) -> entente_result {
    guard_outcome(|| unsafe { step(monitor, kind, from, to, Payload::Sort(SortId(sort))) })
}

/// As entente_monitor_step(), but the host's `matches` judges the sorts of `value`.
///
/// Ownership: `value` is only passed to the callbacks. Threads: as entente_monitor_step().
#[unsafe(no_mangle)]
pub unsafe extern "C" fn entente_monitor_step_value(
    monitor: *const entente_monitor,
    kind: u32,
    from: u32,
    to: u32,
    value: *mut c_void,
) -> entente_result {
    guard_outcome(|| unsafe { step(monitor, kind, from, to, Payload::Value(value)) })
}

/// As entente_monitor_step_value(), for a payload that is also given as `len` bytes of JSON. The
/// library judges the sorts that have a shape, and a refusal names the part that does not fit.
/// Reading the JSON allocates.
///
/// Ownership: `json` is only read. Threads: as entente_monitor_step().
#[unsafe(no_mangle)]
pub unsafe extern "C" fn entente_monitor_step_json(
    monitor: *const entente_monitor,
    kind: u32,
    from: u32,
    to: u32,
    json: *const c_char,
    len: usize,
    value: *mut c_void,
) -> entente_result {
    guard_outcome(|| unsafe {
        let payload = json::parse(bytes("json", json, len)?)?;
        step(monitor, kind, from, to, Payload::Json(&payload, value))
    })
}

#[inline]
unsafe fn step(
    monitor: *const entente_monitor,
    kind: u32,
    from: u32,
    to: u32,
    payload: Payload<*mut c_void>,
) -> Result<entente_result> {
    let monitor = unsafe { borrow("monitor", monitor) }?;
    monitor
        .0
        .step(action(kind, from, to)?, payload)
        .map(outcome)
}

#[inline]
pub(super) fn action(kind: u32, from: u32, to: u32) -> Result<Action> {
    let unknown = || Error::invalid(format!("No kind of action has the number {kind}."));
    let kind = *Kind::ALL.get(kind as usize).ok_or_else(unknown)?;
    let (from, to) = (RoleId(from), RoleId(to));
    Ok(Action { kind, from, to })
}

#[inline]
pub(super) fn outcome(outcome: Outcome) -> entente_result {
    match outcome {
        Outcome::Allowed => entente_result::ENTENTE_OK,
        Outcome::Refused(message) => fail(entente_result::ENTENTE_REFUSED, &message),
    }
}

/// Whether the session may end now.
///
/// Ownership: none changes. Threads: any number at once.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn entente_monitor_may_end(
    monitor: *const entente_monitor,
    out: *mut bool,
) -> entente_result {
    unsafe { guard_with_out(out, || borrow("monitor", monitor)?.0.accepting()) }
}

/// The actions allowed now: {"version": 1, "expected": [{"type", "sender", "receiver", "sort"}]}.
///
/// Ownership: free `*out` with entente_string_free(). Threads: any number at once.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn entente_monitor_expected(
    monitor: *const entente_monitor,
    out: *mut *mut c_char,
) -> entente_result {
    unsafe {
        guard_with_out(out, || {
            let expected = borrow("monitor", monitor)?.0.expected()?;
            json_into_raw(&json!({"version": 1, "expected": expected}))
        })
    }
}
