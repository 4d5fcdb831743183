//! What goes into a column and comes out of it, alike on both databases.

use sqlx::postgres::PgRow;
use sqlx::sqlite::SqliteRow;
use sqlx::{Column, Row, TypeInfo, ValueRef};

/// PostgreSQL's text cannot hold NUL, so this noncharacter and a `0` stand for it there.
const ESCAPE: char = '\u{ffff}';

/// A null has a type, since PostgreSQL wants to know it.
#[derive(Debug)]
pub(super) enum Value {
    Flag(Option<bool>),
    Integer(Option<i64>),
    Real(Option<f64>),
    Text(Option<String>),
    Bytes(Option<Vec<u8>>),
}

impl Value {
    pub fn is_null(&self) -> bool {
        use Value::{Bytes, Flag, Integer, Real, Text};
        matches!(self, Flag(None) | Integer(None) | Real(None) | Text(None) | Bytes(None))
    }
}

macro_rules! bindable {
    ($($type:ty => $variant:ident($convert:expr)),* $(,)?) => {$(
        impl From<$type> for Value {
            fn from(value: $type) -> Self {
                Some(value).into()
            }
        }

        impl From<Option<$type>> for Value {
            fn from(value: Option<$type>) -> Self {
                Self::$variant(value.map($convert))
            }
        }
    )*};
}

bindable! {
    bool => Flag(bool::from),
    i64 => Integer(i64::from),
    u32 => Integer(i64::from),
    u64 => Integer(|number| i64::try_from(number).unwrap_or(i64::MAX)),
    f64 => Real(f64::from),
    &str => Text(String::from),
    &String => Text(String::from),
    String => Text(String::from),
    &[u8] => Bytes(Vec::from),
    Vec<u8> => Bytes(Vec::from),
}

pub(super) trait FromValue: Sized + Send + 'static {
    /// `None` if it is of another type.
    fn from_value(value: Value) -> Option<Self>;
}

macro_rules! readable {
    ($($type:ty { $($pattern:pat => $read:expr),* })*) => {$(
        impl FromValue for $type {
            fn from_value(value: Value) -> Option<Self> {
                match value {
                    $($pattern => $read,)*
                    _ => None,
                }
            }
        }
    )*};
}

readable! {
    bool { Value::Flag(flag) => flag, Value::Integer(number) => Some(number? != 0) }
    i64 { Value::Integer(number) => number }
    u32 { Value::Integer(number) => number?.try_into().ok() }
    u64 { Value::Integer(number) => number?.try_into().ok() }
    f64 { Value::Real(number) => number, Value::Integer(number) => Some(number? as f64) }
    String { Value::Text(text) => text }
    Vec<u8> { Value::Bytes(bytes) => bytes }
}

impl<T: FromValue> FromValue for Option<T> {
    fn from_value(value: Value) -> Option<Self> {
        if value.is_null() { Some(None) } else { T::from_value(value).map(Some) }
    }
}

/// One value, a tuple of them, or the row as it is.
pub(super) trait FromRow: Sized + Send + 'static {
    fn from_row(row: Vec<Value>) -> sqlx::Result<Self>;
}

impl FromRow for Vec<Value> {
    fn from_row(row: Vec<Value>) -> sqlx::Result<Self> {
        Ok(row)
    }
}

impl<T: FromValue> FromRow for T {
    fn from_row(row: Vec<Value>) -> sqlx::Result<Self> {
        read(row.into_iter().next())
    }
}

macro_rules! tuples {
    ($last:ident) => {};
    ($first:ident $($rest:ident)+) => {
        impl<$first: FromValue, $($rest: FromValue),+> FromRow for ($first, $($rest),+) {
            fn from_row(row: Vec<Value>) -> sqlx::Result<Self> {
                let mut row = row.into_iter();
                Ok((read(row.next())?, $(read::<$rest>(row.next())?),+))
            }
        }
        tuples!($($rest)+);
    };
}

tuples!(A B C D E F G H I J K L);

pub(super) fn read<T: FromValue>(value: Option<Value>) -> sqlx::Result<T> {
    let mismatch = || format!("a column holds no {}", std::any::type_name::<T>());
    value.and_then(T::from_value).ok_or_else(|| sqlx::Error::Decode(mismatch().into()))
}

pub(super) fn of_sqlite(row: &SqliteRow) -> sqlx::Result<Vec<Value>> {
    let value = |index: usize| {
        Ok(match row.try_get_raw(index)?.type_info().name() {
            "TEXT" => Value::Text(row.try_get_unchecked(index)?),
            "REAL" => Value::Real(row.try_get_unchecked(index)?),
            "BLOB" => Value::Bytes(row.try_get_unchecked(index)?),
            _ => Value::Integer(row.try_get_unchecked(index)?),
        })
    };
    (0..row.len()).map(value).collect()
}

pub(super) fn of_postgres(row: &PgRow) -> sqlx::Result<Vec<Value>> {
    let value = |index: usize| {
        Ok(match row.column(index).type_info().name() {
            "BOOL" => Value::Flag(row.try_get(index)?),
            "INT4" => row.try_get::<Option<i32>, _>(index)?.map(i64::from).into(),
            "INT8" => Value::Integer(row.try_get(index)?),
            "FLOAT8" => Value::Real(row.try_get(index)?),
            "BYTEA" => Value::Bytes(row.try_get(index)?),
            _ => row.try_get::<Option<String>, _>(index)?.map(restore_nul).into(),
        })
    };
    (0..row.len()).map(value).collect()
}

pub(super) fn escape_nul(text: String) -> String {
    if !text.contains('\0') && !text.contains(ESCAPE) {
        return text;
    }
    text.replace(ESCAPE, &format!("{ESCAPE}1")).replace('\0', &format!("{ESCAPE}0"))
}

fn restore_nul(text: String) -> String {
    if !text.contains(ESCAPE) {
        return text;
    }
    text.replace(&format!("{ESCAPE}0"), "\0").replace(&format!("{ESCAPE}1"), &ESCAPE.to_string())
}
