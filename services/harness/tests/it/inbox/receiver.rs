//! A webhook's receiver.

use std::sync::{Arc, Mutex};

use axum::http::{HeaderMap, StatusCode};

use crate::support::*;

const PATH: &str = "/services/dummy-token-of-the-hook";

/// Answers with the given statuses, and then with 200.
pub struct Receiver {
    pub url: String,
    received: Arc<Mutex<Vec<(HeaderMap, String)>>>,
}

impl Receiver {
    pub async fn serve(statuses: &'static [u16]) -> Self {
        let received = Arc::new(Mutex::new(Vec::new()));
        let log = received.clone();
        let take = move |headers: HeaderMap, body: String| async move {
            let mut log = log.lock().unwrap();
            log.push((headers, body));
            let status = statuses.get(log.len() - 1).copied().unwrap_or(200);
            (StatusCode::from_u16(status).unwrap(), [("location", "/elsewhere")], PATH)
        };
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}{PATH}", listener.local_addr().unwrap());
        tokio::spawn(axum::serve(listener, axum::Router::new().fallback(take)).into_future());
        Self { url, received }
    }

    pub fn attach(&self, project: &Project, mut webhook: Value) {
        project.write(
            "../home/.planck/.env",
            format!("HOOK={}\nA_TOKEN=dummy-token-0123456789", self.url),
        );
        webhook["url"] = json!("${HOOK}");
        project.configure(|config| config["webhook"] = webhook);
    }

    pub fn count(&self) -> usize {
        self.received.lock().unwrap().len()
    }

    pub async fn request(&self, index: usize) -> (HeaderMap, String) {
        until(async || self.count() > index).await;
        self.received.lock().unwrap()[index].clone()
    }

    pub async fn message(&self, index: usize) -> Value {
        serde_json::from_str(&self.request(index).await.1).unwrap()
    }
}

/// The latest message, once it is delivered or given up.
pub async fn settled(server: &Server) -> Value {
    let latest = async || server.get("/api/webhook").await["messages"][0].clone();
    until(async || latest().await["pending"] == false).await;
    latest().await
}
