//! One state of the whole system, and its parts.
//!
//! A search keeps millions of [`global`] states, so each holds only small ids. The contents of a
//! [`channel`] and the state of a [`monitor`] are stored once, in tables of their own. For a
//! [`service`], that state has the open runs.

pub mod channel;
pub mod global;
pub mod monitor;
pub mod service;
