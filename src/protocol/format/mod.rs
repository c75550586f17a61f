//! The two forms in which a host hands over a protocol. The JVM uses postfix code, which is quick
//! to write and to read. Other hosts use JSON.

mod code;
mod json;

pub use code::decode;
