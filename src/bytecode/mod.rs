//! Tells from a JVM method's bytecode whether an instruction belongs to a `catch` or `finally`.
//!
//! A failed session must not interrupt code that is cleaning up. A running JVM gives out a method's
//! instructions but not its exception table, so both kinds of block are found from their shape.
//! A handler is code that normal control flow does not reach. A `finally` block is compiled once
//! as a handler and again on each normal way out of the `try`, so those copies are found by
//! comparing them with the handler:
//!
//! ```text
//!         work
//!         close          <- the same instructions as in the handler
//!         goto end
//!         astore 2       <- nothing leads here
//!         close
//!         aload 2
//!         athrow
//! end:    return
//! ```
//!
//! Without the table, some code looks like cleanup and is counted as such. One case is the code
//! after a `try` whose body can only throw, since only a handler leads there. Another is a Java
//! `catch` that rethrows, when the same statements also come just before a way out of the `try`.

mod decode;
mod finally;
mod redirect;

pub use redirect::Redirects;

use decode::Method;

/// The compiler that made a method. They place the copies of a `finally` block differently.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Compiler {
    /// One copy follows the body of the `try`.
    Clojure,
    /// There is also a copy before each `return`, `break` and `continue` that leaves the body.
    Javac,
}

/// Whether the instruction at this offset is cleanup. It is not if the code is malformed.
pub fn is_cleanup(code: &[u8], offset: usize, compiler: Compiler) -> bool {
    let Some(method) = Method::decode(code) else {
        return false;
    };
    method.index_of(offset).is_some_and(|index| {
        !method.reachable_from(0).contains(index)
            || finally::copies(&method, compiler).contains(index)
    })
}

/// Whether the instruction at this offset is in a `finally` block, as opposed to a `catch`.
pub fn is_finally(code: &[u8], offset: usize, compiler: Compiler) -> bool {
    let Some(method) = Method::decode(code) else {
        return false;
    };
    method.index_of(offset).is_some_and(|index| {
        finally::is_in_handler(&method, index) || finally::copies(&method, compiler).contains(index)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn damaged_code_gives_an_answer_and_no_panic() {
        // The example above, with a `tableswitch` as its work.
        let code = [
            3, 170, 0, 0, 0, 0, 0, 19, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 19, 184, 0, 1, 167, 0, 9,
            77, 184, 0, 1, 44, 191, 177,
        ];
        let cleanup = |offset: &usize| is_cleanup(&code, *offset, Compiler::Clojure);
        let offsets: Vec<_> = (0..40).filter(cleanup).collect();
        assert_eq!(offsets, [20, 26, 27, 30, 31]);
        let mut random = fastrand::Rng::with_seed(0);
        for _ in 0..20_000 {
            let mut code = code[..random.usize(20..=code.len())].to_vec();
            for _ in 0..random.usize(1..3) {
                let at = random.usize(..code.len());
                code[at] = random.u8(..);
            }
            is_cleanup(&code, 20, Compiler::Clojure);
            is_cleanup(&code, 20, Compiler::Javac);
            is_finally(&code, 20, Compiler::Clojure);
        }
    }
}
