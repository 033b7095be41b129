import type * as wit from "./wit.ts";

export interface Column {
  readonly name: string;
  readonly index: number;
  readonly type: wit.DataType;
  readonly nullable: boolean;
  readonly comment: string;
}

export class Table {
  readonly database: string;
  readonly name: string;
  /** `database.name` */
  readonly fullName: string;
  readonly columns: readonly Column[];
  readonly primaryKey: readonly string[];
  readonly partitionKeys: readonly string[];
  readonly comment: string;
  /** The rule's `table-options`. */
  readonly options: Readonly<Record<string, string | undefined>>;
  private readonly byName: Map<string, Column>;

  constructor(table: wit.Table) {
    const names = (indexes: Uint32Array) => Array.from(indexes, (index) => table.columns[index].name);
    this.database = table.database;
    this.name = table.name;
    this.fullName = `${table.database}.${table.name}`;
    this.columns = table.columns.map(({ dataType, ...column }, index) => ({ ...column, index, type: dataType }));
    this.primaryKey = names(table.primaryKey);
    this.partitionKeys = names(table.partitionKeys);
    this.comment = table.comment;
    this.options = Object.fromEntries(table.options);
    this.byName = new Map(this.columns.map((column) => [column.name, column]));
  }

  find(name: string): Column | undefined {
    return this.byName.get(name);
  }

  /** Throws when there's no such column. */
  column(name: string): Column {
    const column = this.find(name);
    if (!column) throw new Error(`${this.fullName} has no column \`${name}\``);
    return column;
  }
}

const CACHED_SCHEMAS = 256;
const schemas = new Map<bigint, { table: Table; output: Table }>();

export function tablesOf(batch: wit.Batch): { table: Table; output: Table } {
  const id = batch.schemaId();
  const tables = schemas.get(id) ?? { table: new Table(batch.table()), output: new Table(batch.output()) };
  // A Map keeps the order of insertion, so the first key is the one least recently used.
  schemas.delete(id);
  schemas.set(id, tables);
  if (schemas.size > CACHED_SCHEMAS) schemas.delete(schemas.keys().next().value as bigint);
  return tables;
}
