//! Starts the server, and cleans up after it however it ends.

use std::io;
use std::path::PathBuf;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use rmcp::ServiceExt;
use rmcp::service::ServerInitializeError;
use rustix::process::Pid;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use crate::server::{Server, Workbench};
use crate::setup::Setup;

/// Serves on standard input and output until the input closes or SIGTERM, SIGHUP or SIGINT
/// arrives, then kills whatever the commands left running and removes the scratch folder.
///
/// The process moves to a session of its own, so do not start it as a process group leader: that
/// works, but makes commands slower to start where there is a terminal. Exit the process once this
/// returns, because dropping a runtime waits for a read of an input that is not a pipe.
pub async fn serve_stdio(root: PathBuf) -> io::Result<()> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut hangup = signal(SignalKind::hangup())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let signalled = async {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = hangup.recv() => {}
            _ = interrupt.recv() => {}
        }
    };
    let session = rustix::process::setsid().ok();
    let setup = Setup::from_environment()?;
    setup.populate_home();
    let (read, write) = rmcp::transport::io::stdio_pipes();
    run(root, session, setup, read, write, signalled).await
}

/// Serves on any pair of streams until `read` ends, then kills whatever the commands left running
/// and removes the scratch folder. Dropping the future cleans up too.
///
/// Relative paths resolve against `root`, unless a call names another root.
pub async fn serve(
    root: PathBuf,
    read: impl AsyncRead + Send + Unpin + 'static,
    write: impl AsyncWrite + Send + Unpin + 'static,
) -> io::Result<()> {
    run(root, None, Setup::default(), read, write, std::future::pending()).await
}

async fn run(
    root: PathBuf,
    own_session: Option<Pid>,
    setup: Setup,
    read: impl AsyncRead + Send + Unpin + 'static,
    write: impl AsyncWrite + Send + Unpin + 'static,
    signalled: impl Future<Output = ()>,
) -> io::Result<()> {
    let workbench = Arc::new(Workbench::new(std::path::absolute(root)?, own_session, setup));
    let stop = CancellationToken::new();
    let cleanup = Cleanup { workbench: workbench.clone(), stop: stop.clone() };
    let transport = (WatchedInput { read, ended: stop.clone() }, write);
    let serving = async {
        match Server(workbench.clone()).serve_with_ct(transport, stop.child_token()).await {
            Ok(service) => service.waiting().await.map(drop).map_err(io::Error::other),
            Err(ServerInitializeError::ConnectionClosed(_) | ServerInitializeError::Cancelled) => {
                Ok(())
            }
            Err(error) => Err(io::Error::other(error)),
        }
    };
    let result = tokio::select! {
        result = serving => result,
        () = stop.cancelled() => Ok(()),
        () = signalled => Ok(()),
    };
    drop(cleanup);
    // Exiting in the middle of a save or a merge would leave half a file, or a temporary one.
    workbench.write_queue.finished().await;
    result
}

struct Cleanup {
    workbench: Arc<Workbench>,
    stop: CancellationToken,
}

impl Drop for Cleanup {
    fn drop(&mut self) {
        self.stop.cancel();
        self.workbench.shell.close();
        self.workbench.scratch.close();
    }
}

/// Reports the end of the input as it happens; rmcp first gives running calls seconds to finish.
struct WatchedInput<R> {
    read: R,
    ended: CancellationToken,
}

impl<R: AsyncRead + Unpin> AsyncRead for WatchedInput<R> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let room = buffer.remaining();
        let result = ready!(Pin::new(&mut self.read).poll_read(context, buffer));
        if result.is_err() || (room > 0 && buffer.remaining() == room) {
            self.ended.cancel();
        }
        Poll::Ready(result)
    }
}
