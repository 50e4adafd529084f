//! A replication connection, which the driver cannot make.

use std::io;

use bytes::{Buf, BufMut, Bytes, BytesMut};
use notaql_source::SourceFault;
use postgres_protocol::{
    authentication::{
        md5_hash,
        sasl::{ChannelBinding, SCRAM_SHA_256, ScramSha256},
    },
    message::{
        backend::{ErrorResponseBody, Header, Message},
        frontend,
    },
};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    net::{TcpStream, UnixStream},
};
use tokio_postgres::{
    Config,
    config::{self, SslMode, SslNegotiation},
    fallible_iterator::FallibleIterator,
    tls::{MakeTlsConnect, TlsConnect},
};

use crate::postgres::host::{Host, SETTINGS, refused};

const COPY_BOTH: u8 = b'W';

trait Stream: AsyncRead + AsyncWrite + Unpin + Send + Sync {}

impl<S: AsyncRead + AsyncWrite + Unpin + Send + Sync> Stream for S {}

pub(super) struct Replication {
    stream: Box<dyn Stream>,
    received: BytesMut,
    outgoing: BytesMut,
}

/// Each has a position in the log.
pub(super) enum Sent {
    /// A line of the output plugin. That of a commit has the position after it.
    Line(u64, Bytes),
    /// All that is before this has been sent.
    Keepalive(u64),
}

fn lost(cause: io::Error) -> SourceFault {
    SourceFault::Unreachable(cause.to_string())
}

fn unexpected() -> SourceFault {
    SourceFault::Refused("its replication protocol has a message that is not supported".into())
}

impl Replication {
    pub async fn connect(host: &Host) -> Result<Self, SourceFault> {
        if host.config.get_channel_binding() == config::ChannelBinding::Require {
            return Err(SourceFault::Refused(
                "replication is not supported with `channel_binding=require`".into(),
            ));
        }
        let stream = secured(host, socket(&host.config).await.map_err(lost)?).await?;
        let mut this = Self { stream, received: BytesMut::new(), outgoing: BytesMut::new() };
        let config = &host.config;
        let parameters = [
            ("user", config.get_user()),
            ("database", config.get_dbname()),
            ("options", config.get_options()),
            ("application_name", config.get_application_name()),
            ("client_encoding", Some("UTF8")),
            ("replication", Some("database")),
        ];
        let parameters = parameters.into_iter().filter_map(|(name, value)| Some((name, value?)));
        this.send(|out| frontend::startup_message(parameters, out)).await?;
        this.log_in(config).await?;
        this.first_row().await?;
        this.query(SETTINGS).await.map(|_| this)
    }

    async fn log_in(&mut self, config: &Config) -> Result<(), SourceFault> {
        let (user, password) =
            (config.get_user().unwrap_or_default(), config.get_password().unwrap_or_default());
        let mut scram = None::<ScramSha256>;
        loop {
            match (self.message().await?, &mut scram) {
                (Some(Message::AuthenticationSasl(_)), None) => {
                    let first = scram
                        .insert(ScramSha256::new(password, ChannelBinding::unsupported()))
                        .message();
                    self.send(|out| frontend::sasl_initial_response(SCRAM_SHA_256, first, out))
                        .await?;
                }
                (Some(Message::AuthenticationSaslContinue(challenge)), Some(scram)) => {
                    scram.update(challenge.data()).map_err(lost)?;
                    self.send(|out| frontend::sasl_response(scram.message(), out)).await?;
                }
                (Some(Message::AuthenticationSaslFinal(proof)), Some(exchange)) => {
                    exchange.finish(proof.data()).map_err(lost)?;
                    scram = None;
                }
                (Some(Message::AuthenticationCleartextPassword), None) => {
                    self.send(|out| frontend::password_message(password, out)).await?;
                }
                (Some(Message::AuthenticationMd5Password(salted)), None) => {
                    let hash = md5_hash(user.as_bytes(), password, salted.salt());
                    self.send(|out| frontend::password_message(hash.as_bytes(), out)).await?;
                }
                (Some(Message::AuthenticationOk), None) => return Ok(()),
                _ => return Err(unexpected()),
            }
        }
    }

    /// Gives the answer's first row. For `START_REPLICATION` it ends as the stream begins.
    pub async fn query(&mut self, text: &str) -> Result<Vec<String>, SourceFault> {
        self.send(|out| frontend::query(text, out)).await?;
        self.first_row().await
    }

    async fn first_row(&mut self) -> Result<Vec<String>, SourceFault> {
        let mut row = Vec::new();
        loop {
            match self.message().await? {
                None | Some(Message::ReadyForQuery(_)) => return Ok(row),
                Some(Message::DataRow(data)) if row.is_empty() => {
                    let text = |range: Option<_>| {
                        Ok(String::from_utf8_lossy(range.map_or(&[][..], |it| &data.buffer()[it]))
                            .into())
                    };
                    row = data.ranges().map(text).collect().map_err(lost)?;
                }
                Some(_) => {}
            }
        }
    }

    /// Nothing is lost if the wait is given up.
    pub async fn receive(&mut self) -> Result<Sent, SourceFault> {
        let mut data = match self.message().await? {
            Some(Message::CopyData(data)) => data.into_bytes(),
            _ => return Err(SourceFault::Unreachable("it has ended the replication".into())),
        };
        match (data.try_get_u8(), data.try_get_u64()) {
            // The end of the log and the server's clock come first.
            (Ok(b'w'), Ok(position)) if data.len() >= 16 => {
                Ok(Sent::Line(position, data.split_off(16)))
            }
            (Ok(b'k'), Ok(position)) => Ok(Sent::Keepalive(position)),
            _ => Err(unexpected()),
        }
    }

    /// Lets the log before `position` go, and asks for a keepalive.
    pub async fn confirm(&mut self, position: u64) -> Result<(), SourceFault> {
        let mut status = vec![b'r'];
        // Written, flushed, applied, and a clock that only statistics read.
        [position, position, position, 0].into_iter().for_each(|it| status.put_u64(it));
        status.push(1);
        self.send(|out| frontend::CopyData::new(&status[..]).map(|data| data.write(out))).await
    }

    async fn send(
        &mut self,
        write: impl FnOnce(&mut BytesMut) -> io::Result<()>,
    ) -> Result<(), SourceFault> {
        write(&mut self.outgoing).map_err(lost)?;
        self.stream.write_all_buf(&mut self.outgoing).await.map_err(lost)?;
        self.stream.flush().await.map_err(lost)
    }

    /// Nothing stands for the start of a stream, which the parser does not know.
    async fn message(&mut self) -> Result<Option<Message>, SourceFault> {
        loop {
            match Header::parse(&self.received).map_err(lost)? {
                Some(header) if header.tag() == COPY_BOTH => {
                    if self.received.len() > header.len() as usize {
                        self.received.advance(header.len() as usize + 1);
                        return Ok(None);
                    }
                }
                _ => match Message::parse(&mut self.received).map_err(lost)? {
                    Some(Message::ErrorResponse(error)) => return Err(failure(&error)),
                    Some(Message::NoticeResponse(_) | Message::ParameterStatus(_)) => continue,
                    Some(message) => return Ok(Some(message)),
                    None => {}
                },
            }
            self.received.reserve(64 << 10);
            if self.stream.read_buf(&mut self.received).await.map_err(lost)? == 0 {
                return Err(SourceFault::Unreachable("it has closed the connection".into()));
            }
        }
    }
}

fn failure(error: &ErrorResponseBody) -> SourceFault {
    let field = |kind| {
        let field = error.fields().find(|field| Ok(field.type_() == kind)).ok().flatten();
        field.map(|field| String::from_utf8_lossy(field.value_bytes()).into_owned())
    };
    let words = Vec::from_iter([b'M', b'D', b'H'].into_iter().filter_map(field)).join("; ");
    refused(&field(b'C').unwrap_or_default(), &words)
}

async fn socket(config: &Config) -> io::Result<Box<dyn Stream>> {
    let port = config.get_ports().first().copied().unwrap_or_default();
    let stream = match (config.get_hostaddrs().first(), config.get_hosts().first()) {
        (Some(address), _) => TcpStream::connect((*address, port)).await?,
        (_, Some(config::Host::Tcp(name))) => TcpStream::connect((name.as_str(), port)).await?,
        (_, Some(config::Host::Unix(folder))) => {
            return Ok(Box::new(
                UnixStream::connect(folder.join(format!(".s.PGSQL.{port}"))).await?,
            ));
        }
        (None, None) => return Err(io::ErrorKind::AddrNotAvailable.into()),
    };
    stream.set_nodelay(true)?;
    Ok(Box::new(stream))
}

async fn secured(host: &Host, mut stream: Box<dyn Stream>) -> Result<Box<dyn Stream>, SourceFault> {
    let config = &host.config;
    let connector = host.connector()?.filter(|_| config.get_ssl_mode() != SslMode::Disable);
    let (Some(mut connector), Some(config::Host::Tcp(name))) =
        (connector, config.get_hosts().first())
    else {
        return Ok(stream);
    };
    if config.get_ssl_negotiation() != SslNegotiation::Direct {
        let mut request = BytesMut::new();
        frontend::ssl_request(&mut request);
        stream.write_all(&request).await.map_err(lost)?;
        match stream.read_u8().await.map_err(lost)? {
            b'S' => {}
            _ if config.get_ssl_mode() == SslMode::Prefer => return Ok(stream),
            _ => return Err(SourceFault::Refused("it does not support TLS".into())),
        }
    }
    let connect = MakeTlsConnect::<Box<dyn Stream>>::make_tls_connect(&mut connector, name);
    let stream = connect.map_err(crate::misconfigured)?.connect(stream).await.map_err(lost)?;
    Ok(Box::new(stream))
}
