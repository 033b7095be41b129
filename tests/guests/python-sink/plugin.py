"""Posts each batch to the option `url`, and keeps a catalog of its tables in the folder `out`."""

import json
from pathlib import Path

import inlet
from inlet import sink
from inlet.sink import http


class Plugin(sink.Sink):
    supports = ("add-column", "rename-column", "drop-table")

    def __init__(self, options: inlet.Options) -> None:
        self.url = options["url"]
        self.delivery = sink.Delivery[options.get("delivery", "AT_LEAST_ONCE")]

    def recover(self, last: sink.Checkpoint) -> None:
        with Path("out", "instances").open("a") as file:
            file.write("x")

    def describe(self, wanted: inlet.Table) -> sink.ExistingTable | None:
        if not (path := Path("out", str(wanted))).exists():
            return None
        columns = [sink.ExistingColumn(*column) for column in json.loads(path.read_text())]
        return sink.ExistingTable(columns, wanted.primary_key)

    def create_table(self, table: inlet.Table) -> None:
        columns = [(column.name, column.type.name, column.nullable) for column in table.columns]
        Path("out", str(table)).write_text(json.dumps(columns))

    def check_change(self, table: sink.TableName, change: sink.Change) -> None:
        if change.kind == "rename-column":
            raise sink.Unsupported(f"{change.column} must keep its name")
        change.position = "last"

    def apply_change(self, table: sink.TableName, change: sink.Change) -> None:
        path = Path("out", str(table))
        if change.kind == "drop-table":
            path.unlink(missing_ok=True)
        else:
            added = (change.column, change.type_name, change.nullable)
            path.write_text(json.dumps([*json.loads(path.read_text()), added]))

    def write(self, batch: sink.Batch, batch_id: str) -> None:
        body = sink.to_json([(str(row.kind), row.to_dict()) for row in batch]).encode()
        response = http.request("POST", self.url, body, {"idempotency-key": batch_id})
        if response.status == 503:
            raise sink.Retry("the receiver is busy")
        if response.status != 200:
            raise sink.Fatal(f"the receiver said {response.body.decode()}", fix="ask nicely")
