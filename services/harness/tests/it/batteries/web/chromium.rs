//! Pages that are empty without JavaScript.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use rmcp::model::{CallToolRequest, CallToolRequestParams, ClientRequest};
use rmcp::service::PeerRequestOptions;
use tokio::net::UdpSocket;

use super::{Site, allow, assert_lacks, fetch, start, unknown_name};
use crate::support::{Project, assert_has, is_alive, json, until};

const SHELL: &str = "<title>App</title><div id=app>Loading</div><script src=/app.js></script>";

fn install_as_chromium(project: &Project, script: &str) {
    project.write("../bin/chromium", format!("#!/bin/sh\n{script}"));
    fs::set_permissions(project.path("../bin/chromium"), PermissionsExt::from_mode(0o755)).unwrap();
}

#[tokio::test]
async fn without_a_working_chromium_the_result_says_so_and_is_not_reused() {
    let (site, batteries, project) = start().await;
    let url = site.page("/", SHELL);
    let page = fetch(&batteries, &url).await;
    assert_has(&page, "need JavaScript, but Chromium is not installed. Installing it");
    assert_has(&page, "Loading");
    install_as_chromium(&project, "exit 1");
    assert_has(&fetch(&batteries, &url).await, "need JavaScript, but Chromium exited");
    let full = site.page("/full", format!("{SHELL}<p>{}", "Enough to read. ".repeat(10)));
    assert_lacks(&fetch(&batteries, &full).await, "JavaScript");
}

#[tokio::test]
async fn an_interrupt_ends_every_process_of_the_browser_and_removes_its_profile() {
    let site = Site::start().await;
    let project = super::project(&[site.host()]).with_env("SOME_API_KEY", "dummy");
    let (batteries, report) = (project.batteries().await, project.path("report"));
    let script = format!("/bin/sleep 600 &\necho $$ $! $HOME $SOME_API_KEY >{report:?}\nwait");
    install_as_chromium(&project, &script);
    let mut call = CallToolRequestParams::new("web_fetch");
    call.arguments = json!({"url": site.page("/", SHELL)}).as_object().cloned();
    let request = ClientRequest::CallToolRequest(CallToolRequest::new(call));
    let sent = batteries.client.send_cancellable_request(request, PeerRequestOptions::no_options());
    let sent = sent.await.unwrap();
    let report = project.written("report").await;
    let [browser, child, profile] = report.split_whitespace().collect::<Vec<_>>()[..] else {
        panic!("it inherited the key: {report}");
    };
    assert!(is_alive(child) && Path::new(profile).exists());
    sent.cancel(None).await.unwrap();
    until(async || !is_alive(browser) && !is_alive(child) && !Path::new(profile).exists()).await;
    install_as_chromium(&project, "exit 1");
    assert_has(&fetch(&batteries, &site.url("/")).await, "Chromium exited");
}

/// Tries each way out, and shows the page only when all have ended.
const APP: &str = r#"
const tag = (name, src) => new Promise(done => {
  document.body.append(Object.assign(document.createElement(name), {src, onload: done, onerror: done}));
});
const socket = host => new Promise(done => { new WebSocket(`ws://${host}/socket`).onclose = done; });
const stun = async () => {
  const peer = new RTCPeerConnection({iceServers: [{urls: 'stun:UDP'}]});
  peer.createDataChannel('a');
  await peer.setLocalDescription();
};
alert('Welcome');
app.innerHTML = '<form><input name=email><input name=city><input type=password></form>';
Promise.allSettled([
  fetch('http://PRIVATE/fetch'), fetch('https://PRIVATE/tls'), fetch('/inward'),
  tag('script', 'http://PRIVATE/script'), tag('iframe', 'http://PRIVATE/frame'),
  socket('PRIVATE'), socket(location.host), stun(),
  fetch('http://FAR/far'),
]).then(async () => {
  const file = await fetch('file://FILE').then(reply => reply.text(), () => 'no file');
  const words = await (await fetch('/words')).text();
  app.innerHTML = `<h1>Rendered</h1><p>${words.repeat(10)}<p>${file} <a href="next">Next</a>`;
});"#;

#[tokio::test]
#[ignore = "needs Chromium"]
async fn chromium_renders_a_page_and_reaches_only_what_the_guard_allows() {
    let (site, private, proxy) = (Site::start().await, Site::start().await, Site::start().await);
    let udp = UdpSocket::bind("127.0.0.1:0").await.unwrap();
    let project = Project::bare().with_env("ALL_PROXY", &proxy.url(""));
    allow(&project, &[site.host()]);
    project.write("notes.txt", "local");
    let app = (APP.replace("PRIVATE", &private.host()).replace("FAR", &unknown_name()))
        .replace("UDP", &udp.local_addr().unwrap().to_string())
        .replace("FILE", project.path("notes.txt").to_str().unwrap());
    site.file("/app.js", "text/javascript", app);
    site.file("/words", "text/plain", "From the API. ");
    site.redirect("/inward", &private.url("/redirected"));
    let batteries = project.batteries().await;

    let page = fetch(&batteries, &site.page("/", SHELL)).await;
    assert_has(&page, "# Rendered\n\nFrom the API.");
    assert_has(&page, &format!("no file [Next]({})", site.url("/next")));
    assert_has(&page, &format!("not in `allow_hosts`: {}.", private.host()));
    assert!(site.asked().contains(&"/socket".to_owned()), "{:?}", site.asked());

    let leaving = format!("<script>location = '{}'</script>", private.page("/", "internal"));
    let page = fetch(&batteries, &site.page("/leaving", leaving)).await;
    assert_has(&page, "Chromium could not open");

    assert_eq!(private.asked(), [""; 0]);
    assert!(udp.try_recv(&mut [0; 100]).is_err());
    // Chromium asked for nothing on its own behalf.
    let asked = std::collections::BTreeSet::from_iter(proxy.asked());
    assert_eq!(asked, [format!("http://{}/far", unknown_name())].into());
}

#[tokio::test]
async fn a_chromium_that_an_agent_could_have_written_is_never_run() {
    let site = Site::start().await;
    let project = super::project(&[site.host()]);
    project.write("tools/chromium", "#!/bin/sh\n");
    fs::set_permissions(project.path("tools/chromium"), PermissionsExt::from_mode(0o755)).unwrap();
    let outside = |name| project.home().join(name);
    symlink(project.path("tools"), outside("linked")).unwrap();
    symlink(project.path("tools/chromium"), outside("chromium")).unwrap();
    let folders = ["tools".into(), project.path("tools"), outside("linked"), outside("")];
    let path = std::env::join_paths(folders).unwrap();
    let project = project.with_env("PATH", path.to_str().unwrap());
    let page = fetch(&project.batteries().await, &site.page("/", SHELL)).await;
    assert_has(&page, "Chromium is not installed");
}
