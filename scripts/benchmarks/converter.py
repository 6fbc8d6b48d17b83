"""Converts a Darknet model to the formats that ONNX Runtime, OpenVINO and ncnn read.

It does not use pydarknet's own export, because an inefficient export would make the other engines look slower. It
supports only the layers of the benchmark's models, and stops at the input of each [yolo] layer.
"""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Step = tuple[str, str, list[str], dict[str, Any]]
"""One operation: its kind, the name of its output, the names of its inputs, and its attributes."""


def read_sections(cfg: Path) -> list[dict[str, str]]:
    sections = []
    for line in Path(cfg).read_text(errors="replace").splitlines():
        line = "".join(line.split("#")[0].split())
        if line.startswith("["):
            sections.append({"type": line[1:-1]})
        elif "=" in line:
            key, value = line.split("=", 1)
            sections[-1].setdefault(key, value)
    return sections


def read_steps(cfg: Path, weights: Path) -> tuple[list[Step], list[str]]:
    """Return the model's operations, and the names of the tensors that go into its [yolo] layers."""
    net, *sections = read_sections(cfg)
    major, minor = np.fromfile(weights, "<i4", 2)
    stream = np.fromfile(weights, "<f4", offset=20 if major * 10 + minor >= 2 else 16)
    position = 0

    def take(count: int) -> NDArray[Any]:
        nonlocal position
        position += count
        return stream[position - count : position].astype(np.float64)

    steps: list[Step] = []
    heads: list[str] = []
    outputs: list[tuple[str, int]] = []
    current = ("input", int(net["channels"]))
    for index, section in enumerate(sections):
        kind = section["type"]
        name = f"l{index}"
        source, channels = current
        if kind == "convolutional":
            filters = int(section["filters"])
            size = int(section["size"])
            groups = int(section.get("groups", 1))
            bias = take(filters)
            gain = np.ones(filters)
            if int(section.get("batch_normalize", 0)):
                scale = take(filters)
                mean = take(filters)
                variance = take(filters)
                gain = scale / np.sqrt(variance + 1e-5)
                bias = bias - mean * gain
            kernel = take(filters * channels // groups * size * size).reshape(filters, -1, size, size)
            steps.append(
                (
                    "conv",
                    name,
                    [source],
                    {
                        "kernel": (kernel * gain[:, None, None, None]).astype("f4"),
                        "bias": bias.astype("f4"),
                        "stride": int(section.get("stride", 1)),
                        "groups": groups,
                        "pad": size // 2 if int(section.get("pad", 0)) else 0,
                        "act": section["activation"],
                    },
                )
            )
            current = (name, filters)
        elif kind == "maxpool":
            steps.append(("maxpool", name, [source], {k: int(section[k]) for k in ("size", "stride")}))
            current = (name, channels)
        elif kind == "upsample":
            steps.append(("upsample", name, [source], {"stride": int(section["stride"])}))
            current = (name, channels)
        elif kind == "shortcut":
            assert section["activation"] == "linear"
            steps.append(("add", name, [source, outputs[int(section["from"])][0]], {}))
            current = (name, channels)
        elif kind == "route":
            parts = [outputs[int(i)] for i in section["layers"].split(",")]
            current = parts[0]
            if len(parts) > 1:
                steps.append(("concat", name, [p[0] for p in parts], {}))
                current = (name, sum(p[1] for p in parts))
            elif "groups" in section:
                width = current[1] // int(section["groups"])
                start = width * int(section["group_id"])
                steps.append(("slice", name, [current[0]], {"start": start, "stop": start + width}))
                current = (name, width)
        elif kind == "yolo":
            heads.append(source)
        elif kind != "dropout":
            raise ValueError(f"The benchmark's converter does not support [{kind}] layers.")
        outputs.append(current)
    assert position == len(stream), "The weights file does not match the cfg."
    return steps, heads


def to_onnx(steps: list[Step], heads: list[str], shape: tuple[int, ...]) -> bytes:
    from onnx import TensorProto, helper, numpy_helper

    nodes: list[Any] = []
    constants: list[Any] = []

    def constant(value: Any) -> str:
        constants.append(numpy_helper.from_array(np.asarray(value), f"c{len(constants)}"))
        return constants[-1].name

    def node(op: str, inputs: list[str], output: str, **attributes: Any) -> None:
        nodes.append(helper.make_node(op, inputs, [output], **attributes))

    for op, name, inputs, a in steps:
        if op == "conv":
            raw = name if a["act"] == "linear" else name + "_raw"
            node(
                "Conv",
                [*inputs, constant(a["kernel"]), constant(a["bias"])],
                raw,
                strides=[a["stride"]] * 2,
                pads=[a["pad"]] * 4,
                group=a["groups"],
            )
            if a["act"] == "leaky":
                node("LeakyRelu", [raw], name, alpha=0.1)
            elif a["act"] == "swish":
                node("Sigmoid", [raw], name + "_gate")
                node("Mul", [raw, name + "_gate"], name)
            elif a["act"] != "linear":
                node({"mish": "Mish", "logistic": "Sigmoid", "relu": "Relu"}[a["act"]], [raw], name)
        elif op == "maxpool":
            before = (a["size"] - 1) // 2
            after = 0 if a["size"] == a["stride"] else a["size"] // 2
            node(
                "MaxPool",
                inputs,
                name,
                kernel_shape=[a["size"]] * 2,
                strides=[a["stride"]] * 2,
                pads=[before, before, after, after],
            )
        elif op == "upsample":
            node(
                "Resize",
                [*inputs, "", constant(np.array([1, 1, a["stride"], a["stride"]], "f4"))],
                name,
                mode="nearest",
                nearest_mode="floor",
                coordinate_transformation_mode="asymmetric",
            )
        elif op == "slice":
            node("Slice", [*inputs, constant([a["start"]]), constant([a["stop"]]), constant([1])], name)
        elif op == "concat":
            node("Concat", inputs, name, axis=1)
        else:
            node("Add", inputs, name)
    graph = helper.make_graph(
        nodes,
        "darknet",
        [helper.make_tensor_value_info("input", TensorProto.FLOAT, shape)],
        [helper.make_tensor_value_info(h, TensorProto.FLOAT, None) for h in heads],
        constants,
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=9).SerializeToString()


def to_ncnn(steps: list[Step], folder: Path) -> tuple[str, str]:
    readers: dict[str, int] = {}
    for _, _, inputs, _ in steps:
        for blob in inputs:
            readers[blob] = readers.get(blob, 0) + 1
    copies: dict[str, list[str]] = {}
    lines = []
    blobs = 0
    data = bytearray()

    def emit(kind: str, name: str, inputs: list[str], parameters: str = "") -> None:
        nonlocal blobs
        sources = [copies[blob].pop() if blob in copies else blob for blob in inputs]
        lines.append(f"{kind} {name} {len(sources)} 1 {' '.join([*sources, name])} {parameters}")
        blobs += 1
        if readers.get(name, 0) > 1:
            copies[name] = [f"{name}_{i}" for i in range(readers[name])]
            lines.append(f"Split {name}_split 1 {readers[name]} {name} {' '.join(copies[name])}")
            blobs += readers[name]

    emit("Input", "input", [])
    fused = {"linear": "", "swish": "", "relu": "9=1", "leaky": "9=2 -23310=1,0.1", "logistic": "9=4", "mish": "9=5"}
    for op, name, inputs, a in steps:
        if op == "conv":
            kernel = a["kernel"]
            target = name + "_raw" if a["act"] == "swish" else name
            grouped = f"7={a['groups']}" if a["groups"] > 1 else ""
            emit(
                "ConvolutionDepthWise" if grouped else "Convolution",
                target,
                inputs,
                f"0={len(kernel)} 1={kernel.shape[2]} 3={a['stride']} 4={a['pad']} 5=1 6={kernel.size} "
                f"{grouped} {fused[a['act']]}",
            )
            data += bytes(4) + kernel.tobytes() + a["bias"].tobytes()
            if a["act"] == "swish":
                emit("Swish", name, [target])
        elif op == "maxpool":
            emit("Pooling", name, inputs, f"0=0 1={a['size']} 2={a['stride']} 5=2")
        elif op == "upsample":
            emit("Interp", name, inputs, f"0=1 1={a['stride']}.0 2={a['stride']}.0")
        elif op == "slice":
            emit("Crop", name, inputs, f"-23309=1,{a['start']} -23310=1,{a['stop']} -23311=1,0")
        elif op == "concat":
            emit("Concat", name, inputs, "0=0")
        else:
            emit("BinaryOp", name, inputs, "0=0")
    (folder / "m.param").write_text(f"7767517\n{len(lines)} {blobs}\n" + "\n".join(lines) + "\n")
    (folder / "m.bin").write_bytes(data)
    return str(folder / "m.param"), str(folder / "m.bin")
