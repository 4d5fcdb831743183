//! Private addresses, redirects and proxies.

use super::{Site, assert_lacks, body, fetch, project, refusal, start, unknown_name};
use crate::support::assert_has;

#[tokio::test]
async fn loopback_is_refused_however_it_is_spelled() {
    let (_allowed, batteries, _project) = start().await;
    let site = Site::start().await;
    for (spelling, entry) in [
        ("127.0.0.1", "127.0.0.1"),
        ("2130706433", "127.0.0.1"),
        ("0x7f.1", "127.0.0.1"),
        ("0177.0.0.1", "127.0.0.1"),
        ("public.invalid@127.0.0.1", "127.0.0.1"),
        ("[::ffff:127.0.0.1]", "[::ffff:7f00:1]"),
        ("LocalHost", "localhost"),
        ("app.localhost.", "app.localhost."),
    ] {
        let error = refusal(&batteries, &format!("http://{spelling}:{}/", site.port)).await;
        assert_has(&error, &format!("add \"{entry}:{}\" to `allow_hosts`", site.port));
    }
    assert_eq!(site.asked(), [""; 0]);
}

#[tokio::test]
async fn a_bare_host_allows_every_port_and_is_reached_at_the_address_that_was_checked() {
    let site = Site::start().await;
    site.page("/", "here");
    let project = project(&["app.localhost".to_owned()]);
    let host = format!("app.localhost:{}", site.port);
    assert_eq!(body(&fetch(&project.batteries().await, &format!("http://{host}")).await), "here");
    assert_eq!(site.last_header("host"), Some(host));
}

#[tokio::test]
async fn every_redirect_is_checked() {
    let (site, batteries, project) = start().await;
    let private = Site::start().await;
    site.redirect("/second", &private.page("/", "internal"));
    let error = refusal(&batteries, &site.redirect("/first", "/second")).await;
    assert_has(&error, &format!("add \"{}\" to `allow_hosts`", private.host()));
    assert_eq!(private.asked(), [""; 0]);

    project.write("notes.txt", "local");
    let file = format!("file://{}", project.path("notes.txt").display());
    for url in [&site.redirect("/file", &file), &file, &site.host(), ""] {
        assert_has(&refusal(&batteries, url).await, " http");
    }
    assert_has(&refusal(&batteries, &site.redirect("/loop", "/loop")).await, "more than 10 times");
}

#[tokio::test]
async fn credentials_stay_with_their_origin_and_out_of_the_result() {
    let (site, other) = (Site::start().await, Site::start().await);
    let project = project(&[site.host(), other.host()]);
    let batteries = project.batteries().await;
    let login = |url: String| url.replace("//", "//ann:dummy@");
    let near = site.redirect("/near", &site.page("/page", "<a href='/next'>Next</a>"));
    assert_lacks(&fetch(&batteries, &login(near)).await, "dummy");
    assert_eq!(site.last_header("authorization").unwrap(), "Basic YW5uOmR1bW15");
    let far = site.redirect("/far", &other.page("/", "elsewhere").replace("http:", ""));
    assert_has(&fetch(&batteries, &login(far)).await, "elsewhere");
    assert_eq!((other.last_header("authorization"), other.last_header("referer")), (None, None));
    assert_lacks(&refusal(&batteries, &login(site.url("/missing"))).await, "dummy");
}

#[tokio::test]
async fn the_proxy_gets_names_unknown_here_and_never_a_private_address() {
    let (proxy, allowed, private) = (Site::start().await, Site::start().await, Site::start().await);
    let (name, address) = (unknown_name(), proxy.url("").replace("//", "//ann:dummy@"));
    let project = project(&[allowed.host()])
        .with_env("HTTP_PROXY", &address)
        .with_env("HTTPS_PROXY", &address)
        .with_env("NO_PROXY", &format!("direct.{name}"));
    let batteries = project.batteries().await;
    proxy.page("/page", "by proxy");
    proxy.redirect("/inward", &private.url("/"));

    assert_eq!(body(&fetch(&batteries, &format!("http://{name}/page")).await), "by proxy");
    assert_eq!(proxy.last_header("proxy-authorization").unwrap(), "Basic YW5uOmR1bW15");
    refusal(&batteries, &format!("https://{name}/")).await;
    assert_eq!(proxy.last_header("proxy-authorization").unwrap(), "Basic YW5uOmR1bW15");
    assert_has(&refusal(&batteries, &format!("http://{name}/inward")).await, "`allow_hosts`");
    assert_has(&refusal(&batteries, &format!("http://direct.{name}/")).await, "cannot be resolved");
    assert_eq!(body(&fetch(&batteries, &allowed.page("/", "direct")).await), "direct");
    let asked =
        [format!("http://{name}/page"), format!("{name}:443"), format!("http://{name}/inward")];
    assert_eq!((proxy.asked(), private.asked()), (asked.into(), Vec::new()));
}

#[tokio::test]
async fn a_sidecar_that_runs_by_itself_denies_unmatched_hosts() {
    let (proxy, allowed) = (Site::start().await, Site::start().await);
    let project = project(&[allowed.host()]).with_env("HTTP_PROXY", &proxy.url(""));
    let url = format!("http://{}/", unknown_name());
    proxy.page("/", "by proxy");
    assert_eq!(body(&fetch(&project.batteries().await, &url).await), "by proxy");
    project.configure(|config| config["unmatched_hosts"] = "deny".into());
    let batteries = project.batteries().await;
    assert_has(&refusal(&batteries, &url).await, "`unmatched_hosts` is \"deny\"");
    assert_eq!(body(&fetch(&batteries, &allowed.page("/", "listed")).await), "listed");
    assert_eq!(proxy.asked().len(), 1);
}
