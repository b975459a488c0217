"""What a Build step works on: it names and adds nodes, renders expressions, and finds nodes."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from tfmonad import nest, origins
from tfmonad.action import Action
from tfmonad.errors import BuildError, suggest
from tfmonad.graph.node import ControlNode, Node, check_name
from tfmonad.graph.outputs import Output, Stored, made_at
from tfmonad.graph.state import GraphState
from tfmonad.graph.tensor import CONSTANT, LITERAL, VIEW, Tensor, Term, convert
from tfmonad.graph.thawed import Graph, Scope, Tables
from tfmonad.native.operation import Operation
from tfmonad.origins import Origin


class Copies:
    """What `Draft.copy` made of each node."""

    def __init__(self, given: Mapping[int, Output[Any]]) -> None:
        self.given = given
        self.nodes: dict[int, Node] = {}

    def output(self, x: Output[Any]) -> Output[Any]:
        """What stands for `x` among the copies."""
        if x.key in self.given:
            return self.given[x.key]
        return Output(self.nodes[x.node.serial], x.index) if x.node.serial in self.nodes else x


class Draft:
    """What a primitive Build step works on: a graph, and the scope of one interpretation."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.lock = graph.lock
        self.origin: Origin | None = None
        """The line that made the action which is running."""
        self.enter(Scope(graph))

    # --- States and scopes ---

    @classmethod
    def thaw(cls, state: GraphState) -> "Draft":
        """A draft that starts from `state`."""
        draft = cls(Graph(state))
        draft.enter_scope_of(state)
        return draft

    def freeze(self) -> GraphState:
        """The state as it is now."""
        return self.graph.freeze(self.scope)

    def enter(self, scope: Scope) -> None:
        """Make `scope` the current one."""
        self.scope = scope
        self._key = f"{scope.prefix} {scope.device} {[node.serial for node in scope.control]}"
        self._token = scope.tables.tokens.setdefault(self._key, object())

    def enter_scope_of(self, state: GraphState) -> None:
        """Take the name scope, device, control inputs and seed of `state`."""
        prefix = check_name(state.name_scope) + "/" if state.name_scope else ""
        control = tuple(self.nodes_of(state.control_inputs))
        self.enter(Scope(self.scope.tables, prefix, state.device or "", control, state.seed))

    @contextmanager
    def within(self, **changes: Any) -> Iterator[None]:
        """Change fields of the scope for the length of a ``with`` block."""
        outer = self.scope
        self.enter(outer._replace(**changes))
        try:
            yield
        finally:
            self.enter(outer)

    def at_top(self) -> AbstractContextManager[None]:
        """The scope for what belongs to the graph itself: outside any body or control inputs."""
        return self.within(tables=self.graph, control=())

    # --- Adding nodes ---

    def fresh_name(self, stem: str) -> str:
        """The first of ``stem``, ``stem_1``, ... that is free in the current scope."""
        tables, prefix = self.scope[:2]
        base = prefix + stem
        count = tables.counts.get(base, 0)
        name = f"{base}_{count}" if count else base
        while name in tables.nodes:
            count += 1
            name = f"{base}_{count}"
        tables.counts[base] = count + 1
        return name

    def claim_name(self, name: str) -> str:
        """The user's `name` in the current scope, which must be free."""
        full = self.scope.prefix + check_name(name)
        taken = self.scope.tables.nodes.get(full)
        if taken is not None:
            raise BuildError(
                f"The name {full!r} is taken by a {taken.op} node, made at "
                f"{origins.describe(taken.origin)}\nChoose another name, or a tm.with_name_scope. "
                "To run a notebook cell again, call reset() on its session first."
            )
        return full

    def add(
        self,
        operation: Operation,
        args: tuple[Output[Any], ...] = (),
        name: str | None = None,
        origin: Origin | None = None,
        control: tuple[Node, ...] = (),
    ) -> Node:
        """A new node. `name` is a full name, from `fresh_name` or `claim_name`."""
        tables, _, device, inherited, _ = self.scope
        graph = self.graph
        serial = graph.serial
        graph.serial = serial + 1
        if control and inherited:
            control = tuple({node.serial: node for node in control + inherited}.values())
        if name is None:
            name = self.fresh_name(operation.type.lstrip("_"))
        origin = origin or self.origin
        tables.nodes[name] = tables.newest = node = Node(
            name, operation, args, control or inherited, device, origin, serial, tables.label
        )
        return node

    def effect(self, term: Term[Any], control: tuple[Node, ...] = ()) -> Node:
        """A new node for what `apply` described, never shared with an equal one."""
        args = tuple([self.lower(x) for x in term.args])
        name = self.claim_name(term.tag) if isinstance(term.tag, str) else None
        node = self.add(term.operation, args, name, term.origin, control)
        if node.body:
            self.scope.tables.effects.append(node)
        return node

    def copy(self, nodes: Iterable[Node], given: Mapping[int, Output[Any]] = {}) -> "Copies":
        """Add a copy of each of `nodes`, parents first. `given` replaces inputs, by key."""
        copies = Copies(given)
        for node in nodes:
            args = tuple(map(copies.output, node.args))
            control = tuple(copies.nodes.get(parent.serial, parent) for parent in node.control)
            with self.within(device=node.device or self.scope.device):
                name = self.fresh_name(node.name.rpartition("/")[2])
                copies.nodes[node.serial] = self.add(
                    node.operation, args, name, node.origin, control
                )
        return copies

    # --- Rendering ---

    def lower(self, root: Any) -> Output[Any]:
        """The output in this graph for a tensor of any kind, or for data."""
        if root.__class__ is Output:
            return root if self.graph.nodes.get(root.node.name) is root.node else self.own(root)
        token, scope_key = self._token, self._key
        if not isinstance(root, Term):
            root = root.read if isinstance(root, Stored) else convert(root, tag=CONSTANT)
        where, output = root.lowered
        if where is token:
            return output
        tables, _, _, control, _ = self.scope
        nodes, shared = tables.nodes, tables.shared
        # Depth first, on a stack of our own: an expression may be deeper than Python's.
        stack: list[tuple[Any, Any, Any, Any]] = []
        args: list[Output[Any]] = []
        key: list[Any] = []
        term, rest = root, iter(root.args)
        while True:
            for x in rest:
                if x.__class__ is Output:
                    output = x if nodes.get(x.node.name) is x.node else self.own(x)
                else:
                    if x.__class__ is not Term and isinstance(x, Stored):
                        x = x.read
                    where, output = x.lowered
                    if where is not token:
                        stack.append((term, rest, args, key))
                        term, rest, args, key = x, iter(x.args), [], []
                        break
                args.append(output)
                key.append(output.key)
            else:
                tag, operation = term.tag, term.operation
                identity = (operation.wire, scope_key, tag, *key)
                output = args[0] if tag == VIEW else shared.get(identity)
                if output is None:
                    name = self._claim_for(term) if tag.__class__ is str else None
                    output = Output(self.add(operation, tuple(args), name, term.origin))
                    shared[identity] = output
                if term.index:
                    output = Output(output.node, term.index)
                if tag == CONSTANT:
                    self._note_constant(term, output)
                # Small literals live in a cache, which must not keep control inputs alive.
                if tag != LITERAL or not control:
                    term.lowered = token, output
                if not stack:
                    return output
                term, rest, args, key = stack.pop()
                args.append(output)
                key.append(output.key)

    def _claim_for(self, term: Any) -> str:
        try:
            return self.claim_name(term.tag)
        except BuildError as error:
            raise BuildError(error.message, term.origin) from None

    def _note_constant(self, term: Term[Any], output: Output[Any]) -> None:
        shared = self.scope.tables.shared
        makers = shared.get(output.key, ())
        if len(makers) < 2 and not (makers and makers[0] is term):
            shared[output.key] = (*makers, term)

    def check_distinct(self, output: Output[Any], purpose: str) -> None:
        """Refuse to single out a node that stands for two separately made constants."""
        makers = self.scope.tables.shared.get(output.key) or self.graph.shared.get(output.key, ())
        if len(makers) > 1:
            raise BuildError(
                f"Cannot {purpose} {output.name!r}: equal constants share a node, and this one "
                f"stands for two, made at\n  {made_at(makers[0])}\n  {made_at(makers[1])}\n"
                "Give the one that you mean a name= of its own."
            )

    def render(self, tensors: Any) -> Any:
        """A nest with each tensor rendered, and each variable read."""
        return nest.map_leaves(self._render_leaf, tensors)

    def _render_leaf(self, x: Any) -> Any:
        if isinstance(x, ControlNode):
            return ControlNode(self.own_node(x.node))
        return None if x is None else self.lower(x)

    # --- Finding nodes ---

    def own(self, output: Output[Any]) -> Output[Any]:
        """This graph's copy of a rendered tensor."""
        node = self.own_node(output.node)
        return output if node is output.node else Output(node, output.index)

    def own_node(self, node: Node) -> Node:
        """This graph's copy of a node: one of the same name, definition and ancestry."""
        tables: Tables | None = self.scope.tables
        while tables is not None:
            found = tables.nodes.get(node.name)
            if found is node:
                return node
            tables = tables.parent
        if found is not None and node == found:
            return found
        what = f"{node.name!r}, made at {origins.describe(node.origin)}\n"
        if node.body:
            raise BuildError(
                f"{what}is local to {node.body}, and has escaped from it. Return it from there, "
                "and use the result."
            )
        rival = "has no such node" if found is None else "has a different node of that name"
        raise BuildError(
            f"{what}belongs to another graph: this one {rival}. Each run_session, run_build and "
            "reset starts a new graph. Run the action that made it in this one too."
        )

    def find(self, name: str) -> tuple[Node, int | None]:
        """The node and output index that ``node`` or ``node:index`` names."""
        if not isinstance(name, str):
            raise BuildError(f"Expected a name such as 'x' or 'x:0', but got {name!r:.100}.")
        stem, colon, digits = name.removeprefix("^").partition(":")
        node = self.scope.tables.nodes.get(stem) or self.graph.nodes.get(stem)
        if node is None or (colon and not (digits.isascii() and digits.isdigit())):
            with self.lock:
                hint = suggest(stem, self.freeze().nodes)
            raise BuildError(f"The graph has nothing called {name!r}.{hint}")
        return node, int(digits) if colon else None

    def find_tensor(self, name: str) -> Output[Any]:
        """The output that ``node`` or ``node:index`` names."""
        node, index = self.find(name)
        count = len(node.operation.outputs)
        if (index or 0) >= count:
            raise BuildError(f"There is no tensor {name!r}: that {node.op} has {count} outputs.")
        return Output(node, index or 0)

    def nodes_of(self, things: Any) -> list[Node]:
        """The distinct nodes in a nest of control nodes, tensors and names."""
        found = {}
        for x in nest.leaves(things):
            if isinstance(x, ControlNode | Node):
                node = self.own_node(x.node if isinstance(x, ControlNode) else x)
            elif isinstance(x, str):
                node = self.find(x)[0]
            elif isinstance(x, Tensor | Action):
                node = self.lower(x).node
            elif x is None:
                continue
            else:
                raise BuildError(f"Expected a control node, a tensor or a name, not {x!r:.100}.")
            found[node.serial] = node
        return list(found.values())
