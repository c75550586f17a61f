//! How the core asks its host for the body of a call.
//!
//! The core never calls back into its host. An operation that needs a body which it lacks returns
//! [`Halt::Expand`]. The host defines the calls that the request lists, and repeats the operation.

use serde::{Deserialize, Serialize};

use crate::Error;

/// Why an operation did not finish. It has changed nothing that its caller can see.
#[derive(Clone, Debug, PartialEq)]
pub enum Halt {
    /// The host must expand these calls, then ask again.
    Expand(Request),
    Failed(Error),
}

/// The result of an operation that may need the bodies of calls first.
pub type Lazy<T> = std::result::Result<T, Halt>;

impl From<Error> for Halt {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

impl Halt {
    /// The error of an operation that opens no call, such as a rewrite.
    pub(crate) fn into_error(self) -> Error {
        match self {
            Self::Failed(error) => error,
            Self::Expand(_) => {
                Error::Internal("A body was asked for, where none is needed.".into())
            }
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Request {
    pub calls: Vec<Wanted>,
}

/// A call whose body is needed. JSON hosts know it by name and arguments, others by id.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Wanted {
    pub id: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub args: Option<serde_json::Value>,
    /// The host's notes on the actions so far, if the body depends on them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub history: Option<Vec<u32>>,
}
