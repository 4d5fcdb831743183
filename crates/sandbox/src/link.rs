//! A connection between two containers, over a Unix socket in a folder that they share.
//!
//! The service greets with a line of JSON, the harness answers with one, and MCP follows.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::fs::FileTypeExt;
use std::path::Path;
use std::time::Duration;

use planck_config::Error;
use rustix::fs::{Mode, OFlags};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;
use tokio::time::timeout;

const MAX_LINE_BYTES: usize = 1 << 20;
const GREETING_TIMEOUT: Duration = Duration::from_secs(10);
#[cfg(target_os = "linux")]
pub(crate) const PATH_ONLY: OFlags = OFlags::PATH;
#[cfg(not(target_os = "linux"))]
pub(crate) const PATH_ONLY: OFlags = OFlags::NONBLOCK;

pub struct Link(pub UnixStream);

impl Link {
    /// Connects, and also returns the greeting. The other container can write in the socket's
    /// folder, so a symbolic link there is not followed.
    pub async fn open<T: DeserializeOwned>(socket: &Path) -> io::Result<(Self, T)> {
        let flags = PATH_ONLY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let file = File::from(rustix::fs::open(socket, flags, Mode::empty())?);
        if !file.metadata()?.file_type().is_socket() {
            return Err(io::Error::other("its socket has been replaced"));
        }
        let greeted = async {
            let stream = UnixStream::connect(format!("/proc/self/fd/{}", file.as_raw_fd()));
            let mut link = Self(stream.await?);
            let greeting = link.receive().await?;
            Ok((link, greeting))
        };
        timeout(GREETING_TIMEOUT, greeted).await?
    }

    pub async fn send(&mut self, line: &impl Serialize) -> io::Result<()> {
        self.0.write_all((serde_json::to_string(line)? + "\n").as_bytes()).await
    }

    /// Reads byte by byte, as the data after the line belongs to MCP.
    pub async fn receive<T: DeserializeOwned>(&mut self) -> io::Result<T> {
        let mut line = Vec::new();
        while line.last() != Some(&b'\n') {
            if line.len() == MAX_LINE_BYTES {
                return Err(ErrorKind::InvalidData.into());
            }
            line.push(self.0.read_u8().await?);
        }
        // The parser's own error would quote the line.
        serde_json::from_slice(&line).map_err(|_| ErrorKind::InvalidData.into())
    }

    /// A second handle, by which to hang up once MCP has the first.
    pub(crate) fn duplicate(&self) -> io::Result<Self> {
        UnixStream::from_std(self.0.as_fd().try_clone_to_owned()?.into()).map(Self)
    }

    /// Returns when the other end has hung up too.
    pub(crate) async fn hang_up(&mut self) {
        let _ = self.0.shutdown().await;
        let _ = tokio::io::copy(&mut self.0, &mut tokio::io::sink()).await;
    }
}

/// Whether a container's service takes connections on `socket`, or why not.
pub async fn probe_socket(socket: &Path) -> Result<(), Error> {
    let failed = |error| Error::Failed(format!("{}: {error}", socket.display()));
    Link::open::<serde_json::Value>(socket).await.map(drop).map_err(failed)
}
