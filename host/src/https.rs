//! The HTTP client for ClickHouse and the schema registry, with TLS as the config describes it.

use hyper_tls::HttpsConnector;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use native_tls::{Certificate, Identity, TlsConnector};
use std::path::Path;
use std::time::Duration;
use wasmhouse_core::config::Tls;
use wasmhouse_core::problem::Usage;

pub type Client<B> = hyper_util::client::legacy::Client<HttpsConnector<HttpConnector>, B>;

/// `section` is where `tls` stands in the config.
pub fn client<B: hyper::body::Body<Data: Send> + Send>(
    tls: &Tls,
    section: &str,
) -> Result<Client<B>, Usage> {
    let secure = connector(tls).map_err(|reason| {
        Usage::new(
            reason,
            format!(
                "under [{section}], `tls` names PEM files: `ca`, and `cert` with its PKCS #8 `key`"
            ),
        )
    })?;
    let mut plain = HttpConnector::new();
    plain.enforce_http(false);
    plain.set_nodelay(true);
    plain.set_connect_timeout(Some(Duration::from_secs(5)));
    plain.set_keepalive(Some(Duration::from_secs(60)));
    let mut builder = hyper_util::client::legacy::Client::builder(TokioExecutor::new());
    // ClickHouse closes an idle connection after as little as three seconds.
    builder
        .pool_timer(TokioTimer::new())
        .pool_idle_timeout(Duration::from_secs(2));
    Ok(builder.build((plain, secure.into()).into()))
}

fn connector(tls: &Tls) -> Result<TlsConnector, String> {
    let read = |path: &Path| {
        std::fs::read(path).map_err(|error| format!("cannot read {}: {error}", path.display()))
    };
    let mut builder = TlsConnector::builder();
    if let Some(path) = &tls.ca {
        let roots = Certificate::stack_from_pem(&read(path)?)
            .ok()
            .filter(|roots| !roots.is_empty());
        for root in roots.ok_or_else(|| format!("{} holds no certificate", path.display()))? {
            builder.add_root_certificate(root);
        }
    }
    match (&tls.cert, &tls.key) {
        (None, None) => {}
        (Some(cert), Some(key)) => {
            let identity = Identity::from_pkcs8(&read(cert)?, &read(key)?);
            builder.identity(
                identity.map_err(|error| format!("cannot use {}: {error}", cert.display()))?,
            );
        }
        _ => return Err("a client certificate needs both `cert` and `key`".into()),
    }
    builder
        .build()
        .map_err(|error| format!("cannot set up TLS: {error}"))
}

/// The innermost cause of a failed call, which is the one that says something.
pub fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    let chain: Vec<_> = std::iter::successors(Some(error), |error| error.source())
        .map(ToString::to_string)
        .collect();
    // OpenSSL gives the reason for refusing a certificate one level up.
    chain
        .iter()
        .find(|text| text.contains("certificate"))
        .or(chain.last())
        .cloned()
        .unwrap_or_default()
}
