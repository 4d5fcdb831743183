//! A PostgreSQL server in a temporary folder, from Debian's `postgresql` package.

use std::net::TcpListener;
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use rustix::process::{Pid, Signal, geteuid, kill_process};
use sqlx::{AssertSqlSafe, Connection, PgConnection};
use tempfile::TempDir;

use crate::support::until;

pub const PASSWORD: &str = "dummy/pass@word+7";
const ENCODED_PASSWORD: &str = "dummy%2Fpass%40word+7";
/// Not 127.0.0.1, where the port stays bound so that no other test is given it.
const HOST: &str = "127.0.0.2";

pub struct Cluster {
    folder: TempDir,
    reserved: TcpListener,
    server: Option<Child>,
}

impl Cluster {
    /// With a database `planck`, whose owner is no superuser.
    pub async fn start() -> Self {
        let (folder, reserved) = (tempfile::tempdir().unwrap(), TcpListener::bind("127.0.0.1:0"));
        let mut cluster = Self { folder, reserved: reserved.unwrap(), server: None };
        let (user, group) = account();
        chown(cluster.folder.path(), Some(user), Some(group)).unwrap();
        cluster.write("password", PASSWORD);
        let mut initdb = cluster.program("initdb");
        initdb.args(["--no-sync", "--auth=scram-sha-256", "--pwfile=password", "--locale=C"]);
        let made = initdb.args(["--encoding=UTF8", "--username=admin", "data"]).output().unwrap();
        assert!(made.status.success(), "{made:?}");
        cluster.resume(&[]).await;
        cluster.administer(&format!("CREATE ROLE planck LOGIN PASSWORD '{PASSWORD}'")).await;
        cluster.administer("CREATE DATABASE planck OWNER planck").await;
        cluster
    }

    pub async fn resume(&mut self, settings: &[&str]) {
        let mut server = self.program("postgres");
        server.args(["-D", "data", "-F", "-k", "", "-h", HOST, "-p", &self.port().to_string()]);
        server.args(["--shared_buffers=16MB"]).args(settings).stderr(Stdio::null());
        self.server = Some(server.spawn().unwrap());
        let url = self.url_of("admin", "postgres");
        until(async || PgConnection::connect(&url).await.is_ok()).await;
    }

    /// Without a checkpoint, or a word to any client.
    pub fn crash(&mut self) {
        if let Some(mut server) = self.server.take() {
            kill_process(Pid::from_child(&server), Signal::QUIT).unwrap();
            server.wait().unwrap();
        }
    }

    pub fn address(&self) -> String {
        format!("{HOST}:{}", self.port())
    }

    pub fn url(&self) -> String {
        self.url_of("planck", "planck")
    }

    fn url_of(&self, user: &str, database: &str) -> String {
        format!("postgres://{user}:{ENCODED_PASSWORD}@{}/{database}", self.address())
    }

    pub async fn connect(&self) -> PgConnection {
        PgConnection::connect(&self.url()).await.unwrap()
    }

    pub async fn execute(&self, script: &str) {
        sqlx::raw_sql(AssertSqlSafe(script)).execute(&mut self.connect().await).await.unwrap();
    }

    pub async fn administer(&self, script: &str) {
        let mut admin = PgConnection::connect(&self.url_of("admin", "postgres")).await.unwrap();
        sqlx::raw_sql(AssertSqlSafe(script)).execute(&mut admin).await.unwrap();
    }

    /// `rows` is what follows `FROM`.
    pub async fn count(&self, rows: &str) -> i64 {
        let query = sqlx::query_scalar(AssertSqlSafe(format!("SELECT count(*) FROM {rows}")));
        query.fetch_one(&mut self.connect().await).await.unwrap()
    }

    /// The database `planck` as plain SQL, without what only `psql` or this release reads.
    pub fn dump(&self) -> String {
        let options = ["--inserts", "--no-owner", &self.url()];
        let dump = self.program("pg_dump").args(options).output().unwrap();
        assert!(dump.status.success(), "{dump:?}");
        let text = String::from_utf8(dump.stdout).unwrap();
        let is_noise = |line: &str| {
            line.is_empty() || ["--", "\\", "SET "].iter().any(|start| line.starts_with(start))
        };
        text.lines().filter(|line| !is_noise(line)).map(|line| format!("{line}\n")).collect()
    }

    /// A file that only the server can read.
    pub fn write(&self, name: &str, text: &str) -> PathBuf {
        let (path, (user, group)) = (self.folder.path().join(name), account());
        std::fs::write(&path, text).unwrap();
        std::fs::set_permissions(&path, PermissionsExt::from_mode(0o600)).unwrap();
        chown(&path, Some(user), Some(group)).unwrap();
        path
    }

    fn port(&self) -> u16 {
        self.reserved.local_addr().unwrap().port()
    }

    fn program(&self, name: &str) -> Command {
        let versions = std::fs::read_dir("/usr/lib/postgresql").expect("install `postgresql`");
        let newest = versions.map(|version| version.unwrap().path()).max().unwrap();
        let (mut command, (user, group)) = (Command::new(newest.join("bin").join(name)), account());
        command.current_dir(self.folder.path()).env_clear().uid(user).gid(group);
        command
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        self.crash();
    }
}

/// The server refuses to run as root, and so runs as `nobody` then.
fn account() -> (u32, u32) {
    match geteuid().as_raw() {
        0 => (65534, 65534),
        user => (user, rustix::process::getegid().as_raw()),
    }
}
