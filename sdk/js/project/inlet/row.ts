import type { Batch, Kind } from "./batch.ts";
import type { Edit } from "./edit.ts";
import { refusePromise } from "./errors.ts";
import type { Table } from "./table.ts";
import type { Value } from "./values.ts";

/** The other half of an update, as it came in. */
export interface Image {
  readonly kind: Kind;
  get<T extends Value = Value>(name: string): T;
}

/** One change. The object is reused for the next row, so don't keep it. */
export interface Row {
  kind: Kind;
  readonly table: Table;
  /** The table as `reshape` left it. */
  readonly output: Table;
  /** For a -U its +U, and the reverse. */
  readonly other: Image | null;
  /** Null for a copied row. */
  readonly commitTime: Date | null;
  /** What was last set, or else what came in. Columns that `reshape` dropped can be read too. */
  get<T extends Value = Value>(name: string): T;
  set(name: string, value: Value): void;
  /** Leaves this row out. The copies that it emits stay. */
  drop(): void;
  /** Transforms only. Adds a copy of the row as it stands, with these values, ahead of the row itself. */
  emit(values?: Record<string, Value>): void;
}

/** By output row; undefined where nothing was set. */
type Changes<T> = (T | undefined)[];

/** Walks a batch, and gathers what the row function does into an edit. */
class Cursor implements Row {
  readonly table: Table;
  readonly output: Table;
  private readonly batch: Batch;
  // Plain objects, because the engine reads a property faster than it calls Map.get.
  private readonly inputs: Record<string, readonly Value[]> = Object.create(null);
  private readonly changes: Record<string, Changes<Value>> = Object.create(null);
  private changedKinds?: Changes<Kind>;
  /** The arrays of `changes`, and `changedKinds`. */
  private readonly allChanges: Changes<unknown>[] = [];
  /** For each output row so far, its input row. */
  private readonly sources: number[] = [];
  private inputRow = 0;
  private outputRow = 0;
  private dropped = false;
  private rearranged = false;

  constructor(batch: Batch) {
    this.table = batch.table;
    this.output = batch.output;
    this.batch = batch;
  }

  get kind(): Kind {
    return this.changedKinds?.[this.outputRow] ?? this.batch.kinds[this.inputRow];
  }

  set kind(kind: Kind) {
    this.changedKinds ??= this.track();
    this.changedKinds[this.outputRow] = kind;
  }

  get other(): Image | null {
    const { kinds } = this.batch;
    const kind = kinds[this.inputRow];
    if (kind !== "-U" && kind !== "+U") return null;
    const row = this.inputRow + (kind === "-U" ? 1 : -1);
    return { kind: kinds[row], get: <T extends Value>(name: string) => this.input(name)[row] as T };
  }

  get commitTime(): Date | null {
    const milliseconds = Number(this.batch.commitTimes[this.inputRow]);
    return milliseconds === 0 ? null : new Date(milliseconds);
  }

  get<T extends Value = Value>(name: string): T {
    const changed = this.changes[name]?.[this.outputRow];
    return (changed !== undefined ? changed : (this.inputs[name] ?? this.input(name))[this.inputRow]) as T;
  }

  set(name: string, value: Value): void {
    if (value === undefined) throw new Error(`column \`${name}\` was set to undefined; NULL is null`);
    (this.changes[name] ?? this.trackColumn(name))[this.outputRow] = value;
  }

  drop(): void {
    this.dropped = true;
  }

  emit(values: Record<string, Value> = {}): void {
    const copy = this.outputRow;
    for (const changes of this.allChanges) changes[copy + 1] = changes[copy];
    for (const name in values) this.set(name, values[name]);
    this.sources[this.outputRow++] = this.inputRow;
    this.rearranged = true;
  }

  run(visit: (row: Row) => unknown): Edit {
    const { sources, allChanges } = this;
    for (let row = 0, rows = this.batch.length; row < rows; row++) {
      this.inputRow = row;
      const result = visit(this);
      if (result !== undefined) refusePromise("row", result);
      if (this.dropped) {
        for (let index = 0; index < allChanges.length; index++) allChanges[index][this.outputRow] = undefined;
        this.dropped = false;
        this.rearranged = true;
      } else {
        sources[this.outputRow++] = row;
      }
    }
    const columns = Object.entries(this.changes).map(([name, cells]) => [
      name,
      this.complete(cells, () => this.input(name)),
    ]);
    return {
      rows: this.rearranged ? sources : undefined,
      kinds: this.changedKinds && this.complete(this.changedKinds, () => this.batch.kinds),
      columns: Object.fromEntries(columns),
    };
  }

  private input(name: string): readonly Value[] {
    if (!this.inputs[name]) {
      const isNew = !this.table.find(name) && this.output.find(name);
      this.inputs[name] = isNew ? new Array<Value>(this.batch.length).fill(null) : this.batch.values(name);
    }
    return this.inputs[name];
  }

  private track<T>(): Changes<T> {
    const changes: Changes<T> = new Array(this.batch.length).fill(undefined);
    this.allChanges.push(changes);
    return changes;
  }

  private trackColumn(name: string): Changes<Value> {
    this.output.column(name);
    this.changes[name] = this.track();
    return this.changes[name];
  }

  /** Fills the rows that weren't set from the input, which is fetched only if there are any. */
  private complete<T>(changes: Changes<T>, fetch: () => readonly T[]): T[] {
    const { sources } = this;
    changes.length = sources.length;
    if (changes.includes(undefined)) {
      const input = fetch();
      for (let row = 0, rows = sources.length; row < rows; row++) {
        if (changes[row] === undefined) changes[row] = input[sources[row]];
      }
    }
    return changes as T[];
  }
}

export function editByRow(batch: Batch, visit: (row: Row) => unknown): Edit {
  return new Cursor(batch).run(visit);
}
