//! Which images the stack is made of.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use super::Run;

pub const REPOSITORY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");

/// The variables that name the stand-ins. One that is set already keeps its value. With
/// `PLANCK_TEST_IMAGES=real` there are none, so the real images are pulled and Planck is compiled.
pub static OVERRIDES: LazyLock<BTreeMap<String, String>> = LazyLock::new(|| {
    if std::env::var("PLANCK_TEST_IMAGES").is_ok_and(|it| it == "real") {
        return BTreeMap::new();
    }
    // Where `cargo test --workspace` leaves the programs.
    let programs = std::env::current_exe().unwrap().ancestors().nth(2).unwrap().to_owned();
    let mut build = Command::new(Path::new(REPOSITORY).join("tests/stand-ins/images/build"));
    let printed = Run::of(build.arg("all").arg(programs).stdin(Stdio::null())).ok().stdout;
    let pairs = printed.lines().map(|line| line.split_once('=').unwrap());
    pairs
        .map(|(name, value)| (name.to_owned(), std::env::var(name).unwrap_or(value.to_owned())))
        .collect()
});
