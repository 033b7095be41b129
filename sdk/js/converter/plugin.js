// Drops deletes, so that the sink keeps every row.

/** @type {import("inlet").Open} */
export function open(_options) {
  return {
    // A row is an insert (+I), the image before (-U) or after (+U) an update, or a delete (-D).
    row(row) {
      if (row.kind === "-D") row.drop();
    },
  };
}
