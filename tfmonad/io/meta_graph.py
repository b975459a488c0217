"""A `ServingGraph` as the ``SavedModel`` message, in the form that every TensorFlow can load."""

import os
from typing import Any

from tfmonad import dtypes, proto
from tfmonad.ffi import lib
from tfmonad.graph import export
from tfmonad.graph.outputs import Output, Stored
from tfmonad.io.saved_graph import ASSET, MAIN_OP, all_nodes, become, holds_state
from tfmonad.io.serving_graph import ServingGraph
from tfmonad.native import literals

_STRING = {"type": dtypes.string.number}


def saved_model(serving: ServingGraph) -> tuple[bytes, dict[str, str]]:
    """The content of ``saved_model.pb``, and the name among the assets of each file it reads."""
    model = proto.SavedModel(saved_model_schema_version=1)
    meta, names = model.meta_graphs.add(), serving.names
    meta.meta_info_def.tags.append("serve")
    meta.meta_info_def.tensorflow_version = lib.TF_Version().decode()
    meta.graph_def.ParseFromString(export.serialize(serving.nodes, names))
    _make_portable(meta.graph_def)
    signature = meta.signature_def["serving_default"]
    signature.method_name = "tensorflow/serving/predict"
    for infos, tensors in (
        (signature.inputs, serving.inputs),
        (signature.outputs, serving.outputs),
    ):
        for key, x in tensors.items():
            infos[key].name, infos[key].dtype = serving.name(x), x.dtype.number
            infos[key].tensor_shape.CopyFrom(literals.shape_to_proto(x.shape))
    meta.collection_def[MAIN_OP].node_list.value.append(names[serving.init.serial])
    if serving.saver:
        filename, saved, restore = serving.saver
        meta.saver_def.filename_tensor_name = serving.name(Output(filename))
        meta.saver_def.save_tensor_name = serving.name(Output(saved))
        meta.saver_def.restore_op_name = names[restore.serial]
        meta.saver_def.version = meta.saver_def.V2
        _list_variables(meta, serving)
    assets = _feed_assets(meta, serving)
    return model.SerializeToString(deterministic=True), assets


def _make_portable(graph_def: Any) -> None:
    # TensorFlow's Python would share a table between two models that gave it the same name.
    suffix = b"-" + os.urandom(6).hex().encode()
    for node in all_nodes(graph_def):
        node.ClearField("device")
        if holds_state(node.op):
            shared = node.attr["shared_name"].s or node.name.encode()
            if node.op != "VarHandleOp":
                node.attr["shared_name"].s = node.attr["container"].s + shared + suffix
            node.attr["container"].s = b""


def _collect(meta: Any, key: str, **fields: Any) -> None:
    meta.collection_def[key].bytes_list.value.append(
        proto.VariableDef(**fields).SerializeToString()
    )


def _list_variables(meta: Any, serving: ServingGraph) -> None:
    trainable = {v.node_name for v in serving.side.graph.variables.values() if v.trainable}
    writes = {write.args[0].key: write for write in serving.saver[-1].control}
    for name, variable in serving.state.items():
        if isinstance(variable, Stored):
            fields = {
                "variable_name": serving.name(variable.handle),
                "initializer_name": serving.names[writes[variable.handle.key].serial],
                "snapshot_name": serving.name(serving.reads[name]),
                "is_resource": variable.handle.spec.held is not None,
                "trainable": name in trainable,
            }
            for key in ("variables", "trainable_variables")[: 1 + (name in trainable)]:
                _collect(meta, key, **fields)


def _feed_assets(meta: Any, serving: ServingGraph) -> dict[str, str]:
    """Put what a loader feeds in the place of each asset's path."""
    nodes = {node.name: node for node in meta.graph_def.node}
    init = nodes[serving.names[serving.init.serial]]
    assets: dict[str, str] = {}
    feeds: dict[str, str] = {}
    served = {serving.names[serial] for serial in serving.served}

    def add(name: str, op: str, *inputs: str, **attrs: Any) -> str:
        while name in nodes:
            name += "_"
        attr = {key: proto.AttrValue(**value) for key, value in attrs.items()}
        nodes[name] = meta.graph_def.node.add(name=name, op=op, input=inputs, attr=attr)
        return name

    for name, node in [item for item in nodes.items() if ASSET in item[1].attr]:
        path = os.fsdecode(node.attr["value"].tensor.string_val[0])
        file = os.path.basename(path)
        while path not in assets and file in assets.values():
            file = "_" + file
        feed = feeds[name] = add(f"{name}/path", "Placeholder", dtype=_STRING, shape={"shape": {}})
        meta.asset_file_def.add(
            filename=assets.setdefault(path, file), tensor_info={"name": f"{feed}:0"}
        )
        if name in served:
            # A loader feeds the paths only while it initializes, so a variable has to keep it.
            handle = add(f"{name}/kept", "VarHandleOp", dtype=_STRING, shape={"shape": {}})
            nodes[handle].attr["shared_name"].s = handle.encode()
            write = add(f"{name}/keep", "AssignVariableOp", handle, feed, dtype=_STRING)
            init.input.append(f"^{write}")
            become(node, "ReadVariableOp")
            node.input.append(handle)
            node.attr["dtype"].type = dtypes.string.number
            fields = {"variable_name": f"{handle}:0", "snapshot_name": f"{name}:0"}
            _collect(meta, "local_variables", initializer_name=write, is_resource=True, **fields)
        else:
            become(node, "NoOp")
    for name, node in nodes.items() if feeds else ():
        if name not in served:
            node.input[:] = [feeds.get(edge, edge) for edge in node.input]
    return assets
