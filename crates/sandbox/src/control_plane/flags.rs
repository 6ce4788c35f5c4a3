//! The command lines of the control plane. Paths are relative to the sandbox's folder.

/// etcd has no authentication, so it listens only on sockets in the private folder. It wants them
/// named like a host and a port.
pub(super) const ETCD: &[&str] = &[
    "--data-dir=etcd-data",
    "--listen-client-urls=unix://etcd:0",
    "--advertise-client-urls=unix://etcd:0",
    "--listen-peer-urls=unix://peer:0",
    "--initial-advertise-peer-urls=unix://peer:0",
    "--initial-cluster=default=unix://peer:0",
    "--unsafe-no-fsync",
    // Even a lone member waits out one election.
    "--heartbeat-interval=40",
    "--election-timeout=200",
];

pub(super) const API_SERVER: &[&str] = &[
    "--etcd-servers=unix://etcd:0",
    "--bind-address=127.0.0.1",
    "--advertise-address=127.0.0.1",
    // The sandbox holds the port until the server has it too, so nobody else can take it.
    "--permit-port-sharing",
    // A loopback address is not a valid endpoint.
    "--endpoint-reconciler-type=none",
    "--tls-cert-file=server.crt",
    "--tls-private-key-file=server.key",
    "--client-ca-file=ca.crt",
    "--authorization-mode=RBAC",
    "--service-account-issuer=https://sandbox.invalid",
    "--service-account-key-file=accounts.pub",
    "--service-account-signing-key-file=accounts.key",
    "--service-cluster-ip-range=172.20.0.0/16",
    "--allow-privileged",
    "--egress-selector-config-file=egress.json",
    "--kubelet-preferred-address-types=InternalIP",
    "--profiling=false",
];

/// No container runs, so no webhook could answer.
pub(super) const WEBHOOK_ADMISSION: &str = "MutatingAdmissionWebhook,ValidatingAdmissionWebhook";

/// These wait for work of the controller manager.
pub(super) const MANAGED_ADMISSION: &str = "ServiceAccount,TaintNodesByCondition";

pub(super) const AUDIT: &[&str] = &[
    "--audit-policy-file=audit.json",
    "--audit-log-path=audit.log",
    "--audit-log-maxsize=0",
];

/// For both the controller manager and the scheduler.
pub(super) const COMPONENT: &[&str] = &[
    "--kubeconfig=components.kubeconfig",
    "--leader-elect=false",
    "--secure-port=0",
    "--kube-api-qps=1000",
    "--kube-api-burst=2000",
];

pub(super) const CONTROLLER_MANAGER: &[&str] = &[
    "--controllers=*,-attachdetach,-csrapproving,-csrcleaner,-csrsigning,-persistentvolume-expander,-ttl",
    "--service-account-private-key-file=accounts.key",
    "--root-ca-file=ca.crt",
    "--flex-volume-plugin-dir=flex",
    "--pvclaimbinder-sync-period=2s",
    // Simulated nodes send no heartbeats, which would cost more than all else in a large cluster.
    "--node-monitor-grace-period=87600h",
];
