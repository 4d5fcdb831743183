//! Asks a server what it offers, and follows the changes to that.

use std::collections::HashSet;
use std::sync::atomic::Ordering;
use std::time::Duration;

use rmcp::ServiceError;
use rmcp::model::{
    ClientRequest, ListPromptsRequest, ListResourceTemplatesRequest, ListResourcesRequest,
    ListToolsRequest, PaginatedRequestParams, SubscriptionFilter,
};
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use super::catalog::{Catalog, MAX_TOOLS};
use super::connection::{CallError, Connection};
use super::form::list;

const MAX_PAGES: usize = 1_000;
const MAX_PROMPTS: usize = 1_000;
/// Enough to tell whether a server has any besides its widgets.
const RESOURCES_TO_PROBE: usize = 20;
/// A server that is slow to list its prompts or resources still gives its tools.
const EXTRAS_TIMEOUT: Duration = Duration::from_secs(10);
const RELISTEN_PAUSE: Duration = Duration::from_secs(5);

#[derive(Clone, Copy)]
enum List {
    Tools,
    Prompts,
    Resources,
    Templates,
}

impl Connection {
    /// All that the server offers. Of the bundled one, only the tools are of use.
    pub async fn catalog(&self) -> Result<Catalog, CallError> {
        let info = self.peer.peer_info();
        let offers_tools = info.as_ref().is_none_or(|info| info.capabilities.tools.is_some());
        let mut catalog = Catalog::of(match self.list(List::Tools, MAX_TOOLS).await {
            Err(CallError::Refused(_)) if !offers_tools => Vec::new(),
            tools => tools?,
        });
        let Some(info) = info.filter(|_| self.name != planck_config::BUNDLED) else {
            return Ok(catalog);
        };
        catalog.instructions = info.instructions.clone().unwrap_or_default();
        let prompts = async {
            info.capabilities.prompts.as_ref()?;
            timeout(EXTRAS_TIMEOUT, self.list(List::Prompts, MAX_PROMPTS)).await.ok()?.ok()
        };
        let has_resources = async {
            let none_listed = || async {
                let listed = timeout(EXTRAS_TIMEOUT, self.resources(RESOURCES_TO_PROBE)).await;
                listed.is_ok_and(|listed| listed.is_ok_and(|listed| listed.is_empty()))
            };
            info.capabilities.resources.is_some()
                && (self.client.has_links.load(Ordering::SeqCst) || !none_listed().await)
        };
        let (prompts, has_resources) = tokio::join!(prompts, has_resources);
        catalog.add_prompts(prompts.unwrap_or_default());
        if has_resources {
            catalog.add_resource_tool(&self.name);
        }
        Ok(catalog)
    }

    /// Its catalog, if it has announced a change and gives that within `limit`.
    pub async fn changed_catalog(&self, limit: Duration) -> Option<Catalog> {
        let announced = self.client.changes_announced.load(Ordering::SeqCst);
        (announced != self.client.changes_fetched.load(Ordering::SeqCst)).then_some(())?;
        let catalog = timeout(limit, self.catalog()).await.ok()?.ok()?;
        // Only now, since an interrupt may drop this future.
        self.client.changes_fetched.store(announced, Ordering::SeqCst);
        Some(catalog)
    }

    /// Its templates, then its resources, without its widgets. It stops at the page that has more
    /// than `enough` of either.
    pub async fn resources(&self, enough: usize) -> Result<Vec<Value>, CallError> {
        let (templates, resources) =
            tokio::join!(self.list(List::Templates, enough), self.list(List::Resources, enough));
        // Many servers know only one of the two requests.
        let mut all = match (templates, resources) {
            (Err(CallError::Refused(_)), Err(CallError::Refused(_))) => Vec::new(),
            (Err(fault), Err(_)) => return Err(fault),
            (templates, resources) => templates.into_iter().chain(resources).flatten().collect(),
        };
        all.retain(|resource: &Value| !address(resource).starts_with("ui://"));
        Ok(all)
    }

    /// As plain JSON, so that one malformed item does not lose the others.
    async fn list(&self, kind: List, enough: usize) -> Result<Vec<Value>, CallError> {
        let (mut listed, mut cursors, mut cursor) = (Vec::new(), HashSet::new(), None);
        // Some servers give the same cursor for ever.
        while cursors.insert(cursor.clone()) && cursors.len() <= MAX_PAGES && listed.len() <= enough
        {
            let page = PaginatedRequestParams::default().with_cursor(cursor);
            let (field, request): (_, ClientRequest) = match kind {
                List::Tools => ("tools", ListToolsRequest::with_param(page).into()),
                List::Prompts => ("prompts", ListPromptsRequest::with_param(page).into()),
                List::Resources => ("resources", ListResourcesRequest::with_param(page).into()),
                List::Templates => {
                    ("resourceTemplates", ListResourceTemplatesRequest::with_param(page).into())
                }
            };
            let page = json!(self.answer(self.peer.send_request(request)).await?);
            listed.extend(list(&page[field]).iter().cloned());
            cursor = page["nextCursor"].as_str().filter(|next| !next.is_empty()).map(str::to_owned);
        }
        Ok(listed)
    }

    /// Whether it speaks 2026-07-28 or later, and so sends only the notifications asked of it.
    pub fn needs_listening(&self) -> bool {
        self.peer.peer_info().is_some_and(|info| !info.protocol_version.has_initialize())
    }

    /// Passes on the changes to this resource, or else to the server's lists. It returns at once if
    /// the server sends those unasked, or refuses to.
    pub async fn listen(&self, uri: Option<&str>) {
        let filter = match (uri, SubscriptionFilter::builder()) {
            (Some(uri), filter) => filter.resource_subscription(uri),
            (None, all) => all.tools_list_changed().prompts_list_changed().resources_list_changed(),
        };
        let filter = filter.build();
        let changed = || match uri {
            Some(uri) => drop(self.client.updated_resources.send(uri.to_owned())),
            None => self.client.note_change(),
        };
        while self.needs_listening() && !self.is_closed() {
            match self.peer.listen(filter.clone()).await {
                Ok(mut subscription) => {
                    // Something may have changed while nobody listened.
                    changed();
                    while let Ok(Some(_)) = subscription.next().await {
                        changed();
                    }
                }
                Err(ServiceError::McpError(_)) => return,
                Err(_) => {}
            }
            sleep(RELISTEN_PAUSE).await;
        }
    }
}

/// A listed resource's URI, or a template's pattern.
pub(super) fn address(resource: &Value) -> &str {
    resource["uri"].as_str().or(resource["uriTemplate"].as_str()).unwrap_or_default()
}
