"""`add_graph_def`: a graph that was built elsewhere, as part of this one."""

from collections.abc import Mapping

from tfmonad.build import Build, step
from tfmonad.errors import BuildError
from tfmonad.graph.draft import Draft
from tfmonad.graph.importing import import_graph, parse_graph_def
from tfmonad.graph.tensor import TensorLike


def add_graph_def(
    graph_def: object, prefix: str | None = None, inputs: Mapping[str, TensorLike] | None = None
) -> Build[None]:
    """Add the nodes and functions of a ``GraphDef`` (ours or TensorFlow's) or of its bytes.

    Their names get `prefix`. `inputs` maps names of its tensors to ours, which take their place.
    A GraphDef that cannot be added whole adds nothing.

    >>> doubler = tm.as_graph_def(
    ...     tm.placeholder(tm.int32, name="x").map(lambda x: ops.identity(2 * x, name="y"))
    ... )
    >>> tm.run_session(tm.add_graph_def(doubler, "m", {"x": 21}).then(tm.run("m/y")))
    np.int32(42)
    """
    message = parse_graph_def(graph_def)
    if not isinstance(inputs, Mapping | None):
        raise BuildError(f"inputs is a dict from their names to our tensors, not {inputs!r:.100}.")

    def add(draft: Draft) -> None:
        import_graph(draft, message, prefix, inputs)

    return step(add)
