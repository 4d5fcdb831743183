//! What this process has done, for Prometheus. Each label's value comes from the configuration or
//! from a fixed list, so neither a model nor a client can add series.

mod process;

use std::sync::atomic::AtomicU64;
use std::time::{Duration, SystemTime};

use planck_headless::agent::{CallReport, CallResult, Event, EventKind, TeamState, TurnOutcome};
use planck_headless::ai::{AttemptOutcome, AttemptReport, ErrorKind, Model};
use planck_headless::unstable::{Backend, Monitor};
use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::{Metric, Registry};

const SLOW_SECONDS: [f64; 11] = [0.01, 0.1, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0, 120.0, 300.0];
const QUICK_SECONDS: [f64; 7] = [0.005, 0.025, 0.1, 0.25, 1.0, 5.0, 30.0];

type Labels = Vec<(&'static str, String)>;
type Counts = Family<Labels, Counter>;
type Times = Family<Labels, Histogram>;

pub struct Metrics {
    registry: Registry,
    requests: Counts,
    request_times: Times,
    retries: Counts,
    tokens: Counts,
    cost: Family<Labels, Counter<f64, AtomicU64>>,
    calls: Counts,
    call_times: Times,
    turns: Counts,
    http_requests: Counts,
    http_times: Times,
    busy: Gauge,
    approvals: Gauge,
    questions: Gauge,
}

impl Metrics {
    #[rustfmt::skip]
    pub fn new() -> Self {
        let mut registry = Registry::default();
        registry.register_collector(Box::new(process::Process));
        let started: Gauge = add(&mut registry, "process_start_time_seconds", "When it started");
        started.set(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs() as i64);
        let own = registry.sub_registry_with_prefix("planck");
        // A gauge, since readers of the older text format refuse the type `info`.
        let build: Family<Labels, Gauge> = add(own, "build_info", "The version");
        build.get_or_create(&vec![("version", env!("CARGO_PKG_VERSION").to_owned())]).set(1);
        let (slow, quick) = (|| Histogram::new(SLOW_SECONDS), || Histogram::new(QUICK_SECONDS));
        Self {
            requests: add(own, "model_requests", "Requests to models, retries included"),
            request_times: add_times(own, "model_request", "From sending to the last token", slow),
            retries: add(own, "model_retries", "Failed requests that were due to be sent again"),
            tokens: add(own, "model_tokens", "Tokens; input includes cached and cache_write"),
            cost: add(own, "model_cost_dollars", "What the models that have a price have cost"),
            calls: add(own, "tool_calls", "Tool calls"),
            call_times: add_times(own, "tool_call", "From a call to its result", slow),
            turns: add(own, "turns", "Agents' turns that have ended"),
            http_requests: add(own, "http_requests", "HTTP requests"),
            http_times: add_times(own, "http_request", "From a request to its reply's headers", quick),
            busy: add(own, "busy_sessions", "Sessions that have work"),
            approvals: add(own, "waiting_approvals", "Calls that wait for a person"),
            questions: add(own, "waiting_questions", "Questions that wait for a person"),
            registry,
        }
    }

    pub async fn render(&self, planck: &Backend) -> Result<String, std::fmt::Error> {
        let teams = planck.busy_teams().await;
        let sum = |count: fn(&TeamState) -> usize| teams.iter().map(count).sum::<usize>() as i64;
        self.busy.set(sum(|_| 1));
        self.approvals.set(sum(|team| team.approvals.len()));
        self.questions.set(sum(|team| team.questions.len()));
        let mut text = String::new();
        encode(&mut text, &self.registry).map(|()| text)
    }

    pub fn count_http(&self, method: &str, route: &str, status: u16, took: Duration) {
        let route = vec![("route", route.to_owned())];
        let labels =
            with_label(&with_label(&route, "method", method), "status", &status.to_string());
        self.http_requests.get_or_create(&labels).inc();
        self.http_times.get_or_create(&route).observe(took.as_secs_f64());
    }

    pub fn count_event(&self, event: &Event) {
        let EventKind::TurnEnd { outcome, .. } = &event.kind else { return };
        let outcome = match outcome {
            TurnOutcome::Done => "done",
            TurnOutcome::Interrupted => "interrupted",
            _ => "failed",
        };
        self.turns.get_or_create(&vec![("outcome", outcome.to_owned())]).inc();
    }
}

impl Monitor for Metrics {
    fn model_request(&self, model: &Model, is_configured: bool, report: &AttemptReport) {
        let name = if is_configured { model.name() } else { "other" };
        let usage = report.usage;
        let model =
            vec![("provider", model.provider().name().to_owned()), ("model", name.to_owned())];
        let is_retried = matches!(report.outcome, AttemptOutcome::Failed { is_retried: true, .. });
        self.requests.get_or_create(&with_label(&model, "outcome", label_of(report.outcome))).inc();
        self.request_times.get_or_create(&model).observe(report.took.as_secs_f64());
        self.retries.get_or_create(&model).inc_by(is_retried.into());
        self.cost.get_or_create(&model).inc_by(usage.cost);
        for (kind, count) in [
            ("input", usage.input_tokens),
            ("output", usage.output_tokens),
            ("cached", usage.cached_tokens),
            ("cache_write", usage.cache_write_tokens),
        ] {
            self.tokens.get_or_create(&with_label(&model, "kind", kind)).inc_by(count);
        }
    }

    fn tool_call(&self, report: &CallReport<'_>) {
        let tool = vec![("tool", report.tool.unwrap_or("unknown").to_owned())];
        let outcome = match report.result {
            CallResult::Succeeded => "ok",
            CallResult::Failed => "error",
            CallResult::Refused => "refused",
        };
        self.calls.get_or_create(&with_label(&tool, "outcome", outcome)).inc();
        self.call_times.get_or_create(&tool).observe(report.took.as_secs_f64());
    }
}

fn label_of(outcome: AttemptOutcome) -> &'static str {
    match outcome {
        AttemptOutcome::Answered => "ok",
        AttemptOutcome::Interrupted => "interrupted",
        AttemptOutcome::Failed { kind, .. } => match kind {
            ErrorKind::Transient => "transient",
            ErrorKind::ContextTooLong => "context_too_long",
            ErrorKind::ReasoningRefused => "reasoning_refused",
            ErrorKind::ImagesRefused => "images_refused",
            ErrorKind::Credentials => "credentials",
            ErrorKind::Quota => "quota",
            _ => "rejected",
        },
    }
}

fn add<M: Metric + Clone + Default>(registry: &mut Registry, name: &str, help: &str) -> M {
    let metric = M::default();
    registry.register(name, help, metric.clone());
    metric
}

fn add_times(registry: &mut Registry, of: &str, help: &str, buckets: fn() -> Histogram) -> Times {
    let times = Times::new_with_constructor(buckets);
    registry.register(format!("{of}_duration_seconds"), help, times.clone());
    times
}

fn with_label(labels: &Labels, name: &'static str, value: &str) -> Labels {
    labels.iter().cloned().chain([(name, value.to_owned())]).collect()
}
