"""Times davit beside helmfile, in turn and in one run: bench.py [--helm-diff PLUGIN] [WORKLOAD...]

Both come from PATH. Every run starts with an empty home folder, so no cache helps either side.
"""

import argparse
import contextlib
import itertools
import json
import os
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

PAIRS = 3
CHECK_COST = "preflight-30"
CHART = Path(__file__).resolve().parents[2] / "examples/shop/charts/service"


@dataclass(frozen=True)
class Run:
    seconds: float
    peak_mib: int
    output: str


def run(argv: list[str], folder: Path, kubeconfig: str = os.devnull) -> Run:
    with tempfile.TemporaryDirectory() as home, tempfile.TemporaryFile("w+") as output:
        env = {**os.environ, "HOME": home, "KUBECONFIG": kubeconfig}
        start = time.monotonic()
        child = subprocess.Popen(argv, cwd=folder, env=env, stdout=output, stderr=output)
        _, status, usage = os.wait4(child.pid, 0)
        seconds = time.monotonic() - start
        child.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        text = output.read()
    if child.returncode:
        sys.exit(f"{text[-1000:]}\n{shlex.join(argv)} failed")
    return Run(seconds, usage.ru_maxrss // 1024, text)


def expect(result: Run, prefix: str, count: int) -> Run:
    """A fast run counts only if it did the work."""
    found = sum(line.startswith(prefix) for line in result.output.splitlines())
    if found != count:
        sys.exit(f"expected {count} lines that start with {prefix!r}, found {found}")
    return result


def release(name: str, needs: list[str] | None = None, startup: int = 0) -> dict[str, Any]:
    values = {"startupSeconds": startup, "resources": {"cpu": "10m"}}
    return {"name": name, "chart": str(CHART), "values": [values], "needs": needs or []}


def flat(count: int) -> list[dict[str, Any]]:
    return [release(f"r{index}") for index in range(count)]


def project(root: Path, releases: list[dict[str, Any]], wait: bool = False) -> Path:
    """A new folder, whose name is also the releases' namespace."""
    folder = root / f"n{len(os.listdir(root))}"
    folder.mkdir()
    placed = [{**release, "namespace": folder.name} for release in releases]
    state = f"helmDefaults: {json.dumps({'wait': wait})}\nreleases: {json.dumps(placed)}\n"
    (folder / "helmfile.yaml").write_text(state)
    return folder


@contextlib.contextmanager
def sandbox(nodes: int = 10, *flags: str) -> Iterator[str]:
    argv = ["davit", "-q", "sandbox", f"--nodes={nodes}", *flags]
    with subprocess.Popen(argv, stdout=subprocess.PIPE, text=True) as up:
        try:
            assert up.stdout is not None
            yield shlex.split(up.stdout.readline())[1].removeprefix("KUBECONFIG=")
        finally:
            up.terminate()


def plugins_variable(folder: Path, plugin: Path) -> dict[str, str]:
    """The variable that makes helm find this plugin, through a link below `folder`."""
    if not (plugin / "plugin.yaml").is_file():
        sys.exit(f"{plugin} is not the folder of a helm plugin")
    (folder / "plugins").mkdir()
    (folder / "plugins" / "diff").symlink_to(plugin.resolve())
    return {"HELM_PLUGINS": str(folder / "plugins")}


Timer = Callable[[str], Run]


def template_100(root: Path, _: contextlib.ExitStack) -> Timer:
    folder = project(root, flat(100))
    return lambda program: expect(run([program, "template", "--skip-deps"], folder), "kind:", 200)


def list_1000(root: Path, _: contextlib.ExitStack) -> Timer:
    apps = {f"r{index}": {f"key{key}": "value" for key in range(10)} for index in range(1000)}
    (root / "apps.yaml").write_text(json.dumps({"apps": apps}))
    (root / "helmfile.yaml.gotmpl").write_text(
        "environments: {default: {values: [apps.yaml]}}\n---\nreleases:\n"
        "{{- range $name, $_ := .Values.apps }}\n  - {name: {{ $name }}, chart: ./chart}\n{{- end }}\n"
    )
    return lambda program: expect(run([program, "list", "--skip-charts"], root), "r", 1000)


def apply_nothing(root: Path, stack: contextlib.ExitStack) -> Timer:
    cluster, folder = stack.enter_context(sandbox()), project(root, flat(100))
    run(["davit", "sync", "--concurrency=4"], folder, cluster)
    return lambda program: run([program, "apply", "--detailed-exitcode", "--skip-deps"], folder, cluster)


def diff_30(root: Path, stack: contextlib.ExitStack) -> Timer:
    """Every release has a changed Deployment."""
    cluster, folder = stack.enter_context(sandbox()), project(root, flat(30))
    run(["davit", "sync", "--concurrency=4"], folder, cluster)

    def timer(program: str) -> Run:
        result = run([program, "diff", "--skip-deps", "--set=resources.cpu=11m"], folder, cluster)
        if result.output.count("11m") < 30:
            sys.exit(f"{program} did not show the change of every release")
        return result

    return timer


def first_sync(releases: list[dict[str, Any]]) -> Callable[[Path, contextlib.ExitStack], Timer]:
    def prepare(root: Path, stack: contextlib.ExitStack) -> Timer:
        cluster = stack.enter_context(sandbox())

        def timer(program: str) -> Run:
            folder = project(root, releases, wait=True)
            result = run([program, "sync"], folder, cluster)
            listing = ["helm", "list", "--deployed", "--short", f"--namespace={folder.name}"]
            expect(run(listing, folder, cluster), "", len(releases))
            return result

        return timer

    return prepare


# Three chains of three, each slow at another depth: the critical path is 10 s, levels take 30 s.
UNEVEN = [
    release(f"{chain}{depth}", [f"{chain}{depth - 1}"] if depth else [], 10 if depth == slow else 0)
    for slow, chain in enumerate("abc")
    for depth in range(3)
]

WORKLOADS = {
    "template-100": template_100,
    "list-1000": list_1000,
    "apply-nothing": apply_nothing,
    "diff-30": diff_30,
    "sync-30": first_sync(flat(30)),
    "sync-uneven": first_sync(UNEVEN),
}
NEED_HELM_DIFF = {"apply-nothing", "diff-30"}


def check_cost() -> str:
    """What the check before the first write adds to an `apply` of 30 changed releases. Its peer is
    the same davit under --no-preflight. Each run changes every pod template."""
    with tempfile.TemporaryDirectory() as root, sandbox() as cluster:
        folder = project(Path(root), flat(30))
        run(["davit", "sync"], folder, cluster)
        millicores = itertools.count(11)

        def timer(*flags: str) -> float:
            argv = ["davit", "apply", "--skip-deps", f"--set=resources.cpu={next(millicores)}m", *flags]
            return expect(run(argv, folder, cluster), "30 upgraded", 1).seconds

        pairs = [(timer("--no-preflight"), timer()) for _ in range(2 * PAIRS - 1)]
    share = statistics.median(checked / unchecked - 1 for unchecked, checked in pairs)
    unchecked, checked = (statistics.median(side) for side in zip(*pairs, strict=True))
    return f"{CHECK_COST}: {share:+.0%} (without the check {unchecked:.2f} s, with it {checked:.2f} s)"


def measure(name: str) -> str:
    if name == CHECK_COST:
        return check_cost()
    with contextlib.ExitStack() as stack:
        timer = WORKLOADS[name](Path(stack.enter_context(tempfile.TemporaryDirectory())), stack)
        pairs = [(timer("helmfile"), timer("davit")) for _ in range(PAIRS)]
    ratio = statistics.median(peer.seconds / ours.seconds for peer, ours in pairs)
    peer, ours = (statistics.median(result.seconds for result in side) for side in zip(*pairs, strict=True))
    peak = max(ours.peak_mib for _, ours in pairs)
    return f"{name}: {ratio:.1f}x (helmfile {peer:.2f} s, davit {ours:.3f} s, largest process {peak} MiB)"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--helm-diff", type=Path, metavar="PLUGIN", help="the folder of an installed helm-diff"
    )
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD")
    args = parser.parse_args()
    names = [*WORKLOADS, CHECK_COST]
    if unknown := set(args.workloads) - set(names):
        sys.exit(f"unknown workload {', '.join(unknown)}: choose from {', '.join(names)}")
    with tempfile.TemporaryDirectory() as folder:
        if args.helm_diff:
            os.environ.update(plugins_variable(Path(folder), args.helm_diff))
        for workload in args.workloads or names:
            if workload in NEED_HELM_DIFF and not args.helm_diff:
                print(f"{workload}: not measured, since helmfile needs --helm-diff for it", flush=True)
            else:
                print(measure(workload), flush=True)


if __name__ == "__main__":
    main()
