// From native values to Arrow's buffers. Typed arrays wrap and coerce in silence, so each value is checked.
import type { Buffers } from "./buffers.ts";
import { parseDecimal } from "./decimal.ts";
import { stringifyJson } from "./json.ts";
import { encodeTexts } from "./text.ts";
import { Timestamp } from "./timestamp.ts";
import { type Json, MILLISECONDS_A_DAY, type Value } from "./values.ts";
import type { DataType } from "./wit.ts";

type Cells = readonly Value[];

export function encode(type: DataType, cells: Cells): Buffers {
  return { ...encodeCells(type, cells), validity: validityOf(cells) };
}

function validityOf(cells: Cells): Uint8Array | undefined {
  let row = cells.indexOf(null);
  if (row < 0) return undefined;
  const validity = new Uint8Array((cells.length + 7) >> 3).fill(0xff);
  for (; row >= 0; row = cells.indexOf(null, row + 1)) validity[row >> 3] ^= 1 << (row & 7);
  return validity;
}

function encodeCells(type: DataType, cells: Cells): Buffers {
  const rows = cells.length;
  switch (type.kind) {
    case "boolean":
      return { values: booleans(cells) };
    case "tiny-int":
      return { values: integers(new Int8Array(rows), cells) };
    case "small-int":
      return { values: integers(new Int16Array(rows), cells) };
    case "int":
    case "time":
      return { values: integers(new Int32Array(rows), cells) };
    case "big-int":
      return { values: longs(cells) };
    case "float":
      return { values: floats(new Float32Array(rows), cells) };
    case "double":
      return { values: floats(new Float64Array(rows), cells) };
    case "decimal":
      return { values: decimals(cells, type) };
    case "text":
      return encodeTexts(strings(cells));
    case "binary":
      return binaries(cells);
    case "date":
      return { values: integers(new Int32Array(rows), Array.from(cells, epochDays)) };
    case "timestamp":
    case "timestamp-ltz":
      return { values: longs(Array.from(cells, epochMicroseconds)) };
    case "nested":
      return encodeTexts(Array.from(cells, json));
  }
}

function expected(wanted: string, cell: unknown): Error {
  const isObject = typeof cell === "object" && cell !== null;
  return new Error(`expected ${wanted} or null, but got ${isObject ? cell.constructor?.name : typeof cell}`);
}

function booleans(cells: Cells): Uint8Array {
  const bits = new Uint8Array((cells.length + 7) >> 3);
  for (let row = 0, rows = cells.length; row < rows; row++) {
    const cell = cells[row];
    if (cell === true) bits[row >> 3] |= 1 << (row & 7);
    else if (cell !== false && cell !== null) throw expected("a boolean", cell);
  }
  return bits;
}

function integers<T extends Int8Array | Int16Array | Int32Array>(values: T, cells: Cells): T {
  for (let row = 0, rows = cells.length; row < rows; row++) {
    let cell = cells[row];
    if (cell === null) continue;
    if (typeof cell !== "number") {
      if (typeof cell !== "bigint") throw expected("a number", cell);
      cell = Number(cell);
    }
    values[row] = cell;
    if (values[row] !== cell) throw new Error(`${cell} is out of range, or isn't whole`);
  }
  return values;
}

function longs(cells: Cells): BigInt64Array {
  const values = new BigInt64Array(cells.length);
  for (let row = 0, rows = cells.length; row < rows; row++) {
    let cell = cells[row];
    if (cell === null) continue;
    if (typeof cell !== "bigint") {
      if (typeof cell !== "number") throw expected("a bigint", cell);
      if (!Number.isSafeInteger(cell)) throw new Error(`${cell} isn't a safe integer; use a bigint`);
      cell = BigInt(cell);
    }
    values[row] = cell;
    if (values[row] !== cell) throw new Error(`${cell} is out of range`);
  }
  return values;
}

function floats<T extends Float32Array | Float64Array>(values: T, cells: Cells): T {
  for (let row = 0, rows = cells.length; row < rows; row++) {
    const cell = cells[row];
    if (typeof cell === "number") values[row] = cell;
    else if (cell !== null) throw expected("a number", cell);
  }
  return values;
}

function decimals(cells: Cells, type: DataType): BigInt64Array {
  const halves = new BigInt64Array(2 * cells.length);
  for (let row = 0, rows = cells.length; row < rows; row++) {
    const cell = cells[row];
    if (cell === null) continue;
    if (typeof cell !== "string" && typeof cell !== "number" && typeof cell !== "bigint") {
      throw expected("a string, a number", cell);
    }
    const unscaled = parseDecimal(String(cell), type);
    halves[2 * row] = unscaled;
    halves[2 * row + 1] = unscaled >> 64n;
  }
  return halves;
}

function strings(cells: Cells): string[] {
  const texts = cells.slice();
  for (let row = 0, rows = cells.length; row < rows; row++) {
    if (typeof texts[row] === "string") continue;
    if (texts[row] !== null) throw expected("a string", texts[row]);
    texts[row] = "";
  }
  return texts as string[];
}

function binaries(cells: Cells): Buffers {
  const rows = cells.length;
  const offsets = new Int32Array(rows + 1);
  for (let row = 0; row < rows; row++) {
    const cell = cells[row];
    if (cell !== null && !(cell instanceof Uint8Array)) throw expected("a Uint8Array", cell);
    offsets[row + 1] = offsets[row] + (cell?.length ?? 0);
  }
  const values = new Uint8Array(offsets[rows]);
  for (let row = 0; row < rows; row++) {
    if (cells[row] !== null) values.set(cells[row] as Uint8Array, offsets[row]);
  }
  return { offsets, values };
}

function epochMilliseconds(cell: Value): number {
  if (!(cell instanceof Date)) throw expected("a Date", cell);
  const milliseconds = cell.getTime();
  if (Number.isNaN(milliseconds)) throw new Error("a Date is invalid");
  return milliseconds;
}

function epochDays(cell: Value): number | null {
  return cell === null ? null : Math.floor(epochMilliseconds(cell) / MILLISECONDS_A_DAY);
}

function epochMicroseconds(cell: Value): bigint | null {
  if (cell === null) return null;
  return BigInt(epochMilliseconds(cell)) * 1000n + (cell instanceof Timestamp ? BigInt(cell.microseconds) : 0n);
}

function json(cell: Value): string {
  if (typeof cell !== "object") throw expected("an array, an object", cell);
  return cell === null ? "" : stringifyJson(cell as Json);
}
