// The types of wit/plugin.wit, as the generated bindings pass them.

export type TypeKind =
  | "boolean"
  | "tiny-int"
  | "small-int"
  | "int"
  | "big-int"
  | "float"
  | "double"
  | "decimal"
  | "text"
  | "binary"
  | "date"
  | "time"
  | "timestamp"
  | "timestamp-ltz"
  | "nested";

export interface DataType {
  readonly kind: TypeKind;
  /** A decimal's digits, the greatest length of text or binary, or the digits after the seconds. */
  readonly size: number;
  readonly scale: number;
  /** As in Flink SQL, such as `DECIMAL(10, 2)`. */
  readonly name: string;
}

export interface Table {
  database: string;
  name: string;
  columns: { name: string; dataType: DataType; nullable: boolean; comment: string }[];
  primaryKey: Uint32Array;
  partitionKeys: Uint32Array;
  comment: string;
  options: [string, string][];
}

export interface ColumnData {
  validity: Uint8Array;
  offsets: Uint8Array;
  values: Uint8Array;
}

export interface Batch {
  schemaId(): bigint;
  table(): Table;
  output(): Table;
  rowCount(): number;
  kinds(): Uint8Array;
  commitTimes(): Uint8Array;
  column(index: number): ColumnData;
}

export interface Edit {
  rows?: Uint8Array;
  kinds?: Uint8Array;
  columns: { index: number; data: ColumnData }[];
}

export interface OutputColumn {
  name: string;
  typeName: string;
  nullable: boolean;
}

export interface Argument {
  dataType: DataType;
  data: ColumnData;
}
