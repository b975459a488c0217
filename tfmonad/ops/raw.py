"""Every op in the runtime's registry, with the names and arguments of ``tf.raw_ops``.

A pure op gives an `Expr`. An op with state or effects gives a `Build`. Several outputs come as a
named tuple, and `help` shows TensorFlow's documentation.

>>> tm.evaluate(ops.raw.TopKV2(input=[1, 9, 3], k=2).values)
array([9, 3], dtype=int32)
>>> tm.eval_build(ops.raw.RandomUniform(shape=[2], dtype=tm.float32))
<Value RandomUniform:0: float32[2]>
"""

# Only modules are imported: a name such as typing's Any would hide the op of that name.
from tfmonad.native import registry as _registry
from tfmonad.ops import raw_op as _raw_op


def __getattr__(name):
    op = globals()[name] = _raw_op.look_up(name)
    return op


def __dir__():
    return _registry.op_names()
