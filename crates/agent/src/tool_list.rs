//! Shares one copy of a list of tool specs between all the agents that have the same list.

use std::collections::BTreeMap;
use std::ops::Deref;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use planck_ai::ToolSpec;
use serde::{Deserialize, Deserializer, Serialize};

/// The lists in use. They are keyed by their JSON text, because two schemas can compare equal while
/// their keys are in a different order, and the order reaches the model.
static IN_USE: Mutex<BTreeMap<String, Weak<Vec<ToolSpec>>>> = Mutex::new(BTreeMap::new());

/// A shared list of tool specs. A parsed copy for each agent would take more memory than all the
/// rest of a new session.
#[derive(Clone, Debug, Default, Serialize)]
pub(crate) struct ToolList(Arc<Vec<ToolSpec>>);

impl ToolList {
    pub fn of<'a>(specs: impl IntoIterator<Item = &'a ToolSpec>) -> Self {
        let specs = Vec::from_iter(specs);
        let json = serde_json::to_string(&specs).expect("JSON with string keys always serialises");
        let mut in_use = IN_USE.lock().unwrap_or_else(PoisonError::into_inner);
        Self(in_use.get(&json).and_then(Weak::upgrade).unwrap_or_else(|| {
            let list = Arc::new(specs.into_iter().cloned().collect());
            in_use.retain(|_, list| list.strong_count() > 0);
            in_use.insert(json, Arc::downgrade(&list));
            list
        }))
    }
}

impl Deref for ToolList {
    type Target = [ToolSpec];

    fn deref(&self) -> &[ToolSpec] {
        &self.0
    }
}

impl<'de> Deserialize<'de> for ToolList {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self::of(&Vec::deserialize(deserializer)?))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn lists_are_shared_only_if_they_are_spelled_alike() {
        let list = |schema| ToolList::of(&[ToolSpec::new("tool", "Does it.", schema)]);
        let first = list(json!({"type": "object", "title": "A"}));
        let stored: ToolList = serde_json::from_value(json!(first)).unwrap();
        assert!(Arc::ptr_eq(&first.0, &stored.0));
        let reordered = list(json!({"title": "A", "type": "object"}));
        assert_eq!(reordered[0].parameters.to_string(), r#"{"title":"A","type":"object"}"#);
    }
}
