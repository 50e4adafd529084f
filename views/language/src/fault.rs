use notaql_model::{MAX_DEPTH, Name, Path, Value, hbase::RowError, redis::RedisValueError};

/// How many records or cells one input record may turn into.
pub(crate) const MAX_FAN_OUT: usize = 1_000_000;

/// How many elements the iterations over one record may visit. Building values counts too.
pub(crate) const MAX_STEPS: usize = 10_000_000;

/// How many values one output record may hold, counting a shared one each time.
pub(crate) const MAX_RECORD_VALUES: usize = 50_000_000;

/// The longest text that a function may build.
pub(crate) const MAX_TEXT_BYTES: usize = 64 << 20;

/// Why a valid script cannot give an answer for this data.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Fault {
    #[error(
        "collision{}: attribute `{attribute}` gets different values; \
         combine them with an aggregate such as LIST, MAX or FIRST",
        key.as_ref().map(|key| format!(" at key {key}")).unwrap_or_default()
    )]
    Collision { key: Option<Value>, attribute: Path },
    #[error("one input record turns into more than {MAX_FAN_OUT} records or cells")]
    FanOut,
    #[error("one record takes more than {MAX_STEPS} steps to evaluate")]
    TooManySteps,
    #[error("a record nests deeper than {MAX_DEPTH} levels")]
    RecordTooDeep,
    #[error("a record grows past {MAX_RECORD_VALUES} values")]
    RecordTooLarge,
    #[error("a text grows past {MAX_TEXT_BYTES} bytes")]
    TextTooLong,
    #[error("a computed attribute name is not UTF-8")]
    BinaryName,
    #[error("a partial group is not of the form that this notaql writes")]
    Partial,
    #[error("function `{name}` failed: {message}")]
    Function { name: Name, message: String },
    #[error("at key {key}: {cause}")]
    Redis { key: Value, cause: RedisValueError },
    #[error("at row {key}: {cause}")]
    HBase { key: Value, cause: RowError },
    /// Stands for another view's fault, which may quote records that this view hides.
    #[error("a view that it reads fails; `notaql query` gives the cause")]
    Withheld,
}

impl Fault {
    pub(crate) fn in_row(key: Option<&Value>) -> impl FnOnce(RowError) -> Self {
        /// A key may be faulty for its length.
        const KEY_BYTES_SHOWN: usize = 200;
        move |cause| {
            let mut key = key.and_then(Value::text).unwrap_or_default();
            key.truncate(KEY_BYTES_SHOWN);
            Self::HBase { key: Value::string_or_binary(key), cause }
        }
    }
}
