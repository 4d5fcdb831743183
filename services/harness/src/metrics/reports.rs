//! Takes in what the libraries report of model requests and tool calls, as `tracing` events.

use std::fmt::Debug;

use tracing::field::{Field, Visit};
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::Layer;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::Context;
use tracing_subscriber::registry::LookupSpan;

use super::METRICS;

const ATTEMPT: &str = "planck_ai::attempt";
const CALL: &str = "planck_agent::call";

/// The fields of either event.
#[derive(Default)]
pub struct Report {
    pub provider: String,
    pub model: String,
    pub tool: String,
    pub outcome: String,
    pub retried: bool,
    pub seconds: f64,
    pub cost: f64,
    /// By their kind.
    pub tokens: Vec<(&'static str, u64)>,
}

struct Reports;

pub fn layer<S: Subscriber + for<'a> LookupSpan<'a>>() -> impl Layer<S> {
    Reports.with_filter(Targets::new().with_targets([ATTEMPT, CALL].map(|it| (it, Level::DEBUG))))
}

impl<S: Subscriber> Layer<S> for Reports {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let Some(metrics) = METRICS.get() else { return };
        let mut report = Report::default();
        event.record(&mut report);
        match event.metadata().target() {
            ATTEMPT => metrics.count_request(&report),
            _ => metrics.count_call(&report),
        }
    }
}

impl Visit for Report {
    fn record_str(&mut self, field: &Field, value: &str) {
        match field.name() {
            "provider" => self.provider.push_str(value),
            "model" => self.model.push_str(value),
            "tool" => self.tool.push_str(value),
            "outcome" => self.outcome.push_str(value),
            _ => {}
        }
    }

    fn record_f64(&mut self, field: &Field, value: f64) {
        match field.name() {
            "seconds" => self.seconds = value,
            "cost" => self.cost = value,
            _ => {}
        }
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.tokens.extend(field.name().strip_suffix("_tokens").map(|kind| (kind, value)));
    }

    fn record_bool(&mut self, field: &Field, value: bool) {
        self.retried |= field.name() == "retried" && value;
    }

    fn record_debug(&mut self, _: &Field, _: &dyn Debug) {}
}
