//! The hosted services whose requests differ from the common form of their protocol.

use crate::{Cloud, Provider};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Host {
    Anthropic,
    /// OpenAI in any region, or Azure OpenAI.
    OpenAi,
    Google,
    OpenRouter,
    DeepSeek,
    Groq,
    Mistral,
    Xai,
    /// A gateway, a local server, or a service of which nothing is known.
    Other,
}

const DOMAINS: [(&str, Host); 8] = [
    ("api.anthropic.com", Host::Anthropic),
    ("api.openai.com", Host::OpenAi),
    ("googleapis.com", Host::Google),
    ("openrouter.ai", Host::OpenRouter),
    ("api.deepseek.com", Host::DeepSeek),
    ("api.groq.com", Host::Groq),
    ("mistral.ai", Host::Mistral),
    ("api.x.ai", Host::Xai),
];

impl Host {
    pub fn of(provider: &Provider) -> Self {
        if provider.cloud() == Some(Cloud::Azure) {
            return Self::OpenAi;
        }
        let is_under = |domain: &str| {
            let subdomain = provider.host().strip_suffix(domain);
            subdomain.is_some_and(|name| name.is_empty() || name.ends_with('.'))
        };
        DOMAINS.iter().find(|(domain, _)| is_under(domain)).map_or(Self::Other, |(_, host)| *host)
    }
}
