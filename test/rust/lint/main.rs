//! Whole state machines: files, equivalences and CTL, against naive references.

mod aldebaran;
mod building;
mod ctl;
mod equivalence;
mod machines;
mod naive_ctl;
mod shortcuts;
