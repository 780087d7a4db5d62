"""Prints ONNX's operator schemas as JSON."""

import json

from onnx import defs


def describe(schema: defs.OpSchema) -> dict[str, object]:
    return {
        "domain": schema.domain or "ai.onnx",
        "name": schema.name,
        "since": schema.since_version,
        "deprecated": schema.deprecated,
        "inputs": [
            {"name": item.name, "option": item.option.name, "types": sorted(item.types)}
            for item in schema.inputs
        ],
        "leastInputs": schema.min_input,
        "attributes": [
            {"name": name, "kind": item.type.name, "required": item.required}
            for name, item in schema.attributes.items()
        ],
        "outputs": schema.max_output,
    }


print(json.dumps([describe(schema) for schema in defs.get_all_schemas_with_history()]))
