"""Says after how many labels each view's trees are fitted anew.

Fits fall on fixed counts of labels, and a view with less effort skips some. If each were timed from the last,
one odd record could shift all later fits, and with them the scores.
"""

LEAST_PERIOD, MOST_PERIOD = 64, 65_536  # These count the labels between a view's fits.
SMALL_TABLE = 4_096  # Up to so many labels, fits are cheap and each label tells much, so they come sooner.
ROWS_PER_LABEL = 6
LONG_FITS = 32_768  # With fewer labels, waiting for a fit costs little, and each fit gains much.


def period(labels: int) -> int:
    """A fit is due once the labels have grown by a quarter, or by an eighth while they are few."""
    return min(max(labels // 4 - SMALL_TABLE // 8, labels // 8, LEAST_PERIOD), MOST_PERIOD)


def due(view: int, fitted_at: int, effort: float) -> int:
    """The second view's turns lie halfway between the first's, so that neither waits for the other."""
    if not fitted_at:
        return LEAST_PERIOD
    earliest = fitted_at + min(int(period(fitted_at) / effort), MOST_PERIOD) - period(fitted_at) // 2
    start = LEAST_PERIOD
    while (turn := start + view * period(start) // 2) < earliest:
        if period(start) == MOST_PERIOD:
            return earliest + (turn - earliest) % MOST_PERIOD
        start += period(start)
    return turn


def spread(labels: int, rows: int) -> int:
    """Returns for how many labels the old trees go on predicting, while new ones are fitted to the rows.

    In a backlog the model waits for a fit that is not done by then. So a long fit may take until the other
    view's turn, which comes after at least 4/9 of a period.
    """
    usual = max(min(period(labels) // 3, rows // ROWS_PER_LABEL), 1)
    return usual if labels < LONG_FITS else usual * 4 // 3
