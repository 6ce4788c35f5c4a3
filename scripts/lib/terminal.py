"""Runs a command on a pseudo-terminal, and keeps what the screen showed and when."""

import itertools
import os
import pty
import select
import shlex
import subprocess
import termios
import time
from dataclasses import dataclass

import pyte
from pyte.screens import Char

SECONDS_BETWEEN_FRAMES = 0.25
QUIET_SECONDS = 0.02


@dataclass(frozen=True)
class Span:
    """Neighbouring cells of one style."""

    column: int
    text: str
    color: str
    bold: bool
    faint: bool


Line = tuple[Span, ...]


@dataclass(frozen=True)
class Frame:
    seconds: float
    lines: tuple[Line, ...]


class Screen(pyte.Screen):
    def select_graphic_rendition(self, *attrs: int) -> None:
        """pyte knows no faint text, so its italics stand in for that."""
        super().select_graphic_rendition(*(3 if attr == 2 else attr for attr in attrs))

    def line(self, row: int) -> Line:
        def style(cell: Char) -> tuple[str, bool, bool]:
            return cell.fg, cell.bold, cell.italics

        spans, column = [], 0
        for key, group in itertools.groupby((self.buffer[row][x] for x in range(self.columns)), style):
            text = "".join(cell.data for cell in group)
            if text.strip():
                spans.append(Span(column + len(text) - len(text.lstrip()), text.strip(), *key))
            column += len(text)
        return tuple(spans)


def record(argv: list[str], columns: int, rows: int) -> list[Frame]:
    """The first frame shows the command alone, and the last what it left. It must succeed."""
    screen = Screen(columns, rows)
    stream = pyte.ByteStream(screen)
    stream.feed(f"\x1b[2m$\x1b[0m \x1b[1m{shlex.join(argv)}\x1b[0m\r\n".encode())
    start = time.monotonic()

    def frame() -> Frame:
        return Frame(time.monotonic() - start, tuple(screen.line(row) for row in range(rows)))

    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (rows, columns))
    env = {name: value for name, value in os.environ.items() if "NO_COLOR" not in name}
    env["TERM"] = "xterm-256color"
    frames = [frame()]
    with subprocess.Popen(argv, stdin=theirs, stdout=theirs, stderr=theirs, env=env) as child:
        os.close(theirs)
        while data := read(ours):
            stream.feed(data)
            is_due = time.monotonic() - start >= frames[-1].seconds + SECONDS_BETWEEN_FRAMES
            # A screen that is still being written is torn.
            if is_due and not select.select([ours], [], [], QUIET_SECONDS)[0]:
                frames.append(frame())
    os.close(ours)
    if child.returncode:
        raise SystemExit("\n".join([*screen.display, f"error: it ended with {child.returncode}"]))
    return [*frames, frame()]


def read(terminal: int) -> bytes:
    """Empty once the other side is closed, which Linux reports as an error."""
    try:
        return os.read(terminal, 1 << 16)
    except OSError:
        return b""
