"""`read_images` and `read_files` without the jars: the part that runs in a worker."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from sparkdeep.backends.worker.batches import in_arrays
from sparkdeep.reading import archives, listing
from sparkdeep.reading.file_reader import FileReader
from sparkdeep.runtime import unread_file
from sparkdeep.runtime.row_log import log_unreadable

LISTED = "path string, length long, is_wanted boolean"
MEMBERS = "path string, bytes binary"
NO_SUCH_PATH = -1  # As a length.
_LISTED = pa.struct({"path": pa.string(), "length": pa.int64(), "is_wanted": pa.bool_()})
_MEMBERS = pa.struct({"path": pa.string(), "bytes": pa.binary()})
_FILES_PER_BATCH = 4096


@dataclass(frozen=True)
class WorkerListing:
    """`modified` is the range of times, in seconds, that a file must lie between."""

    reader: FileReader
    names: listing.FileNames
    recursive: bool
    modified: tuple[float, float]
    ignores_missing: bool

    def files(self, patterns: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        rows = (row for batch in patterns for path in batch[0] for row in self._find(path.as_py()))
        return map(pa.RecordBatch.from_struct_array, in_arrays(rows, _LISTED, _FILES_PER_BATCH))

    def with_members(self, files: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        """Replaces each archive's row with one for each member, which has the member's bytes."""
        rows = (row for batch in files for path in batch[0] for row in self._members(path.as_py()))
        return map(pa.RecordBatch.from_struct_array, in_arrays(rows, _MEMBERS))

    def _find(self, pattern: str) -> Iterator[dict[str, Any]]:
        found = listing.find(self.reader.stores.locate(pattern), self.names, self.recursive)
        if found is None:
            yield {"path": pattern, "length": NO_SUCH_PATH, "is_wanted": False}
        for path, facts in found or ():
            is_exempt = path.endswith(archives.SEPARATOR) or self.names.glob is None
            is_wanted = is_exempt or self.names.takes_name(facts.base_name)
            is_wanted &= self.modified[0] < (facts.mtime_ns or 0) / 1e9 < self.modified[1]
            yield {"path": path, "length": facts.size, "is_wanted": is_wanted}

    def _members(self, path: str) -> Iterator[dict[str, Any]]:
        if not path.endswith(archives.SEPARATOR):
            yield {"path": path}
            return
        place = self.reader.stores.locate(path.removesuffix(archives.SEPARATOR))
        try:
            for name, content in archives.stream(place, self.reader.max_bytes, self.names.takes):
                if isinstance(content, str):
                    log_unreadable("read_file", content)
                    content = unread_file.notice(content)
                yield {"path": path + name, "bytes": content}
        except FileNotFoundError:
            if not self.ignores_missing:
                raise
