//! The servers on the host. They are all that a stack under test has for an internet.

use std::net::{IpAddr, TcpListener as Listener};
use std::process::Command;
use std::sync::{Arc, Mutex};

use axum::http::HeaderMap;
use axum::routing::get;
use axum::{Json, Router};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::ServerConfig;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::PrivateKeyDer;
use scripted_model::{Item, Reply, Request, ScriptedModel, calls, says};
use stand_ins::forge::{Dialect, FakeForge};
use tokio::io::copy_bidirectional;
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Runtime;
use tokio_rustls::TlsAcceptor;

use super::images::OVERRIDES;
use super::{Run, Value, json};

pub const API_HOST: &str = "api.example.test";
/// What every web search finds.
pub const HIT: &str = "https://tides.example.test/";

pub struct Host {
    /// The host, as containers with a way out know it.
    pub address: IpAddr,
    pub model: ScriptedModel,
    pub model_port: u16,
    pub forge: FakeForge,
    pub forge_port: u16,
    /// Plain HTTP: a search engine, which also answers as a proxy, and Beads' release.
    pub site_port: u16,
    /// HTTPS, as [`API_HOST`].
    pub api_port: u16,
    /// The certificate that vouches for it, as PEM.
    pub authority: String,
    authorizations: Arc<Mutex<Vec<String>>>,
    /// Of its own, so that they answer while a test waits for a program.
    runtime: Option<Runtime>,
}

impl Host {
    pub fn start() -> Self {
        let address = gateway();
        let runtime = Runtime::new().unwrap();
        let _entered = runtime.enter();
        let listen = || {
            let listener = Listener::bind((address, 0)).unwrap();
            listener.set_nonblocking(true).unwrap();
            (listener.local_addr().unwrap().port(), TcpListener::from_std(listener).unwrap())
        };
        let [(model_port, relay), (site_port, site), (api_port, api), (forge_port, to_forge)] =
            [(); 4].map(|()| listen());
        let start =
            async || (ScriptedModel::serve(obey).await, FakeForge::start(Dialect::GitHub).await);
        let (model, forge) =
            std::thread::scope(|scope| scope.spawn(|| runtime.block_on(start())).join().unwrap());
        let authorizations = Arc::default();
        let (authority, tls) = certify();
        runtime.spawn(forward(relay, model.url().replace("http://", ""), None));
        runtime.spawn(forward(to_forge, forge.url().replace("http://", ""), None));
        runtime.spawn(forward(api, format!("{address}:{site_port}"), Some(tls)));
        runtime.spawn(axum::serve(site, routes(Arc::clone(&authorizations))).into_future());
        let runtime = Some(runtime);
        Self {
            address,
            model,
            model_port,
            forge,
            forge_port,
            site_port,
            api_port,
            authority,
            authorizations,
            runtime,
        }
    }

    /// The `Authorization` of each call of the API since this was last asked.
    pub fn take_authorizations(&self) -> Vec<String> {
        std::mem::take(&mut self.authorizations.lock().unwrap())
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        self.runtime.take().unwrap().shutdown_background();
    }
}

/// Not from `docker network inspect`, which lacks it until the engine has been restarted once.
fn gateway() -> IpAddr {
    let shown =
        Run::of(Command::new("ip").args(["-json", "-4", "address", "show", "docker0"])).ok();
    let interfaces: Value = serde_json::from_str(&shown.stdout).unwrap();
    interfaces[0]["addr_info"][0]["local"].as_str().unwrap().parse().unwrap()
}

/// A prompt is a list of calls, each `[tool, arguments]`. It makes them in turn, and says `done`.
fn obey(request: &Request) -> Reply {
    let prompt = request.items.iter().enumerate().rev().find_map(|(index, item)| match item {
        Item::User(text) => Some((index, text.lines().find_map(|line| calls_in(line, text))?)),
        _ => None,
    });
    let Some((start, script)) = prompt.filter(|_| !request.tools.is_empty()) else {
        return says("done");
    };
    let made =
        request.items[start..].iter().filter(|item| matches!(item, Item::Call { .. })).count();
    script.get(made).map_or(says("done"), |(tool, arguments)| calls(tool, arguments.clone()))
}

/// In a bead's task, the list is a line of the description, and `ID` stands for the bead.
fn calls_in(line: &str, prompt: &str) -> Option<Vec<(String, Value)>> {
    let bead = prompt.lines().find_map(|it| it.strip_prefix("Implement ")?.split(':').next());
    serde_json::from_str(&line.replace("\"ID\"", &json!(bead.unwrap_or("ID")).to_string())).ok()
}

fn routes(authorizations: Arc<Mutex<Vec<String>>>) -> Router {
    let user = async move |headers: HeaderMap| {
        let given = headers.get("authorization").map_or("", |it| it.to_str().unwrap());
        authorizations.lock().unwrap().push(given.to_owned());
        "Hello from the API"
    };
    let hits = json!({"hits": [{"url": HIT, "title": "Tide tables", "text": "Twice a day"}]});
    let release = async || std::fs::read(&OVERRIDES["BEADS_RELEASE_FILE"]).unwrap();
    Router::new()
        .route("/user", get(user))
        .route("/engine", get(Json(hits)))
        .route("/beads/{file}", get(release))
}

fn certify() -> (String, TlsAcceptor) {
    let mut params = CertificateParams::default();
    params.distinguished_name.push(DnType::CommonName, "Test authority");
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let issuer = CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap();
    let key = KeyPair::generate().unwrap();
    let certificate =
        CertificateParams::new([API_HOST.to_owned()]).unwrap().signed_by(&key, &issuer);
    #[allow(deprecated, reason = "it is the one that the product uses")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let config =
        ServerConfig::builder_with_provider(CryptoProvider::get_default().unwrap().clone())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(
                vec![certificate.unwrap().der().clone()],
                PrivateKeyDer::Pkcs8(key.serialize_der().into()),
            );
    (issuer.pem(), Arc::new(config.unwrap()).into())
}

async fn forward(listener: TcpListener, to: String, tls: Option<TlsAcceptor>) {
    while let Ok((mut client, _)) = listener.accept().await {
        let (mut server, tls) = (TcpStream::connect(&to).await.unwrap(), tls.clone());
        tokio::spawn(async move {
            match tls {
                Some(tls) => copy_bidirectional(&mut tls.accept(client).await?, &mut server).await,
                None => copy_bidirectional(&mut client, &mut server).await,
            }
        });
    }
}
