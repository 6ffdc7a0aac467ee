"""In a kept block, no visible character is lost, doubled or joined to its neighbour.

html5lib, which shares no code with our parser, says what the page shows.
"""

import random
import re

import html5lib
import pytest

from dataprep_assets.corpus.pages.faithful import faithful_text

# None of these has a character that the renderer adds, so those can be taken out again.
TEXTS = [
    *["tide", "Größe", "不", "值", "≤", "×", "ไม่", "לא", "नहीं", "x", "é", "!", "🙂", "%", "/", "="],
    *[
        "&lt;",
        "&amp;",
        "&#x4e0d;",
        "&notin;",
        " ",
        " ",
        " ",
        "\n",
        "\t ",
        "&nbsp;",
        "\u3000",
        "<!-- c -->",
    ],
]
INLINE = ["b", "i", "span", "code", "em", "kbd", "font", "u", "small", "abbr", "my-tag", "label"]
INLINE += ["sup", "sub", "del", "q", 'span aria-hidden="true"']
UNSEEN = ["<script>no</script>", "<style>no</style>", "<span hidden>no</span>", "<wbr>", "<a></a>"]
BREAKS = {"p", "div", "h2", "pre", "li", "td", "th", "br", "blockquote", "dt", "dd", "section"}
BREAKS |= {"ul", "ol", "dl", "table"}
ADDED = re.compile(r"\d+\.|[-|>^_{}~“”]")


def inline(rng, depth=0):
    parts = []
    for _ in range(rng.randint(0, 5)):
        if (roll := rng.random()) < 0.55 or depth > 2:
            parts.append(rng.choice(TEXTS))
        elif roll < 0.65:
            parts.append(rng.choice([*UNSEEN, "<br>", '<i class="nav comment">x</i>']))
        else:
            tag = rng.choice(INLINE)
            # Real pages leave some formatting open.
            end = "" if tag in ("b", "i", "font") and rng.random() < 0.2 else f"</{tag.split()[0]}>"
            parts.append(f"<{tag}>{inline(rng, depth + 1)}{end}")
    return "".join(parts)


def sentence(rng):
    link = f'<a href="/a">{rng.choice(TEXTS)}</a>' if rng.random() < 0.3 else ""
    return f"{inline(rng)}keeper{link}{inline(rng)}!"


def blocks(rng, depth=0):
    def content():
        return blocks(rng, depth + 1) if depth < 2 and rng.random() < 0.3 else sentence(rng)

    def some(start, end=""):
        return "".join(f"{start}{content()}{end}" for _ in range(rng.randint(1, 3)))

    kinds = [
        lambda: f"<p>{sentence(rng)}",
        lambda: f"<h2>{sentence(rng)}</h2>",
        lambda: f"<pre>{sentence(rng)}</pre>",
        lambda: sentence(rng),
        lambda: some("<div>", "</div>"),
        lambda: f"<blockquote>{content()}</blockquote>",
        lambda: f"<ul>{some('<li>')}</ul>",
        lambda: f"<ol>{some('<li>', '</li>')}</ol>",
        lambda: f"<dl><dt>{sentence(rng)}{some('<dd>')}</dl>",
        lambda: f"<table><tr>{some('<th>')}<tr><td></td>{some('<td>')}</table>",
    ]
    return "".join(rng.choice(kinds)() for _ in range(rng.randint(1, 4)))


def shown(element):
    if not isinstance(element.tag, str) or element.tag in ("script", "style"):
        return ""
    if element.get("hidden") is not None:
        return ""
    gap = " " if element.tag in BREAKS else ""
    inside = "".join(shown(child) + (child.tail or "") for child in element)
    return f"{gap}{element.text or ''}{inside}{gap}"


@pytest.mark.parametrize("seed", range(8))
def test_the_words_are_those_that_an_independent_parser_sees(seed):
    rng = random.Random(seed)
    for _ in range(100):
        page = f"<!DOCTYPE html><article><p>First.</p>{blocks(rng)}<p>Last.</p></article>"
        expected = shown(html5lib.parse(page, namespaceHTMLElements=False)).split()
        assert ADDED.sub("", faithful_text(page)).split() == expected, page
