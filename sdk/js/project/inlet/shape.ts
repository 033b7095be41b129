import type { Table } from "./table.ts";
import type { OutputColumn } from "./wit.ts";

const NOT_NULL = /\s+NOT\s+NULL\s*$/i;

/** A table's columns after the plugin. It starts as the input's, and its methods chain. */
export class Shape {
  readonly input: Table;
  /** The input as it was before a change to its schema. */
  readonly previous: Table | null;
  columns: OutputColumn[];
  primaryKey: string[];

  constructor(input: Table, previous: Table | null) {
    this.input = input;
    this.previous = previous;
    this.columns = input.columns.map(({ name, type, nullable }) => ({ name, typeName: type.name, nullable }));
    this.primaryKey = [...input.primaryKey];
  }

  /** Adds a last column, of a type such as `STRING` or `INT NOT NULL`. */
  add(name: string, type: string): this {
    if (this.columns.some((column) => column.name === name)) {
      throw new Error(`${this.input.fullName} already has a column \`${name}\``);
    }
    this.columns.push({ name, typeName: type.replace(NOT_NULL, ""), nullable: !NOT_NULL.test(type) });
    return this;
  }

  drop(name: string): this {
    this.columns.splice(this.columns.indexOf(this.column(name)), 1);
    return this;
  }

  /** A column that is NOT NULL stays so. */
  retype(name: string, type: string): this {
    const column = this.column(name);
    column.typeName = type.replace(NOT_NULL, "");
    column.nullable &&= !NOT_NULL.test(type);
    return this;
  }

  /** Also makes the column NOT NULL. */
  addToPrimaryKey(name: string): this {
    this.column(name).nullable = false;
    if (!this.primaryKey.includes(name)) this.primaryKey.push(name);
    return this;
  }

  private column(name: string): OutputColumn {
    const column = this.columns.find((column) => column.name === name);
    if (!column) throw new Error(`${this.input.fullName} has no column \`${name}\``);
    return column;
  }
}
