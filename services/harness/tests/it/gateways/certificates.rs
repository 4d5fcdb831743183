//! A certificate that is refused comes with its fix.

use std::sync::Arc;

use rcgen::{BasicConstraints, CertificateParams, IsCa, KeyPair, date_time_ymd};
use rustls::ServerConfig;
use rustls::pki_types::PrivateKeyDer;
use tokio_rustls::TlsAcceptor;

use super::{finding, with_provider};
use crate::support::*;
use crate::vault::Echo;

/// The address of a server that does nothing but show this certificate, and the certificate.
async fn showing(params: CertificateParams) -> (String, String) {
    let key = KeyPair::generate().unwrap();
    let certificate = params.self_signed(&key).unwrap();
    let secret = PrivateKeyDer::Pkcs8(key.serialize_der().into());
    #[allow(deprecated, reason = "it is the one that the product uses")]
    let config =
        ServerConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
    let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    let config = config.with_single_cert(vec![certificate.der().clone()], secret).unwrap();
    let acceptor = TlsAcceptor::from(Arc::new(config));
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("https://{}", listener.local_addr().unwrap());
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            let _ = acceptor.accept(stream).await;
        }
    });
    (url, certificate.pem())
}

#[tokio::test]
async fn each_fault_of_a_providers_certificate_has_its_own_fix_and_is_not_retried() {
    let valid_for = |name: &str| CertificateParams::new([name.to_owned()]).unwrap();
    let (mut authority, mut expired) = (valid_for("127.0.0.1"), valid_for("127.0.0.1"));
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    expired.not_after = date_time_ymd(2001, 1, 1);
    for (params, trusted, fix) in [
        (valid_for("127.0.0.1"), Some(Echo::authority()), "SSL_CERT_FILE naming a PEM file"),
        (valid_for("127.0.0.1"), Some("no certificate".to_owned()), "correct SSL_CERT_FILE"),
        (valid_for("elsewhere.test"), None, "subjectAltName lists"),
        (authority, None, "basicConstraints=CA:FALSE"),
        (expired, None, "this machine's clock"),
    ] {
        let (url, own) = showing(params).await;
        let project = with_provider(json!({"type": "openai", "base_url": url}), "m");
        project.write("trusted.pem", trusted.unwrap_or(own));
        let events = project.with_env("SSL_CERT_FILE", "trusted.pem").run(&["go"]).await.events();
        assert_has(&only(&events, "error")["reason"], fix);
        assert!(named(&events, "retry").is_empty(), "{fix}");
    }
}

#[tokio::test]
async fn a_fallback_takes_over_from_a_provider_whose_certificate_is_refused() {
    let (url, _) = showing(CertificateParams::new(["portal.test".to_owned()]).unwrap()).await;
    let model = ScriptedModel::sequence([says("ok")]).await;
    let project = Project::new(&model);
    project.configure(|config| {
        config["providers"]["anthropic"]["base_url"] = json!(url);
        config["models"][0]["fallback"] = json!(["chat"]);
    });
    assert_eq!(project.run(&["go"]).await.ok().answer(), "ok");
}

#[tokio::test]
async fn doctor_a_webhook_and_a_sidecar_name_the_fix_too() {
    let server = Echo::start().await;
    let project = with_provider(json!({"type": "openai", "base_url": server.url("")}), "m");
    project.configure(|config| {
        config["webhook"] = json!({"url": server.url("/hook")});
        config["sidecars"] = json!({"remote": {"url": server.url("/mcp")}});
    });
    let found = finding(&project).await;
    assert_eq!(found["status"], "failed");
    assert_has(&found["detail"], "SSL_CERT_FILE");
    assert_has(&project.planck(&["schedule", "test-webhook"]).await.stderr, "SSL_CERT_FILE");
    let report = project.planck(&["doctor"]).await.stdout;
    let of_sidecar = |line: &str| line.contains("remote") && line.contains("SSL_CERT_FILE");
    assert!(report.lines().any(of_sidecar), "{report}");
}
