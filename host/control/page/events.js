// Schema changes, swaps, warnings, and the error that ended an earlier run.

import { get } from "./api.js";
import { byId, element, pill, prose, show } from "./dom.js";
import { moment } from "./format.js";

/** @import { Event, Status } from "./api.js" */

const KEPT_OF_A_KIND = 100;

/** Newest first. @type {Event[]} */
let events = [];
/** @type {Event[]} */
let earlier = [];
let startedAt = "";

function draw() {
  const wanted = byId("kind", HTMLSelectElement).value;
  const shown = [...events, ...earlier].filter(({ kind }) =>
    ["", kind === "error" ? "warning" : kind].includes(wanted),
  );
  const items = shown.map(({ time, kind, message }) =>
    element("li", "", pill(kind), element("span", "faint", ` ${moment(time)}`), element("p", "", ...prose(message))),
  );
  show(byId("events"), ...(items.length > 0 ? items : [element("li", "faint", "None since the start")]));
}

/** @param {Status} status */
export async function updateEvents({ run, last_error: error }) {
  // A new process counts from 1 again.
  if (run.started_at !== startedAt) [events, startedAt] = [[], run.started_at];
  const fresh = (await get("events", { after: String(events[0]?.id ?? 0) })).events;
  const counts = new Map();
  events = [...fresh, ...events].filter(({ kind }) => {
    counts.set(kind, (counts.get(kind) ?? 0) + 1);
    return counts.get(kind) <= KEPT_OF_A_KIND;
  });
  const message = `An earlier run ended: ${error?.message}${error?.fix ? `\nFix: ${error.fix}` : ""}`;
  earlier = error ? [{ id: 0, time: error.at, kind: "error", message }] : [];
  draw();
}

byId("kind").addEventListener("change", draw);
