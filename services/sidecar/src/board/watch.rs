//! Notices what other processes and Beads' other clients change, for as long as someone watches.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use planck_sidecar_kit::Widget;
use tokio::sync::watch;
use tokio::time::{Instant, sleep};
use tokio_util::task::AbortOnDropHandle;

use super::store::Store;

/// Polling stops when the watch has not been renewed for this long.
const LEASE: Duration = Duration::from_secs(90);

#[derive(Default)]
pub struct Watch(OnceLock<(watch::Sender<Instant>, AbortOnDropHandle<()>)>);

impl Watch {
    pub fn renew(&self, store: &Arc<dyn Store>, widget: &Widget) {
        let (last_renewal, _) = self.0.get_or_init(|| {
            let (sender, last_renewal) = watch::channel(Instant::now());
            let polling = tokio::spawn(poll(store.clone(), widget.clone(), last_renewal));
            (sender, AbortOnDropHandle::new(polling))
        });
        last_renewal.send_replace(Instant::now());
    }
}

/// The first poll counts as a change, and so do a store's failure and its recovery.
async fn poll(store: Arc<dyn Store>, widget: Widget, mut last_renewal: watch::Receiver<Instant>) {
    let mut known = None;
    while last_renewal.wait_for(|renewal| renewal.elapsed() < LEASE).await.is_ok() {
        let started = Instant::now();
        let version = Some(store.version().await.ok());
        if version != known {
            known = version;
            widget.changed();
        }
        // A board that is slow to read is polled less often.
        sleep(store.poll_interval().max(started.elapsed().min(Duration::from_secs(3)) * 4)).await;
    }
}
