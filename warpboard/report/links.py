"""Where each page is, from the site's root. Any name gives a path that is safe on any host."""

import re
from functools import lru_cache

from warpboard.report.files import fingerprint

_MAX_SLUG = 80


@lru_cache(maxsize=4096)
def _page(folder: str, name: str) -> str:
    slug = re.sub(r"[^a-z0-9_]+", "-", name.lower()).strip("-")[:_MAX_SLUG]
    # Names that differ only in case or punctuation still get a page each.
    suffix = "" if slug == name else f".{fingerprint(name)[:8]}"
    return f"{folder}/{slug or 'page'}{suffix}.html"


def board(name: str) -> str:
    return _page("boards", name)


def model(name: str) -> str:
    return _page("models", name)


def problem(name: str) -> str:
    return _page("problems", name)


def episode(episode_id: str) -> str:
    return _page("episodes", episode_id)
