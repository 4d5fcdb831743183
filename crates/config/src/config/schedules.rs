//! `schedules` and `webhook`. A bad entry is left out with a notice, and stops nothing else.

use std::cell::RefCell;

use indexmap::IndexMap;
use reqwest::Url;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::values::{expand, type_error, web_address};
use super::variables::Environment;
use super::{Config, Layer, UnknownFields};
use crate::{MAX_SCHEDULES, ParsedSchedule};

#[derive(Default)]
pub struct Schedules {
    pub by_name: IndexMap<String, ParsedSchedule>,
    pub webhook: Option<Webhook>,
    /// What is left out, and why.
    pub problems: Vec<String>,
}

#[derive(Clone)]
pub struct Webhook {
    pub url: Url,
    pub signing_key: Option<String>,
    pub format: Format,
    pub events: Vec<WebhookEvent>,
    /// Names and values that must be masked from models and from the receiver.
    pub secrets: Vec<(String, String)>,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Format {
    #[default]
    Json,
    Text,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum WebhookEvent {
    RunDone,
    RunFailed,
    NeedsPerson,
    #[serde(skip_deserializing)]
    Test,
}

#[derive(Deserialize)]
#[serde(expecting = "an object with a `url`")]
struct WebhookEntry {
    url: Option<String>,
    secret: Option<String>,
    #[serde(default)]
    format: Format,
    events: Option<Vec<WebhookEvent>>,
    #[serde(flatten)]
    unknown: UnknownFields,
}

impl Config {
    pub(super) fn apply_schedules(&mut self, layers: &[Layer<'_>; 3], environment: &Environment) {
        let variable = |name: &str| environment.for_setting(name);
        for layer in layers {
            self.apply_schedule_entries(layer);
            self.apply_webhook(layer, variable);
        }
    }

    fn apply_schedule_entries(&mut self, layer: &Layer<'_>) {
        let entries = match &layer.file.schedules {
            Value::Object(entries) => entries,
            Value::Null => return,
            _ => {
                let shape = r#"write it as {"name": {"cron": "0 9 * * *", "prompt": "..."}}"#;
                return self.leave_out(layer, "schedules", "`schedules`", shape);
            }
        };
        for (name, entry) in entries {
            let what = format!("schedule `{:.64}`", name.escape_debug().to_string());
            if !layer.trusted {
                self.withheld.push(what.clone());
                self.schedules.problems.push(format!("{what} waits for `planck trust`"));
                continue;
            }
            // If this schedule fails to load, an earlier layer's schedule of the same name must not
            // run.
            self.schedules.by_name.shift_remove(name);
            let parsed = match self.schedules.by_name.len() < MAX_SCHEDULES {
                true => ParsedSchedule::read(name, entry),
                false => Err(format!("there are {MAX_SCHEDULES} already")),
            };
            match parsed {
                Ok(parsed) => {
                    let file = Some(layer.path.display().to_string());
                    self.schedules.by_name.insert(name.clone(), ParsedSchedule { file, ..parsed });
                }
                Err(problem) => self.leave_out(layer, name, &what, &problem),
            }
        }
    }

    fn apply_webhook(&mut self, layer: &Layer<'_>, variable: impl Fn(&str) -> Option<String>) {
        match &layer.file.webhook {
            Value::Null => {}
            _ if !layer.trusted => {
                self.withheld.push("webhook".to_owned());
                self.schedules.problems.push("`webhook` waits for `planck trust`".to_owned());
            }
            entry => {
                let webhook = read_webhook(entry, variable);
                let left_out =
                    |problem: String| self.leave_out(layer, "webhook", "`webhook`", &problem);
                self.schedules.webhook = webhook.map_err(left_out).ok();
            }
        }
    }

    fn leave_out(&mut self, layer: &Layer<'_>, word: &str, what: &str, why: &str) {
        let notice = layer.error_at(word, &format!("{what} is left out: {why}"));
        self.schedules.problems.push(notice.clone());
        self.notices.push(notice);
    }
}

/// An error never quotes a value.
fn read_webhook(
    entry: &Value,
    variable: impl Fn(&str) -> Option<String>,
) -> Result<Webhook, String> {
    let WebhookEntry { url, secret, format, events, unknown } =
        serde_path_to_error::deserialize(entry).map_err(|error| type_error(&error))?;
    if let Some(field) = unknown.keys().next() {
        return Err(format!("`{field}` is not among its fields: url, secret, format and events"));
    }
    let secrets = RefCell::new(Vec::new());
    let expand = |text: String, name: &str| {
        let noted = |name: &str| {
            variable(name).inspect(|it| secrets.borrow_mut().push((name.to_owned(), it.clone())))
        };
        let value = expand(text.trim(), noted)?;
        if !secrets.borrow().iter().any(|(_, known)| *known == value) {
            secrets.borrow_mut().push((name.to_owned(), value.clone()));
        }
        Ok::<_, String>(value)
    };
    let url = web_address(&expand(url.ok_or("it needs a `url`")?, "WEBHOOK_URL")?);
    let url =
        url.ok_or("`url` must start with https:// or http://, or be `${NAME}` of a secret")?;
    let signing_key = secret.map(|secret| expand(secret, "WEBHOOK_SECRET")).transpose()?;
    let all = || vec![WebhookEvent::RunDone, WebhookEvent::RunFailed, WebhookEvent::NeedsPerson];
    let (events, secrets) = (events.unwrap_or_else(all), secrets.into_inner());
    Ok(Webhook { url, signing_key, format, events, secrets })
}
