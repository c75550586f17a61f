//! The C functions that lint a protocol and check a program.

use std::ffi::c_char;

use super::{borrow, bytes, entente_protocol, entente_result, guard_with_out, json_into_raw};
use crate::ffi::hosted;

/// Checks a whole protocol. `request` is `len` bytes of JSON; {"version": 1} runs every built-in
/// check. A check that fails is part of the report, and the result is still ENTENTE_OK.
///
/// Ownership: `request` is only read; free `*out` with entente_string_free().
/// Threads: any number at once, also while monitors of the protocol run.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn entente_protocol_lint(
    protocol: *const entente_protocol,
    request: *const c_char,
    len: usize,
    out: *mut *mut c_char,
) -> entente_result {
    unsafe {
        guard_with_out(out, || {
            let hosted = &borrow("protocol", protocol)?.0;
            json_into_raw(&hosted.lint(bytes("request", request, len)?)?)
        })
    }
}

/// Checks a program, `len` bytes of JSON, against `count` protocols, which the program numbers from
/// 0. `protocols` may be NULL if there are none. Faults of the program, and a search that ran out
/// of budget, are part of the report; the result is then still ENTENTE_OK.
///
/// Ownership: the inputs are only read; free `*out` with entente_string_free().
/// Threads: any number at once, also while monitors of the protocols run.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn entente_check(
    protocols: *const *const entente_protocol,
    count: usize,
    program: *const c_char,
    len: usize,
    out: *mut *mut c_char,
) -> entente_result {
    unsafe {
        guard_with_out(out, || {
            let mut all = Vec::new();
            for index in 0..count {
                borrow("protocols", protocols)?;
                all.push(&*borrow(&format!("protocols[{index}]"), *protocols.add(index))?.0);
            }
            json_into_raw(&hosted::check(&all, bytes("program", program, len)?)?)
        })
    }
}
