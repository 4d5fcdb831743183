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

/// A connection ends after between one and two of these with no byte either way.
const SILENCE: Duration = Duration::from_secs(15 * 60);

pub async fn until_silent<F: Future>(stream: TcpStream, serve: impl FnOnce(Box<dyn Stream>) -> F) {
    let stirred = Arc::new(AtomicBool::new(true));
    let serving = serve(Box::new(Watched { stream, stirred: stirred.clone() }));
    let silence = async {
        while stirred.swap(false, Ordering::Relaxed) {
            tokio::time::sleep(SILENCE).await;
        }
    };
    tokio::select! {
        _ = serving => {}
        () = silence => {}
    }
}

struct Watched {
    stream: TcpStream,
    stirred: Arc<AtomicBool>,
}

impl Watched {
    fn note<T>(&mut self, poll: impl FnOnce(Pin<&mut TcpStream>) -> Poll<T>) -> Poll<T> {
        let polled = poll(Pin::new(&mut self.stream));
        self.stirred.fetch_or(polled.is_ready(), Ordering::Relaxed);
        polled
    }
}

type Polled<T> = Poll<io::Result<T>>;

impl AsyncRead for Watched {
    fn poll_read(self: Pin<&mut Self>, cx: &mut Context<'_>, into: &mut ReadBuf<'_>) -> Polled<()> {
        self.get_mut().note(|stream| stream.poll_read(cx, into))
    }
}

impl AsyncWrite for Watched {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Polled<usize> {
        self.get_mut().note(|stream| stream.poll_write(cx, bytes))
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Polled<()> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Polled<()> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
