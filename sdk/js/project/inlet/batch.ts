import { type Buffers, type TypedArray, toBuffers } from "./buffers.ts";
import { decode } from "./decode.ts";
import { type Table, tablesOf } from "./table.ts";
import type { Value } from "./values.ts";
import type * as wit from "./wit.ts";

/** An insert, a row before an update, the row after it, or a delete. */
export type Kind = "+I" | "-U" | "+U" | "-D";

export const KINDS: readonly Kind[] = ["+I", "-U", "+U", "-D"];

/** Changes to one table. Each part is fetched when it's first asked for, and only during the call. */
export class Batch {
  readonly table: Table;
  /** The table as `reshape` left it. */
  readonly output: Table;
  readonly length: number;
  private readonly source: wit.Batch;
  private readonly decoded = new Map<string, readonly Value[]>();
  private fetchedKinds?: readonly Kind[];
  private fetchedTimes?: BigInt64Array;

  constructor(source: wit.Batch) {
    const { table, output } = tablesOf(source);
    this.table = table;
    this.output = output;
    this.length = source.rowCount();
    this.source = source;
  }

  get kinds(): readonly Kind[] {
    if (!this.fetchedKinds) {
      const codes = this.source.kinds();
      const kinds = new Array<Kind>(codes.length);
      for (let row = 0, rows = codes.length; row < rows; row++) kinds[row] = KINDS[codes[row]];
      this.fetchedKinds = kinds;
    }
    return this.fetchedKinds;
  }

  /** Milliseconds since 1970, or 0 for a copied row. */
  get commitTimes(): BigInt64Array {
    this.fetchedTimes ??= new BigInt64Array(this.source.commitTimes().buffer);
    return this.fetchedTimes;
  }

  /** A column's native values. */
  values<T extends Value = Value>(name: string): readonly T[] {
    let values = this.decoded.get(name);
    if (!values) {
      values = decode(this.table.column(name).type, this.buffers(name), this.length);
      this.decoded.set(name, values);
    }
    return values as readonly T[];
  }

  /** A new copy of a column's buffers, which may be changed and given back in an edit. */
  buffers<T extends TypedArray = TypedArray>(name: string): Buffers<T> {
    const { index, type } = this.table.column(name);
    return toBuffers(type.kind, this.source.column(index)) as Buffers<T>;
  }
}
