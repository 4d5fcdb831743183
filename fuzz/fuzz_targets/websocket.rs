//! The relay sends only whole frames, and no message holds the secret, however the server split it.
#![no_main]

use std::io::Cursor;
use std::sync::LazyLock;

use futures::FutureExt;
use libfuzzer_sys::fuzz_target;
use planck_vault::Scrubber;
use planck_vault::fuzzing::pass_messages;
use tungstenite::protocol::frame::FrameHeader;
use tungstenite::protocol::frame::coding::OpCode;

const SECRET: &str = "dummy-01";
static SCRUBBER: LazyLock<Scrubber> = LazyLock::new(|| Scrubber::new([("KEY", SECRET)]));

fuzz_target!(|from_server: &[u8]| {
    let mut sent = Vec::new();
    let relay = pass_messages(from_server, &mut sent, &SCRUBBER);
    let _ = relay.now_or_never().expect("buffers never block");

    let mut rest = &sent[..];
    while !rest.is_empty() {
        let mut cursor = Cursor::new(rest);
        let (header, length) = FrameHeader::parse(&mut cursor).ok().flatten().expect("a header");
        let (payload, after) = rest[cursor.position() as usize..].split_at(length as usize);
        assert!(header.is_final || matches!(header.opcode, OpCode::Control(_)));
        assert!(!String::from_utf8_lossy(payload).contains(SECRET));
        rest = after;
    }
});
