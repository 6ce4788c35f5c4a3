"""Runs the real Karpenter, with its kwok provider, on the control plane of a sandbox.

    isolate()
    with sandbox(nodes=0) as kubeconfig, Karpenter(program, crds).running(Api(kubeconfig), folder) as process:
        ...

Its pools name the class `CLASS`. The sandbox runs the pods, and this module makes the Nodes Ready.
"""

import contextlib
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from kube_api import NODES, Api, Json, holds, now
from processes import Process, background

CLASS = {"group": "karpenter.kwok.sh", "kind": "KWOKNodeClass", "name": "default"}
# The provider takes these from every type's resources.
RESERVED_MILLICORES, RESERVED_BYTES = 100, 10 << 20


def instance_type(
    name: str,
    architecture: str,
    *,
    millicores: int,
    memory_bytes: int,
    pods: int,
    prices: Mapping[tuple[str, str], float],
    labels: Mapping[str, str] | None = None,
    resources: Mapping[str, str] | None = None,
) -> Json:
    """One entry of the provider's file of instance types, whose nodes leave exactly these amounts for pods.

    `prices` is by zone and capacity type. Pools and pods can select on `labels`.
    """

    def offering(zone: str, capacity_type: str) -> Json:
        place = {"topology.kubernetes.io/zone": zone, "karpenter.sh/capacity-type": capacity_type}
        pairs = {**place, **(labels or {})}.items()
        rules = [{"key": key, "operator": "In", "values": [value]} for key, value in pairs]
        return {"Price": prices[zone, capacity_type], "Available": True, "Requirements": rules}

    return {
        "name": name,
        "architecture": architecture,
        "operatingSystems": ["linux"],
        "offerings": [offering(*key) for key in prices],
        "resources": {
            "cpu": f"{millicores + RESERVED_MILLICORES}m",
            "memory": str(memory_bytes + RESERVED_BYTES),
            "pods": str(pods),
            "ephemeral-storage": "17Gi",
            **(resources or {}),
        },
    }


def healthy_conditions() -> list[Json]:
    times = {"lastHeartbeatTime": now(), "lastTransitionTime": now()}
    unpressed = [
        {"type": f"{what}Pressure", "status": "False", **times} for what in ("Memory", "Disk", "PID")
    ]
    return [*unpressed, {"type": "Ready", "status": "True", "reason": "KubeletReady", **times}]


def stand_in(name: str, replicas: int) -> Json:
    """The Deployment by which davit knows that a controller runs. Its pod is gated, so it needs no node."""
    labels = {"app.kubernetes.io/name": name}
    pod = {"schedulingGates": [{"name": "runs-outside"}], "containers": [{"name": name, "image": name}]}
    template = {"metadata": {"labels": labels}, "spec": pod}
    return {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": name, "namespace": "kube-system"},
        "spec": {"replicas": replicas, "selector": {"matchLabels": labels}, "template": template},
    }


@dataclass(frozen=True)
class Karpenter:
    program: Path
    # The folder with Karpenter's CRDs and that of KWOKNodeClass.
    crds: Path
    # A JSON list of `instance_type` entries. Without one, the provider has made-up types.
    instance_types: Path | None = None
    flags: Sequence[str] = ()

    def define(self, api: Api) -> None:
        """Installs Karpenter's own CRDs, over davit's if those are there, and the class."""
        api.define("-f", str(self.crds))
        version = f"{CLASS['group']}/v1alpha1"
        api.apply({"apiVersion": version, "kind": CLASS["kind"], "metadata": {"name": CLASS["name"]}})

    @contextlib.contextmanager
    def running(self, api: Api, folder: Path, server: str | None = None) -> Iterator[Process]:
        """Runs it, with its log in `folder`. Meanwhile davit's controller sees it, and stands down.

        `server` is the URL of a proxy to use in place of the API server.
        """

        def make_ready(event: str, node: Json) -> None:
            is_fake = node["metadata"].get("annotations", {}).get("kwok.x-k8s.io/node") == "fake"
            if is_fake and event != "DELETED" and not holds(node, "Ready"):
                # The provider gives the claim's requests as the capacity, which pools' limits would count.
                status = {"conditions": healthy_conditions(), "capacity": node["status"]["allocatable"]}
                api.call("PATCH", f"{NODES}/{node['metadata']['name']}/status", {"status": status})

        kubeconfig = Path(api.kubeconfig)
        if server:
            config = json.loads(kubeconfig.read_text())
            config["clusters"][0]["cluster"], config["users"][0]["user"] = {"server": server}, {}
            kubeconfig = folder / "karpenter.kubeconfig"
            kubeconfig.write_text(json.dumps(config))
        argv = [
            str(self.program),
            "--disable-leader-election=true",
            "--metrics-port=0",
            "--health-probe-port=0",
        ]
        if self.instance_types:
            argv.append(f"--instance-types-file-path={self.instance_types}")
        env = {"KUBECONFIG": str(kubeconfig), "HOME": str(folder)}

        self.define(api)
        api.apply(stand_in("karpenter", 1))
        with api.watching(NODES, make_ready):
            with background([*argv, *self.flags], env, folder / "karpenter.log") as process:
                yield process
        api.apply(stand_in("karpenter", 0))
