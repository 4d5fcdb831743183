//! Turns a server's request for input into questions to a person. No model sees the answers, and
//! none can give them.

use std::sync::Mutex;

use planck_agent::ToolContext;
use planck_config::{Secrets, lock, sha256_hex};
use planck_protocol::board::Work;
use reqwest::Url;
use serde_json::{Map, Value, json};

use super::card_answers::CardAnswers;
use super::form::{self, Field};
use crate::text::truncate;

const ACCEPT: &str = "Accept";
const DECLINE: &str = "Decline";
const DONE: &str = "Done";
const SEND: &str = "Send";
const AGAIN: &str = "Start again";
const MAX_FIELDS: usize = 50;
const MAX_QUESTION_CHARS: usize = 4_000;
const MAX_QUOTED_CHARS: usize = 300;

/// Asks on behalf of one call of a tool.
pub(super) struct Asker {
    pub context: ToolContext,
    pub server: String,
    pub secrets: Secrets,
    /// The tool's name and its arguments.
    pub call: String,
    pub card_answers: CardAnswers,
    /// For the model: why a question had no answer.
    pub notes: Mutex<Vec<String>>,
}

/// Who is shown a call's question. Calls with the same audience can stand in for each other.
#[derive(PartialEq)]
pub(super) enum Audience {
    Session(String),
    /// A card names the call, and its answer is kept for that call.
    Card {
        bead: String,
        call: String,
    },
}

/// Why a request is not accepted.
enum Refusal {
    Declined,
    /// Nobody could be asked, so the model is told this.
    Unasked(&'static str),
}

const NOBODY: Refusal = Refusal::Unasked(
    "Nobody was there to answer, so it was declined. Do not work around that; say what is needed.",
);

const WANTS_SECRET: Refusal = Refusal::Unasked(
    "Its form wants a password or a key, and answers are stored, so it was declined. Do not ask \
     for it yourself: the user can give it in the `env` or `headers` of the server's entry.",
);

/// The `params` of `elicitation/create`.
struct Request {
    message: String,
    fields: Vec<Field>,
    url: Option<Url>,
}

pub(super) fn declined() -> Value {
    json!({"action": "decline"})
}

impl Asker {
    pub async fn audience(&self) -> Audience {
        match self.context.bead().await {
            Some(bead) => Audience::Card { bead, call: self.call.clone() },
            None => Audience::Session(self.context.caller.session.clone()),
        }
    }

    /// MCP's result for a request with these `params`.
    pub async fn answer(&self, params: &Value) -> Value {
        let answered = async {
            let request = Request::of(params)?;
            let content = match self.context.bead().await {
                Some(bead) => self.ask_on_card(&bead, &request).await?,
                None => self.ask_now(&request).await?,
            };
            Ok(request.url.is_none().then_some(content))
        };
        match answered.await {
            Ok(Some(content)) => json!({"action": "accept", "content": content}),
            Ok(None) => json!({"action": "accept"}),
            Err(Refusal::Declined) => declined(),
            Err(Refusal::Unasked(why)) => {
                let asked = self.shown(&form::plain(&params["message"]), MAX_QUOTED_CHARS);
                lock(&self.notes).push(format!("[The server asked the user {asked:?}. {why}]"));
                declined()
            }
        }
    }

    /// One question for each field, and a last look at the answers if there are several.
    async fn ask_now(&self, request: &Request) -> Result<Map<String, Value>, Refusal> {
        let heading = self.heading(request, "");
        if request.fields.is_empty() {
            let consent = request.consent();
            while !is(&self.ask(&heading, &[consent], request, None).await?, consent) {}
            return Ok(Map::new());
        }
        'form: loop {
            let mut content = Map::new();
            for field in &request.fields {
                let value = self.ask_field(&heading, request, field).await?;
                content.extend(value.map(|value| (field.name.clone(), value)));
            }
            if request.fields.len() == 1 {
                return Ok(content);
            }
            let lines = content.iter().map(|(name, it)| format!("\n{name}: {}", form::plain(it)));
            let review = format!("{heading}\n\nSend these answers?{}", String::from_iter(lines));
            loop {
                match self.ask(&review, &[SEND, AGAIN], request, None).await? {
                    answer if is(&answer, SEND) => return Ok(content),
                    answer if answer.trim().eq_ignore_ascii_case(AGAIN) => continue 'form,
                    _ => {}
                }
            }
        }
    }

    async fn ask_field(
        &self,
        heading: &str,
        request: &Request,
        field: &Field,
    ) -> Result<Option<Value>, Refusal> {
        let (options, mut problem) = (field.options(), String::new());
        let options = Vec::from_iter(options.iter().map(String::as_str));
        loop {
            let question = format!("{problem}{heading}\n\n{}", field.describe());
            match field.read(&self.ask(&question, &options, request, Some(field)).await?) {
                Ok(value) => return Ok(value),
                Err(why) => problem = format!("That did not fit: {why}\n\n"),
            }
        }
    }

    /// Every question can be declined.
    async fn ask(
        &self,
        question: &str,
        options: &[&str],
        request: &Request,
        field: Option<&Field>,
    ) -> Result<String, Refusal> {
        let options = options.iter().filter(|it| **it != DECLINE).chain([&DECLINE]);
        let options = options.map(|option| self.shown(option, MAX_QUOTED_CHARS)).collect();
        let (text, link) =
            (self.shown(question, MAX_QUESTION_CHARS), request.url.as_ref().map(Url::to_string));
        let answer = self.context.ask_person(&text, options, link).await.ok_or(NOBODY)?;
        if declines(&answer, field) { Err(Refusal::Declined) } else { Ok(answer) }
    }

    /// No call waits for a card's answer. The question is left there, and the answer is used when a
    /// later worker makes the same call and the server asks the same again.
    async fn ask_on_card(
        &self,
        bead: &str,
        request: &Request,
    ) -> Result<Map<String, Value>, Refusal> {
        let call = format!(" during the call {}", self.shown(&self.call, MAX_QUOTED_CHARS));
        let text = format!("{}\n\n{}", self.heading(request, &call), request.how_to_answer());
        let whole = sha256_hex(format!("{}\0{text}", self.call).as_bytes());
        let question = self.card_answers.wording(&self.shown(&text, MAX_QUESTION_CHARS), &whole);
        let mut is_retry = false;
        if let Some(answer) = self.card_answers.take(bead, &question).await {
            match request.read(&answer)? {
                Some(content) => return Ok(content),
                None => is_retry = true,
            }
        }
        self.card_answers.put_back(bead).await;
        let question = CardAnswers::asked_as(&question, is_retry);
        Err(Refusal::Unasked(match self.context.ask_on_card(question).await {
            true => {
                "It was declined for now. The bead's card shows the question, and your work is kept."
            }
            false => {
                "It was declined, since the bead's card has another question. Call again later."
            }
        }))
    }

    fn heading(&self, request: &Request, occasion: &str) -> String {
        let address = request.url.iter().map(|url| {
            let host = url.host_str().unwrap_or_default();
            format!("\n\nIt wants you to open this address at {host}:\n{url}")
        });
        let (server, message, address) =
            (&self.server, &request.message, String::from_iter(address));
        format!("{}`{server}` asks{occasion}:\n{message}{address}", Work::FROM_SERVER)
    }

    /// A server's text without its keys, and without characters that steer a terminal.
    fn shown(&self, text: &str, max_chars: usize) -> String {
        let text = self.secrets.mask(text).replace(|c: char| c.is_control() && c != '\n', " ");
        truncate(&text, max_chars)
    }
}

impl Request {
    fn of(params: &Value) -> Result<Self, Refusal> {
        let unusable = || Refusal::Unasked("Its form or address was unusable, so it was declined.");
        let url = match params["mode"].as_str() {
            Some("url") => {
                let url = params["url"].as_str().and_then(|url| Url::parse(url).ok());
                Some(
                    url.filter(|it| matches!(it.scheme(), "http" | "https"))
                        .ok_or_else(unusable)?,
                )
            }
            Some("form") | None => None,
            Some(_) => return Err(unusable()),
        };
        let fields =
            if url.is_some() { Vec::new() } else { form::fields(&params["requestedSchema"]) };
        if fields.len() > MAX_FIELDS {
            return Err(unusable());
        }
        let message =
            truncate(params["message"].as_str().unwrap_or_default(), MAX_QUESTION_CHARS / 2);
        if fields.iter().any(|field| field.wants_secret(&message)) {
            return Err(WANTS_SECRET);
        }
        Ok(Self { message, fields, url })
    }

    /// The answer that accepts a request without fields.
    fn consent(&self) -> &'static str {
        if self.url.is_some() { DONE } else { ACCEPT }
    }

    fn how_to_answer(&self) -> String {
        let fields = String::from_iter(self.fields.iter().map(|it| format!("\n{}", it.describe())));
        match self.fields.len() {
            0 => format!("Answer {} or {DECLINE}.", self.consent()),
            1 => format!("Answer {DECLINE}, or with the value of:{fields}"),
            _ => format!("Answer {DECLINE}, or with a line `name: value` for each of:{fields}"),
        }
    }

    /// Reads an answer to the whole form. None if it does not fit.
    fn read(&self, answer: &str) -> Result<Option<Map<String, Value>>, Refusal> {
        let only = self.fields.first().filter(|_| self.fields.len() == 1);
        if declines(answer, only) {
            return Err(Refusal::Declined);
        } else if self.fields.is_empty() {
            return Ok(is(answer, self.consent()).then(Map::new));
        }
        let mut given = vec![if only.is_some() { answer } else { "" }; self.fields.len()];
        for line in answer.lines().filter(|line| only.is_none() && !line.trim().is_empty()) {
            let (name, value) = line.split_once(':').unwrap_or_default();
            match self.fields.iter().position(|it| it.name.eq_ignore_ascii_case(name.trim())) {
                Some(at) => given[at] = value,
                None => return Ok(None),
            }
        }
        let values = self.fields.iter().zip(given).filter_map(|(field, answer)| {
            field.read(answer).map(|value| Some((field.name.clone(), value?))).transpose()
        });
        Ok(values.collect::<Result<_, _>>().ok())
    }
}

/// Whether `answer` is this word of consent, or a plain yes.
fn is(answer: &str, consent: &str) -> bool {
    [consent, "yes"].iter().any(|word| answer.trim().eq_ignore_ascii_case(word))
}

fn declines(answer: &str, field: Option<&Field>) -> bool {
    match field {
        Some(field) => field.is_word(answer, DECLINE),
        None => [DECLINE, "no"].iter().any(|word| answer.trim().eq_ignore_ascii_case(word)),
    }
}
