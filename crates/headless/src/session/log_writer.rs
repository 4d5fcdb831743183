//! Stores what a running team does, for as long as this process holds the session's lock.

use std::sync::atomic::Ordering;
use std::sync::{Arc, Weak};
use std::time::Duration;

use async_trait::async_trait;
use planck_agent::{Event, Record, Store};
use planck_config::{Error, lock};
use planck_store::{Lock, SignalKind};
use tokio::sync::Mutex;

use super::{Receipt, Slot, relay};

/// How far a listener at another harness lags behind a reply that is streaming.
const STREAM_PAUSE: Duration = Duration::from_millis(100);

pub(super) struct SessionLogWriter {
    slot: Arc<Slot>,
    lock: Weak<Lock>,
    /// The id of the last event that is stored. Held during a write.
    stored: Mutex<u64>,
}

impl SessionLogWriter {
    pub fn new(slot: &Arc<Slot>, lock: &Arc<Lock>, last_event: u64) -> Arc<Self> {
        let (slot, lock) = (slot.clone(), Arc::downgrade(lock));
        Arc::new(Self { slot, lock, stored: Mutex::new(last_event) })
    }

    /// Stores streamed text sooner than the team would, since other harnesses read it from there.
    pub async fn share_stream(self: Arc<Self>) {
        let slot = &self.slot;
        loop {
            slot.feed.has_unstored().await;
            tokio::time::sleep(STREAM_PAUSE).await;
            let mut stored = self.stored.lock().await;
            let (Some(lock), events) = (self.lock.upgrade(), slot.feed.unstored()) else { return };
            if events.is_empty() {
                continue;
            }
            // On failure, the team's next write stores these events, or fails and reports why.
            if slot.sessions.database().append_stream(&lock, slot.key, &events).await.is_err() {
                return;
            }
            self.note_stored(&mut stored, &events);
        }
    }

    async fn write(&self, records: &[Record], events: &[Event]) -> Result<(), Error> {
        let (slot, database) = (&self.slot, self.slot.sessions.database());
        let mut stored = self.stored.lock().await;
        let let_go = || Error::Storage("the session has been let go".to_owned());
        let held = self.lock.upgrade().ok_or_else(let_go)?;
        let events = &events[events.partition_point(|event| event.id <= *stored)..];
        let prompt = records.iter().find_map(Record::prompt_id);
        match prompt.and_then(|prompt| Some((prompt, lock(&slot.relay.request).take()?))) {
            Some((prompt, request)) => {
                let latest = events.last().map_or(*stored, |last| last.id);
                let receipt = Receipt::Started { prompt_id: prompt, event_id: latest };
                let outcome = (request, relay::encode(&Ok(receipt)));
                let step = (slot.key, records, events);
                Box::pin(database.append_settling(&held, step, outcome)).await?;
            }
            None if records.is_empty() && events.is_empty() => {}
            None => database.append(&held, slot.key, records, events).await?,
        }
        self.note_stored(&mut stored, events);
        Ok(())
    }

    fn note_stored(&self, stored: &mut u64, events: &[Event]) {
        if let Some(last) = events.last() {
            *stored = last.id;
            self.slot.feed.mark_stored(last.id);
            self.slot.signal(SignalKind::Events);
        }
    }
}

#[async_trait]
impl Store for SessionLogWriter {
    async fn append(&self, records: &[Record], events: &[Event]) -> Result<(), String> {
        self.write(records, events).await.map_err(|error| {
            let is_full = self.slot.sessions.setup.project.workspace.is_disk_full();
            self.slot.hit_full_disk.fetch_or(is_full, Ordering::SeqCst);
            error.to_string()
        })
    }
}
