// From Arrow's buffers to native values.
import type { Buffers } from "./buffers.ts";
import { formatDecimal } from "./decimal.ts";
import { parseJson } from "./json.ts";
import { decodeTexts } from "./text.ts";
import { Timestamp } from "./timestamp.ts";
import { MILLISECONDS_A_DAY, type Value } from "./values.ts";
import type { DataType } from "./wit.ts";

export function decode(type: DataType, buffers: Buffers, rows: number): Value[] {
  const cells = decodeCells(type, buffers, rows);
  const { validity } = buffers;
  if (validity) {
    for (let row = 0; row < rows; row++) {
      if (validity[row >> 3] === 0xff) row |= 7;
      else if (!((validity[row >> 3] >> (row & 7)) & 1)) cells[row] = null;
    }
  }
  // A NULL's text isn't JSON, so this comes last.
  return type.kind === "nested" ? cells.map((text) => (text === null ? null : parseJson(text as string))) : cells;
}

function decodeCells(type: DataType, buffers: Buffers, rows: number): Value[] {
  const bytes = buffers.values as Uint8Array;
  const longs = buffers.values as BigInt64Array;
  const offsets = buffers.offsets as Int32Array;
  switch (type.kind) {
    case "text":
    case "nested":
      return decodeTexts(bytes, offsets);
    case "binary":
      return generate(rows, (row) => bytes.slice(offsets[row], offsets[row + 1]));
    case "boolean":
      return generate(rows, (row) => ((bytes[row >> 3] >> (row & 7)) & 1) === 1);
    case "decimal": {
      const low = new BigUint64Array(longs.buffer);
      return generate(rows, (row) => formatDecimal((longs[2 * row + 1] << 64n) | low[2 * row], type.scale));
    }
    case "date": {
      const days = buffers.values as Int32Array;
      return generate(rows, (row) => new Date(days[row] * MILLISECONDS_A_DAY));
    }
    case "timestamp":
    case "timestamp-ltz":
      return generate(rows, (row) => Timestamp.fromEpochMicroseconds(longs[row]));
    default: {
      const numbers = buffers.values;
      const cells = new Array<Value>(rows);
      for (let row = 0; row < rows; row++) cells[row] = numbers[row];
      return cells;
    }
  }
}

function generate(rows: number, cell: (row: number) => Value): Value[] {
  const cells = new Array<Value>(rows);
  for (let row = 0; row < rows; row++) cells[row] = cell(row);
  return cells;
}
