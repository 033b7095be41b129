// The interfaces that the component exports, on top of the user's `open`.
import { Batch } from "./batch.ts";
import { lowerEdit } from "./edit.ts";
import { refusePromise, reporting } from "./errors.ts";
import { callFunction, resolveFunction } from "./functions.ts";
import { withState } from "./host.ts";
import type { Open, Plugin, ScalarFunction } from "./plugin.ts";
import { editByRow } from "./row.ts";
import { Shape } from "./shape.ts";
import { Table } from "./table.ts";
import type * as wit from "./wit.ts";

function check(plugin: Plugin): Plugin {
  if (!(plugin?.row || plugin?.batch || plugin?.reshape || plugin?.functions)) {
    throw new Error("`open` must return an object with `row`, `batch`, `reshape` or `functions`");
  }
  if (plugin.row && plugin.batch) throw new Error("a plugin has `row` or `batch`, not both");
  return plugin;
}

export function exportsFor(open: Open, world: "transform" | "converter") {
  let plugin: Plugin;

  function scalar(name: string): ScalarFunction {
    const found = plugin.functions?.[name];
    if (!found) throw new Error(`no such function: ${name}`);
    return found;
  }

  const process = {
    open: reporting((options: [string, string][]) => {
      plugin = check(refusePromise("open", open(Object.fromEntries(options))));
      const functions = world === "transform" ? Object.keys(plugin.functions ?? {}) : [];
      return { stateful: Boolean(plugin.stateful), functions };
    }),

    apply: reporting((source: wit.Batch) => {
      const batch = new Batch(source);
      const edit = withState(Boolean(plugin.stateful), () =>
        plugin.row ? editByRow(batch, plugin.row.bind(plugin)) : refusePromise("batch", plugin.batch?.(batch)),
      );
      return lowerEdit(batch, edit ?? {});
    }),
  };

  const schema = {
    reshape: reporting((input: wit.Table, previous?: wit.Table) => {
      const shape = new Shape(new Table(input), previous ? new Table(previous) : null);
      refusePromise("reshape", plugin.reshape?.(shape));
      return { columns: shape.columns, primaryKey: shape.primaryKey };
    }),
  };

  const functions = {
    resolve: reporting((name: string, types: wit.DataType[]) => resolveFunction(name, scalar(name), types)),

    call: reporting((name: string, inputs: wit.Argument[], returns: wit.DataType, rows: number) =>
      callFunction(scalar(name), inputs, returns, rows),
    ),
  };

  return { process, schema, functions };
}
