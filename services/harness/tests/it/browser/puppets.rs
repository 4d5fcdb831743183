//! A model and a network that a test works by hand.

use std::convert::Infallible;

use axum::body::Body;
use axum::routing::post;
use futures::stream;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{mpsc, watch};

use crate::support::*;

/// A model whose replies are dictated piece by piece.
pub struct Puppet {
    url: String,
    requests: mpsc::UnboundedReceiver<Voice>,
}

/// One reply.
pub struct Voice(mpsc::UnboundedSender<String>);

/// Passes connections on to a port, and can drop them.
pub struct Relay {
    pub port: u16,
    target: watch::Sender<Option<u16>>,
}

impl Puppet {
    pub async fn start() -> Self {
        let (asked, requests) = mpsc::unbounded_channel();
        let answer = async move |_: axum::body::Bytes| {
            let (voice, mut pieces) = mpsc::unbounded_channel();
            let _ = asked.send(Voice(voice));
            let body = stream::poll_fn(move |cx| {
                pieces.poll_recv(cx).map(|piece| piece.map(Ok::<_, Infallible>))
            });
            ([("content-type", "text/event-stream")], Body::from_stream(body))
        };
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let app = axum::Router::new().route("/v1/chat/completions", post(answer));
        tokio::spawn(axum::serve(listener, app).into_future());
        Self { url, requests }
    }

    /// Makes it the project's default model, `puppet`.
    pub fn join(&self, project: &Project) {
        project.add_model(json!({"id": "puppet", "model": "puppet", "provider": "puppet", "context_window": 1_000_000}));
        project.configure(|config| {
            config["providers"]["puppet"] =
                json!({"type": "openai", "base_url": self.url, "has_api_key": false});
            config["default_model"] = json!("puppet");
        });
    }

    pub async fn asked(&mut self) -> Voice {
        eventually(self.requests.recv()).await.unwrap()
    }
}

impl Voice {
    pub fn think(&self, text: &str) {
        self.send(json!({"reasoning_content": text}));
    }

    pub fn say(&self, text: &str) {
        self.send(json!({"content": text}));
    }

    pub fn finish(self) {
        self.0.send(chat_stream(&[], "stop")).unwrap();
    }

    fn send(&self, delta: Value) {
        self.0.send(format!("data: {}\n\n", json!({"choices": [{"delta": delta}]}))).unwrap();
    }
}

impl Relay {
    pub async fn to(server: &Server) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (target, watched) = watch::channel(server.link.port());
        let port = listener.local_addr().unwrap().port();
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(pass_on(client, watched.clone()));
            }
        });
        Self { port, target }
    }

    /// Drops every connection, and the new ones too.
    pub fn cut(&self) {
        self.target.send_replace(None);
    }

    pub fn mend(&self, server: &Server) {
        self.target.send_replace(server.link.port());
    }
}

async fn pass_on(mut client: TcpStream, mut target: watch::Receiver<Option<u16>>) -> Option<()> {
    let port = (*target.borrow_and_update())?;
    let mut server = TcpStream::connect(("127.0.0.1", port)).await.ok()?;
    tokio::select! {
        biased;
        _ = target.changed() => None,
        _ = tokio::io::copy_bidirectional(&mut client, &mut server) => None,
    }
}
