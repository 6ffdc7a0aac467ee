"""What markup means survives in plain text."""

import pytest

from dataprep_assets.corpus.pages.faithful import faithful_text


@pytest.mark.parametrize(
    ("html", "text"),
    [
        ("这个值<b>不</b>能为空", "这个值不能为空"),
        ("<i>x</i> ≤ <i>y</i>", "x ≤ y"),
        ("2<sup>32</sup> values of H<sub>2</sub>O", "2^32 values of H_2O"),
        ("10<sup>-3</sup> m, x<sup>n+1</sup>", "10^-3 m, x^{n+1}"),
        ("a<sub>n</sub>x<sup>2</sup>5", "a_{n}x^{2}5"),
        ("x<sub>i</sub><sup>2</sup> and 2<sup>2<sup>n</sup></sup>", "x_i^2 and 2^{2^n}"),
        ("e<sup>st</sup> on the 21<sup>st</sup>, the n<sup>th</sup>", "e^st on the 21st, the nth"),
        ('2<sup>e</sup> or <span lang="fr">le XIX<sup>e</sup></span>', "2^e or le XIXe"),
        ('in 1901<sup><a href="#n3">3</a></sup> or 2<sup>[4]</sup>', "in 1901[3] or 2[4]"),
        ("Tide<sup>®</sup> is 3<sup>1</sup>/<sub>2</sub> m", "Tide® is 3 1/2 m"),
        ('1<span class="sr-only">/</span>2<span class="sr-only">new tab</span>', "1/2"),
        ('m<span style="vertical-align: super">2</span>', "m^2"),
        ("costs <del>10 <b>old</b> euros </del><ins>8</ins>", "costs ~~10 old euros~~ 8"),
        ('is <span style="text-decoration:line-through">not</span> due', "is ~~not~~ due"),
        ("<ruby>漢<rp>（</rp><rt>かん</rt><rp>）</rp>字<rt>じ</rt></ruby>", "漢(かん)字(じ)"),
        ("she said <q>no</q>", "she said “no”"),
        ("Leucht&shy;turm, می\u200cخواهم", "Leuchtturm, می\u200cخواهم"),
        ('fine <img alt="🙂" src="a"><img alt="A photo" src="b">', "fine 🙂"),
        ('press <img alt="Save" src="a"> to<img alt="icon"> go on', "press Save to go on"),
        ("press <button>OK</button> now", "press OK now"),
        ('a<span style="display:none">b</span><span aria-hidden="true">c</span>', "ac"),
        ('the <span class="share comment">menu</span> stays', "the menu stays"),
        ('2<span class="superscript">32</span> <span class="sub">title</span>', "2^32 title"),
        ('1974<a class="footnote-reference" href="#f1">1</a>', "1974[1]"),
        ('see <a href="#a">all of 2<sup>32</sup></a> now', "see all of 2^32 now"),
        ('n<sup><a href="/m#omega">ω</a></sup>', "n^ω"),
        ('<span aria-hidden="true">$5</span><span class="sr-only">5.00</span>', "$5"),
        ('0.<span style="text-decoration:overline">3</span>', "0.3\u0305"),
        (
            '<span class="sfrac"><span class="num">a+b</span>/<span class="den">2</span></span>',
            "(a+b)/2",
        ),
        ("SO<sup>2−</sup><br><sub>4</sub>", "SO^{2−}_4"),
        ('use <a href="#hash">#</a> for comments', "use # for comments"),
        ("choose <select><option>A<option selected>PDF</select> here", "choose PDF here"),
        ('ebb<span class="sidenote">A tide.</span> comes', "ebb (A tide.) comes"),
        ('<i class="hidden md:inline">long</i><i class="md:hidden">short</i>', "long"),
        ("one<br>two<br><br>three", "one\ntwo\n\nthree"),
    ],
)
def test_inline_markup_keeps_its_meaning(html, text):
    assert faithful_text(f"<p>{html}</p>") == text


@pytest.mark.parametrize(
    ("html", "text"),
    [
        (
            '<h2>Tides<a href="#t">¶</a></h2><p>High.<div>a</div><div>b</div>',
            "Tides\n\nHigh.\n\na\nb",
        ),
        ("<ol start=9><li>a<li>b<ul><li>c</ul><li value=20>d</ol>", "9. a\n10. b\n    - c\n20. d"),
        ("<ol reversed><li><p>a<p>b<li>c</ol>", "2. a\n   b\n1. c"),
        ("<ol type=a start=26><li>a<li>b</ol>", "z. a\naa. b"),
        ('<ol style="list-style-type:upper-roman" start=1994><li>a</ol>', "MCMXCIV. a"),
        (
            "<ul><li><input type=checkbox checked>a<li><input type=checkbox>b</ul>",
            "- [x] a\n- [ ] b",
        ),
        ("<blockquote><p>No.</p><footer>The keeper</footer></blockquote>", "> No.\n\n> The keeper"),
        ('<ol><li>a<li class="share">b<li>c</ol>', "1. a\n3. c"),
        ('<ol style="list-style: lower-alpha inside"><div><li>a</li></div></ol>', "a. a"),
        ('<pre class="line-numbers">12\n34</pre>', "12\n34"),
        ('<pre class="latex">a % b\n\\cdot c</pre>', "a % b\n\\cdot c"),
        ("<dl><dt>ebb<dd>A falling tide.</dl>", "ebb\nA falling tide."),
        ("<del><p>Old.</p><p>Wrong.</p></del>", "~~Old.~~\n\n~~Wrong.~~"),
        ("<details><summary>Why?</summary>The moon.</details>", "Why?\nThe moon."),
    ],
)
def test_blocks_read_as_they_are_shown(html, text):
    assert faithful_text(html) == text


@pytest.mark.parametrize(
    ("rows", "text"),
    [
        ("<tr><th>a<th>b<th>c<tr><td>1<td><td>3<tr><td><td>2<td>", "a | b | c\n1 |  | 3\n| 2 |"),
        ("<tr><td colspan=2>a<td rowspan=2>b<tr><td>c<td>d", "a |  | b\nc | d |"),
        ("<tr><td rowspan=2>a<td>b<tr><td>c", "a | b\n| c"),
        ("<caption>T</caption><tfoot><tr><td>3<td>4<tbody><tr><td>1<td>2", "T\n1 | 2\n3 | 4"),
        ('<tr><td class="math">x^2<td data-formula="=SUM(A1)">42', "$x^2$ | 42"),
        ("<tr><td>ls | wc<td><p>Counts<p>files", "ls | wc\tCounts files"),
        ("<tr><td><code>mv a\nb/c</code><td>Moves a", "mv a b/c | Moves a"),
        ('<tr><th>Port<th>Open<tr><td>North<td><img alt="Yes">', "Port | Open\nNorth | Yes"),
        (
            '<tr><th>Land<td><a href="/a">Aran</a><tr><th>Sea<td><a href="/b">Irish</a>'
            "<tr><td colspan=2><table><tr><td>Map</table>",
            "Land | Aran\nSea | Irish\nMap |",
        ),
    ],
)
def test_each_cell_stays_in_its_column(rows, text):
    assert faithful_text(f"<table>{rows}</table>") == text


CODE = "def f(x):\n    if x:  # why\n\n        return 1"
LINES = CODE.split("\n")


@pytest.mark.parametrize(
    "html",
    [
        f"<pre>\n{CODE}\n</pre>",
        f"<pre>{CODE}</pre>".replace("# why", '<span class="comment"># why</span>'),
        f"<pre>{'<br>'.join(LINES)}</pre>",
        f"<p>{'<br>'.join(LINES).replace(' ', '&nbsp;')}</p>",
        f"<div><code>{CODE}</code></div>",
        f'<div style="white-space: pre">{CODE}</div>',
        "<pre>" + "".join(f"<div>{line}<br></div>" for line in LINES) + "</pre>",
        f'<table><tr><td class="linenos"><pre>1\n2\n3\n4</pre><td><pre>{CODE}</pre></table>',
        "<pre>" + "".join(f'<span class="lineno">7 </span>{line}\n' for line in LINES) + "</pre>",
        "<table>"
        + "".join(f'<tr><td class="gutter">7<td class="code-line">{line}<br>' for line in LINES),
        "<pre><code>" + "".join(f'<span class="line">{line or "<br>"}</span>' for line in LINES),
        '<div class="fragment">' + "".join(f'<div class="line">{line}</div>' for line in LINES),
        f"<ol><li>Type:<pre>{CODE}</pre></ol>",
        f"<table><tr><th>Name<th>Code<tr><td>f<td><pre>{CODE}</pre></table>",
    ],
    ids=range(14),
)
def test_code_keeps_its_indentation(html):
    assert f"\n{faithful_text(html)}".endswith(f"\n{CODE}")


def test_xhtml_may_close_any_element_in_its_opening_tag():
    page = (
        '<html xmlns="http://www.w3.org/1999/xhtml"><head><title/><script src="a.js"/></head><body>'
        '<p><a href="b" id="x"/>One<sup/>.</p><pre><![CDATA[a <b/> & c]]></pre></body></html>'
    )
    assert faithful_text(page) == "One.\n\na <b/> & c"


def test_parts_that_arrive_later_stand_in_their_places():
    page = '<p>One.</p><template id="P:1"></template><p>Three.<div hidden id="S:1"><p>Two.</div>'
    assert faithful_text(page) == "One.\n\nTwo.\n\nThree."
