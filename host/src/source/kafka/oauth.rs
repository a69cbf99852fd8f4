//! Gets OAUTHBEARER tokens by OAuth's client credentials grant, under librdkafka's own property names. librdkafka
//! can do that only when it is built against the system's libcurl.

use super::TIMEOUT;
use super::client::Consumer;
use anyhow::{Context, Result, ensure};
use base64::prelude::*;
use rdkafka::bindings as native;
use rdkafka::consumer::Consumer as _;
use serde::Deserialize;
use std::ffi::{CStr, CString};
use std::sync::Arc;
use std::time::Duration;
use ureq::tls::{PemItem, RootCerts, TlsConfig, TlsProvider};
use wasmhouse_core::config;
use wasmhouse_core::problem::Problem;

const METHOD: &str = "sasl.oauthbearer.method";
const URL: &str = "sasl.oauthbearer.token.endpoint.url";
const ID: &str = "sasl.oauthbearer.client.id";
const SECRET: &str = "sasl.oauthbearer.client.secret";
const SCOPE: &str = "sasl.oauthbearer.scope";
const EXTENSIONS: &str = "sasl.oauthbearer.extensions";
const CA: &str = "https.ca.location";

/// These are not passed on to librdkafka.
pub const PROPERTIES: [&str; 7] = [METHOD, URL, ID, SECRET, SCOPE, EXTENSIONS, CA];

const RETRY_AFTER: Duration = Duration::from_secs(10);

#[derive(Deserialize)]
struct Grant {
    access_token: String,
    expires_in: Option<i64>,
}

#[derive(Deserialize)]
struct Claims {
    exp: i64,
}

/// Gives the consumer a token, and new ones for as long as it lives, if the config asks for that.
pub fn sign_in(consumer: &Arc<Consumer>, config: &config::Kafka) -> Result<()> {
    if !config
        .properties
        .get(METHOD)
        .is_some_and(|method| method.expose().eq_ignore_ascii_case("oidc"))
    {
        return Ok(());
    }
    let (mut wait, weak, config) = (
        renew(consumer, config)?,
        Arc::downgrade(consumer),
        config.clone(),
    );
    std::thread::Builder::new()
        .name("oauth".into())
        .spawn(move || {
            loop {
                std::thread::sleep(wait);
                let Some(consumer) = weak.upgrade() else {
                    return;
                };
                wait = renew(&consumer, &config)
                    .inspect_err(|problem| tracing::warn!("{}; trying again", problem.text))
                    .unwrap_or(RETRY_AFTER);
            }
        })?;
    Ok(())
}

/// Gives the time after which to renew it again.
fn renew(consumer: &Consumer, config: &config::Kafka) -> Result<Duration, Problem> {
    let property = |name: &str| config.properties.get(name).map(|value| value.expose());
    let renewed = fetch(&property).and_then(
        |Grant {
             access_token,
             expires_in,
         }| {
            let now = jiff::Timestamp::now().as_second();
            let claims = access_token
                .split('.')
                .nth(1)
                .and_then(|part| BASE64_URL_SAFE_NO_PAD.decode(part).ok());
            let expiry = claims
                .and_then(|json| serde_json::from_slice::<Claims>(&json).ok())
                .map(|claims| claims.exp);
            let expiry = expiry
                .or(expires_in.map(|seconds| now.saturating_add(seconds)))
                .context("it does not say when it expires")?;
            install(
                consumer,
                &access_token,
                expiry,
                property(ID).unwrap_or_default(),
                property(EXTENSIONS).unwrap_or_default(),
            )?;
            Ok(Duration::from_secs(
                (expiry.saturating_sub(now) / 5)
                    .saturating_mul(4)
                    .max(1)
                    .unsigned_abs(),
            ))
        },
    );
    renewed.map_err(|error| {
        Problem::new(
            format!("cannot get a token for Kafka: {error:#}"),
            format!("check {URL}, {ID} and {SECRET} in `properties` under [kafka]"),
        )
    })
}

fn fetch<'a>(property: &impl Fn(&str) -> Option<&'a str>) -> Result<Grant> {
    let required = |name: &str| property(name).with_context(|| format!("{name} is not set"));
    let roots = match property(CA) {
        None => RootCerts::PlatformVerifier,
        Some(path) => {
            let pem = std::fs::read(path).with_context(|| format!("cannot read {CA}"))?;
            let certificate = |item| {
                if let Ok(PemItem::Certificate(certificate)) = item {
                    Some(certificate)
                } else {
                    None
                }
            };
            ureq::tls::parse_pem(&pem).filter_map(certificate).into()
        }
    };
    let tls = TlsConfig::builder()
        .provider(TlsProvider::NativeTls)
        .root_certs(roots)
        .build();
    let agent = ureq::Agent::config_builder()
        .tls_config(tls)
        .timeout_global(Some(TIMEOUT))
        .max_redirects(0)
        .build()
        .new_agent();
    let credentials = BASE64_STANDARD.encode(format!("{}:{}", required(ID)?, required(SECRET)?));
    let form = [("grant_type", "client_credentials")]
        .into_iter()
        .chain(property(SCOPE).map(|scope| ("scope", scope)));
    let url = url::Url::parse(required(URL)?).context("its address is no URL")?;
    let mut response = agent
        .post(url.as_str())
        .header("Authorization", format!("Basic {credentials}"))
        .send_form(form)?;
    // The parser's own error could quote the token.
    serde_json::from_str(&response.body_mut().read_to_string()?)
        .ok()
        .context("the answer holds none")
}

/// `extensions` is like `name=value,name=value`.
fn install(
    consumer: &Consumer,
    token: &str,
    expiry: i64,
    principal: &str,
    extensions: &str,
) -> Result<()> {
    let pairs = extensions
        .split(',')
        .filter_map(|pair| pair.split_once('='))
        .flat_map(<[&str; 2]>::from);
    let texts = [token, principal]
        .into_iter()
        .chain(pairs.map(str::trim))
        .map(|text| CString::new(text).ok());
    let texts: Vec<_> = texts
        .collect::<Option<_>>()
        .context("it holds a zero byte")?;
    let (mut pointers, mut reason) = (
        texts[2..]
            .iter()
            .map(|text| text.as_ptr())
            .collect::<Vec<_>>(),
        [0_u8; 256],
    );
    // SAFETY: the client is alive, librdkafka copies the texts, and it is told the sizes of both arrays.
    let code = unsafe {
        native::rd_kafka_oauthbearer_set_token(
            consumer.client().native_ptr(),
            texts[0].as_ptr(),
            expiry.saturating_mul(1000),
            texts[1].as_ptr(),
            pointers.as_mut_ptr(),
            pointers.len(),
            reason.as_mut_ptr().cast(),
            reason.len(),
        )
    };
    ensure!(
        code as i32 == 0,
        "{}",
        CStr::from_bytes_until_nul(&reason)
            .unwrap_or_default()
            .to_string_lossy()
    );
    Ok(())
}
