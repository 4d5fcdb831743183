//! One SQL text for both databases: `$1` for a value, and rows as tuples.

use std::borrow::Cow;

use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use sqlx::postgres::PgArguments;
use sqlx::query::Query;
use sqlx::sqlite::SqliteArguments;
use sqlx::{AssertSqlSafe, Connection, PgConnection, Postgres, Sqlite, SqliteConnection};

use super::value::{self, FromRow, Value};

/// A statement with its values.
#[must_use]
pub(super) struct Sql {
    text: Cow<'static, str>,
    values: Vec<Value>,
}

/// `text` must hold no outside input: bind all such values.
pub(super) fn sql(text: impl Into<Cow<'static, str>>) -> Sql {
    Sql { text: text.into(), values: Vec::new() }
}

impl Sql {
    pub fn bind(mut self, value: impl Into<Value>) -> Self {
        self.values.push(value.into());
        self
    }

    /// Ends an `INSERT` with these rows.
    pub fn values<Row: IntoIterator<Item = Value>>(
        mut self,
        rows: impl IntoIterator<Item = Row>,
    ) -> Self {
        let text = self.text.to_mut();
        for (index, row) in rows.into_iter().enumerate() {
            text.push_str(if index == 0 { " VALUES (" } else { ", (" });
            for (index, value) in row.into_iter().enumerate() {
                self.values.push(value);
                text.push_str(if index == 0 { "$" } else { ", $" });
                text.push_str(&self.values.len().to_string());
            }
            text.push(')');
        }
        self
    }

    fn for_sqlite(self) -> Query<'static, Sqlite, SqliteArguments> {
        let query = sqlx::query(AssertSqlSafe(self.text));
        self.values.into_iter().fold(query, |query, value| match value {
            Value::Flag(flag) => query.bind(flag),
            Value::Integer(number) => query.bind(number),
            Value::Real(number) => query.bind(number),
            Value::Text(text) => query.bind(text),
            Value::Bytes(bytes) => query.bind(bytes),
        })
    }

    fn for_postgres(self) -> Query<'static, Postgres, PgArguments> {
        let query = sqlx::query(AssertSqlSafe(self.text));
        self.values.into_iter().fold(query, |query, value| match value {
            Value::Flag(flag) => query.bind(flag),
            Value::Integer(number) => query.bind(number),
            Value::Real(number) => query.bind(number),
            Value::Text(text) => query.bind(text.map(value::escape_nul)),
            Value::Bytes(bytes) => query.bind(bytes),
        })
    }
}

/// A connection, or a transaction on one.
pub(super) enum Db<'a> {
    Sqlite(&'a mut SqliteConnection),
    Postgres(&'a mut PgConnection),
}

impl Db<'_> {
    /// Returns the number of rows that it changed.
    pub async fn execute(&mut self, query: Sql) -> sqlx::Result<u64> {
        Ok(match self {
            Self::Sqlite(db) => query.for_sqlite().execute(&mut **db).await?.rows_affected(),
            Self::Postgres(db) => query.for_postgres().execute(&mut **db).await?.rows_affected(),
        })
    }

    /// Several statements, with no values.
    pub async fn script(&mut self, text: impl Into<String>) -> sqlx::Result<()> {
        let script = sqlx::raw_sql(AssertSqlSafe(text.into()));
        match self {
            Self::Sqlite(db) => script.execute(&mut **db).await.map(drop),
            Self::Postgres(db) => script.execute(&mut **db).await.map(drop),
        }
    }

    pub fn stream<T: FromRow>(&mut self, query: Sql) -> BoxStream<'_, sqlx::Result<T>> {
        let rows = match self {
            Self::Sqlite(db) => {
                query.for_sqlite().fetch(&mut **db).map(|row| value::of_sqlite(&row?)).boxed()
            }
            Self::Postgres(db) => {
                query.for_postgres().fetch(&mut **db).map(|row| value::of_postgres(&row?)).boxed()
            }
        };
        rows.map(|row| T::from_row(row?)).boxed()
    }

    pub async fn all<T: FromRow>(&mut self, query: Sql) -> sqlx::Result<Vec<T>> {
        self.stream(query).try_collect().await
    }

    /// Reads all rows, since a write is known to be committed only at the end of its result.
    pub async fn optional<T: FromRow>(&mut self, query: Sql) -> sqlx::Result<Option<T>> {
        Ok(self.all(query).await?.into_iter().next())
    }

    pub async fn one<T: FromRow>(&mut self, query: Sql) -> sqlx::Result<T> {
        self.optional(query).await?.ok_or(sqlx::Error::RowNotFound)
    }

    pub async fn transaction<T>(
        &mut self,
        work: impl AsyncFnOnce(&mut Db<'_>) -> sqlx::Result<T>,
    ) -> sqlx::Result<T> {
        match self {
            Self::Sqlite(db) => {
                // A deferred transaction that starts by reading could not wait for another
                // process's write.
                let begin = if db.is_in_transaction() {
                    db.begin().await
                } else {
                    db.begin_with("BEGIN IMMEDIATE").await
                };
                let mut transaction = begin?;
                let done = work(&mut Db::Sqlite(&mut transaction)).await?;
                transaction.commit().await.map(|()| done)
            }
            Self::Postgres(db) => {
                let mut transaction = db.begin().await?;
                let done = work(&mut Db::Postgres(&mut transaction)).await?;
                transaction.commit().await.map(|()| done)
            }
        }
    }
}
