const SHOWN_FRAMES = 3;

/** A plain `Error` was written to be read. Any other, such as a `TypeError`, is likely a bug, so say where it is. */
export function messageOf(error: unknown): string {
  if (!(error instanceof Error)) return String(error);
  if (error.name === "Error") return error.message;
  const frames = (error.stack ?? "").split("\n").filter(Boolean).slice(0, SHOWN_FRAMES);
  return [String(error), ...frames].join("\n  at ");
}

/** The bindings turn an exception's `payload` into the export's error, and trap on any other exception. */
export function reporting<Arguments extends unknown[], Result>(work: (...values: Arguments) => Result) {
  return (...values: Arguments): Result => {
    try {
      return work(...values);
    } catch (error) {
      throw Object.assign(new Error(), { payload: messageOf(error) });
    }
  };
}

/** Nothing would wait for a promise, so its changes and its errors would be lost. */
export function refusePromise<T>(name: string, result: T): T {
  if (result instanceof Promise) {
    result.catch(() => {});
    throw new Error(`\`${name}\` can't be async`);
  }
  return result;
}
