"""Remembers which version of each bucket object was ingested, so that it is not fetched again."""

from collections.abc import Sequence

from gvss_cli.core.results import Json
from gvss_cli.ingest.inputs import Input, fetched
from gvss_cli.ingest.mapping import Mapping
from gvss_cli.ingest.sources import Opening
from gvss_cli.ingest.tally import FileTally
from gvss_cli.store.snapshot import Snapshot


class TakenObjects:
    """Divides the inputs into those `to_read`, which it fetches, and the `tallies` of the rest."""

    def __init__(self, files: Sequence[Input], snapshot: Snapshot, mapping: Mapping) -> None:
        self._snapshot, self._mapping = snapshot, mapping.fingerprint()
        # A source that was retracted is gone, and one that lost rows has no mapping.
        standing = {source.id: source for source in snapshot.sources if source.mapping}
        self.tallies, unread = list[FileTally](), []
        for file in files:
            version, read_with, source = snapshot.objects.get(file.home, ("", "", ""))
            if (
                file.remote
                and (version, read_with) == (file.remote.version, self._mapping)
                and source in standing
            ):
                self.tallies.append(FileTally(file, Opening(b""), earlier=standing[source]))
            else:
                unread.append(file)
        self.to_read = fetched(unread)

    def change(self, tallies: Sequence[FileTally]) -> Json:
        """What a commit adds to that memory. An object with a line held back has not been taken."""
        held_back = {tally.file for tally in tallies if tally.skipped["unfinished_last_line"]}
        taken = {
            tally.file.home: [tally.file.remote.version, self._mapping, source.id]
            for tally in tallies
            if tally.file.remote and tally.file not in held_back and (source := tally.source or tally.earlier)
        }
        new = {url: known for url, known in taken.items() if self._snapshot.objects.get(url) != known}
        return {"objects": new} if new else {}
