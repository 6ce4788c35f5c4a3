//! Keeps the credentials that are written into an address out of messages.

use url::Url;

pub(crate) fn percent_decoded(text: &str) -> String {
    percent_encoding::percent_decode_str(text)
        .decode_utf8_lossy()
        .into_owned()
}

pub(crate) fn shown(url: &Url) -> String {
    without_credentials(url.as_str())
}

/// An address that is safe to show: without its user and password, and with no query but a git ref.
pub fn without_credentials(address: &str) -> String {
    let (location, query) = address.split_once('?').unwrap_or((address, ""));
    let mut text = match location.split_once("://") {
        Some((scheme, rest)) => {
            let authority = rest.split('/').next().unwrap_or_default();
            // A password with a bare slash in it looks like a port that is no number.
            let port = authority.rsplit_once(':').map_or("", |(_, port)| port);
            let cut_short =
                !authority.contains(['@', ']']) && !port.bytes().all(|b| b.is_ascii_digit());
            let at = if cut_short {
                rest.find('@')
            } else {
                authority.rfind('@')
            };
            format!("{scheme}://{}", &rest[at.map_or(0, |at| at + 1)..])
        }
        None => location.to_owned(),
    };
    if let Some(reference) = query.split('&').find(|pair| pair.starts_with("ref=")) {
        text = format!("{text}?{reference}");
    }
    text
}

/// Masks the credentials in an address, for the messages of programs that repeat it.
pub(crate) fn mask_credentials(address: &str) {
    let Ok(url) = Url::parse(
        address
            .split_once("::")
            .filter(|(getter, _)| !getter.contains('/'))
            .map_or(address, |(_, url)| url),
    ) else {
        return;
    };
    // Over HTTP, a user with no password is a token.
    let token = url.scheme().starts_with("http").then(|| url.username());
    let is_secret = |key: &str| {
        ["key", "token", "secret", "password", "sig"]
            .iter()
            .any(|word| key.to_lowercase().contains(word))
    };
    let pairs = url
        .query()
        .into_iter()
        .flat_map(|query| query.split('&'))
        .filter_map(|pair| pair.split_once('='));
    let in_query = pairs
        .filter(|(key, _)| is_secret(key))
        .map(|(_, value)| value);
    for secret in url.password().or(token).into_iter().chain(in_query) {
        davit_exec::mask::register(secret);
        davit_exec::mask::register(&percent_decoded(secret));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shown_addresses_hold_no_credentials() {
        for (address, expected) in [
            (
                "https://u:p@ss@h.test:8/a@b?token=x",
                "https://h.test:8/a@b",
            ),
            (
                "git::https://token@h.test/r@f?sshkey=k&ref=v1",
                "git::https://h.test/r@f?ref=v1",
            ),
            ("https://u:p/ss@h.test/a", "https://h.test/a"),
            (
                "oci://[::1]:5000/c@sha256:00",
                "oci://[::1]:5000/c@sha256:00",
            ),
        ] {
            assert_eq!(without_credentials(address), expected);
        }
    }
}
