"""Kafka Connect and Avro write a decimal as a whole number's bytes, and give its scale elsewhere."""

_MOST_BYTES = 1_024
_MOST_EXACT_SCALE = 100


def decimal_of(unscaled: bytes, scale: int) -> int | float:
    """Returns what the number gives in JSON. A whole one may be an id, so it keeps every digit."""
    if len(unscaled) > _MOST_BYTES:
        raise ValueError("too many digits")
    digits = int.from_bytes(unscaled, signed=True)
    if abs(scale) <= _MOST_EXACT_SCALE:
        whole, fraction = divmod(digits * 10 ** max(-scale, 0), 10 ** max(scale, 0))
        if not fraction:
            return int(whole)
    return float(f"{digits}e{-scale}")
