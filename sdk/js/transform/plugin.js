// Upper-cases the text columns named in the option `columns`.

/** @type {import("inlet").Open} */
export function open(options) {
  if (!options.columns) throw new Error("the option `columns` is missing: list text columns, such as `name,city`");
  const names = options.columns.split(",").map((name) => name.trim());
  return {
    // Sees each table before its rows, and could add, drop or retype columns.
    reshape(shape) {
      for (const name of names) {
        const { type } = shape.input.column(name);
        if (type.kind !== "text") throw new Error(`the column \`${name}\` is ${type.name}, not text`);
      }
    },
    row(row) {
      for (const name of names) {
        const text = row.get(name);
        if (typeof text === "string") row.set(name, text.toUpperCase());
      }
    },
  };
}
