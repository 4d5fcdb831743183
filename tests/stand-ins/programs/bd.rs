//! Beads' command line. It keeps no bead itself: each request reads and writes the Dolt stand-in.

use std::fs;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::Command;
use std::sync::{Arc, Mutex};

use axum::extract::{Request, State};
use axum::http::{Method, StatusCode};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use serde_json::json;
use stand_ins::beads::{Database, router};

use crate::{Arguments, announce, dolt, required};

struct Server {
    name: String,
    allowed_host: String,
    database: Arc<Mutex<Database>>,
    transaction: tokio::sync::Mutex<()>,
}

pub async fn run(arguments: &Arguments) {
    let repository = Command::new("git").args(["rev-parse", "--show-toplevel"]).output();
    assert!(repository.is_ok_and(|it| it.status.success()), "cannot determine repository root");
    let settings = PathBuf::from(required("BEADS_DIR")).join("metadata.json");
    if arguments.0[0] == "init" {
        assert!(!settings.exists(), "this workspace is already initialized");
        let name = init(arguments).await;
        fs::create_dir_all(settings.parent().unwrap()).unwrap();
        return fs::write(settings, name).unwrap();
    }
    let name = fs::read_to_string(settings).expect("no workspace: run bd init");
    dolt::ask(&name, None).await.expect("the database must be there");
    match arguments.0[0].as_str() {
        "serve" => serve(arguments, name).await,
        _ => assert_eq!(arguments.0, ["migrate", "schema"], "unknown command"),
    }
}

/// Gives the name of the database, which keeps what it already holds.
async fn init(arguments: &Arguments) -> &str {
    let connection = ["--server", "--server-host", "--server-port"];
    let others = ["--prefix", "--skip-agents", "--skip-hooks", "--non-interactive", "--quiet"];
    arguments.allow(&[&connection[..], &others].concat());
    assert!(arguments.has("--server"), "bd serve refuses an embedded database");
    let name = arguments.value("--prefix");
    if dolt::ask(name, None).await.is_err() {
        dolt::ask(name, Some(json!([{}, 0]))).await.expect("Dolt must accept the login");
    }
    name
}

async fn serve(arguments: &Arguments, name: String) {
    arguments.allow(&["--addr", "--allow-non-loopback", "--allowed-host", "--auth-token-file"]);
    let address: SocketAddr = arguments.value("--addr").parse().expect("--addr must be numeric");
    assert!(address.ip().is_loopback() || arguments.has("--allow-non-loopback"), "not loopback");
    let token = fs::read_to_string(arguments.value("--auth-token-file")).unwrap().trim().to_owned();
    assert!(!token.is_empty(), "the file holds no token");
    let (database, transaction) = Default::default();
    let allowed_host = arguments.value("--allowed-host").to_owned();
    let server = Arc::new(Server { name, allowed_host, database, transaction });
    let app = router(server.database.clone(), token)
        .layer(from_fn_with_state(server, transact))
        .route("/healthz", get("ok"));
    axum::serve(announce(&address.to_string()).await, app).await.unwrap();
}

async fn transact(State(server): State<Arc<Server>>, request: Request, next: Next) -> Response {
    let host = request.headers()["host"].to_str().unwrap().split(':').next().unwrap();
    if !["localhost", "127.0.0.1", &server.allowed_host].contains(&host) {
        return StatusCode::BAD_REQUEST.into_response();
    }
    let _alone = server.transaction.lock().await;
    let stored = dolt::ask(&server.name, None).await;
    {
        let database = &mut *server.database.lock().unwrap();
        database.is_down = stored.is_err();
        if let Ok(stored) = stored {
            (database.issues, database.clock) = serde_json::from_value(stored).unwrap();
        }
    }
    let writes = request.method() != Method::GET;
    let response = next.run(request).await;
    if writes && response.status().is_success() {
        let changed = server.database.lock().map(|it| json!([it.issues, it.clock])).unwrap();
        dolt::ask(&server.name, Some(changed)).await.unwrap();
    }
    response
}
