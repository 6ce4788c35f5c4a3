"""A small AWS account in moto, on loopback: one EKS cluster, with a subnet and a security group."""

import contextlib
import json
import os
import re
import shutil
import socket
import urllib.request
from collections.abc import Iterator, Mapping
from pathlib import Path
from urllib.parse import urlencode

from processes import background

CLUSTER, REGION, ZONE = "shop", "us-east-1", "us-east-1a"
# The network namespace is the script's own, so any port is free.
ADDRESS = ("127.0.0.1", 5000)
URL = f"http://{ADDRESS[0]}:{ADDRESS[1]}"
VARIABLES = {
    "AWS_ENDPOINT_URL": URL,
    "AWS_ACCESS_KEY_ID": "testing",
    "AWS_SECRET_ACCESS_KEY": "testing",
    "AWS_EC2_METADATA_DISABLED": "true",
}


def post(service: str, path: str, kind: str, body: str) -> str:
    """moto reads the service from the signature, and does not check it."""
    signed = f"AWS4-HMAC-SHA256 Credential=testing/20260101/{REGION}/{service}/aws4_request, Signature=0"
    headers = {"Authorization": signed, "Content-Type": f"application/{kind}"}
    with urllib.request.urlopen(urllib.request.Request(URL + path, body.encode(), headers)) as response:
        return str(response.read().decode())


def query(service: str, action: str, wanted: str, parameters: Mapping[str, str]) -> list[str]:
    """Returns the texts of the reply's elements that are named `wanted`."""
    reply = post(service, "/", "x-www-form-urlencoded", urlencode({"Action": action, **parameters}))
    return re.findall(f"<{wanted}>(.*?)</{wanted}>", reply)


def numbered(prefix: str, name: str, value: str, pairs: Mapping[str, str]) -> dict[str, str]:
    """A list of pairs, as EC2's query protocol spells it."""
    listed = enumerate(pairs.items(), 1)
    return {
        f"{prefix}.{at}.{key}": text
        for at, pair in listed
        for key, text in zip((name, value), pair, strict=True)
    }


class Account:
    def __init__(self) -> None:
        vpc = query("ec2", "CreateVpc", "vpcId", {"CidrBlock": "10.0.0.0/16"})[0]
        subnet = {"VpcId": vpc, "CidrBlock": "10.0.0.0/18", "AvailabilityZone": ZONE}
        self.subnet = query("ec2", "CreateSubnet", "subnetId", subnet)[0]
        group = {"VpcId": vpc, "GroupName": "nodes", "GroupDescription": "nodes"}
        self.group = query("ec2", "CreateSecurityGroup", "groupId", group)[0]
        linux = {"Owner.1": "amazon", **numbered("Filter", "Name", "Value.1", {"architecture": "x86_64"})}
        self.image = query("ec2", "DescribeImages", "imageId", linux)[0]
        role = query("iam", "CreateRole", "Arn", {"RoleName": "node", "AssumeRolePolicyDocument": "{}"})[0]
        network = {"subnetIds": [self.subnet]}
        cluster = {"name": CLUSTER, "version": "1.34", "roleArn": role, "resourcesVpcConfig": network}
        post("eks", "/clusters", "json", json.dumps(cluster))

    def launch(self, instance_type: str, tags: Mapping[str, str]) -> str:
        """Returns the new instance's provider id."""
        request = {
            "ImageId": self.image,
            "InstanceType": instance_type,
            "MinCount": "1",
            "MaxCount": "1",
            "SubnetId": self.subnet,
            "SecurityGroupId.1": self.group,
            "TagSpecification.1.ResourceType": "instance",
            **numbered("TagSpecification.1.Tag", "Key", "Value", tags),
        }
        return f"aws:///{ZONE}/{query('ec2', 'RunInstances', 'instanceId', request)[0]}"

    def running(self) -> set[str]:
        """The provider ids of the instances that have not ended."""
        live = numbered("Filter", "Name", "Value.1", {"instance-state-name": "running"})
        return {f"aws:///{ZONE}/{found}" for found in query("ec2", "DescribeInstances", "instanceId", live)}


@contextlib.contextmanager
def account(folder: Path) -> Iterator[Account]:
    def listens() -> bool:
        with socket.socket() as probe:
            return probe.connect_ex(ADDRESS) == 0

    argv = [shutil.which("moto_server") or "moto_server", "-H", ADDRESS[0], "-p", str(ADDRESS[1])]
    with background(argv, {"PATH": os.environ["PATH"], **VARIABLES}, folder / "moto.log") as moto:
        moto.until("moto", listens)
        yield Account()
