"""This module reads the user's client settings. Any value may be a secret, so no message repeats one."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from awoe.core.errors import UserError
from awoe.pipeline.kafka import msk

# As in Java's properties files, `=`, `:` or blank space parts a name from its value.
_SETTING = re.compile(r"([A-Za-z]\w*(?:\.\w+)*)\s*[=:]\s*(.*)|([A-Za-z]\w*(?:\.\w+)+)\s+(.*)", re.DOTALL)
_QUOTED = re.compile(r"""\A(["'])(.*)\1\Z""", re.DOTALL)
_JAAS_FIELD = re.compile(r"""\b(username|password)\s*=\s*(["'])(.*?)(?<!\\)\2""")
_SECRET_NAME = re.compile(r"password|passphrase|secret|\.pem$|user\.info|token$|\.config$")
_PLAIN_VALUE = re.compile(r"true|false|none|-?[0-9.]+|.{0,3}", re.IGNORECASE)
_ADDRESSES = re.compile(r"(?:(?:\w+://)?(?:[\w.-]+|\[[\w:.%]+\])(?::[0-9]+)?/?(?:\s*,\s*|$))*")
_ALIASES = {
    "metadata.broker.list": "bootstrap.servers",
    "sasl.mechanisms": "sasl.mechanism",
    "compression.codec": "compression.type",
}
_REGISTRY_PREFIX = "schema.registry."
_FOR_REGISTRY = (_REGISTRY_PREFIX, "basic.auth.", "bearer.auth.")  # Java takes the last two unprefixed.
_JAVA_CLASSES = {f"{part}.{way}" for part in ("key", "value") for way in ("serializer", "deserializer")}
_EVENT_HUBS_HOST = re.compile(r"\.servicebus\.(windows\.net|usgovcloudapi\.net|chinacloudapi\.cn)", re.I)
# Event Hubs refuses lz4, and drops a connection that has been idle for four minutes without a word.
_FOR_EVENT_HUBS = {
    "compression.type": "none",
    "socket.keepalive.enable": "true",
    "metadata.max.age.ms": "180000",
}


def client_settings(file: Path | None, pairs: Sequence[str]) -> dict[str, str]:
    """Returns the settings of `--kafka-config`, overridden by those of `-X`."""
    lines = list(_file_lines(file)) if file else []
    lines += [(f"-X number {number}", pair) for number, pair in enumerate(pairs, 1)]
    found = {name: (place, value) for place, line in lines for name, value in _parse(place, line).items()}
    settings = {name: value for name, (_, value) in found.items()}
    for_client = for_brokers(settings)
    for name in filter(for_client.__contains__, settings):
        _check(found[name][0], name, for_client[name])
    return settings


def for_brokers(settings: dict[str, str]) -> dict[str, str]:
    own = {
        name: value
        for name, value in settings.items()
        if not name.startswith(_FOR_REGISTRY) and name not in _JAVA_CLASSES
    }
    if _EVENT_HUBS_HOST.search(own.get("bootstrap.servers", "")):
        return _FOR_EVENT_HUBS | own
    return msk.without_java(own) if msk.uses_iam(own) else own


def for_registry(settings: dict[str, str]) -> dict[str, str]:
    """Returns the registry's settings under its Python client's names, with the login filled in."""
    own = {
        name.removeprefix(_REGISTRY_PREFIX): value
        for name, value in settings.items()
        if name.startswith(_FOR_REGISTRY)
    }
    source = own.pop("basic.auth.credentials.source", "").upper()
    if source == "SASL_INHERIT":
        if not {"sasl.username", "sasl.password"} <= settings.keys():
            raise UserError(
                "basic.auth.credentials.source=SASL_INHERIT needs sasl.username and sasl.password"
            )
        own["basic.auth.user.info"] = f"{settings['sasl.username']}:{settings['sasl.password']}"
    return own


def redact(text: str, settings: Mapping[str, str]) -> str:
    """Returns `text` on one line, with each setting's name in place of its value.

    Only the brokers' addresses, and numbers and short words that are no secrets, are left in it.
    """
    names = {}
    for name, value in settings.items():
        # A line that ran into the next one may be quoted only in part.
        for piece in filter(None, [value, *re.split(r"[\s,]+", value)]):
            is_secret = piece == value and _SECRET_NAME.search(name)
            if is_secret or not (name == "bootstrap.servers" or _PLAIN_VALUE.fullmatch(piece)):
                names[piece] = name
    if names:
        pieces = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
        text = re.sub(rf"(?<!\w)(?:{pieces})(?!\w)", lambda found: f"[{names[found[0]]}]", text)
    return " ".join(text.split())


def _check(place: str, name: str, value: str) -> None:
    """Refuses a wrong setting by its place, because the client's own message would quote it."""
    from confluent_kafka import KafkaException, Producer

    if name == "bootstrap.servers" and not _ADDRESSES.fullmatch(value):
        raise UserError(f"{place}: bootstrap.servers takes HOST:PORT addresses with commas between them")
    if name == "sasl.jaas.config":
        raise UserError(f"{place}: sasl.jaas.config is for Java; give sasl.username and sasl.password")
    try:
        Producer({name: value, "~": ""})  # The second setting is unknown, so no client is started.
    except KafkaException as error:
        cause = error.args[0].str()
    except (TypeError, ValueError):
        raise UserError(f"{place}: {name} takes a Python object, which cannot be given as text") from None
    if cause.startswith("Java"):
        raise UserError(f"{place}: {cause}")
    if not cause.startswith("No such configuration property"):
        raise UserError(f"{place}: the Kafka client does not accept this value for {name}")
    if not cause.endswith('"~"'):
        # What looks like a name in a file may be the second half of a password.
        shown = f"the setting {name}" if place.startswith("-X") else "this setting"
        raise UserError(f"{place}: the Kafka client does not know {shown}; check its spelling")


def _file_lines(file: Path) -> Iterator[tuple[str, str]]:
    """Yields each setting's place in the file, and its text with continuation lines joined."""
    try:
        text = file.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise UserError(f"cannot read --kafka-config {file}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise UserError(f"--kafka-config {file} is not UTF-8 text: save it as UTF-8") from None
    setting = ""
    for number, line in enumerate([*map(str.strip, text.split("\n")), ""], 1):
        if not setting and line.startswith(("#", "!")):
            continue
        setting += line.removesuffix("\\")
        if setting and not line.endswith("\\"):
            yield f"{file}, line {number}", setting
            setting = ""


def _parse(place: str, line: str) -> dict[str, str]:
    match = _SETTING.fullmatch(line.strip())
    if not match:
        raise UserError(f"{place}: expected a Kafka client setting in the form name=value")
    name, value = (part for part in match.groups() if part is not None)
    name, value = name.lower(), _QUOTED.sub(r"\2", value)
    if name != "sasl.jaas.config":
        return {_ALIASES.get(name, name): value}
    # Managed clusters hand out this Java form, which librdkafka refuses and kcat translates.
    login = {f"sasl.{field}": text for field, _, text in _JAAS_FIELD.findall(value)}
    return login if len(login) == 2 else {name: value}
