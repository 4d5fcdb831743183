//! Stores records and events together, and lets events out in order.

use std::sync::Arc;

use crate::{Event, EventKind, Record, Store};

/// Streamed text goes out at once and is stored this many events later at the latest. Those
/// that wait then fit in room for 128, where one more would double it.
const MAX_UNSTORED_EVENTS: usize = 120;

pub(super) struct Journal {
    store: Arc<dyn Store>,
    on_event: Box<dyn Fn(Event) + Send + Sync>,
    next_event_id: u64,
    records: Vec<Record>,
    events: Vec<Event>,
    /// How many of `events` are out already.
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

    /// Ends one step of the coordinator. If it made records, its events wait for them. A team at
    /// rest may be stopped at any moment, so it leaves nothing unstored.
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

    /// Gives up what could not be stored, and tells the listeners why.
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
