"""A small client for the API server of a sandbox."""

import base64
import contextlib
import http.client
import json
import os
import socket
import ssl
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

Json = dict[str, Any]

NODES = "/api/v1/nodes"
PODS = "/api/v1/pods"
CLAIMS = "/apis/karpenter.sh/v1/nodeclaims"
POOLS = "/apis/karpenter.sh/v1/nodepools"


class Refused(Exception):
    """The API server answered with an error."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(f"HTTP {status}: {message}")
        self.status = status


def now() -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())


def holds(item: Json, condition: str) -> bool:
    conditions = item.get("status", {}).get("conditions", [])
    return any(found["type"] == condition and found["status"] == "True" for found in conditions)


def exchange(connection: http.client.HTTPConnection, method: str, path: str, body: Json | None) -> Json:
    kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
    connection.request(method, path, None if body is None else json.dumps(body), {"Content-Type": kind})
    response = connection.getresponse()
    text = response.read().decode()
    if response.status >= 400:
        raise Refused(response.status, text)
    answer: Json = json.loads(text)
    return answer


class Api:
    def __init__(self, kubeconfig: str) -> None:
        self.kubeconfig = kubeconfig
        config = json.loads(Path(kubeconfig).read_text())
        cluster, user = config["clusters"][0]["cluster"], config["users"][0]["user"]
        self.address = urlsplit(cluster["server"]).netloc
        authority = base64.b64decode(cluster["certificate-authority-data"]).decode()
        self.tls = ssl.create_default_context(cadata=authority)
        with tempfile.NamedTemporaryFile() as identity:
            identity.writelines(
                base64.b64decode(user[f"client-{part}-data"]) for part in ("certificate", "key")
            )
            identity.flush()
            self.tls.load_cert_chain(identity.name)

    def connect(self) -> http.client.HTTPSConnection:
        return http.client.HTTPSConnection(self.address, context=self.tls)

    def call(self, method: str, path: str, body: Json | None = None) -> Json:
        """A PATCH is a merge patch."""
        with contextlib.closing(self.connect()) as connection:
            return exchange(connection, method, path, body)

    def create_all(self, path: str, objects: Iterable[Json]) -> None:
        with contextlib.closing(self.connect()) as connection:
            for item in objects:
                exchange(connection, "POST", path, item)

    def items(self, path: str) -> list[Json]:
        return list(self.call("GET", path)["items"])

    def kubectl(self, *args: str, stdin: str = "") -> str:
        env = {**os.environ, "KUBECONFIG": self.kubeconfig}
        argv = ["kubectl", f"--cache-dir={Path(self.kubeconfig).parent / 'kubectl'}", *args]
        return subprocess.run(
            argv, input=stdin, env=env, text=True, check=True, stdout=subprocess.PIPE
        ).stdout

    def apply(self, *objects: Json) -> None:
        listed = {"apiVersion": "v1", "kind": "List", "items": objects}
        self.kubectl("apply", "--server-side", "--force-conflicts", "-f", "-", stdin=json.dumps(listed))

    def define(self, *args: str, stdin: str = "") -> None:
        """Applies the CRDs that these arguments of `kubectl apply` name, and waits until they are served."""
        self.kubectl("apply", "--server-side", "--force-conflicts", *args, stdin=stdin)
        self.kubectl("wait", "--for=condition=Established", "crd", "--all", "--timeout=2m")

    def open_watch(self, path: str, version: str) -> tuple[http.client.HTTPResponse, socket.socket]:
        connection = self.connect()
        while True:
            connection.request("GET", f"{path}?watch=1&resourceVersion={version}&timeoutSeconds=86400")
            events, link = connection.getresponse(), connection.sock
            if events.status == 200:
                return events, link
            refusal = Refused(events.status, events.read().decode())
            # The API server answers so until it has filled its cache for a new CRD.
            if refusal.status != 429:
                raise refusal
            time.sleep(0.5)

    @contextlib.contextmanager
    def watching(self, path: str, handle: Callable[[str, Json], None]) -> Iterator[None]:
        """Calls `handle`, on a thread, with each event's type and object. Present objects come first.

        A write of `handle` that finds its object gone or changed is dropped, since another event follows.
        If an event was missed or `handle` failed, leaving the block raises that error.
        """
        events, link = self.open_watch(path, "0")
        reopening, is_over = threading.Lock(), False

        def deliver(event: Json) -> None:
            if event["type"] == "ERROR":
                raise Refused(event["object"]["code"], event["object"]["message"])
            try:
                handle(event["type"], event["object"])
            except Refused as refusal:
                if refusal.status not in (404, 409):
                    raise

        def follow() -> None:
            nonlocal events, link
            version = 0
            while True:
                with contextlib.suppress(OSError, http.client.IncompleteRead), link, events:
                    for event in (json.loads(line) for line in events if line.endswith(b"\n")):
                        deliver(event)
                        version = max(version, int(event["object"]["metadata"]["resourceVersion"]))
                # The API server ends a watch whose reader falls behind.
                with reopening:
                    if is_over:
                        return
                    events, link = self.open_watch(path, str(version))

        with ThreadPoolExecutor(1) as thread:
            following = thread.submit(follow)
            try:
                yield
            finally:
                with reopening, contextlib.suppress(OSError):
                    is_over = True
                    # The TLS socket's own method would take its state away from under the reading thread.
                    socket.socket.shutdown(link, socket.SHUT_RDWR)
                following.result()
