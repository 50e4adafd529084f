//! The Thrift 1 listener: the service `Hbase`, which happybase calls.

mod admin;
mod arguments;
mod codec;
pub mod fuzzing;
mod read;
mod write;

use std::{future::pending, time::Duration};

use notaql_listener::{Listener, ReadHalf};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    time::timeout,
};

use self::{
    arguments::Arguments,
    codec::{Fault, Fields, Header, Purpose, Value, read_call},
};
use crate::{
    error::Error,
    tables::{self, Conversation, Tables},
};

/// From a call's first byte to its last.
const ARRIVAL_LIMIT: Duration = Duration::from_secs(60);
const SASL_REFUSAL: u8 = 3;

/// The types of Thrift's own exception.
const UNKNOWN_METHOD: i32 = 1;
const PROTOCOL_ERROR: i32 = 7;

/// The fields of a reply.
const SUCCESS: i16 = 0;
const IO_ERROR: i16 = 1;
const ILLEGAL_ARGUMENT: i16 = 2;
const ALREADY_EXISTS: i16 = 3;

/// The methods that declare `IllegalArgument`. From any other, a client would not understand it.
const WITH_ILLEGAL_ARGUMENT: [&str; 10] = [
    "atomicIncrement",
    "checkAndPut",
    "createTable",
    "mutateRow",
    "mutateRowTs",
    "mutateRows",
    "mutateRowsTs",
    "scannerClose",
    "scannerGet",
    "scannerGetList",
];

type Service = tables::Service<read::Layout>;

pub enum Answer {
    Value(Value),
    Void,
    /// The method is not one of this group's.
    Unknown,
}

pub async fn serve(listener: Listener, tables: Tables) {
    tables::serve(listener, tables, converse).await;
}

async fn converse(conversation: Conversation<read::Layout>) -> Result<(), Fault> {
    let Conversation { service, socket, message_bytes, mut drain } = conversation;
    let (mut input, mut output) = (BufReader::new(socket.reader), socket.writer);
    while tokio::select! {
        biased;
        () = drain.begun() => false,
        bytes = input.fill_buf() => !bytes?.is_empty(),
    } {
        let call = timeout(ARRIVAL_LIMIT, read_call(&mut input, message_bytes)).await;
        let (header, fields) = match call.map_err(std::io::Error::from)? {
            Ok((header, Ok(fields))) => (header, fields),
            Ok((header, Err(fault))) => {
                output.write_all(&exception(&header, PROTOCOL_ERROR, fault.to_string())).await?;
                return Err(fault);
            }
            Err(Fault::Sasl) => {
                let text = Fault::Sasl.to_string();
                let length = (text.len() as u32).to_be_bytes();
                output.write_all(&[&[SASL_REFUSAL], &length[..], text.as_bytes()].concat()).await?;
                return Err(Fault::Sasl);
            }
            Err(fault) => return Err(fault),
        };
        let Some(answer) = service.answer(&header.method, fields, &mut input).await else { break };
        output.write_all(&reply(&header, answer)).await?;
    }
    Ok(())
}

impl Service {
    /// A read ends, with no answer, when its client leaves. A change runs to its end.
    async fn answer(
        &self,
        method: &str,
        fields: Fields,
        input: &mut BufReader<ReadHalf>,
    ) -> Option<Result<Answer, Error>> {
        let arguments = &mut Arguments::from(fields);
        let mut answer = tokio::select! {
            biased;
            answer = self.read(method, arguments) => answer,
            () = departure(input) => return None,
        };
        if matches!(answer, Ok(Answer::Unknown)) {
            answer = self.write(method, arguments).await;
        }
        if matches!(answer, Ok(Answer::Unknown)) {
            answer = self.administer(method, arguments).await;
        }
        Some(answer)
    }
}

async fn departure(input: &mut BufReader<ReadHalf>) {
    if input.fill_buf().await.is_ok_and(|next_call| !next_call.is_empty()) {
        pending().await
    }
}

fn reply(header: &Header, answer: Result<Answer, Error>) -> Vec<u8> {
    let method = header.method.as_str();
    let field = match answer {
        Ok(Answer::Value(value)) => Some((SUCCESS, value)),
        Ok(Answer::Void) => None,
        Ok(Answer::Unknown) => {
            let text = format!("the method `{method}` is not supported");
            return exception(header, UNKNOWN_METHOD, text);
        }
        Err(error) => Some(declared_exception(method, &error)),
    };
    header.message(Purpose::Reply, field.as_slice())
}

fn declared_exception(method: &str, error: &Error) -> (i16, Value) {
    // Applications tell failures apart by the class that HBase's stack trace starts with.
    let mut fields = vec![(1, Value::text(format!("{}: {error}", error.class())))];
    let id = match error {
        Error::TableExists(_) if method == "createTable" => ALREADY_EXISTS,
        Error::Invalid(_) | Error::UnknownScanner(_) if WITH_ILLEGAL_ARGUMENT.contains(&method) => {
            ILLEGAL_ARGUMENT
        }
        _ => {
            fields.push((2, Value::Bool(!error.do_not_retry())));
            IO_ERROR
        }
    };
    (id, Value::Struct(fields))
}

fn exception(header: &Header, kind: i32, text: String) -> Vec<u8> {
    header.message(Purpose::Exception, &[(1, Value::text(text)), (2, Value::I32(kind))])
}
