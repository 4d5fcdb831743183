//! A model that speaks the Responses API, the only one that codex knows. It parses no JSON, so
//! that its own work does not grow with the conversation.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver};
use std::time::Instant;

use serde_json::{Value, json};

/// What the model saw of one request.
pub struct Exchange {
    pub bytes: usize,
    pub arrived: Instant,
    pub answered: Instant,
}

/// Answers each request's body with the output item that `reply` gives, and reports each exchange.
pub fn serve(
    reply: impl Fn(&[u8]) -> Value + Send + Sync + 'static,
) -> io::Result<(String, Receiver<Exchange>)> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let url = format!("http://{}/v1", listener.local_addr()?);
    let (report, seen) = mpsc::channel();
    let converse = Arc::new(move |socket: TcpStream| -> io::Result<()> {
        socket.set_nodelay(true)?;
        let mut socket = BufReader::new(socket);
        loop {
            let request = read_message(&mut socket)?;
            let arrived = Instant::now();
            let item = json!({"type": "response.output_item.done", "output_index": 0, "item": reply(&request)});
            let body = frame(&item) + &completed();
            let length = body.len();
            let response = format!(
                "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ncontent-length: {length}\r\n\r\n{body}"
            );
            let _ =
                report.send(Exchange { bytes: request.len(), arrived, answered: Instant::now() });
            socket.get_mut().write_all(response.as_bytes())?;
        }
    });
    std::thread::spawn(move || {
        for socket in listener.incoming().flatten() {
            let converse = converse.clone();
            std::thread::spawn(move || converse(socket));
        }
    });
    Ok((url, seen))
}

pub fn says(text: &str) -> Value {
    json!({"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]})
}

pub fn calls(number: usize, name: &str, arguments: &Value) -> Value {
    json!({"type": "function_call", "call_id": format!("call_{number}"), "name": name, "arguments": arguments.to_string()})
}

pub fn frame(event: &Value) -> String {
    format!("event: {}\ndata: {event}\n\n", event["type"].as_str().unwrap_or_default())
}

pub fn completed() -> String {
    let usage = json!({"input_tokens": 1, "output_tokens": 1, "total_tokens": 2});
    frame(&json!({"type": "response.completed", "response": {"id": "response", "usage": usage}}))
}

/// Reads one HTTP message, and gives its body.
pub fn read_message(socket: &mut BufReader<TcpStream>) -> io::Result<Vec<u8>> {
    let mut length = None;
    for line in socket.lines() {
        match line?.as_str() {
            "" => break,
            line => {
                length =
                    length.or(line.strip_prefix("content-length: ").and_then(|n| n.parse().ok()))
            }
        }
    }
    let mut body = vec![0; length.ok_or(io::ErrorKind::UnexpectedEof)?];
    socket.read_exact(&mut body)?;
    Ok(body)
}
