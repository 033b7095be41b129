import type { Json } from "./values.ts";

// The engine has `rawJSON`, and gives a reviver the source text; TypeScript's library lacks both.
const { rawJSON } = JSON as unknown as { rawJSON(text: string): unknown };

const LONG_NUMBER = /\d{16}/;
const INTEGER = /^-?\d+$/;

function revive(_key: string, value: unknown, context?: { source: string }): unknown {
  const rounded = typeof value === "number" && !Number.isSafeInteger(value);
  return rounded && context && INTEGER.test(context.source) ? BigInt(context.source) : value;
}

function replace(_key: string, value: unknown): unknown {
  if (typeof value === "bigint") return rawJSON(String(value));
  if (typeof value !== "number") return value;
  // JSON.stringify would write null and 0.
  if (!Number.isFinite(value)) return String(value);
  return Object.is(value, -0) ? rawJSON("-0.0") : value;
}

/** Like `JSON.parse`, but an integer too large for a number becomes a bigint. */
export function parseJson(text: string): Json {
  return LONG_NUMBER.test(text) ? JSON.parse(text, revive) : JSON.parse(text);
}

/** Like `JSON.stringify`, but it takes bigints, and writes NaN and the infinities as strings. */
export function stringifyJson(value: Json): string {
  return JSON.stringify(value, replace);
}
