from collections.abc import Mapping, Sequence

from gvss_cli.core.results import Json
from gvss_cli.core.text import counted
from gvss_cli.render import figures
from gvss_cli.render.page import Column, Page, Table, numeric

_NAMED_ALREADY = ("provider", "providers", "evidence", "traffic", "utility")


def described(name: str, version_key: Mapping[str, object]) -> str:
    """A model's name, with the versions that tell it from others of that name."""
    versions = [str(value) for field, value in version_key.items() if value and field not in _NAMED_ALREADY]
    return f"{name} ({', '.join(versions)})" if versions else name


def list_page(listing: Sequence[Json]) -> Page:
    if not listing:
        return Page("There are no models.", next_steps=["gvss fit"])
    table = Table(
        [Column("Model", whole=True), "Of", *numeric("Records"), Column("Parent", whole=True)],
        [
            [
                model["id"],
                described(model["name"], model["version_key"]),
                figures.count(model["records"]),
                (model["parent_model_id"] or "").rpartition("-")[2],
            ]
            for model in reversed(listing)
        ],
        caption="Newest first.",
    )
    return Page(f"The store has {counted(len(listing), 'model')}.", blocks=[table], records=listing)
