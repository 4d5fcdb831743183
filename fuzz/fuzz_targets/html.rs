//! Turning a page into Markdown never panics.
#![no_main]

use libfuzzer_sys::fuzz_target;
use planck_sidecar::fuzzing::read_html;
use url::Url;

fuzz_target!(|html: &str| {
    let url = Url::parse("https://example.test/docs/page").expect("a valid URL");
    for whole in [false, true] {
        let _ = read_html(&url, html, whole);
    }
});
