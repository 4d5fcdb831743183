//! Configuration that can be read without a running Planck, and the user's trust in a project.

use planck_protocol::guarded::MCP_FILE;

use super::variables::Environment;
use super::{Config, Sources};
use crate::{Error, Workspace, files, private, random_hex};

impl Workspace {
    /// Accepts the project's `config.json`, its `.env`, its `.mcp.json` and the files that its
    /// sidecars run, as they are now, and a `.claude` or `.agents` that appeared while agents could
    /// have made it. Returns the names of what would otherwise be ignored.
    pub fn trust(&self) -> Result<Vec<String>, Error> {
        let sources = Sources::read(self).map_err(Error::Config)?;
        let mut untrusted = Sources { trusted: false, ..sources.clone() };
        untrusted.mcp_file.trusted = false;
        let Config { withheld: mut unlocked, mcp_file, .. } = Config::load(&untrusted, "")?;
        unlocked.extend(mcp_file.untrusted.iter().map(|it| format!("server `{it}` of {MCP_FILE}")));
        self.accept(&sources)?;
        sources.mcp_file.accept(self)?;
        for name in self.held_folders() {
            self.release(name)?;
            unlocked.push(format!("the skills, commands and agents in {name}"));
        }
        Ok(unlocked)
    }

    /// Trusts `.planck` for as long as its files match `sources`.
    #[doc(hidden)]
    pub fn accept(&self, sources: &Sources) -> Result<(), Error> {
        private::save_durably(&self.trust_file(), &sources.project_fingerprint())
    }

    /// The key of the HTTP API: `PLANCK_API_KEY`, else one that is generated once.
    pub fn api_key(&self) -> Result<String, Error> {
        let sources = Sources::read(self).map_err(Error::Config)?;
        if let Some(key) = Environment::load(&sources).map_err(Error::Config)?.get("PLANCK_API_KEY")
        {
            return Ok(key);
        }
        let global = self.global_dir();
        let _lock = private::lock(&global.join("api-key.lock"))?;
        let path = global.join("api-key");
        let saved = files::read_text(&path).map_err(Error::Config)?.unwrap_or_default();
        if !saved.trim().is_empty() {
            return Ok(saved.trim().to_owned());
        }
        let key = random_hex::<24>();
        private::save_durably(&path, &key)?;
        Ok(key)
    }

    /// What `planck_sidecar::Settings` is read from, for a bundled sidecar that runs by itself.
    /// It may hold keys.
    pub fn battery_settings(&self) -> Result<serde_json::Value, Error> {
        let config = Config::read(self)?;
        config.notices.iter().for_each(|notice| tracing::warn!("{notice}"));
        Ok(serde_json::json!(config.battery_settings(self)))
    }
}
