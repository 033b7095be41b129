import { write } from "inlet:plugin/log@1.1.0";
import { mayHelp } from "inlet:plugin/retry@1.1.0";
import * as stored from "inlet:plugin/state@1.1.0";
import { decoder, encoder } from "./text.ts";

/** Lines for Inlet's log. */
export const log = {
  info: (message: string): void => write("info", String(message)),
  warning: (message: string): void => write("warning", String(message)),
};

/** Says that the failure of this batch or function call may pass, so that Inlet repeats the call. */
export const retryMayHelp = (): void => mayHelp();

let stateIsOpen = false;

export function withState<T>(stateful: boolean, work: () => T): T {
  stateIsOpen = stateful;
  try {
    return work();
  } finally {
    stateIsOpen = false;
  }
}

// The host would trap, which says less.
function store(): typeof stored {
  if (!stateIsOpen) throw new Error("state works only within `row` or `batch`, in a plugin with `stateful: true`");
  return stored;
}

/** Keys and values that are stored with each checkpoint. */
export const state = {
  get(key: string): Uint8Array | null {
    return store().get(key) ?? null;
  },

  getText(key: string): string | null {
    const value = state.get(key);
    return value && decoder.decode(value);
  },

  /** Text is stored as UTF-8. */
  set(key: string, value: string | Uint8Array): void {
    const bytes = typeof value === "string" ? encoder.encode(value) : value;
    if (!(bytes instanceof Uint8Array)) throw new Error(`the state \`${key}\` takes a string or a Uint8Array`);
    store().set(key, bytes);
  },

  delete(key: string): void {
    store().delete(key);
  },
};
