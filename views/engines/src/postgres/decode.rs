//! PostgreSQL's binary values as ours.

use std::error::Error;

use bytes::Bytes;
use notaql_model::{Binary, Decimal, Object, Value, json};
use notaql_source::SourceFault;
use postgres_protocol::types as wire;
use tokio_postgres::{
    Row,
    fallible_iterator::FallibleIterator,
    types::{FromSql, Type},
};

use super::column::{Collation, Column, Form, Scalar};

type Cause = Box<dyn Error + Send + Sync>;

pub(super) const DAY_MILLIS: i64 = 86_400_000;

/// PostgreSQL counts from 2000.
const EPOCH_MILLIS: i64 = 10_957 * DAY_MILLIS;

struct Raw<'a>(&'a [u8]);

impl<'a> FromSql<'a> for Raw<'a> {
    fn from_sql(_: &Type, raw: &'a [u8]) -> Result<Self, Cause> {
        Ok(Self(raw))
    }

    fn accepts(_: &Type) -> bool {
        true
    }
}

/// Reads `columns` from the row's place `first` on. NULL is missing.
pub(super) fn record(row: &Row, first: usize, columns: &[Column]) -> Result<Object, SourceFault> {
    let mut entries = Vec::with_capacity(columns.len());
    for (column, place) in columns.iter().zip(first..) {
        entries.extend(cell(row, place, column)?.map(|value| (column.name.clone(), value)));
    }
    Ok(Object::from_distinct(entries))
}

/// As [`record`], but of the JSON columns alone, and as text.
pub(super) fn json_texts(row: &Row, first: usize, columns: &[Column]) -> Object {
    let as_text = |(column, place): (&Column, usize)| {
        let form = Form::Scalar(Scalar::Text(Collation::Cast));
        Some((column.name.clone(), cell(row, place, &Column { form, ..column.clone() }).ok()??))
    };
    let placed = columns.iter().zip(first..);
    placed.filter(|(column, _)| matches!(column.form, Form::Json)).filter_map(as_text).collect()
}

/// Reads what [`Column::selected`] gave.
pub(super) fn cell(row: &Row, place: usize, column: &Column) -> Result<Option<Value>, SourceFault> {
    let read = || match row.try_get(place)? {
        Some(Raw(raw)) if column.is_array => array(&column.form, raw).map(Some),
        Some(Raw(raw)) => value(&column.form, raw).map(Some),
        None => Ok(None),
    };
    read().map_err(|cause| SourceFault::BadData(format!("column `{}`: {cause}", column.name)))
}

/// Each dimension is a level of nesting.
fn array(form: &Form, raw: &[u8]) -> Result<Value, Cause> {
    let array = wire::array_from_sql(raw)?;
    let element = |raw: Option<&[u8]>| raw.map_or(Ok(Value::Null), |raw| value(form, raw));
    let mut elements: Vec<Value> = array.values().map(element).collect()?;
    let lengths: Vec<usize> = array.dimensions().map(|it| Ok(it.len.try_into()?)).collect()?;
    for length in lengths.into_iter().skip(1).rev() {
        elements = elements.chunks(length.max(1)).map(|part| part.to_vec().into()).collect();
    }
    Ok(elements.into())
}

fn value(form: &Form, raw: &[u8]) -> Result<Value, Cause> {
    let Form::Scalar(scalar) = form else { return Ok(json::parse(raw)?) };
    Ok(match scalar {
        Scalar::Bool => wire::bool_from_sql(raw)?.into(),
        Scalar::Int2 => i32::from(wire::int2_from_sql(raw)?).into(),
        Scalar::Int4 => wire::int4_from_sql(raw)?.into(),
        Scalar::Int8 => wire::int8_from_sql(raw)?.into(),
        Scalar::Float4 => widened(wire::float4_from_sql(raw)?).into(),
        Scalar::Float8 => wire::float8_from_sql(raw)?.into(),
        Scalar::Numeric => (str::from_utf8(raw)?.parse::<Decimal>())
            .map_err(|_| "a number does not fit a decimal of 34 digits")?
            .into(),
        Scalar::Bytea => Value::binary(Binary::GENERIC, Bytes::copy_from_slice(raw)),
        Scalar::Uuid => Value::binary(Binary::UUID, Bytes::copy_from_slice(raw)),
        Scalar::Date => Value::Date(match wire::date_from_sql(raw)? {
            i32::MIN => i64::MIN,
            i32::MAX => i64::MAX,
            days => i64::from(days) * DAY_MILLIS + EPOCH_MILLIS,
        }),
        Scalar::Timestamp { .. } => Value::Date(match wire::timestamp_from_sql(raw)? {
            infinite @ (i64::MIN | i64::MAX) => infinite,
            micros => micros.div_euclid(1000) + EPOCH_MILLIS,
        }),
        Scalar::Text(_) => str::from_utf8(raw)?.into(),
    })
}

/// The double with the digits that the float prints as: 0.1, not 0.10000000149.
pub(super) fn widened(float: f32) -> f64 {
    format!("{float:e}").parse().unwrap_or(f64::NAN)
}
