//! Reads one reply, through as many attempts as it takes.

use std::io;
use std::pin::Pin;
use std::time::Duration;

use bytes::Bytes;
use futures::{Stream, StreamExt, stream};
use serde_json::Value;
use sse_stream::{Sse, SseStream};
use tokio::time::{sleep, timeout};

use crate::attempt::Attempt;
use crate::cloud::{self, AsSse};
use crate::concessions::Concessions;
use crate::deadline::Deadline;
use crate::protocol::{self, Draft, Progress};
use crate::{Content, Error, ErrorKind, Message, Model, Provider, Reply, Request, Usage};
use crate::{error_parsing, http, retry, tokens};

const MAX_STREAM_BYTES: usize = 128 << 20;
/// Pings and comments keep a stream alive, but only for this many idle timeouts.
const KEEP_ALIVE_TIMEOUTS: u32 = 6;
/// How long a reply that is already whole waits for its usage, or for the body to end.
const TAIL_TIMEOUT: Duration = Duration::from_secs(5);
/// The most times that a paused Gemini reply is continued. After that it counts as cut short.
const MAX_CONTINUATIONS: u32 = 16;

/// Something that happens while a reply arrives.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Event {
    /// More of its text.
    Text(String),
    /// More of its reasoning.
    Thinking(String),
    /// The attempt failed. Discard the text and reasoning that it gave.
    #[non_exhaustive]
    Retry {
        /// Which retry comes next, from 1.
        attempt: u32,
        /// How long before it starts.
        wait: Duration,
        /// What went wrong.
        cause: Error,
    },
    /// The provider paused the reply, and another request will fetch the rest.
    Paused,
}

type Frames = Pin<Box<dyn Stream<Item = Result<Sse, sse_stream::Error>> + Send>>;

enum State {
    Due(Duration),
    Reading(Frames, Deadline),
    Over,
}

/// A reply on its way. Read it with [`next`](Self::next), then take it with
/// [`into_reply`](Self::into_reply).
pub struct ReplyStream {
    model: Model,
    /// The model's provider with a header for this request alone, if it needs one.
    provider: Option<Provider>,
    body: Bytes,
    /// The body of the next request, if that goes on with a paused reply.
    continued_body: Option<Bytes>,
    continuations: u32,
    has_images: bool,
    /// The estimated tokens of the request.
    sent: u64,
    unfinished: Option<Usage>,
    state: State,
    draft: Draft,
    retries: u32,
    allowed_retries: u32,
    has_been_silent: bool,
    /// What `body` goes without. The model remembers it once the reply is whole.
    concessions: Concessions,
    attempt: Option<Attempt>,
}

impl ReplyStream {
    pub(crate) fn new(model: Model, request: &Request<'_>) -> Self {
        let body = protocol::encode(&model, request);
        let parts = request.messages.iter().flat_map(Message::content);
        let images = parts.filter_map(|part| match part {
            Content::Image(image) if model.takes_images() => Some(image),
            _ => None,
        });
        let has_images = images.clone().next().is_some();
        let (sent, concessions) = (tokens::of_body(&body, images), model.concessions());
        Self {
            has_images,
            sent,
            allowed_retries: model.provider().retries,
            provider: protocol::with_cache_header(model.provider(), request),
            model,
            body: concessions.apply(body, sent).into(),
            continued_body: None,
            continuations: 0,
            unfinished: None,
            state: State::Due(Duration::ZERO),
            draft: Draft::default(),
            retries: 0,
            has_been_silent: false,
            concessions,
            attempt: None,
        }
    }

    /// The next event, or `None` once the reply is complete. An error is final: transient errors
    /// have already been retried.
    pub async fn next(&mut self) -> Result<Option<Event>, Error> {
        loop {
            if let Some(event) = self.draft.events.pop_front() {
                return Ok(Some(event));
            }
            let step = match &self.state {
                State::Over => return Ok(self.resume()),
                State::Due(wait) => self.connect(*wait).await,
                State::Reading(..) => self.read().await,
            };
            match step {
                // Not before, since a gateway may answer 200 and then refuse in its stream.
                Ok(()) if matches!(self.state, State::Over) => {
                    self.model.remember(&self.concessions)
                }
                Ok(()) => {}
                Err(error) => {
                    let retry = self.fail(error)?;
                    // A caller that wants no retries takes any event for the start of a reply.
                    self.draft.events.extend((self.allowed_retries > 0).then_some(retry));
                }
            }
        }
    }

    /// Takes what was used by requests that failed or paused since this was last called. The
    /// provider charges for them, and the reply's own usage leaves them out.
    pub fn take_unfinished_usage(&mut self) -> Option<Usage> {
        self.unfinished.take()
    }

    /// The reply. An incomplete one has only its text and usage so far, and stops with
    /// [`Stop::Interrupted`](crate::Stop). Unfinished reasoning and calls are of no use, and are
    /// dropped.
    pub fn into_reply(mut self) -> Reply {
        let whole = matches!(self.state, State::Over) && self.draft.progress != Progress::Open;
        let usage = if whole || matches!(self.state, State::Reading(..)) {
            self.draft.take_usage(&self.model, self.sent)
        } else {
            Usage::default()
        };
        let reply = self.draft.finish(&self.model, whole, usage);
        if let Some(attempt) = self.attempt {
            attempt.answered(&self.model, whole, reply.usage);
        }
        reply
    }

    /// The same stream, which gives up at its first error.
    pub fn without_retries(mut self) -> Self {
        self.allowed_retries = 0;
        self
    }

    /// Reads to the end and gives the reply.
    pub async fn complete(mut self) -> Result<Reply, Error> {
        while self.next().await?.is_some() {}
        Ok(self.into_reply())
    }

    async fn connect(&mut self, wait: Duration) -> Result<(), Error> {
        if !wait.is_zero() {
            sleep(wait).await;
        }
        self.attempt = Some(Attempt::begin());
        let provider = self.provider.as_ref().unwrap_or(self.model.provider());
        let body = self.continued_body.take().unwrap_or_else(|| self.body.clone());
        let (url, body) = cloud::request(&self.model, body);
        let sending = http::send(provider, url, Some(body));
        let sent = timeout(provider.idle_timeout, sending).await;
        let response = sent.map_err(|_| silence(provider.idle_timeout))??;
        self.state =
            State::Reading(frames(response, provider.idle_timeout).await?, Deadline::new());
        self.draft.has_new_content = true;
        Ok(())
    }

    async fn read(&mut self) -> Result<(), Error> {
        let State::Reading(frames, deadline) = &mut self.state else { return Ok(()) };
        let whole = self.draft.progress == Progress::Complete;
        let limit = if whole {
            TAIL_TIMEOUT
        } else {
            self.model.provider().idle_timeout.saturating_mul(KEEP_ALIVE_TIMEOUTS)
        };
        if std::mem::take(&mut self.draft.has_new_content) {
            deadline.renew(limit);
        }
        match deadline.wait(frames.next()).await {
            Some(Some(Ok(frame))) => {
                self.take(&frame)?;
                self.draft.has_new_content |= !whole && self.draft.progress == Progress::Complete;
            }
            _ if whole => self.state = State::Over,
            None => {
                let problem = format!("the server was silent for {limit:?}, but for pings");
                return Err(Error { cut: true, silent: true, ..Error::model_fault(problem) });
            }
            Some(None) => return Err(Error::cut("the stream ended before the reply did")),
            Some(Some(Err(error))) => {
                let broke = Error::cut(format!("the stream broke: {}", http::root_cause(&error)));
                return Err(Error { silent: is_timeout(&error), ..broke });
            }
        }
        if self.draft.progress == Progress::Ended
            && let State::Reading(frames, _) = std::mem::replace(&mut self.state, State::Over)
        {
            // Only a body that was read to its end gives its connection back to the pool.
            tokio::spawn(timeout(
                TAIL_TIMEOUT,
                frames.take_while(|f| std::future::ready(f.is_ok())).count(),
            ));
        }
        Ok(())
    }

    fn take(&mut self, frame: &Sse) -> Result<(), Error> {
        let data = frame.data.as_deref().unwrap_or_default().trim();
        let protocol = self.model.provider().protocol();
        if data.is_empty() {
            return Ok(());
        }
        if data == "[DONE]" {
            protocol::done(protocol, &mut self.draft);
            return Ok(());
        }
        let parsed = serde_json::from_str::<Value>(data);
        match (frame.event.as_deref(), parsed) {
            (Some("error"), parsed) => {
                Err(error_parsing::from_event(&parsed.unwrap_or(data.into())))
            }
            (_, Ok(json)) if error_parsing::is_error(&json) => {
                Err(error_parsing::from_event(&json))
            }
            (_, Ok(json)) => protocol::decode(protocol, &json, &mut self.draft),
            (Some("ping" | "keepalive"), Err(_)) => Ok(()),
            (_, Err(error)) => Err(Error::transient(format!("an event is not JSON: {error}"))),
        }
    }

    /// Prepares the request for the rest of a paused reply, if this is one.
    fn resume(&mut self) -> Option<Event> {
        let token = self.draft.continuation.take();
        let token = token.filter(|_| self.continuations < MAX_CONTINUATIONS)?;
        let usage = self.count_unfinished();
        if let Some(attempt) = self.attempt.take() {
            attempt.answered(&self.model, true, usage);
        }
        self.continuations += 1;
        self.continued_body = Some(protocol::gemini::continued(&self.body, &token).into());
        (self.draft.progress, self.state) = (Progress::Open, State::Due(Duration::ZERO));
        Some(Event::Paused)
    }

    fn count_unfinished(&mut self) -> Usage {
        let usage = self.draft.take_usage(&self.model, self.sent);
        *self.unfinished.get_or_insert_default() += usage;
        usage
    }

    fn fail(&mut self, mut error: Error) -> Result<Event, Error> {
        // A request that the server turned down before the model began is not charged for.
        let is_charged =
            matches!(self.state, State::Reading(..)) && (error.cut || self.draft.has_begun());
        let usage = if is_charged { self.count_unfinished() } else { Usage::default() };
        self.draft.restart();
        self.state = State::Over;
        let is_changed = !is_charged && self.give_way(&mut error);
        if error.mentions_images && self.has_images && !is_changed {
            error.kind = ErrorKind::ImagesRefused;
        }
        self.retries += u32::from(!is_changed);
        // A silent server may have been generating, at a cost that we cannot count.
        let is_silent_again = error.silent && std::mem::replace(&mut self.has_been_silent, true);
        let allowed = self.allowed_retries.min(if is_silent_again { 1 } else { u32::MAX });
        let wait = if is_changed {
            Ok(Duration::ZERO)
        } else {
            retry::wait(&error, self.retries, allowed)
        };
        if let Some(attempt) = self.attempt.take() {
            attempt.failed(&self.model, &error, wait.is_ok(), usage);
        }
        let provider = self.model.provider();
        let wait = wait.map_err(|e| provider.finish_error(e))?;
        self.state = State::Due(wait);
        let attempt = self.retries.max(1);
        Ok(Event::Retry { attempt, wait, cause: provider.finish_error(error) })
    }

    /// Looks for the part of the request that `error` blames. Returns true if it was ours to give
    /// up, and the request is worth sending again at once.
    fn give_way(&mut self, error: &mut Error) -> bool {
        if error.status.is_none() {
            return false;
        }
        let Ok(mut body) = serde_json::from_slice::<Value>(&self.body) else { return false };
        error.refused_tool = error_parsing::refused_tool(error, &body);
        if error.refused_tool.is_some() {
            // The name of a tool or of its field may be a word such as "image" or "thinking".
            error.mentions_images = false;
            return false;
        }
        let Some(change) = self.concessions.give_way(&mut body, error, &self.model) else {
            return false;
        };
        error.message = format!("{}; asking again {change}", error.message.trim_end_matches('.'));
        self.body = body.to_string().into();
        true
    }
}

fn silence(waited: Duration) -> Error {
    Error { silent: true, ..http::timeout_error(waited) }
}

fn is_timeout(error: &sse_stream::Error) -> bool {
    let cause = std::error::Error::source(error).and_then(|it| it.downcast_ref::<io::Error>());
    cause.is_some_and(|cause| cause.kind() == io::ErrorKind::TimedOut)
}

async fn frames(response: reqwest::Response, idle_timeout: Duration) -> Result<Frames, Error> {
    let media_type = response.headers().get("content-type").and_then(|value| value.to_str().ok());
    if media_type.is_some_and(|t| t.starts_with("application/json") || t.starts_with("text/html")) {
        return Err(http::not_a_stream(response).await);
    }
    let mut as_sse = AsSse::new(media_type);
    let start = (Box::new(response), Deadline::new(), 0);
    let bytes =
        stream::try_unfold(start, move |(mut response, mut deadline, received)| async move {
            let read = deadline.within(idle_timeout, response.chunk()).await;
            let chunk = read
                .ok_or_else(|| io::Error::new(io::ErrorKind::TimedOut, silence(idle_timeout)))?
                .map_err(io::Error::other)?;
            let received = received + chunk.as_ref().map_or(0, Bytes::len);
            if received > MAX_STREAM_BYTES {
                return Err(io::Error::other("it is over 128 MB long"));
            }
            Ok(chunk.map(|chunk| (chunk, (response, deadline, received))))
        });
    let bytes = bytes.map(move |chunk| as_sse.convert(chunk?));
    // Some servers leave out the blank line that ends their last event.
    let closed = bytes.chain(stream::iter([Ok(Bytes::from_static(b"\n\n"))]));
    Ok(Box::pin(SseStream::from_bytes_stream(closed)))
}
