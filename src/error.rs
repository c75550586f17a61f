//! The error type of the whole core. Hosts show its text to their users unchanged.

use std::fmt;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Error {
    /// The input is wrong. The text names the cause.
    Invalid(String),
    /// The input is past a stated limit. The text gives the number and the remedy.
    Limit(String),
    /// A fault in Entente itself, such as a caught panic.
    Internal(String),
}

impl Error {
    pub fn invalid(message: impl Into<String>) -> Self {
        Self::Invalid(message.into())
    }

    pub fn limit(message: impl Into<String>) -> Self {
        Self::Limit(message.into())
    }

    pub fn message(&self) -> &str {
        let (Self::Invalid(message) | Self::Limit(message) | Self::Internal(message)) = self;
        message
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.message())
    }
}

impl std::error::Error for Error {}
