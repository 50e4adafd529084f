//! Whether a table's log can be followed, and how busy the table is.

use notaql_source::{Capture, SourceError, Survey};
use tokio_postgres::types::Type;

use crate::postgres::table::PostgresTable;

/// The first reason why the log would not do, and the table's statistics.
const SURVEY: &str = "
    SELECT CASE
        WHEN current_setting('wal_level') <> 'logical' THEN 'set `wal_level = logical` and restart PostgreSQL'
        WHEN pg_is_in_recovery() THEN 'the source is a standby; name the primary'
        WHEN NOT $2 THEN 'only an ordinary table whose primary key is read exactly has its changes followed; a timestamp is read to the millisecond'
        WHEN EXISTS (SELECT FROM pg_index WHERE indrelid = $1 AND indisprimary AND NOT indimmediate)
            THEN 'the log does not name rows by a deferrable primary key'
        WHEN relpersistence <> 'p' THEN 'the table is unlogged'
        WHEN relrowsecurity THEN 'the log would pass by the row security of the table'
        WHEN relreplident NOT IN ('d', 'f') THEN 'set the REPLICA IDENTITY of the table to DEFAULT'
        WHEN getdatabaseencoding() <> 'UTF8' THEN 'the log is followed only in a UTF8 database'
        WHEN EXISTS (SELECT FROM pg_attribute WHERE attrelid = $1 AND attgenerated = 'v')
            THEN 'the log lacks the virtual columns of the table' END,
        greatest(reltuples::int8, pg_stat_get_live_tuples($1)),
        pg_stat_get_tuples_inserted($1) + pg_stat_get_tuples_updated($1) + pg_stat_get_tuples_deleted($1)
    FROM pg_class WHERE oid = $1";

pub async fn survey(
    PostgresTable { server, relation }: &PostgresTable,
) -> Result<Survey, SourceError> {
    let (oid, is_plain) =
        (relation.stamp.oid, relation.stamp.stands_alone() && relation.unique_key().is_some());
    let survey = server.ask(|session| async move {
        let rows = session
            .client
            .query_typed(SURVEY, &[(&oid, Type::OID), (&is_plain, Type::BOOL)])
            .await?;
        let Some(row) = rows.first() else { return Ok(Survey::default()) };
        let remedy: Option<String> = row.try_get(0)?;
        let count = |at| row.try_get::<_, i64>(at).ok().and_then(|it| it.try_into().ok());
        let capture =
            if remedy.is_none() { Capture::LogicalReplication } else { Capture::Snapshots };
        Ok(Survey {
            capture,
            remedy,
            records: count(1).filter(|_| is_plain),
            writes: count(2).filter(|_| is_plain),
        })
    });
    survey.await
}
