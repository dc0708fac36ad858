"""Sphinx configuration: sphinx-build -W docs build/docs."""

import re
from pathlib import Path

from sphinx.application import Sphinx

project = "glmkit"
extensions = ["myst_parser", "numpydoc", "sphinx.ext.autodoc"]
html_theme = "furo"
myst_heading_anchors = 3
default_role = "code"
autodoc_typehints = "none"  # the docstrings give the types
numpydoc_show_class_members = False

PROJECT_ROOT = Path(__file__).resolve().parents[1]
INCLUDED_PAGES = {"index": "README.md", "changelog": "CHANGELOG.md", "datasets": "datasets/README.md"}
LINK_TARGET = re.compile(r"(?<=\]\()(?!https?:|#)([^)#\s]+)")


def resolve_page_links(app: Sphinx, page: str, source: list[str]) -> None:
    """Insert the pages that live outside docs/, and make every relative link relative to docs/."""
    path = PROJECT_ROOT / INCLUDED_PAGES.get(page, f"docs/{page}.md")
    included = {PROJECT_ROOT / file: f"{name}.md" for name, file in INCLUDED_PAGES.items()}

    def convert_target(match: re.Match[str]) -> str:
        target = (path.parent / match[1]).resolve()
        return included.get(target) or target.relative_to(PROJECT_ROOT / "docs", walk_up=True).as_posix()

    text = (
        source[0].replace("<!-- included -->", path.read_text(encoding="utf-8"))
        if page in INCLUDED_PAGES
        else source[0]
    )
    source[0] = LINK_TARGET.sub(convert_target, text)


def setup(app: Sphinx) -> None:
    app.connect("source-read", resolve_page_links)
