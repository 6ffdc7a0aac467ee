"""Reads the code blocks of a page, and follows a guide as its reader would."""

import os
import re
import subprocess
import sys
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
_VARYING = re.compile(r"\b[0-9a-f]{16}\b|\d[\d,.]*|█+")


def code_blocks(page):
    """Return each block's language, its title or None, and its text."""
    fences = (one for one in MarkdownIt().parse(page.read_text()) if one.type == "fence")
    infos = ((re.match(r'(\w*)(?: title="(.+)")?', one.info), one.content) for one in fences)
    return [(info[1], info[2], text) for info, text in infos]


def _masked(line):
    """The example's text comes from the running Python, so its figures and plurals vary."""
    return " ".join(word.removesuffix("s") for word in _VARYING.sub("0", line).split())


def assert_shows(expected, output):
    """Each expected line must come in the output, in order. An ellipsis stands for anything."""
    lines = map(_masked, output.splitlines())
    for wanted in filter(None, map(_masked, expected.splitlines())):
        pattern = ".*".join(re.escape(part.strip()) for part in wanted.split("…"))
        is_shown = wanted == "…" or any(re.fullmatch(pattern, line) for line in lines)
        assert is_shown, f"{wanted!r} is missing from:\n{output}"


def follow(name, folder):
    """Save a guide's files, run its commands and check what they print. Return the last folder."""
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    output, environment = "", os.environ | {"PATH": path}
    for language, title, text in code_blocks(ROOT / "docs" / "guides" / name):
        if title:
            (folder / title).write_text(text)
        elif language == "text":
            assert_shows(text, output)
        elif not text.startswith("pip install"):
            assert language == "sh"
            command = ["bash", "-ec", f"exec 2>&1\n{text}echo; pwd"]
            done = subprocess.run(command, cwd=folder, env=environment, capture_output=True)
            output = done.stdout.decode()
            assert done.returncode == 0, output
            folder = Path(output.splitlines()[-1])
    return folder
