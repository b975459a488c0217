"""SavedModels: TensorFlow's in our sessions, ours in TensorFlow, and what can go wrong."""

import gc
import os
import shutil

import numpy as np
import pytest

import tfmonad as tm
from tfmonad import nn, ops, optim, proto

POINTS = np.random.default_rng(0).normal(size=(16, 4)).astype(np.float32)
WORDS = {"index": [1, -1], "count": [-1, 5], "text": b"ant\nbee\n"}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return tmp_path_factory.mktemp("models")


@pytest.fixture(scope="module")
def scaler(tf, root):
    module = tf.Module()
    module.w = tf.Variable(3.0)
    serve = tf.function(lambda x: {"scaled": module.w * x, "shifted": x + module.w})
    tf.saved_model.save(
        module, root / "s", serve.get_concrete_function(tf.TensorSpec([None], name="x"))
    )
    return (root / "s").rename(root / "scaler [é]*")


@pytest.fixture(scope="module")
def keras_model(tf, root):
    layers = tf.keras.layers
    stack = [layers.Dense(8, "tanh"), layers.Dropout(0.5), layers.BatchNormalization()]
    model = tf.keras.Sequential([tf.keras.Input((4,), name="x"), *stack], name="net")
    model.export(root / "keras", verbose=False)
    return root / "keras", model


@pytest.fixture(scope="module")
def words(tf, root):
    """A table from an asset, a mutable table, and an asset that is read when it serves."""
    (root / "words.txt").write_bytes(WORDS["text"])
    m = tf.Module()
    m.asset = tf.saved_model.Asset(root / "words.txt")
    lines = tf.lookup.TextFileInitializer(str(root / "words.txt"), tf.string, -2, tf.int64, -1)
    m.index = tf.lookup.StaticHashTable(lines, -1)
    m.count = tf.lookup.experimental.MutableHashTable(tf.string, tf.int64, -1)
    m.count.insert(["cat"], tf.constant([5], tf.int64))

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string)])
    def serve(x):
        text = tf.io.read_file(m.asset)
        return {"index": m.index.lookup(x), "count": m.count.lookup(x), "text": text}

    tf.saved_model.save(m, root / "words", serve)
    (root / "words.txt").unlink()
    return root / "words"


def serve(model, **feeds):
    signature = model.signatures["serving_default"]
    return tm.run(signature.outputs, {signature.inputs[key]: x for key, x in feeds.items()})


def listed(results):
    return {key: np.asarray(x).tolist() for key, x in results.items()}


def ours(path, **feeds):
    return listed(tm.run_saved_model(path, lambda model: serve(model, **feeds)))


def theirs(tf, path, **feeds):
    signature = tf.saved_model.load(path).signatures["serving_default"]
    gc.collect()
    results = signature(**{k: tf.constant(x) for k, x in feeds.items()})
    return listed({key: x.numpy() for key, x in results.items()})


def export_again(path):
    def export(model):
        signature = model.signatures["serving_default"]
        return tm.export_saved_model(path, signature.inputs, signature.outputs)

    return export


@tm.Session.do
def export_scaler(path, w=3.0, **options):
    x = yield from tm.placeholder(tm.float32, [None])
    w = yield from tm.initialized_variable(w, name="w")
    yield from tm.export_saved_model(path, {"x": x}, {"y": w * x}, **options)


# --- Loading ---


def test_a_module_serves_under_the_right_keys(scaler, tf_session):
    assert ours(scaler, x=[1, 2]) == {"scaled": [3, 6], "shifted": [4, 5]}
    model = tf_session.perform(tm.load_saved_model(scaler))
    assert tf_session.perform(tm.run(model.variables)) == {"w": 3}
    assert model.signatures["serving_default"].outputs["scaled"].shape == (None,)
    with pytest.raises(tm.BuildError, match=r"no 'predict' here\. It has 'serving_default'"):
        model.signatures["predict"]


def test_one_model_twice_has_two_sets_of_variables(scaler, tf_session):
    first = tf_session.perform(tm.load_saved_model(scaler))
    tf_session.perform(tm.assign(first.variables["w"], 10).bind(tm.run))
    chained = {"x": first.signatures["serving_default"].outputs["scaled"]}
    second = tf_session.perform(tm.load_saved_model(scaler, inputs=chained))
    feeds = {first.signatures["serving_default"].inputs["x"]: [1]}
    results = tf_session.perform(tm.run(second.signatures["serving_default"].outputs, feeds))
    assert listed(results) == {"scaled": [30], "shifted": [13]}
    assert list(tf_session.state.variables) == ["model/w", "model_1/w"]


def test_a_head_trains_on_a_frozen_keras_model(tf, keras_model, tmp_path):
    path, original = keras_model

    @tm.Session.do
    def program(finish):
        x = yield from tm.placeholder(tm.float32, [None, 4])
        base = yield from tm.load_saved_model(path, "base", {"x": x})
        (features,) = base.signatures["serving_default"].outputs.values()
        head = yield from nn.dense(8, 1)
        loss = ops.reduce_mean(ops.square(head(features) - x[:, :1]))
        step = yield from tm.minimize_with(optim.adam(0.05), loss)
        losses = yield from tm.replicate(60, tm.run((loss, step), {x: POINTS}))
        assert losses[-1][0] < losses[0][0] / 4
        yield from finish(x, head(features))
        return (yield from tm.run((base.variables, features, head(features)), {x: POINTS}))

    def ship(x, y):
        export = tm.export_saved_model(tmp_path / "tuned", {"x": x}, {"y": y})
        return export.then(tm.save_checkpoint(tmp_path / "m"))

    variables, features, y = tm.run_session(program(ship))
    assert listed(variables) == {w.path: w.numpy().tolist() for w in original.weights}
    np.testing.assert_allclose(features, original(POINTS), atol=1e-5)
    np.testing.assert_allclose(theirs(tf, tmp_path / "tuned", x=POINTS)["y"], y, atol=1e-5)
    np.testing.assert_allclose(ours(tmp_path / "tuned", x=POINTS)["y"], y, atol=1e-5)
    assert {f"base/{name}" for name in variables} < dict(
        tf.train.list_variables(str(tmp_path))
    ).keys()
    resumed = tm.run_session(program(lambda *_: tm.restore_checkpoint(tmp_path / "m")))
    np.testing.assert_array_equal(resumed[2], y)


def test_loaded_variables_train_when_they_are_named(scaler, tf_session):
    model = tf_session.perform(tm.load_saved_model(scaler, inputs={"x": [1, 2]}))
    loss = ops.reduce_sum(model.signatures["serving_default"].outputs["scaled"])
    step = tm.minimize_with(optim.gradient_descent(0.5), loss, model.variables)
    assert tf_session.perform(step.bind(tm.run).then(tm.run(model.variables))) == {"w": 1.5}


def test_tables_and_assets_come_along_both_ways(tf, words, tmp_path):
    copy = shutil.copytree(words, tmp_path / "copy")
    assert ours(copy, x=["bee", "cat"]) == WORDS
    tm.run_saved_model(copy, export_again(tmp_path / "again"))
    shutil.rmtree(copy)
    moved = (tmp_path / "again").rename(tmp_path / "moved")
    assert theirs(tf, moved, x=["bee", "cat"]) == ours(moved, x=["bee", "cat"]) == WORDS
    assert tm.run_saved_model(moved, tm.variables()) == {}


def test_a_model_that_tensorflow_loaded_and_saved_again(tf, words, tmp_path):
    loaded = tf.saved_model.load(words)
    tf.saved_model.save(loaded, tmp_path / "second", loaded.signatures)
    tm.run_saved_model(tmp_path / "second", export_again(tmp_path / "third"))
    assert ours(tmp_path / "third", x=["bee", "cat"]) == WORDS


@pytest.mark.parametrize("resources", [False, True])
def test_a_model_of_tensorflow_1(tf, tmp_path, resources):
    v1 = tf.compat.v1
    (tmp_path / "words.txt").write_text("ant\nbee\n")
    with tf.Graph().as_default(), v1.Session() as session:
        asset = tf.constant(str(tmp_path / "words.txt"))
        lines = tf.lookup.TextFileInitializer(asset, tf.string, -2, tf.int64, -1)
        x = v1.placeholder(tf.string, [None], name="x")
        halves = v1.fixed_size_partitioner(2)
        start = tf.constant([10.0, 20.0])
        w = v1.get_variable("w", initializer=start, partitioner=halves, use_resource=resources)
        y = tf.gather(tf.convert_to_tensor(w), v1.lookup.StaticHashTable(lines, 0).lookup(x))
        y = tf.identity(y, name="y")
        v1.train.AdamOptimizer().minimize(tf.reduce_sum(y))
        session.run(v1.global_variables_initializer())
        builder = v1.saved_model.Builder(str(tmp_path / "old"))
        builder.add_meta_graph_and_variables(
            session,
            ["serve"],
            {"serving_default": v1.saved_model.predict_signature_def({"x": x}, {"y": y})},
            assets_collection=[asset],
            main_op=v1.tables_initializer(),
        )
        builder.save(as_text=resources)
    (tmp_path / "words.txt").unlink()
    assert tm.run_saved_model(tmp_path / "old", tm.run("y:0", {"x:0": ["bee"]})) == [20]
    assert list(tm.run_saved_model(tmp_path / "old", tm.variables())) == ["w/part_0", "w/part_1"]
    tm.run_saved_model(tmp_path / "old", export_again(tmp_path / "new"))
    assert ours(tmp_path / "new", x=["bee", "ant"]) == {"y": [20, 10]}
    assert theirs(tf, tmp_path / "new", x=["bee", "ant"]) == {"y": [20, 10]}


def test_ragged_and_sparse_outputs_come_in_parts(tf, tmp_path):
    v1 = tf.compat.v1
    with tf.Graph().as_default(), v1.Session() as session:
        x = v1.placeholder(tf.string, [None])
        rows = tf.strings.split(x)
        v1.saved_model.simple_save(
            session, str(tmp_path / "m"), {"x": x}, {"ragged": rows, "sparse": rows.to_sparse()}
        )
    results = ours(tmp_path / "m", x=["a b", "c"])
    assert results["ragged/0"] == results["sparse/values"] == [b"a", b"b", b"c"]
    assert results["ragged/1"] == [0, 2, 3] and results["sparse/dense_shape"] == [2, 2]


def test_a_flipped_bit_in_the_graph_never_escapes_our_errors(words, tmp_path):
    file = shutil.copytree(words, tmp_path / "m") / "saved_model.pb"
    sound, refused = file.read_bytes(), 0
    for i in range(0, len(sound), len(sound) // 150):
        file.write_bytes(sound[:i] + bytes([sound[i] ^ 1 << i % 7]) + sound[i + 1 :])
        try:
            tm.run_session(tm.load_saved_model(file.parent))
        except tm.Error:
            refused += 1
    assert refused > 20


def cut(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


@pytest.mark.parametrize(
    ("file", "damage", "message"),
    [
        ("saved_model.pb", cut, "saved_model.pb' is corrupt"),
        ("saved_model.pb", lambda x: x.write_bytes(b""), "saved_model.pb' is corrupt"),
        ("saved_model.pb", os.remove, "has no saved_model.pb"),
        ("variables/variables.index", cut, "variables.index' is corrupt"),
        ("variables/variables.data-00000-of-00001", os.remove, "00001' is missing"),
        (
            "variables/variables.data-00000-of-00001",
            lambda x: x.write_bytes(bytes(x.stat().st_size)),
            "hecksum",
        ),
        ("assets/words.txt", os.remove, "words.txt' is missing"),
        ("assets/words.txt", lambda x: x.write_text("dup\ndup\n"), "dup"),
    ],
)
def test_a_failed_load_adds_nothing(words, tmp_path, tf_session, file, damage, message):
    damage(shutil.copytree(words, tmp_path / "bad") / file)
    before = tf_session.state
    with pytest.raises(tm.TensorFlowError, match=f"Cannot load the SavedModel .*bad.*{message}"):
        tf_session.perform(tm.load_saved_model(tmp_path / "bad", "m"))
    assert tf_session.state == before
    model = tf_session.perform(tm.load_saved_model(words, "m"))
    assert listed(tf_session.perform(serve(model, x=["bee", "cat"]))) == WORDS


def test_wrong_arguments_are_explained(scaler, tmp_path, tf_session):
    tf_session.perform(tm.load_saved_model(scaler / "saved_model.pb", "taken"))
    for arguments, message in [
        ({"tags": ["train"]}, r"only with \('serve',\)"),
        ({"prefix": "taken"}, "prefix="),
        ({"inputs": {"z": [1.0]}}, r"inputs are \['x'\]"),
        ({"inputs": {"x": ops.zeros([2, 2])}}, r"float32\[2, 2\]"),
        ({"path": tmp_path / "none"}, "no such folder"),
        ({"path": scaler.parent}, "Did you mean"),
        ({"path": __file__}, r"model\.export"),
    ]:
        with pytest.raises(tm.Error, match=message):
            tf_session.perform(tm.load_saved_model(**{"path": scaler, **arguments}))


def test_an_op_that_the_runtime_lacks_is_named(scaler, tmp_path):
    file = shutil.copytree(scaler, tmp_path / "m") / "saved_model.pb"
    file.write_bytes(file.read_bytes().replace(b"AddV2", b"Extra"))
    with pytest.raises(tm.BuildError, match="no op called 'Extra'"):
        tm.run_session(tm.load_saved_model(file.parent))


def test_an_asset_outside_the_folder_is_refused(words, tmp_path):
    file = shutil.copytree(words, tmp_path / "m") / "saved_model.pb"
    file.write_bytes(file.read_bytes().replace(b"words.txt", b"../../own"))
    with pytest.raises(tm.errors.DataLoss, match="outside its folder"):
        tm.run_session(tm.load_saved_model(file.parent))


# --- Exporting ---


def test_an_export_keeps_only_what_the_outputs_need(tf, tmp_path, tf_session):
    @tm.Build.do
    def model():
        x, labels = yield from tm.replicate(2, tm.placeholder(tm.float32, [None]))
        w = yield from tm.with_device("/cpu:0", tm.initialized_variable(3.0, name="w"))
        hidden = yield from tm.render(x + 100)
        step = yield from tm.minimize_with(optim.adam(), ops.square(w * hidden - labels))
        return hidden, w, step

    hidden, w, _ = tf_session.perform(model())
    tf_session.perform(tm.assign(w, 4).bind(tm.run))
    before, outputs = tf_session.state, {"y": w * hidden, "w": w, "same": hidden}
    tf_session.perform(tm.export_saved_model(tmp_path / "m", {"h": hidden}, outputs))
    assert tf_session.state == before
    expected = {"y": [8], "w": 4, "same": [2]}
    assert theirs(tf, tmp_path / "m", h=[2.0]) == ours(tmp_path / "m", h=[2.0]) == expected
    assert tf.train.list_variables(str(tmp_path / "m/variables/variables")) == [("w", [])]
    (meta,) = proto.SavedModel.FromString((tmp_path / "m/saved_model.pb").read_bytes()).meta_graphs
    assert not any(node.device or node.op == "Add" for node in meta.graph_def.node)
    assert [v.numpy() for v in tf.saved_model.load(tmp_path / "m").variables] == [4]


def test_control_flow_writes_and_random_ops_are_exported(tf, tmp_path):
    @tm.Session.do
    def program():
        x = yield from tm.placeholder(tm.float32, [])
        w, calls = yield from tm.traverse(tm.initialized_variable, [2.0, 0])
        grown = yield from tm.while_loop(lambda y: y < 100, lambda y: y * w, x)
        y = yield from tm.cond(x > 2, grown, -grown)
        noise = yield from tm.with_seed(1, ops.random_normal([]))
        count = yield from tm.with_control_dependencies(
            [(yield from tm.assign_add(calls, 1))], calls
        )
        outputs = {"y": y, "noise": noise, "count": count, "before": calls}
        yield from tm.export_saved_model(tmp_path / "m", {"x": x}, outputs)
        return (yield from tm.replicate(2, tm.run(outputs, {x: 3})))

    expected = list(map(listed, tm.run_session(program())))
    assert [(x["y"], x["before"], x["count"]) for x in expected] == [(192, 0, 1), (192, 1, 2)]
    twice = tm.run_saved_model(tmp_path / "m", lambda model: tm.replicate(2, serve(model, x=3)))
    assert list(map(listed, twice)) == expected
    model = tf.saved_model.load(tmp_path / "m")
    assert [
        listed(model.signatures["serving_default"](x=tf.constant(3.0))) for _ in "12"
    ] == expected


def test_our_own_table_is_exported_with_its_initializer(tf, tmp_path):
    @tm.Session.do
    def program(path, number):
        table = yield from ops.raw.HashTableV2(key_dtype=tm.string, value_dtype=tm.int32)
        fill = yield from ops.raw.LookupTableImportV2(
            table_handle=table, keys=["a"], values=[number]
        )
        yield from tm.add_initializer(fill)
        x = yield from tm.placeholder(tm.string, [None])
        y = yield from ops.raw.LookupTableFindV2(table_handle=table, keys=x, default_value=0)
        yield from tm.export_saved_model(path, {"x": x}, {"y": y})

    for number in (1, 2):
        path = tmp_path / str(number)
        tm.run_session(program(path, number))
        assert theirs(tf, path, x=["a", "b"]) == ours(path, x=["a", "b"]) == {"y": [number, 0]}


def test_saved_model_cli_shows_and_runs_an_export(tf, tmp_path, capsys):
    from tensorflow.python.tools import saved_model_cli

    path = str(tmp_path / "m")
    tm.run_session(export_scaler(path))
    saved_model_cli._show_all(path)
    with tf.Graph().as_default():
        saved_model_cli.run_saved_model_with_feed_dict(
            path, "serve", "serving_default", {"x": [1, 2]}, None, False
        )
    shown = capsys.readouterr().out
    assert "inputs['x']" in shown and "Result for output key y:\n[3. 6.]" in shown


def test_overwriting_replaces_only_a_model(tmp_path):
    path = tmp_path / "é [1]" / "m"
    path.mkdir(parents=True)
    tm.run_session(export_scaler(path))
    (path / "README").write_text("mine")
    with pytest.raises(tm.errors.AlreadyExists, match="overwrite=True"):
        tm.run_session(export_scaler(path, 5.0))
    assert ours(path, x=[1]) == {"y": [3]}
    tm.run_session(export_scaler(path, 5.0, overwrite=True))
    for other in (path.parent, path / "README"):
        with pytest.raises(tm.errors.AlreadyExists, match="not a SavedModel"):
            tm.run_session(export_scaler(other, overwrite=True))
    assert ours(path, x=[1]) == {"y": [5]}
    assert (path / "README").read_text() == "mine" and os.listdir(path.parent) == ["m"]


def test_a_wrong_export_writes_nothing(tmp_path, tf_session):
    x, other = tf_session.perform(tm.replicate(2, tm.placeholder(tm.float32)))
    v = tf_session.perform(tm.initialized_variable(1.0))
    for inputs, outputs, message in [
        ({"x": x}, {"y": x + other}, "need the placeholder 'Placeholder_1'"),
        ([x], {"y": x}, "inputs must be a dict"),
        ({"x": x}, {}, "at least one output"),
        ({"x": x, "again": x}, {"y": x}, "twice"),
        ({"x": x + 1}, {"y": x}, "render"),
        ({"v": v}, {"y": v}, "must be a placeholder"),
        ({"x": x}, {"y": tm.render(x)}, "yield from"),
    ]:
        with pytest.raises(tm.BuildError, match=message):
            tf_session.perform(tm.export_saved_model(tmp_path / "m", inputs, outputs))
    assert os.listdir(tmp_path) == []


def test_the_finetuning_example(tf, tmp_path, capsys):
    from sklearn.datasets import load_digits

    from examples import finetune_keras

    finetune_keras.main(["--export", str(tmp_path / "m")])
    assert float(capsys.readouterr().out.split()[-1]) > 0.95
    images, digits = load_digits(return_X_y=True)
    guesses = theirs(tf, tmp_path / "m", pixels=np.float32(images[digits == 7] / 16))["digit"]
    assert np.mean(np.equal(guesses, 7)) > 0.95
