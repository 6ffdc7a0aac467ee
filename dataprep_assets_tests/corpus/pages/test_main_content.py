"""On each kind of page, all that says KEEP comes out in order, and nothing that says DROP."""

import re
from itertools import count

import pytest

from dataprep_assets.corpus.pages.faithful import faithful_text

WORDS = "the keeper wrote down the height of the tide each morning and sent it to the office"
SHORT, LONG, NOISE = f"KEEP {WORDS}.", f"KEEP {f'{WORDS}, ' * 12}and slept.", f"DROP {WORDS}. "
LINKS = "<ul>" + '<li><a href="/a">DROP another page</a></li>' * 4 + "</ul>"
NEWS = '<meta property="og:type" content="article">'
AROUND = (
    f'<div id="cookie-notice"><p>{NOISE * 30}</p><button>DROP</button></div>'
    f'<header><h1><a href="/">DROP Harbour</a></h1><nav>{LINKS}</nav></header>'
    f'%s<div class="sidebar"><h3>DROP About</h3><p>{NOISE}</p></div><footer>{NOISE}</footer>'
)
COMMENT = f'<div class="comment"><p>{NOISE * 20}</p></div>'


def post(text, name="post"):
    profile = '<div class="userinfo">DROP Joined 2011</div>'
    signature = f'<div class="signature">{NOISE}</div>'
    return f'<div class="{name}">{profile}<div class="content">{text}</div>{signature}</div>'


PAGES = {
    "news": (
        NEWS,
        f'<div><h1>KEEP title</h1><p>{SHORT} {WORDS}.</p><div class="byline">DROP By us</div></div>'
        f'<div class="article-body"><div>DROP 5 min</div><p>{LONG}</p><div>Advertisement</div>'
        f"<figure><img src=a><figcaption>{NOISE}</figcaption></figure><h2>KEEP more</h2>"
        f"<figure><img src=a><figcaption>Figure 2: KEEP</figcaption></figure>"
        f"<p>DROP also:</p>{LINKS}<p>{LONG}</p><h2>DROP Further</h2>{LINKS}</div>",
    ),
    "blog with more comments than text": (
        "",
        f"<article><h1>KEEP title</h1><p>{SHORT}</p><p>{SHORT}</p><p>{SHORT}</p></article>"
        f'<section id="comments"><h2>DROP Comments</h2>{COMMENT * 5}</section>',
    ),
    "blog with further posts": (
        "",
        f"<main><article><h1>KEEP title</h1><p>{LONG}</p></article>"
        + f'<article><h2><a href="/b">DROP</a></h2><p>{NOISE}</p></article>' * 3,
    ),
    "wrapper with a misleading name": (
        "",
        f'<form><div class="content-sidebar-wrap"><p>{LONG}</p><p>{LONG}</p></div></form>',
    ),
    "manual": (
        "",
        f'<div role="main"><section id="a"><h1>KEEP title</h1><div class="toc">{LINKS}</div>'
        f'<p>KEEP.</p><section id="long"><h2>KEEP long</h2>{f"<p>{LONG}</p>" * 20}</section>'
        '<section id="comments"><h2>KEEP Comments</h2><pre># KEEP</pre></section>'
        f'<section id="cookie-objects"><h2>KEEP Cookies</h2><p><a href="b">KEEP link</a></p>'
        f'<aside class="footnote"><p>KEEP note.</p></aside></section></section></div>',
    ),
    "wiki": (
        "",
        f'<div id="content"><h1>KEEP title</h1><div id="text"><p>{LONG}</p>'
        "<div><ul>" + '<li><a href="#h">DROP History</a>' * 3 + "</ul></div>"
        '<h2>KEEP History<span class="mw-editsection">[DROP]</span></h2>'
        '<p>KEEP These ports all have a light of their own:</p><ul><li><a href="a">KEEP</a></ul>'
        f'<table class="navbox"><tr><th>DROP<td>{LINKS}</table></div></div>',
    ),
    "forum with one long post": (
        "",
        f"<h1>KEEP title</h1><div>{post('KEEP why?')}{post(LONG * 9, 'odd post')}"
        f"{post('KEEP thanks!')}</div>",
    ),
    "forum that calls posts comments": (
        '<link rel="canonical" href="https://port.test/forum/7">',
        f"<h1>KEEP title</h1><div>{post(LONG)}{post(SHORT, 'comment') * 3}</div>",
    ),
    "forum that says nothing of itself": (
        "",
        f"<h1>KEEP</h1><div>{post(LONG, 'comment') * 4}</div>",
    ),
    "short question": (
        '<script type="application/ld+json">{"@type": "QAPage"}</script>',
        f'<h1>KEEP title</h1><div><div id="question"><p>KEEP why?</p><pre>KEEP</pre>{COMMENT}</div>'
        f'<div id="answers">{post(LONG * 3 + COMMENT, "answer") * 2}</div></div>',
    ),
    "short answer": (
        "",
        f'<div><div class="question"><h1>KEEP title</h1><p>{LONG * 9}</p></div>'
        '<div class="answers"><div class="answer"><p>KEEP no.</p></div></div></div>',
    ),
    "page laid out by a table": (
        "",
        f"<table><tr><td>{LINKS}<td><h2>KEEP title</h2>{LONG}<br><br>{SHORT}</table>",
    ),
    "text in a block that is named like comments": (
        NEWS,
        f'<h1>KEEP title</h1><div class="comment-on-selection"><p>{LONG}</p><p>{SHORT}</p></div>',
    ),
    "policy on cookies": ("", f'<h1>KEEP title</h1><div class="cookie-policy"><p>{LONG}</p></div>'),
    "post with short last lines": (
        NEWS,
        f'<article><h1>KEEP title</h1><div class="post-content comments-open"><p>{LONG}</p>'
        f"<p>KEEP run:</p><p><code>KEEP</code></p><div>$KEEP$</div></div>{COMMENT}</article>",
    ),
    "list of the best boats": (
        NEWS,
        f"<article><h1>KEEP title</h1><p>{LONG}</p>"
        + f'<div><h2><a href="https://shop.test/1">KEEP</a></h2><p>{SHORT}</p></div>' * 4
        + "</article>",
    ),
    "reference": (
        "",
        f'<main><h1>KEEP title</h1><p>{LONG}</p><h2>KEEP</h2><ul><li><a href="a">KEEP</a></ul>'
        f'<div class="sect1" id="navigation"><h2>KEEP</h2><p>{SHORT}</p></div>'
        f'<div class="member-signature">KEEP</div><section id="method.date">KEEP</section>'
        f'<div class="notices warning"><p>{SHORT}</p></div><pre class="comment">KEEP</pre></main>',
    ),
    "text after a short main": (
        "",
        f"<main><h1>KEEP title</h1><p>KEEP it.</p></main><div>{f'{LONG}<br><br>' * 9}</div>",
    ),
    "thread with replies": (
        '<script type="application/ld+json">{"@type": "DiscussionForumPosting"}</script>',
        f"<h1>KEEP title</h1><div>{post(SHORT, 'row0 post')}{post(LONG * 9, 'row1 post')}"
        f'<div class="replies">{post(SHORT, "comment")}</div></div>',
    ),
    "hidden parts": (
        "",
        f'<article><p>{LONG}</p><div style="display: none">{NOISE}</div>'
        f'<div role="tabpanel" hidden><pre>KEEP</pre></div></article>',
    ),
    "text that only a script shows": (
        "",
        f'<div style="visibility:hidden"><p>{LONG * 9}</p></div>',
    ),
}


@pytest.mark.parametrize("name", PAGES)
def test_the_content_stays_and_the_rest_goes(name):
    head, content = PAGES[name]
    numbers = count()
    page = re.sub("KEEP", lambda _: f"KEEP{next(numbers)}", f"{head}<body>{AROUND % content}")
    text = faithful_text(page)
    assert re.findall(r"KEEP\d+|DROP|Advertisement", text) == re.findall(r"KEEP\d+", page)


@pytest.mark.parametrize("head", ["", NEWS])
def test_sentences_with_links_are_no_menu(head):
    items = [
        'It opened in <a href="/a">the year of the great flood</a>.',
        'Burn <a href="/b">oil</a>.',
    ]
    page = f"{head}<article><p>Facts:</p><ul><li>{items[0]}<li>{items[1]}</ul></article>"
    assert (
        faithful_text(page) == "Facts:\n\n- It opened in the year of the great flood.\n- Burn oil."
    )


def test_a_page_of_nothing_but_boilerplate_is_empty():
    assert (
        faithful_text(f'<nav>{LINKS}</nav><div id="consent">{NOISE * 9}</div><footer>©</footer>')
        == ""
    )
