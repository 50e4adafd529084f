use std::{any::Any, collections::BTreeSet, sync::Arc};

use async_trait::async_trait;
use futures::{StreamExt, stream};
use notaql_model::{Condition, Filter, Name, Rules, SortKey, Test, Value};
use notaql_source::{
    Batches, Grade, JoinRequest, Request, SourceError, Summarize, Table, UniqueKey,
};

use super::{
    catalog::{Index, Relation},
    column::{Collation, Column, Form, Scalar},
    decode, filter,
    join::Joined,
    lookup::is_lookup,
    rows::{self, Decode, Query},
    select::{self, select},
    server::Server,
    sql::Sql,
    summary::Grouping,
};

#[derive(Clone)]
pub(super) struct PostgresTable {
    pub server: Arc<Server>,
    pub relation: Arc<Relation>,
}

impl PostgresTable {
    fn matching(&self, items: Vec<String>, request: &Request) -> Sql {
        let clause = filter::translate(&request.filter, &self.relation, "").clause;
        select(items, &self.relation.source()).filtered(clause)
    }

    fn counting(&self, request: &Request) -> Sql {
        self.matching(Vec::new(), request).limited(request.limit).counted()
    }

    fn query(&self, sql: Sql, decode: Decode) -> Query {
        Query { statement: sql.into_statement(), relations: vec![self.relation.clone()], decode }
    }

    pub fn records(&self, request: &Request) -> Query {
        let summarize = request.summarize.as_ref();
        if let Some(grouping) = summarize.and_then(|it| Grouping::new(&self.relation, it)) {
            let sql = grouping.grouped(self.matching(grouping.items(), request));
            return self.query(sql, Box::new(move |row| grouping.summary(row)));
        }
        let columns = select::columns(&self.relation, &request.projection);
        let items = columns.iter().map(|column| column.selected("")).collect();
        let order = select::order(&self.relation, &request.sort).unwrap_or_default();
        let sql = self.matching(items, request).listing("ORDER BY", &order).limited(request.limit);
        self.query(sql, Box::new(move |row| decode::record(row, 0, &columns)))
    }

    pub fn has_index(&self, filter: &Filter) -> bool {
        self.useful_indexes(filter).contains(&None)
    }

    /// For a lookup by the values of all these columns.
    pub fn missing_index_on(&self, columns: &[Column]) -> Option<String> {
        let equality = Test::equals(Value::Null);
        self.creation(columns.iter().filter_map(|column| self.index_for(column, &equality)))
    }

    /// The command for the first of some useful indexes, unless one of them exists.
    fn creation(&self, useful: impl IntoIterator<Item = Option<String>>) -> Option<String> {
        let lacking: Vec<_> = useful.into_iter().collect::<Option<_>>()?;
        let definition = lacking.first().filter(|_| self.relation.takes_indexes())?;
        Some(format!("CREATE INDEX ON {} {definition}", self.relation.stamp.name))
    }

    /// The indexes that could each serve the filter, as what follows the table in `CREATE INDEX`,
    /// or `None` for one that exists.
    fn useful_indexes(&self, filter: &Filter) -> Vec<Option<String>> {
        let (path, test, is_element) = match filter {
            Filter::And(parts) => {
                return parts.iter().flat_map(|it| self.useful_indexes(it)).collect();
            }
            // Every alternative needs an index.
            Filter::Or(parts) => {
                let is_sent = |part: &&Filter| {
                    filter::translate(part, &self.relation, "").clause.as_constant() != Some(false)
                };
                let each: Vec<_> =
                    parts.iter().filter(is_sent).map(|part| self.useful_indexes(part)).collect();
                if each.iter().any(Vec::is_empty) {
                    return Vec::new();
                }
                return each.into_iter().find(|it| !it.contains(&None)).unwrap_or(vec![None]);
            }
            Filter::Not(_) => return Vec::new(),
            Filter::Is(Condition { path, rules, test }) => (path, test, *rules == Rules::MongoDb),
            Filter::AnyElement(path, inner) => match &**inner {
                Filter::Is(condition) => (path, &condition.test, true),
                _ => return Vec::new(),
            },
        };
        let column = self.relation.columns.iter().find(|column| path.is(&column.name));
        let column = column.filter(|column| is_element || !column.is_array);
        let is_constant =
            || filter::translate(filter, &self.relation, "").clause.as_constant().is_some();
        column
            .filter(|_| !is_constant())
            .and_then(|it| self.index_for(it, test))
            .into_iter()
            .collect()
    }

    fn index_for(&self, column: &Column, test: &Test) -> Option<Option<String>> {
        let Form::Scalar(scalar) = &column.form else { return None };
        let name = column.reference("");
        let is_equality = matches!(test, Test::In(_) | Test::Text(_));
        let (definition, serves): (_, fn(&Index, &Test) -> bool) = match scalar {
            _ if matches!(test, Test::Exists | Test::Kind(_)) => return None,
            _ if column.is_array && !(is_equality && scalar.equates_exactly()) => return None,
            _ if column.is_array => (format!("USING gin ({name})"), |_, _| true),
            Scalar::Text(Collation::Cast | Collation::Foreign) => return None,
            Scalar::Text(Collation::Loose(_)) if !is_equality => return None,
            Scalar::Text(Collation::Plain { is_bytewise: false, .. }) if !is_equality => {
                (format!("({name} COLLATE \"C\")"), |index, test| {
                    index.is_bytewise
                        || index.is_for_patterns && matches!(test, Test::TextPrefix(_))
                })
            }
            _ => (format!("({name})"), |_, _| true),
        };
        let exists = self.relation.indexes.iter().any(|index| {
            matches!(index.columns.first(), Some(Some(first)) if *first == column.name)
                && serves(index, test)
        });
        Some((!exists).then_some(definition))
    }
}

#[async_trait]
impl Table for PostgresTable {
    fn unique_key(&self) -> Option<UniqueKey> {
        self.relation.unique_key()
    }

    fn grade(&self, conjunct: &Filter) -> Grade {
        filter::translate(conjunct, &self.relation, "").grade()
    }

    fn sorts_by(&self, keys: &[SortKey]) -> bool {
        !keys.iter().any(|key| key.by_text) && select::order(&self.relation, keys).is_some()
    }

    fn summarizes(&self, summarize: &Summarize) -> bool {
        Grouping::new(&self.relation, summarize).is_some()
    }

    fn join(&self, right: &dyn Table, join: JoinRequest) -> Option<Arc<dyn Table>> {
        let right = (right as &dyn Any).downcast_ref::<Self>()?;
        Some(Arc::new(Joined::new(self, right, join)?))
    }

    fn missing_index(&self, request: &Request) -> Option<String> {
        self.creation(self.useful_indexes(&request.filter))
    }

    fn describe(&self, request: &Request) -> String {
        self.records(request).statement.to_string()
    }

    fn describe_count(&self, request: &Request) -> String {
        self.counting(request).into_statement().to_string()
    }

    async fn read(&self, request: Request) -> Result<Batches, SourceError> {
        let query = self.records(&request);
        if is_lookup(&request.filter, &self.relation)
            && let Some(records) = query.look_up(&self.relation, &self.server).await?
        {
            return Ok(stream::iter((!records.is_empty()).then_some(Ok(records))).boxed());
        }
        query.run(&self.server).await
    }

    async fn columns(&self) -> Result<Option<BTreeSet<Name>>, SourceError> {
        let name =
            |column: &Column| matches!(column.form, Form::Scalar(_)).then(|| column.name.clone());
        Ok(self.relation.columns.iter().map(name).collect())
    }

    async fn draw(&self, count: usize) -> Result<Option<(Batches, u64)>, SourceError> {
        // What has no storage of its own can be neither indexed nor sampled.
        if !self.relation.takes_indexes() {
            return Ok(None);
        }
        let (all, columns) = (self.count(Request::default()).await?, self.relation.columns.clone());
        let percent = (100.0 * count as f64 / all as f64).min(100.0);
        // `SYSTEM` is quicker, but draws whole pages, whose rows are often alike.
        let sql = select(columns.iter().map(|column| column.selected("")), &self.relation.source())
            .text(" TABLESAMPLE BERNOULLI (")
            .value(percent.to_string(), "float4")
            .text(")");
        let query = self.query(sql, Box::new(move |row| decode::record(row, 0, &columns)));
        Ok(Some((query.run(&self.server).await?, all)))
    }

    async fn count(&self, request: Request) -> Result<u64, SourceError> {
        rows::count(self.counting(&request), vec![self.relation.clone()], &self.server).await
    }
}
