//! Reading the XHTML in an answer of Tika's never panics.
#![no_main]

use libfuzzer_sys::fuzz_target;
use planck_sidecar::fuzzing::extract;
use serde_json::json;

fuzz_target!(|input: &str| {
    let (content_type, xhtml) = input.split_once('\n').unwrap_or(("", input));
    let answer = json!([{"Content-Type": content_type, "X-TIKA:content": xhtml}]);
    let _ = extract("tika", answer.to_string().as_bytes(), 0);
});
