//! An HTTP client that is small enough to show each chunk as it was sent.

use scripted_model::ScriptedModel;
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

pub const VERSION_HEADER: &str = "anthropic-version: 2023-06-01\r\n";

pub struct Answer {
    pub status: u16,
    pub head: String,
    stream: BufReader<TcpStream>,
}

/// `target` is a method and a path.
pub async fn send(model: &ScriptedModel, target: &str, headers: &str, body: &str) -> Answer {
    let connection = TcpStream::connect(model.url().trim_start_matches("http://")).await;
    let mut stream = BufReader::new(connection.expect("the server listens"));
    let length = body.len();
    let request = format!(
        "{target} HTTP/1.1\r\nhost: test\r\nconnection: close\r\n{headers}\
         content-length: {length}\r\n\r\n{body}"
    );
    stream.write_all(request.as_bytes()).await.expect("the server reads");
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        assert!(stream.read_line(&mut head).await.expect("a head arrives") > 0, "closed early");
    }
    Answer { status: head[9..12].parse().expect("a status code"), head, stream }
}

impl Answer {
    /// `None` at a clean end, and an error if the connection broke.
    pub async fn chunk(&mut self) -> std::io::Result<Option<Vec<u8>>> {
        let mut line = String::new();
        self.stream.read_line(&mut line).await?;
        let size = usize::from_str_radix(line.trim(), 16).map_err(std::io::Error::other)?;
        let mut chunk = vec![0; size + 2];
        self.stream.read_exact(&mut chunk).await?;
        chunk.truncate(size);
        Ok((size > 0).then_some(chunk))
    }

    pub async fn chunks(mut self) -> Vec<Vec<u8>> {
        let mut chunks = Vec::new();
        while let Some(chunk) = self.chunk().await.expect("the body ends cleanly") {
            chunks.push(chunk);
        }
        chunks
    }

    pub async fn text(mut self) -> String {
        if self.head.contains("transfer-encoding: chunked") {
            return String::from_utf8(self.chunks().await.concat()).expect("the body is UTF-8");
        }
        let mut text = String::new();
        self.stream.read_to_string(&mut text).await.expect("the body is UTF-8");
        text
    }

    pub async fn json(self) -> Value {
        serde_json::from_str(&self.text().await).expect("the body is JSON")
    }

    pub async fn events(self) -> Vec<Value> {
        let (status, text) = (self.status, self.text().await);
        assert_eq!(status, 200, "{text}");
        let data = text.lines().filter_map(|line| line.strip_prefix("data: "));
        data.filter(|data| *data != "[DONE]")
            .map(|data| serde_json::from_str(data).expect("each event is JSON"))
            .collect()
    }
}
