//! Reads and writes the JSON that passes between the core and its hosts.
//!
//! A document is UTF-8. Its size and depth are limited, so that bad input gives an error and cannot
//! exhaust memory or the stack.

use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// The largest document that the core reads.
pub const MAX_BYTES: usize = 256 << 20;

/// The deepest nesting that serde_json reads.
const MAX_DEPTH: usize = 127;

/// Refuses a document that is too long. Call it before anything is copied or parsed.
pub fn check_size(bytes: usize) -> Result<()> {
    if bytes > MAX_BYTES {
        return Err(Error::limit(format!(
            "The input has {bytes} bytes and the limit is {MAX_BYTES}. \
             Split it up, or name its repeated parts."
        )));
    }
    Ok(())
}

/// Reads a document. An error names the cause, the line and the column.
pub fn parse<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Result<T> {
    serde_json::from_str(text(bytes)?.trim_start_matches('\u{feff}')).map_err(|error| {
        // serde_json has no code for this error, so it is recognised by its text.
        if error.to_string().starts_with("recursion limit exceeded") {
            Error::limit(format!(
                "The JSON is nested more than {MAX_DEPTH} deep at line {}, column {}. \
                 Name the inner parts and refer to them.",
                error.line(),
                error.column()
            ))
        } else {
            Error::invalid(format!("Invalid JSON: {error}"))
        }
    })
}

/// Reads a host's bytes as text, if they are UTF-8 and within the size limit.
pub fn text(bytes: &[u8]) -> Result<&str> {
    check_size(bytes.len())?;
    std::str::from_utf8(bytes)
        .map_err(|error| Error::invalid(format!("The input is not UTF-8: {error}")))
}

pub fn write(value: &impl Serialize) -> Result<Vec<u8>> {
    serde_json::to_vec(value).map_err(|error| Error::Internal(error.to_string()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::Value;

    fn nested(depth: usize) -> Result<Value> {
        parse(("[".repeat(depth) + &"]".repeat(depth)).as_bytes())
    }

    #[test]
    fn the_stated_depth_is_the_limit() {
        assert!(nested(MAX_DEPTH).is_ok());
        assert!(matches!(nested(MAX_DEPTH + 1), Err(Error::Limit(_))));
    }

    #[test]
    fn the_stated_size_is_the_limit() {
        assert!(check_size(MAX_BYTES).is_ok());
        assert!(matches!(check_size(MAX_BYTES + 1), Err(Error::Limit(_))));
    }

    #[test]
    fn a_file_saved_on_windows_reads_the_same() {
        assert_eq!(parse("\u{feff}[1,\r\n2]\r\n".as_bytes()), Ok(vec![1, 2]));
    }

    #[test]
    fn errors_name_the_cause() {
        let message = |bytes| parse::<Value>(bytes).unwrap_err().to_string();
        assert!(message(b"{\n\"a\": }").contains("line 2"));
        assert!(message(b"\"\xff\"").contains("not UTF-8"));
    }
}
