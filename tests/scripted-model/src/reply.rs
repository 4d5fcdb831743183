//! What a script tells the server to answer, and how to deliver it.

use serde_json::Value;
use tokio::sync::watch;

/// A reply of text, streamed word by word. `says("")` is a reply with no content.
pub fn says(text: &str) -> Reply {
    Reply::new(Content::Speech(Speech { text: text.into(), ..Speech::default() }))
}

/// A reply that calls one tool.
pub fn calls(name: &str, arguments: Value) -> Reply {
    says("").and_calls(name, arguments)
}

/// A JSON body under this status. It does not count as a rejection.
pub fn fails(status: u16, body: Value) -> Reply {
    Reply::new(Content::Failure { status, body })
}

/// These bytes under 200. A signature that occurs in them is accepted when it comes back.
pub fn raw(sse: impl Into<Vec<u8>>) -> Reply {
    Reply::new(Content::Raw(sse.into()))
}

#[derive(Clone)]
pub struct Reply {
    pub(crate) content: Content,
    pub(crate) delivery: Delivery,
}

impl Reply {
    fn new(content: Content) -> Self {
        Self { content, delivery: Delivery::default() }
    }

    pub fn and_calls(mut self, name: &str, arguments: Value) -> Self {
        self.speech().calls.push(Call { id: None, name: name.into(), arguments });
        self
    }

    /// Sets the id of the last call. Default ids are unique, and Gemini's calls have none.
    pub fn call_id(mut self, id: &str) -> Self {
        self.speech().calls.last_mut().expect("`call_id` follows a call").id = Some(id.into());
        self
    }

    /// Puts thinking first in the reply, signed or encrypted as the protocol does.
    pub fn thinking(mut self, text: &str) -> Self {
        self.speech().thinking = Some(text.into());
        self
    }

    /// `input` includes `cached`. The default is a quarter of the request's bytes in, and 10 out.
    pub fn usage(mut self, input: u64, cached: u64, output: u64) -> Self {
        assert!(cached <= input, "`input` includes `cached`");
        self.speech().usage = Some(Usage { input, cached, output });
        self
    }

    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.delivery.headers.push((name.into(), value.into()));
        self
    }

    /// Sends one byte per HTTP chunk.
    pub fn bytewise(mut self) -> Self {
        self.delivery.bytewise = true;
        self
    }

    /// Ends cleanly after the first delta, with no terminal marker. A raw reply is all one delta.
    pub fn cut(mut self) -> Self {
        self.delivery.interruption = Some(Interruption::Cut);
        self
    }

    /// Stays open for ever after the first delta.
    pub fn stalls(self) -> Self {
        self.pauses(&Gate::default())
    }

    /// After the first delta, sends only `frame`, again and again.
    pub fn then_repeats(mut self, frame: &str) -> Self {
        self.delivery.interruption = Some(Interruption::Repeat(frame.to_owned()));
        self
    }

    /// Sends nothing, not even headers, until the gate opens.
    pub fn after(mut self, gate: &Gate) -> Self {
        self.delivery.start = Some(gate.clone());
        self
    }

    /// Stops after the first delta until the gate opens.
    pub fn pauses(mut self, gate: &Gate) -> Self {
        self.delivery.interruption = Some(Interruption::Pause(gate.clone()));
        self
    }

    fn speech(&mut self) -> &mut Speech {
        match &mut self.content {
            Content::Speech(speech) => speech,
            _ => panic!("only `says` and `calls` take calls, thinking or usage"),
        }
    }
}

/// Holds replies back until a test opens it. Once open, it stays open.
#[derive(Clone, Default)]
pub struct Gate(watch::Sender<bool>);

impl Gate {
    pub fn open(&self) {
        self.0.send_replace(true);
    }

    pub(crate) async fn opened(&self) {
        self.0.subscribe().wait_for(|open| *open).await.expect("the gate holds its own sender");
    }
}

#[derive(Clone)]
pub(crate) enum Content {
    Speech(Speech),
    Failure { status: u16, body: Value },
    Raw(Vec<u8>),
}

#[derive(Clone, Default)]
pub(crate) struct Speech {
    pub thinking: Option<String>,
    pub text: String,
    pub calls: Vec<Call>,
    pub usage: Option<Usage>,
}

#[derive(Clone)]
pub(crate) struct Call {
    pub id: Option<String>,
    pub name: String,
    pub arguments: Value,
}

#[derive(Clone, Copy)]
pub(crate) struct Usage {
    pub input: u64,
    pub cached: u64,
    pub output: u64,
}

#[derive(Clone, Default)]
pub(crate) struct Delivery {
    pub headers: Vec<(String, String)>,
    pub bytewise: bool,
    pub start: Option<Gate>,
    pub interruption: Option<Interruption>,
}

#[derive(Clone)]
pub(crate) enum Interruption {
    Cut,
    Pause(Gate),
    Repeat(String),
}
