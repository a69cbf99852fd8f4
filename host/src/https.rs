//! TLS as the config describes it, for the clients of ClickHouse and of the schema registry.

use native_tls::{Certificate, Identity, TlsConnector};
use std::error::Error;
use std::path::Path;
use wasmhouse_core::config::Tls;
use wasmhouse_core::problem::Usage;

/// Trusts the system's authorities and the one in `tls`. `section` is where `tls` stands in the config.
pub fn connector(tls: &Tls, section: &str) -> Result<TlsConnector, Usage> {
    build_connector(tls).map_err(|reason| {
        let help = format!(
            "under [{section}], `tls` names PEM files: `ca`, and `cert` with its PKCS #8 `key`"
        );
        Usage::new(reason, help)
    })
}

fn build_connector(tls: &Tls) -> Result<TlsConnector, String> {
    let mut builder = TlsConnector::builder();
    if let Some(path) = &tls.ca {
        let roots = Certificate::stack_from_pem(&read(path)?).unwrap_or_default();
        if roots.is_empty() {
            return Err(format!("{} holds no certificate", path.display()));
        }
        for root in roots {
            builder.add_root_certificate(root);
        }
    }
    match (&tls.cert, &tls.key) {
        (None, None) => {}
        (Some(cert), Some(key)) => {
            let identity = Identity::from_pkcs8(&read(cert)?, &read(key)?)
                .map_err(|error| format!("cannot use {}: {error}", cert.display()))?;
            builder.identity(identity);
        }
        _ => return Err("a client certificate needs both `cert` and `key`".into()),
    }
    builder
        .build()
        .map_err(|error| format!("cannot set up TLS: {error}"))
}

fn read(path: &Path) -> Result<Vec<u8>, String> {
    std::fs::read(path).map_err(|error| format!("cannot read {}: {error}", path.display()))
}

/// The innermost cause of a failed request. The outer ones only say which layer failed.
pub fn root_cause(error: &(dyn Error + 'static)) -> String {
    let mut cause = error;
    loop {
        let text = cause.to_string();
        match cause.source() {
            // OpenSSL says why it refused a certificate one level above the innermost.
            Some(inner) if !text.contains("certificate") => cause = inner,
            _ => return text,
        }
    }
}
