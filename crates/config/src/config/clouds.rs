//! The providers of type `azure`, `bedrock` and `vertex`.

use planck_ai::{Cloud, Protocol};

use super::schema::{Kind, ProviderEntry};

pub(super) fn of(kind: Kind) -> Option<Cloud> {
    match kind {
        Kind::Azure => Some(Cloud::Azure),
        Kind::Bedrock => Some(Cloud::Bedrock),
        Kind::Vertex => Some(Cloud::Vertex),
        _ => None,
    }
}

/// An Azure deployment's own address has only chat completions.
pub(super) fn protocol(kind: Kind, url: Option<&str>) -> Protocol {
    let is_for_chat =
        |url: &str| url.contains("/deployments/") || url.contains("/chat/completions");
    match kind {
        Kind::Azure if url.is_some_and(is_for_chat) => Protocol::Chat,
        _ => kind.protocol(),
    }
}

/// The address of `entry`. `given` is the one that a setting or a variable gives.
pub(super) fn address(
    entry: &ProviderEntry,
    given: Option<String>,
) -> Result<Option<String>, String> {
    let region = || plain("region", entry.region.as_deref());
    Ok(Some(match (entry.kind, given) {
        (Kind::Azure, None) => {
            return Err("give it a `base_url`, such as https://NAME.openai.azure.com".into());
        }
        (Kind::Bedrock, None) => format!("https://bedrock-runtime.{}.amazonaws.com", region()?),
        (Kind::Vertex, given) if given.as_ref().is_none_or(|url| !url.contains("/projects/")) => {
            let (region, project) = (region()?, plain("project", entry.project.as_deref())?);
            let root = given.unwrap_or_else(|| match region {
                "global" => "https://aiplatform.googleapis.com".to_owned(),
                "us" | "eu" => format!("https://aiplatform.{region}.rep.googleapis.com"),
                _ => format!("https://{region}-aiplatform.googleapis.com"),
            });
            let root = root.trim().trim_end_matches('/').trim_end_matches("/v1");
            format!("{root}/v1/projects/{project}/locations/{region}")
        }
        (_, given) => return Ok(given),
    }))
}

/// These become parts of an address, so they must not be able to change its host.
fn plain<'a>(field: &str, value: Option<&'a str>) -> Result<&'a str, String> {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || c == '-';
    match value.map(str::trim).filter(|value| !value.is_empty()) {
        None => Err(format!("give it a `{field}`")),
        Some(value) if value.chars().all(is_allowed) => Ok(value),
        Some(_) => Err(format!("`{field}` takes only letters, digits and hyphens")),
    }
}
