//! The C functions that load a protocol, and convert between names and the ids of roles and sorts.

use std::ffi::c_char;
use std::sync::Arc;

use super::{
    borrow, bytes, entente_host, entente_result, free, guard_with_out, into_raw, nul_terminated,
    text_into_raw,
};
use crate::ffi::hosted::{HostedProtocol, check_id};
use crate::json;
use crate::lts::aldebaran;
use crate::protocol::{RoleId, SortId};

/// A protocol, with the cache of states that its monitors share.
pub struct entente_protocol(pub(super) Arc<HostedProtocol<entente_host>>);

/// Loads a protocol from `len` bytes of JSON. `host` may be NULL.
///
/// Ownership: `json` is only read and `*host` is copied; free `*out` with entente_protocol_free().
/// Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn entente_protocol_new_json(
    json: *const c_char,
    len: usize,
    host: *const entente_host,
    out: *mut *mut entente_protocol,
) -> entente_result {
    unsafe {
        guard_with_out(out, || {
            let hosted =
                HostedProtocol::from_json(bytes("json", json, len)?, entente_host::or_none(host))?;
            Ok(into_raw(entente_protocol(Arc::new(hosted))))
        })
    }
}

/// Loads a protocol from `len` bytes of Aldebaran text. `host` may be NULL.
///
/// Ownership: `text` is only read and `*host` is copied; free `*out` with entente_protocol_free().
/// Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn entente_protocol_new_aldebaran(
    text: *const c_char,
    len: usize,
    host: *const entente_host,
    out: *mut *mut entente_protocol,
) -> entente_result {
    unsafe {
        guard_with_out(out, || {
            let protocol = aldebaran::protocol(json::text(bytes("text", text, len)?)?)?;
            let hosted = HostedProtocol::new(protocol, entente_host::or_none(host))?;
            Ok(into_raw(entente_protocol(Arc::new(hosted))))
        })
    }
}

/// Frees a protocol. Its monitors and residuals stay usable. NULL is ignored.
///
/// Ownership: takes `protocol`. Threads: any, once no other call is using `protocol`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn entente_protocol_free(protocol: *mut entente_protocol) {
    unsafe { free(protocol) }
}

/// The id of a role. A name that the protocol has not used gets a new id, since a body that is
/// yet to be expanded may use it.
///
/// Ownership: `name` is only read. Threads: any number at once.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn entente_protocol_role(
    protocol: *const entente_protocol,
    name: *const c_char,
    out: *mut u32,
) -> entente_result {
    unsafe {
        guard_with_out(out, || {
            let protocol = borrow("protocol", protocol)?.0.protocol();
            Ok(protocol.role(nul_terminated("name", name)?)?.0)
        })
    }
}

/// The id of a sort. A label that the protocol has not used gets a new id.
///
/// Ownership: `label` is only read. Threads: any number at once.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn entente_protocol_sort(
    protocol: *const entente_protocol,
    label: *const c_char,
    out: *mut u32,
) -> entente_result {
    unsafe {
        guard_with_out(out, || {
            let protocol = borrow("protocol", protocol)?.0.protocol();
            Ok(protocol.sort(nul_terminated("label", label)?)?.0)
        })
    }
}

/// The name of a role.
///
/// Ownership: free `*out` with entente_string_free(). Threads: any number at once.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn entente_protocol_role_name(
    protocol: *const entente_protocol,
    role: u32,
    out: *mut *mut c_char,
) -> entente_result {
    unsafe {
        guard_with_out(out, || {
            let protocol = borrow("protocol", protocol)?.0.protocol();
            check_id("role", role as usize, protocol.role_count())?;
            text_into_raw(protocol.role_name(RoleId(role)))
        })
    }
}

/// The label of a sort.
///
/// Ownership: free `*out` with entente_string_free(). Threads: any number at once.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn entente_protocol_sort_label(
    protocol: *const entente_protocol,
    sort: u32,
    out: *mut *mut c_char,
) -> entente_result {
    unsafe {
        guard_with_out(out, || {
            let protocol = borrow("protocol", protocol)?.0.protocol();
            check_id("sort", sort as usize, protocol.sort_count())?;
            text_into_raw(protocol.sort_label(SortId(sort)))
        })
    }
}
