//! Gets OAUTHBEARER tokens by OAuth's client credentials grant, under librdkafka's own property names. librdkafka
//! can do that only when it is built against the system's libcurl.

use super::consumer::{Consumer, TIMEOUT};
use anyhow::{Context, Result, bail};
use base64::prelude::*;
use rdkafka::bindings as native;
use rdkafka::consumer::Consumer as _;
use serde::Deserialize;
use std::ffi::{CStr, CString};
use std::sync::{Arc, Weak};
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

/// The token endpoint's answer.
#[derive(Deserialize)]
struct Grant {
    access_token: String,
    expires_in: Option<i64>,
}

impl Grant {
    /// In seconds since 1970: the token's own claim if it is a JWT, and else what the endpoint said.
    fn expiry(&self, now: i64) -> Option<i64> {
        jwt_expiry(&self.access_token).or_else(|| Some(now.saturating_add(self.expires_in?)))
    }
}

fn jwt_expiry(token: &str) -> Option<i64> {
    #[derive(Deserialize)]
    struct Claims {
        exp: i64,
    }
    let payload = token.split('.').nth(1)?;
    let json = BASE64_URL_SAFE_NO_PAD.decode(payload).ok()?;
    let claims: Claims = serde_json::from_slice(&json).ok()?;
    Some(claims.exp)
}

fn property<'a>(config: &'a config::Kafka, name: &str) -> Option<&'a str> {
    config.properties.get(name).map(|value| value.expose())
}

/// If the config asks for OIDC, blocks until the consumer has a token, and starts a thread that renews it.
pub fn sign_in(consumer: &Arc<Consumer>, config: &config::Kafka) -> Result<()> {
    if !property(config, METHOD).is_some_and(|method| method.eq_ignore_ascii_case("oidc")) {
        return Ok(());
    }
    let wait = renew(consumer, config).map_err(problem)?;
    let consumer = Arc::downgrade(consumer);
    let config = config.clone();
    std::thread::Builder::new()
        .name("oauth".into())
        .spawn(move || keep_renewing(&consumer, &config, wait))?;
    Ok(())
}

/// Returns once the consumer is gone.
fn keep_renewing(consumer: &Weak<Consumer>, config: &config::Kafka, mut wait: Duration) {
    loop {
        std::thread::sleep(wait);
        let Some(consumer) = consumer.upgrade() else {
            return;
        };
        wait = match renew(&consumer, config) {
            Ok(wait) => wait,
            Err(error) => {
                tracing::warn!("{}; trying again", problem(error).text);
                RETRY_AFTER
            }
        };
    }
}

fn problem(error: anyhow::Error) -> Problem {
    Problem::new(
        format!("cannot get a token for Kafka: {error:#}"),
        format!("check {URL}, {ID} and {SECRET} in `properties` under [kafka]"),
    )
}

/// Gives the consumer a new token, and says when to renew that: after four fifths of its life.
fn renew(consumer: &Consumer, config: &config::Kafka) -> Result<Duration> {
    let grant = fetch(config)?;
    let now = jiff::Timestamp::now().as_second();
    let expiry = grant
        .expiry(now)
        .context("it does not say when it expires")?;
    install(consumer, config, &grant.access_token, expiry)?;
    let seconds = (expiry.saturating_sub(now) / 5).saturating_mul(4);
    Ok(Duration::from_secs(seconds.max(1).unsigned_abs()))
}

fn fetch(config: &config::Kafka) -> Result<Grant> {
    let required =
        |name: &str| property(config, name).with_context(|| format!("{name} is not set"));
    let agent = agent(config)?;
    let credentials = BASE64_STANDARD.encode(format!("{}:{}", required(ID)?, required(SECRET)?));
    let mut form = vec![("grant_type", "client_credentials")];
    if let Some(scope) = property(config, SCOPE) {
        form.push(("scope", scope));
    }
    let url = url::Url::parse(required(URL)?).context("its address is no URL")?;
    let mut response = agent
        .post(url.as_str())
        .header("Authorization", format!("Basic {credentials}"))
        .send_form(form)?;
    let answer = response.body_mut().read_to_string()?;
    // The parser's own error is dropped, since it could quote the token.
    let grant = serde_json::from_str(&answer).ok();
    grant.context("the answer holds none")
}

/// Trusts only the authorities in `https.ca.location` if that is set, and else the system's.
fn agent(config: &config::Kafka) -> Result<ureq::Agent> {
    let mut roots = RootCerts::PlatformVerifier;
    if let Some(path) = property(config, CA) {
        let pem = std::fs::read(path).with_context(|| format!("cannot read {CA}"))?;
        let certificates = ureq::tls::parse_pem(&pem).filter_map(|item| match item {
            Ok(PemItem::Certificate(certificate)) => Some(certificate),
            _ => None,
        });
        roots = certificates.into();
    }
    let tls = TlsConfig::builder()
        .provider(TlsProvider::NativeTls)
        .root_certs(roots)
        .build();
    let settings = ureq::Agent::config_builder()
        .tls_config(tls)
        .timeout_global(Some(TIMEOUT))
        .max_redirects(0)
        .build();
    Ok(settings.new_agent())
}

/// Hands the token to librdkafka.
fn install(consumer: &Consumer, config: &config::Kafka, token: &str, expiry: i64) -> Result<()> {
    // The error would hold the text, which may be the token.
    let c_string = |text: &str| CString::new(text).ok().context("it holds a zero byte");
    let token = c_string(token)?;
    let principal = c_string(property(config, ID).unwrap_or_default())?;
    // The property is like `name=value,name=value`, and librdkafka takes names and values in one flat array.
    let mut extensions = Vec::new();
    for pair in property(config, EXTENSIONS).unwrap_or_default().split(',') {
        if let Some((name, value)) = pair.split_once('=') {
            extensions.push(c_string(name.trim())?);
            extensions.push(c_string(value.trim())?);
        }
    }
    let mut pointers: Vec<_> = extensions.iter().map(|text| text.as_ptr()).collect();
    let mut reason = [0_u8; 256];
    // SAFETY: the client is alive, librdkafka copies the texts, and it is told the sizes of both arrays.
    let code = unsafe {
        native::rd_kafka_oauthbearer_set_token(
            consumer.client().native_ptr(),
            token.as_ptr(),
            expiry.saturating_mul(1000),
            principal.as_ptr(),
            pointers.as_mut_ptr(),
            pointers.len(),
            reason.as_mut_ptr().cast(),
            reason.len(),
        )
    };
    if code as i32 != 0 {
        let reason = CStr::from_bytes_until_nul(&reason).unwrap_or_default();
        bail!("{}", reason.to_string_lossy());
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_s_own_expiry_wins_over_the_endpoint_s() {
        let expiry = |token: &str, expires_in| {
            let access_token = token.to_owned();
            let grant = Grant {
                access_token,
                expires_in,
            };
            grant.expiry(100)
        };
        let jwt = format!("a.{}.c", BASE64_URL_SAFE_NO_PAD.encode(r#"{"exp":500}"#));
        assert_eq!(expiry(&jwt, Some(60)), Some(500));
        assert_eq!(expiry("opaque", Some(60)), Some(160));
        assert_eq!(expiry("opaque", None), None);
    }
}
