//! Adapts a tool's schema to what all providers accept. The server still checks the arguments
//! against its own schema, so the result may allow more than the original, but never less.

use std::collections::HashMap;

use indexmap::IndexMap;
use planck_ai::nests_too_deeply;
use serde_json::{Map, Value, json};

const MAX_ARGUMENT_NAME_BYTES: usize = 64;
/// References can double a schema at each level, so past these limits they stay references.
const MAX_INLINED_BYTES: usize = 32_000;
const MAX_INLINING_DEPTH: usize = 24;
const TYPES: [&str; 7] = ["array", "boolean", "integer", "null", "number", "object", "string"];

type Schema = Map<String, Value>;

/// An object with properties, in JSON Schema 2020-12.
pub(super) fn portable(original: &Value) -> Result<Value, &'static str> {
    if !original.is_null() && !original.is_object()
        || original.get("type").is_some_and(|kind| kind != "object")
    {
        return Err("its schema is not that of an object");
    }
    let schema = flatten_root(&Repair::whole(original))?;
    if nests_too_deeply(&schema) {
        return Err("its schema is nested too deeply");
    }
    Ok(schema)
}

/// One pass over a schema, which rewrites older drafts' keywords and inlines references. Ollama and
/// some others drop `$ref`, and their models would have to guess the argument's shape.
struct Repair<'a> {
    original: &'a Value,
    /// The references being inlined. One that is met again inside itself recurses.
    inlining: Vec<&'a str>,
    /// The references that stay, each with its target and its new name under `$defs`.
    kept: IndexMap<&'a str, (&'a Value, String)>,
    sizes: HashMap<&'a str, usize>,
    inlined_bytes: usize,
}

impl<'a> Repair<'a> {
    fn whole(original: &'a Value) -> Value {
        let (kept, sizes) = Default::default();
        let mut repair = Self { original, inlining: vec!["#"], kept, sizes, inlined_bytes: 0 };
        let (mut root, mut definitions) = (repair.schema(original, 0), Map::new());
        // Repairing one definition may keep more.
        while let Some((&reference, (target, name))) = repair.kept.get_index(definitions.len()) {
            let (target, name) = (*target, name.clone());
            repair.inlining = vec!["#", reference];
            definitions.insert(name, repair.schema(target, 1).into());
        }
        root.extend((!definitions.is_empty()).then(|| ("$defs".to_owned(), definitions.into())));
        root.into()
    }

    /// `true`, and anything else that is no object, becomes the schema that allows everything.
    fn schema(&mut self, schema: &'a Value, depth: usize) -> Schema {
        let reference = schema["$ref"].as_str();
        let mut repaired = reference.map(|to| self.follow(to, depth)).unwrap_or_default();
        for (keyword, value) in schema.as_object().into_iter().flatten() {
            let Some(value) = self.keyword(keyword, value, depth + 1) else { continue };
            match (keyword.as_str(), repaired.get_mut(keyword), value) {
                // Keywords beside a reference add to those of its target.
                ("properties", Some(Value::Object(known)), Value::Object(more)) => {
                    known.extend(more)
                }
                ("required", Some(Value::Array(known)), Value::Array(mut more)) => {
                    more.retain(|name| !known.contains(name));
                    known.extend(more);
                }
                (.., value) => drop(repaired.insert(keyword.clone(), value)),
            }
        }
        repair_bounds(&mut repaired);
        repair_items(&mut repaired, schema);
        repaired
    }

    /// None to drop the keyword. Only some keywords hold schemas: `default` and `enum` hold data.
    fn keyword(&mut self, keyword: &str, value: &'a Value, depth: usize) -> Option<Value> {
        Some(match (keyword, value) {
            ("$ref" | "$defs" | "definitions" | "$schema" | "$id" | "discriminator", _) => None?,
            ("const" | "default", _) => value.clone(),
            (_, Value::Null) => None?,
            ("properties" | "patternProperties" | "dependentSchemas", _) => {
                let allowed = value.as_object()?.iter().filter(|(_, schema)| **schema != false);
                allowed.map(|(name, schema)| (name.clone(), self.schema(schema, depth))).collect()
            }
            ("allOf" | "anyOf" | "oneOf" | "prefixItems" | "items", Value::Array(schemas)) => {
                let schemas = Some(schemas).filter(|schemas| !schemas.is_empty())?;
                schemas.iter().map(|schema| self.schema(schema, depth)).collect()
            }
            ("items" | "additionalItems", _) => self.schema(value, depth).into(),
            (
                "additionalProperties"
                | "unevaluatedProperties"
                | "unevaluatedItems"
                | "contains"
                | "propertyNames"
                | "not"
                | "if"
                | "then"
                | "else",
                Value::Object(_),
            ) => self.schema(value, depth).into(),
            // Draft 3 has `"required": true` on the property itself.
            ("required", _) => value.as_array()?.clone().into(),
            ("type", _) => {
                let is_known = |kind: &Value| TYPES.iter().any(|known| kind == known);
                types(value).iter().all(is_known).then(|| value.clone())?
            }
            _ => value.clone(),
        })
    }

    /// A reference to another document, or to nothing, allows everything.
    fn follow(&mut self, reference: &'a str, depth: usize) -> Schema {
        let Some(target) = target(self.original, reference) else { return Schema::new() };
        let size = *self.sizes.entry(reference).or_insert_with(|| target.to_string().len());
        if self.inlining.contains(&reference)
            || depth > MAX_INLINING_DEPTH
            || self.inlined_bytes + size > MAX_INLINED_BYTES
        {
            // It gets a new place, since flattening the root may remove the old one.
            let name = format!("type{}", self.kept.len() + 1);
            let (_, name) = self.kept.entry(reference).or_insert((target, name));
            return Schema::from_iter([("$ref".to_owned(), format!("#/$defs/{name}").into())]);
        }
        self.inlined_bytes += size;
        self.inlining.push(reference);
        let inlined = self.schema(target, depth + 1);
        self.inlining.pop();
        inlined
    }
}

fn target<'a>(root: &'a Value, reference: &str) -> Option<&'a Value> {
    let pointer = percent_encoding::percent_decode_str(reference.strip_prefix('#')?);
    root.pointer(&pointer.decode_utf8().ok()?)
}

fn types(kind: &Value) -> &[Value] {
    kind.as_array().map_or(std::slice::from_ref(kind), Vec::as_slice)
}

/// Draft 4 makes a bound exclusive with a flag. Later drafts put the number there.
fn repair_bounds(schema: &mut Schema) {
    for (exclusive, bound) in [("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")] {
        let Some(flag) = schema.get(exclusive).and_then(Value::as_bool) else { continue };
        schema.shift_remove(exclusive);
        if flag && let Some(number) = schema.shift_remove(bound) {
            schema.insert(exclusive.to_owned(), number);
        }
    }
}

/// Before 2020-12, a tuple was a list under `items`. OpenAI refuses any array without `items`.
fn repair_items(schema: &mut Schema, original: &Value) {
    let rest = schema.shift_remove("additionalItems");
    if let Some(items @ Value::Array(_)) = schema.get_mut("items") {
        let tuple = std::mem::replace(items, rest.unwrap_or_else(|| json!({})));
        schema.insert("prefixItems".to_owned(), tuple);
    }
    if (original["items"] == false || original["additionalItems"] == false)
        && let Some(length) = schema.get("prefixItems").and_then(Value::as_array).map(Vec::len)
    {
        schema.entry("maxItems").or_insert(length.into());
    }
    if schema.get("type").is_some_and(|kind| types(kind).iter().any(|kind| kind == "array")) {
        schema.entry("items").or_insert_with(|| json!({}));
    }
}

/// Providers want a plain object at the root, so the properties of its alternatives are merged.
fn flatten_root(schema: &Value) -> Result<Value, &'static str> {
    let mut root = schema.as_object().cloned().unwrap_or_default();
    let mut properties = schema["properties"].as_object().cloned().unwrap_or_default();
    let mut required = schema["required"].as_array().cloned().unwrap_or_default();
    let reference = root.shift_remove("$ref").map(|target| json!([{"$ref": target}]));
    let parts =
        ["allOf", "anyOf", "oneOf"].map(|keyword| (keyword == "allOf", root.shift_remove(keyword)));
    for (all_apply, branches) in parts.into_iter().chain([(true, reference)]) {
        for branch in branches.iter().filter_map(Value::as_array).flatten() {
            let branch =
                branch["$ref"].as_str().and_then(|to| target(schema, to)).unwrap_or(branch);
            merge(&mut properties, &branch["properties"]);
            let needs = branch["required"].as_array().filter(|_| all_apply).into_iter().flatten();
            required
                .extend(needs.filter(|name| !required.contains(name)).cloned().collect::<Vec<_>>());
        }
    }
    let is_legal = |name: &String| {
        (1..=MAX_ARGUMENT_NAME_BYTES).contains(&name.len())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c))
    };
    if !properties.keys().all(is_legal) {
        return Err("an argument's name is not 1 to 64 letters, digits, `_`, `.` or `-`");
    }
    root.retain(|keyword, _| !["enum", "not", "required"].contains(&keyword.as_str()));
    required.retain(|name| name.as_str().is_some_and(|name| properties.contains_key(name)));
    root.extend([("type".into(), "object".into()), ("properties".into(), properties.into())]);
    root.extend((!required.is_empty()).then(|| ("required".into(), required.into())));
    Ok(root.into())
}

/// If alternatives define a property differently, as with a tag, it accepts any of those forms.
fn merge(properties: &mut Schema, more: &Value) {
    for (name, schema) in more.as_object().into_iter().flatten() {
        let known = properties.entry(name).or_insert_with(|| schema.clone());
        if known != schema {
            match known.get_mut("anyOf").and_then(Value::as_array_mut) {
                Some(forms) => forms.push(schema.clone()),
                None => *known = json!({"anyOf": [known.take(), schema]}),
            }
        }
    }
}
