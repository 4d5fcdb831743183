//! Bounds how deep the JSON of models and tools may be.

use serde_json::Value;

/// serde_json reads no more than 127 levels, and each record or message around a value adds some.
pub(crate) const MAX_LEVELS: usize = 100;

/// Whether `value` is nested over 100 levels deep. Such a value could be stored in a conversation
/// but not read back, so it must be refused when it arrives.
pub fn nests_too_deeply(value: &Value) -> bool {
    exceeds(value, MAX_LEVELS)
}

fn exceeds(value: &Value, levels: usize) -> bool {
    match value {
        Value::Array(items) => levels == 0 || items.iter().any(|it| exceeds(it, levels - 1)),
        Value::Object(fields) => levels == 0 || fields.values().any(|it| exceeds(it, levels - 1)),
        _ => false,
    }
}
