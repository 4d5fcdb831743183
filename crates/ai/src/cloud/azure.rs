//! Azure OpenAI's addresses. `/openai/v1` is as OpenAI's own. The older ones carry an `api-version`,
//! and have chat completions and embeddings under `/openai/deployments/NAME`.

use reqwest::Url;

use super::{Cloud, under};
use crate::{Error, ErrorKind, Protocol, Provider};

const HOST_ENDINGS: [&str; 5] = [
    ".openai.azure.com",
    ".openai.azure.us",
    ".openai.azure.cn",
    ".cognitiveservices.azure.com",
    ".services.ai.azure.com",
];

pub(super) fn is_at(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default();
    HOST_ENDINGS.iter().any(|end| host.ends_with(end))
        || url.path().contains("/openai/deployments/")
}

pub(super) fn version(url: &Url) -> Option<String> {
    url.query_pairs().find(|(name, _)| name == "api-version").map(|(_, it)| it.into_owned())
}

/// Takes a resource's endpoint, or the whole address of a route as Azure's portal shows it.
pub(super) fn base_path(url: &Url, protocol: Protocol) -> Result<String, Error> {
    let routes = ["/", "/chat/completions", "/responses", "/embeddings"];
    let path = routes.iter().fold(url.path(), |path, route| path.trim_end_matches(route));
    let root = match (path.split_once("/deployments/"), version(url)) {
        (Some(_), Some(_)) if protocol == Protocol::Chat => return Ok(path.to_owned()),
        (Some(_), None) if protocol == Protocol::Chat => {
            let fix = "the address of an Azure deployment needs its `?api-version=`; or give the \
                       resource's address alone, and the deployment's name as the `model`";
            return Err(Error::new(ErrorKind::Rejected, fix));
        }
        (Some((root, _)), _) => root,
        (None, _) if path.ends_with("/v1") => return Ok(path.to_owned()),
        (None, _) => path,
    };
    let suffix = if version(url).is_some() { "" } else { "/v1" };
    Ok(format!("{}/openai{suffix}", root.trim_end_matches("/openai")))
}

/// The address of `route` for `model`, whose name is that of its deployment.
pub(super) fn model_url(provider: &Provider, model: &str, route: &str) -> Url {
    if provider.cloud() != Some(Cloud::Azure) || !provider.base_url().ends_with("/openai") {
        return provider.url(route);
    }
    under(provider, &Vec::from_iter(["deployments", model].into_iter().chain(route.split('/'))))
}
