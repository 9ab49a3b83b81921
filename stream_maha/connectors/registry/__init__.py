"""Avro, Protobuf and JSON Schema messages, with their schemas from a Schema Registry."""
