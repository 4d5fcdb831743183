//! Answers MCP requests.

use std::collections::HashMap;
use std::io;
use std::panic::AssertUnwindSafe;
use std::sync::{Arc, Mutex, PoisonError};

use futures::FutureExt;
use planck_protocol::keys;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, Implementation, ListResourcesResult, ListToolsResult,
    PaginatedRequestParams, ReadResourceRequestParams, ReadResourceResponse, ReadResourceResult,
    Resource, ResourceContents, ResourceUpdatedNotificationParam, ServerCapabilities, ServerConfig,
    SubscribeRequestParams, UnsubscribeRequestParams,
};
use rmcp::service::{RequestContext, ServerInitializeError};
use rmcp::transport::async_rw::AsyncRwTransport;
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_util::task::AbortOnDropHandle;

use crate::widget::MEDIA_TYPE;
use crate::{Call, Output, Tool, Widget};

/// Large enough for an action that uploads a file, such as an import.
pub(crate) const MAX_REQUEST_BYTES: usize = 128 << 20;

/// Tools, hooks and widgets, ready to be served.
#[must_use]
pub struct Sidecar {
    name: String,
    tools: Vec<Tool>,
    widgets: Vec<Widget>,
    /// Other URIs under which a widget's changes are announced.
    topics: Vec<(String, Widget)>,
}

impl Sidecar {
    /// A sidecar with no tools yet.
    pub fn new(name: &str) -> Self {
        Self { name: name.to_owned(), tools: Vec::new(), widgets: Vec::new(), topics: Vec::new() }
    }

    /// Adds a tool, an action or a hook.
    pub fn tool(mut self, tool: Tool) -> Self {
        self.tools.push(tool);
        self
    }

    /// Lets a client that shows no widget subscribe to `uri`, to hear when the data behind `widget`
    /// changes. Only for the bundled sidecar.
    #[doc(hidden)]
    pub fn topic(mut self, uri: &str, widget: &Widget) -> Self {
        self.topics.push((uri.to_owned(), widget.clone()));
        self
    }

    /// Adds a widget, which results can then [offer](Output::with_widget).
    pub fn widget(mut self, widget: Widget) -> Self {
        self.widgets.push(widget);
        self
    }

    /// Serves on standard input and output until the input closes. Log to standard error.
    pub async fn serve_stdio(self) -> io::Result<()> {
        let (read, write) = rmcp::transport::io::stdio_pipes();
        self.serve(read, write).await
    }

    /// Serves one client on any pair of streams, until `read` ends.
    pub async fn serve(
        self,
        read: impl AsyncRead + Send + Unpin + 'static,
        write: impl AsyncWrite + Send + Unpin + 'static,
    ) -> io::Result<()> {
        Arc::new(self).serve_shared(read, write).await
    }

    /// As [`serve`](Self::serve), for one of several clients.
    pub async fn serve_shared(
        self: Arc<Self>,
        read: impl AsyncRead + Send + Unpin + 'static,
        write: impl AsyncWrite + Send + Unpin + 'static,
    ) -> io::Result<()> {
        let transport = AsyncRwTransport::new_server(read, write);
        match Connection::to(self).serve(transport.with_max_line_length(MAX_REQUEST_BYTES)).await {
            Ok(service) => service.waiting().await.map(drop).map_err(io::Error::other),
            Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
            Err(error) => Err(io::Error::other(error)),
        }
    }
}

/// One client's view of a sidecar.
pub(crate) struct Connection {
    sidecar: Arc<Sidecar>,
    /// By URI, the tasks that tell this client of changes.
    subscriptions: Mutex<HashMap<String, AbortOnDropHandle<()>>>,
}

impl Connection {
    pub fn to(sidecar: Arc<Sidecar>) -> Self {
        Self { sidecar, subscriptions: Mutex::default() }
    }

    fn widget(&self, uri: &str) -> Result<&Widget, ErrorData> {
        let found = self.sidecar.widgets.iter().find(|widget| widget.uri() == uri);
        found.ok_or_else(|| ErrorData::resource_not_found(format!("there is no `{uri}`"), None))
    }
}

impl ServerHandler for Connection {
    fn get_info(&self) -> ServerConfig {
        let offers = ServerCapabilities::builder().enable_tools().enable_resources();
        ServerConfig::new(offers.enable_resources_subscribe().build())
            .with_server_info(Implementation::new(&self.sidecar.name, env!("CARGO_PKG_VERSION")))
    }

    async fn list_tools(
        &self,
        _page: Option<PaginatedRequestParams>,
        _context: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let listings = self.sidecar.tools.iter().map(|tool| tool.listing.clone());
        Ok(ListToolsResult::with_all_items(listings.collect()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let tool = self.sidecar.tools.iter().find(|tool| tool.listing.name == request.name);
        let output = match (tool, Call::from_meta(context.meta.get(keys::CALL))) {
            (None, _) => Output::error(format!("There is no tool `{}`.", request.name)),
            (_, Err(problem)) => Output::error(problem),
            (Some(tool), Ok(call)) => {
                let running = tool.call(request.arguments.unwrap_or_default(), call);
                let finished = context.ct.run_until_cancelled(running).await;
                finished.unwrap_or_else(|| Output::error("Interrupted. It may have had effects."))
            }
        };
        Ok(output.into_result().into())
    }

    async fn list_resources(
        &self,
        _page: Option<PaginatedRequestParams>,
        _context: RequestContext<RoleServer>,
    ) -> Result<ListResourcesResult, ErrorData> {
        let widgets = self.sidecar.widgets.iter();
        let listings =
            widgets.map(|w| Resource::new(w.uri(), w.title()).with_mime_type(MEDIA_TYPE));
        Ok(ListResourcesResult::with_all_items(listings.collect()))
    }

    async fn read_resource(
        &self,
        request: ReadResourceRequestParams,
        _context: RequestContext<RoleServer>,
    ) -> Result<ReadResourceResponse, ErrorData> {
        let page = AssertUnwindSafe(self.widget(&request.uri)?.page()).catch_unwind().await;
        let page = page.map_err(|_| ErrorData::internal_error("the widget crashed", None))?;
        let contents = ResourceContents::text(page, request.uri).with_mime_type(MEDIA_TYPE);
        Ok(ReadResourceResult::new(vec![contents]).into())
    }

    async fn subscribe(
        &self,
        SubscribeRequestParams { uri, .. }: SubscribeRequestParams,
        RequestContext { peer, .. }: RequestContext<RoleServer>,
    ) -> Result<(), ErrorData> {
        let topic = self.sidecar.topics.iter().find(|(topic, _)| *topic == uri);
        let mut changes = topic.map_or_else(|| self.widget(&uri), |(_, it)| Ok(it))?.changes();
        let notice = ResourceUpdatedNotificationParam::new(&uri);
        let notifier = tokio::spawn(async move {
            while changes.changed().await.is_ok()
                && peer.notify_resource_updated(notice.clone()).await.is_ok()
            {}
        });
        let mut subscriptions = self.subscriptions.lock().unwrap_or_else(PoisonError::into_inner);
        // Keeps an existing task, which may have seen a change that it has not sent yet.
        subscriptions.entry(uri).or_insert(AbortOnDropHandle::new(notifier));
        Ok(())
    }

    async fn unsubscribe(
        &self,
        request: UnsubscribeRequestParams,
        _context: RequestContext<RoleServer>,
    ) -> Result<(), ErrorData> {
        self.subscriptions.lock().unwrap_or_else(PoisonError::into_inner).remove(&request.uri);
        Ok(())
    }
}
