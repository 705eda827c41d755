"""The small JSON or TOML files in which users write policies and priors."""

import json
import tomllib
from pathlib import Path
from typing import Any

from gvss_cli.core.errors import InputError

ANY_CELL = "*"


def read_table_file(path: Path, what: str) -> Any:
    try:
        text = path.read_text(encoding="utf-8-sig")
        return tomllib.loads(text) if path.suffix.lower() == ".toml" else json.loads(text)
    except OSError as error:
        raise InputError("cannot_read", f"Cannot read the {what} {path}: {error.strerror}.") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"bad_{what}", f"{path} is not valid JSON or TOML in UTF-8: {error}") from None
