"""TensorFlow's C API through ctypes: the library, its signatures, and handles that own memory.

`lib` has each function under its C name. This layer checks nothing: as in C, a wrong argument
can crash the process.

>>> from tfmonad import ffi
>>> ffi.lib.TF_Version().startswith(b"2.")
True
"""

import ctypes
import functools
import importlib.util
import os
import threading
from ctypes import c_char_p, c_int, c_int64, c_size_t, c_void_p
from typing import Any, ClassVar, Self

from tfmonad import errors

LIBRARY_NAMES = ("libtensorflow_cc.so.2", "libtensorflow_cc.2.dylib")


class TF_Buffer(ctypes.Structure):
    """A pointer and a length."""

    _fields_ = (("data", c_void_p), ("length", c_size_t), ("data_deallocator", c_void_p))


class TF_Output(ctypes.Structure):
    """One output of an operation."""

    _fields_ = (("oper", c_void_p), ("index", c_int))


_P, _S = c_void_p, c_char_p

SIGNATURES: dict[str, tuple[Any, ...]] = {
    # name: (result, *parameters)
    "TF_Version": (_S,),
    "TF_NewStatus": (_P,),
    "TF_DeleteStatus": (None, _P),
    "TF_GetCode": (c_int, _P),
    "TF_Message": (_S, _P),
    "TF_NewBuffer": (_P,),
    "TF_NewBufferFromString": (_P, _P, c_size_t),
    "TF_DeleteBuffer": (None, _P),
    "TF_StringGetDataPointer": (_P, _P),
    "TF_StringGetSize": (c_size_t, _P),
    "TF_AllocateTensor": (_P, c_int, _P, c_int, c_size_t),
    "TF_TensorFromProto": (None, _P, _P, _P),
    "TF_TensorMaybeMove": (_P, _P),
    "TF_DeleteTensor": (None, _P),
    "TF_TensorType": (c_int, _P),
    "TF_NumDims": (c_int, _P),
    "TF_Dim": (c_int64, _P, c_int),
    "TF_TensorByteSize": (c_size_t, _P),
    "TF_TensorData": (_P, _P),
    "TF_NewGraph": (_P,),
    "TF_DeleteGraph": (None, _P),
    "TF_GraphGetOpDef": (None, _P, _S, _P, _P),
    "TF_GraphVersions": (None, _P, _P, _P),
    "TF_GraphOperationByName": (_P, _P, _S),
    "TF_GraphGetTensorNumDims": (c_int, _P, TF_Output, _P),
    "TF_GraphGetTensorShape": (None, _P, TF_Output, _P, c_int, _P),
    "TF_GetHandleShapeAndType": (_P, _P, TF_Output),
    "TF_OperationNumOutputs": (c_int, _P),
    "TF_OperationOutputType": (c_int, TF_Output),
    "TF_NewImportGraphDefOptions": (_P,),
    "TF_DeleteImportGraphDefOptions": (None, _P),
    "TF_GraphImportGraphDef": (None, _P, _P, _P, _P),
    "TF_NewSessionOptions": (_P,),
    "TF_DeleteSessionOptions": (None, _P),
    "TF_SetTarget": (None, _P, _S),
    "TF_SetConfig": (None, _P, _P, c_size_t, _P),
    "TF_NewDeprecatedSession": (_P, _P, _P),
    "TF_CloseDeprecatedSession": (None, _P, _P),
    "TF_DeleteDeprecatedSession": (None, _P, _P),
    "TF_ExtendGraph": (None, _P, _P, c_size_t, _P),
    "TF_Run": (None, _P, _P, _P, _P, c_int, _P, _P, c_int, _P, c_int, _P, _P),
    "TF_GetAllOpList": (_P,),
    "TF_GetRegisteredKernelsForOp": (_P, _S, _P),
    "TF_OpIsStateful": (c_int, _S, _P),
}

# These return at once, so releasing the interpreter lock around them would cost more than they do.
_INSTANT = ("TF_Get", "TF_Tensor", "TF_String", "TF_NumDims", "TF_Dim", "TF_AllocateTensor")
_INSTANT += ("TF_DeleteTensor", "TF_NewStatus", "TF_DeleteStatus", "TF_Operation")  # type: ignore[assignment]
_loading = threading.Lock()


def package_folder() -> str:
    """The folder of the installed ``tensorflow`` package, found without importing it."""
    spec = importlib.util.find_spec("tensorflow")
    return next(iter(spec.submodule_search_locations or ()), "") if spec else ""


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
    # The library reads its log level once, as it loads, and writes two lines before it does.
    chosen = "TF_CPP_MIN_LOG_LEVEL" in os.environ
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    stderr = os.dup(2)
    try:
        with open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        return ctypes.CDLL(path), ctypes.PyDLL(path)
    finally:
        os.dup2(stderr, 2)
        os.close(stderr)
        if not chosen:
            del os.environ["TF_CPP_MIN_LOG_LEVEL"]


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
        view = ctypes.cast(self._as_parameter_, ctypes.POINTER(TF_Buffer)).contents  # type: ignore[arg-type]
        return ctypes.string_at(view.data, view.length)


class Graph(Handle):
    """A graph of operations with inferred shapes."""

    _new, _delete = "TF_NewGraph", "TF_DeleteGraph"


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


class DeprecatedSession(Handle):
    """A session that is extended with GraphDefs. Unlike ``TF_Session``, it survives a bad node."""

    _delete = "TF_DeleteDeprecatedSession"

    def __init__(self, options: SessionOptions) -> None:
        super().__init__(checked(lib.TF_NewDeprecatedSession, options))
        delete, status, process, getpid = self._free, Status(), os.getpid(), os.getpid
        # A forked child has none of the runtime's threads, and would wait for them for ever.
        self._free = lambda pointer: getpid() == process and delete(pointer, status)
