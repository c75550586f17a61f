//! The ways in which the checker's work can stop before it is done.
//!
//! The checker never calls its host. When it lacks an answer, it notes a request and returns
//! [`Interrupt::NeedsHost`], and the same work is tried again later.

use crate::Error;

/// Why a piece of work cannot go on.
#[derive(Debug)]
pub enum Interrupt {
    /// The work can be tried again once the host has answered the pending requests.
    NeedsHost,
    /// The search has reached the limit that this text describes, and stays incomplete.
    Limit(String),
    /// The whole check fails with this error.
    Failed(Error),
}

pub type Interruptible<T> = Result<T, Interrupt>;

impl From<Error> for Interrupt {
    fn from(error: Error) -> Self {
        match error {
            Error::Limit(reason) => Self::Limit(reason),
            error => Self::Failed(error),
        }
    }
}
