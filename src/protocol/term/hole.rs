//! A hole stands in a term for a sort or a call that only one monitor knows.
//!
//! The rounds of a loop that counts differ in their sorts and calls, but mostly not in their shape.
//! With holes in those places they are all one term. `monitor::unfold` says how they are used.

/// An id of a sort or a call is a hole if it has this bit. The other bits number the hole.
const HOLE: u32 = 1 << 29;

#[inline]
pub fn is_hole(id: u32) -> bool {
    id & HOLE != 0
}
