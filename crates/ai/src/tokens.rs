//! Counts the tokens of a request before it is sent.

use serde_json::{Value, json};

use crate::{
    Block, Content, Error, ErrorKind, Image, Message, Model, Protocol, Request, http, protocol,
};

/// Providers scale images down to about this cost.
const IMAGE_TOKENS: u64 = 1_600;
const MESSAGE_TOKENS: u64 = 4;

/// The size of a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TokenCount {
    /// Its input tokens.
    pub tokens: u64,
    /// Whether the provider counted them; if not, they are estimated.
    pub exact: bool,
}

impl Model {
    /// Has the provider count `request`. Chat completions cannot, and get an estimate.
    pub async fn count_tokens(&self, request: &Request<'_>) -> Result<TokenCount, Error> {
        let provider = self.provider();
        let body = |kept: &[&str]| {
            let mut body: Value =
                serde_json::from_slice(&protocol::encode(self, request)).unwrap_or_default();
            if let Some(fields) = body.as_object_mut() {
                fields.retain(|name, _| kept.contains(&name.as_str()));
            }
            body
        };
        if provider.cloud().is_some() {
            return Ok(TokenCount { tokens: request.estimate_tokens(), exact: false });
        }
        let (path, body) = match provider.protocol() {
            Protocol::Chat => {
                return Ok(TokenCount { tokens: request.estimate_tokens(), exact: false });
            }
            Protocol::Anthropic => (
                "messages/count_tokens".to_owned(),
                body(&["model", "system", "tools", "thinking", "messages"]),
            ),
            Protocol::Responses => (
                "responses/input_tokens".to_owned(),
                body(&["model", "instructions", "tools", "input"]),
            ),
            Protocol::Gemini => {
                let resource = protocol::gemini::resource(self);
                let mut inner = body(&["systemInstruction", "tools", "contents"]);
                inner["model"] = resource.as_str().into();
                (format!("{resource}:countTokens"), json!({"generateContentRequest": inner}))
            }
        };
        let answer =
            http::json(provider, provider.url(&path), Some(body.to_string().into())).await?;
        let tokens = answer["input_tokens"].as_u64().or(answer["totalTokens"].as_u64());
        let missing =
            || provider.finish_error(Error::new(ErrorKind::Rejected, "the answer has no count"));
        Ok(TokenCount { tokens: tokens.ok_or_else(missing)?, exact: true })
    }
}

impl Request<'_> {
    /// A guess at its input tokens that needs no server.
    pub fn estimate_tokens(&self) -> u64 {
        let tools = self.tools.iter().map(|tool| {
            text(&tool.name) + text(&tool.description) + text(&tool.parameters.to_string())
        });
        let messages = self.messages.iter().map(Message::estimate_tokens);
        text(self.system) + tools.chain(messages).sum::<u64>()
    }
}

impl Message {
    /// A guess at the tokens that it adds to a request. Reasoning is left out, as many servers
    /// leave it out of the prompt.
    pub fn estimate_tokens(&self) -> u64 {
        let given = self.content().iter().map(|part| match part {
            Content::Text(words) => text(words),
            Content::Image(_) => IMAGE_TOKENS,
        });
        let blocks = if let Self::Assistant(reply) = self { &reply.blocks[..] } else { &[] };
        let said = blocks.iter().map(|block| match block {
            Block::Text { text: words, .. } => text(words),
            Block::Thinking { .. } => 0,
            Block::ToolCall { call, .. } => text(&call.name) + text(&call.arguments.to_string()),
        });
        MESSAGE_TOKENS + given.chain(said).sum::<u64>()
    }
}

/// A guess at the input tokens of `body`, which holds `images`. Unlike
/// [`Request::estimate_tokens`] it reads no text, so it is cheap enough for every request.
pub(crate) fn of_body<'a>(body: &[u8], images: impl Iterator<Item = &'a Image>) -> u64 {
    let (count, bytes) =
        images.fold((0, 0), |(count, bytes), it| (count + 1, bytes + it.base64.len()));
    (body.len().saturating_sub(bytes) as u64).div_ceil(4) + count * IMAGE_TOKENS
}

/// Four bytes a token holds roughly for English and code, and for CJK at three bytes a character.
pub(crate) fn text(text: &str) -> u64 {
    (text.len() as u64).div_ceil(4)
}
