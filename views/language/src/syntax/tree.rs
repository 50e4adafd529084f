//! A script as it was written.

use notaql_model::{Name, Value};

use crate::{Repeat, Span, expr::Operator};

#[derive(Debug, Default)]
pub struct Transformation {
    pub span: Span,
    pub input: Option<EngineCall>,
    pub output: Option<EngineCall>,
    pub repeat: Option<(Repeat, Span)>,
    pub in_filter: Option<Expression>,
    pub out_filter: Option<Expression>,
    pub mappings: Vec<Mapping>,
    /// A clause could not be parsed, so what seems to be absent may not be.
    pub has_gaps: bool,
}

#[derive(Clone, Debug)]
pub struct Word {
    pub text: Name,
    pub span: Span,
}

#[derive(Debug)]
pub struct EngineCall {
    pub name: Word,
    pub arguments: Vec<(Word, Argument)>,
    pub span: Span,
}

#[derive(Debug)]
pub enum Argument {
    Literal(Value, Span),
    Engine(EngineCall),
}

#[derive(Debug)]
pub struct Mapping {
    /// The steps after `OUT`.
    pub target: Vec<Step>,
    pub target_span: Span,
    pub value: Expression,
}

#[derive(Debug)]
pub struct Expression {
    pub form: Form,
    pub span: Span,
    /// The height of this tree, which the parser limits.
    pub depth: usize,
}

#[derive(Debug)]
pub enum Form {
    Literal(Value),
    /// `IN`, or nothing in front of a path.
    In,
    Out,
    Step(Box<Expression>, Step),
    Call(Word, Vec<CallArgument>),
    Negate(Box<Expression>),
    Binary(Operator, Box<[Expression; 2]>),
    Not(Box<Expression>),
    And(Vec<Expression>),
    Or(Vec<Expression>),
}

#[derive(Debug)]
pub struct CallArgument {
    pub name: Option<Word>,
    pub value: Expression,
}

#[derive(Debug)]
pub enum Step {
    /// `.a`. Words such as `_c` have their own meaning.
    Word(Name),
    /// `` .`a` ``
    Quoted(Name),
    /// `.$(e)`
    Computed(Box<Expression>),
    /// `[2]`
    Index(usize),
    /// `[*]` and `[?(p)]`
    Elements(Option<Box<Expression>>),
    /// `.*` and `.?(p)`
    Attributes(Option<Box<Expression>>),
    /// `._c` and `._c?(p)`
    Columns(Option<Box<Expression>>),
    /// `[@]`
    CurrentElement,
    /// `.@`
    CurrentAttribute,
    /// `.name()`
    Name,
    /// `.position()`
    Position,
    /// `._e`, `._>e` and `._<e`
    Edges,
}

impl Step {
    pub fn inner(&self) -> Option<&Expression> {
        match self {
            Self::Computed(name) => Some(name),
            Self::Elements(filter) | Self::Attributes(filter) | Self::Columns(filter) => {
                filter.as_deref()
            }
            _ => None,
        }
    }
}

impl Form {
    /// The expressions that this one computes its value from. A step's own filter or name is none.
    pub fn operands(&self) -> Vec<&Expression> {
        match self {
            Self::Literal(_) | Self::In | Self::Out => Vec::new(),
            Self::Step(operand, _) | Self::Negate(operand) | Self::Not(operand) => vec![operand],
            Self::Call(_, arguments) => arguments.iter().map(|argument| &argument.value).collect(),
            Self::Binary(_, operands) => operands.iter().collect(),
            Self::And(operands) | Self::Or(operands) => operands.iter().collect(),
        }
    }

    pub fn children(&self) -> Vec<&Expression> {
        let mut children = self.operands();
        if let Self::Step(_, step) = self {
            children.extend(step.inner());
        }
        children
    }
}
