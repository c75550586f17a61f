//! The callbacks through which a C host expands calls, judges sorts and keeps payloads.

use std::ffi::{c_char, c_int, c_void};

use serde_json::Value;

use super::{bytes, c_string, entente_result, guard_outcome, null};
use crate::ffi::hosted::Host;
use crate::protocol::SortId;
use crate::{Error, Result, json};

/// Where an `expand` callback puts the body of a call.
pub struct entente_body(Option<Result<Value>>);

/// How a protocol asks the host what only the host knows. Any member may be NULL.
///
/// A callback runs on the thread whose call needs it, so several may run at once. It must return
/// normally: no longjmp and no exception. It may use the entente_protocol_* functions. It must use
/// no monitor, since the calling monitor is locked.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct entente_host {
    /// The first argument of every callback. It must outlive the protocol and all its monitors.
    pub userdata: *mut c_void,
    /// Gives the body of a call that the document does not define, with entente_body_set(). `args`
    /// is JSON, "null" if there are none. A call may be asked for again, and must then get the same
    /// body. The three pointers are valid until the callback returns.
    pub expand: Option<
        unsafe extern "C" fn(
            userdata: *mut c_void,
            name: *const c_char,
            args: *const c_char,
            body: *mut entente_body,
        ),
    >,
    /// Gives nonzero if `value` is of the sort. It is asked only about sorts that are enabled now.
    /// `bound` holds the kept payloads that the sort reads, in the order of its "reads".
    pub matches: Option<
        unsafe extern "C" fn(
            userdata: *mut c_void,
            sort: u32,
            value: *mut c_void,
            bound: *const *mut c_void,
            count: usize,
        ) -> c_int,
    >,
    /// Called when a bind names `value`. Gives a copy or a new reference, which must stay valid
    /// until `release`. If this member is NULL, the pointer itself is kept.
    pub keep:
        Option<unsafe extern "C" fn(userdata: *mut c_void, value: *mut c_void) -> *mut c_void>,
    /// Called once for each kept payload, when nothing can read it or its monitor is freed.
    pub release: Option<unsafe extern "C" fn(userdata: *mut c_void, kept: *mut c_void)>,
}

impl entente_host {
    pub(super) unsafe fn or_none(host: *const Self) -> Self {
        unsafe { host.as_ref() }.copied().unwrap_or(Self {
            userdata: std::ptr::null_mut(),
            expand: None,
            matches: None,
            keep: None,
            release: None,
        })
    }
}

// SAFETY: the header tells the host that its callbacks run on any thread that it calls from.
unsafe impl Send for entente_host {}
// SAFETY: as above.
unsafe impl Sync for entente_host {}

// SAFETY, for each call below: the host gave this callback and its userdata for the purpose.
#[allow(clippy::not_unsafe_ptr_arg_deref)] // Payloads are only handed back to the host.
impl Host for entente_host {
    type Value = *mut c_void;

    fn expand(&self, name: &str, args: &Value) -> Result<Option<Value>> {
        let mut body = entente_body(None);
        if let Some(expand) = self.expand {
            let (name, args) = (c_string(name)?, c_string(json::write(args)?)?);
            unsafe { expand(self.userdata, name.as_ptr(), args.as_ptr(), &mut body) };
        }
        body.0.transpose().map_err(|error| match error {
            Error::Invalid(cause) => Error::invalid(format!("In the body of \"{name}\": {cause}")),
            other => other,
        })
    }

    fn matches(&self, sort: SortId, value: Self::Value, bound: &[Self::Value]) -> Option<bool> {
        let matches = self.matches?;
        Some(unsafe { matches(self.userdata, sort.0, value, bound.as_ptr(), bound.len()) } != 0)
    }

    fn keep(&self, value: Self::Value) -> Self::Value {
        self.keep
            .map_or(value, |keep| unsafe { keep(self.userdata, value) })
    }

    fn release(&self, kept: Self::Value) {
        if let Some(release) = self.release {
            unsafe { release(self.userdata, kept) };
        }
    }
}

/// Sets the body of a call to one JSON form. If this fails, so does the call that needed the body.
///
/// Ownership: `json` is only read. Threads: only inside the `expand` callback that got `body`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn entente_body_set(
    body: *mut entente_body,
    json: *const c_char,
    len: usize,
) -> entente_result {
    guard_outcome(|| {
        let body = unsafe { body.as_mut() }.ok_or_else(|| null("body"))?;
        let form = unsafe { bytes("json", json, len) }.and_then(json::parse);
        match body.0.insert(form) {
            Ok(_) => Ok(entente_result::ENTENTE_OK),
            Err(error) => Err(error.clone()),
        }
    })
}
