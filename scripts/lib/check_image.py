"""Builds the controller's image with buildah, and starts it on a sandbox as the chart's pod would be."""

import base64
import contextlib
import json
import os
import re
import shutil
import subprocess
import tempfile
import urllib.request
from functools import partial
from pathlib import Path

from bench import sandbox
from kube_api import Api, Json
from moto_account import VARIABLES
from processes import background, isolate
from trial import check, install_chart

ROOT = Path(__file__).resolve().parents[2]
DOCKERFILE = ROOT / "crates/controller/Dockerfile"
IMAGE = "localhost/davit-controller"
# What the base, distroless/cc, has. A program that needs another library must fail to start here too.
BASE_LIBRARIES = re.compile(r"/\S*/(?:ld-linux[^/ ]*|lib(?:c|m|dl|rt|pthread|gcc_s|stdc\+\+)\.so\S*)")
CERTIFICATES = "/etc/ssl/certs/ca-certificates.crt"


def copy(source: Path | str, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(source, target)


def build(folder: Path, buildah: list[str], program: str) -> None:
    def run(*args: str) -> None:
        subprocess.run(
            [*buildah, "build", "--quiet", "--pull=never", *args], check=True, stdout=subprocess.DEVNULL
        )

    linked = subprocess.check_output(["ldd", program], text=True)
    for file in [*BASE_LIBRARIES.findall(linked), CERTIFICATES]:
        copy(file, folder / "base/files" / file.lstrip("/"))
    (folder / "base/Dockerfile").write_text("FROM scratch\nCOPY files /\n")
    base = re.findall(r"(?m)^FROM (\S+)", DOCKERFILE.read_text())[-1]
    run(f"--tag={base}", str(folder / "base"))

    copy(program, folder / "built/src/target/release/davit-controller")
    run(f"--file={DOCKERFILE}", f"--build-context=build={folder / 'built'}", f"--tag={IMAGE}", str(ROOT))


def service_account(api: Api, folder: Path) -> list[str]:
    """The flags that give a container what the kubelet gives a pod."""
    cluster = json.loads(Path(api.kubeconfig).read_text())["clusters"][0]["cluster"]
    folder.mkdir()
    (folder / "token").write_text(install_chart(api))
    (folder / "namespace").write_text("kube-system")
    (folder / "ca.crt").write_bytes(base64.b64decode(cluster["certificate-authority-data"]))
    host, port = api.address.split(":")
    variables = {"KUBERNETES_SERVICE_HOST": host, "KUBERNETES_SERVICE_PORT": port, **VARIABLES}
    mount = f"--volume={folder}:/var/run/secrets/kubernetes.io/serviceaccount:ro"
    return [mount, *(f"--env={name}={value}" for name, value in variables.items())]


def page(port: int, path: str) -> str:
    with contextlib.suppress(OSError), urllib.request.urlopen(f"http://127.0.0.1:{port}{path}") as response:
        return str(response.read().decode())
    return ""


def start(folder: Path, buildah: list[str], api: Api) -> None:
    flags = service_account(api, folder / "account")
    pod: Json = json.loads(
        api.kubectl("get", "--namespace=kube-system", "deployment/davit-controller", "-ojson")
    )
    pod = pod["spec"]["template"]["spec"]
    container, security = pod["containers"][0], pod["securityContext"]
    image = json.loads(subprocess.check_output([*buildah, "inspect", "--type=image", IMAGE]))["OCIv1"][
        "config"
    ]
    user = f"{security['runAsUser']}:{security['runAsGroup']}"
    check(image["User"] == user, "the image's user is that of the chart", image)

    # buildah would otherwise ask for higher limits than a process here may have.
    limits = ["--ulimit=nofile=1024:1024", "--ulimit=nproc=1024:1024"]
    name = subprocess.check_output([*buildah, "from", "--pull=never", *limits, IMAGE], text=True).strip()
    confined = ["--isolation=chroot", "--network=host", "--cap-drop=all", *flags]
    argv = [*buildah, "run", *confined, name, *image["Entrypoint"], *container["args"]]
    ports = {port["name"]: port["containerPort"] for port in container["ports"]}
    with background(argv, dict(os.environ), folder / "log") as process:
        # The sandbox's own controller leads, so this one stands by and calls no AWS.
        for probe in ("livenessProbe", "readinessProbe"):
            get = container[probe]["httpGet"]
            answer = process.until(probe, partial(page, ports[get["port"]], get["path"]))
            check(answer == "ok\n", f"its {probe} passes", answer)
        metrics = page(ports["metrics"], "/metrics")
        check("davit_controller_acting 0" in metrics, "it serves its metrics", metrics)


def main() -> None:
    isolate()
    with tempfile.TemporaryDirectory() as name, sandbox(nodes=0) as kubeconfig:
        folder = Path(name)
        buildah = [
            "buildah",
            "--storage-driver=vfs",
            f"--root={folder / 'storage'}",
            f"--runroot={folder / 'run'}",
        ]
        build(folder, buildah, shutil.which("davit-controller") or "davit-controller")
        start(folder, buildah, Api(kubeconfig))


if __name__ == "__main__":
    main()
