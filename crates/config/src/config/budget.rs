//! The limits on spending, and which file may set them.

use planck_ai::{Model, Usage};
use serde::{Deserialize, Deserializer};

use super::{Config, Layer};
use crate::SettingScope;

pub const DEFAULT_DAILY_USD: f64 = 50.0;

/// `budget` as written. A misspelt limit would be no limit, so an unknown field is an error.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "an object with `session_usd` or `daily_usd`")]
pub(super) struct Entry {
    session_usd: Option<f64>,
    /// `Some(None)` for `null`, which lifts the limit.
    #[serde(deserialize_with = "present")]
    daily_usd: Option<Option<f64>>,
}

pub(super) fn present<'de, D: Deserializer<'de>>(
    value: D,
) -> Result<Option<Option<f64>>, D::Error> {
    Option::deserialize(value).map(Some)
}

#[derive(Clone, Copy, Debug)]
pub struct Budget {
    pub session: Limit,
    pub daily: Limit,
}

#[derive(Clone, Copy, Debug)]
pub struct Limit {
    pub usd: Option<f64>,
    source: Source,
}

/// Where a limit was set.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Source {
    Default,
    File(SettingScope),
    Host,
}

impl Limit {
    /// The file in which to change the limit. None if the host program set it.
    pub fn file(&self) -> Option<SettingScope> {
        match self.source {
            Source::Default => Some(SettingScope::Global),
            Source::File(scope) => Some(scope),
            Source::Host => None,
        }
    }
}

impl Default for Budget {
    fn default() -> Self {
        let limit = |usd| Limit { usd, source: Source::Default };
        Self { session: limit(None), daily: limit(Some(DEFAULT_DAILY_USD)) }
    }
}

impl Budget {
    pub fn has_limit(&self) -> bool {
        self.session.usd.or(self.daily.usd).is_some()
    }

    /// Whether the user has set a limit, as opposed to leaving the default.
    fn is_chosen(&self) -> bool {
        [self.session, self.daily].iter().any(|it| it.usd.is_some() && it.source != Source::Default)
    }

    /// Whether `model` could spend money that a limit does not see. Under the default limit alone,
    /// a local server that takes no key is assumed to be free.
    pub fn cannot_count(&self, model: &Model, has_run_budget: bool) -> bool {
        let may_charge = model.provider().is_public() || model.provider().has_key();
        !model.is_priced()
            && (has_run_budget || self.is_chosen() || (self.has_limit() && may_charge))
    }

    /// A warning for the user if the cost of this usage was estimated, or not counted at all.
    pub fn warning(&self, model: &Model, usage: &Usage, has_run_budget: bool) -> Option<String> {
        let name = model.name();
        if usage.estimated_price {
            Some(format!(
                "model `{name}` has no known price, or none for its service tier, so its cost is \
                 an estimate at the highest price of its kind; give it a `price` in config.json"
            ))
        } else if usage.cost == 0.0 && self.cannot_count(model, has_run_budget) {
            Some(format!(
                "model `{name}` has no known price, so the budget cannot limit it; give it a \
                 `price` in config.json, of 0 if it is free"
            ))
        } else {
            None
        }
    }
}

impl Config {
    /// An untrusted project can only lower a limit.
    pub(super) fn apply_budget(&mut self, [global, project, host]: &[Layer<'_>; 3]) {
        for (layer, source) in [
            (global, Source::File(SettingScope::Global)),
            (project, Source::File(SettingScope::Workspace)),
            (host, Source::Host),
        ] {
            let entry = &layer.file.budget;
            for (name, configured, limit) in [
                ("budget.session_usd", entry.session_usd.map(Some), &mut self.budget.session),
                ("budget.daily_usd", entry.daily_usd, &mut self.budget.daily),
            ] {
                let Some(usd) = configured else { continue };
                // In a project, `null` lifts the default but not a limit that the user has chosen.
                if usd.is_none() && source != Source::Host && limit.source != Source::Default {
                    continue;
                }
                let is_higher = usd.unwrap_or(f64::INFINITY) > limit.usd.unwrap_or(f64::INFINITY);
                if is_higher && !layer.trusted {
                    self.withheld.push(name.to_owned());
                } else {
                    *limit = Limit { usd, source };
                }
            }
        }
    }
}
