"""The document inside one message of Kafka Connect or Debezium, for messages without decimals."""

from awoe.core.config.limits import Refusal

SKIP = object()


def unwrapped(document, fields, is_from_label_topic):
    if fields.envelope == "none":
        return document
    if type(document) is dict and document.keys() == {"schema", "payload"}:
        document = document["payload"]
    if fields.envelope == "connect" or type(document) is not dict or "op" not in document:
        return SKIP if document is None else document
    if fields.envelope == "auto" and document["op"] not in "crudtm":
        return document
    match document["op"], document["before"] or {}, document["after"]:
        case "c" | "r", _, after:
            return after
        case "d" | "t" | "m", _, _:
            return SKIP
        case "u", before, after:
            label, id_ = after.get(fields.label_field), after.get(fields.id_field)
            if label in (None, "", before.get(fields.label_field)):
                return SKIP
            if id_ is None and not is_from_label_topic:
                raise Refusal(f"the updated row has no {fields.id_field!r}: give --id-field")
            return after if is_from_label_topic else {fields.id_field: id_, fields.label_field: label}
    raise Refusal("the change's `op` is none of Debezium's c, r, u, d, t and m")
