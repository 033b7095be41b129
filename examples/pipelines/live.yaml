# Copies a table, then follows its changes. examples/live starts the server and sets the variables.
source:
  type: mysql
  hostname: 127.0.0.1
  port: ${MYSQL_PORT}
  username: cdc
  password: ${MYSQL_PASSWORD}
  server-id: 5400-5404
  tables: shop.orders

# A deleted order stays in the table, with -D in its `op` column.
transform:
  - source-table: shop.orders
    projection: \*, __data_event_type__ AS op
    converter-after-transform: SOFT_DELETE

sink:
  type: paimon
  catalog.properties.metastore: filesystem
  catalog.properties.warehouse: ${WAREHOUSE}

pipeline:
  name: live-orders
  parallelism: 2
  execution.checkpointing.interval: 2s
