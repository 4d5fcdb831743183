//! What a person is told about the store.

use sqlx::{ConnectOptions, Connection};

use super::{Database, Db, sql, sqlite};
use crate::planck::Core;
use crate::{Area, Check, Error, Workspace};

const SESSIONS: &str = "SELECT count(*) FROM sessions WHERE key > 0";

impl Core {
    pub async fn store_notices(&self) -> Vec<String> {
        let database = &self.database;
        let changed = (self.library.current().config.database_url != database.url).then(|| {
            format!("`database_url` has changed; until a restart, {} is used", database.place)
        });
        let is_used = sql("SELECT EXISTS (SELECT 1 FROM sessions WHERE key > 0)");
        let is_unused = database.one(is_used).await.is_ok_and(|is_used: bool| !is_used);
        let adoption = is_unused.then(|| self.workspace.adoption_notice()).flatten();
        let left_behind = database.left_behind(&self.workspace).await;
        [changed, adoption, left_behind].into_iter().flatten().collect()
    }

    pub async fn store_checks(&self) -> Vec<Check> {
        let found = match self.database.describe().await {
            Ok(detail) => Check::ok(Area::Configuration, "database", detail),
            Err(error) => Check::failed(Area::Configuration, "database", error.to_string()),
        };
        let warning = |notice| Check::warning(Area::Configuration, "database", notice);
        [found].into_iter().chain(self.store_notices().await.into_iter().map(warning)).collect()
    }
}

impl Database {
    async fn describe(&self) -> Result<String, Error> {
        let (place, sessions) = (&self.place, self.one::<u64>(sql(SESSIONS)).await?);
        if !self.is_shared() {
            return Ok(format!("SQLite at {place}; sessions: {sessions}"));
        }
        let text = "SELECT split_part(current_setting('server_version'), ' ', 1), ssl \
            FROM pg_stat_ssl WHERE pid = pg_backend_pid()";
        let (version, is_encrypted): (String, bool) = self.one(sql(text)).await?;
        let tls = if is_encrypted { "with" } else { "without" };
        Ok(format!("{place}, version {version}, {tls} TLS; sessions: {sessions}"))
    }

    /// Says so if the server has no sessions, and the SQLite file has.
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
                self.place,
                path.display()
            )
        })
    }
}
