//! Notices what other processes and Beads' other clients change, for as long as someone looks.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use planck_sidecar_kit::Widget;
use tokio::sync::watch;
use tokio::time::{Instant, sleep};
use tokio_util::task::AbortOnDropHandle;

use super::store::Store;

/// Whoever goes on looking says so more often than this.
const ATTENTION_SPAN: Duration = Duration::from_secs(90);

#[derive(Default)]
pub struct Watch(OnceLock<(watch::Sender<Instant>, AbortOnDropHandle<()>)>);

impl Watch {
    pub fn renew(&self, store: &Arc<dyn Store>, widget: &Widget) {
        let (last_look, _) = self.0.get_or_init(|| {
            let (sender, last_look) = watch::channel(Instant::now());
            let polling = tokio::spawn(poll(store.clone(), widget.clone(), last_look));
            (sender, AbortOnDropHandle::new(polling))
        });
        last_look.send_replace(Instant::now());
    }
}

/// The first look counts as a change, and so do a store's failure and its recovery.
async fn poll(store: Arc<dyn Store>, widget: Widget, mut last_look: watch::Receiver<Instant>) {
    let mut known = None;
    while last_look.wait_for(|look| look.elapsed() < ATTENTION_SPAN).await.is_ok() {
        let started = Instant::now();
        let version = Some(store.version().await.ok());
        if version != known {
            known = version;
            widget.changed();
        }
        // A large board is asked less often.
        sleep(store.poll_interval().max(started.elapsed().min(Duration::from_secs(3)) * 4)).await;
    }
}
