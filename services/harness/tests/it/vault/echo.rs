//! A local API that sends each request's headers back.

use std::net::SocketAddr;
use std::sync::{Arc, LazyLock, Mutex};

use axum::Router;
use axum::extract::Request;
use axum::http::HeaderMap;
use axum::middleware::map_request;
use axum::serve::Listener;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::ServerConfig;
use rustls::pki_types::PrivateKeyDer;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinHandle;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;

use crate::support::Project;

const NAMES: [&str; 5] = ["localhost", "127.0.0.1", "::1", "api.localhost", "other.localhost"];

pub(super) static AUTHORITY: LazyLock<CertifiedIssuer<'static, KeyPair>> = LazyLock::new(|| {
    let mut params = CertificateParams::default();
    params.distinguished_name.push(DnType::CommonName, "Test authority");
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap()
});

/// Answers with one `name: value` line for each header.
pub struct Echo {
    pub port: u16,
    requests: Arc<Mutex<Vec<HeaderMap>>>,
    server: JoinHandle<()>,
}

impl Echo {
    /// Over HTTPS, as `localhost`, `127.0.0.1`, `api.localhost` and `other.localhost`.
    pub async fn start() -> Self {
        Self::serving(Router::new()).await
    }

    /// With these routes besides.
    pub async fn serving(routes: Router) -> Self {
        Self::at("127.0.0.1:0", routes).await
    }

    /// Over HTTPS, on this address.
    pub async fn at(address: &str, routes: Router) -> Self {
        let key = KeyPair::generate().unwrap();
        let params = CertificateParams::new(NAMES.map(str::to_owned)).unwrap();
        let chain = vec![params.signed_by(&key, &AUTHORITY).unwrap().der().clone()];
        #[allow(deprecated, reason = "it is the one that the product uses")]
        let config =
            ServerConfig::builder_with_provider(rustls::crypto::ring::default_provider().into())
                .with_safe_default_protocol_versions()
                .unwrap()
                .with_no_client_auth()
                .with_single_cert(chain, PrivateKeyDer::Pkcs8(key.serialize_der().into()))
                .unwrap();
        let listener = TcpListener::bind(address).await.unwrap();
        Self::on(Secure(listener, Arc::new(config).into()), routes)
    }

    /// Over HTTP.
    pub async fn plain() -> Self {
        Self::on(TcpListener::bind("127.0.0.1:0").await.unwrap(), Router::new())
    }

    fn on(listener: impl Listener<Addr = SocketAddr>, routes: Router) -> Self {
        let (port, requests) =
            (listener.local_addr().unwrap().port(), Arc::<Mutex<Vec<_>>>::default());
        let seen = requests.clone();
        let note = move |request: Request| {
            seen.lock().unwrap().push(request.headers().clone());
            async { request }
        };
        let echo = async |headers: HeaderMap| {
            let lines =
                headers.iter().map(|(name, it)| format!("{name}: {}\n", it.to_str().unwrap()));
            String::from_iter(lines)
        };
        let app = routes.fallback(echo).layer(map_request(note));
        let server = tokio::spawn(async { axum::serve(listener, app).await.unwrap() });
        Self { port, requests, server }
    }

    /// The certificate that vouches for every such server, as PEM.
    pub fn authority() -> String {
        AUTHORITY.pem()
    }

    /// `project`, with a `planck` that accepts these servers.
    pub fn trusted_by(project: Project) -> Project {
        project.write("../test-authority.pem", Self::authority());
        let file = project.path("../test-authority.pem").canonicalize().unwrap();
        project.with_env("SSL_CERT_FILE", file.to_str().unwrap())
    }

    /// `localhost:PORT`.
    pub fn host(&self) -> String {
        self.named("localhost")
    }

    pub fn named(&self, name: &str) -> String {
        format!("{name}:{}", self.port)
    }

    pub fn url(&self, path: &str) -> String {
        format!("https://{}{path}", self.host())
    }

    /// This header of each request so far, or an empty text where there was none.
    pub fn received(&self, header: &str) -> Vec<String> {
        let value = |headers: &HeaderMap| {
            Vec::from_iter(headers.get_all(header).iter().map(|it| it.to_str().unwrap())).join(", ")
        };
        self.requests.lock().unwrap().iter().map(value).collect()
    }
}

impl Drop for Echo {
    fn drop(&mut self) {
        self.server.abort();
    }
}

struct Secure(TcpListener, TlsAcceptor);

impl Listener for Secure {
    type Io = TlsStream<TcpStream>;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Self::Io, SocketAddr) {
        loop {
            let (stream, address) = Listener::accept(&mut self.0).await;
            if let Ok(stream) = self.1.accept(stream).await {
                return (stream, address);
            }
        }
    }

    fn local_addr(&self) -> std::io::Result<SocketAddr> {
        self.0.local_addr()
    }
}
