//! What a table puts in a new row by itself.

use notaql_model::{Name, Object, Value};
use notaql_source::SourceError;
use tokio_postgres::types::Type;

use super::{
    column::{Column, Scalar},
    decode,
    recordset::Recordset,
};

/// Each column with a default, its own or its domain's: that, if it is constant, and whether it is
/// counted, derived, or made from the time or a UUID.
const DEFAULTS: &str = r"
    SELECT attname::text,
        CASE WHEN attgenerated = '' AND tree::text !~ 'SQLVALUEFUNCTION|COERCEVIAIO' AND NOT EXISTS (
            SELECT FROM regexp_matches(tree::text, 'funcid (\d+)', 'g') called
                JOIN pg_proc p ON p.oid = called[1]::oid WHERE provolatile <> 'i') THEN text END,
        attidentity <> '' OR attgenerated <> ''
            OR coalesce(text ~ 'nextval\(|now\(\)|CURRENT_(DATE|TIME)|uuid', false)
    FROM pg_attribute JOIN pg_type t ON t.oid = atttypid
        LEFT JOIN pg_attrdef ON adrelid = attrelid AND adnum = attnum,
        coalesce(adbin, typdefaultbin) tree, pg_get_expr(tree, attrelid) text
    WHERE attrelid = $1 AND attnum > 0 AND NOT attisdropped AND (text IS NOT NULL OR attidentity <> '')";

pub(super) struct Defaults {
    constants: Object,
    /// Columns whose default differs from row to row, such as a serial number or `now()`.
    stamps: Vec<Name>,
}

impl Defaults {
    pub async fn of(table: &Recordset) -> Result<Self, SourceError> {
        let (server, oid) = (&table.server, table.relation.stamp.oid);
        let rows = server.ask(|session| async move {
            session.client.query_typed(DEFAULTS, &[(&oid, Type::OID)]).await
        });
        let (mut columns, mut expressions, mut stamps) = (Vec::new(), Vec::new(), Vec::new());
        for row in rows.await? {
            let Some(column) = row.try_get(0).ok().and_then(|it| table.relation.column(it)) else {
                continue;
            };
            if let Ok(Some(expression)) = row.try_get::<_, Option<&str>>(1) {
                let (type_name, name) = (table.type_name(column), column.reference(""));
                expressions.push(format!("({expression})::{type_name} AS {name}"));
                columns.push(column.clone());
            } else if row.try_get(2).unwrap_or(false) || is_time_or_id(column) {
                stamps.push(column.name.clone());
            }
        }
        let items = Vec::from_iter(columns.iter().map(|column| column.selected("t."))).join(", ");
        let select = &format!("SELECT {items} FROM (SELECT {}) t", expressions.join(", "));
        let rows =
            server.ask(|session| async move { session.client.query_typed(select, &[]).await });
        // A default that does not fit its column is in no row.
        let row = rows.await.unwrap_or_default().pop();
        let constants = row.and_then(|row| decode::record(&row, 0, &columns).ok());
        Ok(Self { constants: constants.unwrap_or_default(), stamps })
    }

    pub fn explain(&self, column: &Name, value: &Value) -> bool {
        self.stamps.contains(column)
            || self.constants.get(column).is_some_and(|it| it.equals(value))
    }
}

fn is_time_or_id(column: &Column) -> bool {
    matches!(column.scalar(), Some(Scalar::Date | Scalar::Timestamp { .. } | Scalar::Uuid))
}
