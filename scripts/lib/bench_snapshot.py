"""CPU time and peak memory on large snapshots: bench_snapshot.py DAVIT [NODES...]

The snapshot is a cluster of node groups, with 30 pods a node, indented as kubectl writes it.
"""

import json
import os
import random
import subprocess
import sys
import tempfile
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

Object = dict[str, Any]
PODS_PER_NODE = 30
ZONES = ["us-east-1a", "us-east-1b", "us-east-1c"]
DAEMONS = ["aws-node", "kube-proxy", "logs"]
# The most CPU seconds and MiB for each command, and the most time for ten times the nodes.
TARGETS = {"plan": (60, 1024), "savings": (60, 1536)}
MAX_GROWTH = 15


def node(index: int) -> Object:
    labels = {
        "eks.amazonaws.com/nodegroup": f"group-{index % 4}",
        "kubernetes.io/arch": "amd64",
        "kubernetes.io/hostname": f"node-{index}",
        "kubernetes.io/os": "linux",
        "node.kubernetes.io/instance-type": "m5.4xlarge",
        "topology.kubernetes.io/zone": ZONES[index % 3],
    }
    images = [{"names": [f"registry.example/app-{n}@sha256:{n:064x}"]} for n in range(50)]
    status = {
        "allocatable": {"cpu": "15890m", "memory": "58Gi", "pods": "234"},
        "conditions": [{"type": "Ready", "status": "True"}],
        "images": images,
    }
    metadata = {"name": f"node-{index}", "labels": labels}
    return {"apiVersion": "v1", "kind": "Node", "metadata": metadata, "status": status}


def pod_spec(name: str, cpu: int, memory: int) -> Object:
    container = {
        "name": name,
        "image": f"registry.example/{name}:1",
        "env": [{"name": f"SETTING_{n}", "value": f"value-{n}"} for n in range(20)],
        "resources": {"requests": {"cpu": f"{cpu}m", "memory": f"{memory}Mi"}},
    }
    return {"containers": [container]}


def pod(name: str, kind: str, spec: Object, number: int, node_index: int) -> Object:
    owner = {"apiVersion": "apps/v1", "kind": kind, "name": f"{name}-abc", "uid": name}
    metadata = {
        "name": f"{name}-abc-{number}",
        "namespace": "default",
        "labels": {"app": name, "pod-template-hash": "abc"},
        "ownerReferences": [{**owner, "controller": True}],
    }
    conditions = [
        {"type": step, "status": "True", "lastTransitionTime": "2026-01-01T00:00:00Z"}
        for step in ["Initialized", "Ready", "ContainersReady", "PodScheduled"]
    ]
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": metadata,
        "spec": {**spec, "nodeName": f"node-{node_index}"},
        "status": {"phase": "Running", "conditions": conditions},
    }


def objects(nodes: int) -> Iterator[Object]:
    chance = random.Random(1)
    for index in range(nodes):
        yield node(index)
        for name in DAEMONS:
            yield pod(name, "DaemonSet", pod_spec(name, 50, 64), index, index)
    placed, total = 0, nodes * (PODS_PER_NODE - len(DAEMONS))
    while placed < total:
        name = f"app-{placed}"
        spec = pod_spec(name, chance.choice([50, 100, 250, 500]), chance.choice([128, 512, 2048]))
        if chance.random() < 0.2:
            spec["topologySpreadConstraints"] = [
                {
                    "maxSkew": 1,
                    "topologyKey": "topology.kubernetes.io/zone",
                    "whenUnsatisfiable": "DoNotSchedule",
                    "labelSelector": {"matchLabels": {"app": name}},
                }
            ]
        for number in range(min(chance.choice([2, 3, 6, 20, 120]), total - placed)):
            yield pod(name, "ReplicaSet", spec, number, placed % nodes)
            placed += 1


def write_snapshot(path: Path, nodes: int) -> None:
    with path.open("w") as file:
        file.write('{\n    "apiVersion": "v1",\n    "items": [\n')
        for index, item in enumerate(objects(nodes)):
            file.write(",\n" if index else "")
            file.write(textwrap.indent(json.dumps(item, indent=4), " " * 8))
        file.write('\n    ],\n    "kind": "List"\n}\n')


def measure(argv: list[str]) -> tuple[float, int, Object]:
    with tempfile.TemporaryFile("w+") as output:
        child = subprocess.Popen([*argv, "--output=json"], stdout=output)
        _, status, usage = os.wait4(child.pid, 0)
        child.returncode = os.waitstatus_to_exitcode(status)
        if child.returncode:
            sys.exit(f"{argv[1]} failed")
        output.seek(0)
        return usage.ru_utime + usage.ru_stime, usage.ru_maxrss // 1024, json.load(output)


def main(davit: str, sizes: list[int]) -> None:
    missed = []
    before: dict[str, float] = {}
    with tempfile.TemporaryDirectory() as folder:
        snapshot, manifest = Path(folder, "cluster.json"), Path(folder, "pod.json")
        new_pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "new"}}
        manifest.write_text(json.dumps({**new_pod, "spec": pod_spec("new", 100, 128)}))
        for nodes in sizes:
            write_snapshot(snapshot, nodes)
            print(f"{nodes} nodes, {snapshot.stat().st_size >> 20} MiB")
            for command, flags in [("plan", [f"--manifests={manifest}"]), ("savings", [])]:
                seconds, mib, report = measure([davit, command, f"--cluster={snapshot}", *flags])
                growth = seconds / before.get(command, seconds)
                before[command] = seconds
                line = f"  {command}: {seconds:.1f} CPU s, {mib} MiB, {growth:.1f} times the last"
                if command == "savings":
                    line += f", ${report['hourlyCost']:.0f} to ${report['reachableHourlyCost']:.0f}"
                    if report["reachableHourlyCost"] > 0.8 * report["hourlyCost"]:
                        missed.append(f"savings finds too little at {nodes} nodes")
                print(line)
                most_seconds, most_mib = TARGETS[command]
                if seconds > most_seconds or mib > most_mib or growth > MAX_GROWTH:
                    missed.append(f"{command} misses a target at {nodes} nodes")
    if missed:
        sys.exit("\n".join(missed))


if __name__ == "__main__":
    main(sys.argv[1], [int(size) for size in sys.argv[2:]] or [500, 5000])
