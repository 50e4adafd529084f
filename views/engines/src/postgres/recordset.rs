//! Rows that are sent as one JSON parameter, for the server to read as a table's own types. Unlike
//! a cast, that refuses a value which does not fit.

use std::sync::Arc;

use notaql_model::{Name, Value, json};
use notaql_source::SourceError;
use serde_json::Value as Json;
use tokio_postgres::{Client, Error, Row, types::Type};

use super::{
    catalog::Relation,
    column::{Column, Form, Scalar},
    server::Server,
    table::PostgresTable,
};

const DECLARATIONS: &str = "
    SELECT attname::text, format_type(atttypid, atttypmod)
    FROM pg_attribute WHERE attrelid = $1 AND attnum > 0 AND NOT attisdropped";

/// The name that a row's place in the parameter goes by. No column can have it, as it is a system's.
pub(super) const PLACE: &str = "cmin";
/// Likewise, for the `xmin` that a row is expected to have.
pub(super) const VERSION: &str = "cmax";

#[derive(Clone)]
pub(super) struct Recordset {
    pub server: Arc<Server>,
    pub relation: Arc<Relation>,
    pub key: Vec<Column>,
    declarations: Arc<[Declaration]>,
}

struct Declaration {
    name: Name,
    type_name: String,
}

impl Recordset {
    pub async fn of(
        PostgresTable { server, relation }: &PostgresTable,
    ) -> Result<Self, SourceError> {
        let declare = |row: &Row| {
            let name = Name::new(row.try_get::<_, &str>(0)?);
            Ok(Declaration { name, type_name: row.try_get(1)? })
        };
        let oid = relation.stamp.oid;
        let declarations = server.ask(|session| async move {
            session
                .client
                .query_typed(DECLARATIONS, &[(&oid, Type::OID)])
                .await?
                .iter()
                .map(declare)
                .collect()
        });
        let parts = relation.unique_key().map(|key| key.parts).unwrap_or_default();
        let key = parts.iter().filter_map(|part| relation.column(part).cloned()).collect();
        Ok(Self {
            server: server.clone(),
            relation: relation.clone(),
            key,
            declarations: declarations.await?,
        })
    }

    pub fn key_names(&self) -> Vec<Name> {
        self.key.iter().map(|column| column.name.clone()).collect()
    }

    pub fn type_name(&self, column: &Column) -> &str {
        self.declarations
            .iter()
            .find(|it| it.name == column.name)
            .map_or("text", |it| &it.type_name)
    }

    /// The parameter as the table `k`. JSON columns are text there, or a string would stay a string.
    pub fn source<'a>(&self, columns: impl IntoIterator<Item = &'a Column>) -> String {
        let declared = columns.into_iter().map(|column| {
            let type_name = match (&column.form, column.is_array) {
                (Form::Json, true) => "text[]",
                (Form::Json, false) => "text",
                _ => self.type_name(column),
            };
            format!(", {} {type_name}", column.reference(""))
        });
        format!(
            "json_to_recordset($1::json) AS k({PLACE} int4, {VERSION} text{})",
            declared.collect::<String>()
        )
    }

    /// A column of `k`, fit to be written.
    pub fn value(&self, column: &Column) -> String {
        match column.form {
            Form::Json => format!("{}::{}", column.reference("k."), self.type_name(column)),
            Form::Scalar(_) => column.reference("k."),
        }
    }

    /// Holds where the table `t` has the key of `k`.
    pub fn same_key(&self) -> String {
        let equal =
            |column: &Column| format!("{} = {}", column.reference("t."), column.reference("k."));
        Vec::from_iter(self.key.iter().map(equal)).join(" AND ")
    }

    /// Gives the place, the version and these columns of each row that has one of the keys.
    pub fn select_by_key(&self, columns: &[Column]) -> String {
        let items =
            String::from_iter(columns.iter().map(|column| format!(", {}", column.selected("t."))));
        let (keys, table) = (self.source(&self.key), self.relation.source());
        format!(
            "SELECT k.{PLACE}, t.xmin::text{items} FROM {keys} JOIN {table} t ON {}",
            self.same_key()
        )
    }
}

/// One row of the parameter.
pub(super) fn entry<'a>(place: usize, cells: impl IntoIterator<Item = (&'a str, Json)>) -> Json {
    cells.into_iter().chain([(PLACE, place.into())]).collect()
}

/// A value as the column's type reads it. `text` is what a JSON column holds now.
pub(super) fn input(column: &Column, value: &Value, text: Option<&Value>) -> Result<Json, String> {
    element(&column.form, value, text, column.is_array)
        .ok_or_else(|| format!("`{}` takes no such bytes", column.name))
}

fn element(form: &Form, value: &Value, old: Option<&Value>, is_array: bool) -> Option<Json> {
    let text = match (form, value) {
        (_, Value::Null) => return Some(Json::Null),
        (_, Value::Array(elements)) if is_array => {
            let old = old.and_then(Value::as_array).unwrap_or_default();
            return (elements.iter().enumerate())
                .map(|(at, it)| element(form, it, old.get(at), matches!(form, Form::Scalar(_))))
                .collect();
        }
        (Form::Json, _) => {
            let (old, mut text) = (old.and_then(Value::as_str).unwrap_or_default(), Vec::new());
            json::rewrite(old.as_bytes(), value, json::write, &mut text);
            text
        }
        (Form::Scalar(Scalar::Bytea), Value::Binary(it)) => format!("\\x{:x}", it.bytes).into(),
        (Form::Scalar(Scalar::Bytea), _) => format!("\\x{:x}", value.text()?).into(),
        (Form::Scalar(scalar @ (Scalar::Date | Scalar::Timestamp { .. })), Value::Date(_)) => {
            scalar.literal(value).into()
        }
        _ => value.text()?.into(),
    };
    String::from_utf8(text).ok().map(Json::String)
}

pub(super) async fn query(
    client: &Client,
    statement: &str,
    entries: &[&Json],
) -> Result<Vec<Row>, Error> {
    let parameter = serde_json::to_string(entries).unwrap_or_default();
    client.query_typed(statement, &[(&parameter, Type::TEXT)]).await
}

/// Of a row whose first item is its [`PLACE`].
pub(super) fn place(row: &Row) -> usize {
    row.try_get::<_, i32>(0).map_or(usize::MAX, |place| place as usize)
}
