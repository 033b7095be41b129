// Gives one row for each element of the JSON array in the text column that the option `column` names.
// The column then holds the element, and a new column `position`, from 0, joins the primary key.
import { parseJson, stringifyJson } from "inlet";

/** @type {import("inlet").Open} */
export function open({ column }) {
  if (!column) throw new Error("the option `column` is missing: name a text column that holds JSON arrays");
  return {
    reshape(shape) {
      const { type } = shape.input.column(column);
      if (type.kind !== "text") throw new Error(`the column \`${column}\` is ${type.name}, not text`);
      // Alone, `position` would be a key that merges all rows.
      if (shape.primaryKey.length === 0) throw new Error(`${shape.input.fullName} has no primary key to extend`);
      shape.add("position", "INT NOT NULL").addToPrimaryKey("position");
    },
    row(row) {
      // An update may change the array's length, so it removes all the old elements and adds the new ones.
      row.kind = row.kind === "-U" || row.kind === "-D" ? "-D" : "+I";
      elementsOf(row, column).forEach((element, position) => {
        const text = element === null || typeof element === "string" ? element : stringifyJson(element);
        row.emit({ [column]: text, position });
      });
      row.drop();
    },
  };
}

/**
 * @param {import("inlet").Row} row
 * @param {string} column
 */
function elementsOf(row, column) {
  try {
    const elements = parseJson(String(row.get(column) ?? "null")) ?? [];
    if (Array.isArray(elements)) return elements;
  } catch {
    // Reported below, with the row's key.
  }
  const key = row.table.primaryKey.map((name) => `${name} = ${row.get(name)}`).join(", ");
  throw new Error(`\`${column}\` isn't a JSON array in the row with ${key}`);
}
