// Keeps the page up to date, and asks for a token when the pipeline wants one.

import { get, hasToken, Refused, setToken } from "./api.js";
import { updateCharts } from "./chart.js";
import { byId, show } from "./dom.js";
import { updateEvents } from "./events.js";
import { clock } from "./format.js";
import { showOverview, showPhase } from "./overview.js";
import { updateTables } from "./tables.js";

const REFRESH_MS = 2000;

let lastAnswer = 0;

/** @param {string} problem Empty when there's none. */
function showProblem(problem) {
  byId("offline").hidden = !problem;
  show(byId("offline"), problem);
  byId("pipeline").classList.toggle("stale", Boolean(problem));
}

async function refresh() {
  const status = await get("status");
  [byId("login").hidden, byId("pipeline").hidden, lastAnswer] = [true, false, Date.now()];
  showOverview(status);
  await Promise.all([updateCharts(status), updateTables(status), updateEvents(status)]);
  showProblem("");
}

function askForToken() {
  [byId("login").hidden, byId("pipeline").hidden, byId("refused").hidden] = [false, true, !hasToken()];
  showPhase("locked", "warn");
  showProblem("");
  byId("token").focus();
}

async function keepFresh() {
  try {
    if (!document.hidden || lastAnswer === 0) await refresh();
  } catch (error) {
    if (error instanceof Refused) return askForToken();
    const since = lastAnswer ? ` This is how it was at ${clock(lastAnswer)}.` : "";
    showPhase("unreachable", "bad");
    showProblem(`No status from the pipeline: ${error instanceof Error ? error.message : error}.${since}`);
  }
  setTimeout(keepFresh, REFRESH_MS);
}

byId("login").addEventListener("submit", (event) => {
  event.preventDefault();
  const input = byId("token", HTMLInputElement);
  setToken(input.value);
  [input.value, byId("login").hidden] = ["", true];
  keepFresh();
});

keepFresh();
