//! The handle that a test holds.

use std::collections::{HashMap, VecDeque};
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::Duration;

use axum::Router;
use axum::extract::DefaultBodyLimit;
use axum::serve::ListenerExt;
use serde_json::Value;

use crate::handler::{Script, Shared, handle, lock};
use crate::reply::{Gate, Reply};
use crate::request::Request;

const PATIENCE: Duration = Duration::from_secs(60);

/// A running server. Dropping it closes the port and every open connection.
///
/// It has a thread of its own, so it answers even while a test blocks on a child process.
pub struct ScriptedModel {
    address: SocketAddr,
    shared: Arc<Shared>,
    stop: Gate,
    thread: Option<JoinHandle<()>>,
}

impl ScriptedModel {
    /// Asks `script` about every request that is not refused. A panic in it is a rejection.
    pub async fn serve(script: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Self {
        Self::start(Box::new(move |request| Ok(script(request))))
    }

    /// Gives the replies in order. A request past the end is rejected.
    pub async fn sequence(replies: impl IntoIterator<Item = Reply>) -> Self {
        let replies = Mutex::new(VecDeque::from_iter(replies));
        Self::start(Box::new(move |_| next_reply(&replies)))
    }

    /// One sequence for each model name.
    pub async fn by_model<const N: usize>(scripts: [(&str, Vec<Reply>); N]) -> Self {
        let scripts = HashMap::from(
            scripts.map(|(model, replies)| (model.to_owned(), Mutex::new(replies.into()))),
        );
        Self::start(Box::new(move |request| {
            next_reply(scripts.get(&request.model).ok_or("there is no script for this model")?)
        }))
    }

    fn start(script: Script) -> Self {
        let listener =
            TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).expect("a loopback port is free");
        let address = listener.local_addr().expect("the listener is bound");
        let (shared, stop) = (Arc::new(Shared::new(script)), Gate::default());
        let thread = std::thread::spawn({
            let (shared, stop) = (shared.clone(), stop.clone());
            move || run(listener, shared, stop)
        });
        Self { address, shared, stop, thread: Some(thread) }
    }

    /// `http://127.0.0.1:PORT`
    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// Model requests in order of arrival, refused ones included.
    pub fn requests(&self) -> Vec<Request> {
        self.shared.requests.borrow().iter().map(|request| Request::clone(request)).collect()
    }

    pub fn requests_for(&self, model: &str) -> Vec<Request> {
        sent_to(model, &self.shared.requests.borrow()).cloned().collect()
    }

    /// Waits for the request numbered `count`, from one, to that model. Panics after a minute.
    pub async fn wait_for(&self, model: &str, count: usize) -> Request {
        let index = count.checked_sub(1).expect("requests are counted from one");
        let mut log = self.shared.requests.subscribe();
        let arrival = async {
            loop {
                if let Some(request) = sent_to(model, &log.borrow_and_update()).nth(index) {
                    return request.clone();
                }
                log.changed().await.expect("the log outlives this call");
            }
        };
        tokio::time::timeout(PATIENCE, arrival).await.unwrap_or_else(|_| {
            let (seen, rejections) = (self.requests_for(model).len(), self.rejections());
            panic!("`{model}` had {seen} of {count} requests; rejections: {rejections:#?}")
        })
    }

    /// Why each refused request was refused.
    pub fn rejections(&self) -> Vec<String> {
        lock(&self.shared.rejections).clone()
    }

    /// Fixes the answer to a request that is not for a model. A route with a query wins over one
    /// with only the path.
    pub fn route(&self, path_and_query: &str, json: Value) {
        lock(&self.shared.routes).insert(path_and_query.into(), json);
    }

    /// Panics if a request was refused, or did not extend the previous one to the same model.
    #[track_caller]
    pub fn assert_sound(&self) {
        let rejections = self.rejections();
        assert!(rejections.is_empty(), "requests were rejected: {rejections:#?}");
        let requests = self.shared.requests.borrow().clone();
        let mut previous = HashMap::new();
        for (index, request) in requests.iter().enumerate() {
            let model = &request.model;
            let earlier = previous.insert(model, request);
            if let Some(change) = earlier.and_then(|earlier| request.departure_from(earlier)) {
                panic!("request {index} does not extend the previous one to `{model}`:\n{change}");
            }
        }
    }
}

impl Drop for ScriptedModel {
    fn drop(&mut self) {
        self.stop.open();
        if let Some(thread) = self.thread.take() {
            // A panic there has been printed, and a second one here could abort the test run.
            let _ = thread.join();
        }
    }
}

fn next_reply(replies: &Mutex<VecDeque<Reply>>) -> Result<Reply, String> {
    lock(replies).pop_front().ok_or_else(|| "the script has no more replies".into())
}

fn sent_to<'a>(model: &str, log: &'a [Arc<Request>]) -> impl Iterator<Item = &'a Request> {
    log.iter().map(Arc::as_ref).filter(move |request| request.model == model)
}

/// Returning drops the runtime, and with it the listener and all connections.
fn run(listener: TcpListener, shared: Arc<Shared>, stop: Gate) {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    runtime.expect("a runtime can start").block_on(async {
        listener.set_nonblocking(true).expect("the listener is open");
        let listener = tokio::net::TcpListener::from_std(listener)
            .expect("the listener is open")
            // It fails only if the peer has already gone.
            .tap_io(|connection| drop(connection.set_nodelay(true)));
        let app = Router::new().fallback(handle).layer(DefaultBodyLimit::disable());
        tokio::spawn(axum::serve(listener, app.with_state(shared)).into_future());
        stop.opened().await;
    });
}
