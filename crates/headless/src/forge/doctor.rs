//! The forge's part of `planck doctor`.

use planck_config::{ForgeSettings, private};
use planck_protocol::check::{Area, Check};

use super::connection::address;
use super::mirror::Mirror;
use super::{Failure, Forge};

const NAME: &str = "forge";

impl Forge {
    /// Nothing if there is no forge. It only reads.
    pub(crate) async fn check(&self) -> Vec<Check> {
        let warning = |detail: String| Check::warning(Area::Configuration, NAME, detail);
        let settings = match self.settings() {
            Ok(Some(settings)) => settings,
            Ok(None) => return Vec::new(),
            Err(why) => return vec![warning(why)],
        };
        let ForgeSettings { secret, url, .. } = &settings;
        let mut checks = match self.try_token(&settings).await {
            Ok(checks) => checks,
            Err(error) if settings.is_set => {
                vec![Check::failed(Area::Configuration, NAME, error.to_string())]
            }
            Err(error) => vec![warning(format!("pull requests would fail: {error}"))],
        };
        let config = self.autopilot.project.config();
        if let Some(rule) = config.credentials.rules().iter().find(|rule| rule.secret == *secret) {
            let detail = format!("agents can use {secret} too, by the rule for {}", rule.written);
            checks
                .push(warning(detail).fix("give the forge a token of its own, in `forge.secret`"));
        }
        let is_local = matches!(url.host_str(), Some("localhost" | "127.0.0.1" | "[::1]"));
        if url.scheme() == "http" && !is_local {
            let detail = format!("{secret} is sent without encryption");
            checks.push(warning(detail).fix("use an https:// address in `forge.url`"));
        }
        checks
    }

    async fn try_token(&self, settings: &ForgeSettings) -> Result<Vec<Check>, Failure> {
        self.require_same_origin(settings)?;
        let ForgeSettings { kind, url, repository, token, .. } = settings;
        let repository = planck_forge::connect(*kind, url, repository, token)?.repository().await?;
        let (folder, address) = (self.folder(settings), address(settings));
        if !repository.can_push {
            return Err(format!("{} may not push to {address}", settings.secret).into());
        }
        // It changes nothing there, so it need not wait for the lock while a push is checked.
        let (root, no_lock) = (self.autopilot.project.workspace.root(), folder.join("doctor"));
        let mirror = Mirror::open(folder.join("git"), root, settings, private::file(&no_lock)?)?;
        mirror.try_remote().await.map_err(|why| format!("git cannot read {address}: {why}"))?;
        let base = settings.base.as_ref().unwrap_or(&repository.default_branch);
        let detail = format!("{} at {address}, into {base}", settings.kind.name());
        let mut checks = vec![Check::ok(Area::Configuration, NAME, detail)];
        if !repository.can_see_access && settings.label.is_some() {
            let detail =
                "the token cannot see who has write access, so issues wait for you to accept them";
            let check = Check::warning(Area::Configuration, NAME, detail);
            checks.push(check.fix("make its account an administrator of the repository"));
        }
        Ok(checks)
    }
}
