//! TLS in and out.

use std::{
    fs,
    io::Write,
    net::TcpListener,
    path::PathBuf,
    process::Command,
    time::{Duration, Instant},
};

use rcgen::{BasicConstraints, CertificateParams, DnType, IsCa, Issuer, KeyPair, date_time_ymd};
use tempfile::TempDir;

use crate::support::*;

/// `ca`, and from it `server`, `expired` and `client`; and `stranger`, from another CA.
pub struct Certificates(TempDir);

impl Certificates {
    pub fn new() -> Self {
        let files = Self(tempfile::tempdir().unwrap());
        let params = |name: &str, hosts: &[&str]| {
            let mut params =
                CertificateParams::new(hosts.iter().map(|&host| host.into()).collect::<Vec<_>>()).unwrap();
            params.distinguished_name.push(DnType::CommonName, name);
            params
        };
        let authority = |name| {
            let (mut params, key) = (params(name, &[]), KeyPair::generate().unwrap());
            params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
            fs::write(files.path(name, "pem"), params.self_signed(&key).unwrap().pem()).unwrap();
            Issuer::new(params, key)
        };
        let (ca, other) = (authority("ca"), authority("other-ca"));
        for (name, issuer) in [("server", &ca), ("expired", &ca), ("client", &ca), ("stranger", &other)] {
            let mut params = params(name, &[&format!("{name}.example.com"), "127.0.0.1"]);
            params.not_before = date_time_ymd(2020, 1, 1);
            params.not_after = date_time_ymd(if name == "expired" { 2021 } else { 2099 }, 1, 1);
            let key = KeyPair::generate().unwrap();
            fs::write(files.path(name, "pem"), params.signed_by(&key, issuer).unwrap().pem()).unwrap();
            fs::write(files.path(name, "key"), key.serialize_pem()).unwrap();
        }
        files
    }

    pub fn path(&self, name: &str, extension: &str) -> PathBuf {
        self.0.path().join(name).with_extension(extension)
    }

    /// Puts the directory in place of `{certs}`.
    pub fn fill(&self, text: &str) -> String {
        text.replace("{certs}", self.0.path().to_str().unwrap())
    }

    pub fn sidecar(&self, args: &str) -> Sidecar {
        Sidecar::start(&self.fill(args))
    }
}

const CA: &str = "ca={certs}/ca.pem";

fn identity(name: &str) -> String {
    format!("cert={{certs}}/{name}.pem&key={{certs}}/{name}.key")
}

/// rsyslog's settings for TLS over TCP.
fn stream_driver(name: &str) -> String {
    format!(
        r#"global(defaultNetstreamDriverCAFile="{{certs}}/ca.pem" defaultNetstreamDriverCertFile="{{certs}}/{name}.pem"
        defaultNetstreamDriverKeyFile="{{certs}}/{name}.key")"#
    )
}

fn relp_files(name: &str) -> String {
    format!(
        r#"tls="on" tls.caCert="{{certs}}/ca.pem" tls.myCert="{{certs}}/{name}.pem" tls.myPrivKey="{{certs}}/{name}.key""#
    )
}

fn imtcp(name: &str, options: &str) -> String {
    format!(
        r#"{} input(type="imtcp" address="127.0.0.1" port="{{port}}" ruleset="store" streamDriver.mode="1" {options})"#,
        stream_driver(name)
    )
}

fn pipe_through(sidecar: &mut Sidecar, count: u64) {
    sidecar.stdin().write_all(lines(0..count).as_bytes()).unwrap();
    assert_eq!(sidecar.finish()[0]["delivered"], count);
}

#[test]
fn a_bad_certificate_is_explained_and_the_backlog_follows_when_it_is_replaced() {
    let (certificates, port) = (Certificates::new(), free_port());
    let listen =
        |name| certificates.sidecar(&format!("--from tls://127.0.0.1:{port}?{} --to stdout", identity(name)));
    let mut bad = listen("expired");
    let sidecar = certificates.sidecar(&format!("--from unix://{{dir}}/in --to tls://127.0.0.1:{port}?{CA}"));
    send_unix(&sidecar.path("in"), 0..100);
    sidecar.wait_for_log("the server's certificate CN=expired expired at 2021-01-01");
    bad.stop();
    assert!(bad.numbers().is_empty());
    listen("server").expect(0..100);
}

#[test]
fn an_untrusted_server_is_retried_by_the_clock_and_not_for_each_message() {
    let (certificates, port, relay) =
        (Certificates::new(), free_port(), TcpListener::bind("127.0.0.1:0").unwrap());
    let _server =
        certificates.sidecar(&format!("--from tls://127.0.0.1:{port}?{} --to stdout", identity("stranger")));
    let sidecar = certificates
        .sidecar(&format!("--from unix://{{dir}}/in --to tls://{}?{CA}", relay.local_addr().unwrap()));
    send_unix(&sidecar.path("in"), 0..5000);
    let began = Instant::now();
    for client in relay.incoming().take(8) {
        let (client, server) = (client.unwrap(), connect(port));
        std::thread::scope(|scope| {
            for (mut from, mut to) in [(&client, &server), (&server, &client)] {
                scope.spawn(move || {
                    (std::io::copy(&mut from, &mut to).ok(), to.shutdown(std::net::Shutdown::Both).ok())
                });
            }
        });
    }
    // A slow machine can only make this longer.
    assert!(began.elapsed() > Duration::from_secs(1));
    sidecar.wait_for_log("CN=stranger was issued by CN=other-ca, which does not lead to");
    assert!(sidecar.log().lines().count() < 8);
}

#[test]
fn a_server_that_never_answers_the_hello_gives_way_to_the_fallback() {
    let (silent, fallback) = (TcpListener::bind("127.0.0.1:0").unwrap(), Aggregator::tcp());
    let to = format!("tls://{}?fallback={}", silent.local_addr().unwrap(), fallback.url());
    let sidecar = Sidecar::start(&format!("--from unix://{{dir}}/in --to {to}"));
    send_unix(&sidecar.path("in"), 0..100);
    fallback.expect(0..100);
}

/// Under TLS 1.3 the client's handshake succeeds before the server refuses it.
#[test]
fn a_refused_client_is_told_why_and_keeps_its_messages() {
    let certificates = Certificates::new();
    for scheme in ["tls", "relp+tls"] {
        let url = format!("{scheme}://127.0.0.1:{}?{CA}", free_port());
        let server = certificates
            .sidecar(&format!("--from {url}&{}&peer=cli*.example.com --to stdout", identity("server")));
        let dir = tempfile::tempdir().unwrap();
        fs::write(dir.path().join("settings.yml"), "drain_timeout: 0s").unwrap();
        let args =
            certificates.fill(&format!("--config {{dir}}/settings.yml --from unix://{{dir}}/in --to {url}"));
        let mut client = Sidecar::start_in(dir, &args, &[]);
        let restart_as = |client: &mut Sidecar, name| {
            client.stop();
            *client.args.last_mut().unwrap() = certificates.fill(&format!("{url}&{}", identity(name)));
            client.restart();
        };
        send_unix(&client.path("in"), 0..100);
        client.wait_for_log("the server requires a client certificate");
        server.wait_for_log("sent no certificate");
        restart_as(&mut client, "server");
        client.wait_for_log("refused the certificate in our `cert`");
        restart_as(&mut client, "client");
        server.expect(0..100);
    }
}

#[test]
#[ignore = "needs rsyslog"]
fn rsyslog_receives_over_tls_and_mutual_tls() {
    let certificates = Certificates::new();
    let mutual = format!("&peer=*.example.com&{}", identity("client"));
    let imrelp = |options| {
        format!(
            r#"input(type="imrelp" address="127.0.0.1" port="{{port}}" ruleset="store" {} {options})"#,
            relp_files("server")
        )
    };
    let mut cases = vec![
        ("relp+tls", "", imrelp("")),
        ("relp+tls", &mutual, imrelp(r#"tls.authMode="name" tls.permittedPeer="client.example.com""#)),
    ];
    for driver in ["ossl", "gtls"] {
        let input =
            |mode| imtcp("server", &format!(r#"streamDriver.name="{driver}" streamDriver.authMode={mode}"#));
        cases.push(("syslog-tls", "", input(r#""anon""#)));
        cases.push(("tls", &mutual, input(r#""x509/name" permittedPeer="client.example.com""#)));
    }
    for (scheme, options, input) in cases {
        let rsyslog = Rsyslog::with(&certificates.fill(&input));
        let to = format!("{scheme}://127.0.0.1:{}?{CA}{options}", rsyslog.port);
        pipe_through(&mut certificates.sidecar(&format!("--from stdin --to {to}")), 5000);
        rsyslog.expect(0..5000);
    }
}

#[test]
#[ignore = "needs rsyslog"]
fn rsyslog_sends_over_tls_and_mutual_tls() {
    let certificates = Certificates::new();
    let omfwd = |driver| {
        format!(
            r#"type="omfwd" protocol="tcp" streamDriver="{driver}" streamDriverMode="1"
            streamDriverAuthMode="x509/name" streamDriverPermittedPeers="server.example.com""#
        )
    };
    let omrelp = format!(
        r#"type="omrelp" {} tls.authMode="name" tls.permittedPeer="server.example.com""#,
        relp_files("client")
    );
    for (scheme, action) in [("tls", omfwd("ossl")), ("tls", omfwd("gtls")), ("relp+tls", omrelp)] {
        for options in [String::new(), format!("&{CA}&peer=client.example.com")] {
            let port = free_port();
            let from = format!("{scheme}://127.0.0.1:{port}?{}{options}", identity("server"));
            let sidecar = certificates.sidecar(&format!("--from {from} --to stdout"));
            let rsyslog = Rsyslog::with(&certificates.fill(&format!(
                r#"{} module(load="omrelp" tls.tlslib="openssl")
                input(type="imtcp" address="127.0.0.1" port="{{port}}" ruleset="on")
                ruleset(name="on") {{ action({action} target="127.0.0.1" port="{port}") }}"#,
                stream_driver("client")
            )));
            send_tcp(rsyslog.port, 0..200);
            sidecar.expect(0..200);
        }
    }
}

#[test]
#[ignore = "needs rsyslog"]
fn nothing_is_lost_to_an_rsyslog_that_does_not_trust_us() {
    let certificates = Certificates::new();
    for driver in ["ossl", "gtls"] {
        let options = format!(
            r#"streamDriver.name="{driver}" streamDriver.authMode="x509/name" permittedPeer="client.example.com""#
        );
        let rsyslog = Rsyslog::with(&certificates.fill(&imtcp("server", &options)));
        let to =
            |name| certificates.fill(&format!("tls://127.0.0.1:{}?{CA}&{}", rsyslog.port, identity(name)));
        let dir = tempfile::tempdir().unwrap();
        fs::write(dir.path().join("settings.yml"), "drain_timeout: 0s").unwrap();
        let args = format!("--config {{dir}}/settings.yml --from unix://{{dir}}/in --to {}", to("stranger"));
        let mut sidecar = Sidecar::start_in(dir, &args, &[]);
        send_unix(&sidecar.path("in"), 0..100);
        sidecar.wait_for_log("`cert`");
        sidecar.stop();
        *sidecar.args.last_mut().unwrap() = to("client");
        sidecar.restart();
        rsyslog.expect(0..100);
    }
}

#[test]
#[ignore = "needs rsyslog and openssl"]
fn takes_the_certificates_that_old_instructions_make() {
    let certificates = Certificates::new();
    let openssl = |args: &str| {
        let output = Command::new("openssl")
            .args(args.split(' '))
            .current_dir(certificates.0.path())
            .output()
            .unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    };
    openssl("req -x509 -newkey rsa:2048 -nodes -subj /CN=logs -keyout own.key -out own.pem");
    openssl("req -new -newkey rsa:2048 -nodes -subj /CN=logs -keyout old.key -out old.csr");
    openssl("x509 -req -in old.csr -CA own.pem -CAkey own.key -out old.pem");
    let print = openssl("x509 -in old.pem -noout -fingerprint -sha1");
    let pin = format!("fingerprint=SHA1:{}", print.trim().rsplit('=').next().unwrap());
    for (name, options) in [("own", "ca={certs}/own.pem&peer=logs"), ("old", &pin)] {
        let input = imtcp(name, r#"streamDriver.name="ossl" streamDriver.authMode="anon""#);
        let rsyslog = Rsyslog::with(&certificates.fill(&input));
        pipe_through(
            &mut certificates
                .sidecar(&format!("--from stdin --to tls://127.0.0.1:{}?{options}", rsyslog.port)),
            10,
        );
        rsyslog.expect(0..10);
    }
}

#[test]
#[ignore = "needs rsyslog"]
fn a_manifest_with_pem_text_reaches_rsyslog() {
    let certificates = Certificates::new();
    let input = imtcp("server", r#"streamDriver.name="gtls" streamDriver.authMode="x509/certvalid""#);
    let rsyslog = Rsyslog::with(&certificates.fill(&input));
    let block = |name, extension| {
        fs::read_to_string(certificates.path(name, extension)).unwrap().replace('\n', "\n      ")
    };
    let manifest = format!(
        "properties:\n  syslog:\n    address: 127.0.0.1\n    port: '{}'\n    tls_enabled: true\n    \
         permitted_peer: '*.example.com'\n    ca_cert: |\n      {}\n    client_cert: |\n      {}\n    client_key: |\n      {}",
        rsyslog.port,
        block("ca", "pem"),
        block("client", "pem"),
        block("client", "key")
    );
    fs::write(certificates.path("manifest", "yml"), manifest.replace('\n', "\r\n")).unwrap();
    pipe_through(&mut certificates.sidecar("--from stdin --manifest {certs}/manifest.yml"), 100);
    rsyslog.expect(0..100);
}
