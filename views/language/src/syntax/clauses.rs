//! Transformations, their clauses and engine calls. A faulty clause is skipped, so that the faults
//! in the others are found too.

use super::{
    lexer::Token,
    parser::{Parsed, Parser},
    tree::{Argument, EngineCall, Mapping, Transformation},
};
use crate::{Diagnostic, Repeat, closest, diagnostic::MAX_DIAGNOSTICS};

/// In the order that they are written.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Clause {
    InEngine,
    OutEngine,
    Repeat,
    InFilter,
    OutFilter,
    Mapping,
}

const KEYWORDS: [&str; 5] = ["IN-ENGINE", "OUT-ENGINE", "REPEAT", "IN-FILTER", "OUT-FILTER"];

impl Parser<'_> {
    pub fn script(&mut self) -> Vec<Transformation> {
        let mut transformations = Vec::new();
        while self.peek() != Token::End && !self.has_given_up() {
            if !self.eat(Token::Semicolon) {
                transformations.push(self.transformation());
            }
        }
        transformations
    }

    fn transformation(&mut self) -> Transformation {
        let mut transformation = Transformation { span: self.span(), ..Transformation::default() };
        let mut latest = None;
        while !self.at_transformation_end() && !self.has_given_up() {
            let clause = self.clause_ahead();
            if clause == Some(Clause::InEngine) && latest == Some(Clause::Mapping) {
                let fault = Diagnostic::new(self.previous().1, "a semicolon is missing here");
                self.faults.push(fault.with_hint("transformations are separated by `;`"));
                break;
            }
            if clause.is_some() && clause <= latest && clause != Some(Clause::Mapping) {
                let hint = format!("the order is {}, then mappings", KEYWORDS.join(", "));
                let fault = Diagnostic::new(self.span(), "this clause is repeated or out of order");
                self.faults.push(fault.with_hint(hint));
            }
            latest = latest.max(clause);
            let start = self.span();
            if let Err(fault) = self.clause(clause, &mut transformation) {
                self.faults.push(fault);
                transformation.has_gaps = true;
                if self.span() == start {
                    self.advance();
                }
                self.skip_to_next_clause();
            }
        }
        transformation
    }

    fn has_given_up(&self) -> bool {
        self.faults.len() >= MAX_DIAGNOSTICS
    }

    fn at_transformation_end(&self) -> bool {
        matches!(self.peek(), Token::Semicolon | Token::End)
    }

    fn clause_ahead(&self) -> Option<Clause> {
        match (self.peek(), self.look_ahead(1)) {
            (Token::InEngine, _) => Some(Clause::InEngine),
            (Token::OutEngine, _) => Some(Clause::OutEngine),
            (Token::InFilter, _) => Some(Clause::InFilter),
            (Token::OutFilter, _) => Some(Clause::OutFilter),
            (Token::Word, Token::Colon) if self.at_word("repeat") => Some(Clause::Repeat),
            (Token::Word, Token::Dot) if self.at_word("out") => Some(Clause::Mapping),
            _ => None,
        }
    }

    fn skip_to_next_clause(&mut self) {
        while !self.at_transformation_end() {
            let stands_apart = self.previous().0 == Token::Comma || self.at_line_start();
            if self.clause_ahead().is_some_and(|clause| clause != Clause::Mapping || stands_apart) {
                return;
            }
            self.advance();
        }
    }

    fn clause(&mut self, clause: Option<Clause>, into: &mut Transformation) -> Parsed<()> {
        let start = self.span();
        let clause = clause.ok_or_else(|| self.unknown_clause())?;
        self.advance();
        if clause != Clause::Mapping {
            self.expect(Token::Colon, "`:`")?;
        }
        match clause {
            Clause::InEngine => into.input = Some(self.engine_call()?),
            Clause::OutEngine => into.output = Some(self.engine_call()?),
            Clause::Repeat => {
                into.repeat = Some((self.repetition()?, self.since(start)));
            }
            Clause::InFilter => into.in_filter = Some(self.expression()?),
            Clause::OutFilter => into.out_filter = Some(self.expression()?),
            Clause::Mapping => {
                let target = self.target_steps()?;
                let target_span = self.since(start);
                if self.peek() == Token::Minus || self.peek() == Token::Word {
                    let hint =
                        "a name with a space or a hyphen goes in backticks: OUT.`first name`";
                    return Err(self.unexpected("`<-`").with_hint(hint));
                }
                self.arrow()?;
                into.mappings.push(Mapping { target, target_span, value: self.expression()? });
            }
        }
        if !self.eat(Token::Comma) && !self.at_transformation_end() {
            match self.clause_ahead() {
                Some(Clause::InEngine) if clause == Clause::Mapping => {}
                Some(_) => self.report_missing_comma(),
                None => return Err(self.unexpected("an operator or `,`")),
            }
        }
        Ok(())
    }

    fn unknown_clause(&mut self) -> Diagnostic {
        let fault = self.unexpected("a clause or a mapping");
        let mut written = String::new();
        while matches!(self.peek(), Token::Word | Token::Minus) && self.clause_ahead().is_none() {
            written += self.advance();
        }
        match closest(&written, KEYWORDS) {
            Some(keyword) => fault.with_hint(format!("did you mean `{keyword}`?")),
            None if fault.hint.is_some() => fault,
            None => fault.with_hint("a mapping is written `OUT.name <- value`"),
        }
    }

    /// `3`, `-1` or `rank(0.05%)`.
    fn repetition(&mut self) -> Parsed<Repeat> {
        if matches!(self.peek(), Token::Word | Token::QuotedWord) {
            let attribute = self.word("an attribute")?.text;
            self.expect(Token::OpenParen, "`(`")?;
            let percent = self.peek_text().parse().unwrap_or(0.0);
            self.expect(Token::Number, "a percentage")?;
            self.expect(Token::Percent, "`%`")?;
            self.expect(Token::CloseParen, "`)`")?;
            return Ok(Repeat::UntilSettled { attribute, percent });
        }
        let start = self.span();
        match self.literal()?.ok_or_else(|| self.unexpected("a number of passes"))?.as_i64() {
            Some(-1) => Ok(Repeat::UntilUnchanged),
            Some(passes @ 1..) => Ok(Repeat::AtMost(passes.unsigned_abs())),
            _ => Err(Diagnostic::new(self.since(start), "this is no number of passes")
                .with_hint("write 1 or more, or -1 to go on until nothing changes")),
        }
    }

    fn engine_call(&mut self) -> Parsed<EngineCall> {
        let name = self.word("an engine, such as `mongodb(...)`")?;
        let mut arguments = Vec::new();
        if self.eat(Token::OpenParen) {
            while !self.eat(Token::CloseParen) {
                if self.clause_ahead().is_some() {
                    return Err(self.unexpected("`)`"));
                }
                let argument = self.word("the name of an argument")?;
                self.arrow()?;
                arguments.push((argument, self.engine_argument()?));
                match self.peek() {
                    Token::CloseParen => {}
                    Token::Word if self.clause_ahead().is_none() => self.report_missing_comma(),
                    _ => self.expect(Token::Comma, "`,` or `)`")?,
                }
            }
        }
        Ok(EngineCall { span: self.since(name.span), name, arguments })
    }

    fn engine_argument(&mut self) -> Parsed<Argument> {
        let start = self.span();
        if (self.peek(), self.look_ahead(1)) == (Token::Word, Token::OpenParen) {
            return self.nested(Self::engine_call).map(Argument::Engine);
        }
        match self.literal()? {
            Some(value) => Ok(Argument::Literal(value, self.since(start))),
            None if self.peek() == Token::Word => {
                let hint = format!("a text goes in quotes: '{}'", self.peek_text());
                Err(self.unexpected("a literal or an engine").with_hint(hint))
            }
            None => Err(self.unexpected("a literal or an engine")),
        }
    }
}
