//! Has the linker pack the binary's relocations, which each process reads whole when it starts.
//! That saves 3 MB on the disk and in memory, but a loader before glibc 2.36 would refuse it.

use std::env::var;
use std::process::Command;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if var("HOST") == var("TARGET") && glibc_version() >= Some((2, 36)) {
        println!("cargo::rustc-link-arg-bins=-Wl,-z,pack-relative-relocs");
    }
}

fn glibc_version() -> Option<(u32, u32)> {
    let said = Command::new("getconf").arg("GNU_LIBC_VERSION").output().ok()?.stdout;
    let (major, minor) = str::from_utf8(&said).ok()?.strip_prefix("glibc ")?.split_once('.')?;
    Some((major.parse().ok()?, minor.trim().parse().ok()?))
}
