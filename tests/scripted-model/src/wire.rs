//! Looking at request JSON as a provider's cache does.

use serde_json::Value;

const CACHE_MARKS: [&str; 2] = ["cache_control", "prompt_cache_breakpoint"];

/// The string, or `""` for anything else.
pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// The array, or an empty one for anything else.
pub(crate) fn list(value: &Value) -> &[Value] {
    value.as_array().map(Vec::as_slice).unwrap_or_default()
}

/// Whether `test` holds for `schema`, or for a schema at any depth inside it.
pub(crate) fn any_schema(schema: &Value, test: &impl Fn(&Value) -> bool) -> bool {
    let named = ["properties", "$defs", "definitions"].map(|key| schema[key].as_object());
    let listed = ["anyOf", "oneOf", "allOf", "prefixItems"].map(|key| list(&schema[key]));
    let mut inner = (named.into_iter().flatten().flat_map(|schemas| schemas.values()))
        .chain(listed.into_iter().flatten())
        .chain(schema.get("items"));
    test(schema) || inner.any(|inner| any_schema(inner, test))
}

/// Marks sit only on objects reached through arrays. Going no further leaves alone a schema or an
/// argument that happens to have a field of the same name.
pub(crate) fn count_marks(value: &Value) -> usize {
    match value {
        Value::Array(values) => values.iter().map(count_marks).sum(),
        Value::Object(fields) => {
            let own = CACHE_MARKS.iter().filter(|mark| !value[**mark].is_null()).count();
            own + fields.values().filter(|field| field.is_array()).map(count_marks).sum::<usize>()
        }
        _ => 0,
    }
}

pub(crate) fn without_marks(value: &Value) -> Value {
    match value {
        Value::Array(values) => values.iter().map(without_marks).collect(),
        Value::Object(fields) => fields
            .iter()
            .filter(|(key, _)| !CACHE_MARKS.contains(&key.as_str()))
            .map(|(key, field)| {
                (key.clone(), if field.is_array() { without_marks(field) } else { field.clone() })
            })
            .collect(),
        _ => value.clone(),
    }
}

/// Describes the first way in which `later` does more than append to the `history` of `earlier`.
pub(crate) fn departure(earlier: &Value, later: &Value, history: &str) -> Option<String> {
    let (earlier, mut later) = (without_marks(earlier), without_marks(later));
    let known = list(&earlier[history]);
    if let Some(messages) = later.get_mut(history).and_then(Value::as_array_mut) {
        messages.truncate(known.len());
        if let (Some(last), Some(known_last)) = (messages.last_mut(), known.last()) {
            drop_added_blocks(last, known_last);
        }
    }
    // As text, because `Value` equality ignores the order of keys.
    let (earlier, later) = (earlier.to_string(), later.to_string());
    (earlier != later).then(|| {
        let same = earlier.chars().zip(later.chars()).take_while(|(a, b)| a == b).count();
        let excerpt = |json: &str| -> String {
            json.chars().skip(same.saturating_sub(80)).take(240).collect()
        };
        format!("before: {}\n   now: {}", excerpt(&earlier), excerpt(&later))
    })
}

fn drop_added_blocks(message: &mut Value, known: &Value) {
    for key in ["content", "parts"] {
        if let Some(blocks) = message.get_mut(key).and_then(Value::as_array_mut) {
            blocks.truncate(list(&known[key]).len());
        }
    }
}
