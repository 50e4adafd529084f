//! What PostgreSQL's catalog says about a table or a view.

use std::sync::Arc;

use notaql_model::{
    Name,
    location::{Identifier, TableName},
};
use notaql_source::{SourceError, UniqueKey};
use tokio_postgres::{Error, Row, types::Type};

use super::{
    column::{Collation, Column, Form, Scalar},
    host::Connection,
    server::Server,
    sql::quoted,
};

/// Finds the relation `$1`, or else `$2`. `relhassubclass` stays set when the last heir is gone.
pub(super) const STAMP: &str = "
    SELECT c.oid, format('%I.%I', n.nspname, c.relname), c.relkind::text,
        c.relkind = 'r' AND EXISTS (SELECT FROM pg_inherits WHERE inhparent = c.oid),
        concat(
            ARRAY(SELECT (attnum, attname, atttypid, atttypmod, attcollation, attnotnull)
                FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 ORDER BY attnum),
            ARRAY(SELECT indkey::text FROM pg_index
                WHERE indrelid = c.oid AND indisprimary AND indisvalid))
    FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE c.oid = coalesce(to_regclass($1::text), to_regclass($2::text))
        AND c.relkind IN ('r', 'p', 'v', 'm', 'f')";

/// Follows each column's type through its domains, and into the elements of an array.
const COLUMNS: &str = "
    WITH RECURSIVE step(attnum, type, modifier, is_array, depth) AS (
        SELECT attnum, atttypid, atttypmod, false, 0
        FROM pg_attribute WHERE attrelid = $1 AND attnum > 0 AND NOT attisdropped
        UNION ALL
        SELECT attnum, CASE typtype WHEN 'd' THEN typbasetype ELSE typelem END,
            CASE typtype WHEN 'd' THEN typtypmod ELSE modifier END,
            is_array OR typtype <> 'd', depth + 1
        FROM step JOIN pg_type t ON t.oid = type
        WHERE typtype = 'd' OR NOT is_array AND typinput = 'array_in'::regproc)
    SELECT DISTINCT ON (a.attnum) a.attname::text AS name, s.type, s.modifier, s.is_array,
        CASE t.typname WHEN 'citext' THEN format_type(t.oid, NULL) END AS citext,
        a.attnotnull AND NOT EXISTS (SELECT FROM pg_constraint WHERE conrelid = $1
            AND contype = 'n' AND NOT convalidated AND a.attnum = ANY(conkey)) AS is_required,
        a.attcollation AS collation, coalesce(o.collisdeterministic, true) AS is_deterministic,
        coalesce(CASE o.collprovider WHEN 'd' THEN d.is_bytewise
            ELSE o.collprovider = 'b' OR o.collprovider = 'c' AND o.collcollate IN ('C', 'POSIX')
            END, false) AS is_bytewise,
        getdatabaseencoding() IN ('UTF8', 'SQL_ASCII') AS is_utf8
    FROM step s JOIN pg_attribute a ON a.attrelid = $1 AND a.attnum = s.attnum
        JOIN pg_type t ON t.oid = s.type LEFT JOIN pg_collation o ON o.oid = a.attcollation,
        (SELECT CASE coalesce(to_jsonb(d) ->> 'datlocprovider', 'c') WHEN 'b' THEN true
                WHEN 'c' THEN datcollate IN ('C', 'POSIX') END AS is_bytewise
            FROM pg_database d WHERE datname = current_database()) d
    ORDER BY a.attnum, s.depth DESC";

/// An index's columns, with null for an expression, and whether the first is in byte order.
const INDEXES: &str = "
    SELECT indisprimary, ARRAY(
            SELECT attname::text FROM unnest(indkey::int2[]) WITH ORDINALITY k(number, place)
                LEFT JOIN pg_attribute ON attrelid = indrelid AND attnum = number
            WHERE place <= indnkeyatts ORDER BY place),
        indcollation[0] = 'pg_catalog.\"C\"'::regcollation,
        EXISTS (SELECT FROM pg_opclass WHERE oid = indclass[0] AND opcname ~ '_pattern_ops$')
    FROM pg_index WHERE indrelid = $1 AND indisvalid AND indpred IS NULL";

const NAMES: &str = "
    SELECT relname::text, format('%I.%I', nspname, relname)
    FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
    WHERE relkind IN ('r', 'p', 'v', 'm', 'f') AND nspname !~ '^(pg_|information_schema$)'
    ORDER BY 2 LIMIT 10000";

/// The relation, the tables that its definition reads if it is a view, their heirs, and so on.
const UNDERLYING: &str = "
    WITH RECURSIVE edge(upper, lower) AS (
        SELECT inhparent, inhrelid FROM pg_inherits
        UNION
        SELECT v.oid, refobjid FROM pg_class v JOIN pg_rewrite r ON ev_class = v.oid
            JOIN pg_depend ON classid = 'pg_rewrite'::regclass AND objid = r.oid
        WHERE relkind = 'v' AND refclassid = 'pg_class'::regclass),
    reached(oid) AS (SELECT $1 UNION SELECT lower FROM reached JOIN edge ON upper = oid)
    SELECT format('%I.%I', nspname, relname)
    FROM reached JOIN pg_class c USING (oid) JOIN pg_namespace n ON n.oid = relnamespace";

const IDENTITY: &str =
    "SELECT concat(extract(epoch FROM pg_postmaster_start_time()), ' ', current_database())";

/// Changes with whatever a plan may rely on: the columns, their types and the primary key.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Stamp {
    pub oid: u32,
    /// Quoted, and with its schema.
    pub name: String,
    kind: String,
    /// Other tables inherit from it. Its key does not bind their rows.
    has_heirs: bool,
    definition: String,
}

impl Stamp {
    pub async fn of(session: &Connection, [name, other]: [&str; 2]) -> Result<Option<Self>, Error> {
        let row = session.client.query_opt(&session.stamp, &[&name, &other]).await?;
        let read = |row: Row| {
            Ok(Self {
                oid: row.try_get(0)?,
                name: row.try_get(1)?,
                kind: row.try_get(2)?,
                has_heirs: row.try_get(3)?,
                definition: row.try_get(4)?,
            })
        };
        row.map(read).transpose()
    }

    /// An ordinary table with no heirs.
    pub fn stands_alone(&self) -> bool {
        self.kind == "r" && !self.has_heirs
    }
}

/// An unquoted name is folded to lower case as in SQL, and failing that is taken as it is written.
pub(super) async fn find(
    server: &Arc<Server>,
    name: &TableName,
) -> Result<Option<Stamp>, SourceError> {
    let spellings = [true, false].map(|folds| {
        let spell = |part: &Identifier| match folds && !part.is_quoted {
            true => quoted(&part.name.to_ascii_lowercase()),
            false => quoted(&part.name),
        };
        name.schema.iter().chain([&name.table]).map(spell).collect::<Vec<_>>().join(".")
    });
    let spellings = spellings.each_ref().map(String::as_str);
    server.ask(|session| async move { Stamp::of(&session, spellings).await }).await
}

/// Of each table: its own name, and the whole one as SQL spells it.
pub(super) async fn names(server: &Arc<Server>) -> Result<Vec<(String, String)>, SourceError> {
    let rows = server.ask(|session| async move { session.client.query_typed(NAMES, &[]).await });
    let rows = rows.await?;
    Ok(rows.iter().filter_map(|row| row.try_get(0).ok().zip(row.try_get(1).ok())).collect())
}

pub(super) async fn underlying(
    server: &Arc<Server>,
    Stamp { oid, .. }: &Stamp,
) -> Result<Vec<String>, SourceError> {
    let names = server.ask(|session| async move {
        let rows = session.client.query_typed(UNDERLYING, &[(oid, Type::OID)]).await?;
        rows.iter().map(|row| row.try_get(0)).collect()
    });
    names.await
}

pub(super) async fn identity(server: &Arc<Server>) -> Result<Option<String>, SourceError> {
    let identity = server.ask(|session| async move {
        let rows = session.client.query_typed(IDENTITY, &[]).await?;
        rows.first().map(|row| row.try_get(0)).transpose()
    });
    identity.await
}

pub(super) async fn near_spelling(server: &Arc<Server>, name: &TableName) -> Option<String> {
    let all = names(server).await.ok()?;
    let names = || all.iter().map(|(table, whole)| (table.as_str(), whole.as_str()));
    let same = names().find(|(table, _): &(&str, &str)| *table == name.table.name);
    let near = notaql_model::closest(&name.table.name, names().map(|(table, _)| table));
    same.or_else(|| names().find(|(table, _)| Some(*table) == near)).map(|(_, whole)| whole.into())
}

pub(super) struct Relation {
    pub stamp: Stamp,
    pub columns: Vec<Column>,
    pub indexes: Vec<Index>,
}

pub(super) struct Index {
    is_primary: bool,
    /// `None` is an expression.
    pub columns: Vec<Option<String>>,
    /// Its first column has the collation `C`.
    pub is_bytewise: bool,
    /// Its first column has an operator class for `LIKE`.
    pub is_for_patterns: bool,
}

impl Relation {
    /// What is loaded may be newer than the stamp, in which case no read will accept it.
    pub async fn load(server: &Arc<Server>, stamp: Stamp) -> Result<Self, SourceError> {
        let stamp = &stamp;
        let load = |session: Arc<Connection>| async move {
            let columns = session.client.query_typed(COLUMNS, &[(&stamp.oid, Type::OID)]).await?;
            let indexes = session.client.query_typed(INDEXES, &[(&stamp.oid, Type::OID)]).await?;
            let column = |row| column(row, stamp.stands_alone());
            Ok(Self {
                stamp: stamp.clone(),
                columns: columns.iter().map(column).collect::<Result<_, _>>()?,
                indexes: indexes.iter().map(index).collect::<Result<_, _>>()?,
            })
        };
        server.ask(load).await
    }

    pub fn column(&self, name: &str) -> Option<&Column> {
        self.columns.iter().find(|column| column.name == name)
    }

    /// What follows `FROM`. No lock keeps a table from getting an heir, so `ONLY` leaves those out.
    pub fn source(&self) -> String {
        format!("{}{}", if self.stamp.stands_alone() { "ONLY " } else { "" }, self.stamp.name)
    }

    /// Holds off any `ALTER TABLE` until the transaction ends. `LOCK` would take more privileges.
    pub fn lock(&self) -> String {
        format!("SELECT FROM {} WHERE false", self.source())
    }

    pub fn takes_indexes(&self) -> bool {
        matches!(self.stamp.kind.as_str(), "r" | "p" | "m")
    }

    pub fn unique_key(&self) -> Option<UniqueKey> {
        let primary =
            self.indexes.iter().find(|index| index.is_primary && !self.stamp.has_heirs)?;
        let part = |name: &Option<String>| {
            let column = self.column(name.as_ref()?)?;
            // Instants within a millisecond are read as one.
            let scalar = column.scalar().filter(|scalar| !scalar.is_rounded());
            scalar.map(|_| column.name.clone())
        };
        // A column has one type, and within a type a text stands for one value.
        Some(UniqueKey {
            parts: primary.columns.iter().map(part).collect::<Option<_>>()?,
            texts_differ: true,
        })
    }
}

fn index(row: &Row) -> Result<Index, Error> {
    Ok(Index {
        is_primary: row.try_get(0)?,
        columns: row.try_get(1)?,
        is_bytewise: row.try_get(2)?,
        is_for_patterns: row.try_get(3)?,
    })
}

/// An heir or a foreign partition need not keep `NOT NULL`.
fn column(row: &Row, keeps_constraints: bool) -> Result<Column, Error> {
    let is_fine = !(0..=3).contains(&row.try_get::<_, i32>("modifier")?);
    let loosely = |cast: &str| Scalar::Text(Collation::Loose(cast.into()));
    let scalar = match Type::from_oid(row.try_get("type")?).unwrap_or(Type::UNKNOWN) {
        Type::BOOL => Some(Scalar::Bool),
        Type::INT2 => Some(Scalar::Int2),
        Type::INT4 => Some(Scalar::Int4),
        Type::INT8 => Some(Scalar::Int8),
        Type::FLOAT4 => Some(Scalar::Float4),
        Type::FLOAT8 => Some(Scalar::Float8),
        Type::NUMERIC => Some(Scalar::Numeric),
        Type::BYTEA => Some(Scalar::Bytea),
        Type::UUID => Some(Scalar::Uuid),
        Type::DATE => Some(Scalar::Date),
        Type::TIMESTAMP => Some(Scalar::Timestamp { has_zone: false, is_fine }),
        Type::TIMESTAMPTZ => Some(Scalar::Timestamp { has_zone: true, is_fine }),
        Type::JSON | Type::JSONB => None,
        _ if !row.try_get("is_utf8")? => Some(Scalar::Text(Collation::Foreign)),
        Type::TEXT | Type::VARCHAR if row.try_get("is_deterministic")? => {
            Some(Scalar::Text(Collation::Plain {
                id: row.try_get("collation")?,
                is_bytewise: row.try_get("is_bytewise")?,
            }))
        }
        Type::TEXT | Type::VARCHAR => Some(loosely("text")),
        Type::BPCHAR => Some(loosely("bpchar")),
        _ => {
            let citext: Option<&str> = row.try_get("citext")?;
            Some(citext.map_or(Scalar::Text(Collation::Cast), loosely))
        }
    };
    Ok(Column {
        name: Name::new(row.try_get::<_, &str>("name")?),
        form: scalar.map_or(Form::Json, Form::Scalar),
        is_array: row.try_get("is_array")?,
        is_required: keeps_constraints && row.try_get("is_required")?,
    })
}
