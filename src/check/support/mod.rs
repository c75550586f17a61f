//! General tools for the checker, which know nothing of programs or protocols.

pub mod components;
pub mod interner;
pub mod interrupt;
