"""Protobuf schemas in a registry, which is asked for them as descriptors."""

import base64
from typing import Any

from confluent_kafka.schema_registry import Schema

from streamgrad.codecs.protobuf.descriptors import file_of_text, is_known_file, schema_of_files
from streamgrad.codecs.registry import Registry


class ProtobufRegistry(Registry):
    schema_type, schema_form = "PROTOBUF", "serialized"

    def assembled(self, text: str, referenced: dict[str, str]) -> Any:
        """A registry does not keep files' names; they are those by which others import them."""
        files = [file_of_text(each) for each in (*referenced.values(), text)]
        for file, name in zip(files, referenced, strict=False):
            file.name = name
        files[-1].name = files[-1].name or "default"
        return schema_of_files(files)

    def to_register(self, schema: Any) -> Schema:
        files = {file.name: file for file in map(file_of_text, schema["files"])}

        def with_references(name: str) -> Schema:
            imported = [other for other in files[name].dependency if not is_known_file(other)]
            references = [self.reference(other, with_references(other)) for other in imported]
            text = base64.b64encode(files[name].SerializeToString()).decode()
            return Schema(text, self.schema_type, references)

        return with_references(list(files)[-1])
