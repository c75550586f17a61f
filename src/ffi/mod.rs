//! The boundary between the core and its hosts. All unsafe code is in `c` and `jni`.
//!
//! Those two modules only convert arguments and results. The JVM answers the core's requests in
//! Java and Clojure, while [`hosted`] does that job for C hosts.

pub mod c;
#[deny(unsafe_code)]
pub mod hosted;
mod jni;

use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::{Error, Result};

/// Turns a panic into an error. Every entry point runs its body through this.
#[inline]
fn catch_panic<T>(body: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(|payload| {
        let cause = payload.downcast_ref::<String>().map(String::as_str);
        let cause = cause.or(payload.downcast_ref::<&str>().copied());
        Err(Error::Internal(format!(
            "Entente's core failed: {}. This is a bug in Entente.",
            cause.unwrap_or("unknown cause")
        )))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_becomes_an_error_with_its_text() {
        let result = catch_panic::<()>(|| panic!("state {} is missing", 7));
        assert!(matches!(result, Err(Error::Internal(text)) if text.contains("state 7")));
    }
}
