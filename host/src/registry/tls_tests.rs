//! The registry's client against a local TLS server with a certificate of its own.

use super::lookup::Registry;
use native_tls::{Identity, TlsAcceptor};
use openssl::asn1::Asn1Time;
use openssl::hash::MessageDigest;
use openssl::pkey::PKey;
use openssl::rsa::Rsa;
use openssl::x509::extension::SubjectAlternativeName;
use openssl::x509::{X509, X509Name};
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use tempfile::NamedTempFile;
use wasmhouse_core::problem::Problem;

struct Server {
    url: String,
    certificate: NamedTempFile,
}

impl Server {
    /// Answers one request on 127.0.0.1, with a self-signed certificate for `address`.
    fn start(address: &str) -> anyhow::Result<Self> {
        let key = PKey::from_rsa(Rsa::generate(2048)?)?;
        let mut name = X509Name::builder()?;
        name.append_entry_by_text("CN", "registry")?;
        let name = name.build();
        let mut builder = X509::builder()?;
        builder.set_version(2)?;
        builder.set_subject_name(&name)?;
        builder.set_issuer_name(&name)?;
        builder.set_pubkey(&key)?;
        builder.set_not_before(&*Asn1Time::from_unix(0)?)?;
        builder.set_not_after(&*Asn1Time::days_from_now(1)?)?;
        let context = builder.x509v3_context(None, None);
        let addresses = SubjectAlternativeName::new().ip(address).build(&context)?;
        builder.append_extension(addresses)?;
        builder.sign(&key, MessageDigest::sha256())?;
        let pem = builder.build().to_pem()?;

        let identity = Identity::from_pkcs8(&pem, &key.private_key_to_pem_pkcs8()?)?;
        let acceptor = TlsAcceptor::new(identity)?;
        let listener = TcpListener::bind("127.0.0.1:0")?;
        let url = format!("https://{}", listener.local_addr()?);
        std::thread::spawn(move || -> anyhow::Result<()> {
            let mut stream = acceptor.accept(listener.accept()?.0)?;
            for line in BufReader::new(&mut stream).lines() {
                if line?.is_empty() {
                    break;
                }
            }
            Ok(stream.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n[]")?)
        });
        let mut certificate = NamedTempFile::new()?;
        certificate.write_all(&pem)?;
        Ok(Self { url, certificate })
    }

    fn check(&self, more_settings: &str) -> Result<String, Problem> {
        let settings = format!("url = '{}'\n{more_settings}", self.url);
        let registry = Registry::new(&toml::from_str(&settings).unwrap()).unwrap();
        registry.check()
    }

    fn as_ca(&self) -> String {
        format!("tls.ca = '{}'", self.certificate.path().display())
    }
}

#[test]
fn a_certificate_from_the_configured_authority_is_trusted() {
    let server = Server::start("127.0.0.1").unwrap();
    assert_eq!(server.check(&server.as_ca()), Ok(server.url.clone()));
}

#[test]
fn a_certificate_from_an_unknown_authority_is_refused_with_the_reason() {
    let problem = Server::start("127.0.0.1").unwrap().check("").unwrap_err();
    assert!(
        problem.text.contains("self-signed certificate"),
        "{problem}"
    );
}

#[test]
fn a_trusted_certificate_for_another_host_is_refused_with_the_reason() {
    let server = Server::start("127.0.0.2").unwrap();
    let problem = server.check(&server.as_ca()).unwrap_err();
    assert!(problem.text.contains("IP address mismatch"), "{problem}");
}
