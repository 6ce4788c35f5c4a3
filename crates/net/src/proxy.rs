//! Which proxy a request goes through, by the rules of Go's `net/http`.

use std::net::IpAddr;

use ipnet::IpNet;
use url::{Host, Url};

/// A proxy's address that cannot be used. It is not quoted, since it may hold a password.
#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error("{0} is not the URL of an HTTP, HTTPS or SOCKS5 proxy")]
pub struct InvalidProxy(&'static str);

/// `HTTP_PROXY`, `HTTPS_PROXY` and `NO_PROXY`.
#[derive(Clone, Default)]
pub struct Proxies {
    http: Option<String>,
    https: Option<String>,
    exceptions: String,
}

impl Proxies {
    /// Reads the variables, in upper case and else in lower case.
    pub fn from_variables<'a>(variable: impl Fn(&str) -> Option<&'a str>) -> Self {
        let set = |name: &str| variable(name).filter(|value| !value.is_empty());
        let either = |name: &str| set(name).or(set(&name.to_lowercase())).map(str::to_owned);
        Self {
            http: either("HTTP_PROXY"),
            https: either("HTTPS_PROXY"),
            exceptions: either("NO_PROXY").unwrap_or_default().to_lowercase(),
        }
    }

    /// The proxy for `target`, if any. Loopback addresses are never proxied.
    pub fn for_url(&self, target: &Url) -> Result<Option<Url>, InvalidProxy> {
        let (name, proxy) = match target.scheme() {
            "https" => ("HTTPS_PROXY", &self.https),
            _ => ("HTTP_PROXY", &self.http),
        };
        let mut exceptions = self.exceptions.split(',').map(str::trim);
        let is_direct = is_loopback(target) || exceptions.any(|entry| covers(entry, target));
        let proxy = proxy.as_deref().filter(|_| !is_direct);
        proxy.map(|text| parse(name, text)).transpose()
    }
}

/// Reads a proxy's address. `host:port` means HTTP. Errors call it `name`.
pub fn parse(name: &'static str, text: &str) -> Result<Url, InvalidProxy> {
    let scheme = if text.contains("://") { "" } else { "http://" };
    let url = Url::parse(&format!("{scheme}{text}")).ok();
    url.filter(|url| matches!(url.scheme(), "http" | "https" | "socks5" | "socks5h"))
        .filter(Url::has_host)
        .ok_or(InvalidProxy(name))
}

/// Whether the host is `localhost` or a loopback address.
pub fn is_loopback(url: &Url) -> bool {
    url.host_str() == Some("localhost") || address(url).is_some_and(|ip| ip.is_loopback())
}

fn address(url: &Url) -> Option<IpAddr> {
    match url.host()? {
        Host::Ipv4(ip) => Some(ip.into()),
        Host::Ipv6(ip) => Some(ip.into()),
        Host::Domain(_) => None,
    }
}

/// Whether one entry of `NO_PROXY` stands for `target`. `corp.test` covers that name and those
/// under it; `.corp.test` and `*.corp.test` cover only those under it.
fn covers(entry: &str, target: &Url) -> bool {
    if entry == "*" {
        return true;
    }
    if let Ok(network) = entry.parse::<IpNet>() {
        return address(target).is_some_and(|ip| network.contains(&ip));
    }
    let host = match entry.rsplit_once(':') {
        Some((host, port)) if entry.parse::<IpAddr>().is_err() => {
            if !port.is_empty() && port.parse().ok() != target.port_or_known_default() {
                return false;
            }
            host.trim_matches(['[', ']'])
        }
        _ => entry,
    };
    if let Ok(ip) = host.parse::<IpAddr>() {
        return address(target) == Some(ip);
    }
    let Some(name) = target.domain().filter(|_| !host.is_empty()) else {
        return false;
    };
    match host.strip_prefix("*.").or(host.strip_prefix('.')) {
        Some(parent) => name.ends_with(&format!(".{parent}")),
        None => name == host || name.ends_with(&format!(".{host}")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(proxy: &str, exceptions: &str, target: &str) -> Result<Option<Url>, InvalidProxy> {
        let variable = |name: &str| match name {
            "https_proxy" => Some(proxy),
            "NO_PROXY" => Some(exceptions),
            _ => None,
        };
        Proxies::from_variables(variable).for_url(&target.parse().unwrap())
    }

    #[test]
    fn exceptions_are_read_as_go_reads_them() {
        for (exceptions, target, is_proxied) in [
            ("", "https://api.corp.test", true),
            ("", "http://api.corp.test", false),
            ("", "https://127.0.0.2:6443", false),
            ("", "https://[::1]:6443", false),
            ("", "https://localhost:6443", false),
            ("*", "https://api.corp.test", false),
            ("corp.test", "https://api.corp.test", false),
            ("corp.test", "https://corp.test", false),
            ("corp.test", "https://mycorp.test", true),
            (".corp.test", "https://corp.test", true),
            ("*.corp.test", "https://api.corp.test", false),
            ("other.test, API.corp.test,", "https://api.corp.test", false),
            (",", "https://api.corp.test", true),
            ("corp.test:443", "https://api.corp.test", false),
            ("corp.test:443", "https://api.corp.test:6443", true),
            ("192.0.2.0/24", "https://192.0.2.7:6443", false),
            ("192.0.2.7:6443", "https://192.0.2.7:6443", false),
            ("192.0.2.8", "https://192.0.2.7:6443", true),
            ("2001:db8::1", "https://[2001:db8::1]:6443", false),
            ("[2001:db8::1]:6443", "https://[2001:db8::1]:6443", false),
        ] {
            let proxy = chosen("proxy.test:3128", exceptions, target).unwrap();
            let expected = is_proxied.then_some("http://proxy.test:3128/");
            assert_eq!(
                proxy.as_ref().map(Url::as_str),
                expected,
                "{exceptions} {target}"
            );
        }
    }

    #[test]
    fn a_bad_proxy_is_an_error_only_where_it_would_be_used() {
        let error = chosen("ftp://me:hunter2@proxy.test", "", "https://corp.test").unwrap_err();
        assert_eq!(
            error.to_string(),
            "HTTPS_PROXY is not the URL of an HTTP, HTTPS or SOCKS5 proxy"
        );
        assert!(chosen("ftp://proxy.test", "*", "https://corp.test").is_ok());
    }
}
