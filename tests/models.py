"""Small real ONNX models whose right answers are plain to see."""

import json

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from tokenizers import Tokenizer, pre_tokenizers
from tokenizers.models import WordLevel

import tensors

COLOURS = ["red", "green", "blue"]


def write_folder(folder, graph, preprocessing=(), external=False, **fields):
    folder.mkdir(parents=True, exist_ok=True)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)
    (folder / "weights.bin").unlink(missing_ok=True)
    onnx.save(
        model,
        folder / "model.onnx",
        save_as_external_data=external,
        location="weights.bin",
        size_threshold=0,
    )
    description = {
        "format_version": 1,
        "input": "image",
        "preprocessing": {
            "input_size": [3, 8, 8],
            "interpolation": "bicubic",
            "crop_pct": 1.0,
            "mean": [0, 0, 0],
            "std": [1, 1, 1],
            **dict(preprocessing),
        },
        **fields,
    }
    (folder / "sparkdeep.json").write_text(json.dumps(description))
    return folder


def colour_model(
    folder, order=(0, 1, 2), shape=("n", 3, "h", "w"), element=TensorProto.FLOAT, **options
):
    """Its features are the mean of each channel, and its scores ten times those, in `order`."""
    axes = [2, 3] if shape[1] == 3 else [1, 2]
    weights = numpy_helper.from_array(10 * np.eye(3, dtype=np.float32)[:, list(order)], "w")
    output = TensorProto.FLOAT if element == TensorProto.UINT8 else element
    graph = helper.make_graph(
        [
            helper.make_node("Cast", ["x"], ["floats"], to=TensorProto.FLOAT),
            helper.make_node("ReduceMean", ["floats"], ["mean"], axes=axes, keepdims=0),
            helper.make_node("MatMul", ["mean", "w"], ["logits"]),
            helper.make_node("Cast", ["mean"], ["features"], to=output),
        ],
        "colour",
        [helper.make_tensor_value_info("x", element, shape)],
        [
            helper.make_tensor_value_info("logits", TensorProto.FLOAT, [shape[0], 3]),
            helper.make_tensor_value_info("features", output, [shape[0], 3]),
        ],
        [weights],
    )
    fields = {
        "scores": "logits",
        "features": "features",
        "activation": "softmax",
        "labels": COLOURS,
    }
    return write_folder(folder, graph, **fields | options)


def one_node_model(folder, node, **options):
    """A model from `x` to `y`."""
    graph = helper.make_graph(
        [node],
        "one",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, ["n", 3, "h", "w"])],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, None)],
    )
    return write_folder(folder, graph, **options)


def input_model(folder, **preprocessing):
    """Its features are its input."""
    node = helper.make_node("Identity", ["x"], ["y"])
    return one_node_model(folder, node, preprocessing=preprocessing, features="y")


def patch_detector(folder, **preprocessing):
    """It finds the box around the pixels of each colour, as likely as 0.7, 0.9 and 0.6."""
    ends = "".join(
        f"""{side}_line = ReduceMax<axes=[{other}], keepdims=0>(mask)
            {side}_at = ArgMax<axis=2, select_last_index={last}>({side}_line)
            {side}_float = Cast<to=1>({side}_at)  {side}_more = Constant<value_float={last}.0>()
            {side}_edge = Add({side}_float, {side}_more)
            {side}_size = Shape<start=2>({side}_line)  {side}_length = Cast<to=1>({side}_size)
            {side} = Div({side}_edge, {side}_length)
        """
        for side, other, last in [("left", 2, 0), ("top", 3, 0), ("right", 2, 1), ("bottom", 3, 1)]
    )
    graph = onnx.parser.parse_graph(
        f"""patches (float[n, 3, h, w] x) => (float[n, 3, 6] found)
        <float half = {{0.5}}, float[3, 1] chances = {{0.7, 0.9, 0.6}},
         float[3, 1] kinds = {{0, 1, 2}}>
        {{
            grey = ReduceMin<axes=[1]>(x)  colour = Sub(x, grey)  strong = Greater(colour, half)
            mask = Cast<to=1>(strong)  {ends}
            is_there = ReduceMax<axes=[2]>(left_line)
            chance = Mul(is_there, chances)  kind = Mul(is_there, kinds)
            found = Concat<axis=2>(left, top, right, bottom, chance, kind)
        }}"""
    )
    steps = {"input_size": [3, 200, 400], "crop_mode": "fit", "interpolation": "bilinear"}
    return write_folder(folder, graph, steps | preprocessing, objects="found", labels=COLOURS)


def two_towers(folder, **fields):
    """A photo's vector is its mean colour. A text's is the sum of the colours that it names, and of
    a little blue for each token of padding."""
    text = {"format_version": 1, "input": "text", "features": "features", "max_length": 8}
    text |= {"padding_id": 4, "fixed_length": True}
    own = {"scores": None, "activation": None, "labels": None, "normalize": True}
    colour_model(folder, **own | {"text": text, "label_scale": 10} | fields)
    words = Tokenizer(WordLevel({word: i for i, word in enumerate([*COLOURS, "?", "_"])}, "?"))
    words.pre_tokenizer = pre_tokenizers.Whitespace()
    words.save(str(folder / "tokenizer.json"))
    tensors.write(
        folder / "text.onnx",
        """(int64[n, t] input_ids) => (float[n, 3] features)
        { each = Gather(table, input_ids)  features = ReduceSum<keepdims=0>(each, axis) }""",
        {"table": np.float32([*np.eye(3), [0, 0, 0], [0, 0, 0.01]]), "axis": np.array([1])},
    )
    return folder
