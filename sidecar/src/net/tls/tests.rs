use std::io;

use ::aws_lc_rs::digest::{SHA1_FOR_LEGACY_USE_ONLY, SHA256, digest};
use base64::{Engine, prelude::BASE64_STANDARD};
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair, SigningKey,
    date_time_ymd,
};
use rustls::{
    ClientConnection, Connection, ServerConnection,
    sign::CertifiedKey,
    version::{TLS12, TLS13},
};
use secrecy::ExposeSecret;
use x509_cert::der::{Any, Decode, Encode, Tag, asn1::BitString};

use super::{certificate::name_matches, *};
use crate::settings::Pem;

fn text(text: String) -> Pem {
    Pem { origin: "test.pem".into(), text: text.into() }
}

struct Holder {
    params: CertificateParams,
    key: KeyPair,
    der: Vec<u8>,
}

impl Holder {
    fn new(
        common_name: &str,
        names: &[&str],
        issuer: Option<&Self>,
        change: fn(&mut CertificateParams),
    ) -> Self {
        let mut params =
            CertificateParams::new(names.iter().map(|&name| name.into()).collect::<Vec<_>>()).unwrap();
        params.distinguished_name.push(DnType::CommonName, common_name);
        change(&mut params);
        let key = KeyPair::generate().unwrap();
        let certificate = match issuer {
            Some(issuer) => params.signed_by(&key, &Issuer::from_params(&issuer.params, &issuer.key)),
            None => params.self_signed(&key),
        };
        Self { der: certificate.unwrap().der().to_vec(), params, key }
    }

    fn ca(name: &str) -> Self {
        Self::new(name, &[], None, as_ca)
    }

    fn issue(&self, names: &[&str]) -> Self {
        Self::new("leaf", names, Some(self), |_| {})
    }

    /// Signs it again without the version and the extensions, as `openssl x509 -req` used to.
    fn into_version_1(mut self, issuer: &Self) -> Self {
        let sequence = |parts: &[Any]| {
            Any::new(Tag::Sequence, parts.iter().flat_map(|p| p.to_der().unwrap()).collect::<Vec<_>>())
                .unwrap()
        };
        let outer = Vec::<Any>::from_der(&self.der).unwrap();
        let fields = sequence(&Vec::<Any>::from_der(&outer[0].to_der().unwrap()).unwrap()[1..7]);
        let signature = BitString::from_bytes(&issuer.key.sign(&fields.to_der().unwrap()).unwrap()).unwrap();
        self.der =
            sequence(&[fields, outer[1].clone(), Any::encode_from(&signature).unwrap()]).to_der().unwrap();
        self
    }

    fn pem(&self) -> Pem {
        text(format!(
            "-----BEGIN CERTIFICATE-----\n{}\n-----END CERTIFICATE-----\n",
            BASE64_STANDARD.encode(&self.der)
        ))
    }

    fn presenting(&self) -> Tls {
        Tls { identity: Some((self.pem(), text(self.key.serialize_pem()))), ..Tls::default() }
    }

    fn trusted(&self) -> Tls {
        Tls { ca: Some(self.pem()), ..Tls::default() }
    }

    fn pinned(&self) -> Tls {
        Tls { fingerprints: vec![digest(&SHA256, &self.der).as_ref().into()], ..Tls::default() }
    }
}

fn as_ca(params: &mut CertificateParams) {
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
}

fn expired(params: &mut CertificateParams) {
    params.not_after = date_time_ymd(2020, 2, 3);
}

/// Runs a handshake in memory, and returns the first side's complaint.
fn shake(client: ClientConfig, server: ServerConfig, host: &str) -> Result<(), String> {
    let client = ClientConnection::new(client.into(), host.to_owned().try_into().unwrap()).unwrap();
    let mut ends = [Connection::from(client), ServerConnection::new(server.into()).unwrap().into()];
    for _ in 0..6 {
        let mut bytes = Vec::new();
        while ends[0].wants_write() {
            ends[0].write_tls(&mut bytes).unwrap();
        }
        let mut bytes = &bytes[..];
        while !bytes.is_empty() {
            ends[1].read_tls(&mut bytes).unwrap();
            ends[1].process_new_packets().map_err(|error| explain(&io::Error::other(error)).unwrap())?;
        }
        ends.reverse();
    }
    assert!(ends.iter().all(|end| !end.is_handshaking()));
    Ok(())
}

fn connect(client: &Tls, server: &Tls, host: &str) -> Result<(), String> {
    shake(client_config(client).unwrap(), server_config(server).unwrap(), host)
}

#[track_caller]
fn assert_refused(result: Result<(), String>, reason: &str) {
    let error = result.unwrap_err();
    assert!(error.contains(reason), "{reason:?} is not in: {error}");
}

#[test]
fn a_server_needs_the_right_ca_name_and_dates() {
    let ca = Holder::ca("our CA");
    let server = ca.issue(&["a.example.com", "::1"]).presenting();
    connect(&ca.trusted(), &server, "A.example.com").unwrap();
    connect(&ca.trusted(), &server, "::1").unwrap();
    assert_refused(
        connect(&ca.trusted(), &server, "leaf"),
        "CN=leaf is for a.example.com, ::1, not for leaf",
    );
    assert_refused(
        connect(&Holder::ca("other").trusted(), &server, "::1"),
        "by CN=our CA, which does not lead to test.pem",
    );
    assert_refused(connect(&Holder::ca("our CA").trusted(), &server, "::1"), "was the CA replaced?");
    assert_refused(connect(&Tls::default(), &server, "::1"), "system");

    let refusal =
        |change| connect(&ca.trusted(), &Holder::new("a", &["a"], Some(&ca), change).presenting(), "a");
    assert_refused(refusal(expired), "the server's certificate CN=a expired at 2020-02-03");
    assert_refused(refusal(|params| params.not_before = date_time_ymd(4000, 1, 1)), "not valid until 4000");
    assert_refused(
        refusal(|params| params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth]),
        "key usage",
    );
}

#[test]
fn follows_intermediates_and_names_one_that_has_expired() {
    let ca = Holder::ca("root");
    let through = |change, names: &[&str]| {
        let middle = Holder::new("middle", &[], Some(&ca), change);
        let leaf = middle.issue(names);
        let chain = [leaf.pem(), middle.pem()].map(|pem| pem.text.expose_secret().to_owned()).concat();
        let server = Tls { identity: Some((text(chain), text(leaf.key.serialize_pem()))), ..Tls::default() };
        connect(&ca.trusted(), &server, "leaf")
    };
    through(as_ca, &["leaf"]).unwrap();
    assert_refused(through(as_ca, &[]), "has no subjectAltName");
    let old_ca = |params: &mut _| [as_ca, expired].iter().for_each(|change| change(params));
    assert_refused(through(old_ca, &["leaf"]), "depends on CN=middle, which expired at 2020-02-03");
}

#[test]
fn permitted_peers_replace_the_host() {
    let ca = Holder::ca("CA");
    let client = Tls { peers: vec!["x".into(), "*.example.com".into()], ..ca.trusted() };
    connect(&client, &ca.issue(&["a.example.com"]).presenting(), "127.0.0.1").unwrap();
    assert_refused(
        connect(&client, &ca.issue(&["127.0.0.1"]).presenting(), "127.0.0.1"),
        "not for x or *.example.com",
    );
}

#[test]
fn a_wildcard_stays_within_its_label() {
    for (wanted, name, matches) in [
        ("*.example.com", "a.EXAMPLE.com", true),
        ("*.example.com", "*.example.com", true),
        ("log*.example.com", "logs7.example.com", true),
        ("a.example.com.", "*.example.com", true),
        ("0::1", "::1", true),
        ("*.example.com", "a.b.example.com", false),
        ("*.example.com", "example.com", false),
        ("*.example.com", "a.example.com.evil.org", false),
        ("ab*ba.example.com", "aba.example.com", false),
        ("a.b.example.com", "a.*.example.com", false),
        ("example.com", "*.com", false),
        ("127.0.0.1", "*.0.0.1", false),
    ] {
        assert_eq!(name_matches(wanted, name), matches, "{wanted} and {name}");
    }
}

#[test]
fn a_self_signed_certificate_can_be_its_own_ca() {
    let own = Holder::new("logs", &[], None, as_ca);
    connect(&own.trusted(), &own.presenting(), "logs").unwrap();
    assert_refused(connect(&own.trusted(), &own.presenting(), "other"), "is for logs, not for other");
    assert_refused(connect(&Holder::ca("CA").trusted(), &own.presenting(), "logs"), "self-signed");
    let old = Holder::new("logs", &["logs"], None, expired);
    assert_refused(connect(&old.trusted(), &old.presenting(), "logs"), "expired");
}

#[test]
fn a_pin_takes_old_certificates_but_only_from_the_holder_of_the_key() {
    let ca = Holder::ca("CA");
    let old = ca.issue(&[]).into_version_1(&ca);
    assert_refused(connect(&ca.trusted(), &old.presenting(), "leaf"), "version 1");
    assert_refused(connect(&ca.pinned(), &old.presenting(), "leaf"), "not one that `fingerprint` names");
    let sha1 = Tls {
        fingerprints: vec![digest(&SHA1_FOR_LEGACY_USE_ONLY, &old.der).as_ref().into()],
        ..Tls::default()
    };
    connect(&sha1, &old.presenting(), "any").unwrap();

    for version in [&TLS12, &TLS13] {
        let signing_with = |key: &KeyPair| {
            let provider = aws_lc_rs::default_provider();
            let key =
                provider.key_provider.load_private_key(key.serialize_der().try_into().unwrap()).unwrap();
            let identity = SingleCertAndKey::from(CertifiedKey::new(vec![old.der.clone().into()], key));
            let server =
                ServerConfig::builder_with_provider(provider.into()).with_protocol_versions(&[version]);
            let server = server.unwrap().with_no_client_auth().with_cert_resolver(Arc::new(identity));
            shake(client_config(&old.pinned()).unwrap(), server, "any")
        };
        signing_with(&old.key).unwrap();
        assert_refused(signing_with(&ca.key), "does not hold the key");
    }
}

#[test]
fn a_listener_with_a_ca_or_a_pin_requires_a_client_certificate() {
    let ca = Holder::ca("CA");
    let (server, agent) = (ca.issue(&["server"]), Holder::new("agent", &[], Some(&ca), |_| {}));
    let call = |client: Tls, listener: Tls| {
        let listener = Tls { identity: server.presenting().identity, ..listener };
        connect(&Tls { ca: Some(ca.pem()), ..client }, &listener, "server")
    };
    let named = |peer: &str| Tls { peers: vec![peer.into()], ..ca.trusted() };
    for listener in [ca.trusted(), named("agent"), agent.pinned()] {
        call(agent.presenting(), listener.clone()).unwrap();
        assert_refused(call(Tls::default(), listener.clone()), "sent no certificate");
        assert_refused(
            call(Holder::ca("x").issue(&["agent"]).presenting(), listener),
            "the client's certificate CN=leaf",
        );
    }
    assert_refused(call(agent.presenting(), named("other")), "is for agent, not for other");
}

#[test]
fn takes_pem_as_people_paste_it_and_says_what_is_wrong_with_the_rest() {
    let own = Holder::ca("own");
    let (cert, key) = (own.pem().text.expose_secret().to_owned(), own.key.serialize_pem());
    let load = |cert: &str, key: &str| {
        let tls = Tls { identity: Some((text(cert.into()), text(key.into()))), ..Tls::default() };
        server_config(&tls).map(drop).map_err(|error| error.to_string())
    };
    let both = format!("Bag Attributes\n{key}subject=own\n{cert}the end").replace('\n', " \r\n    ");
    load(&both, &both).unwrap();
    assert_refused(load(&key, &key), "holds no PEM certificate");
    assert_refused(load(&cert[..100], &key), "is damaged");
    assert_refused(load(&cert, &cert), "no whole PEM key");
    assert_refused(load(&cert, &key.replace("PRIVATE", "ENCRYPTED PRIVATE")), "passphrase");
    assert_refused(load(&cert, &Holder::ca("other").key.serialize_pem()), "does not belong");
}
