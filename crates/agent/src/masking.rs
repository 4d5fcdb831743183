//! Keeps the host's secrets out of what is stored.

use planck_ai::Content;
use serde_json::Value;

use crate::{Resources, ToolOutput};

pub(crate) fn mask(resources: &dyn Resources, text: &mut String) {
    let masked = resources.mask(text);
    if masked != text.as_str() {
        *text = masked.into_owned();
    }
}

pub(crate) fn mask_output(resources: &dyn Resources, output: &mut ToolOutput) {
    for part in &mut output.content {
        if let Content::Text(text) = part {
            mask(resources, text);
        }
    }
    output.ui.iter_mut().for_each(|ui| mask_json(resources, ui));
}

fn mask_json(resources: &dyn Resources, value: &mut Value) {
    match value {
        Value::String(text) => mask(resources, text),
        Value::Array(items) => items.iter_mut().for_each(|item| mask_json(resources, item)),
        Value::Object(fields) => {
            for (mut name, mut field) in std::mem::take(fields) {
                mask(resources, &mut name);
                mask_json(resources, &mut field);
                fields.insert(name, field);
            }
        }
        _ => {}
    }
}
