"""Takes one cluster from the real Karpenter to davit and back, by the steps of docs/eks.md.

Karpenter's controllers are real. Its cloud provider is kwok, and davit's is moto.
"""

import contextlib
import json
import os
import subprocess
import time
from collections import defaultdict
from collections.abc import Iterator

import moto_account
from karpenter import Karpenter, instance_type
from karpenter_proxy import proxy
from kube_api import CLAIMS, NODES, PODS, POOLS, Json, holds, now
from moto_account import ZONE
from processes import Process
from trial import (
    CLASS,
    INSTANCE_TYPE,
    LAUNCH,
    Trial,
    arguments,
    check,
    kubelets,
    one_of,
    provider_id,
    resource,
    trial,
)

POOL_LABEL, RUN_LABEL = "karpenter.sh/nodepool", "davit.dev/run"
DO_NOT_DISRUPT = "karpenter.sh/do-not-disrupt"
DAVIT, KARPENTER = "davit-controller", "karpenter"
TRIAL_TAINT = {"key": "davit.dev/trial", "effect": "NoSchedule"}
# Long enough for either controller to decide on a disruption and begin it.
QUIET_SECONDS = 45


def pool(name: str, group: str, taints: list[Json]) -> Json:
    rules = [
        one_of("node.kubernetes.io/instance-type", INSTANCE_TYPE),
        one_of("karpenter.sh/capacity-type", "on-demand"),
    ]
    template = {"spec": {"nodeClassRef": {**CLASS, "group": group}, "requirements": rules, "taints": taints}}
    disruption = {
        "consolidationPolicy": "WhenEmpty",
        "consolidateAfter": "0s",
        "budgets": [{"nodes": "100%"}],
    }
    return resource("karpenter.sh/v1", "NodePool", name, {"template": template, "disruption": disruption})


def workload(name: str, replicas: int, placement: Json | None = None) -> Json:
    """Each of its pods fills a node."""
    container = {"name": "app", "image": "app", "resources": {"requests": {"cpu": "1500m"}}}
    template = {
        "metadata": {"labels": {"app": name}},
        "spec": {"containers": [container], **(placement or {})},
    }
    spec = {"replicas": replicas, "selector": {"matchLabels": {"app": name}}, "template": template}
    return resource("apps/v1", "Deployment", name, spec)


class Story:
    def __init__(self, place: Trial) -> None:
        self.place, self.api = place, place.api
        # By the pool's name, who has written to it, its claims or its Nodes.
        self.writers: defaultdict[str, set[str]] = defaultdict(set)
        self.claims_ever: set[str] = set()

    @contextlib.contextmanager
    def observing(self) -> Iterator[None]:
        def note(_: str, item: Json) -> None:
            metadata = item["metadata"]
            owner = metadata["name"] if item["kind"] == "NodePool" else metadata["labels"].get(POOL_LABEL, "")
            managers = {entry["manager"] for entry in metadata["managedFields"]}
            self.writers[owner] |= managers & {DAVIT, KARPENTER}
            if item["kind"] == "NodeClaim":
                self.claims_ever.add(metadata["name"])

        with self.api.watching(CLAIMS, note), self.api.watching(NODES, note), self.api.watching(POOLS, note):
            yield

    def claims(self) -> dict[str, Json]:
        return {claim["metadata"]["name"]: claim for claim in self.api.items(CLAIMS)}

    def pods(self) -> set[str]:
        return {pod["metadata"]["uid"] for pod in self.api.items(PODS) if holds(pod, "Ready")}

    def settle(self, acting: Process, count: int) -> dict[str, Json]:
        """Waits until so many pods run on as many nodes, and returns the claims."""

        def is_settled() -> bool:
            claims = self.claims().values()
            ready = [claim for claim in claims if holds(claim, "Ready")]
            return {len(claims), len(ready), len(self.api.items(NODES)), len(self.pods())} == {count}

        acting.until(f"{count} pods on {count} nodes", is_settled)
        return self.claims()

    def grow(self, acting: Process, count: int, *objects: Json) -> dict[str, Json]:
        """Applies the objects, and returns the new claims. It fails if one too many was made on the way."""
        before, ever = self.claims(), len(self.claims_ever)
        self.api.apply(*objects)
        new = {name: claim for name, claim in self.settle(acting, count).items() if name not in before}
        check(
            len(self.claims_ever) - ever == count - len(before),
            "each new pod gets one NodeClaim",
            self.claims_ever,
        )
        return new

    def stays_as_it_is(self, what: str) -> None:
        claims, pods = self.claims().keys(), self.pods()
        time.sleep(QUIET_SECONDS)
        after = self.claims()
        leaving = [c for c in after.values() if holds(c, "Drifted") or "deletionTimestamp" in c["metadata"]]
        tainted = [
            node["spec"] for node in self.api.items(NODES) if "leaving" in str(node["spec"].get("taints"))
        ]
        check(
            after.keys() == claims and self.pods() == pods and not leaving + tainted, what, leaving + tainted
        )

    def begin(self, peer: Process) -> None:
        # The kwok provider knows no EC2NodeClass, so its status is written here.
        account = self.place.account
        ready = {
            "type": "Ready",
            "status": "True",
            "reason": "Ready",
            "message": "",
            "lastTransitionTime": now(),
        }
        status = {"subnets": [{"id": account.subnet, "zone": ZONE}], "conditions": [ready]}
        self.api.apply(self.place.node_class("AL2023"))
        self.api.call("PATCH", "/apis/karpenter.k8s.aws/v1/ec2nodeclasses/default/status", {"status": status})
        self.grow(peer, 2, pool("general", CLASS["group"], []), workload("web", 2))

    def provision(self, peer: Process) -> None:
        project = self.place.folder / "project"
        (project / "shop/templates").mkdir(parents=True, exist_ok=True)
        for name, content in {
            "helmfile.yaml": {"releases": [{"name": "shop", "namespace": "default", "chart": "./shop"}]},
            "shop/Chart.yaml": {"apiVersion": "v2", "name": "shop", "version": "1.0.0"},
            "shop/templates/shop.yaml": workload("shop", 2),
        }.items():
            (project / name).write_text(json.dumps(content, indent=1))
        env = {
            **os.environ,
            **moto_account.VARIABLES,
            "KUBECONFIG": self.api.kubeconfig,
            "HOME": str(project),
        }

        def davit(*args: str) -> None:
            done = subprocess.run(["davit", *args], cwd=project, env=env, capture_output=True, text=True)
            check(done.returncode == 0, f"davit {' '.join(args)} succeeds", done.stderr)

        davit("apply", "--provision")
        claims = self.settle(peer, 4)
        ordered = [claim for claim in claims.values() if RUN_LABEL in claim["metadata"]["labels"]]
        check(
            len(ordered) == 2 and len(self.claims_ever) == 4,
            "Karpenter launches its 2 claims and adds none",
            claims,
        )
        objects = [*claims.values(), *self.api.items(NODES)]
        held = [
            item["metadata"] for item in objects if DO_NOT_DISRUPT in item["metadata"].get("annotations", {})
        ]
        check(not held, "no claim or Node is still held", held)
        self.stays_as_it_is("Karpenter takes none of them for drifted")
        davit("destroy")
        self.settle(peer, 2)
        check(True, "Karpenter removes them once they are empty")

    def run_check(self) -> None:
        with self.place.controller("--check", "--output=json", "--log-level=error") as davit:
            davit.child.wait()
        report = json.JSONDecoder().raw_decode(davit.log())[0]
        outcomes = {row["name"]: row["outcome"] for row in report["checks"]}
        read = [
            outcomes.get(name)
            for name in ("EC2NodeClass default", "NodePool general", "pods on the pools' nodes")
        ]
        check(
            read == ["pass"] * 3,
            "--check passes Karpenter's class, pool and pods",
            json.dumps(report, indent=1),
        )

    def stand_down(self, peer: Process) -> None:
        with self.place.controller() as davit:
            davit.until("davit to stand down", lambda: "Karpenter is running" in davit.log())
            self.grow(peer, 3, workload("web", 3))
        check(DAVIT not in self.writers["general"], "davit stands down, and writes nothing", self.writers)

    def add_one_pool(self, davit: Process) -> None:
        on_trial = {
            "nodeSelector": {POOL_LABEL: "davit"},
            "tolerations": [{**TRIAL_TAINT, "operator": "Exists"}],
        }
        self.api.apply(pool("davit", "davit.dev", [TRIAL_TAINT]))
        davit.until("its pool", lambda: holds(self.api.call("GET", f"{POOLS}/davit"), "Ready"))
        new = self.grow(davit, 6, workload("moved", 2, on_trial), workload("web", 4))
        pools = sorted(claim["metadata"]["labels"][POOL_LABEL] for claim in new.values())
        check(pools == ["davit", "davit", "general"], "each serves its own pool's pods", pools)

    def remove_one_pool(self, peer: Process) -> None:
        self.grow(peer, 7, workload("web", 5))
        self.stays_as_it_is("a restarted Karpenter provisions, and leaves davit's nodes alone")
        own = {
            provider_id(c) for c in self.claims().values() if c["metadata"]["labels"][POOL_LABEL] == "davit"
        }
        self.api.apply(workload("web", 1), workload("moved", 2))
        self.api.kubectl("delete", "nodepool", "davit", "--wait=false")
        peer.until("davit's instances to end", lambda: not own & self.place.account.running())
        self.settle(peer, 3)
        check(True, "deleting davit's pool ends its instances, and its pods go back to Karpenter's")
        writers = {name: self.writers[name] for name in ("general", "davit")}
        apart = writers == {"general": {KARPENTER}, "davit": {DAVIT}}
        check(apart, "neither has written to the other's pool, claims or Nodes", writers)

    def take_over(self, davit: Process) -> None:
        def are_adopted() -> bool:
            return all(LAUNCH in claim["metadata"]["annotations"] for claim in self.claims().values())

        davit.until("the takeover", are_adopted)
        self.stays_as_it_is("davit takes over Karpenter's nodes, and replaces none")
        before = {provider_id(claim) for claim in self.claims().values()}
        self.api.apply(workload("moved", 1))
        removed = before - {provider_id(claim) for claim in self.settle(davit, 2).values()}
        check(
            removed and not removed & self.place.account.running(),
            "it ends an empty node of Karpenter's",
            removed,
        )
        self.grow(davit, 4, workload("later", 2))

    def hand_back(self, peer: Process) -> None:
        self.stays_as_it_is("Karpenter takes all nodes back, and replaces none")
        (new,) = self.grow(peer, 5, workload("web", 2)).values()
        check(
            LAUNCH not in new["metadata"]["annotations"], "Karpenter launches again, and davit does not", new
        )
        self.api.apply(workload("later", 1))
        claims = self.settle(peer, 4)
        check(True, "Karpenter removes an empty node that davit launched")

        hashed = {
            name for name, c in claims.items() if "karpenter.sh/nodepool-hash" in c["metadata"]["annotations"]
        }
        change = {
            "template": {"metadata": {"labels": {"tier": "new"}}},
            "disruption": {"budgets": [{"nodes": "0"}]},
        }
        self.api.call("PATCH", f"{POOLS}/general", {"spec": change})

        def drifted() -> set[str]:
            return {name for name, claim in self.claims().items() if holds(claim, "Drifted")}

        peer.until("drift", lambda: drifted() >= hashed)
        check(
            len(claims.keys() - drifted()) == 1, "a changed template drifts all nodes but davit's", drifted()
        )


def main() -> None:
    args = arguments(__doc__).parse_args()
    with trial(args.logs) as place, proxy(place.api, place.account) as server:
        offered = instance_type(
            INSTANCE_TYPE,
            "amd64",
            millicores=1930,
            memory_bytes=6903 << 20,
            pods=29,
            prices={(ZONE, "on-demand"): 0.096},
        )
        (place.folder / "types.json").write_text(json.dumps([offered]))
        karpenter = Karpenter(args.program, args.crds, place.folder / "types.json")
        place.define()
        karpenter.define(place.api)
        place.grant()
        story = Story(place)

        def running() -> contextlib.AbstractContextManager[Process]:
            return karpenter.running(place.api, place.folder, server)

        with story.observing(), kubelets(place.api), contextlib.ExitStack() as present:
            peer = present.enter_context(running())
            story.begin(peer)
            story.provision(peer)
            story.run_check()
            story.stand_down(peer)
            with place.controller("--beside-karpenter") as davit:
                story.add_one_pool(davit)
                present.close()
                story.remove_one_pool(present.enter_context(running()))
            with place.controller() as davit:
                present.close()
                story.take_over(davit)
                story.hand_back(present.enter_context(running()))


if __name__ == "__main__":
    main()
