//! Stores records and events together, and publishes events in order.

use std::sync::Arc;

use crate::{Event, EventKind, Record, Store};

/// Streamed text is published at once, and stored when more than this many events wait. It is a
/// little under 128 so that the buffer does not have to double.
const MAX_UNSTORED_EVENTS: usize = 120;

pub(super) struct Journal {
    store: Arc<dyn Store>,
    on_event: Box<dyn Fn(Event) + Send + Sync>,
    next_event_id: u64,
    records: Vec<Record>,
    events: Vec<Event>,
    /// How many of `events` have been published.
    published: usize,
}

impl Journal {
    pub fn new(
        store: Arc<dyn Store>,
        on_event: Box<dyn Fn(Event) + Send + Sync>,
        next_event_id: u64,
    ) -> Self {
        Self {
            store,
            on_event,
            next_event_id,
            records: Vec::new(),
            events: Vec::new(),
            published: 0,
        }
    }

    pub fn record(&mut self, record: Record) {
        self.records.push(record);
    }

    pub fn emit(&mut self, agent: &str, kind: EventKind) {
        self.events.push(Event { id: self.next_event_id, kind, agent_id: agent.to_owned() });
        self.next_event_id += 1;
    }

    /// Ends one job of the coordinator. If the job made records, they are stored before its events
    /// are published. A team that is `at_rest` may be stopped at any moment, so then everything is
    /// stored.
    pub async fn commit(&mut self, at_rest: bool) -> Result<(), String> {
        let allowed = if at_rest { 0 } else { MAX_UNSTORED_EVENTS };
        let due = !self.records.is_empty() || self.events.len() > allowed;
        if due {
            self.store.append(&self.records, &self.events).await?;
            self.records.clear();
            self.events.drain(..).skip(self.published).for_each(&self.on_event);
            self.published = 0;
        } else {
            self.publish();
        }
        Ok(())
    }

    /// Drops the events that could not be stored, and tells the listeners why.
    pub fn abandon(&mut self, lead: &str, reason: String) {
        self.events.truncate(self.published);
        self.emit(lead, EventKind::Error { reason });
        self.emit(lead, EventKind::Idle {});
        self.publish();
    }

    fn publish(&mut self) {
        self.events[self.published..].iter().cloned().for_each(&self.on_event);
        self.published = self.events.len();
    }
}
