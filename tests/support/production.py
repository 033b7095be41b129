"""The pipeline files from production, which aren't in the repository, and tables for them."""

from .database import Database
from .tools import REPOSITORY

FOLDER = REPOSITORY.parent / "shared" / "pipelines"
SHARDED_ORDERS = FOLDER / "sharded-orders.yaml"


def create_order_shards(db: Database) -> list[str]:
    """`db` is order_db_0. Shard n has the ids n, n + 10, which the filter drops, and n + 20."""
    shards = [f"order_db_{n // 2}.orders_{n % 2}" for n in range(4)]
    db.execute("CREATE DATABASE order_db_1")
    for n, shard in enumerate(shards):
        db.execute(
            f"CREATE TABLE {shard} (id INT PRIMARY KEY, status VARCHAR(9), amount INT,"
            " create_at DATETIME NOT NULL)",
            f"INSERT INTO {shard} VALUES ({n}, 'NEW', 1, '2024-01-01'),"
            f" ({n + 10}, 'DELETED', 1, '2024-01-02'), ({n + 20}, 'NEW', 1, '2024-01-02')",
        )
    return shards
