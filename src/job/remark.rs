//! A diagnostic in JSON.

use notaql_language::{Diagnostic, Span};
use serde::Serialize;

/// Lines and columns count characters from 1. The end is the first place after the fault.
#[derive(Serialize)]
pub struct Remark {
    line: usize,
    column: usize,
    end_line: usize,
    end_column: usize,
    message: String,
    hint: Option<String>,
}

impl Remark {
    pub fn all<'a>(diagnostics: impl IntoIterator<Item = &'a Diagnostic>, text: &str) -> Vec<Self> {
        let remark = |Diagnostic { span, message, hint }: &Diagnostic| {
            let (line, column) = span.position(text);
            let (end_line, end_column) = Span::from(span.end..span.end).position(text);
            Self {
                line,
                column,
                end_line,
                end_column,
                message: message.clone(),
                hint: hint.clone(),
            }
        };
        diagnostics.into_iter().map(remark).collect()
    }
}
