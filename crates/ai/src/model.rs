//! A model at a provider.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use serde_json::{Map, Value};
use tokio::sync::OnceCell;

use crate::attempt::Observer;
use crate::concessions::Concessions;
use crate::{AttemptReport, Effort, Price, Provider, ReplyStream, Request, Usage};
use crate::{catalog, listing, reasoning};

/// Assumed when neither the options, the server nor the catalog gives a window.
const ASSUMED_WINDOW: u64 = 128_000;
const PROBE_TIMEOUT: Duration = Duration::from_secs(2);

/// What can be set for a model. Start from `default()`.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct ModelOptions {
    /// Its context window in tokens. If set, neither the server nor the catalog is asked.
    pub context_window: Option<u64>,
    /// The longest reply, in tokens.
    pub max_tokens: Option<u64>,
    /// How hard it thinks. See [`Model::effort`] for the default.
    pub effort: Option<Effort>,
    /// Further fields of the request, in the provider's own terms.
    pub params: Map<String, Value>,
    /// Its price, where the catalog's is missing or wrong.
    pub price: Option<Price>,
    /// Whether it accepts no images. Each image is then replaced by a note.
    pub text_only: bool,
}

/// What a server refused under one set of options says nothing about another.
type ConcessionsByOptions = Vec<(Arc<ModelOptions>, Concessions)>;

/// A model that can be asked. Cheap to clone.
#[derive(Clone, Debug)]
pub struct Model {
    provider: Arc<Provider>,
    name: Arc<str>,
    origin: Arc<str>,
    options: Arc<ModelOptions>,
    pub(crate) listed: Option<&'static catalog::Entry>,
    /// The related models from which its price is estimated, if it is not in the catalog.
    family: Arc<[&'static catalog::Entry]>,
    served_window: Arc<OnceCell<Option<u64>>>,
    /// Clones share this, whatever their options.
    concessions: Arc<Mutex<ConcessionsByOptions>>,
    pub(crate) observer: Option<Observer>,
}

impl Model {
    /// The model that `provider` knows as `name`.
    pub fn new(provider: Provider, name: &str) -> Self {
        let protocol = serde_json::to_value(provider.protocol()).unwrap_or_default();
        let protocol = protocol.as_str().unwrap_or_default();
        let listed = catalog::find(provider.host(), name);
        let family = if listed.is_none() { catalog::family(&provider, name) } else { Vec::new() };
        Self {
            origin: format!("{protocol}:{}/{name}", provider.name()).into(),
            listed,
            family: family.into(),
            provider: Arc::new(provider),
            name: name.into(),
            options: Arc::default(),
            served_window: Arc::default(),
            concessions: Arc::default(),
            observer: None,
        }
    }

    /// The same model with these options.
    pub fn with_options(mut self, options: ModelOptions) -> Self {
        self.options = Arc::new(options);
        self
    }

    /// The same model, which tells `observer` how each of its requests went. That must not block.
    pub fn with_observer(
        mut self,
        observer: impl Fn(&Self, &AttemptReport) + Send + Sync + 'static,
    ) -> Self {
        self.observer = Some(Observer(Arc::new(observer)));
        self
    }

    /// Where it is served.
    pub fn provider(&self) -> &Provider {
        &self.provider
    }

    /// The provider's name for it.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its options.
    pub fn options(&self) -> &ModelOptions {
        &self.options
    }

    /// The effort that it is asked for: that of the options, else medium if it is known to reason.
    /// `None` if nothing is asked: the model has no such control, or its `params` decide. There is
    /// no default under an output limit of less than 16,000 tokens.
    pub fn effort(&self) -> Option<Effort> {
        reasoning::effort(self)
    }

    /// Protocol, provider and model in one string: the identity that seals are bound to.
    pub fn origin(&self) -> &str {
        &self.origin
    }

    /// Whether its use can be given a cost, if only an estimated one.
    pub fn is_priced(&self) -> bool {
        self.options.price.is_some() || self.listed.is_some() || !self.family.is_empty()
    }

    /// What a request of this size costs in US dollars with no cache; zero if no price is known.
    pub fn cost_of(&self, input_tokens: u64, output_tokens: u64) -> f64 {
        self.priced(Usage { input_tokens, output_tokens, ..Usage::default() }, None, "").cost
    }

    /// Its window in tokens: from the options, else the catalog, else what its server says that it
    /// serves, else 128,000.
    pub async fn context_window(&self) -> u64 {
        if self.stated_window().is_none() {
            // An error means that the server cannot tell yet, so it is asked again next time.
            let probe = || async {
                tokio::time::timeout(PROBE_TIMEOUT, listing::served_window(self))
                    .await
                    .unwrap_or(Ok(None))
            };
            let _ = self.served_window.get_or_try_init(probe).await;
        }
        self.known_context_window().unwrap_or(ASSUMED_WINDOW)
    }

    /// As [`context_window`](Self::context_window), if that need not ask the server.
    pub fn known_context_window(&self) -> Option<u64> {
        let probed = self.served_window.get().map(|window| window.unwrap_or(ASSUMED_WINDOW));
        self.stated_window().or(probed)
    }

    /// Asks for a reply. Nothing is sent until the stream is read, and dropping it hangs up.
    pub fn stream(&self, request: &Request<'_>) -> ReplyStream {
        ReplyStream::new(self.clone(), request)
    }

    pub(crate) fn stated_window(&self) -> Option<u64> {
        self.options.context_window.or(self.listed.and_then(|entry| entry.context_window))
    }

    /// What its requests go without, since its server has refused it.
    pub(crate) fn concessions(&self) -> Concessions {
        let all = self.concessions.lock().unwrap_or_else(PoisonError::into_inner);
        let own = all.iter().find(|(options, _)| *options == self.options);
        own.map(|(_, concessions)| concessions.clone()).unwrap_or_default()
    }

    /// Makes its later requests go without the same.
    pub(crate) fn remember(&self, concessions: &Concessions) {
        if !concessions.is_empty() {
            let mut all = self.concessions.lock().unwrap_or_else(PoisonError::into_inner);
            all.retain(|(options, _)| *options != self.options);
            all.push((self.options.clone(), concessions.clone()));
        }
    }

    /// `usage` with its cost. A price that the user set wins, then the provider's own bill, then
    /// the catalog. `tier` is the service tier that the provider says it used.
    pub(crate) fn priced(&self, mut usage: Usage, billed: Option<f64>, tier: &str) -> Usage {
        let day = catalog::today();
        let price_of = |entry: &catalog::Entry| entry.price(usage.input_tokens, day);
        (usage.cost, usage.estimated_price) = match (self.options.price, billed) {
            (Some(own), _) => {
                (own.or(self.listed.map(price_of).unwrap_or_default()).cost(&usage), false)
            }
            (None, Some(billed)) => (billed.max(0.0), false),
            (None, None) => {
                let entries = self.listed.iter().chain(self.family.iter());
                let cost = entries.map(|entry| price_of(entry).cost(&usage)).fold(0.0, f64::max);
                let known = self.listed.and_then(|entry| entry.tier_factor(tier, day));
                let assumed = (known.is_none() && !tier.is_empty())
                    .then(|| catalog::highest_surcharge(tier, day))
                    .flatten();
                let is_estimate = cost > 0.0 && (self.listed.is_none() || assumed.is_some());
                (cost * known.or(assumed).unwrap_or(1.0), is_estimate)
            }
        };
        usage
    }
}
