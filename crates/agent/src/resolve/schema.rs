//! Fits arguments to a tool's JSON Schema. A value that cannot be fitted is left for the tool to
//! refuse, since the tool knows best what it takes.

use serde_json::Value;

use super::fields::{self, Fields, decoded, is_alike, is_among};
use super::habits::{Habit, PATH};
use crate::text::comma_list;

const MAX_DEPTH: usize = 32;
/// How many `$ref`s and `anyOf`s are followed in a row. They may form a circle.
const MAX_HOPS: usize = 4;
const ENVELOPES: &str = "arguments args parameters params input";
/// A model's remarks on why it makes a call.
const REMARKS: &str = "explanation justification thought task_progress";
/// For any tool, a required field that is missing may go by another name of its group.
const SYNONYMS: [&str; 5] =
    [PATH, "command cmd", "query q search_query", "content contents text", "url uri"];

pub(super) struct Fitter<'a> {
    pub root: &'a Value,
    pub habit: Option<&'a Habit>,
}

impl<'a> Fitter<'a> {
    /// The arguments inside `{"arguments": {...}}`, which may also repeat the tool's name.
    pub fn unwrap(&self, fields: Fields, tool: &str) -> Fields {
        let mut others = fields.iter().filter(|(name, value)| *name != "name" || *value != tool);
        if let (Some((name, value)), None) = (others.next(), others.next())
            && is_among(name, ENVELOPES)
            && closed_properties(self.root).is_some_and(|known| !known.contains_key(name))
            && let Value::Object(inner) = decoded(value)
        {
            return inner;
        }
        fields
    }

    /// Gives each field the name that `schema` has for it.
    pub fn rename(&self, mut fields: Fields, schema: &Value) -> Result<Fields, String> {
        let Some(known) = closed_properties(schema) else { return Ok(fields) };
        for name in Vec::from_iter(fields.keys().filter(|it| !known.contains_key(*it)).cloned()) {
            let is_missing = |ours: &str| is_required(schema, ours) && !fields.contains_key(ours);
            let is_meant = |ours: &&String| match self.habit {
                _ if is_alike(ours, &name) => true,
                Some(habit) => habit.fields.iter().any(|it| it.0 == *ours && is_among(&name, it.1)),
                None => {
                    is_missing(ours)
                        && SYNONYMS.iter().any(|it| is_among(ours, it) && is_among(&name, it))
                }
            };
            let ours = match Vec::from_iter(known.keys().filter(is_meant))[..] {
                [] => continue,
                [only] => only,
                [one, other, ..] => {
                    return Err(format!("`{name}` could be `{one}` or `{other}`; name one"));
                }
            };
            let value = fields.shift_remove(&name).unwrap_or_default();
            let is_spare =
                value.is_null() || self.habit.is_some_and(|it| it.is_idle(&name, &value));
            if !is_spare || !fields.contains_key(ours) {
                fields::set(&mut fields, ours, value)?;
            }
        }
        Ok(fields)
    }

    pub fn object(
        &self,
        fields: Fields,
        schema: &'a Value,
        depth: usize,
    ) -> Result<Fields, String> {
        let fields = self.rename(fields, schema)?;
        let known = closed_properties(schema);
        // With a text field to spare, `description` may be what belongs there.
        let has_spare_text = known.into_iter().flatten().any(|(name, property)| {
            !fields.contains_key(name)
                && self.branches(property, 0).iter().any(|it| takes(it, "string"))
        });
        let mut fitted = Fields::new();
        for (name, value) in fields {
            if let Some(property) = schema["properties"].get(&name) {
                let value = self.value(value, property, depth + 1, &name)?;
                let is_blank = value.is_null() || value == "";
                if !is_blank || is_required(schema, &name) || self.accepts(property, &value) {
                    fitted.insert(name, value);
                }
                continue;
            }
            let is_idle = value.is_null()
                || is_among(&name, REMARKS)
                || match self.habit {
                    Some(habit) => habit.is_idle(&name, &value),
                    None => name == "description" && !has_spare_text,
                };
            let is_strict = self.habit.is_some() || schema["additionalProperties"] == false;
            match known {
                // Remarks stand beside the arguments. Inside one, such a field may be data.
                Some(_) if is_idle && (is_strict || depth == 0) => {}
                Some(known) if is_strict => {
                    return Err(format!(
                        "there is no `{name:.80}` here, and leaving it out could change what you \
                         meant. The fields are: {}",
                        comma_list(known.keys().map(String::as_str))
                    ));
                }
                _ => drop(fitted.insert(name, value)),
            }
        }
        Ok(fitted)
    }

    fn value(
        &self,
        value: Value,
        schema: &'a Value,
        depth: usize,
        name: &str,
    ) -> Result<Value, String> {
        if depth > MAX_DEPTH {
            return Ok(value);
        }
        let branches = self.branches(schema, 0);
        let is_taken = |value: &Value| branches.iter().any(|branch| has_type(branch, value));
        let value = match is_taken(&value) {
            true => value,
            false => converted(value, is_taken, name)?,
        };
        let mut fitting = branches.iter().filter(|branch| has_type(branch, &value));
        let (Some(branch), None) = (fitting.next(), fitting.next()) else { return Ok(value) };
        Ok(match value {
            Value::Object(fields) => self.object(fields, branch, depth)?.into(),
            Value::Array(items) if branch.get("prefixItems").is_none() => {
                let fit = |item| self.value(item, &branch["items"], depth + 1, name);
                items.into_iter().map(fit).collect::<Result<_, _>>()?
            }
            Value::String(text) => choice(&text, branch).unwrap_or(text).into(),
            other => other,
        })
    }

    fn accepts(&self, schema: &'a Value, value: &Value) -> bool {
        let is_listed = |it: &Value| it["enum"].as_array().is_none_or(|all| all.contains(value));
        self.branches(schema, 0).iter().any(|it| has_type(it, value) && is_listed(it))
    }

    /// The alternatives that `schema` allows.
    fn branches(&self, schema: &'a Value, hops: usize) -> Vec<&'a Value> {
        let pointer = schema["$ref"].as_str().and_then(|it| it.strip_prefix('#'));
        let target = pointer.and_then(|it| self.root.pointer(it)).map(std::slice::from_ref);
        let listed = |keyword: &str| schema[keyword].as_array().map(Vec::as_slice);
        let inner = target.or(listed("anyOf")).or(listed("oneOf"));
        match inner.or(listed("allOf").filter(|all| all.len() == 1)) {
            Some(inner) if hops < MAX_HOPS && schema.get("type").is_none() => {
                inner.iter().flat_map(|branch| self.branches(branch, hops + 1)).collect()
            }
            _ => vec![schema],
        }
    }
}

/// `value` as a type that the schema takes, if it has such a reading.
fn converted(value: Value, is_taken: impl Fn(&Value) -> bool, name: &str) -> Result<Value, String> {
    let spelled = decoded(&value);
    // A long run of digits would lose some as a float.
    let is_exact = !spelled.is_f64() || spelled.as_f64().is_some_and(|it| it.abs() < 9e15);
    // As text, 1.10 would become 1.1.
    let as_text = (value.is_i64() || value.is_boolean()).then(|| value.to_string().into());
    let readings =
        [fields::whole(&value).map(Value::from), is_exact.then(|| spelled.clone()), as_text];
    if let Some(reading) = readings.into_iter().flatten().find(&is_taken) {
        return Ok(reading);
    }
    if !is_taken(&Value::Array(Vec::new())) {
        return Ok(value);
    }
    match (&value, spelled) {
        (_, Value::Null) => Ok(Value::Null),
        (_, object @ Value::Object(_)) => Ok(vec![object].into()),
        (Value::String(text), _) if text.is_empty() => Ok(value),
        (Value::String(text), _) if text.contains([',', '\n']) || text.starts_with('[') => {
            Err(format!("`{name}` could be one item or several; send it as a JSON list"))
        }
        _ => Ok(vec![value].into()),
    }
}

/// The one choice of an `enum` that `text` spells differently, such as `In Progress`.
fn choice(text: &str, schema: &Value) -> Option<String> {
    // Other punctuation can be the whole point, as in `C#` or `-date`.
    let plain = |text: &str| {
        let (first, rest) = text.split_at(text.ceil_char_boundary(1));
        format!("{first}{}", rest.replace(['-', ' '], "_")).to_lowercase()
    };
    let choices = schema["enum"].as_array()?.iter().filter_map(Value::as_str);
    let mut alike = choices.filter(|choice| plain(choice) == plain(text));
    alike.next().filter(|_| alike.next().is_none()).map(str::to_owned)
}

/// The properties of an object, unless its schema invites others too, or says nothing of them.
fn closed_properties(schema: &Value) -> Option<&Fields> {
    let invites = ["patternProperties", "anyOf", "oneOf", "allOf", "$ref"];
    let is_open = schema.get("additionalProperties").is_some_and(|it| *it != false)
        || invites.iter().any(|keyword| schema.get(keyword).is_some());
    let is_shut = schema["additionalProperties"] == false;
    schema["properties"].as_object().filter(|known| !is_open && (is_shut || !known.is_empty()))
}

fn is_required(schema: &Value, name: &str) -> bool {
    schema["required"].as_array().is_some_and(|names| names.iter().any(|it| it == name))
}

fn has_type(schema: &Value, value: &Value) -> bool {
    match value {
        Value::Null => takes(schema, "null") || schema["nullable"] == true,
        Value::Bool(_) => takes(schema, "boolean"),
        Value::Number(it) => takes(schema, "number") || !it.is_f64() && takes(schema, "integer"),
        Value::String(_) => takes(schema, "string"),
        Value::Array(_) => takes(schema, "array"),
        Value::Object(_) => takes(schema, "object"),
    }
}

fn takes(schema: &Value, kind: &str) -> bool {
    match &schema["type"] {
        Value::String(only) => only == kind,
        Value::Array(kinds) => kinds.iter().any(|it| it == kind),
        _ => true,
    }
}
