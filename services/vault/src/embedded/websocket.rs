//! Relays a WebSocket, and scrubs each of the server's messages as a whole.

use std::io;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader, copy, split};

use super::Stream;
use crate::Scrubber;

const MAX_MESSAGE_BYTES: u64 = 16 << 20;
const FINAL: u8 = 0x80;
const EXTENSIONS: u8 = 0x70;
const CONTROL: u8 = 0x08;
const MASKED: u8 = 0x80;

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

async fn pass_messages(
    mut server: impl AsyncRead + Unpin,
    mut client: impl AsyncWrite + Unpin,
    scrubber: &Scrubber,
) -> io::Result<()> {
    let (mut kind, mut message) = (0, Vec::new());
    while let Ok(first) = server.read_u8().await {
        let second = server.read_u8().await?;
        let length = match second {
            126 => server.read_u16().await?.into(),
            127 => server.read_u64().await?,
            short => short.into(),
        };
        let is_readable = first & EXTENSIONS == 0 && second & MASKED == 0;
        if !is_readable || length > MAX_MESSAGE_BYTES - message.len() as u64 {
            return Err(io::ErrorKind::InvalidData.into());
        }
        let mut payload = vec![0; length as usize];
        server.read_exact(&mut payload).await?;
        if first & CONTROL != 0 {
            send(&mut client, first, payload, scrubber).await?;
            continue;
        }
        // Only the first of a message's frames says what kind it is.
        kind |= first;
        message.append(&mut payload);
        if first & FINAL != 0 {
            send(&mut client, std::mem::take(&mut kind), std::mem::take(&mut message), scrubber)
                .await?;
        }
    }
    client.shutdown().await
}

async fn send(
    client: &mut (impl AsyncWrite + Unpin),
    first: u8,
    mut payload: Vec<u8>,
    scrubber: &Scrubber,
) -> io::Result<()> {
    scrubber.overwrite(&mut payload);
    let mut frame = match payload.len() {
        length @ ..126 => vec![first, length as u8],
        length @ ..0x1_0000 => [&[first, 126][..], &(length as u16).to_be_bytes()].concat(),
        length => [&[first, 127][..], &(length as u64).to_be_bytes()].concat(),
    };
    frame.append(&mut payload);
    client.write_all(&frame).await?;
    client.flush().await
}
