//! Between MCP's calls and results, and an agent's.

use planck_agent::ToolOutput;
use planck_ai::{Content, Image};
use rmcp::model::{
    CallToolRequestParams, CallToolResult, ContentBlock, MetaObject, RequestMetaObject,
    ResourceContents,
};
use serde_json::Value;

/// What every provider takes.
const IMAGE_TYPES: [&str; 4] = ["image/gif", "image/jpeg", "image/png", "image/webp"];
const MAX_IMAGE_BASE64_BYTES: usize = 5_000_000;

/// `about` says who calls.
pub(crate) fn request(name: &str, arguments: Value, about: Option<Value>) -> CallToolRequestParams {
    let mut request = CallToolRequestParams::new(name.to_owned());
    request.arguments = if let Value::Object(fields) = arguments { Some(fields) } else { None };
    let meta = about.map(|about| [("planck/call".to_owned(), about)].into_iter().collect());
    request.meta = meta.map(|fields| RequestMetaObject(MetaObject(fields)));
    request
}

pub(crate) fn meta<'a>(result: &'a CallToolResult, name: &str) -> Option<&'a Value> {
    result.meta.as_ref()?.0.get(name)
}

pub(crate) fn text(result: &CallToolResult) -> String {
    let texts = result.content.iter().filter_map(|block| Some(block.as_text()?.text.as_str()));
    texts.collect::<Vec<_>>().join("\n")
}

/// What a model cannot be shown is named, so that it knows that something was there.
pub(crate) fn output(result: CallToolResult, takes_images: bool) -> ToolOutput {
    let content = result.content.into_iter().map(|block| {
        Content::Text(match block {
            ContentBlock::Text(text) => text.text,
            ContentBlock::Image(image)
                if takes_images
                    && IMAGE_TYPES.contains(&&*image.mime_type)
                    && image.data.len() <= MAX_IMAGE_BASE64_BYTES =>
            {
                return Content::Image(Image::new(image.mime_type, image.data));
            }
            ContentBlock::Image(image) => {
                format!("[An image ({}) that you cannot be shown]", image.mime_type)
            }
            ContentBlock::ResourceLink(link) => format!("[{}: {}]", link.name, link.uri),
            ContentBlock::Resource(embedded) => match embedded.resource {
                ResourceContents::TextResourceContents { uri, text, .. }
                    if !uri.starts_with("ui://") =>
                {
                    format!("[{uri}]\n{text}")
                }
                _ => "[A resource that you cannot be shown]".to_owned(),
            },
            _ => "[Content that you cannot be shown]".to_owned(),
        })
    });
    // Providers refuse a blank result.
    let mut content: Vec<_> = content
        .filter(|part| !matches!(part, Content::Text(text) if text.trim().is_empty()))
        .collect();
    if content.is_empty() {
        let data = result.structured_content.map(|data| data.to_string());
        content.push(Content::Text(data.unwrap_or_else(|| "[The result is empty]".to_owned())));
    }
    ToolOutput::new(content, result.is_error == Some(true))
}
