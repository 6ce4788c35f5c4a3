"""Runs other projects' controllers where they can reach nothing but this script's own servers."""

import contextlib
import fcntl
import os
import socket
import struct
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")

SIOCSIFFLAGS = 0x8914
IFF_UP = 1


def is_isolated() -> bool:
    """Whether no address but that of loopback has a route."""
    return len(Path("/proc/net/route").read_text().splitlines()) <= 1 and "DAVIT_ISOLATED" in os.environ


def isolate() -> None:
    """Starts this script again in a network namespace that has only loopback. Call it first."""
    if not is_isolated():
        argv = ["unshare", *(["--map-root-user"] if os.geteuid() else []), "--net", *sys.orig_argv]
        os.execvpe(argv[0], argv, {**os.environ, "DAVIT_ISOLATED": "1"})
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))


@dataclass(frozen=True)
class Process:
    child: "subprocess.Popen[bytes]"
    log_file: Path

    def log(self) -> str:
        return self.log_file.read_text()

    def cpu_seconds(self) -> float:
        # This is the clock that clock_getcpuclockid(3) returns, which Python does not offer.
        return time.clock_gettime(~self.child.pid << 3 | 2)

    def until(self, what: str, ask: Callable[[], T | None], seconds: float = 300, pause: float = 0.5) -> T:
        """Polls until the answer is true, and returns it. It fails if the process ends first."""
        deadline = time.monotonic() + seconds
        while not (answer := ask()):
            if self.child.poll() is not None or time.monotonic() > deadline:
                raise TimeoutError(f"waited in vain for {what}; {self.log_file} ends:\n{self.log()[-3000:]}")
            time.sleep(pause)
        return answer


@contextlib.contextmanager
def background(argv: list[str], env: dict[str, str], log_file: Path) -> Iterator[Process]:
    """Runs a program that has no variables but `env`, and appends its output to the file."""
    if not is_isolated():
        sys.exit(f"{argv[0]} may listen on every interface: call isolate() first")
    with log_file.open("ab") as log:
        child = subprocess.Popen(argv, env=env, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
    try:
        yield Process(child, log_file)
    finally:
        child.terminate()
        child.wait()
