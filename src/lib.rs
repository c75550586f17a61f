//! The core of Entente: protocols, their run-time monitor, and the checker.

#![deny(unsafe_code)]

mod bytecode;
pub mod check;
mod error;
#[allow(unsafe_code)]
pub mod ffi;
pub mod hosted;
pub mod json;
pub mod lint;
pub mod lts;
pub mod monitor;
pub mod protocol;

pub use error::{Error, Result};
