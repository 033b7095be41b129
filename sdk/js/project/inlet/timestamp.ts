/** A `Date` that also keeps the microseconds that a `Date` has no room for. */
export class Timestamp extends Date {
  /** After the millisecond: 0 to 999. */
  declare microseconds: number;

  constructor(milliseconds: number, microseconds = 0) {
    super(milliseconds);
    this.microseconds = microseconds;
  }

  static fromEpochMicroseconds(total: bigint): Timestamp {
    const rest = Number(total % 1000n);
    const milliseconds = Number(total / 1000n);
    return rest < 0 ? new Timestamp(milliseconds - 1, rest + 1000) : new Timestamp(milliseconds, rest);
  }

  get epochMicroseconds(): bigint {
    return BigInt(this.getTime()) * 1000n + BigInt(this.microseconds);
  }
}
