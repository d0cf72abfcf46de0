"""The checkpoint topic holds a snapshot's parts as one value, which is cut into chunks."""

from collections.abc import Mapping
from hashlib import sha256

import msgspec

from awoe.core.errors import UserError
from awoe.pipeline.kafka.reading import Place
from awoe.pipeline.state import snapshot
from awoe.pipeline.state.control import ChunkLocation
from awoe.pipeline.state.topic import StateTopic, Write

FILE_SLOT = "file"  # `restore --from` and `--from-group` use this slot, and checkpoints use numbers.
_WRITES_PER_TRANSACTION = 4  # Predictions wait while a write commits, so each is small.


def plan(
    topic: StateTopic, parts: Mapping[str, bytes], partition: int, slot: str
) -> tuple[ChunkLocation, list[Write]]:
    """Returns where the models will be, and the writes that put them there, each for a transaction."""
    data = msgspec.msgpack.encode(parts)
    chunks = snapshot.split(data)
    location = ChunkLocation(partition % topic.partitions, slot, len(chunks), sha256(data).hexdigest())
    entries: list[snapshot.Entry] = list(zip(_names(location), chunks, strict=True))
    most = max(1, snapshot.TRANSACTION_BYTES // _WRITES_PER_TRANSACTION // snapshot.CHUNK_BYTES)
    starts = range(0, len(entries), most)
    return location, [Write(topic, location.partition, entries[at : at + most]) for at in starts]


def load(topic: StateTopic, place: Place, location: ChunkLocation) -> dict[str, bytes]:
    entries = topic.entries(place, location.partition, f"{location.slot}/")
    data = b"".join(entries.pop(name, b"") for name in _names(location))
    if sha256(data).hexdigest() != location.sha256:
        raise UserError(
            f"those models are no longer in topic {topic.name}; newer ones may have replaced them"
        )
    return msgspec.msgpack.decode(data, type=dict[str, bytes])


def deletion(topic: StateTopic, location: ChunkLocation) -> Write:
    return Write(topic, location.partition, [(name, None) for name in _names(location)])


def _names(location: ChunkLocation) -> list[str]:
    return [f"{location.slot}/{number}" for number in range(location.chunks)]
