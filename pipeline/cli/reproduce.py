"""`awoe reproduce` measures the paper's tables and figures anew."""

import os
from pathlib import Path

from awoe.core.errors import UserError

LEAST_RECORDS, MOST_RECORDS = 100, 100_000_000


def reproduce(*, out: Path = Path("report"), records: int | None = None) -> None:
    """Write the paper's tables and figures as a report, and print the path of its page.

    Parameters
    ----------
    out
        The folder for the page, its pictures and its CSV files. An earlier report there is replaced.
    records
        Cut every stream to this many records, for a quick look. Default: the paper's lengths.
    """
    if records is not None and not LEAST_RECORDS <= records <= MOST_RECORDS:
        raise UserError(f"--records must be from {LEAST_RECORDS} to {MOST_RECORDS:,}, not {records}")
    try:
        out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UserError(f"cannot create the folder {out}: {error.strerror}") from None
    if not os.access(out, os.W_OK):
        raise UserError(f"cannot write to the folder {out}")

    from awoe.pipeline.reproduce.experiments import run_study
    from awoe.pipeline.reproduce.report import write_report

    print(write_report(run_study(records), out))
