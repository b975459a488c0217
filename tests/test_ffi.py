import ctypes
import gc
import re
import subprocess
import sys
import weakref
from pathlib import Path

import numpy as np
import pytest

import tfmonad as tm
from tfmonad import errors, ffi, proto

HEADERS = Path(ffi.package_folder()) / "include" / "tensorflow" / "c"
FLOAT = tm.float32.number
BY_VALUE = {
    "void": None,
    "int": ctypes.c_int,
    "int64_t": ctypes.c_int64,
    "size_t": ctypes.c_size_t,
    "float": ctypes.c_float,
    "unsigned char": ctypes.c_ubyte,
    **dict.fromkeys(["TF_Code", "TF_DataType", "TF_TString_Type"], ctypes.c_int),
    **{name: getattr(ffi, name) for name in ["TF_Buffer", "TF_Input", "TF_Output"]},
}
# Every C function that TensorFlow.Internal.Raw calls, with either kind of session.
HASKELL = """NewStatus DeleteStatus SetStatus GetCode Message NewBufferFromString DeleteBuffer
NewTensor DeleteTensor TensorType NumDims Dim TensorByteSize TensorData NewGraph DeleteGraph
GraphOperationByName GraphImportGraphDef NewSessionOptions SetTarget SetConfig DeleteSessionOptions
NewSession LoadSessionFromSavedModel CloseSession DeleteSession SessionRun NewDeprecatedSession
CloseDeprecatedSession DeleteDeprecatedSession ExtendGraph Run GetAllOpList"""


@pytest.fixture(scope="module")
def headers():
    text = "\n".join(path.read_text() for path in sorted(HEADERS.glob("*.h")))
    text = re.sub(r"//[^\n]*|/\*.*?\*/|\bconst\b", " ", text, flags=re.DOTALL)
    return re.sub(r"\w+ \(\*\w+\)\([^()]*\)", "void* callback", " ".join(text.split()))


def ctype(declaration):
    """The ctypes type for a C type, which a name may follow."""
    if "*" in declaration:
        text = declaration.count("*") == 1 and declaration.replace("*", " ").split()[0] == "char"
        return ctypes.c_char_p if text else ctypes.c_void_p
    words = declaration.split()
    return BY_VALUE[" ".join(words[:-1] or words)]


def test_every_signature_matches_the_headers(headers):
    pattern = r"TF_CAPI_EXPORT (?:extern )?([\w *]+?)\b(TF_\w+)\(([^;]*)\);"
    declared = {name: (result, rest) for result, name, rest in re.findall(pattern, headers)}
    for name, signature in ffi.SIGNATURES.items():
        result, rest = declared[name]
        parameters = [ctype(x) for x in rest.split(",") if x.strip() not in ("", "void")]
        if name == "TF_StringGetDataPointer":
            result = "void*"  # As a C string, it would be cut at its first NUL.
        assert (ctype(result), *parameters) == signature, name
        function = getattr(ffi, name)
        assert function is getattr(ffi.lib, name)
        assert (function.restype, *function.argtypes) == signature


@pytest.mark.parametrize("name", ["TF_Buffer", "TF_Input", "TF_Output"])
def test_every_structure_matches_the_headers(headers, name):
    fields = re.search(rf"typedef struct {name} {{(.*?);\s*}}", headers)[1].split(";")
    assert [ctype(field) for field in fields] == [kind for _, kind in getattr(ffi, name)._fields_]


def test_the_functions_of_the_haskell_binding_are_there():
    assert {f"TF_{name}" for name in HASKELL.split()} <= set(dir(ffi))
    assert not hasattr(ffi, "TF_Nothing")


def floats(*values):
    return ffi.Tensor.of(FLOAT, [len(values)], np.float32(values).tobytes())


def numbers(tensor):
    return np.frombuffer(bytes(tensor), np.float32).tolist()


def squaring_graph():
    graph = ffi.Graph()
    x = ffi.TF_NewOperation(graph, b"Placeholder", b"x")
    ffi.TF_SetAttrType(x, b"dtype", FLOAT)
    ffi.TF_SetAttrShape(x, b"shape", (ctypes.c_int64 * 1)(-1), 1)
    ffi.checked(ffi.TF_FinishOperation, x)
    y = ffi.TF_NewOperation(graph, b"Square", b"y")
    ffi.TF_AddInput(y, graph.output("x"))
    ffi.checked(ffi.TF_FinishOperation, y)
    return graph


def test_a_graph_is_built_imported_and_run_with_metadata():
    graph, options = squaring_graph(), ffi.ImportOptions()
    ffi.TF_ImportGraphDefOptionsSetPrefix(options, b"again")
    ffi.TF_ImportGraphDefOptionsAddInputMapping(options, b"x", 0, graph.output("y"))
    graph.add(bytes(graph), options)
    source = ffi.TF_OperationInput(ffi.TF_Input(graph.operation("again/y")._as_parameter_, 0))
    assert ffi.TF_OperationName(source.oper) == b"y"
    traced, metadata = proto.RunOptions(trace_level="FULL_TRACE"), ffi.Buffer()
    (result,) = ffi.Session(graph).run(
        [graph.output("again/y:0")],
        [(graph.output("x"), floats(2, 3))],
        [graph.operation("y")],
        ffi.Buffer.of(traced.SerializeToString()),
        metadata,
    )
    assert (result.dtype, result.shape, numbers(result)) == (FLOAT, (2,), [16, 81])
    (device,) = proto.RunMetadata.FromString(bytes(metadata)).step_stats.dev_stats
    assert {"y", "again/y"} <= {node.node_name for node in device.node_stats}


def test_failures_become_errors():
    graph = squaring_graph()
    session = ffi.Session(graph)
    with pytest.raises(errors.InvalidArgument, match="must feed"):
        session.run([graph.output("y")])
    with pytest.raises(errors.NotFound):
        graph.output("z")
    with pytest.raises(errors.OutOfRange):
        graph.output("y:1")
    with pytest.raises(errors.InvalidArgument):
        graph.add(b"no graph")
    with pytest.raises(errors.InvalidArgument):
        ffi.Tensor.of(FLOAT, [2], b"abc")
    session.close()
    with pytest.raises(errors.Cancelled):
        session.run([graph.output("y")], [(graph.output("x"), floats(1))])
    status = ffi.Status()
    ffi.TF_SetStatus(status, 7, b"keep out")
    with pytest.raises(errors.PermissionDenied, match="keep out"):
        status.check()


def test_empty_things_have_no_bytes():
    assert bytes(ffi.Buffer()) == bytes(floats()) == b""
    assert ffi.Tensor.of_strings([0, 2], []).strings() == []


@pytest.mark.parametrize("holder", [ffi.Session, lambda graph: graph.output("y")])
def test_what_depends_on_a_graph_keeps_it_alive(holder):
    graph = squaring_graph()
    kept, alive = holder(graph), weakref.ref(graph)
    del graph
    gc.collect()
    assert alive() is not None
    del kept
    assert alive() is None


def test_a_handle_frees_its_tensor():
    freed, memory = [], ctypes.create_string_buffer(128)
    aligned = -ctypes.addressof(memory) % 64 + ctypes.addressof(memory)
    deallocator = ffi.Deallocator(lambda data, size, _: freed.append((data, size)))
    tensor = ffi.Tensor(ffi.TF_NewTensor(FLOAT, None, 0, aligned, 4, deallocator, None))
    assert (numbers(tensor), freed) == ([0], [])
    del tensor
    assert freed == [(aligned, 4)]


def test_the_registry_is_listed():
    ops = proto.OpList.FromString(bytes(ffi.Buffer(ffi.TF_GetAllOpList()))).op
    assert "MatMul" in [op.name for op in ops]


def test_a_saved_model_is_loaded_and_run(tf, tmp_path):
    module = tf.Module()
    module.w = tf.Variable(3.0)
    serve = tf.function(lambda x: {"scaled": module.w * x}, [tf.TensorSpec([None], name="x")])
    tf.saved_model.save(module, str(tmp_path), serve)
    session, meta_graph = ffi.Session.load(tmp_path)
    signature = proto.MetaGraphDef.FromString(meta_graph).signature_def["serving_default"]
    x = session.graph.output(signature.inputs["x"].name)
    scaled = session.graph.output(signature.outputs["scaled"].name)
    assert numbers(session.run([scaled], [(x, floats(1, 2))])[0]) == [3, 6]
    with pytest.raises(errors.NotFound, match="train"):
        ffi.Session.load(tmp_path, ["train"])


USE = "import tfmonad as tm; print(tm.evaluate(tm.ops.constant(6) * 7))"
UNTOUCHED = "assert 'tensorflow' not in sys.modules and 'TF_CPP_MIN_LOG_LEVEL' not in os.environ"


def output_of(code):
    child = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, timeout=200
    )
    assert child.returncode == 0, child.stderr
    return child.stdout, child.stderr


@pytest.mark.parametrize("closed", [(), (2,), (0, 2)])
def test_loading_prints_nothing_and_needs_no_stderr(monkeypatch, closed):
    monkeypatch.delenv("TF_CPP_MIN_LOG_LEVEL", raising=False)
    assert output_of(f"import os, sys; [*map(os.close, {closed})]; {USE}; {UNTOUCHED}") == (
        "42\n",
        "",
    )


def test_stderr_works_again_after_loading():
    assert output_of(f"{USE}; import os; os.write(2, b'back')") == ("42\n", "back")


@pytest.mark.parametrize("order", [1, -1])
def test_tensorflow_may_be_imported_before_or_after(order):
    theirs = "import tensorflow as tf; print(int(tf.constant(6) * 7))"
    assert output_of("; ".join([*[USE, theirs][::order], USE]))[0] == "42\n" * 3
