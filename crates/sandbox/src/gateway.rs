//! The harness's end of the socket that is the only way in and out of a workbench's own network.
//!
//! Each connection from inside starts with a two-byte port: the one that a command connected to, or
//! zero to wait for an incoming connection, whose port is then sent back.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::net::Ipv4Addr;
use std::os::fd::AsRawFd;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use planck_config::lock;
use planck_protocol::batteries::Proxy;
use tokio::io::{AsyncReadExt, AsyncWriteExt, copy, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream, UnixListener, UnixStream};
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio_util::task::AbortOnDropHandle;

use crate::cookie::CookieMask;

pub(crate) const SOCKET: &str = "gateway";
/// Where commands find the proxy.
pub(crate) const PROXY_PORT: u16 = 14322;
const MAX_CONNECTIONS: usize = 200;
const MAX_HEAD_BYTES: usize = 8_192;
const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(100);

/// Where connections from inside go.
#[derive(Clone)]
pub(crate) struct Routes {
    pub proxy: Proxy,
    /// The ports of this machine that agents may reach, each with its host as the user spelt it.
    pub forwarded: BTreeMap<u16, String>,
}

type Waiting = Arc<tokio::sync::Mutex<mpsc::Receiver<UnixStream>>>;

pub(crate) struct Gateway {
    routes: Arc<Mutex<Option<Routes>>>,
    waiting: Waiting,
    exposed: Mutex<BTreeMap<u16, AbortOnDropHandle<()>>>,
    _serving: AbortOnDropHandle<()>,
}

impl Gateway {
    pub fn open(folder: &Path) -> io::Result<Self> {
        // The path of a socket must be short, and that of the folder may not be.
        let folder = File::open(folder)?;
        let listener =
            UnixListener::bind(format!("/proc/self/fd/{}/{SOCKET}", folder.as_raw_fd()))?;
        let routes = Arc::<Mutex<Option<Routes>>>::default();
        let (waits, waiting) = mpsc::channel(1);
        let known = routes.clone();
        let serving = serve(
            async move || listener.accept().await.map(|(stream, _)| stream),
            move |stream| forward_out(stream, lock(&known).clone(), waits.clone()),
        );
        let waiting = Arc::new(waiting.into());
        let _serving = AbortOnDropHandle::new(tokio::spawn(serving));
        Ok(Self { routes, waiting, exposed: Mutex::default(), _serving })
    }

    pub fn route(&self, routes: Option<Routes>) {
        *lock(&self.routes) = routes;
    }

    pub fn exposes(&self, port: u16) -> bool {
        lock(&self.exposed).contains_key(&port)
    }

    /// Forwards exactly these ports of this machine to the workbench. Returns those already in use.
    pub fn expose(&self, ports: &[u16]) -> Vec<u16> {
        let mut exposed = lock(&self.exposed);
        exposed.retain(|port, _| ports.contains(port));
        for &port in ports {
            if !exposed.contains_key(&port)
                && let Ok(listener) = listen(port)
            {
                let waiting = self.waiting.clone();
                let serving = serve(
                    async move || listener.accept().await.map(|(stream, _)| stream),
                    move |client| forward_in(client, port, waiting.clone()),
                );
                exposed.insert(port, AbortOnDropHandle::new(tokio::spawn(serving)));
            }
        }
        ports.iter().copied().filter(|port| !exposed.contains_key(port)).collect()
    }
}

fn listen(port: u16) -> io::Result<TcpListener> {
    let listener = std::net::TcpListener::bind((Ipv4Addr::LOCALHOST, port))?;
    listener.set_nonblocking(true)?;
    TcpListener::from_std(listener)
}

/// Past the limit, connections wait, so that agents cannot use up this process's descriptors.
async fn serve<S, F>(accept: impl AsyncFn() -> io::Result<S>, handle: impl Fn(S) -> F)
where
    F: Future<Output = io::Result<()>> + Send + 'static,
{
    let mut connections = JoinSet::new();
    loop {
        while connections.try_join_next().is_some() {}
        if connections.len() >= MAX_CONNECTIONS {
            connections.join_next().await;
        }
        match accept().await {
            Ok(stream) => drop(connections.spawn(handle(stream))),
            Err(_) => tokio::time::sleep(PAUSE_AFTER_FAILURE).await,
        }
    }
}

async fn forward_out(
    mut inside: UnixStream,
    routes: Option<Routes>,
    waits: mpsc::Sender<UnixStream>,
) -> io::Result<()> {
    let (port, Routes { proxy, forwarded }) = match (inside.read_u16().await?, routes) {
        (0, _) => return waits.send(inside).await.map_err(io::Error::other),
        (port, Some(routes)) => (port, routes),
        (_, None) => return Ok(()),
    };
    let mut outside = TcpStream::connect(proxy.address).await?;
    outside.set_nodelay(true)?;
    if port != PROXY_PORT {
        let Some(host) = forwarded.get(&port) else { return Ok(()) };
        tunnel(&mut outside, &format!("{host}:{port}"), &proxy.login).await?;
    }
    copy_bidirectional(&mut inside, &mut outside).await.map(drop)
}

/// Through the proxy, so that the host's rule applies and the request is logged.
async fn tunnel(proxy: &mut TcpStream, target: &str, login: &str) -> io::Result<()> {
    let login = BASE64_STANDARD.encode(login);
    let request = format!(
        "CONNECT {target} HTTP/1.1\r\nHost: {target}\r\nProxy-Authorization: Basic {login}\r\n\r\n"
    );
    proxy.write_all(request.as_bytes()).await?;
    // Read byte by byte, as the data after the headers is the server's.
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") && head.len() < MAX_HEAD_BYTES {
        head.push(proxy.read_u8().await?);
    }
    if head.starts_with(b"HTTP/1.1 200") {
        Ok(())
    } else {
        Err(io::ErrorKind::ConnectionRefused.into())
    }
}

async fn forward_in(mut client: TcpStream, port: u16, waiting: Waiting) -> io::Result<()> {
    let Some(mut inside) = waiting.lock().await.recv().await else { return Ok(()) };
    inside.write_u16(port).await?;
    client.set_nodelay(true)?;
    let (mut requests, mut to_client) = client.split();
    let (mut replies, mut to_server) = inside.split();
    let inward = async {
        let (mut mask, mut chunk) = (CookieMask::default(), vec![0; 16 << 10]);
        while let length @ 1.. = requests.read(&mut chunk).await? {
            mask.apply(&mut chunk[..length]);
            to_server.write_all(&chunk[..length]).await?;
        }
        to_server.shutdown().await
    };
    let outward = async {
        copy(&mut replies, &mut to_client).await?;
        to_client.shutdown().await
    };
    tokio::try_join!(inward, outward).map(drop)
}
