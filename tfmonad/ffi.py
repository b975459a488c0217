"""TensorFlow's C API through ctypes: the library, its signatures, and handles that own memory.

Each function goes by its C name, as ``ffi.TF_Version`` or ``ffi.lib.TF_Version``. This layer
checks nothing: as in C, a wrong argument can crash the process.

>>> from tfmonad import ffi
>>> ffi.TF_Version().startswith(b"2.")
True
"""

import ctypes
import functools
import importlib.util
import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from ctypes import c_char_p, c_float, c_int, c_int64, c_size_t, c_ubyte, c_void_p
from typing import Any, ClassVar, Self

from tfmonad import errors, proto

LIBRARY_NAMES = ("libtensorflow_cc.so.2", "libtensorflow_cc.2.dylib")


class TF_Buffer(ctypes.Structure):
    """A pointer and a length."""

    _fields_ = (("data", c_void_p), ("length", c_size_t), ("data_deallocator", c_void_p))


class _BorrowedBuffer(ctypes.Structure):
    """A `TF_Buffer` over a `bytes`, with no copy."""

    _fields_ = (("data", c_char_p), ("length", c_size_t), ("data_deallocator", c_void_p))


class TF_Output(ctypes.Structure):
    """One output of an operation."""

    _fields_ = (("oper", c_void_p), ("index", c_int))


class TF_Input(ctypes.Structure):
    """One input of an operation."""

    _fields_ = (("oper", c_void_p), ("index", c_int))


class TF_TString(ctypes.Structure):
    """One element of a string tensor. Use it through the ``TF_String...`` functions."""

    _fields_ = (("raw", c_size_t * 3),)


Deallocator = ctypes.CFUNCTYPE(None, c_void_p, c_size_t, c_void_p)
"""Wraps the function that ``TF_NewTensor`` calls to give memory back. Keep it alive till then."""

_P, _S, _I, _N = c_void_p, c_char_p, c_int, c_size_t

SIGNATURES: dict[str, tuple[Any, ...]] = {
    # name: (result, *parameters)
    "TF_Version": (_S,),
    "TF_DataTypeSize": (_N, _I),
    # Statuses and buffers
    "TF_NewStatus": (_P,),
    "TF_DeleteStatus": (None, _P),
    "TF_SetStatus": (None, _P, _I, _S),
    "TF_GetCode": (_I, _P),
    "TF_Message": (_S, _P),
    "TF_NewBuffer": (_P,),
    "TF_NewBufferFromString": (_P, _P, _N),
    "TF_GetBuffer": (TF_Buffer, _P),
    "TF_DeleteBuffer": (None, _P),
    # Strings
    "TF_StringInit": (None, _P),
    "TF_StringCopy": (None, _P, _S, _N),
    "TF_StringAssignView": (None, _P, _S, _N),
    "TF_StringGetDataPointer": (_P, _P),
    "TF_StringGetType": (_I, _P),
    "TF_StringGetSize": (_N, _P),
    "TF_StringGetCapacity": (_N, _P),
    "TF_StringDealloc": (None, _P),
    # Tensors
    "TF_NewTensor": (_P, _I, _P, _I, _P, _N, _P, _P),
    "TF_AllocateTensor": (_P, _I, _P, _I, _N),
    "TF_TensorFromProto": (None, _P, _P, _P),
    "TF_TensorMaybeMove": (_P, _P),
    "TF_DeleteTensor": (None, _P),
    "TF_TensorType": (_I, _P),
    "TF_NumDims": (_I, _P),
    "TF_Dim": (c_int64, _P, _I),
    "TF_TensorElementCount": (c_int64, _P),
    "TF_TensorByteSize": (_N, _P),
    "TF_TensorData": (_P, _P),
    # Graphs
    "TF_NewGraph": (_P,),
    "TF_DeleteGraph": (None, _P),
    "TF_GraphToGraphDef": (None, _P, _P, _P),
    "TF_GraphGetOpDef": (None, _P, _S, _P, _P),
    "TF_GraphVersions": (None, _P, _P, _P),
    "TF_GraphOperationByName": (_P, _P, _S),
    "TF_GraphNextOperation": (_P, _P, _P),
    "TF_GraphGetTensorNumDims": (_I, _P, TF_Output, _P),
    "TF_GraphGetTensorShape": (None, _P, TF_Output, _P, _I, _P),
    "TF_GraphSetTensorShape": (None, _P, TF_Output, _P, _I, _P),
    "TF_GetHandleShapeAndType": (_P, _P, TF_Output),
    # Making operations
    "TF_NewOperation": (_P, _P, _S, _S),
    "TF_SetDevice": (None, _P, _S),
    "TF_AddInput": (None, _P, TF_Output),
    "TF_AddInputList": (None, _P, _P, _I),
    "TF_AddControlInput": (None, _P, _P),
    "TF_ColocateWith": (None, _P, _P),
    "TF_SetAttrString": (None, _P, _S, _P, _N),
    "TF_SetAttrInt": (None, _P, _S, c_int64),
    "TF_SetAttrIntList": (None, _P, _S, _P, _I),
    "TF_SetAttrFloat": (None, _P, _S, c_float),
    "TF_SetAttrBool": (None, _P, _S, c_ubyte),
    "TF_SetAttrType": (None, _P, _S, _I),
    "TF_SetAttrTypeList": (None, _P, _S, _P, _I),
    "TF_SetAttrShape": (None, _P, _S, _P, _I),
    "TF_SetAttrTensor": (None, _P, _S, _P, _P),
    "TF_SetAttrValueProto": (None, _P, _S, _P, _N, _P),
    "TF_FinishOperation": (_P, _P, _P),
    # Looking at operations
    "TF_OperationName": (_S, _P),
    "TF_OperationOpType": (_S, _P),
    "TF_OperationDevice": (_S, _P),
    "TF_OperationNumInputs": (_I, _P),
    "TF_OperationInput": (TF_Output, TF_Input),
    "TF_OperationInputType": (_I, TF_Input),
    "TF_OperationNumOutputs": (_I, _P),
    "TF_OperationOutputType": (_I, TF_Output),
    "TF_OperationNumControlInputs": (_I, _P),
    "TF_OperationGetControlInputs": (_I, _P, _P, _I),
    "TF_OperationGetAttrValueProto": (None, _P, _S, _P, _P),
    "TF_OperationToNodeDef": (None, _P, _P, _P),
    # Importing
    "TF_NewImportGraphDefOptions": (_P,),
    "TF_DeleteImportGraphDefOptions": (None, _P),
    "TF_ImportGraphDefOptionsSetPrefix": (None, _P, _S),
    "TF_ImportGraphDefOptionsSetDefaultDevice": (None, _P, _S),
    "TF_ImportGraphDefOptionsSetUniquifyNames": (None, _P, c_ubyte),
    "TF_ImportGraphDefOptionsSetUniquifyPrefix": (None, _P, c_ubyte),
    "TF_ImportGraphDefOptionsAddInputMapping": (None, _P, _S, _I, TF_Output),
    "TF_ImportGraphDefOptionsRemapControlDependency": (None, _P, _S, _P),
    "TF_ImportGraphDefOptionsAddControlDependency": (None, _P, _P),
    "TF_GraphImportGraphDef": (None, _P, _P, _P, _P),
    # Sessions
    "TF_NewSessionOptions": (_P,),
    "TF_DeleteSessionOptions": (None, _P),
    "TF_SetTarget": (None, _P, _S),
    "TF_SetConfig": (None, _P, _P, _N, _P),
    "TF_NewSession": (_P, _P, _P, _P),
    "TF_LoadSessionFromSavedModel": (_P, _P, _P, _S, _P, _I, _P, _P, _P),
    "TF_SessionRun": (None, _P, _P, _P, _P, _I, _P, _P, _I, _P, _I, _P, _P),
    "TF_CloseSession": (None, _P, _P),
    "TF_DeleteSession": (None, _P, _P),
    "TF_NewDeprecatedSession": (_P, _P, _P),
    "TF_ExtendGraph": (None, _P, _P, _N, _P),
    "TF_Run": (None, _P, _P, _P, _P, _I, _P, _P, _I, _P, _I, _P, _P),
    "TF_CloseDeprecatedSession": (None, _P, _P),
    "TF_DeleteDeprecatedSession": (None, _P, _P),
    # The registry
    "TF_GetAllOpList": (_P,),
    "TF_GetRegisteredKernelsForOp": (_P, _S, _P),
    "TF_OpIsStateful": (_I, _S, _P),
}

# These return at once, so releasing the interpreter lock around them would cost more than they do.
_INSTANT = (
    *("TF_Get", "TF_Tensor", "TF_String", "TF_NumDims", "TF_Dim", "TF_AllocateTensor"),
    *("TF_DeleteTensor", "TF_NewStatus", "TF_DeleteStatus", "TF_Operation"),
)
# Releases 2.20 and 2.21 leave it to their Python to pass the log level on to Abseil.
_LOG_LEVEL_SETTERS = [
    f"_ZN4absl12lts_{release}14SetMinLogLevelENS0_18LogSeverityAtLeastE"
    for release in ("20250127", "20250814")
]
_loading = threading.Lock()


def package_folder() -> str:
    """The folder of the installed ``tensorflow`` package, found without importing it."""
    spec = importlib.util.find_spec("tensorflow")
    return next(iter(spec.submodule_search_locations or ()), "") if spec else ""


@contextmanager
def _silence() -> Iterator[None]:
    """The library reads its log level once, as it loads, and writes two lines before it does."""
    with ExitStack() as undo:
        if "TF_CPP_MIN_LOG_LEVEL" not in os.environ:
            os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"
            undo.callback(os.environ.pop, "TF_CPP_MIN_LOG_LEVEL", None)
        with suppress(OSError):  # A closed stderr is silent already.
            stderr = os.dup(2)
            undo.callback(os.close, stderr)
            undo.callback(os.dup2, stderr, 2, os.get_inheritable(2))
            with open(os.devnull, "wb") as nowhere:
                os.dup2(nowhere.fileno(), 2)
        yield


@functools.cache
def _load() -> tuple[ctypes.CDLL, ctypes.PyDLL]:
    folder = package_folder()
    paths = [os.path.join(folder, name) for name in LIBRARY_NAMES if folder]
    path = next(filter(os.path.exists, paths), None)
    if path is None:
        raise errors.Error(
            f"TensorFlow's C library ({' or '.join(LIBRARY_NAMES)}) was not found. It comes in "
            "the tensorflow wheel for Linux and macOS: pip install tensorflow"
        )
    with _silence():
        # ctypes would bind every symbol now, which takes a third of the loading time.
        ctypes.CDLL(None).dlopen(os.fsencode(path), os.RTLD_LAZY | os.RTLD_LOCAL)
        releasing, holding = ctypes.CDLL(path), ctypes.PyDLL(path)
        level = os.environ["TF_CPP_MIN_LOG_LEVEL"]
        for setter in _LOG_LEVEL_SETTERS:
            if level.isdigit() and hasattr(holding, setter):
                getattr(holding, setter)(int(level))
    return releasing, holding


def library() -> ctypes.PyDLL:
    """The loaded library, for a symbol outside the C API. Its calls keep the interpreter lock."""
    with _loading:
        return _load()[1]


class _Library:
    """Loads the library at the first use of any function, and binds each at its own first use."""

    def __getattr__(self, name: str) -> Any:
        if name not in SIGNATURES:
            raise AttributeError(f"{name} is not among the C functions in ffi.SIGNATURES")
        with _loading:
            releasing, holding = _load()
        function = getattr(holding if name.startswith(_INSTANT) else releasing, name)
        function.restype, *function.argtypes = SIGNATURES[name]
        setattr(self, name, function)
        return function


lib = _Library()


def __getattr__(name: str) -> Any:
    return getattr(lib, name)


def __dir__() -> list[str]:
    return [*globals(), *SIGNATURES]


Memory: Any = ctypes.c_char * 2**60
"""One type for memory of any length: ctypes would otherwise make, and keep, a type per length."""
_EVERYTHING = Memory.from_address(0)
_NO_ELEMENTS = (c_int64 * 1)(0)


def read(address: int | None, size: int) -> bytes:
    """A copy of some memory. Unlike `ctypes.string_at`, it may be longer than 2 GB."""
    return _EVERYTHING[address : address + size] if address else b""


def read_string(cell: int) -> bytes:
    """A copy of the ``TF_TString`` at an address."""
    return read(lib.TF_StringGetDataPointer(cell), lib.TF_StringGetSize(cell))


class Handle:
    """Owns a C object, and frees it with the last reference. Pass it wherever C takes a pointer."""

    _new: ClassVar[str]
    _delete: ClassVar[str]
    _as_parameter_: c_void_p | None = None

    def __init__(self, pointer: int | None = None) -> None:
        self._free = getattr(lib, self._delete)
        self._as_parameter_ = c_void_p(pointer or getattr(lib, self._new)())

    def __del__(self) -> None:
        if self._as_parameter_:
            self._free(self._as_parameter_)


class Status(Handle):
    """The outcome of a C call."""

    _new, _delete = "TF_NewStatus", "TF_DeleteStatus"

    def check(self) -> None:
        """Raise the `TensorFlowError` that this status holds, if any."""
        code = lib.TF_GetCode(self._as_parameter_)
        if code:
            raise errors.from_status(code, lib.TF_Message(self).decode(errors="replace"))


def checked(function: Any, *arguments: Any) -> Any:
    """Call a C function whose last parameter is a status, and raise if it fails."""
    status = Status()
    result = function(*arguments, status)
    status.check()
    return result


class Buffer(Handle):
    """Bytes that the runtime reads or fills: usually a serialized message."""

    _new, _delete = "TF_NewBuffer", "TF_DeleteBuffer"

    @classmethod
    def of(cls, data: bytes) -> Self:
        """A buffer that holds a copy of `data`."""
        return cls(lib.TF_NewBufferFromString(data, len(data)))

    def __bytes__(self) -> bytes:
        view = lib.TF_GetBuffer(self)
        return read(view.data, view.length)


class Tensor(Handle):
    """A dtype, a shape and memory. Its ``bytes`` are its numbers, in C order.

    >>> from tfmonad import ffi
    >>> tensor = ffi.Tensor.of(tm.int8.number, [2], b"ab")
    >>> tensor.shape, bytes(tensor)
    ((2,), b'ab')
    """

    _delete = "TF_DeleteTensor"

    @classmethod
    def of(cls, dtype: int, shape: Sequence[int], data: bytes) -> Self:
        """A tensor with a copy of `data`. `dtype` is a number of the ``TF_DataType`` enum."""
        return cls._parse(dtype, shape, tensor_content=data)

    @classmethod
    def of_strings(cls, shape: Sequence[int], strings: Sequence[bytes]) -> Self:
        """A string tensor with a copy of `strings`, which are in C order."""
        return cls._parse("DT_STRING", shape, string_val=strings)

    @classmethod
    def _parse(cls, dtype: int | str, shape: Sequence[int], **content: Any) -> Self:
        sizes = {"dim": [{"size": size} for size in shape]}
        message = proto.TensorProto(dtype=dtype, tensor_shape=sizes, **content)
        return cls(parse_tensor(message.SerializeToString()))

    @property
    def dtype(self) -> int:
        """Its number in the ``TF_DataType`` enum."""
        return lib.TF_TensorType(self)

    @property
    def shape(self) -> tuple[int, ...]:
        """Its sizes."""
        return tuple(lib.TF_Dim(self, axis) for axis in range(lib.TF_NumDims(self)))

    def strings(self) -> list[bytes]:
        """The elements of a string tensor."""
        first, size = self._memory()
        return list(map(read_string, range(first, first + size, ctypes.sizeof(TF_TString))))

    def _memory(self) -> tuple[int, int]:
        if not lib.TF_TensorElementCount(self):
            return 0, 0  # To ask an empty tensor for its data can crash.
        return lib.TF_TensorData(self), lib.TF_TensorByteSize(self)

    def __bytes__(self) -> bytes:
        return read(*self._memory())


def parse_tensor(message: bytes) -> int:
    """A new ``TF_Tensor``, for the caller to delete, from a serialized ``TensorProto``."""
    tensor = lib.TF_AllocateTensor(1, _NO_ELEMENTS, 1, 0)
    try:
        checked(
            lib.TF_TensorFromProto, ctypes.byref(_BorrowedBuffer(message, len(message))), tensor
        )
    except BaseException:
        lib.TF_DeleteTensor(tensor)
        raise
    return tensor


class Operation:
    """A node of a `Graph`, which it keeps alive. Pass it wherever C takes a ``TF_Operation*``."""

    def __init__(self, graph: "Graph", pointer: int) -> None:
        self.graph = graph
        self._as_parameter_ = c_void_p(pointer)

    def output(self, index: int = 0) -> TF_Output:
        """One of its outputs, which keeps the graph alive too."""
        if not 0 <= index < lib.TF_OperationNumOutputs(self):
            raise errors.OutOfRange(f"{lib.TF_OperationName(self)!r} has no output {index}.")
        output = TF_Output(self._as_parameter_, index)
        output.operation = self
        return output


class Graph(Handle):
    """A graph of operations with inferred shapes. Its ``bytes`` are its ``GraphDef``.

    >>> from tfmonad import ffi
    >>> graph = ffi.Graph()
    >>> graph.add(tm.as_graph_def(tm.no_op(name="done")).SerializeToString())
    >>> ffi.TF_OperationOpType(graph.operation("done"))
    b'NoOp'
    """

    _new, _delete = "TF_NewGraph", "TF_DeleteGraph"

    def add(self, graph_def: bytes, options: "ImportOptions | None" = None) -> None:
        """Import a serialized ``GraphDef``."""
        checked(lib.TF_GraphImportGraphDef, self, Buffer.of(graph_def), options or ImportOptions())

    def operation(self, name: str) -> Operation:
        """The operation of this name."""
        pointer = lib.TF_GraphOperationByName(self, name.encode())
        if not pointer:
            raise errors.NotFound(f"The graph has no operation {name!r}.")
        return Operation(self, pointer)

    def output(self, name: str) -> TF_Output:
        """The output called ``node:index``, or ``node`` for the first."""
        node, _, index = name.partition(":")
        return self.operation(node).output(int(index or 0))

    def __bytes__(self) -> bytes:
        buffer = Buffer()
        checked(lib.TF_GraphToGraphDef, self, buffer)
        return bytes(buffer)


class ImportOptions(Handle):
    """How a GraphDef is added to a `Graph`."""

    _new, _delete = "TF_NewImportGraphDefOptions", "TF_DeleteImportGraphDefOptions"


class SessionOptions(Handle):
    """A session's target and serialized ``ConfigProto``."""

    _new, _delete = "TF_NewSessionOptions", "TF_DeleteSessionOptions"

    def __init__(self, target: str = "", config: bytes = b"") -> None:
        super().__init__()
        lib.TF_SetTarget(self, target.encode())
        checked(lib.TF_SetConfig, self, config, len(config))


class _Running(Handle):
    """A session of either kind."""

    def __init__(self, pointer: int) -> None:
        super().__init__(pointer)
        delete, status, process, getpid = self._free, Status(), os.getpid(), os.getpid
        # A forked child has none of the runtime's threads, and would wait for them for ever.
        self._free = lambda pointer: getpid() == process and delete(pointer, status)


class Session(_Running):
    """A session over a `Graph`, which it keeps alive. It sees operations that are added later.

    >>> from tfmonad import ffi
    >>> graph = ffi.Graph()
    >>> graph.add(tm.as_graph_def(ops.constant("hi", name="word")).SerializeToString())
    >>> ffi.Session(graph).run([graph.output("word")])[0].strings()
    [b'hi']
    """

    _delete = "TF_DeleteSession"

    def __init__(
        self, graph: Graph, options: SessionOptions | None = None, pointer: int | None = None
    ) -> None:
        super().__init__(pointer or checked(lib.TF_NewSession, graph, options or SessionOptions()))
        self.graph = graph

    @classmethod
    def load(
        cls,
        path: str | os.PathLike[str],
        tags: Sequence[str] = ("serve",),
        options: SessionOptions | None = None,
        run_options: Buffer | None = None,
    ) -> tuple[Self, bytes]:
        """A session that holds a SavedModel, and the model's serialized ``MetaGraphDef``."""
        graph, meta_graph = Graph(), Buffer()
        names = (c_char_p * len(tags))(*[tag.encode() for tag in tags])
        source = options or SessionOptions(), run_options, os.fsencode(path), names, len(tags)
        pointer = checked(lib.TF_LoadSessionFromSavedModel, *source, graph, meta_graph)
        return cls(graph, pointer=pointer), bytes(meta_graph)

    def run(
        self,
        fetches: Sequence[TF_Output] = (),
        feeds: Sequence[tuple[TF_Output, Tensor]] = (),
        targets: Sequence[Operation] = (),
        options: Buffer | None = None,
        metadata: Buffer | None = None,
    ) -> list[Tensor]:
        """One run. `options` holds a ``RunOptions``; an empty `metadata` gets a ``RunMetadata``."""
        fed = (TF_Output * len(feeds))(*[output for output, _ in feeds])
        values = (c_void_p * len(feeds))(*[tensor._as_parameter_ for _, tensor in feeds])
        results = (c_void_p * len(fetches))()
        nodes = (c_void_p * len(targets))(*[target._as_parameter_ for target in targets])
        fetched = (TF_Output * len(fetches))(*fetches)
        lists = fed, values, len(feeds), fetched, results, len(fetches), nodes, len(targets)
        checked(lib.TF_SessionRun, self, options, *lists, metadata)
        return [Tensor(result) for result in results]

    def close(self) -> None:
        """Cancel its runs, and refuse new ones. Its memory goes with the last reference."""
        checked(lib.TF_CloseSession, self)


class DeprecatedSession(_Running):
    """A session that is extended with GraphDefs. Unlike ``TF_Session``, it survives a bad node."""

    _delete = "TF_DeleteDeprecatedSession"

    def __init__(self, options: SessionOptions) -> None:
        super().__init__(checked(lib.TF_NewDeprecatedSession, options))
