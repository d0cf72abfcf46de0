"""Kafka Connect writes a decimal as a whole number's bytes, and gives its scale elsewhere."""

_MOST_BYTES = 1_024


def decimal_of(unscaled: bytes, scale: int) -> int | float:
    """Returns what the number gives in JSON. With a scale of 0 it may be an id, so it keeps every digit."""
    if len(unscaled) > _MOST_BYTES:
        raise ValueError("too many digits")
    digits = int.from_bytes(unscaled, signed=True)
    return float(f"{digits}e{-scale}") if scale else digits
