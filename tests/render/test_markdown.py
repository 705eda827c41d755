"""Markdown, as GitHub's own parser reads it."""

import html
import re

import cmarkgfm
from hypothesis import example, given, settings
from hypothesis import strategies as st

from gvss_cli.render.markdown import markdown_text
from gvss_cli.render.page import Page, Table


@given(st.text("ab1@.-_+`\\|*:/ é", min_size=1, max_size=16).map(str.strip).filter(bool))
@example("flux@1.1-pro")
@example("worse than flux@1.1.")
@example("mailto:a@b.co and @someone")
@settings(max_examples=400, derandomize=True, deadline=None)
def test_a_name_is_never_a_link(name):
    page = Page("Done.", blocks=[Table(["Version"], [[name]])])
    (cell,) = re.findall("<td>(.*)</td>", cmarkgfm.github_flavored_markdown_to_html(markdown_text(page)))
    assert html.unescape(re.sub("</?code>", "", cell)) == name
