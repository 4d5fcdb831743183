//! A scrubbed stream never holds the secret, keeps its length, and is the same wherever it is cut.
#![no_main]

use std::sync::LazyLock;

use libfuzzer_sys::fuzz_target;
use planck_vault::Scrubber;
use planck_vault::fuzzing::scrub_stream;

const SECRET: &str = "dummy/Key+0123 é\"&dummy";
static SCRUBBER: LazyLock<Scrubber> = LazyLock::new(|| Scrubber::new([("KEY", SECRET)]));

fuzz_target!(|input: (u8, Vec<&[u8]>)| {
    let (chunk_size, around_secrets) = input;
    let body = around_secrets.join(SECRET.as_bytes());
    let sent = scrub_stream(&SCRUBBER, body.chunks(usize::from(chunk_size) + 1));
    assert!(!String::from_utf8_lossy(&sent).contains(SECRET));
    assert_eq!(sent.len(), body.len());
    assert_eq!(sent, scrub_stream(&SCRUBBER, [&body[..]].into_iter()));
    assert!(!SCRUBBER.mask(&String::from_utf8_lossy(&body)).contains(SECRET));
});
