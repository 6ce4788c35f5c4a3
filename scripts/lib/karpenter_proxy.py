"""Makes Karpenter's kwok provider look like its AWS provider, from between it and the API server.

Karpenter keeps only the pools and claims whose class is its provider's, and davit only those of an
EC2NodeClass. So that both can own the same objects, this renames the class in each request and reply,
and gives each of the provider's Nodes an instance in the account. Karpenter itself is unchanged.
"""

import contextlib
import http.client
import json
import re
import threading
from collections import defaultdict
from collections.abc import Iterator, Mapping
from concurrent.futures import Future
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import karpenter
import trial
from kube_api import NODES, Api
from moto_account import CLUSTER, Account

JSON = "application/json"
CLASS_REFERENCE = re.compile(r'(?<="nodeClassRef":)\{[^}]*\}')
KWOK_ID, AWS_ID = re.compile(r'kwok://[^"]+'), re.compile(r'aws:///[^"]+')


def class_label(reference: Mapping[str, str]) -> str:
    return f"{reference['group']}/{reference['kind'].lower()}"


def rename_class(text: str, old: Mapping[str, str], new: Mapping[str, str]) -> str:
    def rename(found: re.Match[str]) -> str:
        return json.dumps(new) if json.loads(found[0]) == old else found[0]

    return CLASS_REFERENCE.sub(rename, text).replace(class_label(old), class_label(new))


class Translation:
    def __init__(self, account: Account) -> None:
        self.account = account
        # Karpenter may write an id into the claim before it has created the Node.
        self.instances: defaultdict[str, Future[str]] = defaultdict(Future)
        self.kwok_ids: dict[str, str] = {}

    def launch(self, node_text: str) -> None:
        node = json.loads(node_text)
        labels, kwok_id = node["metadata"]["labels"], node["spec"]["providerID"]
        tags = {
            f"kubernetes.io/cluster/{CLUSTER}": "owned",
            "eks:eks-cluster-name": CLUSTER,
            "karpenter.sh/nodepool": labels["karpenter.sh/nodepool"],
            class_label(trial.CLASS): trial.CLASS["name"],
        }
        instance = self.account.launch(labels["node.kubernetes.io/instance-type"], tags)
        self.kwok_ids[instance] = kwok_id
        self.instances[kwok_id].set_result(instance)

    def to_cluster(self, text: str) -> str:
        text = KWOK_ID.sub(lambda found: self.instances[found[0]].result(timeout=120), text)
        return rename_class(text, karpenter.CLASS, trial.CLASS)

    def to_karpenter(self, text: str) -> str:
        text = AWS_ID.sub(lambda found: self.kwok_ids.get(found[0], found[0]), text)
        return rename_class(text, trial.CLASS, karpenter.CLASS)


@contextlib.contextmanager
def proxy(api: Api, account: Account) -> Iterator[str]:
    """Serves on loopback, and yields its URL."""
    translation = Translation(account)

    class Handler(BaseHTTPRequestHandler):
        def send(self, path: str, kind: str, body: bytes) -> http.client.HTTPResponse:
            headers = {"Content-Type": kind, "Accept": JSON, "User-Agent": self.headers["User-Agent"]}
            connection = api.connect()
            connection.request(self.command, path, body, {**headers, "Connection": "close"})
            return connection.getresponse()

        def forward(self) -> None:
            kind = self.headers.get("Content-Type", JSON)
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            if (self.command, self.path) == ("POST", NODES):
                # A dry run has the API server turn the Node from protobuf into JSON.
                with self.send(f"{NODES}?dryRun=All", kind, body) as decoded:
                    kind, body = JSON, decoded.read()
                translation.launch(body.decode())
            if "json" in kind:
                body = translation.to_cluster(body.decode()).encode()
            with (
                self.send(self.path, kind, body) as response,
                contextlib.suppress(OSError, http.client.IncompleteRead),
            ):
                self.send_response(response.status)
                self.send_header("Content-Type", JSON)
                self.end_headers()
                for line in response:
                    self.wfile.write(translation.to_karpenter(line.decode()).encode())

        do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = forward

        def log_message(self, *_: object) -> None:
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = 128

    with Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()
