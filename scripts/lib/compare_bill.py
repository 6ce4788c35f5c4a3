"""Runs the same load under davit and under the real Karpenter, side by side, and compares the bills.

Each side has a control plane of its own, and default settings. Karpenter's kwok provider is given the
prices of the sandbox, and the amounts that its nodes really leave for pods. davit comes from PATH.
"""

import argparse
import contextlib
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from pathlib import Path

import karpenter
from bill_floor import Offer, floor
from bill_mixes import DOWN, END, MIXES, Load, draw
from kube_api import NODES, PODS, Api, Json, holds
from processes import Process, background, isolate

SIZES = ["large", "xlarge", "2xlarge", "4xlarge", "8xlarge"]
TYPES = [f"{family}.{size}" for family in ("c6a", "m6a", "r6a") for size in SIZES]
ZONES = ["us-east-1a", "us-east-1b", "us-east-1c"]
TYPE_LABEL = "node.kubernetes.io/instance-type"
EC2_CLASS = {"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "default"}
BOOT_TIME = "30s"
# A machine that is busier than this holds back the pods, and both bills then measure the machine.
MOST_BUSY = 0.85
AGENT_MILLICORES, AGENT_MEBIBYTES = 200, 300
SIDES = ["karpenter", "davit"]


@dataclass(frozen=True)
class Result:
    dollars: float
    final_hourly_cost: float
    evictions: int
    # From the first Deployment until all pods run. None if that had not happened by the first change.
    seconds_to_run: float | None
    pods_left_waiting: int
    cpu_seconds: float
    peak_mib: int
    # The share of the machine's CPU time that was in use, until a minute after the fall.
    busy: float


def ec2_class() -> Json:
    tagged = [{"tags": {"use": "nodes"}}]
    spec = {"role": "node", "amiSelectorTerms": [{"alias": "al2023@latest"}]}
    return {
        "apiVersion": f"{EC2_CLASS['group']}/v1",
        "kind": EC2_CLASS["kind"],
        "metadata": {"name": EC2_CLASS["name"]},
        "spec": {**spec, "subnetSelectorTerms": tagged, "securityGroupSelectorTerms": tagged},
    }


def node_pool(name: str, node_class: dict[str, str], types: list[str], **spec: int) -> Json:
    allowed = {TYPE_LABEL: types, "karpenter.sh/capacity-type": ["on-demand"]}
    requirements = [{"key": key, "operator": "In", "values": values} for key, values in allowed.items()]
    template = {"spec": {"nodeClassRef": node_class, "requirements": requirements}}
    return {
        "apiVersion": "karpenter.sh/v1",
        "kind": "NodePool",
        "metadata": {"name": name},
        "spec": {"template": template, **spec},
    }


def daemon_set() -> Json:
    """It stands for the agents that every real node has."""
    labels = {"agent": "true"}
    requests = {"cpu": f"{AGENT_MILLICORES}m", "memory": f"{AGENT_MEBIBYTES}Mi"}
    container = {"name": "agent", "image": "agent:1", "resources": {"requests": requests}}
    pod = {"hostNetwork": True, "tolerations": [{"operator": "Exists"}], "containers": [container]}
    return {
        "apiVersion": "apps/v1",
        "kind": "DaemonSet",
        "metadata": {"name": "agent", "namespace": "kube-system"},
        "spec": {
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": pod},
        },
    }


@contextlib.contextmanager
def sandbox(folder: Path) -> Iterator[tuple[Api, Process]]:
    folder.mkdir()
    argv = ["davit", "sandbox", f"--boot-time={BOOT_TIME}"]
    with background(argv, {"PATH": os.environ["PATH"], "HOME": str(folder)}, folder / "davit.log") as process:
        found = process.until("the sandbox", lambda: re.search(r"export KUBECONFIG='(.+)'", process.log()))
        api = Api(found[1])
        api.apply(daemon_set())
        yield api, process


def amount(quantity: str) -> float:
    digits, unit = re.findall(r"([\d.]+)(\w*)", quantity)[0]
    units: dict[str, float] = {"": 1, "m": 1e-3, "Ki": 1 << 10, "Mi": 1 << 20, "Gi": 1 << 30}
    return float(digits) * units[unit]


def measure_types(folder: Path) -> list[Json]:
    """Launches one node of each type in a sandbox, and describes them for the kwok provider."""
    with sandbox(folder) as (api, process):
        pools = [node_pool(name.replace(".", "-"), EC2_CLASS, [name], replicas=1) for name in TYPES]
        api.apply(ec2_class(), *pools)
        process.until(
            "the nodes", lambda: sum(holds(node, "Ready") for node in api.items(NODES)) == len(TYPES)
        )
        env = {**os.environ, "KUBECONFIG": api.kubeconfig}
        listed = subprocess.run(
            ["davit", "nodes", "--output=json"], env=env, check=True, stdout=subprocess.PIPE
        )
        prices = {node["instanceType"]: node["hourlyCost"] for node in json.loads(listed.stdout)["nodes"]}
        rooms = {
            node["metadata"]["labels"][TYPE_LABEL]: node["status"]["allocatable"] for node in api.items(NODES)
        }
    return [
        karpenter.instance_type(
            name,
            "amd64",
            millicores=round(1000 * amount(room["cpu"])),
            memory_bytes=round(amount(room["memory"])),
            pods=int(room["pods"]),
            prices={(zone, "on-demand"): prices[name] for zone in ZONES},
        )
        for name, room in rooms.items()
    ]


def offer(entry: Json) -> Offer:
    """Reads one of the provider's instance types."""
    millicores = 1000 * amount(entry["resources"]["cpu"]) - karpenter.RESERVED_MILLICORES
    mebibytes = (amount(entry["resources"]["memory"]) - karpenter.RESERVED_BYTES) / (1 << 20)
    return Offer(millicores - AGENT_MILLICORES, mebibytes - AGENT_MEBIBYTES, entry["offerings"][0]["Price"])


class Meter:
    """Follows Nodes and pods by a watch. A Node is billed from its creation to its deletion."""

    def __init__(self, prices: dict[str, float]) -> None:
        self.prices = prices
        # The price of each Node, and when it came.
        self.nodes: dict[str, tuple[float, float]] = {}
        self.billed = 0.0
        self.running: set[str] = set()
        self.evicted: set[str] = set()

    def on_node(self, event: str, node: Json) -> None:
        name = node["metadata"]["name"]
        if event == "ADDED":
            self.nodes[name] = (self.prices[node["metadata"]["labels"][TYPE_LABEL]], time.monotonic())
        elif event == "DELETED":
            price, since = self.nodes.pop(name)
            self.billed += price * (time.monotonic() - since) / 3600

    def on_pod(self, event: str, pod: Json) -> None:
        metadata = pod["metadata"]
        if metadata["namespace"] != "default":
            return
        if event != "DELETED" and "deletionTimestamp" not in metadata and holds(pod, "Ready"):
            self.running.add(metadata["uid"])
        else:
            self.running.discard(metadata["uid"])
        if holds(pod, "DisruptionTarget"):
            self.evicted.add(metadata["uid"])

    def hourly_cost(self) -> float:
        return sum(price for price, _ in list(self.nodes.values()))

    def dollars(self) -> float:
        now = time.monotonic()
        return self.billed + sum(price * (now - since) / 3600 for price, since in list(self.nodes.values()))


def cpu_ticks() -> tuple[int, int]:
    """All the machine's CPU time so far, and the idle part of it."""
    ticks = list(map(int, Path("/proc/stat").read_text().split()[1:9]))
    return sum(ticks), ticks[3] + ticks[4]


def play(load: Load, api: Api, controller: Process, meter: Meter, timeline: Path) -> Result:
    replicas = {name: workload.replicas for name, workload in load.workloads.items()}
    changes, seconds_to_run = list(load.changes), None
    with api.watching(NODES, meter.on_node), api.watching(PODS, meter.on_pod), timeline.open("w") as rows:
        start, cpu_before = time.monotonic(), controller.cpu_seconds()
        first_ticks = last_ticks = cpu_ticks()
        for name, workload in load.workloads.items():
            api.call("POST", "/apis/apps/v1/namespaces/default/deployments", workload.deployment(name))
        while (second := time.monotonic() - start) < END:
            waiting = sum(replicas.values()) - len(meter.running)
            if seconds_to_run is None and waiting == 0 and len(changes) == len(load.changes):
                seconds_to_run = second
            if changes and second >= changes[0][0]:
                for name, count in changes.pop(0)[1].items():
                    path = f"/apis/apps/v1/namespaces/default/deployments/{name}/scale"
                    api.call("PATCH", path, {"spec": {"replicas": count}})
                    replicas[name] = count
            if second < DOWN + 60:
                last_ticks = cpu_ticks()
            figures = [
                round(second),
                len(meter.nodes),
                f"{meter.hourly_cost():.3f}",
                waiting,
                len(meter.evicted),
            ]
            print(*figures, sep=",", file=rows, flush=True)
            time.sleep(1)
        status = Path(f"/proc/{controller.child.pid}/status").read_text()
        return Result(
            dollars=meter.dollars(),
            final_hourly_cost=meter.hourly_cost(),
            evictions=len(meter.evicted),
            seconds_to_run=seconds_to_run,
            pods_left_waiting=sum(replicas.values()) - len(meter.running),
            cpu_seconds=controller.cpu_seconds() - cpu_before,
            peak_mib=int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) >> 10,
            busy=1 - (last_ticks[1] - first_ticks[1]) / (last_ticks[0] - first_ticks[0]),
        )


def run_side(
    side: str, load: Load, peer: karpenter.Karpenter, prices: dict[str, float], folder: Path
) -> Result:
    with contextlib.ExitStack() as stack:
        api, controller = stack.enter_context(sandbox(folder))
        if side == "karpenter":
            controller = stack.enter_context(peer.running(api, folder))
            path = f"/apis/{karpenter.CLASS['group']}/v1alpha1/kwoknodeclasses/{karpenter.CLASS['name']}"
            api.call("PATCH", path, {"spec": {"nodeRegistrationDelay": BOOT_TIME}})
            api.apply(node_pool("default", karpenter.CLASS, TYPES))
        else:
            api.apply(ec2_class(), node_pool("default", EC2_CLASS, TYPES))
        api.kubectl("wait", "--for=condition=Ready", "nodepool/default", "--timeout=5m")
        result = play(load, api, controller, Meter(prices), folder / "timeline.csv")
    (folder / "result.json").write_text(json.dumps(asdict(result)))
    return result


def report(results: dict[str, list[Result]], floors: dict[str, float]) -> bool:
    """Prints the table, with Karpenter's figure first in each cell. Returns whether the targets hold."""
    print("| Mix | Floor | Bill | Final $/h | Evictions | All run, s | CPU, s | Peak MiB | davit's bill |")
    print("| --- " * 9 + "|")
    changes = []
    for mix, (theirs, ours) in results.items():
        changes.append(ours.dollars / theirs.dollars - 1)
        cells = [
            [
                f"${side.dollars:.3f}",
                f"{side.final_hourly_cost:.2f}",
                str(side.evictions),
                "never" if side.seconds_to_run is None else f"{side.seconds_to_run:.0f}",
                f"{side.cpu_seconds:.0f}",
                str(side.peak_mib),
            ]
            for side in (theirs, ours)
        ]
        pairs = map(" / ".join, zip(*cells, strict=True))
        print("|", " | ".join([mix, f"${floors[mix]:.3f}", *pairs, f"{changes[-1]:+.0%}"]), "|")
    for mix, sides in results.items():
        for name, side in zip(SIDES, sides, strict=True):
            if side.pods_left_waiting:
                print(f"{mix}: {side.pods_left_waiting} pods did not run at the end under {name}")
    overloaded = [mix for mix, sides in results.items() if max(side.busy for side in sides) > MOST_BUSY]
    if overloaded:
        print(f"These figures do not count, since the machine was too busy: {', '.join(overloaded)}")
    evictions = [sum(sides[at].evictions for sides in results.values()) for at in (0, 1)]
    median = statistics.median(changes)
    print(f"median {median:+.1%}, worst {max(changes):+.1%}; evictions {evictions[0]} / {evictions[1]}")
    return not overloaded and median <= -0.10 and max(changes) <= 0.02 and evictions[1] <= evictions[0]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("karpenter", type=Path, help="Karpenter, built with its kwok provider")
    parser.add_argument("crds", type=Path, help="the folder with its CRDs, that of KWOKNodeClass included")
    parser.add_argument("mixes", nargs="*", metavar="MIX", help=f"of {', '.join(MIXES)}; all by default")
    parser.add_argument("--together", type=int, default=1, help="how many mixes run at once")
    parser.add_argument(
        "--delay",
        type=int,
        default=0,
        metavar="SECONDS",
        help="starts davit's side so much later, where the machine cannot carry both",
    )
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument(
        "--keep", type=Path, help="a folder for logs and timelines; a side that it has is not run again"
    )
    args = parser.parse_args()
    if unknown := set(args.mixes) - set(MIXES):
        parser.error(f"there is no mix {', '.join(unknown)}")
    isolate()
    mixes = args.mixes or list(MIXES)
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(2 * args.together) as threads:
        root = (args.keep or Path(scratch)).resolve()
        root.mkdir(exist_ok=True)
        types = measure_types(Path(scratch) / "types")
        (root / "types.json").write_text(json.dumps(types))
        prices = {entry["name"]: offer(entry).hourly_cost for entry in types}
        floors = {mix: floor(draw(mix, args.seed), list(map(offer, types))) for mix in mixes}
        peer = karpenter.Karpenter(args.karpenter.resolve(), args.crds, root / "types.json")

        def result(mix: str, side: str) -> Result:
            folder = root / f"{mix}-{args.seed}-{side}"
            if (folder / "result.json").exists():
                return Result(**json.loads((folder / "result.json").read_text()))
            time.sleep(args.delay if side == "davit" else 0)
            return run_side(side, draw(mix, args.seed), peer, prices, folder)

        started = {mix: [threads.submit(result, mix, side) for side in SIDES] for mix in mixes}
        results = {mix: [side.result() for side in sides] for mix, sides in started.items()}
        return int(not report(results, floors))


if __name__ == "__main__":
    sys.exit(main())
