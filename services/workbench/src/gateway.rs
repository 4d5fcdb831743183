//! The inner end of the socket that joins a workbench's own network to the harness.
//!
//! Each connection starts with a two-byte port. For an outbound connection, that is the port that a
//! command has connected to. Zero means waiting for an inbound connection, whose port the harness
//! then sends.

use std::collections::HashMap;
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::PathBuf;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream, UnixStream};
use tokio::sync::Mutex;
use tokio::task::JoinHandle;

const LOOPBACK: [IpAddr; 2] = [IpAddr::V4(Ipv4Addr::LOCALHOST), IpAddr::V6(Ipv6Addr::LOCALHOST)];
const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(100);

pub struct Gateway {
    socket: PathBuf,
    forwarded: Mutex<HashMap<SocketAddr, JoinHandle<()>>>,
}

impl Gateway {
    pub fn open(socket: PathBuf) -> Self {
        tokio::spawn(accept_inbound(socket.clone()));
        Self { socket, forwarded: Mutex::default() }
    }

    /// Forwards these ports of localhost to the harness, and stops forwarding all others. A port
    /// that a command already listens on is skipped.
    pub async fn forward(&self, ports: &[u16]) {
        let mut forwarded = self.forwarded.lock().await;
        let dropped = forwarded.extract_if(|address, _| !ports.contains(&address.port()));
        for (_, listening) in Vec::from_iter(dropped) {
            listening.abort();
            let _ = listening.await;
        }
        for address in ports.iter().flat_map(|port| LOOPBACK.map(|ip| SocketAddr::new(ip, *port))) {
            if !forwarded.contains_key(&address)
                && let Ok(listener) = TcpListener::bind(address).await
            {
                let listening = forward_outbound(listener, self.socket.clone(), address.port());
                forwarded.insert(address, tokio::spawn(listening));
            }
        }
    }
}

async fn forward_outbound(listener: TcpListener, socket: PathBuf, port: u16) {
    loop {
        let Ok((client, _)) = listener.accept().await else {
            tokio::time::sleep(PAUSE_AFTER_FAILURE).await;
            continue;
        };
        let socket = socket.clone();
        tokio::spawn(async move { relay(client, connect(socket, port).await?).await });
    }
}

async fn accept_inbound(socket: PathBuf) {
    loop {
        let accepted = async {
            let mut inbound = connect(socket.clone(), 0).await?;
            io::Result::Ok((inbound.read_u16().await?, inbound))
        };
        let Ok((port, inbound)) = accepted.await else {
            tokio::time::sleep(PAUSE_AFTER_FAILURE).await;
            continue;
        };
        let addresses = LOOPBACK.map(|ip| SocketAddr::new(ip, port));
        tokio::spawn(
            async move { relay(TcpStream::connect(&addresses[..]).await?, inbound).await },
        );
    }
}

async fn connect(socket: PathBuf, port: u16) -> io::Result<UnixStream> {
    let mut stream = UnixStream::connect(socket).await?;
    stream.write_u16(port).await?;
    Ok(stream)
}

async fn relay(mut inside: TcpStream, mut outside: UnixStream) -> io::Result<()> {
    inside.set_nodelay(true)?;
    copy_bidirectional(&mut inside, &mut outside).await.map(drop)
}
