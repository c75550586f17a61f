//! The C API. cbindgen writes `include/entente.h` from this module, comments included.
//!
//! All functions share one safety rule, which the top of the header states: a pointer is either
//! null or points to what its type says. The functions check for null.

#![allow(non_camel_case_types, clippy::missing_safety_doc)]

// The header lists these in this order. The blank lines stop rustfmt from sorting them.
mod host;

mod protocol;
mod service;

mod monitor;

mod analysis;

use std::cell::RefCell;
use std::ffi::{CStr, CString, c_char};

use serde::Serialize;

use super::catch_panic;
use crate::{Error, Result, json};
pub use {analysis::*, host::*, monitor::*, protocol::*};

/// The result of a call. After any result but ENTENTE_OK, entente_last_error() names the cause.
#[repr(u32)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum entente_result {
    ENTENTE_OK = 0,
    /// The protocol does not allow the action. The monitor is as it was.
    ENTENTE_REFUSED = 1,
    /// An argument is wrong: a null pointer, bad UTF-8, a malformed document or an unknown id.
    ENTENTE_INVALID = 2,
    /// The input is past a limit. The message gives the number and the remedy.
    ENTENTE_LIMIT = 3,
    /// A bug in Entente. Free the objects that the call was given.
    ENTENTE_INTERNAL = 4,
}

thread_local! {
    static LAST_ERROR: RefCell<CString> = RefCell::default();
}

/// The library's version, such as "0.1.0".
///
/// Ownership: static. Threads: any.
#[unsafe(no_mangle)]
pub extern "C" fn entente_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}

/// The message of this thread's last call that did not give ENTENTE_OK. It is never NULL.
///
/// Ownership: the library owns it. It is valid until this thread's next such call, or its end.
/// Threads: each has its own message.
#[unsafe(no_mangle)]
pub extern "C" fn entente_last_error() -> *const c_char {
    let message = LAST_ERROR.try_with(|message| message.borrow().as_ptr());
    message.unwrap_or(c"".as_ptr())
}

/// Frees a string that a function wrote to a `char **`. NULL is ignored.
///
/// Ownership: takes `string`. Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn entente_string_free(string: *mut c_char) {
    if !string.is_null() {
        drop(unsafe { CString::from_raw(string) });
    }
}

/// Runs the body of an entry point. An error or a panic becomes a result code and a message.
#[inline]
fn guard_outcome(body: impl FnOnce() -> Result<entente_result>) -> entente_result {
    catch_panic(body).unwrap_or_else(|error| {
        let result = match error {
            Error::Invalid(_) => entente_result::ENTENTE_INVALID,
            Error::Limit(_) => entente_result::ENTENTE_LIMIT,
            Error::Internal(_) => entente_result::ENTENTE_INTERNAL,
        };
        fail(result, error.message())
    })
}

/// Runs the body of an entry point, and writes its value to `out` if it succeeds.
unsafe fn guard_with_out<T>(out: *mut T, body: impl FnOnce() -> Result<T>) -> entente_result {
    guard_outcome(|| {
        if out.is_null() {
            return Err(null("out"));
        }
        let value = body()?;
        unsafe { out.write(value) };
        Ok(entente_result::ENTENTE_OK)
    })
}

#[cold]
fn fail(result: entente_result, message: &str) -> entente_result {
    let message = CString::new(message.replace('\0', "\\0")).unwrap_or_default();
    // This fails if the thread is ending, and then nobody can read the message anyway.
    let _ = LAST_ERROR.try_with(|last| last.replace(message));
    result
}

#[cold]
fn null(name: &str) -> Error {
    Error::invalid(format!("The argument `{name}` is NULL."))
}

#[inline]
unsafe fn borrow<'a, T>(name: &str, pointer: *const T) -> Result<&'a T> {
    unsafe { pointer.as_ref() }.ok_or_else(|| null(name))
}

unsafe fn bytes<'a>(name: &str, pointer: *const c_char, len: usize) -> Result<&'a [u8]> {
    if pointer.is_null() {
        return Err(null(name));
    }
    json::check_size(len)?;
    Ok(unsafe { std::slice::from_raw_parts(pointer.cast(), len) })
}

unsafe fn nul_terminated<'a>(name: &str, pointer: *const c_char) -> Result<&'a str> {
    if pointer.is_null() {
        return Err(null(name));
    }
    json::text(unsafe { CStr::from_ptr(pointer) }.to_bytes())
}

fn c_string(text: impl Into<Vec<u8>>) -> Result<CString> {
    CString::new(text).map_err(|_| Error::invalid("A name holds U+0000, which no C string can."))
}

fn text_into_raw(text: impl Into<Vec<u8>>) -> Result<*mut c_char> {
    c_string(text).map(CString::into_raw)
}

fn json_into_raw(value: &impl Serialize) -> Result<*mut c_char> {
    text_into_raw(json::write(value)?)
}

fn into_raw<T>(value: T) -> *mut T {
    Box::into_raw(Box::new(value))
}

unsafe fn free<T>(pointer: *mut T) {
    if !pointer.is_null() {
        guard_outcome(|| {
            drop(unsafe { Box::from_raw(pointer) });
            Ok(entente_result::ENTENTE_OK)
        });
    }
}
