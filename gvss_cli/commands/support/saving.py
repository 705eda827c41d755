"""`--out DIR`: a result's document, kept as an artifact."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from gvss_cli.commands.support.options import option
from gvss_cli.commands.support.reply import Reply
from gvss_cli.core.errors import Exit, InputError
from gvss_cli.lifecycle.saved_results import save_result

OutOption = Annotated[Path | None, option("Also save the result here, as a hashed artifact.", "DIR")]


def saved(reply: Reply, folder: Path | None) -> Reply:
    """A folder that cannot be written is exit 4, and the answer is still shown."""
    if folder is None:
        return reply
    try:
        artifact, path = save_result(reply.kind, reply.document(), folder)
    except InputError as error:
        reply.notes.warn(error.code, error.message)
        return replace(reply, exit_code=Exit.BAD_INPUT)
    return replace(reply, result=artifact, saved_to=path)
