//! MongoDB's error codes. Those that it gives no name are written as bare numbers where they arise.

use notaql_model::Rejection;

macro_rules! named_codes {
    ($($constant:ident = $code:literal $name:literal,)*) => {
        $(pub const $constant: i32 = $code;)*

        /// The `codeName` that goes with a code.
        pub fn name(code: i32) -> String {
            match code {
                $($code => $name.into(),)*
                _ => format!("Location{code}"),
            }
        }
    };
}

named_codes! {
    BAD_VALUE = 2 "BadValue",
    HOST_UNREACHABLE = 6 "HostUnreachable",
    FAILED_TO_PARSE = 9 "FailedToParse",
    UNAUTHORIZED = 13 "Unauthorized",
    TYPE_MISMATCH = 14 "TypeMismatch",
    OVERFLOW = 15 "Overflow",
    INVALID_LENGTH = 16 "InvalidLength",
    PROTOCOL_ERROR = 17 "ProtocolError",
    AUTHENTICATION_FAILED = 18 "AuthenticationFailed",
    INVALID_BSON = 22 "InvalidBSON",
    INDEX_NOT_FOUND = 27 "IndexNotFound",
    CURSOR_NOT_FOUND = 43 "CursorNotFound",
    NAMESPACE_EXISTS = 48 "NamespaceExists",
    MAX_TIME_EXPIRED = 50 "MaxTimeMSExpired",
    COMMAND_NOT_FOUND = 59 "CommandNotFound",
    INVALID_OPTIONS = 72 "InvalidOptions",
    INVALID_NAMESPACE = 73 "InvalidNamespace",
    OPERATION_FAILED = 96 "OperationFailed",
    CURSOR_IN_USE = 143 "CursorInUse",
    VALUE_TOO_LARGE = 146 "ExceededMemoryLimit",
    COMMAND_NOT_SUPPORTED_ON_VIEW = 166 "CommandNotSupportedOnView",
    OPTION_NOT_SUPPORTED_ON_VIEW = 167 "OptionNotSupportedOnView",
    INVALID_PIPELINE_OPERATOR = 168 "InvalidPipelineOperator",
    PIPELINE_TOO_DEEP = 232 "MaxSubPipelineDepthExceeded",
    CURSOR_KILLED = 237 "CursorKilled",
    CONVERSION_FAILURE = 241 "ConversionFailure",
    INVALID_RESUME_TOKEN = 260 "InvalidResumeToken",
    EXCEEDED_TIME_LIMIT = 262 "ExceededTimeLimit",
    NOT_SUPPORTED_IN_TRANSACTION = 263 "OperationNotSupportedInTransaction",
    CHANGE_STREAM_HISTORY_LOST = 286 "ChangeStreamHistoryLost",
    EXCEEDED_MEMORY_LIMIT = 292 "QueryExceededMemoryLimitNoDiskUseAllowed",
    MECHANISM_UNAVAILABLE = 334 "MechanismUnavailable",
    UNSUPPORTED_OP_QUERY = 352 "UnsupportedOpQueryCommand",
    OBJECT_TOO_LARGE = 10334 "BSONObjectTooLarge",
    MISSING_FIELD = 40414 "IDLFailedToParse",
    UNKNOWN_FIELD = 40415 "IDLUnknownField",
}

pub fn rejection(code: i32, message: impl Into<String>) -> Rejection {
    Rejection { code, message: message.into() }
}

/// Fails with this code.
pub fn reject<T>(code: i32, message: impl Into<String>) -> Result<T, Rejection> {
    Err(rejection(code, message))
}

/// Refuses a feature by name, with the code that a server which lacked it would give.
pub fn unsupported<T>(code: i32, feature: impl std::fmt::Display) -> Result<T, Rejection> {
    reject(code, format!("{feature} is not supported on NotaQL views"))
}
