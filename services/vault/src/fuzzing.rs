//! Internals that the fuzz targets call. Not part of the API.

use crate::Scrubber;
pub use crate::embedded::pass_messages;

/// Scrubs a stream that arrives in `chunks`, as the proxy does with a response's body.
pub fn scrub_stream<'a>(scrubber: &Scrubber, chunks: impl Iterator<Item = &'a [u8]>) -> Vec<u8> {
    let (mut sent, mut pending) = (Vec::new(), Vec::new());
    for chunk in chunks {
        pending.extend(chunk);
        sent.extend(scrubber.take_scrubbed(&mut pending));
    }
    scrubber.overwrite(&mut pending);
    [sent, pending].concat()
}
