"""Dates and times, to and from the numbers that stand for them in a column."""

from datetime import date, datetime, time, timedelta, timezone

_EPOCH = datetime(1970, 1, 1)
_EPOCH_UTC = _EPOCH.replace(tzinfo=timezone.utc)
_EPOCH_DAY = _EPOCH.toordinal()
_MICROSECOND = timedelta(microseconds=1)
_MILLISECONDS_IN_DAY = 86_400_000


class OutOfRange(int):
    """A date or time that `datetime` can't hold, such as one in the year 0, as the column's number.

    Writing it to a column of the same kind gives the same value.
    """


def read_date(days: int) -> date | OutOfRange:
    try:
        return date.fromordinal(days + _EPOCH_DAY)
    except (ValueError, OverflowError):
        return OutOfRange(days)


def read_time(milliseconds: int) -> time | OutOfRange:
    if not 0 <= milliseconds < _MILLISECONDS_IN_DAY:
        return OutOfRange(milliseconds)
    seconds, fraction = divmod(milliseconds, 1000)
    return time(seconds // 3600, seconds // 60 % 60, seconds % 60, fraction * 1000)


def read_timestamp(microseconds: int, epoch: datetime = _EPOCH) -> datetime | OutOfRange:
    try:
        return epoch + timedelta(0, 0, microseconds)
    except OverflowError:
        return OutOfRange(microseconds)


def read_instant(microseconds: int) -> datetime | OutOfRange:
    return read_timestamp(microseconds, _EPOCH_UTC)


def write_date(value: object) -> int:
    if isinstance(value, date) and not isinstance(value, datetime):
        return value.toordinal() - _EPOCH_DAY
    return _out_of_range(value, "a date")


def write_time(value: object) -> int:
    if isinstance(value, time) and value.tzinfo is None and value.microsecond % 1000 == 0:
        seconds = value.hour * 3600 + value.minute * 60 + value.second
        return seconds * 1000 + value.microsecond // 1000
    return _out_of_range(value, "a time in whole milliseconds, with no time zone")


def write_timestamp(value: object) -> int:
    if isinstance(value, datetime) and value.tzinfo is None:
        return (value - _EPOCH) // _MICROSECOND
    return _out_of_range(value, "a datetime with no time zone")


def write_instant(value: object) -> int:
    if isinstance(value, datetime) and value.tzinfo is not None:
        return (value - _EPOCH_UTC) // _MICROSECOND
    return _out_of_range(value, "a datetime with a time zone")


def _out_of_range(value: object, wanted: str) -> int:
    if isinstance(value, OutOfRange):
        return value
    raise TypeError(f"it takes {wanted}")
