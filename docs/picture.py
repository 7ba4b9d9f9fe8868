"""Make feedback.svg, the README's picture, from a real check of a sample submission."""

import os
import re
import subprocess
import sys
from html import escape
from pathlib import Path

HERE = Path(__file__).resolve().parent
COMMAND = ["pytest", "checks/", "--submission=tests/submissions/wrong-mean-ttft"]
COLUMNS, LETTER, LINE, MARGIN = 84, 8.4, 18, 16
STYLES = {"1": "font-weight:bold", "31": "fill:#ff7b72", "32": "fill:#7ee787", "33": "fill:#e3b341"}


def spans(line: str) -> str:
    parts, style = [], []
    for code, text in re.findall(r"\x1b\[(\d+)m|([^\x1b]+)", line):
        if code:
            style = [*style, STYLES[code]] if code in STYLES else []
        else:
            parts.append(f'<tspan style="{";".join(style)}">{escape(text)}</tspan>')
    return "".join(parts)


said = subprocess.run(
    [sys.executable, "-m", *COMMAND, "--color=yes", "--no-header", "-p", "no:cacheprovider"],
    cwd=HERE.parent,
    env=os.environ | {"COLUMNS": str(COLUMNS)},
    capture_output=True,
    text=True,
    check=False,
).stdout
lines = [f"$ {' '.join(COMMAND)}", *said.splitlines()]
width, height = round(COLUMNS * LETTER) + 2 * MARGIN, len(lines) * LINE + 2 * MARGIN
rows = [
    f'<text x="{MARGIN}" y="{MARGIN + (row + 0.8) * LINE:.0f}" xml:space="preserve">{text}</text>\n'
    for row, text in enumerate(map(spans, lines))
    if text
]
(HERE / "feedback.svg").write_text(
    f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" fill="#e6edf3"\n'
    ' font-family="DejaVu Sans Mono, Menlo, Consolas, monospace" font-size="13.9">\n'
    f'<rect width="100%" height="100%" rx="8" fill="#0d1117"/>\n{"".join(rows)}</svg>\n'
)
