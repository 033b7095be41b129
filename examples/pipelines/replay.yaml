# Replays a recorded binlog into a local Paimon table. No MySQL server is needed.
source:
  type: mysql
  binlog.files: [../binlog/binlog.000001]
  tables: shop.orders

# A deleted order stays in the table, with -D in its `op` column.
transform:
  - source-table: shop.orders
    projection: \*, __data_event_type__ AS op
    converter-after-transform: SOFT_DELETE

sink:
  type: paimon
  catalog.properties.metastore: filesystem
  catalog.properties.warehouse: ../warehouse

pipeline:
  name: replay-orders
