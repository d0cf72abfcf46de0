"""A replay knows that it agrees by running checksums of what a partition's models decided."""

import zlib
from collections import Counter

from msgspec.structs import replace

from awoe.pipeline.partition.partition import Outputs
from awoe.pipeline.state.records import Progress

DIGEST_VERSION = 3  # Raise it in each release that decides differently on the same input.


def counted(progress: Progress, messages: int, outputs: Outputs) -> Progress:
    """Returns the progress after these outputs. It does not depend on where batches begin and end."""
    predictions, alarms = map(zlib.crc32, map(b"".join, outputs.decisions), progress.digests)
    counts = Counter(progress.counts) + outputs.outcome.labels
    counts += Counter(records=outputs.outcome.counts["records"], dead_letters=len(outputs.dead_letters))
    return replace(
        progress, messages=progress.messages + messages, digests=(predictions, alarms), counts=dict(counts)
    )
