//! What a table puts in a new row by itself.

use notaql_model::{Name, Object, Value};
use notaql_source::SourceError;
use tokio_postgres::types::Type;

use super::{
    column::{Column, Scalar},
    decode,
    recordset::Recordset,
};

/// Each column with a default: that, if it is a literal, and whether it is counted or derived.
const DEFAULTS: &str = r"
    SELECT attname::text,
        CASE WHEN attgenerated = ''
            AND text ~ '^([0-9.]+|true|false|(''([^'']|'''')*''|ARRAY\[\])::[^()]+)$' THEN text END,
        attidentity <> '' OR attgenerated <> '' OR coalesce(text LIKE 'nextval(%', false)
    FROM pg_attribute LEFT JOIN pg_attrdef ON adrelid = attrelid AND adnum = attnum,
        pg_get_expr(adbin, adrelid) text
    WHERE attrelid = $1 AND attnum > 0 AND NOT attisdropped AND (atthasdef OR attidentity <> '')";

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
        let (mut columns, mut literals, mut stamps) = (Vec::new(), Vec::new(), Vec::new());
        for row in rows.await? {
            let Some(column) = row.try_get(0).ok().and_then(|it| table.relation.column(it)) else {
                continue;
            };
            if let Ok(Some(literal)) = row.try_get::<_, Option<&str>>(1) {
                let (type_name, name) = (table.type_name(column), column.reference(""));
                literals.push(format!("({literal})::{type_name} AS {name}"));
                columns.push(column.clone());
            } else if row.try_get(2).unwrap_or(false) || is_time_or_id(column) {
                stamps.push(column.name.clone());
            }
        }
        let items = Vec::from_iter(columns.iter().map(|column| column.selected("t."))).join(", ");
        let select = &format!("SELECT {items} FROM (SELECT {}) t", literals.join(", "));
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
