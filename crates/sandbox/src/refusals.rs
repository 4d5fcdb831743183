//! Tells a command's agent what the proxy refused, and remembers what the person decides of it.

use std::collections::{BTreeSet, HashMap};
use std::time::{Duration, Instant, SystemTime};

use planck_agent::Caller;
use planck_config::lock;
use planck_vault::{AuditEntry, Refused};

use crate::Vault;
use crate::sandbox::Sandbox;

/// agent-vault writes its log four times a second, and limits how often it may be read.
const LOG_DELAY: Duration = Duration::from_millis(300);
const PAUSE_BETWEEN_READS: Duration = Duration::from_secs(1);
const LOG_TIMEOUT: Duration = Duration::from_secs(2);
const LOG_ENTRIES: usize = 200;
const MAX_NOTES: usize = 5;

pub(crate) struct Refusals {
    /// The hosts that a person has allowed, each as `host:port`.
    pub granted: BTreeSet<String>,
    /// Each is a session and a host, which that session does not ask for again.
    denied: BTreeSet<(String, String)>,
    /// The hosts to ask for, by the session and id of the agent whose command has just ended.
    to_offer: HashMap<(String, String), Vec<String>>,
    /// Of agent-vault's log: what is older than this, in seconds, is not of this process.
    started: i64,
    newest_seen: Option<AuditEntry>,
    last_read: Option<Instant>,
}

impl Default for Refusals {
    fn default() -> Self {
        let started = SystemTime::UNIX_EPOCH.elapsed().map_or(0, |time| time.as_secs() as i64);
        let (granted, denied, to_offer) = Default::default();
        Self { granted, denied, to_offer, started, newest_seen: None, last_read: None }
    }
}

/// A command that has ended.
pub(crate) struct Ended<'a> {
    /// The id of its call.
    pub id: &'a str,
    pub output: &'a str,
    pub has_failed: bool,
    /// The agent that waits for it, if one does.
    pub caller: Option<&'a Caller>,
}

impl Sandbox {
    /// Notes on what the proxy or the sandbox refused a command.
    pub(crate) async fn explain(&self, command: Ended<'_>) -> Vec<String> {
        let mut notes = self.vault.explain(&command).await;
        let advice = self.advice(command.output, command.has_failed, !notes.is_empty());
        notes.extend(advice.map(str::to_owned));
        notes
    }
}

impl Vault {
    /// Notes on what the proxy refused a command.
    pub(crate) async fn explain(&self, command: &Ended<'_>) -> Vec<String> {
        let refused = self.refused(command).await;
        let hosts = refused.iter().filter(|it| it.may_be_granted).map(|it| &it.host);
        // The question is stored, and a command can put a secret in a name.
        let hosts = Vec::from_iter(hosts.filter(|it| self.project.mask(it) == **it).cloned());
        if let Some(caller) = command.caller.filter(|_| !hosts.is_empty()) {
            lock(&self.refusals).to_offer.insert(key(caller), hosts);
        }
        let note = |it: &Refused| format!("[The proxy did not forward a request: {}.]", it.reason);
        refused.iter().map(note).collect()
    }

    /// The hosts that this agent's last command was refused, and that a person may be asked for.
    pub fn take_hosts_to_offer(&self, caller: &Caller) -> Vec<String> {
        let mut refusals = lock(&self.refusals);
        let mut hosts = refusals.to_offer.remove(&key(caller)).unwrap_or_default();
        hosts.retain(|host| {
            !refusals.granted.contains(host)
                && !refusals.denied.contains(&(caller.session.clone(), host.clone()))
        });
        hosts
    }

    /// Opens a `host:port` to all agents, until this process ends. No command is stopped.
    pub async fn grant(&self, host: &str) -> Result<(), String> {
        lock(&self.refusals).granted.insert(host.to_owned());
        self.apply(Duration::ZERO).await.map(drop)
    }

    /// Keeps the caller's session from asking for this host again.
    pub fn deny(&self, caller: &Caller, host: &str) {
        lock(&self.refusals).denied.insert((caller.session.clone(), host.to_owned()));
    }

    pub(crate) fn granted_hosts(&self) -> Vec<String> {
        lock(&self.refusals).granted.iter().cloned().collect()
    }

    async fn refused(&self, command: &Ended<'_>) -> Vec<Refused> {
        if self.project.config().credentials.remote.is_none() {
            return self.embedded.take_refusals(command.id);
        }
        let says = |sign: &&str| command.output.to_lowercase().contains(*sign);
        if command.has_failed || ["403", "502", "forbidden", "bad gateway"].iter().any(says) {
            tokio::time::sleep(LOG_DELAY).await;
        } else if lock(&self.refusals)
            .last_read
            .is_some_and(|at| at.elapsed() < PAUSE_BETWEEN_READS)
        {
            return Vec::new();
        }
        let log = tokio::time::timeout(LOG_TIMEOUT, self.audit(LOG_ENTRIES)).await;
        self.unreported(log.ok().and_then(Result::ok).unwrap_or_default())
    }

    /// agent-vault's log does not tell commands apart, so each refusal goes to the next that ends.
    fn unreported(&self, log: Vec<AuditEntry>) -> Vec<Refused> {
        let policy = self.project.config().credentials.policy(self.api_port);
        let mut state = lock(&self.refusals);
        let is_new = |entry: &&AuditEntry| {
            Some(*entry) != state.newest_seen.as_ref() && entry.time.as_second() >= state.started
        };
        let new = log.iter().take_while(is_new);
        let refused = new.filter_map(|entry| Refused::by_agent_vault(entry, &policy));
        let mut hosts = BTreeSet::new();
        let refused = refused.filter(|it| hosts.insert(it.host.clone())).take(MAX_NOTES).collect();
        state.newest_seen = log.into_iter().next().or(state.newest_seen.take());
        state.last_read = Some(Instant::now());
        refused
    }
}

fn key(caller: &Caller) -> (String, String) {
    (caller.session.clone(), caller.agent_id.clone())
}
