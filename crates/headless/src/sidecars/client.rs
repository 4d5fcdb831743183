//! Planck's side of a connection: what it tells a server of itself, and how it meets the server's
//! notifications and requests.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use futures::future::{join_all, select_all};
use planck_config::lock;
use rmcp::model::{
    ClientCapabilities, ClientConfig, CustomRequest, CustomResult, ElicitRequestParams,
    ElicitResult, ErrorCode, Implementation, ProgressNotificationParam, ProgressToken,
    ProtocolVersion, RequestId, ResourceUpdatedNotificationParam,
};
use rmcp::service::{InboundStreamOrigin, NotificationContext, RequestContext};
use rmcp::{ClientHandler, ErrorData, RoleClient};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::sync::{broadcast, watch};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::deadline::Deadline;
use super::elicitation::{Asker, Audience, declined};
use super::roots::Roots;
use crate::text::truncate;

pub(super) const WIDGET_MEDIA_TYPE: &str = "text/html;profile=mcp-app";
pub(super) const ELICIT: &str = "elicitation/create";
const QUEUED_CHANGES: usize = 64;
const MAX_PROGRESS_CHARS: usize = 200;
/// Each report is an event in the store.
const PAUSE_BETWEEN_REPORTS: Duration = Duration::from_secs(1);
/// How long a question waits for the calls that it is not from to end.
const ATTRIBUTION_WAIT: Duration = Duration::from_secs(10);
const UNATTRIBUTED: &str = "[The server asked the user something without saying for which of \
    several calls, so it was declined. If this call failed because of that, make it again, alone.]";

/// One thing that is wanted of a server. It may take several requests.
pub(super) struct Job {
    pub deadline: Deadline,
    /// Only an agent's call has one. Any other job declines questions, and ignores progress.
    pub asker: Option<Asker>,
    progress: watch::Sender<String>,
}

impl Job {
    pub fn new(limit: Duration, asker: Option<Asker>) -> Arc<Self> {
        Arc::new(Self { deadline: Deadline::new(limit), asker, progress: watch::Sender::default() })
    }

    /// The result for an `elicitation/create` with these `params`.
    pub async fn elicit(&self, params: &Value) -> Value {
        let Some(asker) = &self.asker else { return declined() };
        let _thinking = self.deadline.pause();
        asker.answer(params).await
    }

    async fn audience(&self) -> Option<Audience> {
        Some(self.asker.as_ref()?.audience().await)
    }

    /// Passes the latest progress on to people, for as long as it is polled.
    pub async fn show_progress(&self) -> ! {
        let mut reports = self.progress.subscribe();
        while let Some(asker) = &self.asker
            && reports.changed().await.is_ok()
        {
            let text = asker.secrets.mask(&reports.borrow_and_update());
            let text = truncate(&text.replace(char::is_control, " "), MAX_PROGRESS_CHARS);
            asker.context.report_progress(&text).await;
            tokio::time::sleep(PAUSE_BETWEEN_REPORTS).await;
        }
        std::future::pending().await
    }
}

/// A request that the server has not answered yet.
pub(super) struct OpenRequest {
    job: Arc<Job>,
    /// Set once it has been sent.
    pub ids: OnceLock<(RequestId, ProgressToken)>,
    pub answered: CancellationToken,
    /// It has been answered, or given up.
    ended: CancellationToken,
    is_asking: AtomicBool,
}

pub(super) struct Client {
    pub roots: Roots,
    /// How often the server has said that its tools, prompts or resources have changed.
    pub changes_announced: AtomicU64,
    /// How many of those the lists that were last fetched cover.
    pub changes_fetched: AtomicU64,
    /// A result has linked to a resource. Such a resource need not be in any list.
    pub has_links: AtomicBool,
    pub updated_resources: broadcast::Sender<String>,
    /// The oldest first.
    open: Mutex<Vec<Arc<OpenRequest>>>,
}

impl Client {
    pub fn new(roots: Roots) -> Arc<Self> {
        Arc::new(Self {
            roots,
            changes_announced: AtomicU64::new(0),
            changes_fetched: AtomicU64::new(0),
            has_links: AtomicBool::new(false),
            updated_resources: broadcast::Sender::new(QUEUED_CHANGES),
            open: Mutex::default(),
        })
    }

    pub fn note_change(&self) {
        self.changes_announced.fetch_add(1, Ordering::SeqCst);
    }

    pub fn begin(&self, job: &Arc<Job>) -> Arc<OpenRequest> {
        let (ids, answered, ended, is_asking) = Default::default();
        let request = Arc::new(OpenRequest { job: job.clone(), ids, answered, ended, is_asking });
        lock(&self.open).push(request.clone());
        request
    }

    pub fn end(&self, request: &Arc<OpenRequest>) {
        request.ended.cancel();
        lock(&self.open).retain(|open| !Arc::ptr_eq(open, request));
    }

    /// Before 2026-07-28, a server asks with a request of its own. Only HTTP says which call that
    /// belongs to. Otherwise it may be any open call of one audience, so none of their deadlines
    /// runs, and the question goes with the newest. If that call ends first, it was not the one.
    async fn elicit(&self, params: &Value, context: RequestContext<RoleClient>) -> Value {
        let mut candidates = lock(&self.open).clone();
        if let Some(InboundStreamOrigin::OutboundRequest(origin)) = context.extensions.get() {
            candidates.retain(|open| open.ids.get().is_none_or(|(id, _)| id == origin));
        }
        let narrowed = timeout(ATTRIBUTION_WAIT, of_one_audience(&candidates)).await;
        let Ok(mut candidates) = narrowed else {
            for asker in candidates.iter().filter_map(|open| open.job.asker.as_ref()) {
                lock(&asker.notes).push(UNATTRIBUTED.to_owned());
            }
            return declined();
        };
        candidates.retain(|open| open.job.asker.is_some());
        let _paused = Vec::from_iter(candidates.iter().map(|open| open.job.deadline.pause()));
        let mut in_order = Vec::from_iter(candidates.iter().rev());
        in_order.sort_by_cached_key(|open| open.is_asking.load(Ordering::SeqCst));
        for open in in_order {
            open.is_asking.store(true, Ordering::SeqCst);
            let answer = tokio::select! {
                biased;
                () = context.ct.cancelled() => Some(json!({"action": "cancel"})),
                () = open.ended.cancelled() => None,
                answer = open.job.elicit(params) => Some(answer),
            };
            open.is_asking.store(false, Ordering::SeqCst);
            if let Some(answer) = answer {
                return answer;
            }
        }
        declined()
    }
}

/// Waits until all the `candidates` that a question can still be from have one audience, and gives
/// those. The call that asks gets no answer meanwhile, so one that does is ruled out.
async fn of_one_audience(candidates: &[Arc<OpenRequest>]) -> Vec<Arc<OpenRequest>> {
    let audiences = join_all(candidates.iter().map(|open| open.job.audience())).await;
    let mut left = Vec::from_iter(candidates.iter().cloned().zip(audiences));
    loop {
        left.retain(|(open, _)| !open.answered.is_cancelled());
        // A call that has a question open waits for that, so another is more likely to ask.
        let is_asking = |open: &OpenRequest| open.is_asking.load(Ordering::SeqCst);
        let mut likely = Vec::from_iter(left.iter().filter(|(open, _)| !is_asking(open)));
        if likely.is_empty() {
            likely.extend(&left);
        }
        let Some((_, first)) = likely.first() else { return Vec::new() };
        if likely.iter().all(|(_, audience)| audience == first) {
            let theirs = left.iter().filter(|(_, audience)| audience == first);
            return theirs.map(|(open, _)| open.clone()).collect();
        }
        let answers = Vec::from_iter(left.iter().map(|(open, _)| open.answered.clone()));
        select_all(answers.into_iter().map(CancellationToken::cancelled_owned).map(Box::pin)).await;
    }
}

impl ClientHandler for Client {
    fn get_info(&self) -> ClientConfig {
        let capabilities = json!({
            "elicitation": {"form": {}, "url": {}},
            "roots": self.roots.capability(),
            "extensions": {"io.modelcontextprotocol/ui": {"mimeTypes": [WIDGET_MEDIA_TYPE]}},
        });
        let capabilities: ClientCapabilities = typed(capabilities).unwrap_or_default();
        ClientConfig::new(capabilities, Implementation::new("planck", env!("CARGO_PKG_VERSION")))
            .with_protocol_version(ProtocolVersion::V_2025_11_25)
    }

    #[allow(deprecated, reason = "MCP is phasing roots out, and servers still ask for them")]
    async fn list_roots(
        &self,
        context: RequestContext<RoleClient>,
    ) -> Result<rmcp::model::ListRootsResult, ErrorData> {
        typed(self.roots.list(&context.peer))
    }

    async fn create_elicitation(
        &self,
        request: ElicitRequestParams,
        context: RequestContext<RoleClient>,
    ) -> Result<ElicitResult, ErrorData> {
        typed(self.elicit(&json!(request), context).await)
    }

    /// A form that is not quite to the specification arrives here.
    async fn on_custom_request(
        &self,
        request: CustomRequest,
        context: RequestContext<RoleClient>,
    ) -> Result<CustomResult, ErrorData> {
        if request.method != ELICIT {
            return Err(ErrorData::new(ErrorCode::METHOD_NOT_FOUND, request.method, None));
        }
        Ok(CustomResult(self.elicit(&request.params.unwrap_or_default(), context).await))
    }

    async fn on_progress(
        &self,
        report: ProgressNotificationParam,
        _: NotificationContext<RoleClient>,
    ) {
        let is_its = |open: &&Arc<OpenRequest>| {
            open.job.asker.is_some()
                && open.ids.get().is_some_and(|(_, token)| *token == report.progress_token)
        };
        let Some(open) = lock(&self.open).iter().find(is_its).cloned() else { return };
        let amount = match report.total.filter(|total| *total > 0.0) {
            Some(total) => format!("{:.0}%", 100.0 * report.progress / total),
            None => report.progress.to_string(),
        };
        open.job.deadline.extend();
        open.job.progress.send_replace(match report.message {
            Some(message) => format!("{message} ({amount})"),
            None => amount,
        });
    }

    async fn on_tool_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.note_change();
    }

    async fn on_prompt_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.note_change();
    }

    async fn on_resource_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.note_change();
    }

    async fn on_resource_updated(
        &self,
        updated: ResourceUpdatedNotificationParam,
        _: NotificationContext<RoleClient>,
    ) {
        let _ = self.updated_resources.send(updated.uri);
    }
}

fn typed<T: DeserializeOwned>(json: Value) -> Result<T, ErrorData> {
    serde_json::from_value(json).map_err(|error| ErrorData::internal_error(error.to_string(), None))
}
