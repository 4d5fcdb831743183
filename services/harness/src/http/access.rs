//! Decides who may use the server. Anyone who may can run commands as the server's user.

use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderName, Method, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use reqwest::Url;
use ring::digest::{SHA256, digest};
use subtle::ConstantTimeEq;

use super::error::ApiError;
use super::pages;
use super::settings::SIGN_IN_CALLBACK;

const COOKIE_SECONDS: u32 = 365 * 24 * 3600;

pub struct Access {
    /// The key's hash, which is safe as a cookie's value whatever characters the key has. `None` if
    /// no key is needed.
    token: Option<String>,
    /// The path of each scope, and the token of its key.
    scoped: Vec<(&'static str, String)>,
    ip: IpAddr,
    public_url: Option<Url>,
}

/// A route with a key of its own, which cannot approve a call or change a setting.
#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Scope {
    Mcp,
    Metrics,
}

impl Scope {
    /// Derives this route's key. It changes with the API key, but does not reveal that key.
    pub fn key(self, api_key: &str) -> String {
        token(&format!("{} {api_key}", self.path()))
    }

    fn path(self) -> &'static str {
        match self {
            Self::Mcp => "/mcp",
            Self::Metrics => "/metrics",
        }
    }
}

impl Access {
    pub fn new(key: Option<String>, ip: IpAddr, public_url: Option<Url>) -> Self {
        let scoped = key.iter().flat_map(|key| {
            [Scope::Mcp, Scope::Metrics].map(|scope| (scope.path(), token(&scope.key(key))))
        });
        Self { token: key.as_deref().map(token), scoped: scoped.collect(), ip, public_url }
    }

    pub(super) fn accepts_key(&self, key: &str) -> bool {
        self.accepts_token(&token(key.trim()))
    }

    /// The `Set-Cookie` value for a browser that has shown the key.
    pub(super) fn cookie(&self, headers: &HeaderMap) -> String {
        let token = self.token.as_deref().unwrap_or_default();
        let is_https = self.public_url.as_ref().is_some_and(|url| url.scheme() == "https");
        let secure = if is_https && host(headers).is_some_and(|host| self.is_public(&host)) {
            "; Secure"
        } else {
            ""
        };
        // Cookies ignore ports, so servers with different keys need different names.
        format!(
            "planck_{:.6}={token}; Path=/; Max-Age={COOKIE_SECONDS}; HttpOnly; SameSite=Lax{secure}",
            self::token(token)
        )
    }

    fn accepts_token(&self, given: &str) -> bool {
        self.token.as_ref().is_none_or(|token| token.as_bytes().ct_eq(given.as_bytes()).into())
    }

    /// Whether the request carries the API key, or the key of its route.
    fn has_bearer(&self, request: &Request) -> bool {
        let bearer =
            text(request.headers(), header::AUTHORIZATION).and_then(|it| it.split_once(' '));
        let Some((_, key)) = bearer.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
        else {
            return false;
        };
        let scoped = self.scoped.iter().filter(|(path, _)| *path == request.uri().path());
        let mut known = scoped.map(|(_, it)| it).chain(&self.token);
        let given = token(key.trim());
        known.any(|known| known.as_bytes().ct_eq(given.as_bytes()).into())
    }

    fn is_authenticated(&self, request: &Request) -> bool {
        let cookies = request
            .headers()
            .get_all(header::COOKIE)
            .into_iter()
            .filter_map(|value| std::str::from_utf8(value.as_bytes()).ok());
        let mut cookies = cookies
            .flat_map(|list| list.split(';'))
            .filter_map(|cookie| cookie.trim().split_once('='));
        self.token.is_none()
            || self.has_bearer(request)
            || cookies.any(|(name, value)| name.starts_with("planck_") && self.accepts_token(value))
    }

    fn is_public(&self, host: &Authority) -> bool {
        self.public_url
            .as_ref()
            .and_then(Url::host_str)
            .is_some_and(|name| name.eq_ignore_ascii_case(host.host()))
    }

    fn is_local(&self, host: &Authority) -> bool {
        let ip = host.host().trim_matches(['[', ']']).parse::<IpAddr>();
        host.host().eq_ignore_ascii_case("localhost")
            || ip.is_ok_and(|ip| ip.is_loopback() || ip == self.ip)
    }

    /// Guards against DNS rebinding: a hostile page may have pointed any other name at this
    /// machine.
    fn is_own_host(&self, host: &Authority) -> bool {
        self.is_local(host) || self.is_public(host)
    }

    /// Another port of this machine is another site, and may be one that an agent wrote.
    fn is_own_origin(&self, origin: &[u8], host: &Authority) -> bool {
        let public = self.public_url.iter().map(|url| url.origin().ascii_serialization());
        let direct = self.is_local(host).then(|| format!("http://{host}"));
        public.chain(direct).any(|own| own.as_bytes().eq_ignore_ascii_case(origin))
    }
}

pub(super) async fn require_own_site(
    State(access): State<Arc<Access>>,
    request: Request,
    next: Next,
) -> Response {
    let refuse = |why| ApiError::new(StatusCode::FORBIDDEN, why).into_response();
    let Some(host) = host(request.headers()).filter(|host| access.is_own_host(host)) else {
        return refuse(
            "this Host is not the server's; start it with --public-url to accept another",
        );
    };
    // A redirect from another site's form may keep that form's Origin. The `state` guards this one.
    let is_callback = request.method() == Method::GET && request.uri().path() == SIGN_IN_CALLBACK;
    if !is_callback
        && request
            .headers()
            .get(header::ORIGIN)
            .is_some_and(|origin| !access.is_own_origin(origin.as_bytes(), &host))
    {
        return refuse(
            "this Origin is not the server's; start it with --public-url to accept another",
        );
    }
    next.run(request).await
}

pub(super) async fn require_key(
    State(access): State<Arc<Access>>,
    request: Request,
    next: Next,
) -> Response {
    if access.is_authenticated(&request) {
        next.run(request).await
    } else if request.method() == Method::GET && pages::is_own_page(request.uri().path()) {
        pages::login_page(request.uri().path())
    } else {
        let why = "send the key as `Authorization: Bearer KEY`; `planck login-link` shows it";
        ([(header::WWW_AUTHENTICATE, "Bearer")], ApiError::new(StatusCode::UNAUTHORIZED, why))
            .into_response()
    }
}

fn token(key: &str) -> String {
    hex::encode(digest(&SHA256, key.as_bytes()))
}

fn text(headers: &HeaderMap, name: HeaderName) -> Option<&str> {
    std::str::from_utf8(headers.get(name)?.as_bytes()).ok()
}

fn host(headers: &HeaderMap) -> Option<Authority> {
    text(headers, header::HOST).filter(|host| !host.contains('@'))?.parse().ok()
}
