//! The core of Entente: protocols, the monitor that enforces them, and the checker that proves
//! them.
//!
//! The core knows roles, sorts and payloads only by id. A *host*, such as the JVM or a C program,
//! owns the real values and answers questions about them.
//!
//! | Module | Does |
//! |---|---|
//! | [`bytecode`] | Reads and redirects the code of JVM methods |
//! | [`protocol`] | Represents a protocol, and works out which actions it allows next |
//! | [`monitor`] | Follows one running session through its protocol |
//! | [`lts`] | Builds, compares and writes out a protocol's whole state machine |
//! | [`lint`] | Checks properties of such a machine |
//! | [`check`] | Proves that a program keeps its protocols |
//! | `evaluate` | Turns Clojure code into such a program |
//! | [`schedule`] | Chooses the order in which a simulated program's processes run |
//! | [`ffi`] | Offers all this to the JVM and to C |

#![deny(unsafe_code)]

pub mod bytecode;
pub mod check;
mod error;
mod evaluate;
#[allow(unsafe_code)]
pub mod ffi;
pub mod json;
pub mod lint;
pub mod lts;
pub mod monitor;
pub mod protocol;
pub mod schedule;

pub use error::{Error, Result};
