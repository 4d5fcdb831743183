//! What a proxy did not forward, for the result of the command that asked. Many programs hide the
//! proxy's own answer.

use std::collections::VecDeque;
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::guard::{Refusal, may_be_granted};
use crate::{AuditEntry, Policy};

const MAX_KEPT: usize = 256;
const MAX_FOR_A_CALLER: usize = 5;

/// The requests to one host that were not forwarded.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Refused {
    /// As `host:port`.
    pub host: String,
    /// Why, and what would help.
    pub reason: String,
    /// Whether [`Policy::granted_hosts`] would open it, and a person may be asked for that.
    pub may_be_granted: bool,
}

impl Refused {
    /// From an entry of agent-vault's log, unless the request was forwarded.
    pub fn by_agent_vault(entry: &AuditEntry, policy: &Policy) -> Option<Self> {
        let (host, code) = (entry.host.clone(), entry.refusal.as_deref()?);
        let reason = match code {
            "no_match" => Refusal::Unmatched { entry: host.clone() }.to_string(),
            // It gives this one code for all three causes.
            "upstream_error" => format!(
                "{host} is a private address, is down or has a bad certificate. If it is private \
                 and you need it, ask the user to add its address to AGENT_VAULT_NETWORK_ALLOWLIST"
            ),
            code => format!("agent-vault refused a request to {host}: {code}"),
        };
        let may_be_granted = code == "no_match"
            && crate::agent_vault::takes_host(&host)
            && may_be_granted(&host, policy.closed_port);
        Some(Self { host, reason, may_be_granted })
    }
}

/// The embedded proxy's latest refusals, each with the caller that its login named.
#[derive(Default)]
pub(crate) struct RefusalLog(Mutex<VecDeque<(String, Refused)>>);

impl RefusalLog {
    pub fn record(&self, caller: &str, refused: Refused) {
        let mut kept = self.lock();
        let own = Vec::from_iter(kept.iter().filter(|(by, _)| by == caller));
        if own.len() < MAX_FOR_A_CALLER && own.iter().all(|(_, it)| it.host != refused.host) {
            kept.truncate(MAX_KEPT - 1);
            kept.push_front((caller.to_owned(), refused));
        }
    }

    /// Oldest first.
    pub fn take(&self, caller: &str) -> Vec<Refused> {
        let mut kept = self.lock();
        let (own, others): (VecDeque<_>, _) = kept.drain(..).partition(|(by, _)| by == caller);
        *kept = others;
        own.into_iter().rev().map(|(_, refused)| refused).collect()
    }

    fn lock(&self) -> MutexGuard<'_, VecDeque<(String, Refused)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
