"""Keeps one comment on a pull request equal to a file: comment.py FILE"""

import itertools
import json
import os
import sys
import urllib.error
import urllib.request
from pathlib import Path
from typing import Any

PAGE_SIZE = 100
TRUSTED_AUTHORS = {"OWNER", "MEMBER", "COLLABORATOR"}


def call(method: str, path: str, body: dict[str, str] | None = None) -> Any:  # noqa: ANN401
    request = urllib.request.Request(
        f"{os.environ['GITHUB_API_URL']}/repos/{os.environ['GITHUB_REPOSITORY']}/issues/{path}",
        method=method,
        data=None if body is None else json.dumps(body).encode(),
        headers={"Authorization": f"Bearer {os.environ['TOKEN']}", "Content-Type": "application/json"},
    )
    with urllib.request.urlopen(request, timeout=60) as response:
        return json.load(response)


def earlier_comment(pull_request: str, marker: str) -> Any:  # noqa: ANN401
    """A stranger's comment that copies the marker does not count."""
    for page in itertools.count(1):
        comments = call("GET", f"{pull_request}/comments?per_page={PAGE_SIZE}&page={page}")
        for comment in comments:
            is_ours = comment["user"]["type"] == "Bot" or comment["author_association"] in TRUSTED_AUTHORS
            if is_ours and comment["body"].startswith(marker):
                return comment
        if len(comments) < PAGE_SIZE:
            return None


def main() -> None:
    pull_request, marker = os.environ["PULL_REQUEST"], f"<!-- davit {os.environ['KEY']} -->\n"
    body = {"body": marker + Path(sys.argv[1]).read_text(encoding="utf-8")}
    try:
        earlier = earlier_comment(pull_request, marker)
        if earlier is None:
            call("POST", f"{pull_request}/comments", body)
        elif earlier["body"].strip() != body["body"].strip():
            call("PATCH", f"comments/{earlier['id']}", body)
    except urllib.error.HTTPError as error:
        if error.code != 403:
            sys.exit(f"error: GitHub refused the comment: {error}")
        print("::warning::This token may not comment, as on a fork. The review is in the job's summary.")


if __name__ == "__main__":
    main()
