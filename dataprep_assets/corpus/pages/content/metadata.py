"""Reads what a page says of itself: its title, and whether it is an article or a discussion."""

import re
from dataclasses import dataclass

from turbohtml import Document

_SOURCES = (
    'title, [itemtype], script[type="application/ld+json"], link[rel="canonical"], '
    'meta[property^="og:"]'
)
_SCHEMA_TYPE = re.compile(r'"@type"\s*+:\s*+\[?\s*+"(\w+)')
_DISCUSSION_URL = re.compile(
    r"[/.](?:forums?|boards|discussions?|threads?|comments|showthread|viewtopic)[/.]"
    r"|/(?:topic|questions)/\d"
)
_DISCUSSION_NAME = re.compile(
    r"(?<!category-)(?<!tag-)\b(?:forums?|thread|viewtopic|discussion)\b", re.IGNORECASE
)
_MAX_TITLE = 1000


@dataclass(frozen=True)
class Metadata:
    title: str
    """The page's titles in lower case, which often have the site's name in them too."""
    is_discussion: bool
    """Whether the page is a forum's thread or a question, whose posts are its content."""
    is_article: bool
    """Whether the page is news or a blog's post, whose links and captions are seldom content."""


def read_metadata(document: Document) -> Metadata:
    properties, types, titles, addresses = dict[str, str](), list[str](), list[str](), list[str]()
    for element in document.select(_SOURCES):
        if itemtype := element.attr("itemtype"):
            types.append(itemtype)
        elif element.tag == "script":
            types += _SCHEMA_TYPE.findall(element.text)
        elif element.tag == "link":
            addresses.append(element.attr("href") or "")
        elif element.tag == "title" and not titles:
            titles.append(element.text)
        elif name := element.attr("property"):
            properties[name] = element.attr("content") or ""
    schema = " ".join(types)
    is_article = "NewsArticle" in schema or "BlogPosting" in schema
    body = document.select_one("body")
    names = f"{body.attr('class', '')} {body.attr('id', '')}" if body else ""
    is_discussion = "DiscussionForumPosting" in schema or "QAPage" in schema
    if not is_article and not is_discussion:
        address = " ".join([*addresses, properties.get("og:url", "")])
        is_discussion = bool(_DISCUSSION_URL.search(address) or _DISCUSSION_NAME.search(names))
    title = " ".join(" ".join([*titles, properties.get("og:title", "")]).lower().split())
    is_article = not is_discussion and (is_article or properties.get("og:type") == "article")
    return Metadata(title[:_MAX_TITLE], is_discussion, is_article)
