//! Why a request failed, in the same words wherever Planck makes one.

use std::error::Error;
use std::io;
use std::iter::successors;

use rustls::CertificateError;

/// The innermost error, which names the cause and holds no address. If a certificate is to blame,
/// the fix follows.
pub fn cause(error: &(dyn Error + 'static)) -> String {
    let innermost = successors(Some(error), |error| (*error).source()).last().unwrap_or(error);
    match certificate_fix(error) {
        Some(fix) => format!("{innermost}. {fix}"),
        None => innermost.to_string(),
    }
}

/// What to do, if `error` comes from checking the server's certificate. Trying again will not help.
pub fn certificate_fix(error: &(dyn Error + 'static)) -> Option<&'static str> {
    let mut causes = successors(Some(error), |error| inside(*error));
    match causes.find_map(|error| error.downcast_ref())? {
        rustls::Error::InvalidCertificate(problem) => Some(fix_of(problem)),
        // The verifier has no variant for this.
        rustls::Error::General(text) if text.contains("CA certificates") => {
            Some("Install ca-certificates, or correct SSL_CERT_FILE: it must name a PEM file")
        }
        _ => None,
    }
}

/// As `source`, which passes over the error that an `io::Error` wraps.
fn inside<'a>(error: &'a (dyn Error + 'static)) -> Option<&'a (dyn Error + 'static)> {
    match error.downcast_ref::<io::Error>().and_then(io::Error::get_ref) {
        Some(wrapped) => Some(wrapped),
        None => error.source(),
    }
}

fn fix_of(problem: &CertificateError) -> &'static str {
    use CertificateError::*;
    match problem {
        UnknownIssuer | BadSignature => {
            "If its authority is private, add that to the system's certificates, or start Planck \
             with SSL_CERT_FILE naming a PEM file that holds it"
        }
        NotValidForName | NotValidForNameContext { .. } => {
            "Use a host name that the certificate's subjectAltName lists, or add this one to it"
        }
        Expired | ExpiredContext { .. } | NotValidYet | NotValidYetContext { .. } => {
            "Check this machine's clock, or renew the server's certificate"
        }
        // `openssl req -x509` makes these by default. rustls passes the reason on only by name.
        Other(reason) if format!("{reason:?}").contains("CaUsedAsEndEntity") => {
            "The server's certificate is a self-signed authority. Make it again with `-addext \
             basicConstraints=CA:FALSE`, and start Planck with SSL_CERT_FILE naming it"
        }
        _ => "Give the server a new X.509 v3 certificate, with a subjectAltName and for serverAuth",
    }
}
