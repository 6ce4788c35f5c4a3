"""Draws the README's pictures from real runs: pictures.py FOLDER, in examples/shop, in a sandbox."""

import itertools
import re
import subprocess
import sys
from collections.abc import Iterator, Sequence
from html import escape
from pathlib import Path

from terminal import Frame, Line, Span, record

COLUMNS = 116
CELL_WIDTH, CELL_HEIGHT, BASELINE, MARGIN = 8, 18, 13, 16
SECONDS_ON_LAST_FRAME = 6
COLORS = {
    "default": "#e6edf3",
    "red": "#ff7b72",
    "green": "#56d364",
    "brown": "#e3b341",
    "cyan": "#56d4dd",
    "blue": "#79c0ff",
    "magenta": "#d2a8ff",
}
# Drawn as shapes, since fonts leave gaps between them.
BLOCK_OPACITY = {"█": 0.9, "▒": 0.45, "░": 0.14}
STYLE = (
    "text{font:13.3px ui-monospace,Menlo,Consolas,'DejaVu Sans Mono',monospace;white-space:pre}"
    ".bold text{font-weight:700}.faint{opacity:.6}"
)


def shapes(span: Span) -> Iterator[str]:
    """Each word is fitted to its cells, so columns line up in any font."""
    for piece in re.finditer(r"([█▒░])\1*|[^█▒░ ]+(?: [^█▒░ ]+)*", span.text):
        x, width = (span.column + piece.start()) * CELL_WIDTH, len(piece[0]) * CELL_WIDTH
        if piece[1]:
            yield f'<rect x="{x}" y="3" width="{width}" height="11" opacity="{BLOCK_OPACITY[piece[1]]}"/>'
        else:
            yield f'<text x="{x}" y="{BASELINE}" textLength="{width}">{escape(piece[0], quote=False)}</text>'


def drawn(line: Line) -> str:
    def group(span: Span) -> str:
        classes = " ".join(name for name, is_on in [("bold", span.bold), ("faint", span.faint)] if is_on)
        color = "" if span.color == "default" else f' fill="{COLORS[span.color]}"'
        return f"<g{color}" + (f' class="{classes}">' if classes else ">") + "".join(shapes(span)) + "</g>"

    return "".join(map(group, line))


def height(frames: Sequence[Frame]) -> int:
    rows = max(row + 1 for frame in frames for row, line in enumerate(frame.lines) if line)
    return rows * CELL_HEIGHT + 2 * MARGIN


def svg(frames: Sequence[Frame], style: str = "") -> str:
    """The frames stand one below the other, as on a film. A line is drawn once, however often it shows."""
    lines = dict.fromkeys(line for frame in frames for line in frame.lines if line)
    names = {line: f"l{index}" for index, line in enumerate(lines)}
    width, pitch = COLUMNS * CELL_WIDTH + 2 * MARGIN, height(frames)
    film = (
        "".join(
            f'<use href="#{names[line]}" y="{index * pitch + row * CELL_HEIGHT}"/>'
            for row, line in enumerate(frame.lines)
            if line
        )
        for index, frame in enumerate(frames)
    )
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{pitch}"',
        f' viewBox="0 0 {width} {pitch}">',
        f"<style>{STYLE}{style}</style><defs>",
        *(f'<g id="{name}">{drawn(line)}</g>' for line, name in names.items()),
        '</defs><rect width="100%" height="100%" rx="8" fill="#0d1117"/>',
        f'<g transform="translate({MARGIN} {MARGIN})" fill="{COLORS["default"]}"><g id="film">',
        *film,
        "</g></g></svg>\n",
    ]
    return "\n".join(parts)


def animated(recording: Sequence[Frame]) -> str:
    """Plays at the recorded pace. Where nothing may move, it shows the frame from the middle of the run."""
    frames = [next(same) for _, same in itertools.groupby(recording, lambda frame: frame.lines)]
    seconds, pitch = frames[-1].seconds + SECONDS_ON_LAST_FRAME, height(frames)

    def shift(index: int) -> str:
        return f"transform:translateY({-index * pitch}px)"

    times = [*(frame.seconds for frame in frames), seconds]
    steps = (f"{100 * at / seconds:.2f}%{{{shift(min(i, len(frames) - 1))}}}" for i, at in enumerate(times))
    return svg(
        frames,
        f"#film{{{shift(len(frames) // 2)}}}@keyframes play{{{''.join(steps)}}}"
        "@media(prefers-reduced-motion:no-preference)"
        f"{{#film{{animation:play {seconds:.2f}s step-end infinite}}}}",
    )


def main(folder: Path) -> None:
    plan = record("davit -e production plan".split(), COLUMNS, rows=100)
    (folder / "plan.svg").write_text(svg(plan[-1:]), "utf-8")
    rollout = record("davit -e production apply --provision --suppress-diff".split(), COLUMNS, rows=40)
    (folder / "rollout.svg").write_text(animated(rollout), "utf-8")
    # The shop after a peak: the nodes are still there, and most of the pods have gone.
    for words in ["scale deployments --all --replicas=2", "rollout status deployments"]:
        subprocess.run(["kubectl", "--namespace=shop", *words.split()], check=True, stdout=subprocess.DEVNULL)
    savings = record("davit savings".split(), COLUMNS, rows=100)
    (folder / "savings.svg").write_text(svg(savings[-1:]), "utf-8")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
