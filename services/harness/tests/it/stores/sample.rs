//! A workspace and all that Planck keeps for it, as a folder of text files.
//!
//! | File | Holds |
//! |---|---|
//! | `planck.sql`, `board.sql` | The SQLite databases |
//! | `postgres.sql` | The first, after `planck database copy` |
//! | `blobs.txt` | The checkpoints' copies, for `git fast-import` |
//! | `files.jsonl` | Every other file |
//! | `shown.jsonl` | What that version showed, and what it last sent to the model |

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{AssertSqlSafe, ConnectOptions, Connection, SqliteConnection};

use super::*;
use crate::postgres::Cluster;

/// Stands for the folder that the workspace and the home are in.
const ROOT: &str = "/ROOT";
/// Of the state folder: caches, what a running process holds, and what has a dump.
const LEFT_OUT: [&str; 13] = [
    "address",
    "autopilot",
    "board.db",
    "board.lock",
    "checkpoints/git/objects",
    "checkpoints/lock",
    "documents",
    "index",
    "locks",
    "planck.db",
    "planck.lock",
    "vectors",
    "workbench",
];

pub struct Sample(pub PathBuf);

impl Sample {
    /// The committed one of this version of the schema.
    pub fn of(version: i64) -> Self {
        Self(Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/stores/{version}")))
    }

    pub fn all() -> Vec<Self> {
        let all: Vec<_> = (6..).map(Self::of).take_while(|sample| sample.0.exists()).collect();
        assert!(!all.is_empty());
        all
    }

    /// Nothing may be running in `project`, whose store must have been copied to `cluster`.
    pub async fn save(&self, project: &Project, cluster: &Cluster, shown: &[Value]) {
        let [work, state, global] = places(project).map(|(_, folder)| folder);
        let mut files = Vec::new();
        list(&work, "work", &mut files);
        list(&state, "state", &mut files);
        list(&global.join("secrets.json"), "global/secrets.json", &mut files);
        let lines = |values: &[Value]| values.iter().map(|value| format!("{value}\n")).collect();
        let objects = "cat-file --batch-all-objects --batch='blob-data %(objectsize)'";
        let blobs = shell(project, &format!("{} {objects}", git(project))).await;
        fs::create_dir_all(&self.0).unwrap();
        for (name, text) in [
            ("planck.sql", dump(&state.join("planck.db")).await),
            ("board.sql", dump(&state.join("board.db")).await),
            ("postgres.sql", cluster.dump()),
            ("blobs.txt", blobs.replace("blob-data", "blob\ndata")),
            ("files.jsonl", lines(&files)),
            ("shown.jsonl", lines(shown)),
        ] {
            fs::write(self.0.join(name), text.replace(&root(project), ROOT)).unwrap();
        }
    }

    /// Gives `project` all of it, with the store in `cluster` if there is one.
    pub async fn load(&self, project: &Project, cluster: Option<&Cluster>) {
        self.lines(project, "files.jsonl").iter().for_each(|file| place(project, file));
        let state = project.workspace().state_dir().to_owned();
        fs::create_dir_all(state.join("checkpoints/git/objects/pack")).unwrap();
        let blobs = self.0.join("blobs.txt");
        shell(project, &format!("{} fast-import < '{}'", git(project), blobs.display())).await;
        run(&state.join("board.db"), self.read(project, "board.sql")).await;
        match cluster {
            Some(cluster) => {
                cluster.execute("DROP SCHEMA public CASCADE; CREATE SCHEMA public").await;
                cluster.execute(&self.read(project, "postgres.sql")).await;
                cluster.execute(&freshening()).await;
            }
            None => {
                let script = self.read(project, "planck.sql") + &freshening();
                run(&state.join("planck.db"), script).await;
            }
        }
    }

    pub fn lines(&self, project: &Project, name: &str) -> Vec<Value> {
        self.read(project, name).lines().map(|line| line.parse().unwrap()).collect()
    }

    fn read(&self, project: &Project, name: &str) -> String {
        fs::read_to_string(self.0.join(name)).unwrap().replace(ROOT, &root(project))
    }
}

/// Housekeeping would drop the checkpoints and the runs as the sample gets old.
fn freshening() -> String {
    let now = std::time::UNIX_EPOCH.elapsed().unwrap();
    let (nanos, millis) = (now.as_nanos(), now.as_millis());
    format!(
        "UPDATE checkpoints SET at = {nanos} + prompt; UPDATE undos SET at = {nanos} + place;
        UPDATE schedule_runs SET ended_at = {millis} WHERE ended_at IS NOT NULL;"
    )
}

/// The same for the journal of a checkpoint that is still open.
fn opened_now(journal: &str) -> String {
    let (first, calls) = journal.split_once('\n').unwrap();
    let mut note: Value = first.parse().unwrap();
    note["opened"]["at"] = json!(std::time::UNIX_EPOCH.elapsed().unwrap().as_nanos() as u64);
    format!("{note}\n{calls}")
}

fn root(project: &Project) -> String {
    project.workspace().root().parent().unwrap().display().to_string()
}

fn git(project: &Project) -> String {
    format!("git --git-dir '{}/checkpoints/git'", project.workspace().state_dir().display())
}

fn places(project: &Project) -> [(&'static str, PathBuf); 3] {
    let (state, global) = (project.workspace().state_dir().into(), project.home().join(".planck"));
    [("work", project.path("")), ("state", state), ("global", global)]
}

fn list(path: &Path, name: &str, files: &mut Vec<Value>) {
    if LEFT_OUT.iter().any(|start| name.starts_with(&format!("state/{start}"))) {
        return;
    }
    let about = path.symlink_metadata().unwrap();
    let mut file =
        json!({"path": name, "mode": format!("{:o}", about.permissions().mode() & 0o777)});
    if about.is_symlink() {
        file["link"] = json!(path.read_link().unwrap());
    } else if about.is_file() {
        match String::from_utf8(fs::read(path).unwrap()) {
            Ok(text) => file["text"] = json!(text),
            Err(binary) => file["base64"] = json!(BASE64_STANDARD.encode(binary.as_bytes())),
        }
    }
    files.push(file);
    if about.is_dir() {
        let mut inner: Vec<_> = fs::read_dir(path).unwrap().map(|it| it.unwrap()).collect();
        inner.sort_by_key(fs::DirEntry::file_name);
        for entry in inner {
            list(&entry.path(), &format!("{name}/{}", entry.file_name().display()), files);
        }
    }
}

fn place(project: &Project, file: &Value) {
    let text = |field: &str| file[field].as_str();
    let within = |(name, folder): (_, PathBuf)| {
        Some(folder.join(Path::new(text("path")?).strip_prefix(name).ok()?))
    };
    let path = places(project).into_iter().find_map(within).unwrap();
    match (text("link"), text("text"), text("base64")) {
        (Some(target), ..) => return symlink(target, path).unwrap(),
        (_, Some(journal), _) if path.extension() == Some("calls".as_ref()) => {
            fs::write(&path, opened_now(journal)).unwrap()
        }
        (_, Some(text), _) => fs::write(&path, text).unwrap(),
        (.., Some(bytes)) => fs::write(&path, BASE64_STANDARD.decode(bytes).unwrap()).unwrap(),
        _ => fs::create_dir_all(&path).unwrap(),
    }
    let mode = u32::from_str_radix(text("mode").unwrap(), 8).unwrap();
    fs::set_permissions(path, fs::Permissions::from_mode(mode)).unwrap();
}

async fn open(file: &Path) -> SqliteConnection {
    let options = SqliteConnectOptions::new().filename(file).create_if_missing(true);
    options.foreign_keys(false).connect().await.unwrap()
}

async fn run(file: &Path, script: String) {
    let mut database = open(file).await;
    sqlx::raw_sql(AssertSqlSafe(script)).execute(&mut database).await.unwrap();
    database.close().await.unwrap();
}

/// Triggers come last, or loading the log would count its usage again.
async fn dump(file: &Path) -> String {
    let mut database = open(file).await;
    let mut ask = async |query: String| -> Vec<String> {
        sqlx::query_scalar(AssertSqlSafe(query)).fetch_all(&mut database).await.unwrap()
    };
    let mut script = vec!["PRAGMA journal_mode = WAL".to_owned(), "BEGIN".to_owned()];
    let tables = "FROM sqlite_schema WHERE type = 'table'";
    script.extend(ask(format!("SELECT sql {tables} AND name <> 'sqlite_sequence'")).await);
    for table in ask(format!("SELECT name {tables}")).await {
        let columns = format!("SELECT 'quote(' || name || ')' FROM pragma_table_info('{table}')");
        let values = ask(columns).await.join(" || ',' || ");
        script.extend((table == "sqlite_sequence").then(|| format!("DELETE FROM {table}")));
        let rows = format!("SELECT 'INSERT INTO {table} VALUES(' || {values} || ')' FROM {table}");
        script.extend(ask(rows).await);
    }
    let rest = "SELECT sql FROM sqlite_schema WHERE type <> 'table' AND sql IS NOT NULL
        UNION ALL SELECT 'PRAGMA user_version = ' || user_version FROM pragma_user_version";
    script.extend(ask(rest.to_owned()).await);
    script.join(";\n") + ";\nCOMMIT;\n"
}
