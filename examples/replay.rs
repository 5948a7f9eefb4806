//! Serves a V1 capture from the fake platform, over and over and as fast as each nozzle reads, until its
//! standard input ends. With `CA_FILE` it serves TLS, and writes the certificate to trust there.
//!
//! `cargo run --release --example replay CAPTURE [CA_FILE]`

use std::error::Error;
use std::sync::Arc;
use std::time::Duration;
use std::{env, fs, io};

use nozzle_sdk::Encoding;
use nozzle_sdk::rustls::ServerConfig;
use nozzle_sdk::rustls::crypto::CryptoProvider;
use nozzle_sdk::rustls::crypto::aws_lc_rs::cipher_suite::TLS13_AES_128_GCM_SHA256;
use nozzle_sdk::rustls::crypto::aws_lc_rs::default_provider;
use nozzle_sdk::testing::{Behavior, Platform, read_capture};

fn main() -> Result<(), Box<dyn Error>> {
    let capture = env::args().nth(1).ok_or("usage: replay CAPTURE [CA_FILE]")?;
    let platform = Platform::with(Behavior {
        flood: read_capture(Encoding::V1, &fs::read(capture)?)?,
        tls: env::args().nth(2).map(|ca_file| self_signed(&ca_file)).transpose()?,
        token_lifetime: Duration::from_secs(24 * 3600),
        ..Behavior::default()
    })?;
    println!("FIREHOSE_URL='{}'", platform.firehose_url("replay"));
    println!("GATEWAY_URL='{}'", platform.gateway_url("replay"));
    println!("FIREHOSE_TOKEN='{}'", platform.token());
    io::copy(&mut io::stdin(), &mut io::sink())?;
    Ok(())
}

fn self_signed(ca_file: &str) -> Result<Arc<ServerConfig>, Box<dyn Error>> {
    let rcgen::CertifiedKey { cert, signing_key } = rcgen::generate_simple_self_signed(["127.0.0.1".into()])?;
    fs::write(ca_file, cert.pem())?;
    // The platform's servers are written in Go, which picks this cipher whatever the client prefers.
    let provider = CryptoProvider { cipher_suites: vec![TLS13_AES_128_GCM_SHA256], ..default_provider() };
    let config = ServerConfig::builder_with_provider(provider.into())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth();
    Ok(Arc::new(config.with_single_cert(vec![cert.into()], signing_key.serialize_der().try_into()?)?))
}
