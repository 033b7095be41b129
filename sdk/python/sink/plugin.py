"""Writes changes as JSON lines into the option `folder`, a file for each checkpoint, exactly once.

A file's name starts with `.` until it's committed.
"""

import os
from pathlib import Path

import inlet
from inlet import sink


class Plugin(sink.Sink):
    delivery = sink.Delivery.TWO_PHASE

    def __init__(self, options: inlet.Options) -> None:
        self.folder = Path(options["folder"])

    def recover(self, last: sink.Checkpoint) -> None:
        prefix = f".{last.pipeline}-"
        # Takes the rows since the last checkpoint.
        self.open_path = self.folder / f"{prefix}open"
        for path in self.folder.iterdir():
            if path.name.startswith(prefix):
                path.unlink()

    def write(self, batch: sink.Batch, batch_id: str) -> None:
        table = str(batch.table)
        with self.open_path.open("a", encoding="utf-8") as file:
            for row in batch:
                line = {"table": table, "kind": str(row.kind), "row": row.to_dict()}
                file.write(f"{sink.to_json(line)}\n")

    def flush(self, checkpoint: sink.Checkpoint) -> bytes:
        """What it gives is stored with the checkpoint, and comes back in `commit`."""
        if not self.open_path.exists():
            return b""
        name = f"{checkpoint.pipeline}-{checkpoint.number:012}.jsonl"
        sync(self.open_path, os.O_WRONLY)
        self.rename(self.open_path, f".{name}")
        return name.encode()

    def commit(self, checkpoint: sink.Checkpoint, pending: bytes) -> None:
        name = pending.decode()
        # After a crash, it may be done already.
        if name and (hidden := self.folder / f".{name}").exists():
            self.rename(hidden, name)

    def rename(self, path: Path, name: str) -> None:
        path.rename(self.folder / name)
        sync(self.folder, os.O_RDONLY)


def sync(path: Path, mode: int) -> None:
    descriptor = os.open(path, mode)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
