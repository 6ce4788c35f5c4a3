//! Go's rules for certificates and proxies, so that davit reaches every cluster and every chart
//! repository that helm reaches. It makes no request itself.

pub mod proxy;
pub mod tls;
