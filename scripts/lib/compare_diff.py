"""Checks that `davit diff` reports every object that `helmfile diff` reports with helm-diff.

Each chart goes through a first install, no change, changed values and a changed chart, in a sandbox.
davit, helm and helmfile come from PATH.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from bench import plugins_variable, sandbox

# The kind and the name. The tools name the namespace of a cluster-wide object differently.
Objects = set[tuple[str, str]]

REPORTED = re.compile(r"^\S*, (\S+), (\w+) \(.*\) to be (?:added|removed|changed)\.$", re.MULTILINE)

# Most public charts take some of these.
CHANGED_VALUES = [
    "replicaCount=3",
    "commonLabels.changed=yes-indeed",
    "podAnnotations.changed=yes-indeed",
    "resources.limits.memory=999Mi",
]

CONFIG_MAP = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {}\n"


class Refused(Exception):
    """helmfile failed, so there is nothing to compare with."""


class Project:
    """One release of a private copy of a chart."""

    def __init__(self, folder: Path, chart: Path, namespace: str, env: dict[str, str]) -> None:
        self.folder, self.env, self.chart = folder, env, folder / "chart"
        shutil.copytree(chart, self.chart, copy_function=shutil.copyfile)
        (self.chart / "templates").mkdir(exist_ok=True)
        (self.chart / "templates/leaving.yaml").write_text(CONFIG_MAP.format("leaving"))
        release = {"name": "rel", "namespace": namespace, "chart": "./chart"}
        # Hooks would wait for Jobs, and helm stores them whether or not it runs them.
        state = f"helmDefaults: {{syncArgs: [--no-hooks]}}\nreleases: {json.dumps([release])}\n"
        (folder / "helmfile.yaml").write_text(state)

    def run(self, *argv: str) -> subprocess.CompletedProcess[str]:
        return subprocess.run(argv, cwd=self.folder, env=self.env, capture_output=True, text=True)

    def helmfile(self, *args: str) -> str:
        done = self.run("helmfile", "--skip-deps", "--no-color", *args)
        if done.returncode:
            raise Refused(next(iter(re.findall(r"Error: .*", done.stderr)), done.stderr[-200:]))
        return done.stdout

    def theirs(self, *flags: str) -> Objects:
        printed = self.helmfile("diff", "--output=simple", *flags)
        return {(kind, name) for name, kind in REPORTED.findall(printed)}

    def ours(self, *flags: str) -> Objects:
        done = self.run("davit", "--skip-deps", "diff", "--output=json", *flags)
        if done.returncode:
            print(done.stderr, file=sys.stderr)
            return set()
        return {(entry["kind"], entry["name"]) for entry in json.loads(done.stdout)["releases"][0]["objects"]}

    def change_chart(self) -> None:
        metadata = self.chart / "Chart.yaml"
        metadata.write_text(re.sub(r"(?m)^version:.*", "version: 999.0.0", metadata.read_text()))
        (self.chart / "templates/leaving.yaml").unlink()
        (self.chart / "templates/coming.yaml").write_text(CONFIG_MAP.format("coming"))


def compare(project: Project, label: str, counts: Counter[str], *flags: str) -> None:
    theirs, ours = project.theirs(*flags), project.ours(*flags)
    missed = theirs - ours
    if missed:
        # By default helm-diff renders without `lookup`, and so reports passwords that an upgrade keeps.
        missed &= project.theirs(*flags, "--diff-args=--dry-run=server")
    findings = {
        "missed": missed,
        "only without lookup": theirs - ours - missed,
        "only by davit": ours - theirs,
    }
    counts.update({"diffs": 1, "reported by helm-diff": len(theirs), "by both": len(theirs & ours)})
    for finding, objects in findings.items():
        counts[finding] += len(objects)
        if objects:
            print(f"{label}: {finding}: {', '.join(map('/'.join, sorted(objects)))}", flush=True)


def check(project: Project, name: str, counts: Counter[str]) -> None:
    def step(label: str, *flags: str) -> None:
        try:
            compare(project, f"{name}, {label}", counts, *flags)
        except Refused as cause:
            counts["diffs that helmfile refused"] += 1
            print(f"{name}, {label}: helmfile refused: {cause}", flush=True)

    step("first install")
    try:
        project.helmfile("sync")
        step("no change")
        step("changed values", *(f"--set={value}" for value in CHANGED_VALUES))
        project.change_chart()
        step("changed chart")
    except Refused as cause:
        counts["charts that did not install"] += 1
        print(f"{name}: not installed: {cause}", flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("plugin", type=Path, help="the folder of an installed helm-diff")
    parser.add_argument("charts", type=Path, nargs="+", help="chart folders, with their dependencies")
    args = parser.parse_args()
    counts: Counter[str] = Counter()
    with tempfile.TemporaryDirectory() as home, sandbox(nodes=0) as cluster:
        env = {**os.environ, "HOME": home, "KUBECONFIG": cluster, **plugins_variable(Path(home), args.plugin)}
        for index, chart in enumerate(args.charts):
            with tempfile.TemporaryDirectory() as folder:
                project = Project(Path(folder), chart, f"n{index}", env)
                check(project, f"{chart.parent.name}/{chart.name}", counts)
                # A webhook that stayed would refuse the next chart's objects.
                project.run("helm", "uninstall", "rel", "--no-hooks", f"--namespace=n{index}")
    print(", ".join(f"{finding}: {count}" for finding, count in counts.items()))
    return int(counts["missed"] > 0 or counts["by both"] == 0)


if __name__ == "__main__":
    sys.exit(main())
