//! How much one attempt keeps before it widens. Each attempt is sound, whatever its limits.

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// The largest number, or longest collection, in a variable that ends its loop.
    pub control: usize,
    /// The same for any variable, on a turn with no choice in it.
    pub choice_free: usize,
    /// The same for any other variable.
    pub data: usize,
    /// A loop's data is widened from its first turn on. See `haste`.
    pub is_hasty: bool,
    /// The channels that a loop of unknown length may collect.
    pub gathered: usize,
    /// The channels from one place that may be in use during such a loop.
    pub pooled: usize,
    /// The distinct values at one put.
    pub payloads: usize,
    /// The items of a `to-chan!` whose number is kept.
    pub source_items: usize,
    /// The distinct values at one start of a process.
    pub spawns: usize,
    /// The distinct arguments of one function.
    pub calls: usize,
    /// The nested calls of one function.
    pub depth: usize,
    /// The same, for a recursion that only a channel can end.
    pub repeats: usize,
    /// The paths that reach one choice before they are joined.
    pub paths: usize,
    /// The steps that a call on data may take before it counts as unknown code.
    pub summary_steps: i64,
    /// A recursion on data that takes more steps, and may wait, is followed as part of its caller.
    pub inlines_recursion: bool,
    pub atoms: Atoms,
    /// In an attempt that counts, the turns that a loop may have and still be unrolled.
    pub unrolled: i64,
}

/// The atoms that are followed. Each one multiplies the states.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Atoms {
    None,
    /// Those that start as a counter or a flag.
    Simple,
    All,
}

impl Limits {
    pub const USUAL: Self = Self {
        control: 1024,
        choice_free: 1024,
        data: 0,
        is_hasty: false,
        gathered: 3,
        pooled: 16,
        payloads: 16,
        source_items: usize::MAX,
        spawns: 1024,
        calls: 64,
        depth: 6,
        repeats: 1,
        paths: 128,
        summary_steps: 100_000,
        inlines_recursion: true,
        atoms: Atoms::None,
        unrolled: 4,
    };

    /// Counting forgets how the turns of a loop differ. Where that may matter, it takes this many.
    pub const MOST_UNROLLED: i64 = 32;

    /// Enough for most bodies.
    pub const QUICK: Self = Self {
        control: 32,
        pooled: 4,
        paths: 8,
        summary_steps: 5_000,
        ..Self::USUAL
    };

    /// Enough for most bodies that have no fault.
    pub const HASTY: Self = Self {
        is_hasty: true,
        ..Self::QUICK
    };

    pub const SHARP: Self = Self {
        data: 32,
        gathered: 6,
        payloads: 1024,
        calls: 1024,
        depth: 64,
        repeats: 8,
        paths: 2048,
        ..Self::USUAL
    };

    /// For a body that is too large for the others.
    pub const BLUNT: Self = Self {
        control: 2,
        choice_free: 64,
        pooled: 1,
        payloads: 0,
        source_items: 16,
        spawns: 64,
        calls: 4,
        depth: 2,
        paths: 2,
        summary_steps: 1_000,
        inlines_recursion: false,
        ..Self::USUAL
    };
}
