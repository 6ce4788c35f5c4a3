"""Reads a Markdown page of the manual: its anchors, its links and its `sh` blocks."""

import re
import shlex
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from markdown_it import MarkdownIt
from markdown_it.token import Token

MARK = re.compile(r"<!--\s*ci:(.*?)-->", re.DOTALL)
HTML_LINK = re.compile(r'\b(?:src|href)="([^"]*)"')
OTHER_SHELLS = {"bash", "console", "shell", "zsh"}


@dataclass
class Block:
    """A fenced `sh` block, and what the comment above it asks for."""

    line: int
    script: str
    folder: str = "."
    sandbox: list[str] | None = None
    status: int = 0
    why_not_run: str | None = None

    def obey(self, mark: str) -> None:
        if reason := re.fullmatch(r"not run: (\S.*)", mark, re.DOTALL):
            self.why_not_run = reason[1]
            return
        for part in mark.split(";"):
            match shlex.split(part):
                case ["in", folder]:
                    self.folder = folder
                case ["sandbox", *args]:
                    self.sandbox = args
                case ["exits", status] if status.isdigit():
                    self.status = int(status)
                case _:
                    raise ValueError(f"`{part.strip()}` is not in, sandbox, exits or `not run: REASON`")


@dataclass
class Page:
    anchors: set[str] = field(default_factory=set)
    links: list[tuple[int, str]] = field(default_factory=list)
    blocks: list[Block] = field(default_factory=list)
    faults: list[tuple[int, str]] = field(default_factory=list)


def read(path: Path) -> Page:
    tokens = MarkdownIt("commonmark").enable("table").parse(path.read_text("utf-8"))
    page = Page()
    headings: Counter[str] = Counter()
    line = 1
    for before, token, after in zip([None, *tokens], tokens, [*tokens[1:], None], strict=False):
        line = token.map[0] + 1 if token.map else line
        page.links += [(line, link) for link in links(token)]
        if token.type == "heading_open" and after:
            name = anchor(after)
            page.anchors.add(f"{name}-{headings[name]}" if headings[name] else name)
            headings[name] += 1
        elif language(token) in OTHER_SHELLS:
            page.faults.append((line, "call this block `sh` to have it run, or `text`"))
        elif mark(token) is not None and language(after) != "sh":
            page.faults.append((line, "this comment is not right above an `sh` block"))
        elif language(token) == "sh":
            block = Block(line, token.content)
            try:
                if (text := mark(before)) is not None:
                    block.obey(text)
                page.blocks.append(block)
            except ValueError as fault:
                page.faults.append((line, str(fault)))
    return page


def language(token: Token | None) -> str | None:
    return token.info.strip().partition(" ")[0] if token and token.type == "fence" else None


def mark(token: Token | None) -> str | None:
    found = MARK.search(token.content) if token and token.type == "html_block" else None
    return found[1].strip() if found else None


def anchor(heading: Token) -> str:
    """As GitHub makes it."""
    text = "".join(part.content for part in heading.children or [])
    return re.sub(r"[^\w\- ]", "", text.lower()).replace(" ", "-")


def links(token: Token) -> list[str]:
    if token.type in ("html_block", "html_inline"):
        return HTML_LINK.findall(token.content)
    own = [str(token.attrs[name]) for name in ("href", "src") if name in token.attrs]
    return own + [link for child in token.children or [] for link in links(child)]
