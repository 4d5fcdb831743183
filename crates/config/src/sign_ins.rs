//! Sign-ins to MCP servers. They are kept in the global secret store, apart from the named secrets,
//! so no rule or `${NAME}` can reach one. Only a server's whole address finds its sign-in.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use planck_vault::Scrubber;
use reqwest::Url;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{Error, SecretStore, SettingScope, Workspace, files, lock, sha256_hex};

/// What a masked token is called.
pub(crate) const MASK_NAME: &str = "MCP_SIGN_IN";
const MAX_MASKED: usize = 64;
/// A server chooses most of what is stored, and must not fill the file that all secrets share.
const MAX_STORED_BYTES: usize = 64 << 10;

/// A stored format. It has no `Debug`, which could put a token in a log.
#[derive(Clone, Serialize, Deserialize)]
pub struct SignIn {
    /// New with each sign-in, and kept when its tokens are renewed.
    pub id: String,
    pub issuer: String,
    /// The server's name for itself, which the tokens were issued for.
    pub resource: String,
    pub token_endpoint: String,
    pub revocation_endpoint: Option<String>,
    pub client: OAuthClient,
    pub scopes: Vec<String>,
    /// Scopes that the server has since asked for. The next sign-in requests them too.
    #[serde(default)]
    pub missing_scopes: Vec<String>,
    /// None once the issuer has refused to renew them.
    pub tokens: Option<Tokens>,
}

/// How the authorization server knows Planck.
#[derive(Clone, Serialize, Deserialize)]
pub struct OAuthClient {
    pub id: String,
    pub secret: Option<String>,
    /// Otherwise the secret goes in an `Authorization` header.
    pub sends_secret_in_body: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Tokens {
    pub access: String,
    pub refresh: Option<String>,
    /// In seconds since 1970, shortly before the access token expires.
    pub renew_at: Option<i64>,
}

impl SignIn {
    pub(crate) fn secrets(&self) -> impl Iterator<Item = &String> {
        let tokens = self.tokens.iter().flat_map(|it| it.refresh.iter().chain([&it.access]));
        tokens.chain(&self.client.secret)
    }
}

/// Reads and changes the stored sign-ins, which every process of this user shares.
pub struct SignIns {
    workspace: Workspace,
    /// The latest secrets that were read or saved. A token can be renewed in the middle of a turn,
    /// and the configuration, which masks the rest, is not read again until the next.
    recent: Mutex<(VecDeque<String>, Arc<Scrubber>)>,
}

impl SignIns {
    pub(crate) fn new(workspace: &Workspace) -> Self {
        Self { workspace: workspace.clone(), recent: Mutex::default() }
    }

    /// As it is on the disk now.
    pub fn get(&self, server: &Url) -> Result<Option<SignIn>, Error> {
        let path = SecretStore::path(&self.workspace, SettingScope::Global);
        let text = files::read_text(&path).map_err(Error::Config)?.unwrap_or_default();
        let mut store = SecretStore::parse(&path, &text).map_err(Error::Config)?;
        Ok(store.sign_ins.remove(server.as_str()).inspect(|it| self.remember(it)))
    }

    /// Replaces the sign-in with what `change` makes of it. Blocks while settings are being saved.
    pub fn update(
        &self,
        server: &Url,
        change: impl FnOnce(Option<SignIn>) -> Option<SignIn>,
    ) -> Result<(), Error> {
        let _lock = self.workspace.lock_settings()?;
        let (file, mut store) = self.workspace.open_store(SettingScope::Global)?;
        let changed = change(store.sign_ins.remove(server.as_str()));
        if json!(changed).to_string().len() > MAX_STORED_BYTES {
            return Err(Error::TooLarge("the sign-in is over 64 KB, so it was not saved".into()));
        }
        changed.iter().for_each(|it| self.remember(it));
        store.sign_ins.extend(changed.map(|it| (server.to_string(), it)));
        file.save_private(&store.text())
    }

    /// The file to lock while a refresh token is in use, since it may work only once.
    pub fn lock_file(&self, server: &Url) -> PathBuf {
        let hash = sha256_hex(server.as_str().as_bytes());
        self.workspace.global_dir().join(format!("sign-in-{hash:.16}.lock"))
    }

    pub(crate) fn mask<'a>(&self, text: Cow<'a, str>) -> Cow<'a, str> {
        let scrubber = lock(&self.recent).1.clone();
        match scrubber.mask(&text) {
            Cow::Owned(masked) => masked.into(),
            Cow::Borrowed(_) => text,
        }
    }

    fn remember(&self, sign_in: &SignIn) {
        let (values, scrubber) = &mut *lock(&self.recent);
        if sign_in.secrets().all(|secret| values.contains(secret)) {
            return;
        }
        values.retain(|value| !sign_in.secrets().any(|secret| secret == value));
        values.extend(sign_in.secrets().cloned());
        values.drain(..values.len().saturating_sub(MAX_MASKED));
        *scrubber = Arc::new(Scrubber::new(values.iter().map(|value| (MASK_NAME, &**value))));
    }
}
