source:
  type: mysql
  binlog.files:
  - binlog.000001
  tables: shop.orders
transform:
- source-table: shop.orders
  projection: \*, __data_event_type__ AS op
  converter-after-transform: SOFT_DELETE
sink:
  type: paimon
  catalog.properties.warehouse: lake
pipeline:
  name: kept
  local-time-zone: UTC
