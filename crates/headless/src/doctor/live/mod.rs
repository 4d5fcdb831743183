//! `planck doctor --live`: a few real requests, which show that a model can do an agent's work.

mod prompts;
mod verdicts;

use planck_agent::ModelChoice;
use planck_ai::{Content, ErrorKind, Event, Message, Model, Reply, Request, Usage};
use planck_config::Error;
use planck_protocol::check::Area::Live;
use planck_protocol::check::Check;

use self::prompts::Prompts;
use self::verdicts::Failure;
use super::Doctor;
use crate::budget::SessionBudget;
use crate::sessionless_usage::count_test;

const USUAL_REQUESTS: u32 = 3;
/// With one for a model that needs examples, and one if no other has hit the cache.
const MOST_REQUESTS: u32 = 5;
const USUAL_OUTPUT_TOKENS: u64 = 400;
/// A model that rambles is cut off here. Its `max_tokens` stays, as that is part of what is tried.
const MAX_REPLY_BYTES: usize = 12_000;

/// A check that is ready to run, and has spent nothing yet.
pub struct LiveCheck<'a> {
    doctor: &'a Doctor<'a>,
    budget: SessionBudget,
    model: Model,
    prompts: Prompts,
    used: Usage,
    requests: u32,
    /// The most that a request after the first has read from the cache.
    cached_tokens: u64,
}

impl Doctor<'_> {
    /// Prepares to try the model that `choice` names. An error if that cannot be used, or if the
    /// budget is used up.
    pub async fn live(&self, choice: &ModelChoice) -> Result<LiveCheck<'_>, Error> {
        let snapshot = self.project.refresh().await;
        let model = snapshot.config.models.resolve(choice).map_err(Error::Config)?.model;
        let budget = SessionBudget::new(self.project.clone(), self.database.clone(), "");
        budget.check_workspace_limits(0.0).await.map_err(Error::Failed)?;
        let prompts = Prompts::for_window(model.context_window().await);
        let used = Usage::default();
        Ok(LiveCheck { doctor: self, budget, model, prompts, used, requests: 0, cached_tokens: 0 })
    }
}

impl LiveCheck<'_> {
    /// What it will send, and what that will cost.
    pub fn describe(&self) -> String {
        let (model, tokens) = (&self.model, self.request(&[]).estimate_tokens());
        let cost = model.cost_of(tokens, USUAL_OUTPUT_TOKENS) * f64::from(MOST_REQUESTS);
        let cost = match model.is_priced() {
            true => {
                format!("That should cost under ${:.2}", (cost * 100.0).ceil().max(1.0) / 100.0)
            }
            false => "Its price is not known".to_owned(),
        };
        format!(
            "This sends {USUAL_REQUESTS} to {MOST_REQUESTS} requests of about {} tokens to {} at {}. \
             {cost}.",
            tokens.next_multiple_of(100),
            model.name(),
            model.provider().base_url(),
        )
    }

    /// Sends the requests. They count as usage, and against the budget.
    pub async fn run(mut self) -> Vec<Check> {
        let mut checks = self.try_all().await;
        let Usage { input_tokens, output_tokens, cost, .. } = self.used;
        let cost = if self.model.is_priced() || cost > 0.0 {
            format!("${cost:.4}")
        } else {
            "at no known price".to_owned()
        };
        let spent = format!("{input_tokens} tokens in and {output_tokens} out, {cost}");
        checks.push(Check::ok(Live, "spent", spent));
        self.doctor.for_reader(checks)
    }

    async fn try_all(&mut self) -> Vec<Check> {
        let (mut history, first) = match self.ask_for_call().await {
            Ok(asked) => asked,
            Err(failure) => return vec![self.failed("request", &failure)],
        };
        let mut checks = vec![Check::ok(Live, "request", format!("{} answers", self.model.name()))];
        let had_examples = history.len() > 1;
        history.push(Message::Assistant(first.clone()));
        let with = |history: &[Message], content: Vec<Content>| {
            [history, &Prompts::answer(&first, content)].concat()
        };

        let mut second = self.ask(&with(&history, Prompts::word())).await;
        let reasoning = verdicts::reasoning(&self.model, &first, &second);
        if matches!(&second, Err(failure) if failure.is(ErrorKind::ReasoningRefused)) {
            history.iter_mut().for_each(Message::unseal);
            second = self.ask(&with(&history, Prompts::word())).await;
        }
        checks.push(match &second {
            Ok(second) => verdicts::tool_call(&first, second, had_examples),
            Err(failure) => self.failed("tool call", failure),
        });
        checks.push(match self.model.takes_images() {
            false => Check::not_applicable(Live, "image", "the model takes no images"),
            true => match self.ask(&with(&history, Prompts::picture())).await {
                Err(failure) if !failure.may_be_of_image() => self.failed("image", &failure),
                outcome => verdicts::image(&outcome),
            },
        });
        checks.push(reasoning);
        // A provider that caches unasked may need a moment, or may send a request to another server.
        if self.cached_tokens == 0
            && let Err(failure) = self.ask(&[Prompts::task()]).await
        {
            checks.push(self.failed("cache", &failure));
        } else {
            checks.push(verdicts::cache(&self.model, self.cached_tokens));
        }
        checks
    }

    /// The messages that were sent last, and the reply to them. Examples come only with a second
    /// try, since a strong model would copy them without any reasoning.
    async fn ask_for_call(&mut self) -> Result<(Vec<Message>, Reply), Failure> {
        let task = vec![Prompts::task()];
        let reply = self.ask(&task).await?;
        if reply.calls().any(|call| call.arguments().is_ok()) {
            return Ok((task, reply));
        }
        let task = Prompts::easy_task();
        let reply = self.ask(&task).await?;
        Ok((task, reply))
    }

    fn request<'a>(&'a self, messages: &'a [Message]) -> Request<'a> {
        let mut request = Request::new(&self.prompts.system, &self.prompts.tools, messages);
        request.cache_key = Some("planck-doctor");
        request
    }

    async fn ask(&mut self, messages: &[Message]) -> Result<Reply, Failure> {
        self.budget.check_workspace_limits(self.used.cost).await.map_err(Failure::Budget)?;
        let (mut stream, mut received) = (self.model.stream(&self.request(messages)), 0);
        let outcome = loop {
            match stream.next().await {
                Ok(Some(Event::Text(text) | Event::Thinking(text))) => received += text.len(),
                Ok(Some(_)) => {}
                ended => break ended.map(drop),
            }
            if received > MAX_REPLY_BYTES {
                break Ok(());
            }
        };
        let unfinished = stream.take_unfinished_usage();
        let reply = outcome.map(|()| stream.into_reply());
        for used in unfinished.into_iter().chain(reply.as_ref().ok().map(|reply| reply.usage)) {
            self.used += used;
            count_test(self.doctor.database, "doctor", &self.model, used).await;
        }
        self.requests += 1;
        if let (Ok(reply), 2..) = (&reply, self.requests) {
            self.cached_tokens = self.cached_tokens.max(reply.usage.cached_tokens);
        }
        reply.map_err(Failure::Request)
    }

    fn failed(&self, name: &str, failure: &Failure) -> Check {
        let is_in_stack = self.doctor.project.workspace.stack().is_some();
        failure.as_check(name, self.model.provider(), is_in_stack)
    }
}
