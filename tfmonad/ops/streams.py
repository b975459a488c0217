"""Random streams. A random op is a stateless one, seeded by a variable that counts its draws.

The runtime's stateful random ops would ignore their seeds under XLA, restart inside functions,
and be missing from checkpoints.
"""

import hashlib
from collections.abc import Callable
from typing import Any

import numpy as np

from tfmonad.build import Build, step
from tfmonad.graph.draft import Draft
from tfmonad.graph.kinds import Value
from tfmonad.graph.outputs import Output
from tfmonad.graph.tensor import AnyTensor, Tensor, apply, convert
from tfmonad.ops.variables import new_variable

_ADVANCE = np.array([0, 1], np.int64)


def _next_seed(draft: Draft) -> Output[Any]:
    """A new stream, and the ``int64[2]`` that is its key and its count of draws so far."""
    seed = draft.scope.seed
    with draft.at_top():
        # The name holds the name scope, and the place among that scope's random ops.
        name = draft.fresh_name("random_stream")
    with draft.within(prefix=name + "/"):
        if seed is None:
            with draft.at_top():
                entropy = apply("RandomUniformInt", [2], np.int64(0), np.int64(2**62))
                start: AnyTensor = Output(draft.effect(entropy))
        else:
            digest = hashlib.blake2b(f"{seed} {name}".encode(), digest_size=7).digest()
            start = convert(np.array([int.from_bytes(digest), 0], np.int64))
        stream = new_variable(draft, start, name, trainable=False, named=False, stream=True)
        current = draft.lower(stream)
        # Added as plain nodes, not as effects: a draw that nothing uses does not happen.
        advance = apply("AssignAddVariableOp", stream, _ADVANCE)
        args = stream.handle, draft.lower(advance.args[1])
        advanced = draft.add(advance.operation, args, control=(current.node,))
        passed = apply("Identity", current).operation
        return Output(draft.add(passed, (current,), control=(advanced,)))


def draw(sample: Callable[[AnyTensor], AnyTensor]) -> Build[Tensor[Value, Any]]:
    """The action for a random op. `sample` maps a seed, fresh at each run, to a stateless draw."""
    return step(lambda draft: draft.lower(sample(_next_seed(draft))))
