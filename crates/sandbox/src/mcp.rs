//! Converts between MCP's calls and results and an agent's, for the workbench and for sidecars.

use planck_agent::ToolOutput;
use planck_ai::{Content, Image};
use planck_protocol::keys;
use rmcp::model::{
    CallToolRequestParams, CallToolResult, ContentBlock, MetaObject, RequestMetaObject,
    ResourceContents,
};
use serde::Serialize;
use serde_json::{Value, json};

/// What every provider takes.
const IMAGE_TYPES: [&str; 4] = ["image/gif", "image/jpeg", "image/png", "image/webp"];
const MAX_IMAGE_BASE64_BYTES: usize = 5_000_000;

/// `about` describes the caller, and is sent as `planck/call`.
pub fn request(
    name: &str,
    arguments: Value,
    about: Option<impl Serialize>,
) -> CallToolRequestParams {
    let mut request = CallToolRequestParams::new(name.to_owned());
    request.arguments = if let Value::Object(fields) = arguments { Some(fields) } else { None };
    let meta = about.map(|about| [(keys::CALL.to_owned(), json!(about))].into_iter().collect());
    request.meta = meta.map(|fields| RequestMetaObject(MetaObject(fields)));
    request
}

pub fn meta<'a>(result: &'a CallToolResult, name: &str) -> Option<&'a Value> {
    result.meta.as_ref()?.0.get(name)
}

/// Its text, or else its `structuredContent` as JSON.
pub fn text(result: &CallToolResult) -> String {
    match (texts(result).join("\n"), &result.structured_content) {
        (text, Some(data)) if text.trim().is_empty() && !data.is_null() => data.to_string(),
        (text, _) => text,
    }
}

fn texts(result: &CallToolResult) -> Vec<&str> {
    result.content.iter().filter_map(|block| Some(block.as_text()?.text.as_str())).collect()
}

/// Content that a model cannot take is replaced by a note, so that it knows something was there.
pub fn output(result: CallToolResult, takes_images: bool) -> ToolOutput {
    let data = result.structured_content.as_ref().filter(|data| !repeats(data, &texts(&result)));
    let data = data.map(|data| Content::Text(data.to_string()));
    let blocks = result.content.into_iter().map(|block| content(block, takes_images));
    // Providers refuse a blank result.
    let mut content: Vec<_> = blocks
        .filter(|part| !matches!(part, Content::Text(text) if text.trim().is_empty()))
        .chain(data)
        .collect();
    if content.is_empty() {
        content.push(Content::Text("[The result is empty]".to_owned()));
    }
    ToolOutput::new(content, result.is_error == Some(true))
}

/// Whether `texts` already contain all of `data`, as MCP advises servers to send both. Servers wrap a
/// non-object in one field, and the Python SDK sends each item of a list as a separate text.
fn repeats(data: &Value, texts: &[&str]) -> bool {
    let says = |text: &str, value: &Value| {
        value == text || serde_json::from_str::<Value>(text).is_ok_and(|parsed| parsed == *value)
    };
    let is_said = |value: &Value| texts.iter().any(|text| says(text, value));
    let is_listed = |items: &Vec<Value>| {
        !items.is_empty()
            && items.len() == texts.len()
            && texts.iter().zip(items).all(|(text, item)| says(text, item))
    };
    let wrapper = data.as_object().filter(|fields| fields.len() == 1);
    let wrapped = wrapper.and_then(|fields| fields.values().next());
    data.is_null()
        || is_said(data)
        || wrapped.is_some_and(|it| is_said(it) || it.as_array().is_some_and(is_listed))
}

fn content(block: ContentBlock, takes_images: bool) -> Content {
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
        ContentBlock::Audio(audio) => {
            format!("[Audio ({}) that you cannot be given]", audio.mime_type)
        }
        ContentBlock::ResourceLink(link) => {
            let about =
                link.description.as_ref().map(|text| format!(" {text}")).unwrap_or_default();
            format!("[{}: {}]{about}", link.name, link.uri)
        }
        ContentBlock::Resource(embedded) => match embedded.resource {
            ResourceContents::TextResourceContents { uri, text, .. }
                if !uri.starts_with("ui://") =>
            {
                format!("[{uri}]\n{text}")
            }
            ResourceContents::BlobResourceContents { uri, .. } if !uri.starts_with("ui://") => {
                format!("[A binary resource ({uri}) that you cannot be shown]")
            }
            _ => "[A resource that you cannot be shown]".to_owned(),
        },
        _ => "[Content that you cannot be shown]".to_owned(),
    })
}
