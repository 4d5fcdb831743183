//! A run of events with consecutive ids, as JSON lines. A line that is only a string repeats the
//! delta before it with that text: otherwise each streamed token would take some twenty times its
//! own size.

use std::mem::discriminant;

use planck_agent::{Event, EventKind};
use serde::de::Error;

pub(super) fn pack(events: &[Event]) -> serde_json::Result<String> {
    let mut lines = Vec::with_capacity(events.len());
    let previous = [None].into_iter().chain(events.iter().map(Some));
    for (event, previous) in events.iter().zip(previous) {
        let repeats = previous.is_some_and(|previous| {
            previous.agent_id == event.agent_id
                && discriminant(&previous.kind) == discriminant(&event.kind)
        });
        lines.push(match &event.kind {
            EventKind::TextDelta { text, .. } | EventKind::ThinkingDelta { text, .. }
                if repeats =>
            {
                serde_json::to_string(text)?
            }
            _ => serde_json::to_string(event)?,
        });
    }
    Ok(lines.join("\n"))
}

pub(super) fn unpack(packed: &str, last_id: u64) -> serde_json::Result<Vec<Event>> {
    let mut events: Vec<Event> = Vec::new();
    for line in packed.lines() {
        if !line.starts_with('"') {
            events.push(serde_json::from_str(line)?);
            continue;
        }
        let mut event =
            events.last().cloned().ok_or_else(|| Error::custom("a delta follows nothing"))?;
        if let EventKind::TextDelta { text, .. } | EventKind::ThinkingDelta { text, .. } =
            &mut event.kind
        {
            *text = serde_json::from_str(line)?;
        }
        events.push(event);
    }
    events.iter_mut().rev().zip((0..=last_id).rev()).for_each(|(event, id)| event.id = id);
    Ok(events)
}
