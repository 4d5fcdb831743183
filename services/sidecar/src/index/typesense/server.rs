//! One collection on a Typesense server. An error is a clause that follows "Typesense".

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;
use serde_json::{Value, json};
use typesense_reqwest::{Client, StatusCode, redirect};
use typesense_rs::apis::collections_api::{CreateCollectionParams, DeleteCollectionParams};
use typesense_rs::apis::configuration::{ApiKey, Configuration};
use typesense_rs::apis::documents_api::{
    DeleteDocumentsParams, ExportDocumentsParams, ImportDocumentsParams,
};
use typesense_rs::apis::{Api, ApiClient, Error};
use typesense_rs::models::{CollectionSchema, Field, IndexAction};

use crate::http;
use crate::index::passage::{Id, Passage, hash};
use crate::index::store::FORMAT;
use crate::index::words::TermSplitter;
use crate::settings::Typesense;

pub const TOO_SLOW: &str = "did not answer in time";
const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
const SILENCE_TIMEOUT: Duration = Duration::from_secs(30);
/// They go in the query string, which may have 4,000 characters.
const IDS_PER_DELETE: usize = 180;
/// The id of the only document that is not a passage. It holds the version of the commit that the
/// collection is a copy of.
const MARKER: &str = "version";
/// Typesense cuts longer ones.
const MAX_TOKEN_BYTES: usize = 64;

pub struct Server {
    pub collection: String,
    api: ApiClient,
    configuration: Arc<Configuration>,
}

#[derive(Clone, Copy, PartialEq)]
pub struct Contents {
    pub version: u64,
    pub count: usize,
}

/// The outcome of one search among several.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Found {
    pub found: usize,
    pub grouped_hits: Vec<Group>,
    out_of: usize,
    hits: Vec<Hit>,
    code: Option<u16>,
    error: Option<String>,
}

#[derive(Deserialize)]
pub struct Group {
    pub hits: Vec<Hit>,
}

#[derive(Deserialize)]
pub struct Hit {
    pub document: Document,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Document {
    id: String,
    pub group: String,
    pub title: String,
    pub text: String,
    /// How often each token of `text` occurs.
    pub uses: Vec<u32>,
    version: String,
}

impl Document {
    /// `None` for the marker.
    pub fn id(&self) -> Option<Id> {
        Id::from_str_radix(&self.id, 16).ok()
    }
}

impl Found {
    /// From the outcome of [`marker_search`]. `None` if the collection must be made anew.
    pub fn contents(&self) -> Option<Contents> {
        let (format, version) = self.hits.first()?.document.version.split_once('-')?;
        let contents = Contents { version: version.parse().ok()?, count: self.out_of.max(1) - 1 };
        (format.parse() == Ok(FORMAT)).then_some(contents)
    }
}

impl Server {
    pub fn new(address: &Typesense, collection: String) -> Result<Self, String> {
        // A redirect or a proxy would be given the key, and a proxy all that is indexed.
        let client = Client::builder().no_proxy().redirect(redirect::Policy::none());
        let client = client.connect_timeout(CONNECT_TIMEOUT).read_timeout(SILENCE_TIMEOUT);
        let configuration = Arc::new(Configuration {
            base_path: address.url.clone(),
            user_agent: None,
            client: client.build().map_err(unreachable)?,
            basic_auth: None,
            oauth_access_token: None,
            bearer_access_token: None,
            api_key: Some(ApiKey { prefix: None, key: address.api_key.clone() }),
        });
        Ok(Self { collection, api: ApiClient::new(configuration.clone()), configuration })
    }

    pub async fn contents(&self) -> Result<Option<Contents>, String> {
        Ok(self.search(vec![marker_search()]).await?.first().and_then(Found::contents))
    }

    /// Deletes the collection if it exists, and creates it empty.
    pub async fn recreate(&self) -> Result<(), String> {
        let (collections, name) = (self.api.collections_api(), self.collection.clone());
        match collections.delete_collection(DeleteCollectionParams { collection_name: name }).await
        {
            Err(Error::ResponseError(reply)) if reply.status == StatusCode::NOT_FOUND => {}
            other => drop(other.map_err(explain)?),
        }
        let text = |name: &str| Field::new(name.to_owned(), "string".to_owned());
        let fields =
            vec![text("title"), text("text"), Field { facet: Some(true), ..text("group") }];
        let collection_schema = CollectionSchema::new(fields, self.collection.clone());
        let created = collections.create_collection(CreateCollectionParams { collection_schema });
        created.await.map(drop).map_err(explain)
    }

    pub async fn set_version(&self, version: u64) -> Result<(), String> {
        let version = format!("{FORMAT}-{version}");
        let marker =
            json!({"id": MARKER, "group": MARKER, "title": "", "text": "", "version": version});
        self.import(&[marker.to_string()]).await
    }

    /// The ids of all passages on the server, sorted.
    pub async fn ids(&self) -> Result<Vec<Id>, String> {
        let export = self.api.documents_api().export_documents(ExportDocumentsParams {
            collection_name: self.collection.clone(),
            filter_by: None,
            include_fields: Some("id".to_owned()),
            exclude_fields: None,
        });
        let mut ids = Vec::new();
        for line in export.await.map_err(explain)?.lines() {
            ids.extend(serde_json::from_str::<Document>(line).map_err(garbled)?.id());
        }
        ids.sort_unstable();
        Ok(ids)
    }

    pub async fn remove(&self, ids: &[Id]) -> Result<(), String> {
        for ids in ids.chunks(IDS_PER_DELETE) {
            let ids = Vec::from_iter(ids.iter().map(|id| format!("{id:016x}")));
            let deletion = self.api.documents_api().delete_documents(DeleteDocumentsParams {
                collection_name: self.collection.clone(),
                filter_by: format!("id:[{}]", ids.join(",")),
                batch_size: None,
                ignore_not_found: None,
            });
            deletion.await.map_err(explain)?;
        }
        Ok(())
    }

    pub async fn import(&self, lines: &[String]) -> Result<(), String> {
        let import = self.api.documents_api().import_documents(ImportDocumentsParams {
            collection_name: self.collection.clone(),
            body: lines.join("\n"),
            action: Some(IndexAction::Upsert),
            batch_size: None,
            return_id: None,
            remote_embedding_batch_size: None,
            return_doc: None,
            dirty_values: None,
        });
        // The status is 200 even when every line fails.
        let reply = import.await.map_err(explain)?;
        let mut outcomes = reply.lines();
        for _ in lines {
            let outcome: Value =
                serde_json::from_str(outcomes.next().unwrap_or_default()).map_err(garbled)?;
            if outcome["success"] != true {
                return Err(format!("refused a passage ({})", brief(outcome["error"].as_str())));
            }
        }
        Ok(())
    }

    /// One outcome for each of `searches`; an empty one if the collection is missing. It bypasses
    /// the generated types, which drop the error that stands in place of a failed search.
    pub async fn search(&self, mut searches: Vec<Value>) -> Result<Vec<Found>, String> {
        #[derive(Deserialize)]
        struct Reply {
            results: Vec<Found>,
        }
        searches.iter_mut().for_each(|search| search["collection"] = json!(self.collection));
        let Configuration { client, base_path, api_key, .. } = &*self.configuration;
        let key = api_key.as_ref().map_or("", |key| &key.key);
        let request = client.post(format!("{base_path}/multi_search"));
        let request = request.header("X-TYPESENSE-API-KEY", key);
        let response = request.json(&json!({"searches": searches})).send().await;
        let response = response.map_err(unreachable)?;
        let (status, body) = (response.status(), response.text().await.map_err(unreachable)?);
        if !status.is_success() {
            return Err(refusal(status, &body));
        }
        let Reply { results } = serde_json::from_str(&body).map_err(garbled)?;
        match results.iter().find(|found| found.error.is_some() && found.code != Some(404)) {
            Some(failed) => Err(format!("refused a search ({})", brief(failed.error.as_deref()))),
            None => Ok(results),
        }
    }
}

pub fn marker_search() -> Value {
    json!({"q": "*", "filter_by": format!("id:[{MARKER}]")})
}

/// A passage for [`Server::import`]. The server gets its terms, and the text stays in tantivy.
///
/// Each term is sent once, and its count separately. When Typesense 0.24 deletes a document that
/// repeats a word, other documents can no longer be found by that word.
pub fn line(id: Id, passage: &Passage, splitter: &mut TermSplitter) -> String {
    let mut counted = |text| {
        let mut uses = BTreeMap::new();
        splitter.terms(text).for_each(|term| *uses.entry(token(term)).or_insert(0) += 1);
        let (tokens, uses): (Vec<_>, Vec<u32>) = uses.into_iter().unzip();
        (tokens.join(" "), uses)
    };
    let ((title, _), (text, uses)) = (counted(&passage.title), counted(&passage.text));
    let (id, group) = (format!("{id:016x}"), format!("{:016x}", passage.group()));
    json!({"id": id, "group": group, "title": title, "text": text, "uses": uses}).to_string()
}

/// A term in a form that Typesense neither splits, transliterates nor takes for syntax.
pub fn token(term: &str) -> Cow<'_, str> {
    match term.len() <= MAX_TOKEN_BYTES && term.bytes().all(|byte| byte.is_ascii_alphanumeric()) {
        true => term.into(),
        false => format!("u{:012x}", hash(&[term.as_bytes()]) >> 16).into(),
    }
}

fn explain<T>(error: Error<T>) -> String {
    match error {
        Error::ResponseError(reply) => refusal(reply.status, &reply.content),
        Error::Reqwest(error) => unreachable(error),
        Error::Serde(error) => garbled(error),
        Error::Io(error) => format!("cannot be reached ({error})"),
    }
}

fn refusal(status: StatusCode, body: &str) -> String {
    let body: Value = serde_json::from_str(body).unwrap_or_default();
    match status {
        StatusCode::UNAUTHORIZED => "refused the key in TYPESENSE_API_KEY".to_owned(),
        StatusCode::SERVICE_UNAVAILABLE => "is starting or overloaded".to_owned(),
        _ => format!("answered {} ({})", status.as_u16(), brief(body["message"].as_str())),
    }
}

fn unreachable(error: typesense_reqwest::Error) -> String {
    match error.is_timeout() {
        true => TOO_SLOW.to_owned(),
        false => format!("cannot be reached ({})", http::cause(&error)),
    }
}

fn garbled(_: serde_json::Error) -> String {
    "gave a reply that cannot be read (check TYPESENSE_URL)".to_owned()
}

fn brief(message: Option<&str>) -> &str {
    let message = message.unwrap_or("no reason given");
    &message[..message.floor_char_boundary(200)]
}
