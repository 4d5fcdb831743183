//! The fields of a form that a server asks a person to fill in, and the check of each answer.

use jiff::Timestamp;
use jiff::civil::Date;
use reqwest::Url;
use serde_json::{Number, Value};

pub(super) const SKIP: &str = "Skip";
/// How the name or the title of a field for a secret ends, in lower case and without separators.
const SECRET_ENDINGS: [&str; 9] = [
    "password",
    "passwd",
    "passphrase",
    "secret",
    "token",
    "apikey",
    "accesskey",
    "privatekey",
    "secretkey",
];
const SECRETS_IN_PROSE: [&str; 4] = ["password", "passphrase", "api key", "access token"];

pub(super) struct Field {
    pub name: String,
    schema: Value,
    is_required: bool,
}

/// The fields of a `requestedSchema`, in its order.
pub(super) fn fields(form: &Value) -> Vec<Field> {
    let required = list(&form["required"]);
    let properties = form["properties"].as_object().into_iter().flatten();
    let field = |(name, schema): (&String, &Value)| {
        let mut schema = schema.as_object().cloned().unwrap_or_default();
        // Some SDKs write an optional field as its type or null.
        if let [Value::Object(plain), null] = schema.get("anyOf").map_or(&[][..], list)
            && null["type"] == "null"
        {
            let plain = plain.clone();
            schema.shift_remove("anyOf");
            schema.extend(plain);
        }
        let is_required = required.iter().any(|it| it == name);
        Field { name: name.clone(), schema: schema.into(), is_required }
    };
    properties.map(field).collect()
}

impl Field {
    /// Its name, what it means, and what it takes.
    pub fn describe(&self) -> String {
        let about = ["title", "description"].map(|key| self.schema[key].as_str());
        let about = about.into_iter().flatten().filter(|it| !it.eq_ignore_ascii_case(&self.name));
        let mut takes = vec![self.expected()];
        takes.extend(self.default().map(|default| format!("by default {default}")));
        takes.extend((!self.is_required).then(|| "optional".to_owned()));
        let about: String = about.map(|text| format!(" {}.", text.trim_end_matches('.'))).collect();
        format!("{} ({}).{about}", self.name, takes.join("; "))
    }

    /// The answers to offer.
    pub fn options(&self) -> Vec<String> {
        let mut options = Vec::from_iter(self.choices().into_iter().map(|(_, label)| label));
        options.extend(self.default().filter(|default| !options.contains(default)));
        options.extend((!self.is_required).then(|| SKIP.to_owned()));
        options
    }

    /// The value that `answer` gives it, or none to leave it out. An error says what it takes.
    pub fn read(&self, answer: &str) -> Result<Option<Value>, String> {
        let answer = answer.trim();
        if answer.is_empty() || !self.is_required && self.is_word(answer, SKIP) {
            let default = Some(self.schema["default"].clone()).filter(|it| !it.is_null());
            return match default {
                None if self.is_required => Err(format!("`{}` needs an answer.", self.name)),
                default => Ok(default.filter(|_| self.is_required)),
            };
        }
        let value = self.value(answer).filter(|value| self.is_within_bounds(value));
        value.map(Some).ok_or_else(|| format!("`{}` takes {}.", self.name, self.expected()))
    }

    /// Whether `answer` is this word of ours, and not a choice of the server's that reads the same.
    pub fn is_word(&self, answer: &str, word: &str) -> bool {
        answer.trim().eq_ignore_ascii_case(word) && self.choice(word).is_none()
    }

    /// Whether it takes a password or a key. MCP forbids that in a form, and some servers ask all
    /// the same. SDKs call a lone field `value`, and then only the form's `message` can tell.
    pub fn wants_secret(&self, message: &str) -> bool {
        let names_one = |label: &str| {
            let label = label.to_lowercase().replace(|c: char| !c.is_alphanumeric(), "");
            SECRET_ENDINGS.iter().any(|ending| label.ends_with(ending))
        };
        let message = message.to_lowercase();
        let is_secret = self.schema["format"] == "password"
            || self.schema["writeOnly"] == true
            || names_one(&self.name)
            || self.schema["title"].as_str().is_some_and(names_one)
            || self.name == "value" && SECRETS_IN_PROSE.iter().any(|it| message.contains(it));
        is_secret && self.kind() == "string" && self.choices().is_empty()
    }

    fn kind(&self) -> &str {
        let kind = &self.schema["type"];
        kind.as_str().or(kind[0].as_str()).unwrap_or("string")
    }

    fn value(&self, answer: &str) -> Option<Value> {
        match self.kind() {
            "array" if let Some(only) = self.choice(answer) => Some(vec![only].into()),
            "array" => answer.split(',').map(|part| self.choice(part.trim())).collect(),
            _ if !self.choices().is_empty() => self.choice(answer),
            "integer" => answer.parse::<i64>().ok().map(Value::from),
            "number" => answer.parse::<Number>().ok().map(Value::from),
            "string" => self.has_format(answer).then(|| answer.into()),
            _ => None,
        }
    }

    /// Each value that it may have, with its label. Empty if it takes free text or a number.
    fn choices(&self) -> Vec<(Value, String)> {
        if self.kind() == "boolean" {
            return vec![(true.into(), "Yes".to_owned()), (false.into(), "No".to_owned())];
        }
        let schema = if self.kind() == "array" { &self.schema["items"] } else { &self.schema };
        let listed = list(&schema["enum"]).iter().enumerate();
        let listed = listed.map(|(at, value)| (value, &schema["enumNames"][at]));
        let titled = list(&schema["oneOf"]).iter().chain(list(&schema["anyOf"]));
        let titled = titled.filter_map(|choice| Some((choice.get("const")?, &choice["title"])));
        let label =
            |value, title: &Value| title.as_str().map_or_else(|| plain(value), str::to_owned);
        listed.chain(titled).map(|(value, title)| (value.clone(), label(value, title))).collect()
    }

    /// By its label or its value. Case matters only where two differ in nothing else.
    fn choice(&self, answer: &str) -> Option<Value> {
        let (choices, lower) = (self.choices(), answer.to_lowercase());
        let by_label = choices.iter().find(|(_, label)| label == answer);
        let by_value = || choices.iter().find(|(value, _)| plain(value) == answer);
        let loosely = || {
            let is_it = |text: &str| text.to_lowercase() == lower;
            choices.iter().find(|(value, label)| is_it(label) || is_it(&plain(value)))
        };
        by_label.or_else(by_value).or_else(loosely).map(|(value, _)| value.clone())
    }

    fn default(&self) -> Option<String> {
        let (default, choices) = (&self.schema["default"], self.choices());
        let label = |value: &Value| match choices.iter().find(|choice| choice.0 == *value) {
            Some((_, label)) => label.clone(),
            None => plain(value),
        };
        let values = default.as_array().map_or(std::slice::from_ref(default), Vec::as_slice);
        let text = Vec::from_iter(values.iter().map(label)).join(", ");
        Some(text).filter(|text| !default.is_null() && !text.is_empty())
    }

    fn has_format(&self, text: &str) -> bool {
        match self.schema["format"].as_str() {
            Some("email") => text.split_once('@').is_some_and(|(user, host)| {
                !user.is_empty() && !host.is_empty() && !text.contains(char::is_whitespace)
            }),
            Some("uri") => Url::parse(text).is_ok(),
            Some("date") => text.parse::<Date>().is_ok_and(|date| date.to_string() == text),
            Some("date-time") => text.parse::<Timestamp>().is_ok(),
            _ => true,
        }
    }

    /// The least and the most that it may be or hold, and the unit of those.
    fn bounds(&self) -> (Option<f64>, Option<f64>, &'static str) {
        let (least, most, unit) = match self.kind() {
            "string" => ("minLength", "maxLength", " characters"),
            "array" => ("minItems", "maxItems", " of them"),
            _ => ("minimum", "maximum", ""),
        };
        (self.schema[least].as_f64(), self.schema[most].as_f64(), unit)
    }

    fn is_within_bounds(&self, value: &Value) -> bool {
        let size = match value {
            Value::String(text) => text.chars().count() as f64,
            Value::Array(items) => items.len() as f64,
            other => other.as_f64().unwrap_or_default(),
        };
        let (least, most, _) = self.bounds();
        least.is_none_or(|least| size >= least) && most.is_none_or(|most| size <= most)
    }

    fn expected(&self) -> String {
        let labels = Vec::from_iter(self.choices().into_iter().map(|(_, label)| label)).join(", ");
        let what = match (self.kind(), self.schema["format"].as_str()) {
            ("array", _) => &format!("any of {labels}, with commas between"),
            _ if !labels.is_empty() => &format!("one of {labels}"),
            ("integer", _) => "a whole number",
            ("number", _) => "a number",
            (_, Some("email")) => "an email address",
            (_, Some("uri")) => "a URL",
            (_, Some("date")) => "a date such as 2030-01-31",
            (_, Some("date-time")) => "a time such as 2030-01-31T09:00:00Z",
            _ => "text",
        };
        match self.bounds() {
            (Some(least), Some(most), unit) => format!("{what}, {least} to {most}{unit}"),
            (Some(least), None, unit) => format!("{what}, at least {least}{unit}"),
            (None, Some(most), unit) => format!("{what}, at most {most}{unit}"),
            (None, None, _) => what.to_owned(),
        }
    }
}

/// A string without its quotes, or else JSON.
pub(super) fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

pub(super) fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}
