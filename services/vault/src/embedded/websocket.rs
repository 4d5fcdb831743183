//! Relays a WebSocket, and scrubs each of the server's messages as a whole.

use std::io::{self, Cursor};

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader, copy, split};
use tungstenite::protocol::frame::FrameHeader;
use tungstenite::protocol::frame::coding::OpCode;

use super::Stream;
use crate::Scrubber;

const MAX_MESSAGE_BYTES: u64 = 16 << 20;

/// Works on frames and is no endpoint itself, so pings and closes still go from end to end.
pub async fn relay(
    client: impl Stream,
    server: impl Stream,
    scrubber: &Scrubber,
) -> io::Result<()> {
    let ((mut from_client, to_client), (from_server, mut to_server)) =
        (split(client), split(server));
    tokio::select! {
        sent = copy(&mut from_client, &mut to_server) => sent.map(drop),
        received = pass_messages(BufReader::new(from_server), to_client, scrubber) => received,
    }
}

/// Joins the frames of each message, since a secret may be split between two of them.
pub async fn pass_messages(
    mut server: impl AsyncRead + Unpin,
    mut client: impl AsyncWrite + Unpin,
    scrubber: &Scrubber,
) -> io::Result<()> {
    let (mut first_opcode, mut message) = (None, Vec::new());
    while let Some((header, length)) = read_header(&mut server).await? {
        // A secret could not be found in a compressed or masked payload.
        let is_encoded = header.rsv1 || header.rsv2 || header.rsv3 || header.mask.is_some();
        if is_encoded || length > MAX_MESSAGE_BYTES - message.len() as u64 {
            return Err(io::ErrorKind::InvalidData.into());
        }
        let mut payload = vec![0; length as usize];
        server.read_exact(&mut payload).await?;
        if matches!(header.opcode, OpCode::Control(_)) {
            send(&mut client, header, payload, scrubber).await?;
            continue;
        }
        // Only the first frame of a message says whether it is text or binary.
        let opcode = *first_opcode.get_or_insert(header.opcode);
        message.append(&mut payload);
        if header.is_final {
            first_opcode = None;
            let whole = std::mem::take(&mut message);
            send(&mut client, FrameHeader { opcode, ..header }, whole, scrubber).await?;
        }
    }
    client.shutdown().await
}

/// The next frame's header and the length of its payload. `None` once the server has hung up.
async fn read_header(
    server: &mut (impl AsyncRead + Unpin),
) -> io::Result<Option<(FrameHeader, u64)>> {
    let mut bytes = Vec::new();
    while let Ok(byte) = server.read_u8().await {
        bytes.push(byte);
        let parsed = FrameHeader::parse(&mut Cursor::new(&bytes)).map_err(io::Error::other)?;
        if parsed.is_some() {
            return Ok(parsed);
        }
    }
    Ok(None)
}

async fn send(
    client: &mut (impl AsyncWrite + Unpin),
    header: FrameHeader,
    mut payload: Vec<u8>,
    scrubber: &Scrubber,
) -> io::Result<()> {
    scrubber.overwrite(&mut payload);
    let mut frame = Vec::new();
    header.format(payload.len() as u64, &mut frame).map_err(io::Error::other)?;
    frame.append(&mut payload);
    client.write_all(&frame).await?;
    client.flush().await
}
