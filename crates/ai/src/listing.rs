//! The models that a provider serves.

use serde_json::Value;

use crate::{Error, ErrorKind, Model, Protocol, Provider, http};

const MAX_PAGES: usize = 50;

/// A model as its provider lists it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ListedModel {
    /// The name to ask for.
    pub name: String,
    /// Its context window, if the provider states one.
    pub context_window: Option<u64>,
}

impl Provider {
    /// The models that it serves for chat, from all pages of its listing.
    pub async fn list_models(&self) -> Result<Vec<ListedModel>, Error> {
        // The clouds have no such route, or list what could be deployed and not what is.
        if self.cloud().is_some() {
            return Ok(Vec::new());
        }
        let cursor_name =
            if self.protocol() == Protocol::Gemini { "pageToken" } else { "after_id" };
        let mut models = Vec::new();
        let mut cursor: Option<String> = None;
        for _ in 0..MAX_PAGES {
            let mut url = self.url("models");
            if let Some(cursor) = &cursor {
                url.query_pairs_mut().append_pair(cursor_name, cursor);
            }
            let page = http::json(self, url, None).await?;
            // Gemini and Typesafe list under `models`.
            let items = page["data"].as_array().or(page["models"].as_array());
            for model in items.into_iter().flatten().filter_map(listed) {
                if !models.contains(&model) {
                    models.push(model);
                }
            }
            let last_id = page["last_id"].as_str().filter(|_| page["has_more"] == true);
            match page["nextPageToken"].as_str().or(last_id) {
                Some(next) if !next.is_empty() && cursor.as_deref() != Some(next) => {
                    cursor = Some(next.to_owned());
                }
                _ => break,
            }
        }
        Ok(models)
    }
}

fn listed(item: &Value) -> Option<ListedModel> {
    let methods = item["supportedGenerationMethods"].as_array();
    if methods.is_some_and(|methods| !methods.iter().any(|method| method == "generateContent")) {
        return None;
    }
    let name = item["id"]
        .as_str()
        .or_else(|| Some(item["name"].as_str()?.trim_start_matches("models/")))?;
    let windows = [
        &item["meta"]["n_ctx"],
        &item["max_model_len"],
        &item["context_length"],
        &item["context_window"],
        &item["max_context_length"],
        &item["max_input_tokens"],
        &item["inputTokenLimit"],
    ];
    let context_window = windows.into_iter().filter_map(Value::as_u64).find(|window| *window > 0);
    Some(ListedModel { name: name.to_owned(), context_window })
}

/// The server cannot state the window yet: it is down or still loading, or it is Ollama or LM
/// Studio, which know a model's window only once the model is in use.
pub(crate) struct NotLoaded;

pub(crate) async fn served_window(model: &Model) -> Result<Option<u64>, NotLoaded> {
    let provider = model.provider();
    let is_it =
        |name: &str| name.trim_end_matches(":latest") == model.name().trim_end_matches(":latest");
    let models = match provider.list_models().await {
        Err(error) if error.kind == ErrorKind::Transient => return Err(NotLoaded),
        listed => listed.unwrap_or_default(),
    };
    let entry = match &models[..] {
        // llama.cpp serves its one model under whatever name is asked for.
        [only] => Some(only),
        many => many.iter().find(|entry| is_it(&entry.name)),
    };
    let Some(entry) = entry else { return Ok(None) };
    if entry.context_window.is_some() || provider.is_at_default_address() {
        return Ok(entry.context_window);
    }
    let ask = async |path| http::json(provider, provider.url(path), None).await.unwrap_or_default();
    // Ollama.
    if let Some(loaded) = ask("../api/ps").await["models"].as_array() {
        let it = loaded.iter().find(|item| item["name"].as_str().is_some_and(is_it));
        return Ok(it.ok_or(NotLoaded)?["context_length"].as_u64());
    }
    // LM Studio, where a model is asked for by its key or by the id of a loaded instance.
    let studio = ask("../api/v1/models").await;
    let Some(models) = studio["models"].as_array() else { return Ok(None) };
    let instances =
        |model: &Value| model["loaded_instances"].as_array().cloned().unwrap_or_default();
    let by_id = models.iter().flat_map(instances).find(|it| it["id"].as_str().is_some_and(is_it));
    let by_key =
        models.iter().filter(|it| it["key"].as_str().is_some_and(is_it)).flat_map(instances);
    let loaded = by_id.into_iter().chain(by_key).next();
    Ok(loaded.ok_or(NotLoaded)?["config"]["context_length"].as_u64())
}
