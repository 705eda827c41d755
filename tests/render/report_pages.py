"""Reports to test, and a reader of them that is independent of the templates."""

from html.parser import HTMLParser
from pathlib import Path
from xml.etree.ElementTree import TreeBuilder

from tests.logs import dated

HOSTILE = [
    "<script>x()</script>",
    '"><img src=x onerror=x()>',
    "</style></title></svg>",
    "{{ 7 * 7 }}",
    "[red]a|b",
    "=1+1",
    "o'brien\\",
    "two\nlines",
    "\x1b[31mred\x7f",
    "写真",
]
_VOID = {"meta", "br"}


class _Reader(HTMLParser):
    def __init__(self):
        super().__init__()
        self.builder = TreeBuilder()

    def handle_starttag(self, tag, attrs):
        self.builder.start(tag, {name: value or "" for name, value in attrs})
        if tag in _VOID:
            self.builder.end(tag)

    def handle_endtag(self, tag):
        assert self.builder.end(tag).tag == tag

    def handle_data(self, data):
        self.builder.data(data)


def read_page(path="gvss-report.html"):
    reader = _Reader()
    reader.feed(Path(path).read_text(encoding="utf-8"))
    return reader.builder.close()


def report(gvss, *options, code=0):
    """The page, and the JSON's sections by name."""
    sections = gvss.json("report", *options, code=code)["sections"]
    return read_page(), {section["name"]: section for section in sections}


def text(element):
    return " ".join("".join(element.itertext()).split())


def having(element, css_class):
    return [found for found in element.iter() if css_class in found.get("class", "").split()]


def section(page, name):
    return page.find(f".//section[@id='{name}']")


def heat_map(element):
    """The first heat map's tiles, by row and column."""
    head, *rows = having(element, "heat")[0]
    return {(text(row[0]), text(th)): td for row in rows for th, td in zip(head[1:], row[1:], strict=True)}


def fill_everything(gvss):
    """Simulated logs with a failing upgrade and an outdated diagnostic model."""
    gvss("simulate", "typography-regression", "--out", "a", code=0)
    gvss("simulate", "evaluator-change", "--out", "b", "--records", 1600, code=0)
    gvss("ingest", "a/week-1.jsonl", "b/injections-before.jsonl", code=0)
    gvss("fit", code=0)
    gvss("ingest", "a/week-2.jsonl", "b/injections-after.jsonl", code=0)


def fill_grid(gvss, cells, providers, repeats=1, versions=("1",)):
    """Every provider in every cell, but for one hole. Each later version starts two days later."""
    records = []
    for index, version in enumerate(versions):
        batch = [
            {"task_cell": cell, "provider": provider, "provider_version": version}
            | {"propensity": 1 / len(providers), "reward": (row * 7 + column * 3 + turn) % 11 / 10}
            for turn in range(repeats)
            for row, cell in enumerate(cells)
            for column, provider in enumerate(providers)
            if row or column
        ]
        records += dated(batch, first_day=2 * index, days=2)
    gvss.ingest(records)


def fill_hostile(gvss, names=HOSTILE):
    fill_grid(gvss, names, names, repeats=2, versions=names[:2])
    gvss.ingest(
        {"provider": names[0], "action": name, "report": name, "label_source": "human"}
        | {"failure_label": name, "next_label": name}
        for name in names
    )
