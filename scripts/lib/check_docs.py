"""Checks the manual's links and runs its `sh` blocks: check_docs.py [PAGE...]

docs/contributing.md describes the comments that say where and how a block runs.
"""

import contextlib
import json
import os
import re
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pages

ROOT = Path(__file__).resolve().parents[2]
PROGRAMS = ("davit", "davit-controller")
REPOSITORY_PATH = re.compile(r"(charts|crates|docs|examples|scripts)/[\w./-]+")
BLOCK_SECONDS = 600


def broken_link(page: Path, link: str) -> str | None:
    """Links to other sites are not followed."""
    url = urlsplit(link)
    if url.scheme:
        return None
    target = page.parent / unquote(url.path) if url.path else page
    if not target.exists():
        return f"{link}: there is no such file"
    if url.fragment and target.suffix == ".md" and unquote(url.fragment) not in pages.read(target).anchors:
        return f"{link}: there is no such heading"
    return None


def simple_commands(script: str) -> Iterator[list[str]]:
    """The words between the shell's operators. What follows `--` counts as a command too."""
    script = re.sub(r"<<-?\s*['\"]?(\w+)['\"]?(.*\n)(?s:.*?)^\s*\1$", r"\2", script, flags=re.MULTILINE)
    script = re.sub(r"(^|\s)#.*", "", script.replace("\\\n", " "), flags=re.MULTILINE)
    lexer = shlex.shlex(script, posix=True, punctuation_chars="();<>|&\n")
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t", True, ""
    words: list[str] = []
    for word in lexer:
        if word == "--" or (word and not word.strip(lexer.punctuation_chars)):
            yield words
            words = []
        elif words or not re.match(r"\w+=|(if|then|else|do|until|while|exec|time|!)$", word):
            words.append(word)
    yield words


@dataclass(frozen=True)
class Workplace:
    """A copy of the repository, and an environment with no cluster and no cloud account."""

    checkout: Path
    env: dict[str, str]

    def complaint(self, argv: list[str], status: int = 0, folder: str = ".") -> str | None:
        """All that `argv` prints, unless it ends with `status`."""
        with tempfile.TemporaryFile("w+") as output:
            child = subprocess.Popen(
                argv,
                cwd=self.checkout / folder,
                env=self.env,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
            try:
                ended = child.wait(BLOCK_SECONDS)
            except subprocess.TimeoutExpired:
                ended = None
            finally:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(child.pid, signal.SIGKILL)
                child.wait()
            if ended == status:
                return None
            output.seek(0)
            how = "did not end" if ended is None else f"ended with {ended}, not {status}"
            return f"{argv[0]} {how}:\n{output.read()}"

    def run(self, block: pages.Block) -> Iterator[str | None]:
        argv = ["bash", "-euo", "pipefail", "-c", block.script]
        if block.sandbox is not None:
            argv = ["davit", "sandbox", *block.sandbox, "--", *argv]
        yield self.complaint(argv, block.status, block.folder)

    def inspect(self, block: pages.Block) -> Iterator[str | None]:
        """Checks what can be checked without running it."""
        if fault := self.complaint(["bash", "-n", "-c", block.script]):
            yield fault
            return
        for words in simple_commands(block.script):
            # The parser reads the flags before `--help`, and nothing runs.
            if words and words[0] in PROGRAMS:
                yield self.complaint([*words, "--help"])
            for word in filter(REPOSITORY_PATH.fullmatch, words):
                yield None if (self.checkout / word).exists() else f"there is no {word}"


@contextlib.contextmanager
def workplace() -> Iterator[Workplace]:
    with tempfile.TemporaryDirectory() as home, socket.socket() as refuser:
        # A port of our own that takes no connection: without it, clients try their default servers.
        refuser.bind(("127.0.0.1", 0))
        nowhere = f"http://127.0.0.1:{refuser.getsockname()[1]}"
        kubeconfig = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "none", "cluster": {"server": nowhere}}],
            "users": [{"name": "none", "user": {}}],
            "contexts": [{"name": "none", "context": {"cluster": "none", "user": "none"}}],
            "current-context": "none",
        }
        Path(home, "kubeconfig").write_text(json.dumps(kubeconfig))
        checkout = Path(home, "davit")
        shutil.copytree(
            ROOT, checkout, symlinks=True, ignore=shutil.ignore_patterns(".git", ".tools", "target")
        )
        # A review compares with a commit.
        git = ["git", "-c", "user.name=davit", "-c", "user.email=", "-c", "commit.gpgsign=false"]
        for arguments in (["init"], ["add", "--all"], ["commit", "--message", "The manual"]):
            subprocess.run([*git, *arguments], cwd=checkout, check=True, capture_output=True)
        env = {
            "PATH": os.environ["PATH"],
            "HOME": home,
            "KUBECONFIG": f"{home}/kubeconfig",
            "AWS_ENDPOINT_URL": nowhere,
            "AWS_ACCESS_KEY_ID": "testing",
            "AWS_SECRET_ACCESS_KEY": "testing",
            "AWS_EC2_METADATA_DISABLED": "true",
            "HELMFILE_UPGRADE_NOTICE_DISABLED": "1",
        }
        yield Workplace(checkout, env)


def faults(path: Path, tally: Counter[str]) -> Iterator[tuple[int, str | None]]:
    page = pages.read(path)
    yield from page.faults
    tally["links"] += sum(not urlsplit(link).scheme for _, link in page.links)
    yield from ((line, broken_link(path, link)) for line, link in page.links)
    if not page.blocks:
        return
    with workplace() as place:
        for block in page.blocks:
            start = time.monotonic()
            found = place.inspect(block) if block.why_not_run else place.run(block)
            yield from ((block.line, fault) for fault in found)
            tally["not run" if block.why_not_run else "run"] += 1
            took = f"ran in {time.monotonic() - start:.1f} s"
            outcome = f"not run: {block.why_not_run}" if block.why_not_run else took
            print(f"{os.path.relpath(path)}:{block.line}: {outcome}", flush=True)


def main(names: list[str]) -> int:
    patterns = ["*.md", "*/*.md", "examples/*/*.md", "crates/*/data/*.md"]
    paths = [Path(name) for name in names] or [p for pattern in patterns for p in sorted(ROOT.glob(pattern))]
    tally: Counter[str] = Counter()
    for path in paths:
        for line, fault in faults(path, tally):
            if fault:
                tally["faults"] += 1
                print(f"error: {os.path.relpath(path)}:{line}: {fault}", file=sys.stderr, flush=True)
    print(
        f"{len(paths)} pages, {tally['links']} links, {tally['run']} blocks run,",
        f"{tally['not run']} not run, {tally['faults']} faults",
    )
    return 1 if tally["faults"] else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
