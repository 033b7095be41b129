import { fromBuffers, toBuffers } from "./buffers.ts";
import { decode } from "./decode.ts";
import { encode } from "./encode.ts";
import { messageOf, refusePromise } from "./errors.ts";
import type { ScalarFunction } from "./plugin.ts";
import type { Value } from "./values.ts";
import type { Argument, ColumnData, DataType } from "./wit.ts";

export function resolveFunction(name: string, { takes, returns }: ScalarFunction, types: DataType[]): string {
  const kinds = types.map((type) => type.kind).join(", ");
  if (takes && takes.join(", ") !== kinds) throw new Error(`${name} takes (${takes.join(", ")}), not (${kinds})`);
  const typeName = typeof returns === "function" ? returns(types) : returns;
  if (typeof typeName !== "string") throw new Error(`${name} needs \`returns\` to give a type's name`);
  return typeName;
}

export function callFunction(scalar: ScalarFunction, inputs: Argument[], returns: DataType, rows: number): ColumnData {
  const columns = inputs.map(({ dataType, data }) => decode(dataType, toBuffers(dataType.kind, data), rows));
  const values = new Array<Value>(columns.length);
  const results = new Array<Value>(rows);
  for (let row = 0; row < rows; row++) {
    for (let index = 0; index < columns.length; index++) values[index] = columns[index][row];
    results[row] = scalar.call(...values);
    if (row === 0) refusePromise("call", results[row]);
  }
  try {
    return fromBuffers(returns.kind, encode(returns, results));
  } catch (error) {
    throw new Error(`the result (${returns.name}): ${messageOf(error)}`);
  }
}
