//! Random replies in every protocol: respelt, cut anywhere, and damaged.

use fastrand::Rng;
use planck_headless::ai::{self, Message, Model, Protocol, Provider};
use reqwest::header::CONTENT_LENGTH;

use crate::support::*;

const ROUTES: [(Protocol, &str); 4] = [
    (Protocol::Anthropic, "v1/messages"),
    (Protocol::Chat, "v1/chat/completions"),
    (Protocol::Responses, "v1/responses"),
    (Protocol::Gemini, "v1beta/models/m:streamGenerateContent?alt=sse"),
];
const PIECES: [&str; 12] =
    ["word", " ", "\n", "\r\n\r\n", "é", "🦀", "\"", "\\", "data: ", "[DONE]", "\u{2028}", "\0"];
const ODD_VALUES: [&str; 8] =
    ["null", "-1", "1e99", "18446744073709551615", "[]", "{}", "\"\"", "true"];

/// A server whose next reply can be set, and a model on it.
struct Line {
    server: ScriptedModel,
    next: std::sync::mpsc::Sender<Reply>,
    model: Model,
}

impl Line {
    async fn open(protocol: Protocol) -> Self {
        let (next, replies) = std::sync::mpsc::channel();
        let replies = std::sync::Mutex::new(replies);
        let server = ScriptedModel::serve(move |_| replies.lock().unwrap().recv().unwrap()).await;
        let provider = Provider::new("test", protocol).with_base_url(&server.url()).unwrap();
        Self { model: Model::new(provider.with_retries(0), "m"), server, next }
    }

    async fn decode(&self, reply: Reply) -> Option<Value> {
        self.next.send(reply).unwrap();
        let stream = self.model.stream(&ai::Request::new("", &[], &[Message::user("go")]));
        let reply = eventually(stream.complete()).await.ok()?;
        let calls: Vec<_> = reply.calls().map(|call| json!(call.arguments().ok())).collect();
        Some(json!({"text": reply.text(), "thinking": reply.thinking(), "calls": calls}))
    }

    /// The reply as it goes over the wire, in answer to the latest request.
    async fn record(&self, reply: Reply, route: &str) -> String {
        self.next.send(reply).unwrap();
        let Request { mut headers, body, .. } = self.server.requests().pop().unwrap();
        headers.remove(CONTENT_LENGTH);
        let request = Server::client().post(format!("{}/{route}", self.server.url()));
        let response = request.headers(headers).json(&body).send().await.unwrap();
        response.error_for_status().unwrap().text().await.unwrap()
    }
}

fn random_reply(rng: &mut Rng) -> (Reply, Value) {
    let count = rng.usize(..4);
    let mut text =
        || (0..rng.usize(..8)).fold("x".to_owned(), |text, _| text + rng.choice(PIECES).unwrap());
    let (said, thought) = (text(), text());
    let calls: Vec<_> = (0..count).map(|_| json!({"text": text(), "list": [1, null]})).collect();
    let reply = says(&said).thinking(&thought);
    let reply = calls.iter().fold(reply, |reply, call| reply.and_calls("tool", call.clone()));
    (reply, json!({"text": said, "thinking": thought, "calls": calls}))
}

/// The same events, in other spellings that the format allows.
fn respell(wire: &str, rng: &mut Rng) -> String {
    let ending = rng.choice(["\n", "\r\n", "\r"]).unwrap();
    let lines = wire.lines().map(|line| match rng.u8(..4) {
        0 => format!(": a comment{ending}{line}{ending}"),
        1 => line.replacen(": ", ":", 1) + ending,
        _ => format!("{line}{ending}"),
    });
    lines.collect()
}

/// Drops, repeats or moves a line, or gives one of its fields a value of another kind.
fn damage(wire: &str, rng: &mut Rng) -> String {
    let mut lines: Vec<_> = wire.split("\n").map(str::to_owned).collect();
    for _ in 0..rng.usize(1..4) {
        let (at, other) = (rng.usize(..lines.len()), rng.usize(..lines.len()));
        let data = lines[at].strip_prefix("data: ").and_then(|it| it.parse::<Value>().ok());
        match (data, rng.u8(..4)) {
            (_, 0) => lines.swap(at, other),
            (Some(mut data), _) => {
                *random_part(&mut data, rng) = rng.choice(ODD_VALUES).unwrap().parse().unwrap();
                lines[at] = format!("data: {data}");
            }
            (None, _) => lines[at] = format!("\n{}\n", lines[other]),
        }
    }
    lines.join("\n")
}

fn random_part<'a>(value: &'a mut Value, rng: &mut Rng) -> &'a mut Value {
    let size = value.as_array().map(Vec::len).or(value.as_object().map(|it| it.len()));
    let Some(size @ 1..) = size.filter(|_| rng.u8(..8) > 0) else { return value };
    let part = match value {
        Value::Array(parts) => parts.get_mut(rng.usize(..size)),
        other => other.as_object_mut().unwrap().values_mut().nth(rng.usize(..size)),
    };
    random_part(part.unwrap(), rng)
}

#[tokio::test]
async fn a_reply_decodes_alike_however_it_is_spelt_and_never_in_part() {
    for (protocol, route) in ROUTES {
        let line = Line::open(protocol).await;
        for seed in 0..25 {
            println!("{protocol:?}, seed {seed}");
            let rng = &mut Rng::with_seed(seed);
            let (reply, expected) = random_reply(rng);
            assert_eq!(line.decode(reply.clone()).await.as_ref(), Some(&expected));
            let wire = line.record(reply, route).await;
            let respelt = raw(respell(&wire, rng));
            let respelt = if seed % 8 == 0 { respelt.bytewise() } else { respelt };
            assert_eq!(line.decode(respelt).await.as_ref(), Some(&expected));
            for _ in 0..8 {
                let cut = &wire.as_bytes()[..rng.usize(..wire.len())];
                let decoded = line.decode(raw(cut)).await;
                assert!(
                    decoded.is_none_or(|it| it == expected),
                    "{}",
                    String::from_utf8_lossy(cut)
                );
            }
        }
    }
}

#[tokio::test]
async fn a_damaged_reply_brings_no_panic_and_no_hang() {
    for (protocol, route) in ROUTES {
        let (line, mut refused) = (Line::open(protocol).await, 0);
        for seed in 0..10 {
            println!("{protocol:?}, seed {seed}");
            let rng = &mut Rng::with_seed(seed);
            let (reply, _) = random_reply(rng);
            line.decode(reply.clone()).await.unwrap();
            let wire = line.record(reply, route).await;
            for _ in 0..30 {
                refused += usize::from(line.decode(raw(damage(&wire, rng))).await.is_none());
            }
        }
        assert!(refused > 0, "the damage never reached the decoder");
    }
}
