//! Makes Tokio's paused clock usable with a model server on a real socket.
//!
//! A paused clock jumps to the next timer whenever the runtime is idle, which it also is while it
//! waits for a socket. Every request would time out at once. Tokio does not jump while a blocking
//! task runs, so each request starts such a task to hold the clock.

use std::collections::VecDeque;
use std::sync::{Mutex, mpsc};
use std::time::Duration;

use futures::future::BoxFuture;
use planck_ai::Gateway;
use reqwest::{Client, ClientBuilder, Response};
use tokio::time::Instant;

/// After this much real time a hold ends by itself, so that a stuck test fails and does not hang.
const LONGEST_HOLD: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Clock {
    /// Dropping a sender ends its blocking task.
    holds: Mutex<VecDeque<mpsc::Sender<()>>>,
    request_times: Mutex<Vec<Instant>>,
}

impl Clock {
    /// Ends the hold of the oldest request that still has one.
    pub fn release_one(&self) {
        self.holds.lock().unwrap().pop_front();
    }

    /// Lets time pass until the next request.
    pub fn release_all(&self) {
        self.holds.lock().unwrap().clear();
    }

    /// The paused clock's time from each request to the next.
    pub fn gaps(&self) -> Vec<Duration> {
        self.request_times.lock().unwrap().windows(2).map(|pair| pair[1] - pair[0]).collect()
    }
}

/// A gateway is asked for a client just before each request.
impl Gateway for Clock {
    fn client(&self, builder: fn() -> ClientBuilder) -> BoxFuture<'_, Result<Client, String>> {
        let (hold, released) = mpsc::channel();
        tokio::task::spawn_blocking(move || released.recv_timeout(LONGEST_HOLD));
        self.holds.lock().unwrap().push_back(hold);
        self.request_times.lock().unwrap().push(Instant::now());
        let client = builder().no_proxy().tls_certs_only([]).build().unwrap();
        Box::pin(async { Ok(client) })
    }

    fn may_be_at_fault(&self, _: Option<&Response>) -> bool {
        false
    }
}
