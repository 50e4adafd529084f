//! A listener's `tls` table. Only `serve` opens its files, so other commands need no access to the key.

use std::path::Path;

use notaql_connection::{PemFile, TlsError};
use notaql_listener::ServerTls;

use super::table::{Fault, Table};

pub struct TlsFiles {
    certificate: PemFile,
    key: PemFile,
    client_ca: Option<PemFile>,
}

impl TlsFiles {
    pub(super) fn parse(table: Table<'_>, folder: &Path) -> Result<Self, Fault> {
        let mut table = table.only(&["certificate", "key", "client_ca"])?;
        let mut file = |setting| {
            Ok(table
                .string(setting)?
                .map(|path| PemFile { setting, path: folder.join(path.value) }))
        };
        let (certificate, key, client_ca) =
            (file("certificate")?, file("key")?, file("client_ca")?);
        let certificate = certificate.ok_or_else(|| table.fault("needs a `certificate`"))?;
        // MongoDB's tools keep both in one file.
        let key = key.unwrap_or_else(|| certificate.clone());
        Ok(Self { certificate, key, client_ca })
    }

    pub fn asks_for_certificates(&self) -> bool {
        self.client_ca.is_some()
    }

    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        [&self.certificate, &self.key].into_iter().chain(&self.client_ca).map(|it| &*it.path)
    }

    pub fn load(&self) -> Result<ServerTls, TlsError> {
        let client_ca = self.client_ca.as_ref().map(PemFile::certificates).transpose()?;
        ServerTls::new(self.certificate.certificates()?, self.key.key()?, client_ca)
            .map_err(|cause| TlsError::Refused(cause.to_string()))
    }
}
