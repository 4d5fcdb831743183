//! One request's line in the audit log.

use std::sync::Arc;

use hyper::{Request, StatusCode};
use jiff::Timestamp;

use super::{Shared, reply};
use crate::audit::AuditLog;
use crate::guard::Refusal;
use crate::policy::Target;
use crate::{AuditEntry, Policy, Scrubber};

const MAX_FIELD_BYTES: usize = 300;
const CLIENT_LEFT: u16 = 499;

/// An audit entry for a request in progress. It is written even when dropped, so that a client
/// cannot hide a request by hanging up.
pub struct PendingAudit {
    log: Option<AuditLog>,
    scrubber: Arc<Scrubber>,
    pub entry: AuditEntry,
}

impl PendingAudit {
    pub fn new<B>(shared: &Shared, policy: &Policy, target: &Target, request: &Request<B>) -> Self {
        let scrubber = policy.scrubber.clone();
        let entry = AuditEntry {
            method: masked_field(&scrubber, request.method().as_str()),
            host: masked_field(&scrubber, &target.to_string()),
            path: masked_field(&scrubber, request.uri().path()),
            status: CLIENT_LEFT,
            ..AuditEntry::default()
        };
        Self { log: shared.audit.clone(), scrubber, entry }
    }

    pub async fn close(mut self, outcome: Result<StatusCode, &Refusal>) {
        self.entry.status = outcome.unwrap_or_else(reply::status).as_u16();
        self.entry.refusal =
            outcome.err().map(|refusal| masked_field(&self.scrubber, &refusal.to_string()));
        if let Some(writing) = self.write() {
            writing.await;
        }
    }

    fn write(&mut self) -> Option<impl Future<Output = ()> + use<>> {
        let entry = AuditEntry { time: Timestamp::now(), ..std::mem::take(&mut self.entry) };
        self.log.take().map(|log| async move { log.record(entry).await })
    }
}

impl Drop for PendingAudit {
    fn drop(&mut self) {
        if let (Some(writing), Ok(runtime)) = (self.write(), tokio::runtime::Handle::try_current())
        {
            runtime.spawn(writing);
        }
    }
}

fn masked_field(scrubber: &Scrubber, text: &str) -> String {
    let text = scrubber.mask(text);
    text[..text.floor_char_boundary(MAX_FIELD_BYTES)].to_owned()
}
