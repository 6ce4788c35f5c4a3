"""A control plane and an account in which the real davit-controller meets a peer."""

import argparse
import contextlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import moto_account
from bench import sandbox
from karpenter import healthy_conditions
from kube_api import CLAIMS, NODES, Api, Json
from moto_account import CLUSTER, REGION, ZONE, Account
from processes import Process, background, isolate

CHART = Path(__file__).resolve().parents[2] / "charts/davit-controller"
CLASS = {"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "default"}
INSTANCE_TYPE = "m5.large"
# Says that davit has launched a claim, or taken it over.
LAUNCH = "davit.dev/launch"


def arguments(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("program", type=Path, help="the peer's controller")
    parser.add_argument("crds", type=Path, help="the folder of its CRDs")
    parser.add_argument("--logs", type=Path, help="a folder in which to keep the programs' logs")
    return parser


def check(holds: object, what: str, evidence: object = "") -> None:
    if not holds:
        sys.exit(f"FAILED: {what}\n{evidence}")
    print(f"ok: {what}", flush=True)


def one_of(key: str, *values: str) -> Json:
    return {"key": key, "operator": "In", "values": values}


def resource(version: str, kind: str, name: str, spec: Json) -> Json:
    return {"apiVersion": version, "kind": kind, "metadata": {"name": name}, "spec": spec}


def provider_id(claim: Json) -> str:
    return str(claim.get("status", {}).get("providerID", ""))


def install_chart(api: Api, *values: str) -> str:
    """Installs the controller's chart without its pods, and returns a token of its ServiceAccount."""
    usual = f"clusterName={CLUSTER},region={REGION},image.repository=none,replicas=0"
    argv = ["helm", "template", "davit-controller", str(CHART), "--namespace=kube-system"]
    env = {**os.environ, "KUBECONFIG": api.kubeconfig}
    chart = subprocess.check_output([*argv, f"--set={','.join([usual, *values])}"], env=env, text=True)
    api.kubectl("apply", "-f", "-", stdin=chart)
    return api.kubectl("create", "token", "davit-controller", "--namespace=kube-system").strip()


@dataclass(frozen=True)
class Trial:
    api: Api
    account: Account
    folder: Path

    def node_class(self, family: str) -> Json:
        spec = {
            "role": "node",
            "amiFamily": family,
            "amiSelectorTerms": [{"id": self.account.image}],
            "subnetSelectorTerms": [{"id": self.account.subnet}],
            "securityGroupSelectorTerms": [{"id": self.account.group}],
        }
        return resource("karpenter.k8s.aws/v1", CLASS["kind"], CLASS["name"], spec)

    def define(self, *flags: str) -> None:
        """Installs the definitions that `davit crds` prints with these flags."""
        self.api.define("-f", "-", stdin=subprocess.check_output(["davit", "crds", *flags], text=True))

    def grant(self, *values: str) -> None:
        """From now on the controller has only the rights that the chart gives it under these values."""
        config = json.loads(Path(self.api.kubeconfig).read_text())
        config["users"][0]["user"] = {"token": install_chart(self.api, *values)}
        (self.folder / "davit.kubeconfig").write_text(json.dumps(config))

    @contextlib.contextmanager
    def controller(self, *flags: str) -> Iterator[Process]:
        """Runs davit-controller. Its log is that of this run alone."""
        program = shutil.which("davit-controller") or "davit-controller"
        argv = [program, f"--cluster-name={CLUSTER}", f"--region={REGION}", *flags]
        env = {"KUBECONFIG": str(self.folder / "davit.kubeconfig"), **moto_account.VARIABLES}
        log = self.folder / f"davit-{len(list(self.folder.glob('davit-*.log')))}.log"
        with background(argv, env, log) as process:
            yield process
        if "forbidden" in process.log():
            sys.exit(f"the chart lacks a right:\n{process.log()}")


@contextlib.contextmanager
def kubelets(api: Api) -> Iterator[None]:
    """moto boots nothing, so this registers a Node for each machine that davit launches.

    No cloud controller is played: a Node goes only if davit or the peer deletes it.
    """
    joined: set[str] = set()

    def join(_: str, claim: Json) -> None:
        machine = provider_id(claim)
        if not machine or machine in joined:
            return
        joined.add(machine)
        if LAUNCH in claim["metadata"].get("annotations", {}):
            name = machine.rpartition("/")[2]
            labels = {"kubernetes.io/hostname": name, "topology.kubernetes.io/zone": ZONE}
            taint = {"key": "karpenter.sh/unregistered", "effect": "NoExecute"}
            status = {key: claim["status"][key] for key in ("capacity", "allocatable")}
            status |= {"conditions": healthy_conditions(), "nodeInfo": {"kubeletVersion": "v1.34.3"}}
            spec = {"providerID": machine, "taints": [taint]}
            api.call(
                "POST", NODES, {"metadata": {"name": name, "labels": labels}, "spec": spec, "status": status}
            )

    with api.watching(CLAIMS, join):
        yield


@contextlib.contextmanager
def trial(logs: Path | None) -> Iterator[Trial]:
    isolate()
    with contextlib.ExitStack() as stack:
        folder = logs or Path(stack.enter_context(tempfile.TemporaryDirectory()))
        folder.mkdir(parents=True, exist_ok=True)
        api = Api(stack.enter_context(sandbox(0, "--no-controller")))
        yield Trial(api, stack.enter_context(moto_account.account(folder)), folder.resolve())
