//! Dolt's accounts and its data folder, without its protocol or SQL. A database is one JSON value,
//! and a connection is one request and one answer.

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fs, io};

use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::{Arguments, first_value, required};

pub async fn serve(arguments: &Arguments) {
    fs::create_dir_all(PathBuf::from(required("HOME")).join(".dolt"))
        .expect("HOME must be writable");
    fs::create_dir_all(".doltcfg").expect("the data folder must be writable");
    let root = json!({
        "host": env::var("DOLT_ROOT_HOST").unwrap_or("localhost".into()),
        "password": env::var("DOLT_ROOT_PASSWORD").unwrap_or_default(),
    });
    let root = first_value(Path::new(".doltcfg/privileges.db"), &root.to_string());
    let root: Value = serde_json::from_str(&root).unwrap();
    let listener = arguments.listen().await;
    fs::write(".init_completed", "").unwrap();
    while let Ok((mut client, peer)) = listener.accept().await {
        let Ok(request) = read(&mut client).await else { continue };
        let is_root = request["user"] == "root" && request["password"] == root["password"];
        let is_admitted = is_root && (root["host"] == "%" || peer.ip().is_loopback());
        let answer = if is_admitted { answer(&request) } else { json!({"error": "Access denied"}) };
        // A client that has left needs no answer.
        let _ = client.write_all(answer.to_string().as_bytes()).await;
    }
}

fn answer(request: &Value) -> Value {
    let file = format!("{}.json", request["database"].as_str().unwrap());
    if let Some(data) = request.get("store") {
        fs::write("next", data.to_string()).unwrap();
        fs::rename("next", &file).unwrap();
    }
    match fs::read(file) {
        Ok(data) => json!({"data": serde_json::from_slice::<Value>(&data).unwrap()}),
        Err(_) => json!({"error": "database not found"}),
    }
}

/// Gives the database, after replacing it with `store`. It connects as bd's variables say.
pub async fn ask(database: &str, store: Option<Value>) -> io::Result<Value> {
    let setting =
        |name: &str, usual: &str| env::var(format!("BEADS_DOLT_{name}")).unwrap_or(usual.into());
    let mut request = json!({
        "user": setting("SERVER_USER", "root"),
        "password": setting("PASSWORD", ""),
        "database": database,
    });
    if let Some(data) = store {
        request["store"] = data;
    }
    let address =
        format!("{}:{}", setting("SERVER_HOST", "127.0.0.1"), setting("SERVER_PORT", "3307"));
    let mut server =
        tokio::time::timeout(Duration::from_secs(5), TcpStream::connect(address)).await??;
    server.write_all(request.to_string().as_bytes()).await?;
    server.shutdown().await?;
    let mut answer = read(&mut server).await?;
    answer["error"]
        .take()
        .as_str()
        .map_or(Ok(answer["data"].take()), |it| Err(io::Error::other(it)))
}

async fn read(stream: &mut TcpStream) -> io::Result<Value> {
    let mut bytes = Vec::new();
    stream.read_to_end(&mut bytes).await?;
    Ok(serde_json::from_slice(&bytes)?)
}
