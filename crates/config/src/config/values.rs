//! Reads the kinds of value that several settings take.

use reqwest::Url;

pub(super) fn web_address(text: &str) -> Option<Url> {
    Url::parse(text.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"))
}

/// Normalises `entry` as a parsed URL would. It may be written as a URL with no path.
pub(super) fn host_and_port(entry: &str) -> Option<String> {
    let url = match entry.contains("://") {
        true => web_address(entry)?,
        // `http` would hide port 80, and so allow every port.
        false => Url::parse(&format!("planck://{}", entry.trim().to_lowercase())).ok()?,
    };
    let host = web_address(&format!("http://{}", url.host_str()?))?;
    let host = host.host_str().filter(|host| !host.contains('*') && url.path().len() <= 1)?;
    Some(
        url.port_or_known_default()
            .map_or_else(|| host.to_owned(), |port| format!("{host}:{port}")),
    )
}

/// Replaces each `${NAME}` and `${NAME:-default}`. Any other `$` stays, for a shell to read.
pub(super) fn expand(
    text: &str,
    variable: impl Fn(&str) -> Option<String>,
) -> Result<String, String> {
    let (mut expanded, mut rest) = (String::new(), text);
    while let Some((before, opened)) = rest.split_once("${")
        && let Some((inside, after)) = opened.split_once('}')
    {
        let (name, default) = inside.split_once(":-").map_or((inside, None), |(n, d)| (n, Some(d)));
        let value = variable(name).or(default.map(str::to_owned));
        let value = value.ok_or_else(|| match name.contains(':') {
            // Such as VS Code's `${input:token}`.
            true => format!(
                "only an editor can fill in `${{{name}}}`; write `${{NAME}}` in its place, and save \
                 the value with `planck secret set NAME`"
            ),
            false => format!("{name} is not set; put it in ~/.planck/.env"),
        })?;
        expanded.extend([before, &value]);
        rest = after;
    }
    Ok(expanded + rest)
}

/// Describes a type error without the offending value, which serde would quote.
pub(super) fn type_error(error: &serde_path_to_error::Error<serde_json::Error>) -> String {
    let text = error.inner().to_string();
    let expected = text.rsplit_once(", expected ").map_or("something else", |(_, it)| it);
    match error.path().to_string().as_str() {
        "." => format!("it must be {expected}"),
        field => format!("`{field}` must be {expected}"),
    }
}
