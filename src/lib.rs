//! The core of Entente: protocols, their run-time monitor, and the checker.
