//! What `IN-ENGINE` and `OUT-ENGINE` stand for.

use notaql_model::{Location, Name};

use super::{
    Analysis,
    arguments::Arguments,
    links::MAX_INPUTS,
    resolver::{Resolver, Root},
    shape::Shape,
};
use crate::{
    Diagnostic, Endpoint, Input, Join, JoinKind, Output, Span,
    expr::Expr,
    syntax::{
        self,
        tree::{self, EngineCall},
    },
};

impl Analysis<'_> {
    fn with_arguments<'t, T>(
        &mut self,
        call: &'t EngineCall,
        read: impl FnOnce(&mut Self, &mut Arguments<'t>) -> Option<T>,
    ) -> Option<T> {
        if self.has_given_up() {
            return None;
        }
        let mut arguments = Arguments::of(call).map_err(|fault| self.report(fault)).ok()?;
        let result = read(self, &mut arguments);
        self.faults.append(&mut arguments.faults);
        result
    }

    /// Called for each transformation in turn, before any input is read.
    pub fn output(&mut self, tree: &tree::Transformation) -> Option<Output> {
        let mut written_id = None;
        let output = tree.output.as_ref().and_then(|call| {
            self.with_arguments(call, |analysis, arguments| match arguments.engine {
                "virtual" => {
                    arguments.require(&["id"]);
                    written_id = Some((arguments.name("id")?, call.span));
                    Some(Output::Virtual)
                }
                engine @ ("join" | "union") => {
                    analysis.report(Diagnostic::new(call.span, format!("`{engine}` is only an input")));
                    None
                }
                "postgres" if arguments.has("table2") || arguments.has("joinPredicate") => {
                    analysis.report(Diagnostic::new(call.span, "an output is one table"));
                    None
                }
                _ => {
                    let endpoint = arguments.endpoint();
                    if matches!(&endpoint.location, Location::Redis(keys) if !keys.types.0.is_empty()) {
                        arguments.refuse("types", "is only for reading Redis; values are written as their text");
                    }
                    if matches!(&endpoint.location, Location::HBase(table) if table.name.is_system()) {
                        arguments.refuse("table", "is in the namespace `hbase`, which HBase keeps for itself");
                    }
                    Some(Output::Store(endpoint))
                }
            })
        });
        self.writers.push(written_id);
        output
    }

    pub fn input(&mut self, call: &EngineCall) -> Option<(Input, Shape)> {
        self.input_count += 1;
        if self.input_count > MAX_INPUTS {
            let message = format!("a script may have at most {MAX_INPUTS} inputs");
            self.give_up(Diagnostic::new(call.name.span, message));
        }
        self.with_arguments(call, |analysis, arguments| match arguments.engine {
            "virtual" => {
                arguments.require(&["id"]);
                Some((analysis.virtual_input(arguments.name("id")?, call.span)?, Shape::default()))
            }
            "union" => {
                let [(left, left_shape), (right, right_shape)] = analysis.sides(arguments)?;
                if left_shape != right_shape
                    && (left_shape.names_tables() || right_shape.names_tables())
                {
                    let fault = Diagnostic::new(
                        call.span,
                        "a join with `table2` can be united only with one of the same tables",
                    );
                    analysis
                        .report(fault.with_hint("write it as `join(left <- ..., right <- ...)`"));
                }
                if left_shape.mixes_rows_with(&right_shape) {
                    let fault = Diagnostic::new(
                        call.span,
                        "HBase rows cannot be united with these records, whose paths mean something else",
                    );
                    analysis.report(fault.with_hint(
                        "map each input to the same `virtual` id, and read that",
                    ));
                }
                Some((Input::Union(vec![left, right]), left_shape.or(right_shape)))
            }
            "join" => analysis.join(arguments),
            "postgres" if arguments.has("table2") || arguments.has("joinPredicate") => {
                analysis.two_tables(arguments)
            }
            _ => {
                let endpoint = arguments.endpoint();
                let shape = Shape::of(&endpoint.location);
                analysis.inputs.push(endpoint);
                Some((Input::Store(analysis.inputs.len() - 1), shape))
            }
        })
    }

    fn virtual_input(&mut self, id: Name, span: Span) -> Option<Input> {
        let writes_it =
            |writer: &Option<(Name, Span)>| matches!(writer, Some((written, _)) if *written == id);
        let writers = self.writers.iter().enumerate().filter(|(_, writer)| writes_it(writer));
        let mut writers: Vec<_> = writers.map(|(index, _)| Input::Virtual(index)).collect();
        if writers.is_empty() && !self.has_unknown_output {
            let ids: Vec<_> = self.writers.iter().flatten().map(|(id, _)| id.as_str()).collect();
            let fault = Diagnostic::new(span, format!("nothing writes the id `{id}`"));
            self.report(if ids.is_empty() { fault } else { fault.with_choices(&id, &ids) });
        }
        self.read_ids.push(id);
        if writers.len() > 1 { Some(Input::Union(writers)) } else { writers.pop() }
    }

    fn sides(&mut self, arguments: &mut Arguments<'_>) -> Option<[(Input, Shape); 2]> {
        arguments.require(&[Join::LEFT, Join::RIGHT]);
        let [left, right] =
            [Join::LEFT, Join::RIGHT].map(|side| self.input(arguments.engine_call(side)?));
        Some([left?, right?])
    }

    fn join(&mut self, arguments: &mut Arguments<'_>) -> Option<(Input, Shape)> {
        arguments.require(&["joinPredicate"]);
        let kind =
            arguments.choice("kind", &[("inner", JoinKind::Inner), ("left", JoinKind::Left)]);
        let [(left, left_shape), (right, right_shape)] = self.sides(arguments)?;
        let shape = Shape::Join([left_shape, right_shape].into());
        let text = arguments.text("joinPredicate")?;
        let predicate = self.quoted_predicate(&text, arguments.span_of("joinPredicate"), &shape)?;
        let join = Join { left, right, predicate, kind: kind.unwrap_or(JoinKind::Inner) };
        Some((Input::Join(join.into()), shape))
    }

    /// `postgres(table <- 'a', table2 <- 'b', joinPredicate <- 'a.x = b.y')`
    fn two_tables(&mut self, arguments: &mut Arguments<'_>) -> Option<(Input, Shape)> {
        arguments.require(&["joinPredicate"]);
        let tables = ["table", "table2"].map(|name| arguments.table(name));
        let names = tables.each_ref().map(|name| name.table.name.clone());
        if !arguments.faults.is_empty() {
            return None;
        }
        if names[0] == names[1] {
            arguments.refuse(
                "table2",
                "has the same name as `table`; use `join(left <- ..., right <- ...)`",
            );
            return None;
        }
        let (source, span) = (arguments.name("source"), arguments.span);
        let [left, right] = tables.map(|table| {
            self.inputs.push(Endpoint {
                source: source.clone(),
                location: Location::Postgres(table),
                span,
            });
            Input::Store(self.inputs.len() - 1)
        });
        let (shape, text) = (Shape::Tables(names), arguments.text("joinPredicate")?);
        let predicate = self.quoted_predicate(&text, arguments.span_of("joinPredicate"), &shape)?;
        Some((Input::Join(Join { left, right, predicate, kind: JoinKind::Inner }.into()), shape))
    }

    fn quoted_predicate(&mut self, text: &str, literal: Span, shape: &Shape) -> Option<Expr> {
        let earlier_faults = self.faults.len();
        let offset =
            self.text.get(literal.start..literal.end).and_then(|written| written.find(text));
        let predicate = syntax::parse_expression(text, literal.start + offset.unwrap_or(0))
            .map(|tree| Resolver::new(self, Root::In(shape.clone())).predicate(&tree))
            .map_err(|fault| self.report(fault));
        // Escapes shift the places within the string, so then only the whole can be pointed at.
        if offset.is_none() {
            self.faults.iter_mut().skip(earlier_faults).for_each(|fault| fault.span = literal);
        }
        predicate.ok()
    }
}
