import { type Batch, KINDS, type Kind } from "./batch.ts";
import { type Buffers, bytesOf, fromBuffers } from "./buffers.ts";
import { encode } from "./encode.ts";
import { messageOf } from "./errors.ts";
import type { Column } from "./table.ts";
import type { Value } from "./values.ts";
import type * as wit from "./wit.ts";

/** What to change in a batch. `kinds` and `columns` have an entry for each row that `rows` leaves. */
export interface Edit {
  /** For each output row, the input row that it comes from, in ascending order. A transform may repeat one. */
  rows?: readonly number[] | Uint32Array;
  kinds?: readonly Kind[];
  /** By name. The others keep their values, or are NULL if they're new. */
  columns?: Record<string, readonly Value[] | Buffers>;
}

export function lowerEdit(batch: Batch, { rows, kinds, columns = {} }: Edit): wit.Edit {
  const count = rows?.length ?? batch.length;
  const edits = Object.entries(columns).map(([name, cells]) => lowerColumn(batch.output.column(name), cells, count));
  for (const column of batch.output.columns) {
    const input = batch.table.find(column.name);
    // The host carries over only the columns that kept their type.
    if (input?.type.name === column.type.name || Object.hasOwn(columns, column.name)) continue;
    const values = input ? batch.values(column.name) : new Array<Value>(batch.length).fill(null);
    edits.push(lowerColumn(column, rows ? Array.from(rows, (row) => values[row]) : values, count));
  }
  return { rows: rows && bytesOf(new Uint32Array(rows)), kinds: kinds && lowerKinds(kinds), columns: edits };
}

function lowerColumn({ name, index, type }: Column, cells: readonly Value[] | Buffers, rows: number) {
  try {
    if (!Array.isArray(cells)) return { index, data: fromBuffers(type.kind, cells as Buffers) };
    if (cells.length !== rows) throw new Error(`expected ${rows} values, but got ${cells.length}`);
    return { index, data: fromBuffers(type.kind, encode(type, cells)) };
  } catch (error) {
    throw new Error(`column \`${name}\` (${type.name}): ${messageOf(error)}`);
  }
}

function lowerKinds(kinds: readonly Kind[]): Uint8Array {
  const codes = new Uint8Array(kinds.length);
  for (let row = 0, rows = kinds.length; row < rows; row++) {
    const code = KINDS.indexOf(kinds[row]);
    if (code < 0) throw new Error(`a row's kind is one of ${KINDS.join(", ")}, not ${kinds[row]}`);
    codes[row] = code;
  }
  return codes;
}
