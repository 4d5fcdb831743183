//! The proxy's port: checks the login, and shows every tunnel a certificate of one lasting authority.

use std::fs;
use std::net::IpAddr;
use std::path::Path;
use std::sync::Arc;

use axum::http::Uri;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use planck_vault::Proxy;
use rcgen::{BasicConstraints, CertificateParams, DnType, IsCa, Issuer, KeyPair, KeyUsagePurpose};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore, ServerConfig};
use tokio::io::{AsyncReadExt, AsyncWriteExt, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream, lookup_host};
use tokio::sync::Mutex;
use tokio::task::JoinSet;
use tokio_rustls::{TlsAcceptor, TlsConnector};

use super::State;

pub struct Authority {
    issuer: Issuer<'static, KeyPair>,
    pub pem: String,
}

impl Authority {
    /// Made at the first start.
    pub fn kept_in(folder: &Path) -> Self {
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, "Agent Vault Root CA");
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        let [key_file, certificate] = ["ca.key", "ca.crt.pem"].map(|name| folder.join(name));
        if !certificate.exists() {
            let key = KeyPair::generate().unwrap();
            fs::write(&key_file, key.serialize_pem()).unwrap();
            fs::write(&certificate, params.self_signed(&key).unwrap().pem()).unwrap();
        }
        let key = KeyPair::from_pem(&fs::read_to_string(key_file).unwrap()).unwrap();
        Self { issuer: Issuer::new(params, key), pem: fs::read_to_string(certificate).unwrap() }
    }

    fn impersonate(&self, host: &str) -> TlsAcceptor {
        let key = KeyPair::generate().unwrap();
        let mut params = CertificateParams::new([host.to_owned()]).unwrap();
        params.use_authority_key_identifier_extension = true;
        let chain = vec![params.signed_by(&key, &self.issuer).unwrap().der().clone()];
        let config = ServerConfig::builder_with_provider(cryptography())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(chain, PrivateKeyDer::Pkcs8(key.serialize_der().into()));
        Arc::new(config.unwrap()).into()
    }
}

pub async fn forward_all(listener: TcpListener, state: Arc<Mutex<State>>) {
    let mut connections = JoinSet::new();
    while let Ok((client, _)) = listener.accept().await {
        connections.spawn(forward(client, state.clone()));
    }
}

/// Checks `token:vault`, and hands the connection to that vault's engine, which is to read all of it.
async fn forward(mut client: TcpStream, state: Arc<Mutex<State>>) -> Option<()> {
    let head = read_head(&mut client).await?;
    let given = head.lines().find(|line| line.to_lowercase().starts_with("proxy-authorization"));
    let login = given.and_then(|line| BASE64_STANDARD.decode(line.rsplit(' ').next()?).ok());
    let state = state.lock().await;
    let engine = login.and_then(|login| state.engine_for(&login));
    let (authority, allowed) = (state.authority.clone(), state.settings.private_hosts.clone());
    drop(state);
    let Some(engine) = engine else {
        return refuse(client, "407 No\r\nproxy-authenticate: Basic realm=\"agent-vault\"").await;
    };
    let target: Uri = head.split(' ').nth(1)?.parse().ok()?;
    let host = target.host()?;
    if is_blocked(host, &allowed).await {
        return refuse(client, "502 Bad Gateway").await;
    }
    let is_tunnel = head.starts_with("CONNECT");
    let extra = if is_tunnel { "planck-inspect: 1" } else { "connection: close" };
    let own =
        format!("proxy-authorization: Basic {}\r\n{extra}", BASE64_STANDARD.encode(&engine.login));
    let mut upstream = TcpStream::connect(engine.address).await.ok()?;
    upstream.write_all(head.replace(given?, &own).as_bytes()).await.ok()?;
    if is_tunnel {
        let reply = read_head(&mut upstream).await?;
        client.write_all(reply.as_bytes()).await.ok()?;
        if reply.split(' ').nth(1) == Some("200") {
            let mut client = authority.impersonate(host).accept(client).await.ok()?;
            let name = host.to_owned().try_into().ok()?;
            let mut upstream = trusting(&engine).connect(name, upstream).await.ok()?;
            return copy_bidirectional(&mut client, &mut upstream).await.ok().map(drop);
        }
    }
    copy_bidirectional(&mut client, &mut upstream).await.ok().map(drop)
}

async fn refuse(mut client: TcpStream, status: &str) -> Option<()> {
    let refusal = format!("HTTP/1.1 {status}\r\nconnection: close\r\ncontent-length: 0\r\n\r\n");
    client.write_all(refusal.as_bytes()).await.ok()?;
    tokio::io::copy(&mut client, &mut tokio::io::sink()).await.ok().map(drop)
}

/// A rule does not open a private address, though the engine would let it.
async fn is_blocked(host: &str, allowed: &[String]) -> bool {
    let is_closed = |address: IpAddr| {
        let is_private = matches!(address, IpAddr::V4(it) if it.is_private() || it.is_link_local());
        (is_private || address.is_loopback()) && !allowed.contains(&address.to_string())
    };
    !allowed.iter().any(|it| it == host)
        && lookup_host((host, 0)).await.is_ok_and(|mut found| found.any(|it| is_closed(it.ip())))
}

async fn read_head(stream: &mut TcpStream) -> Option<String> {
    let mut bytes = Vec::new();
    while !bytes.ends_with(b"\r\n\r\n") {
        bytes.push(stream.read_u8().await.ok()?);
    }
    String::from_utf8(bytes).ok()
}

fn trusting(engine: &Proxy) -> TlsConnector {
    let mut roots = RootCertStore::empty();
    roots.add(CertificateDer::from_pem_slice(engine.authority.as_bytes()).unwrap()).unwrap();
    let config = ClientConfig::builder_with_provider(cryptography())
        .with_safe_default_protocol_versions()
        .unwrap();
    Arc::new(config.with_root_certificates(roots).with_no_client_auth()).into()
}

#[allow(deprecated, reason = "it is the one that the product uses")]
fn cryptography() -> Arc<CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}
