"""Has the real Cluster API keep a MachinePool, with davit as its infrastructure provider.

The cluster manages itself. Cluster API's webhooks are not called, and davit's cloud is moto.
"""

import base64
import contextlib
import json
import re
import statistics
import time
import urllib.request
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from karpenter import healthy_conditions, stand_in
from kube_api import CLAIMS, NODES, Api, Json, holds
from processes import Process, background
from trial import (
    CLASS,
    INSTANCE_TYPE,
    Trial,
    arguments,
    check,
    kubelets,
    one_of,
    provider_id,
    resource,
    trial,
)

CORE, INFRASTRUCTURE, CONTROL_PLANE = (
    f"{part}cluster.x-k8s.io" for part in ("", "infrastructure.", "controlplane.")
)
POOLS, MACHINES = (f"/apis/{CORE}/v1beta2/namespaces/default/{name}" for name in ("machinepools", "machines"))
OWN_POOLS, OWN_MACHINES = (
    f"/apis/{INFRASTRUCTURE}/v1beta2/namespaces/default/{name}"
    for name in ("davitmachinepools", "davitmachines")
)
CLUSTER, POOL = "home", "workers"
PEER_METRICS, OWN_METRICS = "127.0.0.1:8443", "127.0.0.1:8080"
SAMPLES = 11


def secret(name: str, value: str) -> Json:
    metadata = {"name": name, "labels": {f"{CORE}/cluster-name": CLUSTER}}
    return {"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {"value": value}}


def create_cluster(api: Api) -> None:
    """A Cluster whose control plane somebody else keeps, as with EKS."""
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    spec = {
        "group": CONTROL_PLANE,
        "scope": "Namespaced",
        "names": {"kind": "ExternalControlPlane", "plural": "externalcontrolplanes"},
        "versions": [{"name": "v1beta2", "served": True, "storage": True, "schema": schema}],
    }
    name = f"externalcontrolplanes.{CONTROL_PLANE}"
    definition = resource("apiextensions.k8s.io/v1", "CustomResourceDefinition", name, spec)
    definition["metadata"]["labels"] = {f"{CORE}/v1beta2": "v1beta2"}
    api.define("-f", "-", stdin=json.dumps(definition))
    plane = resource(f"{CONTROL_PLANE}/v1beta2", "ExternalControlPlane", CLUSTER, {})
    plane["status"] = {
        "initialization": {"controlPlaneInitialized": True},
        "externalManagedControlPlane": True,
    }
    reference = {"apiGroup": CONTROL_PLANE, "kind": plane["kind"], "name": CLUSTER}
    cluster = resource(f"{CORE}/v1beta2", "Cluster", CLUSTER, {"controlPlaneRef": reference})
    api.apply(plane, cluster, secret(f"{CLUSTER}-kubeconfig", Path(api.kubeconfig).read_text()))


def create_pool(place: Trial) -> None:
    machine = {
        "clusterName": CLUSTER,
        "bootstrap": {"dataSecretName": "boot"},
        "infrastructureRef": {"apiGroup": INFRASTRUCTURE, "kind": "DavitMachinePool", "name": POOL},
        # Cluster API's webhook would set this.
        "deletion": {"nodeDeletionTimeoutSeconds": 10},
    }
    own = {
        "nodeClassRef": CLASS,
        "requirements": [one_of("node.kubernetes.io/instance-type", INSTANCE_TYPE)],
        "strategy": {"maxSurge": 2},
    }
    pool = {"clusterName": CLUSTER, "replicas": 0, "template": {"spec": machine}}
    place.api.apply(
        place.node_class("Custom"),
        secret("boot", "#!/bin/sh"),
        resource(f"{INFRASTRUCTURE}/v1beta2", "DavitMachinePool", POOL, own),
        resource(f"{CORE}/v1beta2", "MachinePool", POOL, pool),
    )


@contextlib.contextmanager
def cluster_api(place: Trial, program: Path) -> Iterator[Process]:
    # Its webhook server starts only with a certificate, and any will do.
    user = json.loads(Path(place.api.kubeconfig).read_text())["users"][0]["user"]
    for name, part in [("tls.crt", "certificate"), ("tls.key", "key")]:
        (place.folder / name).write_bytes(base64.b64decode(user[f"client-{part}-data"]))
    flags = [
        f"--webhook-cert-dir={place.folder}",
        f"--diagnostics-address={PEER_METRICS}",
        "--insecure-diagnostics",
    ]
    place.api.apply(stand_in("capi-controller-manager", 1))
    env = {"KUBECONFIG": place.api.kubeconfig}
    with background([str(program), *flags, "--v=0"], env, place.folder / "cluster-api.log") as process:
        yield process


def disagreements(place: Trial, replicas: int) -> list[str]:
    """Where the objects of Cluster API and of davit, the Nodes and the instances differ."""
    api = place.api
    pool, own = api.call("GET", f"{POOLS}/{POOL}"), api.call("GET", f"{OWN_POOLS}/{POOL}")
    status, machines, nodes = pool.get("status", {}), api.items(MACHINES), api.items(NODES)
    claimed = sorted(map(provider_id, api.items(CLAIMS)))
    identities = sorted((node["metadata"]["name"], node["metadata"]["uid"]) for node in nodes)
    by_name = {node["metadata"]["name"]: node["spec"]["providerID"] for node in nodes}
    referred = [by_name.get(one.get("status", {}).get("nodeRef", {}).get("name"), "") for one in machines]
    counts = [status.get(name, 0) for name in ("replicas", "readyReplicas", "availableReplicas")]
    compared: dict[str, tuple[object, object]] = {
        "NodeClaims": (len(claimed), replicas),
        "the pool's phase": (status.get("phase"), "Running"),
        "its counts": (counts, [replicas] * 3),
        "its provider ids": (sorted(pool["spec"].get("providerIDList", [])), claimed),
        "its node references": (
            sorted((ref["name"], ref["uid"]) for ref in status.get("nodeRefs", [])),
            identities,
        ),
        "davit's provider ids": (sorted(own["spec"].get("providerIDList", [])), claimed),
        "Nodes": (sorted(by_name.values()), claimed),
        "DavitMachines": (sorted(one["spec"]["providerID"] for one in api.items(OWN_MACHINES)), claimed),
        "the Machines' Nodes": (sorted(referred), claimed),
        "Ready Machines": (sum(holds(one, "Ready") for one in machines), replicas),
    }
    found = [f"{what}: {is_now} and not {due}" for what, (is_now, due) in compared.items() if is_now != due]
    if not found and (running := sorted(place.account.running())) != claimed:
        found.append(f"instances: {running} and not {claimed}")
    return found


def agree(place: Trial, davit: Process, replicas: int, what: str) -> None:
    def is_counted() -> bool:
        status = place.api.call("GET", f"{POOLS}/{POOL}").get("status", {})
        return bool(status.get("readyReplicas", 0) == replicas)

    with contextlib.suppress(TimeoutError):
        davit.until(what, lambda: is_counted() and not disagreements(place, replicas), pause=2)
    found = disagreements(place, replicas)
    check(not found, f"{what}: references, counts, Machines, Nodes and instances agree", "\n".join(found))


def scale(place: Trial, davit: Process, replicas: int) -> None:
    place.api.kubectl("scale", "machinepool", POOL, f"--replicas={replicas}")
    agree(place, davit, replicas, f"at {replicas}")


def live_through(place: Trial, davit: Process) -> None:
    api = place.api

    def instances() -> set[str]:
        return set(map(provider_id, api.items(CLAIMS)))

    for replicas in (1, 20, 5):
        scale(place, davit, replicas)

    old = instances()
    api.call("PATCH", f"{POOLS}/{POOL}", {"spec": {"template": {"spec": {"version": "v1.34.3"}}}})
    davit.until("the roll", lambda: not old & instances())
    agree(place, davit, 5, "after a roll")

    machine = api.items(MACHINES)[0]
    api.call("DELETE", f"{MACHINES}/{machine['metadata']['name']}")
    davit.until("its instance to end", lambda: machine["spec"]["providerID"] not in instances())
    agree(place, davit, 5, "after a Machine was deleted")

    api.call("DELETE", f"{POOLS}/{POOL}")

    def left() -> list[str]:
        kinds = (POOLS, OWN_POOLS, MACHINES, OWN_MACHINES, CLAIMS, NODES)
        return [f"{path}/{item['metadata']['name']}" for path in kinds for item in api.items(path)]

    with contextlib.suppress(TimeoutError):
        davit.until("the deletion", lambda: not left(), pause=2)
    check(
        not left() and not place.account.running(), "deleting the pool leaves no object or instance", left()
    )


def other_node(number: int) -> Json:
    """A Node of no pool, with about as much on it as one of EKS has."""
    labels = {f"example.com/some-key-{at}": f"value-{at}" for at in range(30)}
    names = [
        [f"registry.example/app-{at}@sha256:{at:064}", f"registry.example/app-{at}:1.2.3"] for at in range(20)
    ]
    amounts = {"cpu": "2", "memory": "7Gi", "pods": "29", "ephemeral-storage": "18Gi"}
    images = [{"names": pair, "sizeBytes": 50_000_000} for pair in names]
    status = {
        "capacity": amounts,
        "allocatable": amounts,
        "conditions": healthy_conditions(),
        "images": images,
    }
    metadata = {"name": f"other-{number}", "labels": labels}
    return {"metadata": metadata, "spec": {"providerID": f"other:///{number}"}, "status": status}


@dataclass(frozen=True)
class Passes:
    """A controller, and the histogram in which it times its own passes over a pool."""

    process: Process
    address: str
    metric: str
    labels: str = ""

    def so_far(self) -> tuple[float, float]:
        """How many there have been, and their seconds in all."""
        with urllib.request.urlopen(f"http://{self.address}/metrics") as response:
            page = response.read().decode()
        count, seconds = (
            re.findall(f"(?m)^{self.metric}_{part}{self.labels} (.*)", page) for part in ("count", "sum")
        )
        return float(count[0]), float(seconds[0])

    def await_rest(self) -> None:
        def is_resting() -> bool:
            before = self.so_far()
            time.sleep(5)
            return self.so_far() == before

        self.process.until("its passes to end", is_resting)


def time_passes(place: Trial, peer: Process, davit: Process, pool: int, clusters: list[int]) -> None:
    theirs = Passes(
        peer, PEER_METRICS, "controller_runtime_reconcile_time_seconds", '{controller="machinepool"}'
    )
    ours = Passes(davit, OWN_METRICS, "davit_pool_pass_duration_seconds")
    # Cluster API gives up a pass after a minute, which a busy machine needs for many new Machines.
    for replicas in [*range(20, pool, 20), pool]:
        scale(place, davit, replicas)
    print("| Nodes | Controller | Its pass | Its CPU time for each change |\n| --- | --- | --- | --- |")
    sides, size = {"Cluster API": theirs, "davit": ours}, pool
    for nodes in clusters:
        place.api.create_all(NODES, map(other_node, range(size, nodes)))
        size = nodes
        theirs.await_rest()
        ours.await_rest()
        passes: dict[str, list[float]] = {name: [] for name in sides}
        cpu: dict[str, list[float]] = {name: [] for name in sides}
        for sample in range(SAMPLES):
            before = {name: side.so_far() for name, side in sides.items()}
            began = {name: side.process.cpu_seconds() for name, side in sides.items()}
            touched = {"metadata": {"annotations": {"touched": f"{size}-{sample}"}}}
            place.api.call("PATCH", f"{POOLS}/{POOL}", touched)
            # Cluster API passes over an object once a second at most.
            time.sleep(2)
            used = {name: side.process.cpu_seconds() - began[name] for name, side in sides.items()}
            for name, (count, seconds) in before.items():
                count_now, seconds_now = sides[name].so_far()
                if count_now > count:
                    passes[name].append((seconds_now - seconds) / (count_now - count))
                    cpu[name].append(used[name])
        for name in sides:
            medians = (f"{statistics.median(times[name]) * 1000:.2f} ms" for times in (passes, cpu))
            print(f"| {size:,} | {name} | {' | '.join(medians)} |", flush=True)


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--time", action="store_true", help="time both controllers' passes instead")
    parser.add_argument("--pool", type=int, default=100, help="the timed pool's size")
    parser.add_argument("--nodes", type=int, nargs="+", default=[1000, 5000], help="the clusters' sizes")
    args = parser.parse_args()
    with trial(args.logs) as place:
        place.api.define("-f", str(args.crds))
        place.define("--beside-cluster-api")
        place.grant("machinePools.mode=provider", f"machinePools.cluster=default/{CLUSTER}")
        create_cluster(place.api)
        flags = [f"--machine-pools=provider=default/{CLUSTER}", f"--metrics-address={OWN_METRICS}"]
        with kubelets(place.api), cluster_api(place, args.program) as peer, place.controller(*flags) as davit:
            create_pool(place)
            agree(place, davit, 0, "at 0")
            if args.time:
                time_passes(place, peer, davit, args.pool, sorted(args.nodes))
            else:
                live_through(place, davit)


if __name__ == "__main__":
    main()
