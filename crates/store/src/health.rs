//! What a person is told about the store.

use planck_config::{Error, Project, Workspace};
use sqlx::{ConnectOptions, Connection};

use super::{Database, Db, sql, sqlite};

const SESSIONS: &str = "SELECT count(*) FROM sessions WHERE key > 0";

impl Database {
    /// Warnings that the workspace's sessions may be in a store other than the one in use.
    pub async fn notices(&self, project: &Project) -> Vec<String> {
        let workspace = &project.workspace;
        let changed = (project.config().database_url != self.url).then(|| {
            format!("`database_url` has changed; until a restart, {} is used", self.location)
        });
        let is_used = sql("SELECT EXISTS (SELECT 1 FROM sessions WHERE key > 0)");
        let is_unused = self.one(is_used).await.is_ok_and(|is_used: bool| !is_used);
        let adoption = is_unused.then(|| workspace.adoption_notice()).flatten();
        [changed, adoption, self.left_behind(workspace).await].into_iter().flatten().collect()
    }

    /// Its kind, its place and the number of its sessions.
    pub async fn describe(&self) -> Result<String, Error> {
        let location = &self.location;
        let sessions = self.one::<u64>(sql(SESSIONS)).await?;
        if !self.is_shared() {
            return Ok(format!("SQLite at {location}; sessions: {sessions}"));
        }
        let text = "SELECT split_part(current_setting('server_version'), ' ', 1), ssl \
            FROM pg_stat_ssl WHERE pid = pg_backend_pid()";
        let (version, is_encrypted): (String, bool) = self.one(sql(text)).await?;
        let tls = if is_encrypted { "with" } else { "without" };
        Ok(format!("{location}, version {version}, {tls} TLS; sessions: {sessions}"))
    }

    /// A notice if PostgreSQL has no sessions but the SQLite file has some.
    async fn left_behind(&self, workspace: &Workspace) -> Option<String> {
        let is_used = sql("SELECT EXISTS (SELECT FROM log)");
        if !self.is_shared() || self.one(is_used).await.ok()? {
            return None;
        }
        let path = sqlite::path(workspace);
        let mut file = sqlite::options(&path).read_only(true).connect().await.ok()?;
        let sessions = Db::Sqlite(&mut file).one::<u64>(sql(SESSIONS)).await;
        let _ = file.close().await;
        sessions.is_ok_and(|sessions| sessions > 0).then(|| {
            format!(
                "{} is empty, and this workspace's sessions are in {}. To keep them, stop Planck \
                 and run `planck database copy` before you start a session",
                self.location,
                path.display()
            )
        })
    }
}
