"""The seeded loads on which the bills are compared. Each goes up, churns, and comes down."""

import random
from collections.abc import Callable
from dataclasses import dataclass

from kube_api import Json

ZONE, HOST = "topology.kubernetes.io/zone", "kubernetes.io/hostname"
# In seconds from the start: the rounds of churn, the fall to a third, and the end.
CHURN, DOWN, END = range(180, 420, 30), 420, 1080


@dataclass(frozen=True)
class Workload:
    replicas: int
    millicores: int
    mebibytes: int
    # The topology key over which its pods must spread.
    spread: str | None = None
    is_one_for_each_node: bool = False

    def deployment(self, name: str) -> Json:
        labels = {"app": name}
        selector = {"matchLabels": labels}
        requests = {"cpu": f"{self.millicores}m", "memory": f"{self.mebibytes}Mi"}
        pod: Json = {"containers": [{"name": "app", "image": "app:1", "resources": {"requests": requests}}]}
        if self.spread:
            rule = {"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
            pod["topologySpreadConstraints"] = [
                {**rule, "topologyKey": self.spread, "labelSelector": selector}
            ]
        if self.is_one_for_each_node:
            terms = [{"topologyKey": HOST, "labelSelector": selector}]
            pod["affinity"] = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}}
        template = {"metadata": {"labels": labels}, "spec": pod}
        return {
            "apiVersion": "apps/v1",
            "kind": "Deployment",
            "metadata": {"name": name, "namespace": "default"},
            "spec": {"replicas": self.replicas, "selector": selector, "template": template},
        }


def service(rng: random.Random, replicas: int, spread: str | None = None, apart: bool = False) -> Workload:
    millicores = rng.choice([100, 250, 250, 500, 1000])
    return Workload(replicas, millicores, millicores * rng.choice([1, 2, 4, 4, 8]), spread, apart)


def services(rng: random.Random) -> list[Workload]:
    return [service(rng, rng.randint(2, 12)) for _ in range(30)]


def zones(rng: random.Random) -> list[Workload]:
    return [service(rng, rng.randint(3, 12), ZONE) for _ in range(20)]


def apart(rng: random.Random) -> list[Workload]:
    return [service(rng, rng.randint(2, 8), apart=at % 2 == 0) for at in range(24)]


def shapes(rng: random.Random) -> list[Workload]:
    """Workers that need CPU, beside caches that need memory."""
    sizes = [(1500, 1024), (2000, 2048), (250, 4096), (500, 7168)]
    return [Workload(rng.randint(2, 10), *rng.choice(sizes)) for _ in range(20)]


def databases(rng: random.Random) -> list[Workload]:
    """A few large pods among many small ones."""
    large = [Workload(3, rng.choice([3000, 6000]), rng.choice([12288, 24576]), ZONE) for _ in range(4)]
    return large + [service(rng, rng.randint(2, 10)) for _ in range(20)]


def thousands(rng: random.Random) -> list[Workload]:
    """Exactly 2,000 pods."""
    counts = [count for step in (rng.randint(0, 17) for _ in range(50)) for count in (20 - step, 20 + step)]
    return [service(rng, count, ZONE if at % 4 == 0 else None) for at, count in enumerate(counts)]


MIXES: dict[str, Callable[[random.Random], list[Workload]]] = {
    draw.__name__: draw for draw in (services, zones, apart, shapes, databases, thousands)
}


@dataclass(frozen=True)
class Load:
    workloads: dict[str, Workload]
    # The second of each change, and the new replicas by workload.
    changes: list[tuple[int, dict[str, int]]]


def draw(mix: str, seed: int) -> Load:
    rng = random.Random(f"{mix} {seed}")
    workloads = {f"app-{at}": workload for at, workload in enumerate(MIXES[mix](rng))}

    def scaled(names: list[str], least: float, most: float) -> dict[str, int]:
        return {name: max(1, round(workloads[name].replicas * rng.uniform(least, most))) for name in names}

    names = list(workloads)
    churn = [(second, scaled(rng.sample(names, len(names) // 5), 0.5, 1.5)) for second in CHURN]
    return Load(workloads, [*churn, (DOWN, scaled(names, 0.2, 0.47))])
