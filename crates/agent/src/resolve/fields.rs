//! Reads names and values loosely.

use serde_json::{Map, Value};

pub(super) type Fields = Map<String, Value>;

/// A name without its case and punctuation, so that `filePath` and `file_path` are one.
pub(super) fn fold(name: &str) -> String {
    letters(name).collect()
}

pub(super) fn is_alike(one: &str, other: &str) -> bool {
    letters(one).eq(letters(other))
}

/// `names` is a list with spaces between its items.
pub(super) fn is_among(name: &str, names: &str) -> bool {
    names.split_whitespace().any(|listed| is_alike(name, listed))
}

fn letters(name: &str) -> impl Iterator<Item = char> {
    name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase)
}

/// Removes the first field that has one of these names and a value.
pub(super) fn take(fields: &mut Fields, names: &str) -> Option<Value> {
    take_as(fields, names, |value| (!value.is_null()).then(|| value.clone()))
}

/// As [`take`], if `read` accepts the value. Otherwise the field stays, and is refused later.
pub(super) fn take_as<T>(
    fields: &mut Fields,
    names: &str,
    read: impl Fn(&Value) -> Option<T>,
) -> Option<T> {
    let mut named = fields.iter().filter(|(name, _)| is_among(name, names));
    let (name, value) = named.find_map(|(name, value)| Some((name.clone(), read(value)?)))?;
    fields.shift_remove(&name);
    Some(value)
}

/// Sets a field, unless the model has given it another value too.
pub(super) fn set(fields: &mut Fields, name: &str, value: impl Into<Value>) -> Result<(), String> {
    let value = value.into();
    match fields.get(name).filter(|given| !given.is_null()) {
        Some(given) if decoded(given) != decoded(&value) => {
            Err(format!("two of the arguments give `{name}` different values; give only `{name}`"))
        }
        _ => {
            fields.insert(name.to_owned(), value);
            Ok(())
        }
    }
}

/// The value that a string spells, or else the value itself.
pub(super) fn decoded(value: &Value) -> Value {
    let spelled = value.as_str().map(str::trim).and_then(|text| match text {
        "True" | "TRUE" => Some(true.into()),
        "False" | "FALSE" => Some(false.into()),
        "None" => Some(Value::Null),
        _ => planck_ai::parse_unambiguous(text).ok(),
    });
    spelled.unwrap_or_else(|| value.clone())
}

pub(super) fn flag(value: &Value) -> Option<bool> {
    decoded(value).as_bool()
}

pub(super) fn whole(value: &Value) -> Option<i64> {
    /// Past this, a float no longer holds every whole number.
    const EXACT: f64 = 9e15;
    let value = decoded(value);
    let float = || value.as_f64().filter(|it| it.fract() == 0.0 && it.abs() < EXACT);
    value.as_i64().or_else(|| float().map(|it| it as i64))
}

pub(super) fn text(value: &Value) -> Option<String> {
    value.as_str().filter(|text| !text.is_empty()).map(str::to_owned)
}

pub(super) fn list(value: &Value) -> Option<Vec<Value>> {
    match decoded(value) {
        Value::Array(items) => Some(items),
        _ => None,
    }
}
