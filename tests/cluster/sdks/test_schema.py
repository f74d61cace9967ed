"""Our schema against the descriptors inside the official SDK."""

import re

from google.protobuf.descriptor import FieldDescriptor as Field
from harness.paths import ROOT
from harness.sdk import definition, service

PROTO = (ROOT / "common/grpc/rocketmq.proto").read_text()
OURS = {
    name: re.findall(r"(optional|repeated) (\w+) (\w+) = (\d+)", body)
    for name, body in re.findall(r"message (\w+) \{(.*?)\}", PROTO, re.DOTALL)
}
SCALARS = {
    "bytes": {Field.TYPE_BYTES, Field.TYPE_STRING},
    "int32": {Field.TYPE_INT32, Field.TYPE_ENUM},
    "int64": {Field.TYPE_INT64},
    "bool": {Field.TYPE_BOOL},
    "float": {Field.TYPE_FLOAT},
}
# Messages that we hold already encoded, as bytes.
ENCODED = {("SendMessageResponse", "status"): "Status", ("SendResultEntry", "status"): "Status"}


def compare(name, theirs, seen):
    seen.add(name)
    for label, kind, field_name, number in OURS[name]:
        field = theirs.fields_by_name[field_name]
        assert (field.number, field.is_repeated) == (int(number), label == "repeated"), field_name
        if (name, field_name) in ENCODED:
            assert (kind, field.message_type.name) == ("bytes", ENCODED[name, field_name])
        elif kind in SCALARS:
            assert field.type in SCALARS[kind], field_name
        else:
            compare(kind, field.message_type, seen)


def test_each_field_has_the_number_and_type_that_the_sdk_gives_it():
    seen = set()
    for name, theirs in service.DESCRIPTOR.message_types_by_name.items():
        if name in OURS:
            compare(name, theirs, seen)
    assert set(OURS) - seen == {"StatusResponse", "UnreadRequest"}


def test_each_status_code_is_one_that_the_sdk_knows():
    codes = re.findall(r"CODE_\w+ = (\d+)", (ROOT / "common/grpc/schema.h").read_text())
    assert len(codes) > 20
    assert set(map(int, codes)) <= set(definition.Code.values())
