//! The committed header is what cbindgen writes today. `script/header` runs this.

use std::{env, fs};

const HEADER: &str = "include/entente.h";

#[test]
fn the_header_has_not_drifted() {
    let config = cbindgen::Config::from_file("cbindgen.toml").unwrap();
    let builder = cbindgen::Builder::new().with_config(config);
    let mut written = Vec::new();
    let bindings = builder.with_src("src/ffi/c/mod.rs").generate().unwrap();
    bindings.write(&mut written);
    if env::var_os("ENTENTE_WRITE_HEADER").is_some() {
        fs::write(HEADER, &written).unwrap();
    }
    let is_current = fs::read(HEADER).unwrap() == written;
    assert!(is_current, "{HEADER} is stale. Run script/header.");

    let header = String::from_utf8(written).unwrap();
    for item in header.split("/**").skip(1) {
        let (comment, declaration) = item.split_once("*/").unwrap();
        if declaration.contains(");") {
            let is_member = declaration.contains("(*");
            let is_stated = comment.contains("Ownership:") && comment.contains("Threads:");
            assert!(
                is_member || is_stated,
                "Who owns, and on which threads? {declaration}"
            );
        }
    }
}
