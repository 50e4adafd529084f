//! Thrift, for the fuzz targets.

use notaql_runtime::fuzzing::block_on;

use super::{
    Answer, Service,
    arguments::Arguments,
    codec::{Fields, Header, Purpose, read_call},
    reply,
};
use crate::fuzzing::service;

/// Reads a call, which must read the same once it is written again, and answers it.
pub fn call(input: &[u8]) -> bool {
    block_on(async {
        let Some((header, fields)) = read(input).await else { return false };
        let again = read(&header.message(Purpose::Call, &fields)).await;
        // A name that is not UTF-8 grows, perhaps past its limit.
        assert!(again.is_some_and(|(_, it)| it == fields) || !header.method.is_ascii());

        let service: Service = service();
        let (method, arguments) = (&header.method, &mut Arguments::from(fields));
        let mut answer = service.read(method, arguments).await;
        if matches!(answer, Ok(Answer::Unknown)) {
            answer = service.write(method, arguments).await;
        }
        if matches!(answer, Ok(Answer::Unknown)) {
            answer = service.administer(method, arguments).await;
        }
        reply(&header, answer);
        true
    })
}

async fn read(mut input: &[u8]) -> Option<(Header, Fields)> {
    let (header, fields) = read_call(&mut input, usize::MAX).await.ok()?;
    Some((header, fields.ok()?))
}
