//! The files that pages load, built into the binary. All their URLs change whenever any file does,
//! so a browser can cache them for ever.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::LazyLock;

use axum::Router;
use axum::extract::Path;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;

type Files = &'static [(&'static str, &'static str)];

/// `name = [pieces]` serves those files as one, in that order, which saves requests.
macro_rules! files {
    (@text $name:literal) => { include_str!(concat!("../../../assets/", $name)) };
    (@text $name:literal $($piece:literal)+) => { concat!($(files!(@text $piece)),+) };
    ($($name:literal $(= [$($piece:literal),+ $(,)?])?),* $(,)?) => {
        &[$(($name, files!(@text $name $($($piece)+)?))),*]
    };
}

/// What the login page loads, which therefore needs no key.
#[rustfmt::skip]
const PUBLIC: Files = files![
    "base.css" = [
        "base/tokens.css", "base/elements.css", "base/parts.css", "base/diff.css", "base/icons.css",
    ],
    "icon.svg",
    "theme.js",
];
#[rustfmt::skip]
const PRIVATE: Files = files![
    "api.js",
    "dom.js",
    "widget.js",
    "board/page.css",
    "board/page.js",
    "board/host-actions.js",
    "board/merge-dialog.css",
    "board/merge-dialog.js",
    "card/card.css" = ["card/page.css", "card/changes.css"],
    "card/changes.js",
    "card/decision.js",
    "card/drafts.js",
    "card/finished.js",
    "card/last-decision.js",
    "card/live.js",
    "card/page.js",
    "settings/forms.js",
    "settings/schedules.js",
    "settings/settings.css",
    "settings/setup.js",
    "settings/usage.css",

    "inbox-count.js",
    "inbox/inbox.css",
    "inbox/inbox.js",

    "prose.css",
    "chat/actions.js",
    "chat/attachments.js",
    "chat/changes.css",
    "chat/clipboard.js",
    "chat/completion.js",
    "chat/composer.css",
    "chat/composer.js",
    "chat/lazy-details.js",
    "chat/layout.css" = [
        "chat/layout/frame.css", "chat/layout/rail.css", "chat/layout/panels.css",
        "chat/layout/screens.css",
    ],
    "chat/live.js",
    "chat/morph.js",
    "chat/panel.js",
    "chat/patches.js",
    "chat/session-list.js",
    "chat/scroll.js",
    "chat/session.js",
    "chat/file-store.js",
    "chat/start.js",
    "chat/transcript.css",
    "chat/undo.js",
];

static VERSION: LazyLock<String> = LazyLock::new(|| {
    let mut hasher = DefaultHasher::new();
    (PUBLIC, PRIVATE).hash(&mut hasher);
    format!("{:x}", hasher.finish())
});

pub fn version() -> &'static str {
    &VERSION
}

/// The address of a file in `assets/`.
pub fn asset(name: &str) -> String {
    let folder = if find(PUBLIC, name).is_some() { "login" } else { "assets" };
    format!("/{folder}/{}/{name}", *VERSION)
}

/// The URLs of the scripts of a session's page, so that the browser can preload them in parallel.
pub fn session_modules() -> impl Iterator<Item = String> {
    let names = PRIVATE.iter().map(|(name, _)| *name).filter(|name| name.ends_with(".js"));
    let is_used = |name: &&str| !name.contains('/') || name.starts_with("chat/");
    names.filter(is_used).filter(|name| *name != "chat/start.js").map(asset)
}

pub fn public() -> Router {
    Router::new().route("/login/{version}/{*name}", get(async |path| serve(PUBLIC, path)))
}

pub fn private() -> Router {
    Router::new().route("/assets/{version}/{*name}", get(async |path| serve(PRIVATE, path)))
}

fn find(files: Files, name: &str) -> Option<&'static str> {
    files.iter().find(|(known, _)| *known == name).map(|(_, text)| *text)
}

fn serve(files: Files, Path((version, name)): Path<(String, String)>) -> Response {
    let Some(text) = find(files, &name) else { return StatusCode::NOT_FOUND.into_response() };
    let media_type = match name.rsplit('.').next() {
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/javascript; charset=utf-8",
    };
    let cache_control =
        if version == *VERSION { "private, max-age=31536000, immutable" } else { "no-store" };
    ([(header::CONTENT_TYPE, media_type), (header::CACHE_CONTROL, cache_control)], text)
        .into_response()
}
