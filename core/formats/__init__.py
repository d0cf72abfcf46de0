"""This package turns JSON, Avro, Protobuf and tables in memory into batches of records."""
