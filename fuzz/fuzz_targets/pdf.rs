//! Reading a PDF never panics.
#![no_main]

use libfuzzer_sys::fuzz_target;
use planck_sidecar::fuzzing::extract;

fuzz_target!(|file: &[u8]| {
    let _ = extract("pdf", file, 0);
});
