import type { Buffers } from "./buffers.ts";

export const encoder = new TextEncoder();
export const decoder = new TextDecoder("utf-8", { ignoreBOM: true });

// A call to the codec costs far more than a slice. So a column is converted at once, and when it proves to be ASCII,
// the offsets of its bytes are those of its characters.

export function decodeTexts(bytes: Uint8Array, offsets: Int32Array): string[] {
  const rows = offsets.length - 1;
  const texts = new Array<string>(rows);
  const whole = decoder.decode(bytes);
  if (whole.length === bytes.length) {
    for (let row = 0; row < rows; row++) texts[row] = whole.slice(offsets[row], offsets[row + 1]);
  } else {
    for (let row = 0; row < rows; row++) texts[row] = decoder.decode(bytes.subarray(offsets[row], offsets[row + 1]));
  }
  return texts;
}

export function encodeTexts(texts: readonly string[]): Buffers {
  const rows = texts.length;
  const offsets = new Int32Array(rows + 1);
  const whole = texts.join("");
  const values = encoder.encode(whole);
  let end = 0;
  if (values.length === whole.length) {
    for (let row = 0; row < rows; row++) offsets[row + 1] = end += texts[row].length;
  } else {
    for (let row = 0; row < rows; row++) {
      if (!texts[row].isWellFormed()) throw new Error("a string has half of a surrogate pair, which UTF-8 can't hold");
      offsets[row + 1] = end += encoder.encodeInto(texts[row], values.subarray(end)).written;
    }
  }
  return { offsets, values };
}
