import type { ColumnData, TypeKind } from "./wit.ts";

const ARRAYS = {
  boolean: Uint8Array,
  "tiny-int": Int8Array,
  "small-int": Int16Array,
  int: Int32Array,
  "big-int": BigInt64Array,
  float: Float32Array,
  double: Float64Array,
  decimal: BigInt64Array,
  text: Uint8Array,
  binary: Uint8Array,
  date: Int32Array,
  time: Int32Array,
  timestamp: BigInt64Array,
  "timestamp-ltz": BigInt64Array,
  nested: Uint8Array,
};

export type TypedArray = Uint8Array | Int8Array | Int16Array | Int32Array | BigInt64Array | Float32Array | Float64Array;

/** A column as Apache Arrow lays it out. `type-kind` in wit/plugin.wit gives each kind's units. */
export interface Buffers<Values extends TypedArray = TypedArray> {
  /** A bit for each row, least significant first; 0 is NULL. Absent when no row is NULL. */
  validity?: Uint8Array;
  /** For text, binary and nested: row N is `values.subarray(offsets[N], offsets[N + 1])`. */
  offsets?: Int32Array;
  /** A boolean is one bit. A decimal is two elements, the low half first. */
  values: Values;
}

const EMPTY = new Uint8Array();

export function bytesOf({ buffer, byteOffset, byteLength }: ArrayBufferView): Uint8Array {
  return new Uint8Array(buffer, byteOffset, byteLength);
}

/** The bindings give each list a buffer of its own, so that it can be viewed as any type. */
export function toBuffers(kind: TypeKind, { validity, offsets, values }: ColumnData): Buffers {
  return {
    validity: validity.length ? validity : undefined,
    offsets: offsets.length ? new Int32Array(offsets.buffer) : undefined,
    values: new ARRAYS[kind](values.buffer as ArrayBuffer),
  };
}

export function fromBuffers(kind: TypeKind, { validity, offsets, values }: Buffers): ColumnData {
  // Another array of the same width would pass the host's checks, as nonsense.
  if (!(values instanceof ARRAYS[kind])) throw new Error(`expected an array, or buffers of ${ARRAYS[kind].name}`);
  return { validity: validity ?? EMPTY, offsets: offsets ? bytesOf(offsets) : EMPTY, values: bytesOf(values) };
}
