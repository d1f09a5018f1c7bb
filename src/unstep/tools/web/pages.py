"""A download as text for the model."""

import re
import warnings
from contextlib import suppress
from urllib.parse import urljoin

from bs4 import BeautifulSoup, ParserRejectedMarkup, Tag, UnusualUsageWarning
from markdownify import MarkdownConverter

from unstep.system.decoding import decode, is_binary
from unstep.tools.web.download import Download

_UNSEEN = ["script", "style", "noscript", "template", "svg", "iframe", "nav", "button", "select", "title"]

warnings.filterwarnings("ignore", category=UnusualUsageWarning)  # they would land in the user's terminal


def as_text(got: Download) -> str | None:
    """Markdown for HTML, other text as it is, and None for binary data."""
    if is_binary(got.body) or got.body.startswith(b"%PDF-"):
        return None
    text = decode(got.body, got.response.charset_encoding).text
    kind = got.response.headers.get("content-type", "").lower()
    if "html" in kind or (not kind and re.match(r"\s*<(!doctype html|html)", text, re.IGNORECASE)):
        with suppress(ParserRejectedMarkup):
            return _markdown(text, str(got.url))
    return text


def _markdown(html: str, url: str) -> str:
    page = BeautifulSoup(html, "html.parser")
    title = page.title.get_text(strip=True) if page.title else ""
    for tag in page.find_all(_UNSEEN):
        tag.decompose()
    content = page.find("main") or page.find(None, {"role": "main"})
    if content is None or not content.get_text(strip=True):
        content = page
    _resolve_links(content, url)
    try:
        converter = MarkdownConverter(
            heading_style="ATX", bullets="-", escape_underscores=False, escape_asterisks=False
        )
        text = converter.convert_soup(content)
    except RecursionError:
        text = content.get_text("\n")
    text = re.sub(r"\n{3,}", "\n\n", text).strip()
    return f"# {title}\n\n{text}" if title and not text.startswith("# ") else text


def _resolve_links(content: Tag, url: str) -> None:
    """Links become ones that fetch can follow; inline data and links within the page are dropped."""
    for name, attribute in (("a", "href"), ("img", "src")):
        for tag in content.find_all(name):
            target = str(tag.attrs.pop(attribute, "")).strip()
            if target and not target.startswith(("#", "data:", "javascript:")):
                with suppress(ValueError):
                    tag[attribute] = urljoin(url, target)
