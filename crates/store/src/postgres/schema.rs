//! Creates or migrates the tables, and checks that they belong to this workspace.

use planck_config::{Error, Workspace};
use sqlx::PgConnection;

use crate::{Db, MIGRATIONS, failure, sql, too_new};

/// The first version with `idle_session_timeout`.
const OLDEST_SERVER: u32 = 14;
/// Harnesses that start together take turns. The two numbers spell "plnk" and "init".
const BEGIN: &str = "SELECT pg_advisory_xact_lock(1886154347, 1768843636);
    CREATE TABLE IF NOT EXISTS planck (workspace TEXT NOT NULL, version BIGINT NOT NULL)";

/// Returns the name of the schema that the tables are in.
pub(crate) async fn prepare(
    connection: &mut PgConnection,
    location: &str,
    workspace: &Workspace,
) -> Result<String, Error> {
    let (mut db, failed) = (Db::Postgres(connection), |error| failure(location, &error));
    let text = "SELECT current_setting('server_version_num')::bigint / 10000, \
        current_setting('server_encoding'), current_schema()::text";
    let (server, encoding, schema) =
        db.one::<(u32, String, Option<String>)>(sql(text)).await.map_err(failed)?;
    let refuse = |why: String| Err(Error::Config(format!("{location} {why}")));
    if server < OLDEST_SERVER {
        return refuse(format!("is version {server}, and Planck needs {OLDEST_SERVER} or later"));
    }
    if encoding != "UTF8" {
        return refuse(format!("has the encoding {encoding}; create the database with UTF8"));
    }
    let Some(schema) = schema else {
        return refuse("has no schema that this user's `search_path` names; create it".to_owned());
    };
    let found = db.transaction(async |db| migrate(db, workspace).await).await;
    let (owner, version) = found.map_err(failed)?;
    if !workspace.is_known_as(&owner) {
        return refuse(format!(
            "holds the sessions of the workspace {owner}, not of {}. Give each workspace a \
             database or a schema of its own, and every harness of one workspace the same path to \
             it. If it is the same project, restored or cloned afresh, run `planck adopt` with its last \
             path, or put the second name in the column `workspace` of the table `planck`",
            workspace.origin()
        ));
    }
    if version > MIGRATIONS.len() { Err(too_new(location)) } else { Ok(schema) }
}

/// Returns the workspace and the version that it found. Another workspace's tables are left alone.
async fn migrate(db: &mut Db<'_>, workspace: &Workspace) -> sqlx::Result<(String, usize)> {
    db.script(BEGIN).await?;
    let claim = "INSERT INTO planck SELECT $1, 0 WHERE NOT EXISTS (SELECT FROM planck)";
    db.execute(sql(claim).bind(workspace.origin())).await?;
    let (owner, version): (String, u32) =
        db.one(sql("SELECT workspace, version FROM planck")).await?;
    let is_ours = workspace.is_known_as(&owner);
    for migration in MIGRATIONS.iter().skip(version as usize).filter(|_| is_ours) {
        db.script(format!("{}\nUPDATE planck SET version = version + 1", migration.postgres))
            .await?;
    }
    Ok((owner, version as usize))
}
