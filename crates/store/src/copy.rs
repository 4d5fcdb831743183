//! Copies a SQLite store into PostgreSQL: every table, in one transaction, and read back.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use futures::TryStreamExt;
use planck_config::{Config, Error, Workspace};
use ring::digest::{SHA256, digest};
use rustix::fs::{FlockOperation, fcntl_lock};
use sqlx::Connection;

use super::postgres::{self, Address};
use super::value::{self, Value};
use super::{Db, MIGRATIONS, failure, sql, sqlite};

const ROWS_PER_INSERT: usize = 256;
const BYTES_PER_INSERT: usize = 4 << 20;
/// By table, the rows that a harness creates just by starting. The copied rows replace them.
const BOOKKEEPING: [(&str, &str); 3] = [
    ("sessions", "key = 0 AND NOT EXISTS (SELECT FROM log)"),
    ("deliveries", "TRUE"),
    ("schedules", "spec IS NULL"),
];

/// What [`copy_store`] has copied.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct StoreCopy {
    /// The SQLite file, which is as it was.
    pub from: PathBuf,
    /// The server and the database, without the password.
    pub to: String,
    /// How many sessions.
    pub sessions: u64,
    /// How many rows, of all tables.
    pub rows: u64,
}

struct Table {
    name: String,
    /// Each column's name, its PostgreSQL type, and whether it is an identity column.
    columns: Vec<(String, String, bool)>,
}

/// The number of rows, and the sum of their digests, which does not depend on their order.
#[derive(Default, PartialEq)]
struct Checksum(u64, u128);

/// Copies the SQLite store to the empty database that `database_url` names: all of it, or
/// nothing. No process may have the store open, this one included. The error is `NotFound` if
/// there is no store, and `Invalid` if the database is not empty.
pub async fn copy_store(workspace: &Workspace) -> Result<StoreCopy, Error> {
    let config = Config::read(workspace)?;
    let Some(url) = &config.database_url else {
        let lines = ["set `database_url` or PLANCK_DATABASE_URL to the database to copy to"];
        let lines = lines.into_iter().chain(config.notices.iter().map(String::as_str));
        return Err(Error::Config(lines.collect::<Vec<_>>().join("; ")));
    };
    let address = Address::of(url)?;
    let from = sqlite::path(workspace);
    let original = lock_unused(&from)?;
    let mut target = address.connect().await?;
    postgres::prepare(&mut target, &address.location, workspace).await?;
    let scratch = Scratch::of(&original, &from).map_err(|error| unreadable(&from, &error))?;
    let mut source = sqlite::connect(&scratch.file(), &from.display().to_string()).await?;
    let mut target = Db::Postgres(&mut target);
    let copied = target.transaction(async |to| copy(&mut Db::Sqlite(&mut source), to).await);
    let copied = copied.await.map_err(|error| match error {
        sqlx::Error::InvalidArgument(why) => {
            Error::Invalid(format!("nothing was copied: {} {why}", address.location))
        }
        other => failure(&format!("nothing was copied to {}", address.location), &other),
    });
    let _ = source.close().await;
    let (sessions, rows) = copied?;
    Ok(StoreCopy { from, to: address.location, sessions, rows })
}

/// Every process that has the store open holds one of SQLite's own locks on its file.
fn lock_unused(path: &Path) -> Result<File, Error> {
    let file = File::options().read(true).write(true).open(path);
    let file = file.map_err(|error| match error.kind() {
        io::ErrorKind::NotFound => {
            Error::NotFound(format!("there is nothing to copy: {} does not exist", path.display()))
        }
        _ => unreadable(path, &error),
    })?;
    fcntl_lock(&file, FlockOperation::NonBlockingLockExclusive).map_err(|_| {
        Error::InUse(format!("{} is in use; stop every Planck of this workspace", path.display()))
    })?;
    Ok(file)
}

fn unreadable(path: &Path, error: &io::Error) -> Error {
    Error::Storage(format!("{}: {error}", path.display()))
}

/// A folder with a temporary copy of the store, so that migration and recovery leave the original
/// as it is.
struct Scratch(PathBuf);

impl Scratch {
    /// Reads through `original`, since closing another handle to the file would unlock it.
    fn of(mut original: &File, path: &Path) -> io::Result<Self> {
        let scratch = Self(path.with_extension("copying"));
        let _ = fs::remove_dir_all(&scratch.0);
        fs::create_dir(&scratch.0)?;
        io::copy(&mut original, &mut File::create(scratch.file())?)?;
        match fs::copy(path.with_extension("db-wal"), scratch.file().with_extension("db-wal")) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error),
            _ => Ok(scratch),
        }
    }

    fn file(&self) -> PathBuf {
        self.0.join("planck.db")
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.0);
    }
}

/// Returns the numbers of sessions and of rows.
async fn copy(from: &mut Db<'_>, to: &mut Db<'_>) -> sqlx::Result<(u64, u64)> {
    let tables = tables(from, to).await?;
    let mut rows = 0;
    to.script("SET LOCAL idle_in_transaction_session_timeout = 0").await?;
    for Table { name, .. } in &tables {
        // The source already has the sums that triggers would add. This also locks out other
        // writers.
        to.script(format!("ALTER TABLE {name} DISABLE TRIGGER USER")).await?;
    }
    for table in &tables {
        table.make_room(to).await?;
    }
    for table in &tables {
        let sent = table.send(from, to).await?;
        if table.checksum(to).await? != sent {
            return Err(mismatch(format!("`{}` did not give back its rows", table.name)));
        }
        table.finish(to).await?;
        rows += sent.0;
    }
    Ok((to.one(sql("SELECT count(*) FROM sessions WHERE key > 0")).await?, rows))
}

/// The tables in the order that the migrations create them, which satisfies their foreign keys.
async fn tables(from: &mut Db<'_>, to: &mut Db<'_>) -> sqlx::Result<Vec<Table>> {
    let names = "SELECT name FROM sqlite_schema WHERE type = 'table' AND name NOT LIKE 'sqlite%'";
    let columns = "SELECT column_name::text, data_type::text, is_identity = 'YES' \
        FROM information_schema.columns WHERE table_schema = current_schema() AND table_name = $1 \
        ORDER BY ordinal_position";
    let mut tables = Vec::new();
    for name in from.all::<String>(sql(names)).await? {
        let columns = to.all(sql(columns).bind(&name)).await?;
        let count = sql("SELECT count(*) FROM pragma_table_info($1)").bind(&name);
        if from.one::<u64>(count).await? != columns.len() as u64 {
            return Err(mismatch(format!("it has no table like the store's `{name}`")));
        }
        tables.push(Table { name, columns });
    }
    let schema = MIGRATIONS.map(|migration| migration.postgres).concat();
    tables.sort_by_cached_key(|table| schema.find(&format!("CREATE TABLE {} ", table.name)));
    Ok(tables)
}

impl Table {
    fn column_list(&self) -> String {
        self.columns.iter().map(|(name, ..)| name.as_str()).collect::<Vec<_>>().join(", ")
    }

    fn select(&self) -> super::Sql {
        sql(format!("SELECT {} FROM {}", self.column_list(), self.name))
    }

    async fn make_room(&self, to: &mut Db<'_>) -> sqlx::Result<()> {
        let name = &self.name;
        for (_, rows) in BOOKKEEPING.iter().filter(|(table, _)| table == name) {
            to.script(format!("DELETE FROM {name} WHERE {rows}")).await?;
        }
        if to.one(sql(format!("SELECT EXISTS (SELECT FROM {name})"))).await? {
            let why = format!("is not empty: its table `{name}` has rows");
            return Err(sqlx::Error::InvalidArgument(why));
        }
        Ok(())
    }

    async fn send(&self, from: &mut Db<'_>, to: &mut Db<'_>) -> sqlx::Result<Checksum> {
        let insert = format!("INSERT INTO {} ({})", self.name, self.column_list());
        let mut rows = from.stream::<Vec<Value>>(self.select());
        let mut checksum = Checksum::default();
        loop {
            let (mut batch, mut bytes) = (Vec::new(), 0);
            while batch.len() < ROWS_PER_INSERT
                && bytes < BYTES_PER_INSERT
                && let Some(row) = rows.try_next().await?
            {
                let cells = row.into_iter().zip(&self.columns);
                let row = cells.map(|(cell, (_, kind, _))| convert(cell, kind));
                let row = row.collect::<sqlx::Result<Vec<_>>>()?;
                bytes += checksum.add(&row);
                batch.push(row);
            }
            if batch.is_empty() {
                return Ok(checksum);
            }
            to.execute(sql(insert.clone()).values(batch)).await?;
        }
    }

    async fn checksum(&self, db: &mut Db<'_>) -> sqlx::Result<Checksum> {
        let mut rows = db.stream::<Vec<Value>>(self.select());
        let mut checksum = Checksum::default();
        while let Some(row) = rows.try_next().await? {
            checksum.add(&row);
        }
        Ok(checksum)
    }

    async fn finish(&self, to: &mut Db<'_>) -> sqlx::Result<()> {
        let name = &self.name;
        for (column, ..) in self.columns.iter().filter(|(.., is_numbered)| *is_numbered) {
            let next = format!("SELECT coalesce(max({column}), 0) + 1 FROM {name}");
            let sequence = format!("pg_get_serial_sequence('{name}', '{column}')");
            to.script(format!("SELECT setval({sequence}, ({next}), FALSE)")).await?;
        }
        to.script(format!("ALTER TABLE {name} ENABLE TRIGGER USER; ANALYZE {name}")).await
    }
}

impl Checksum {
    /// Returns about how many bytes the row has.
    fn add(&mut self, row: &[Value]) -> usize {
        let text = format!("{row:?}");
        let start = digest(&SHA256, text.as_bytes()).as_ref().first_chunk().copied();
        *self = Self(self.0 + 1, self.1.wrapping_add(start.map_or(0, u128::from_be_bytes)));
        text.len()
    }
}

/// SQLite has no booleans, and its nulls have no type.
fn convert(cell: Value, kind: &str) -> sqlx::Result<Value> {
    let cell = Some(cell);
    Ok(match kind {
        "boolean" => Value::Flag(value::read(cell)?),
        "bigint" => Value::Integer(value::read(cell)?),
        "double precision" => Value::Real(value::read(cell)?),
        "bytea" => Value::Bytes(value::read(cell)?),
        _ => Value::Text(value::read(cell)?),
    })
}

fn mismatch(why: String) -> sqlx::Error {
    sqlx::Error::Io(io::Error::other(why))
}
