//! The `read` tool. It reads documents, and passes other files on to the workbench's `read`.

use std::fs::File;
use std::io::{self, BufReader, ErrorKind, Read, Seek};
use std::path::Path;
use std::sync::Arc;

use encoding_rs::{Encoding, UTF_8};
use planck_protocol::call::{KnownFile, version_of};
use planck_sidecar_kit::{Call, Output, Page, Tool, parse_arguments};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};
use tokio::sync::Semaphore;

use super::error::ExtractError;
use super::kind::{Kind, SNIFFED_BYTES};
use super::open::{self, Opened, Refusal};
use super::{Documents, Extraction, MAX_DOCUMENT_BYTES};
use crate::{Settings, blocking};

/// How many documents may be in memory for this tool.
const LOADED_AT_ONCE: usize = 4;
/// A NUL among these makes a file binary, as it does for the workbench.
const TEXT_SNIFFED_BYTES: u64 = 8192;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Arguments {
    path: String,
    /// First line, from 1
    offset: Option<usize>,
    /// Number of lines
    limit: Option<usize>,
    /// Only to continue a cut line
    column: Option<usize>,
    /// If not UTF-8
    encoding: Option<String>,
}

/// Accepts any arguments, so that a call with bad ones can also be passed on to the workbench.
#[derive(Deserialize, JsonSchema)]
#[serde(transparent)]
struct Unchecked(#[schemars(with = "Arguments")] Map<String, Value>);

struct Reader {
    settings: Arc<Settings>,
    documents: Arc<Documents>,
    loaded: Semaphore,
}

enum Found {
    Document(Box<Opened>),
    Answer(Output),
}

pub fn tools(settings: &Arc<Settings>, documents: &Arc<Documents>) -> Vec<Tool> {
    let reader = Arc::new(Reader {
        settings: settings.clone(),
        documents: documents.clone(),
        loaded: Semaphore::new(LOADED_AT_ONCE),
    });
    let description = "Read a text, PDF or office file, in pages if long, or an image.";
    let read = move |Unchecked(arguments), call| reader.clone().read(arguments, call);
    vec![Tool::new("read", description, read).read_only()]
}

impl Reader {
    async fn read(self: Arc<Self>, arguments: Map<String, Value>, call: Call) -> Output {
        let parsed = parse_arguments(arguments).and_then(|arguments: Arguments| {
            let page = Page::new(arguments.offset, arguments.limit, arguments.column)?;
            Ok((page, arguments.path, arguments.encoding))
        });
        let (page, given, label) = match parsed {
            Ok(parsed) => parsed,
            Err(problem) => return pass_on(&call, problem),
        };
        let (reader, path, caller) = (self.clone(), given.clone(), call.clone());
        match blocking(move || Ok(reader.find(&path, page, label.as_deref(), &caller))).await {
            Ok(Found::Document(opened)) => self.document(*opened, &given, page, &call).await.into(),
            Ok(Found::Answer(output)) => output,
            Err(problem) => pass_on(&call, cannot(&given, problem)),
        }
    }

    fn find(&self, given: &str, page: Page, label: Option<&str>, call: &Call) -> Found {
        let root = &self.settings.root;
        let start = call.root.as_deref().unwrap_or(root);
        let found = open::inside(&self.settings, start, given).and_then(|mut opened| {
            let (file, size, mut first) = (&mut opened.file, opened.metadata.len(), Vec::new());
            file.by_ref().take(SNIFFED_BYTES as u64).read_to_end(&mut first)?;
            file.rewind()?;
            Ok(match Kind::of(&first, Path::new(given)) {
                Some(kind) if self.documents.can_convert(kind) => Found::Document(opened.into()),
                _ if call.shadows => Found::Answer(Output::pass()),
                _ => Found::Answer(
                    plain_text(opened.file, size, given, page, label, call.max_bytes)?.into(),
                ),
            })
        });
        found.unwrap_or_else(|refusal| Found::Answer(self.refuse(given, refusal, call)))
    }

    fn refuse(&self, given: &str, refusal: Refusal, call: &Call) -> Output {
        let problem = match refusal {
            Refusal::Outside => {
                let problem = cannot(given, "it is outside the workspace. Copy it in first");
                // It is not opened, so only its name can tell that it is a document.
                if self.documents.is_indexed(Path::new(given)) {
                    return Output::error(problem);
                }
                problem
            }
            Refusal::NotRegular => format!("`{given}` is not a regular file. Name a file."),
            Refusal::Failed(error) if error.kind() == ErrorKind::NotFound => {
                format!("`{given}` does not exist. Check the path.")
            }
            Refusal::Failed(error) => cannot(given, error),
        };
        pass_on(call, problem)
    }

    async fn document(
        &self,
        Opened { file, metadata, path }: Opened,
        given: &str,
        page: Page,
        call: &Call,
    ) -> Result<Output, String> {
        let size = metadata.len();
        if size > MAX_DOCUMENT_BYTES as u64 {
            return Err(cannot(given, ExtractError::TooLarge.explain(None).reason));
        }
        let _slot = self.loaded.acquire().await;
        let loading = blocking(move || {
            let mut content = Vec::with_capacity(size as usize);
            let read = file.take(MAX_DOCUMENT_BYTES as u64 + 1).read_to_end(&mut content);
            read.map(|_| content).map_err(|error| error.to_string())
        });
        let content = loading.await.map_err(|error| cannot(given, error))?;
        let known = KnownFile { version: Some(version_of(&content, &metadata)), encoding: None };
        let Extraction { text, tika_failure } = self.documents.read(given, content).await;
        let text = match text {
            Ok(text) => text,
            Err(ExtractError::NotADocument) => return Ok(pass_on(call, binary(given, size))),
            Err(error) => return Err(cannot(given, error.explain(tika_failure.as_ref()).reason)),
        };
        // The note is added after paging, so that it is on every page and changes no line numbers.
        let note = tika_failure
            .map(|failure| format!("\n[{failure}, so the built-in extractor read it.]"));
        let note = note.unwrap_or_default();
        let room = call.max_bytes.saturating_sub(note.len());
        let shown = blocking(move || Ok(page.of(&text, room)? + &note)).await?;
        Ok(Output::text(shown).with_files(&[(path, known)].into()))
    }
}

/// Passes the call on to the workbench's `read` if there is one, and otherwise reports `problem`.
fn pass_on(call: &Call, problem: String) -> Output {
    if call.shadows { Output::pass() } else { Output::error(problem) }
}

fn plain_text(
    mut file: File,
    size: u64,
    given: &str,
    page: Page,
    label: Option<&str>,
    max_bytes: usize,
) -> io::Result<Result<String, String>> {
    let (page, mut start) = (page.numbered_for(Path::new(given)), Vec::new());
    file.by_ref().take(TEXT_SNIFFED_BYTES).read_to_end(&mut start)?;
    let Some(named) = Encoding::for_label_no_replacement(label.unwrap_or("utf-8").as_bytes())
    else {
        return Ok(Err(cannot(given, "that `encoding` is not a label such as windows-1252")));
    };
    let (encoding, bom_length) = Encoding::for_bom(&start).unwrap_or((named, 0));
    if encoding != UTF_8 && size <= MAX_DOCUMENT_BYTES as u64 {
        file.take(size).read_to_end(&mut start)?;
        let (text, _, has_errors) = encoding.decode(&start);
        let note =
            format!("\n[Bytes that are not valid {} are shown as \u{FFFD}.]", encoding.name());
        let note = if has_errors { &*note } else { "" };
        return Ok(page.of(&text, max_bytes.saturating_sub(note.len())).map(|page| page + note));
    }
    if start.contains(&0) {
        return Ok(Err(binary(given, size)));
    }
    page.of_file(BufReader::new(start[bom_length..].chain(file)), size, max_bytes)
}

fn binary(given: &str, size: u64) -> String {
    format!("`{given}` is a binary file of {size} bytes, and not a PDF or an office document.")
}

fn cannot(given: &str, reason: impl std::fmt::Display) -> String {
    format!("Cannot read `{given}`: {reason}.")
}
