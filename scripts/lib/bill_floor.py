"""A bill that no controller can beat: that of fractions of nodes, full, and changed without delay."""

import itertools
from typing import NamedTuple

from bill_mixes import END, Load


class Offer(NamedTuple):
    """An instance type, with what it leaves for the workloads."""

    millicores: float
    mebibytes: float
    hourly_cost: float


def hourly_floor(millicores: float, mebibytes: float, offers: list[Offer]) -> float:
    """With two resources, the cheapest cover takes one type or two."""
    costs = [
        offer.hourly_cost * max(millicores / offer.millicores, mebibytes / offer.mebibytes)
        for offer in offers
    ]
    for first, second in itertools.combinations(offers, 2):
        determinant = first.millicores * second.mebibytes - second.millicores * first.mebibytes
        if determinant:
            of_first = (millicores * second.mebibytes - mebibytes * second.millicores) / determinant
            of_second = (mebibytes * first.millicores - millicores * first.mebibytes) / determinant
            if min(of_first, of_second) >= 0:
                costs.append(of_first * first.hourly_cost + of_second * second.hourly_cost)
    return min(costs)


def floor(load: Load, offers: list[Offer]) -> float:
    replicas = {name: workload.replicas for name, workload in load.workloads.items()}
    dollars = 0.0
    for (start, changed), (end, _) in itertools.pairwise([(0, {}), *load.changes, (END, {})]):
        replicas.update(changed)
        millicores = sum(load.workloads[name].millicores * count for name, count in replicas.items())
        mebibytes = sum(load.workloads[name].mebibytes * count for name, count in replicas.items())
        dollars += hourly_floor(millicores, mebibytes, offers) * (end - start) / 3600
    return dollars
