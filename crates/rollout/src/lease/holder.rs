//! Who holds a Lease, and whether that process can be seen to be dead.

use std::fs;
use std::sync::OnceLock;

/// This process, as it is named in its Leases.
pub(super) struct Holder {
    /// For people: `davit@HOST/PID`.
    pub(super) name: String,
    /// For other davits: `SPACE/PID/START`. SPACE names the boot, the PID namespace and the user.
    pub(super) process: Option<String>,
}

impl Holder {
    pub(super) fn this() -> &'static Self {
        static THIS: OnceLock<Holder> = OnceLock::new();
        THIS.get_or_init(|| {
            let pid = std::process::id();
            let host =
                fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_else(|_| "host".into());
            let process = space()
                .zip(start_time(pid))
                .map(|(space, start)| format!("{space}/{pid}/{start}"));
            Self {
                name: format!("davit@{}/{pid}", host.trim()),
                process,
            }
        })
    }
}

/// Whether the process certainly runs no more. That can be told only on Linux, and only for a
/// process of the same boot, container and user; any other holder is waited out.
pub(super) fn is_dead(process: &str) -> bool {
    let mut parts = process.rsplitn(3, '/');
    let (Some(start), Some(Ok(pid)), Some(theirs)) =
        (parts.next(), parts.next().map(str::parse), parts.next())
    else {
        return false;
    };
    space().is_some_and(|ours| ours == theirs) && start_time(pid).is_none_or(|time| time != start)
}

fn space() -> Option<String> {
    let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?;
    let namespace = fs::read_link("/proc/self/ns/pid").ok()?;
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let user = status
        .lines()
        .find_map(|line| line.strip_prefix("Uid:"))?
        .split_whitespace()
        .next()?;
    Some(format!("{},{},{user}", boot.trim(), namespace.display()))
}

/// When a living process started, which tells it from a later one with the same id.
fn start_time(pid: u32) -> Option<String> {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    let mut fields = stat.rsplit_once(')')?.1.split_whitespace();
    let is_zombie = fields.next()? == "Z";
    fields.nth(18).filter(|_| !is_zombie).map(str::to_owned)
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    #[test]
    fn only_a_missing_process_of_our_own_space_is_dead() {
        let this = Holder::this().process.clone().unwrap();
        assert!(!is_dead(&this));
        assert!(is_dead(&format!("{this}0")));
        assert!(!is_dead(&format!("elsewhere{this}0")));
        assert!(!is_dead("nonsense"));
    }
}
