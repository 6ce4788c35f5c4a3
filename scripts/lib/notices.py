"""Prints the licences of the crates that programs are built from: notices.py PLATFORM PACKAGE..."""

import json
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

NOTICE_NAMES = ("LICENSE", "LICENCE", "COPYING", "NOTICE")


def cargo(*args: str) -> str:
    return subprocess.run(["cargo", *args, "--locked"], check=True, stdout=subprocess.PIPE, text=True).stdout


def notices(crate: Path) -> list[str]:
    """Also those in its folders, where a crate keeps the C library that it wraps."""
    files = (path for path in crate.rglob("*") if path.name.upper().startswith(NOTICE_NAMES))
    texts = (path for path in sorted(files) if path.is_file() and path.suffix != ".rs")
    return [path.read_text("utf-8", "replace").strip() for path in texts]


def main(platform: str, packages: list[str]) -> None:
    chosen = [f"--package={name}" for name in packages]
    tree = cargo("tree", "--edges=normal", "--prefix=none", f"--target={platform}", *chosen)
    linked = {tuple(line.split()[:2]) for line in tree.splitlines()}
    metadata = json.loads(cargo("metadata", "--format-version=1", f"--filter-platform={platform}"))

    print("These programs are built from the following crates. The licence texts come after the list.\n")
    holders: defaultdict[str, dict[str, None]] = defaultdict(dict)
    for crate in metadata["packages"]:
        if crate["source"] and (crate["name"], f"v{crate['version']}") in linked:
            print(f"{crate['name']} {crate['version']}: {crate['license'] or 'see below'}")
            for text in notices(Path(crate["manifest_path"]).parent):
                holders[text][crate["name"]] = None
    for text, names in holders.items():
        print(f"\n{'=' * 79}\nFrom {', '.join(names)}:\n\n{text}")


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2:])
