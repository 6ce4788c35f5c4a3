"""Has the real Karpenter drain a single replica's node, beside `davit-controller --surge-only`.

A watch of the EndpointSlices sees every change to a Service's ready endpoints.
"""

import shutil
from collections import defaultdict
from dataclasses import dataclass

from karpenter import CLASS, Karpenter
from kube_api import CLAIMS, NODES, POOLS, Api, Json, holds
from processes import Process, background
from trial import arguments, check, one_of, resource, trial

PODS = "/api/v1/namespaces/default/pods"
SLICES = "/apis/discovery.k8s.io/v1/namespaces/default/endpointslices"
# Only the first is opted in. The second shows that the watch sees an outage.
OPTED_IN, PLAIN = "web", "plain"


def service(name: str) -> list[Json]:
    labels = {"app": name}
    annotations = {"davit.dev/surge": str(name == OPTED_IN).lower(), "sandbox.davit.dev/ready-after": "3"}
    container = {"name": "app", "image": "app", "resources": {"requests": {"cpu": "100m"}}}
    template = {
        "metadata": {"labels": labels, "annotations": annotations},
        "spec": {"containers": [container]},
    }
    return [
        resource("apps/v1", "Deployment", name, {"selector": {"matchLabels": labels}, "template": template}),
        resource("v1", "Service", name, {"selector": labels, "ports": [{"port": 80}]}),
    ]


def budget() -> Json:
    spec = {"minAvailable": 1, "selector": {"matchLabels": {"app": OPTED_IN}}}
    return resource("policy/v1", "PodDisruptionBudget", OPTED_IN, spec)


def pool() -> Json:
    rules = [one_of("karpenter.sh/capacity-type", "on-demand")]
    # Without the grace period, Karpenter replaces no drifted node while a budget allows no eviction.
    template = {"spec": {"nodeClassRef": CLASS, "requirements": rules, "terminationGracePeriod": "1h"}}
    return resource("karpenter.sh/v1", "NodePool", "general", {"template": template})


class Endpoints:
    def __init__(self) -> None:
        self.slices: defaultdict[str, dict[str, set[str]]] = defaultdict(dict)
        # By service, the pods that were its ready endpoints after each change.
        self.history: defaultdict[str, list[set[str]]] = defaultdict(list)

    def note(self, event: str, item: Json) -> None:
        name = item["metadata"]["labels"]["kubernetes.io/service-name"]
        if name in (OPTED_IN, PLAIN):
            present = [] if event == "DELETED" else item.get("endpoints") or []
            ready = {entry["targetRef"]["name"] for entry in present if entry["conditions"]["ready"]}
            self.slices[name][item["metadata"]["name"]] = ready
            self.history[name].append(set().union(*self.slices[name].values()))


@dataclass(frozen=True)
class Drains:
    api: Api
    peer: Process
    endpoints: Endpoints

    def settle(self, old_node: str = "") -> str:
        """Waits until both services run on one new node, and the watch has seen that. Returns the node."""

        def new_node() -> str | None:
            pods, nodes = self.api.items(PODS), [node["metadata"]["name"] for node in self.api.items(NODES)]
            is_seen = all(
                holds(pod, "Ready")
                and self.endpoints.history[pod["metadata"]["labels"]["app"]][-1:]
                == [{pod["metadata"]["name"]}]
                for pod in pods
            )
            is_settled = is_seen and len(pods) == 2 and len(nodes) == 1 and nodes != [old_node]
            return str(nodes[0]) if is_settled else None

        return self.peer.until("the services on a new node", new_node)

    def judge(self, old_node: str, what: str) -> str:
        node = self.settle(old_node)
        ours, plain = (self.endpoints.history[name] for name in (OPTED_IN, PLAIN))
        check(all(ours) and ours[0] != ours[-1], f"{what}: the opted-in service always has an endpoint", ours)
        check(not all(plain), f"{what}: the other one is down meanwhile", plain)
        self.forget()
        return node

    def forget(self) -> None:
        for history in self.endpoints.history.values():
            del history[:-1]

    def change_template(self, change: Json) -> None:
        self.api.call("PATCH", f"{POOLS}/general", {"spec": {"template": change}})

    def play(self) -> None:
        self.api.apply(pool(), budget(), *service(OPTED_IN), *service(PLAIN))
        node = self.settle()
        self.forget()
        (claim,) = self.api.items(CLAIMS)
        self.api.call("DELETE", f"{CLAIMS}/{claim['metadata']['name']}")
        node = self.judge(node, "a deleted NodeClaim")
        self.change_template({"metadata": {"labels": {"generation": "2"}}})
        self.judge(node, "a drift")


def main() -> None:
    args = arguments(__doc__).parse_args()
    with trial(args.logs) as place:
        place.grant("surgeOnly=true", "clusterName=null", "region=null")
        argv = [shutil.which("davit-controller") or "davit-controller", "--surge-only"]
        env = {"KUBECONFIG": str(place.folder / "davit.kubeconfig")}
        endpoints = Endpoints()
        with (
            Karpenter(args.program, args.crds).running(place.api, place.folder) as peer,
            background(argv, env, place.folder / "davit.log") as davit,
            place.api.watching(SLICES, endpoints.note),
        ):
            Drains(place.api, peer, endpoints).play()
        check("forbidden" not in davit.log(), "the chart's small set of rights is enough", davit.log())


if __name__ == "__main__":
    main()
