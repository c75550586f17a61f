//! The C functions that monitor a service: a protocol of version 2.

use std::ffi::{c_char, c_void};
use std::sync::Arc;

use serde_json::json;

use super::monitor::{action, outcome};
use super::{
    borrow, entente_host, entente_protocol, entente_result, free, guard_outcome, guard_with_out,
    into_raw, json_into_raw, null,
};
use crate::ffi::hosted::{Commit, Evaluator, HostedService};
use crate::protocol::SortId;

/// Evaluates the "key" of a per-key for `value`, or the "via" of an action, for which `value` is
/// NULL. `expression` is the id of its label as a sort, and `bound` holds what it reads. It stores
/// the key, or a nonzero number for the channel, in `*out`, or gives false if there is none. A key
/// that something reads is in `bound` as that number, cast to a pointer.
pub type entente_evaluate = Option<
    unsafe extern "C" fn(
        userdata: *mut c_void,
        expression: u32,
        value: *mut c_void,
        bound: *const *mut c_void,
        count: usize,
        out: *mut u64,
    ) -> bool,
>;

/// One commit on a channel of a service.
#[repr(C)]
pub struct entente_event {
    pub kind: u32,
    pub from: u32,
    pub to: u32,
    /// The payload, which is only passed to the callbacks.
    pub value: *mut c_void,
    /// The channel's number if a "via" gave it, and otherwise 0.
    pub channel: u64,
    /// A send sets this. Keep it with the message, and give it back with the receive.
    pub ticket: u64,
    /// The time in nanoseconds, from any origin that stays the same.
    pub now: u64,
}

/// One running session of a protocol that has keys, reply channels, deadlines or lossy messages.
pub struct entente_service(HostedService<entente_host, Callback>);

struct Callback {
    evaluate: entente_evaluate,
    userdata: usize,
}

impl Evaluator<*mut c_void> for Callback {
    fn evaluate(
        &self,
        id: SortId,
        value: Option<*mut c_void>,
        bound: &[*mut c_void],
    ) -> Option<u64> {
        let (userdata, value) = (
            self.userdata as *mut c_void,
            value.unwrap_or(std::ptr::null_mut()),
        );
        let (evaluate, mut out) = (self.evaluate?, 0);
        // SAFETY: the host gave this callback and its userdata for the purpose.
        unsafe { evaluate(userdata, id.0, value, bound.as_ptr(), bound.len(), &mut out) }
            .then_some(out)
    }

    fn key_as_value(&self, key: u64) -> *mut c_void {
        key as usize as *mut c_void
    }
}

/// Starts the monitor of a service at the time `now`. `evaluate` gets the protocol's userdata, and
/// may be NULL if the protocol has no "per-key" and no "via".
///
/// Ownership: free `*out` with entente_service_free(), before or after `protocol`.
/// Threads: any number at once.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn entente_service_new(
    protocol: *const entente_protocol,
    evaluate: entente_evaluate,
    now: u64,
    out: *mut *mut entente_service,
) -> entente_result {
    unsafe {
        guard_with_out(out, || {
            let hosted = Arc::clone(&borrow("protocol", protocol)?.0);
            let userdata = hosted.host().userdata as usize;
            let service = HostedService::new(hosted, Callback { evaluate, userdata }, now)?;
            Ok(into_raw(entente_service(service)))
        })
    }
}

/// Frees the monitor of a service, and releases the payloads that it has kept. NULL is ignored.
///
/// Ownership: takes `service`. Threads: any, once no other call is using `service`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn entente_service_free(service: *mut entente_service) {
    unsafe { free(service) }
}

/// Takes an action, and gives ENTENTE_OK or ENTENTE_REFUSED. The host's `matches` judges the sorts.
/// If a deadline has been missed by now, this reports it as entente_service_tick() does, and does
/// not take the action.
///
/// Ownership: none changes. Threads: as entente_monitor_step().
#[unsafe(no_mangle)]
pub unsafe extern "C" fn entente_service_step(
    service: *const entente_service,
    event: *mut entente_event,
) -> entente_result {
    guard_outcome(|| {
        let service = unsafe { borrow("service", service) }?;
        let event = unsafe { event.as_mut() }.ok_or_else(|| null("event"))?;
        let action = action(event.kind, event.from, event.to)?;
        let (result, ticket) = service.0.step(Commit {
            action,
            value: action.kind.has_payload().then_some(event.value),
            channel: event.channel,
            ticket: event.ticket,
            now: event.now,
        })?;
        if action.kind.has_payload() {
            event.ticket = ticket;
        }
        Ok(outcome(result))
    })
}

/// Gives ENTENTE_REFUSED for the first deadline that has been missed by `now`. That run then goes
/// on with no deadline. `*next` gets the next deadline, or UINT64_MAX; call again once it has
/// passed.
///
/// Ownership: none changes. Threads: any number at once.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn entente_service_tick(
    service: *const entente_service,
    now: u64,
    next: *mut u64,
) -> entente_result {
    guard_outcome(|| {
        let next = unsafe { next.as_mut() }.ok_or_else(|| null("next"))?;
        let (result, deadline) = unsafe { borrow("service", service) }?.0.tick(now)?;
        *next = deadline.unwrap_or(u64::MAX);
        Ok(outcome(result))
    })
}

/// Whether the service may end now.
///
/// Ownership: none changes. Threads: any number at once.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn entente_service_may_end(
    service: *const entente_service,
    out: *mut bool,
) -> entente_result {
    unsafe { guard_with_out(out, || borrow("service", service)?.0.may_end()) }
}

/// The open keys, oldest first: {"version": 2, "keys": [{"key", "started", "may_end"}]}.
///
/// Ownership: free `*out` with entente_string_free(). Threads: any number at once.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn entente_service_keys(
    service: *const entente_service,
    out: *mut *mut c_char,
) -> entente_result {
    unsafe {
        guard_with_out(out, || {
            let keys = borrow("service", service)?.0.keys()?;
            json_into_raw(&json!({"version": 2, "keys": keys}))
        })
    }
}
