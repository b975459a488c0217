"""The graph in a SavedModel, as messages: what restores it, and the part of it that serves."""

import os
import re
from collections.abc import Collection, Iterable, Iterator
from typing import Any, NamedTuple

from google.protobuf.message import DecodeError

from tfmonad import dtypes, errors, proto
from tfmonad.execution.cluster import VARIABLE_OPS
from tfmonad.io.checkpoint_ops import Source
from tfmonad.native import literals
from tfmonad.native.functions import CALLS

FILES = ("saved_model.pb", "saved_model.pbtxt")
INIT_SIGNATURE = "__saved_model_init_op"
MAIN_OP = "saved_model_main_op"
ASSET = "_tfmonad_asset"
"""Marks a constant that holds the path of an asset."""
TABLE_WRITES = ("LookupTableImport", "LookupTableImportV2")
_WRITES = ("Assign", "AssignVariableOp", *TABLE_WRITES)


def node_of(edge: str) -> str:
    """The name of the node that an input or a tensor's name refers to."""
    return edge.lstrip("^").partition(":")[0]


def all_nodes(graph_def: Any) -> Iterator[Any]:
    """The nodes of a graph and of its functions."""
    yield from graph_def.node
    for function in graph_def.library.function:
        yield from function.node_def


def holds_state(op: str) -> bool:
    """Whether nodes of `op` are variables or tables."""
    return op in VARIABLE_OPS or ("HashTable" in op and not op.startswith("Anonymous"))


def read_meta_graph(folder: str, tags: Collection[str]) -> Any:
    """The ``MetaGraphDef`` with these tags."""
    path = next(filter(os.path.isfile, (os.path.join(folder, name) for name in FILES)), None)
    if path is None:
        raise errors.NotFound(_why_no_model(folder))
    with open(path, "rb") as stream:
        data = stream.read()
    try:
        model = proto.SavedModel.FromString(data) if path.endswith(".pb") else _parse_text(data)
    except DecodeError:
        model = None
    if model is None or not model.meta_graphs:
        raise errors.DataLoss(f"the file {path!r} is corrupt, cut short or no SavedModel.")
    for meta in model.meta_graphs:
        if set(meta.meta_info_def.tags) == set(tags):
            return meta
    known = ", ".join(str(tuple(meta.meta_info_def.tags)) for meta in model.meta_graphs)
    raise errors.NotFound(f"it has no graph with the tags {tuple(tags)}, only with {known}.")


def _parse_text(data: bytes) -> Any:
    from google.protobuf import text_format

    try:
        return text_format.Parse(data, proto.SavedModel(), allow_unknown_field=True)
    except (text_format.ParseError, UnicodeDecodeError):
        return None


def _why_no_model(folder: str) -> str:
    if not os.path.exists(folder):
        return "there is no such folder."
    if not os.path.isdir(folder):
        return (
            f"that is a file, and a SavedModel is a folder with {FILES[0]} in it. Keras writes "
            "one with model.export(folder)."
        )
    inner = [os.path.join(folder, name) for name in sorted(os.listdir(folder))]
    inner = [x for x in inner if os.path.isfile(os.path.join(x, FILES[0]))]
    return f"it has no {FILES[0]}." + (f" Did you mean {inner[-1]!r}?" if inner else "")


class Write(NamedTuple):
    """What a model's saver puts into one variable or table."""

    op: str
    sources: list[Source]


class SavedGraph:
    """A ``MetaGraphDef``, which is changed in place on its way to being imported."""

    def __init__(self, meta: Any) -> None:
        self.meta = meta
        self.nodes = {node.name: node for node in meta.graph_def.node}
        self._functions = {f.signature.name: f for f in meta.graph_def.library.function}

    def needed(self, roots: Iterable[str]) -> set[str]:
        """The names of the nodes that the tensors or nodes `roots` depend on."""
        found: set[str] = set()
        stack = list(roots)
        while stack:
            name = node_of(stack.pop())
            if name not in found:
                found.add(name)
                stack += self.nodes[name].input
        return found

    def init_op(self) -> str | None:
        """The node that fills the tables, by whichever of three conventions names it."""
        if INIT_SIGNATURE in self.meta.signature_def:
            return node_of(self.meta.signature_def[INIT_SIGNATURE].outputs[INIT_SIGNATURE].name)
        for key in (MAIN_OP, "legacy_init_op"):
            if key in self.meta.collection_def:
                return node_of(self.meta.collection_def[key].node_list.value[0])
        return None

    # --- The saver ---

    def writes(self) -> dict[str, Write]:
        """What the saver restores, by node. Running it would need every variable that it sets."""
        found: dict[str, Write] = {}
        if self.meta.saver_def.restore_op_name:
            names = self.needed([self.meta.saver_def.restore_op_name])
            self._trace({name: x for name, x in self.nodes.items() if name in names}, {}, found)
        return found

    def _trace(self, nodes: dict[str, Any], arguments: dict[str, Any], found: Any) -> None:
        def meaning(edge: str) -> Any:
            """A `Source` for a tensor read from the checkpoint, or else the name of a top node."""
            for _ in range(len(nodes) + 1):
                name = node_of(edge)
                if name in arguments:
                    return arguments[name]
                node = nodes[name]
                if node.op == "RestoreV2":
                    index = int(edge.rpartition(":")[2]) if ":" in edge else 0
                    return sources[name][index]
                if node.op not in ("Identity", "Reshape"):
                    return name
                edge = node.input[0]
            raise KeyError(edge)

        def texts(edge: str) -> list[str]:
            tensor = nodes[node_of(edge)].attr["value"].tensor
            return [x.decode() for x in literals.tensor_from_proto(tensor).ravel()]

        sources = {
            name: [
                Source(key, dtypes.from_number(number), part)
                for key, part, number in zip(
                    *map(texts, node.input[1:3]), node.attr["dtypes"].list.type, strict=True
                )
            ]
            for name, node in nodes.items()
            if node.op == "RestoreV2"
        }
        for node in nodes.values():
            given = [meaning(x) for x in node.input if not x.startswith("^")]
            if node.op in CALLS:
                function = self._functions[node.attr["f"].func.name]
                names = [argument.name for argument in function.signature.input_arg]
                body = {inner.name: inner for inner in function.node_def}
                self._trace(body, dict(zip(names, given, strict=True)), found)
            elif given and isinstance(given[0], str):
                read = [x for x in given[1:] if isinstance(x, Source)]
                if read or node.op in _WRITES:
                    plain = node.op in _WRITES and len(read) == len(given) - 1
                    found[given[0]] = Write(node.op if plain else "", read)

    # --- Changes ---

    def embed_assets(self, folder: str) -> dict[str, str]:
        """Turn what stands for each asset into a constant. Gives the path in each of those."""
        assets = list(self.meta.asset_file_def)
        if not assets and "saved_model_assets" in self.meta.collection_def:
            packed = self.meta.collection_def["saved_model_assets"].any_list.value
            assets = [proto.AssetFileDef.FromString(item.value) for item in packed]
        paths = {}
        for asset in assets:
            if os.path.isabs(asset.filename) or os.pardir in asset.filename.split("/"):
                raise errors.DataLoss(f"its asset {asset.filename!r} lies outside its folder.")
            paths[node_of(asset.tensor_info.name)] = os.path.join(folder, "assets", asset.filename)
        # TensorFlow 2 keeps each path in a variable, which must not enter a checkpoint of ours.
        for node in self.nodes.values() if paths else ():
            if node.op == "AssignVariableOp" and node_of(node.input[1]) in paths:
                users = [x for x in self.nodes.values() if node.input[0] in x.input]
                reads = [x for x in users if x.op == "ReadVariableOp"]
                paths.update(dict.fromkeys([x.name for x in reads], paths[node_of(node.input[1])]))
                if len([x for x in users if x.op != "VarIsInitializedOp"]) == len(reads) + 1:
                    become(node, "NoOp")
        for name, path in paths.items():
            node = self.nodes[name]
            become(node, "Const")
            value = node.attr["value"].tensor
            node.attr["dtype"].type = value.dtype = dtypes.string.number
            value.string_val.append(os.fsencode(path))
            node.attr[ASSET].b = True
        return paths

    def isolate(self, container: str) -> None:
        """Free the nodes from their devices, and keep their state apart from all other."""
        for node in all_nodes(self.meta.graph_def):
            node.ClearField("device")
            if holds_state(node.op):
                node.attr["container"].s = container.encode()
                node.attr["shared_name"].s = node.attr["shared_name"].s or node.name.encode()

    def readable_names(self, kept: set[str], writes: dict[str, Write]) -> dict[str, str]:
        """Better names for the variables that TensorFlow 2 numbered: the attributes they were."""
        names: dict[str, str] = {}
        taken = set(kept)
        for name in sorted(kept & writes.keys()):
            key = writes[name].sources[0].key if writes[name].sources else ""
            path = key.removesuffix("/.ATTRIBUTES/VARIABLE_VALUE")
            if path != key and re.fullmatch(r"Variable(_\d+)?", name):
                path = re.sub(r"[^A-Za-z0-9_.\-/]", "_", path).lstrip("_-/")
                if path and path not in taken:
                    names[name] = path
                    taken.add(path)
        return names

    def pruned(self, kept: set[str], names: dict[str, str]) -> Any:
        """The GraphDef of only the nodes `kept`, some of which get new `names`."""
        graph_def = self.meta.graph_def
        graph_def.node.sort(key=lambda node: node.name not in kept)
        del graph_def.node[len(kept) :]
        for node in graph_def.node if names else ():
            node.name = names.get(node.name, node.name)
            node.input[:] = [renamed(edge, names) for edge in node.input]
        return graph_def


def renamed(edge: str, names: dict[str, str]) -> str:
    """An input or a tensor's name, after its node has been given one of the new `names`."""
    name = node_of(edge)
    return edge.replace(name, names.get(name, name), 1)


def become(node: Any, op: str) -> None:
    """Make a ``NodeDef`` a bare one of another op."""
    node.op = op
    node.ClearField("input")
    node.ClearField("attr")
