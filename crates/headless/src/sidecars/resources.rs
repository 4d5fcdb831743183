//! Answers the tool through which agents list and read one server's resources.

use std::sync::Arc;

use rmcp::model::{
    CallToolResult, ClientRequest, ContentBlock, ReadResourceRequest, ReadResourceRequestParams,
};
use serde_json::{Value, json};

use super::client::Job;
use super::connection::{CallError, Connection};
use super::form::list;
use super::listing::address;
use crate::text::truncate;

const MAX_LISTED: usize = 1_000;
const MAX_DESCRIPTION_CHARS: usize = 300;

impl Connection {
    /// Reads the resource that `arguments` name, or lists them all.
    pub async fn call_resource_tool(
        &self,
        arguments: &Value,
        job: &Arc<Job>,
    ) -> Result<CallToolResult, CallError> {
        let uri = arguments["uri"].as_str().map(str::trim).filter(|uri| !uri.is_empty());
        let Some(uri) = uri else {
            let listing = listing(&self.resources(MAX_LISTED).await?);
            return Ok(CallToolResult::success(vec![ContentBlock::text(listing)]));
        };
        let request = ReadResourceRequest::new(ReadResourceRequestParams::new(uri));
        let read = json!(self.request(ClientRequest::ReadResourceRequest(request), job).await?);
        let blocks = list(&read["contents"]).iter().map(|contents| {
            let (media_type, data) = (&contents["mimeType"], &contents["blob"]);
            match data.is_string() && media_type.as_str().is_some_and(|it| it.starts_with("image/"))
            {
                true => json!({"type": "image", "mimeType": media_type, "data": data}),
                false => json!({"type": "resource", "resource": contents}),
            }
        });
        let result = serde_json::from_value(json!({"content": Value::from_iter(blocks)}));
        result.map_err(|_| CallError::Refused("its answer is no resource".to_owned()))
    }
}

fn listing(resources: &[Value]) -> String {
    let lines = resources.iter().take(MAX_LISTED).map(|resource| {
        let about = ["name", "mimeType", "description"].map(|field| resource[field].as_str());
        let about = Vec::from_iter(about.into_iter().flatten().filter(|text| !text.is_empty()));
        let about = truncate(&about.join("; "), MAX_DESCRIPTION_CHARS).replace('\n', " ");
        format!("{} ({about})", address(resource))
    });
    let end = match resources.len() {
        0 => Some("It lists no resources.".to_owned()),
        count => (count > MAX_LISTED).then(|| format!("[Only the first {MAX_LISTED} are listed]")),
    };
    Vec::from_iter(lines.chain(end)).join("\n")
}
