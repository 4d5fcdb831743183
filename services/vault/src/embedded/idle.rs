//! Ends a connection on which nothing happens.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;

use super::Stream;

/// Activity is checked at this interval, so an idle connection ends after one to two intervals.
const IDLE_TIMEOUT: Duration = Duration::from_secs(15 * 60);

pub async fn serve_until_idle<F: Future>(
    stream: TcpStream,
    serve: impl FnOnce(Box<dyn Stream>) -> F,
) {
    let was_active = Arc::new(AtomicBool::new(true));
    let serving = serve(Box::new(ActivityTracker { stream, was_active: was_active.clone() }));
    let idle = async {
        while was_active.swap(false, Ordering::Relaxed) {
            tokio::time::sleep(IDLE_TIMEOUT).await;
        }
    };
    tokio::select! {
        _ = serving => {}
        () = idle => {}
    }
}

struct ActivityTracker {
    stream: TcpStream,
    was_active: Arc<AtomicBool>,
}

impl ActivityTracker {
    fn track<T>(&mut self, poll: impl FnOnce(Pin<&mut TcpStream>) -> Poll<T>) -> Poll<T> {
        let polled = poll(Pin::new(&mut self.stream));
        self.was_active.fetch_or(polled.is_ready(), Ordering::Relaxed);
        polled
    }
}

type Polled<T> = Poll<io::Result<T>>;

impl AsyncRead for ActivityTracker {
    fn poll_read(self: Pin<&mut Self>, cx: &mut Context<'_>, into: &mut ReadBuf<'_>) -> Polled<()> {
        self.get_mut().track(|stream| stream.poll_read(cx, into))
    }
}

impl AsyncWrite for ActivityTracker {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Polled<usize> {
        self.get_mut().track(|stream| stream.poll_write(cx, bytes))
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Polled<()> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Polled<()> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
