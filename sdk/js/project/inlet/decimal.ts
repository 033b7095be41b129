import type { DataType } from "./wit.ts";

const DECIMAL = /^([+-]?)(?=\.?\d)(\d*)(?:\.(\d*))?(?:e([+-]?\d{1,3}))?$/i;

export function formatDecimal(unscaled: bigint, scale: number): string {
  if (scale === 0) return String(unscaled);
  const digits = String(unscaled < 0n ? -unscaled : unscaled).padStart(scale + 1, "0");
  return `${unscaled < 0n ? "-" : ""}${digits.slice(0, -scale)}.${digits.slice(-scale)}`;
}

/** Gives the number times 10 to the scale. It never rounds. */
export function parseDecimal(text: string, { size, scale }: DataType): bigint {
  const match = DECIMAL.exec(text);
  if (!match) throw new Error(`"${text}" isn't a decimal number`);
  const [, sign, whole, fraction = "", exponent = "0"] = match;
  const shift = scale - fraction.length + Number(exponent);
  let unscaled = BigInt(whole + fraction);
  if (shift > 0) unscaled *= 10n ** BigInt(shift);
  if (shift < 0) {
    const divisor = 10n ** BigInt(-shift);
    if (unscaled % divisor !== 0n) throw new Error(`${text} has more than ${scale} decimal places; round it first`);
    unscaled /= divisor;
  }
  if (String(unscaled).length > size) throw new Error(`${text} is out of range`);
  return sign === "-" ? -unscaled : unscaled;
}
