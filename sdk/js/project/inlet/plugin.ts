import type { Batch } from "./batch.ts";
import type { Edit } from "./edit.ts";
import type { Row } from "./row.ts";
import type { Shape } from "./shape.ts";
import type { Value } from "./values.ts";
import type { DataType, TypeKind } from "./wit.ts";

/** The `options` of the plugin's entry in the pipeline file. */
export type Options = Readonly<Record<string, string | undefined>>;

/** What plugin.js exports as `open`. It's called once in each instance. */
export type Open = (options: Options) => Plugin;

/** Any of these functions may throw, which stops the run with the error's message. None may be `async`. */
export interface Plugin {
  /** Lets `row` and `batch` use `state`. The plugin then gets one batch at a time. */
  stateful?: boolean;
  /** Transforms only. Called before a table's first rows, and at each change to its schema. */
  reshape?(shape: Shape): void;
  /** Called for each row. */
  row?(row: Row): void;
  /** Called for each batch, in place of `row`. Returning nothing keeps the batch as it is. */
  batch?(batch: Batch): Edit | undefined;
  /** Transforms only. Scalar functions for `projection` and `filter`, by name. */
  functions?: Record<string, ScalarFunction>;
}

export interface ScalarFunction {
  /** The arguments' kinds. Without it, any arguments are accepted. */
  takes?: readonly TypeKind[];
  /** The name of the result's type, or a function that chooses it. */
  returns: string | ((types: readonly DataType[]) => string);
  /** Called with each row's arguments, NULLs included. */
  call(...values: Value[]): Value;
}
