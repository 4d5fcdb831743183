//! The inner end of the socket that joins a workbench's own network to the harness.
//!
//! Each connection starts with a port, in two bytes: the one that a command has connected to, or
//! zero to wait for a visitor, whose port the harness then sends.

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
        tokio::spawn(receive_visitors(socket.clone()));
        Self { socket, forwarded: Mutex::default() }
    }

    /// Leads these ports of localhost to the harness, and frees the others. One that a command
    /// listens on stays its own.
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
                let listening = lead_out(listener, self.socket.clone(), address.port());
                forwarded.insert(address, tokio::spawn(listening));
            }
        }
    }
}

async fn lead_out(listener: TcpListener, socket: PathBuf, port: u16) {
    loop {
        let Ok((client, _)) = listener.accept().await else {
            tokio::time::sleep(PAUSE_AFTER_FAILURE).await;
            continue;
        };
        let socket = socket.clone();
        tokio::spawn(async move { join(client, connect(socket, port).await?).await });
    }
}

async fn receive_visitors(socket: PathBuf) {
    loop {
        let visited = async {
            let mut visitor = connect(socket.clone(), 0).await?;
            io::Result::Ok((visitor.read_u16().await?, visitor))
        };
        let Ok((port, visitor)) = visited.await else {
            tokio::time::sleep(PAUSE_AFTER_FAILURE).await;
            continue;
        };
        let addresses = LOOPBACK.map(|ip| SocketAddr::new(ip, port));
        tokio::spawn(async move { join(TcpStream::connect(&addresses[..]).await?, visitor).await });
    }
}

async fn connect(socket: PathBuf, port: u16) -> io::Result<UnixStream> {
    let mut stream = UnixStream::connect(socket).await?;
    stream.write_u16(port).await?;
    Ok(stream)
}

async fn join(mut inside: TcpStream, mut outside: UnixStream) -> io::Result<()> {
    inside.set_nodelay(true)?;
    copy_bidirectional(&mut inside, &mut outside).await.map(drop)
}
