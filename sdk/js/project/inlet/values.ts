export type Json = null | boolean | number | bigint | string | Json[] | { [key: string]: Json };

/** One cell. NULL is `null`. */
export type Value = Json | Date | Uint8Array;

export const MILLISECONDS_A_DAY = 86_400_000;
