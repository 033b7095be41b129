source:
  type: mysql
  hostname: 127.0.0.1
  port: 60469
  username: cdc
  password: change-me
  tables: kept.\.*
  scan.incremental.snapshot.chunk.size: 10
  scan.snapshot.max-rows-per-second: 20
sink:
  type: paimon
  catalog.properties.metastore: filesystem
  catalog.properties.warehouse: lake
pipeline:
  name: test
  parallelism: 2
  execution.checkpointing.interval: 200ms
  on-table-error: pause
  schema.change.behavior: evolve
