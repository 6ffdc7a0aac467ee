"""Takes from a build's summary what it says to give a trainer."""

import subprocess


def _section(summary, trainer):
    lines = summary.splitlines()
    start = next(n for n, line in enumerate(lines) if line.startswith(f"  For {trainer}")) + 1
    stop = next((n for n in range(start, len(lines)) if lines[n][:4] != "    "), len(lines))
    return [line.strip() for line in lines[start:stop]]


def lines_for(summary, trainer):
    """The indented lines below the heading that names this trainer, without the comments."""
    return [line for line in _section(summary, trainer) if not line.startswith("#")]


def comments_for(summary, trainer):
    """The comments below the heading that names this trainer, as one text."""
    return "\n".join(line for line in _section(summary, trainer) if line.startswith("#"))


def flags_of(line):
    """Each flag with its values, as a shell gives them to a program."""
    words = subprocess.check_output(["bash", "-c", f"printf '%s\\0' {line}"], text=True)
    flags = {}
    for word in words.split("\0")[:-1]:
        if word.startswith("-"):
            values = flags[word] = []
        else:
            values.append(word)
    return flags
