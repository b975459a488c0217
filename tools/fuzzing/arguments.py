"""Careless arguments: near enough to right that many reach a kernel."""

import inspect
import math
import random
import re
from collections.abc import Callable
from typing import Any

from fuzzing.cases import L, T, V
from tfmonad import dtypes
from tfmonad.native import attributes
from tfmonad.native.registry import Arg, op_info

DTYPES = (
    *("float32", "float64", "float16", "bfloat16", "complex64", "complex128"),
    *("int8", "int32", "int64", "uint8", "uint64", "bool", "string"),
)
ODD = (0, 0, 0, -1, -1, -2, 5, 300, -300, 2**31 - 1, -(2**31), 2**40, 2**62, -(2**63))
# Each is a name inside the working folder, should an op take it for a file's.
WORDS = ("a", "b", "1", "1,2", "(")
_CHOICES = {
    "padding": ["SAME", "VALID"],
    "data_format": [None, "NCHW", "NCW", "NCDHW"],
    "mode": ["CONSTANT", "REFLECT", "SYMMETRIC"],
    "method": ["bilinear", "nearest", "bicubic", "area"],
    "equation": ["ij,jk->ik", "ii->i", "...i,...i->...", "ij->", "i,j->ij", "ij,ij,ij->i"],
    "direction": ["ASCENDING", "DESCENDING"],
    "unit": ["BYTE", "UTF8_CHAR"],
    "side": ["left", "right"],
    "indexing": ["xy", "ij"],
}
_INDICES = "indices|ids|partitions|lengths|targets|arr|repeats|pos|len|labels|paddings"
_SCALARS = r"axis|dim$|^num|^k$|depth|^m(in|ax)|_m(in|ax)$|lr|beta\d|eps|rho|^l[12]|rate|alpha"


class Careless:
    """Draws one call's arguments, which tend to agree in dtype and shape."""

    def __init__(self, rng: random.Random, rank: int | None) -> None:
        self.rng = rng
        self.dtype = rng.choice(["float32", rng.choice(DTYPES)])
        rank = rng.choice([0, 1, 1, 2, 2, 2, 3, 4, 5]) if rank is None else rank
        size = rng.choice([1, 2, 2, 3, 4])
        self.shape = tuple(size if rng.random() < 0.85 else self.size() for _ in range(rank))
        self._types: dict[str, str] = {}

    def size(self) -> int:
        return self.rng.choice([0, 0, 1, 2, 3, 5])

    def integer(self) -> int:
        return self.rng.choice(ODD if self.rng.random() < 0.12 else (0, 1, 1, 1, 2, 2, 3))

    def integers(self) -> list[int]:
        rank = len(self.shape)
        fresh = [self.integer() for _ in range(self.rng.choice([rank, rank, 1, 2]))]
        return self.rng.choice([fresh, fresh, list(self.shape), [1] * rank])

    def number(self) -> float:
        return self.rng.choice([0.5, 1.0, 2.0] * 4 + [0.0, -1.0, 1e30, math.nan, math.inf])

    def tensor(self, dtype: str, name: str = "") -> T:
        rng, shape = self.rng, self.shape
        if re.search("padding|crops", name):
            shape = (len(shape), 2)
        elif re.search("shape|size|seed", name) and "int" in dtype:
            values = self.integers()
            return T(dtype, rng.choice([(len(values),)] * 3 + [()]), values or [1])
        elif re.search(_SCALARS, name) and rng.random() < 0.8:
            shape = ()
        elif rng.random() < (0.6 if dtype in ("int32", "int64", "string") else 0.2):
            shape = rng.choice([(), shape[:1], shape[-1:], (*shape[:1], 1), shape[1:], (2,)])
        draw: Any = self.number if re.search("float|complex", dtype) else self.integer
        if dtype == "string":
            return T(dtype, shape, [rng.choice(WORDS).encode() for _ in range(2)])
        return T(dtype, shape, [draw() for _ in range(rng.choice([1, 1, 3]))])

    def everyday(self, parameter: inspect.Parameter) -> Any:
        """A value for a parameter of an everyday function."""
        rng, name, kind = self.rng, parameter.name, str(parameter.annotation)
        if name in _CHOICES:
            return rng.choice(_CHOICES[name])
        if name == "tag":
            return "a"
        if name in ("variable", "ref"):
            return V(*self.tensor(self.dtype))
        if parameter.kind is parameter.VAR_POSITIONAL or kind.startswith("Iterable"):
            dtype = "int32" if name == "indices" else self.dtype
            return [self.tensor(dtype) for _ in range(rng.choice([1, 2, 2]))]
        if re.search("dtype|_type|^type|out_idx", name):
            return rng.choice(DTYPES)
        if re.search(r"Integers|Shape|Sequence\[int|tuple\[int", kind) or "shape" in name:
            values = self.integers()
            return rng.choice([values, self.integer(), T("int32", (len(values),), values or [1])])
        if "Integer" in kind:
            return rng.choice([self.integer(), T("int32", (), [self.integer()])])
        plain = re.fullmatch(r"(?:<class ')?(int|float|bool|str)(?:'>| \| .*)?", kind)
        if plain:
            return self.attribute(plain[1], ())
        if re.fullmatch(_INDICES, name) and rng.random() < 0.8:
            return self.tensor(rng.choice(["int32", "int64"]), name)
        fixed = re.search(r"np\.(bytes_|bool|uint8)", kind) if "Operand" in kind else None
        x = self.tensor(fixed[1].replace("bytes_", "string") if fixed else self.dtype, name)
        return V(*x) if rng.random() < 0.15 else x

    def attribute(self, kind: str, allowed: tuple[Any, ...]) -> Any:
        """A value for an attribute of this kind."""
        rng = self.rng
        if kind == "list(int)":
            return self.integers()
        if kind.startswith("list("):
            return [self.attribute(kind[5:-1], allowed) for _ in range(rng.choice([1, 1, 2]))]
        if kind == "type":
            names = [d.name for d in allowed if d.kind != "V" and "float8" not in d.name] or DTYPES
            return self.dtype if self.dtype in names else rng.choice(names)
        if kind == "string":
            return rng.choice(allowed or WORDS)
        draws: dict[str, Callable[[], Any]] = {
            "int": self.integer,
            "float": self.number,
            "bool": lambda: rng.random() < 0.5,
            "str": lambda: rng.choice([*WORDS, ""]),
        }
        return draws.get(kind, self.integers)()

    def raw(self, op: str, parameter: Any) -> Any:
        """A value for an input or attribute of a raw op."""
        if not isinstance(parameter, Arg):
            return self.attribute(parameter.kind, attributes.allowed_values(parameter))
        dtype, key = parameter.dtype, parameter.type_attr or parameter.type_list_attr
        if key and key not in self._types:
            self._types[key] = self.attribute(
                "type", attributes.allowed_values(op_info(op).attrs[key])
            )
        handle = {dtypes.resource: V, dtypes.variant: L}.get(dtype)
        name = self.dtype if handle else dtype.name if dtype else self._types[key]
        items = [(handle or T)(*self.tensor(name, parameter.name)) for _ in range(2)]
        return items if parameter.is_list else items[0]

    def spoil(self, x: Any) -> Any:
        """`x`, with one thing about it changed."""
        rng = self.rng
        if isinstance(x, T):
            shape, how = x.shape, rng.random()
            if how < 0.12:
                fresh = self.tensor(rng.choice(DTYPES))
                return x._replace(dtype=fresh.dtype, values=fresh.values)
            if how < 0.15 and x.dtype == "int32":  # As a shape, this has too many axes.
                return x._replace(shape=(rng.choice([254, 255, 256]),), values=[1])
            if how < 0.45 and x.dtype != "string":
                return x._replace(values=self.spoil(x.values) or x.values)
            if how < 0.8 and shape:
                i = rng.randrange(len(shape))
                return x._replace(shape=(*shape[:i], self.size(), *shape[i + 1 :]))
            deep = (1,) * rng.choice([1, 4, 8]) + shape[-5:]
            return x._replace(shape=rng.choice([(), (0,), shape[1:], deep]))
        if isinstance(x, list) and x:
            i = rng.randrange(len(x))
            changed = [*x[:i], self.spoil(x[i]), *x[i + 1 :]]
            return rng.choice([changed] * 5 + [x[1:], x + x[:1], [self.spoil(x[0])] * len(x)])
        if isinstance(x, bool):
            return not x
        if isinstance(x, float):
            return rng.choice([0.0, -1.0, 1e30, math.nan, math.inf])
        return rng.choice(ODD) if isinstance(x, int) else x
