//! Pretty-printing minified JSON does not change its value.
#![no_main]

use libfuzzer_sys::fuzz_target;
use planck_sidecar::fuzzing::unminified_json;
use serde_json::Value;

fuzz_target!(|text: &str| {
    // Only a text with a long line counts as minified.
    let text = format!("{text}{:2000}", "");
    if let Some(pretty) = unminified_json(&text) {
        let value = |json| serde_json::from_str::<Value>(json).ok();
        assert_eq!(value(&pretty), value(&text));
    }
});
