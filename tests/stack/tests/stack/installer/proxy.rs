//! `--bind` and `--public-url`, behind nginx with TLS and the manual's configuration.

use std::net::{SocketAddr, TcpStream};
use std::process::Child;

use reqwest::redirect::Policy;
use reqwest::{Certificate, Client, Response};

use super::*;

/// Where the stack is published: loopback, but not what the default is.
pub const BIND: &str = "127.0.0.2";
const NAME: &str = "planck.example.test";

pub struct Nginx {
    pub url: String,
    client: Client,
    address: SocketAddr,
    process: Child,
}

impl Nginx {
    pub fn start(stack: &Stack) -> Self {
        let address = SocketAddr::from(([127, 0, 0, 1], free_port()));
        let certified = rcgen::generate_simple_self_signed([NAME.to_owned()]).unwrap();
        let manual = stack.read(stack.checkout.join("docs/guides/stack.md"));
        let location = manual.split("```nginx").nth(1).unwrap().split("```").next().unwrap();
        let location = location.replace("127.0.0.1:4000", &format!("{BIND}:{}", stack.port));
        let folders = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"];
        let folders = folders.map(|kind| format!("{kind}_temp_path {kind};")).concat();
        let config = format!(
            "daemon off; master_process off; pid pid; events {{}}
             http {{ access_log off; {folders} server {{ listen {address} ssl;
             ssl_certificate site.pem; ssl_certificate_key site.pem; {location} }} }}"
        );
        let pem = certified.cert.pem();
        stack.write("../nginx/site.pem", &(certified.signing_key.serialize_pem() + &pem));
        stack.write("../nginx/nginx.conf", &config);
        let folder = own(stack, "nginx");
        let arguments = ["-p", text(&folder), "-c", "nginx.conf", "-e", "stderr"];
        let process = stack.as_user("/usr/sbin/nginx", &arguments).spawn().unwrap();
        let client = Client::builder()
            .no_proxy()
            .resolve(NAME, address)
            .tls_certs_only([Certificate::from_pem(pem.as_bytes()).unwrap()])
            .redirect(Policy::none())
            .timeout(PATIENCE);
        let url = format!("https://{NAME}:{}", address.port());
        Self { url, client: client.build().unwrap(), address, process }
    }

    /// As a browser that opens the link would.
    pub async fn serves_a_chat(&self, stack: &Stack, link: &str) {
        until(async || TcpStream::connect(self.address).map_err(|error| error.to_string())).await;
        assert!(TcpStream::connect(("127.0.0.1", stack.port)).is_err());
        let Self { client, url, .. } = self;
        assert_eq!(link, format!("{url}/login?key={}", stack.key()));
        let sessions = format!("{url}/api/sessions");
        assert_eq!(client.get(&sessions).send().await.unwrap().status(), 401);

        let login = client.get(link).send().await.unwrap();
        let cookie = login.headers()["set-cookie"].to_str().unwrap();
        assert_has(&cookie, "; Secure");
        let cookie = cookie.split(';').next().unwrap();
        let post = async |address: &str, origin: &str, body: Value| {
            let request = client.post(address).header("cookie", cookie).header("origin", origin);
            request.json(&body).send().await.unwrap()
        };
        assert_eq!(post(&sessions, "https://other.example.test", json!({})).await.status(), 403);
        let session: Value = post(&sessions, url, json!({})).await.json().await.unwrap();
        let session = format!("{sessions}/{}", session["id"].as_str().unwrap());

        // The turn waits for the answer, so a proxy that held events back would never show these.
        let events = client.get(format!("{session}/events")).header("cookie", cookie);
        let mut events = events.send().await.unwrap();
        let script = json!([["ask_user", {"question": "Which tide?"}]]).to_string();
        assert_eq!(
            post(&format!("{session}/prompt"), url, json!({"text": script})).await.status(),
            200
        );
        arrives(&mut events, "event: question").await;
        assert_eq!(
            post(&format!("{session}/answer"), url, json!({"text": "High"})).await.status(),
            200
        );
        arrives(&mut events, "event: idle").await;

        let upload = client.post(format!("{session}/attachments?name=large.txt"));
        let upload = upload.header("cookie", cookie).body(vec![b'a'; 2 << 20]);
        assert_eq!(upload.send().await.unwrap().status(), 201);
    }
}

impl Drop for Nginx {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

async fn arrives(events: &mut Response, part: &str) {
    let mut seen = String::new();
    while !seen.contains(part) {
        let chunk = events.chunk().await.ok().flatten();
        let chunk = chunk.unwrap_or_else(|| panic!("no {part:?} after:\n{seen}"));
        seen += &String::from_utf8_lossy(&chunk);
    }
}
