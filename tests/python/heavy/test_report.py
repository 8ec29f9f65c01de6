"""The report, as headless Chromium shows it."""

import os
import re
import shutil

import numpy as np
import onnx
import pytest
import samples
import scipy.sparse
import tenslate
from command import findings, refusal, run
from onnx import TensorProto, helper, numpy_helper
from selenium import webdriver
from selenium.webdriver import ActionChains
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys

MARKUP = "</script><img src=x onerror=\"document.title='run'\">"
DOT_SYNTAX = '"] n0->n0 [label="<!--\\N &amp; \\'
FLAGS = [
    "--headless",
    "--window-size=1200,900",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    options = webdriver.ChromeOptions()
    profile = f"--user-data-dir={tmp_path_factory.mktemp('profile')}"
    for flag in [*FLAGS, profile, *["--no-sandbox"] * (os.geteuid() == 0)]:
        options.add_argument(flag)
    program = shutil.which("chromedriver")
    assert program, "install chromium-driver"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SE_OFFLINE", "true")
        patch.setenv("SE_AVOID_STATS", "true")
        with webdriver.Chrome(options, webdriver.ChromeService(program)) as driver:
            yield driver


def open_report(browser, path, **options):
    page = path.with_suffix(".html")
    run("report", path, page, **options)
    browser.get(page.as_uri())
    assert browser.get_log("browser") == []


def texts(browser, selector):
    script = "return [...document.querySelectorAll(arguments[0])].map(node => node.textContent)"
    return browser.execute_script(script, selector)


def names(browser):
    return texts(browser, "tr.tensor td:first-child")


def sort_by(browser, title):
    browser.find_element(By.XPATH, f"//th/button[.='{title}']").click()


def find(browser, selector):
    return browser.find_element(By.CSS_SELECTOR, selector)


def press(browser, *keys):
    """Types into whatever has the focus, and returns what has it then."""
    ActionChains(browser).send_keys(*keys).perform()
    return browser.switch_to.active_element


def bounds(browser, selector):
    script = "return document.querySelector(arguments[0]).getBoundingClientRect().toJSON()"
    return browser.execute_script(script, selector)


def is_in_sight(browser, selector):
    """Whether the middle of a box is on the screen, and not scrolled out of the drawing's frame."""
    script = """const box = document.querySelector(arguments[0]);
        const {x, y, width, height} = box.getBoundingClientRect();
        return box.contains(document.elementFromPoint(x + width / 2, y + height / 2))"""
    return browser.execute_script(script, selector)


def save_model(path, weights, nodes):
    graph = helper.make_graph(
        nodes,
        "g",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, [1])],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, [1])],
        [numpy_helper.from_array(values, name) for name, values in weights.items()],
    )
    model = helper.make_model(graph)
    helper.set_model_props(model, {MARKUP: MARKUP})
    onnx.save(model, path)
    return path


@pytest.fixture
def model(tmp_path):
    weights = {
        "layer10": np.array([-1, np.nan, 1, 1], "f4"),
        MARKUP: np.ones(1, "f4"),
        "layer9": np.arange(64, dtype="i8"),
        DOT_SYNTAX: np.ones(2, "f4"),
    }
    nodes = [
        helper.make_node("Sum", ["x", MARKUP, DOT_SYNTAX], ["s"]),
        helper.make_node("<b>op</b>", ["s"], ["y"], MARKUP),
    ]
    return save_model(tmp_path / "model.onnx", weights, nodes)


def test_sorting_and_filtering(browser, model):
    open_report(browser, model)
    assert names(browser) == ["layer10", MARKUP, "layer9", DOT_SYNTAX]
    sort_by(browser, "Bytes")
    assert names(browser) == ["layer9", "layer10", DOT_SYNTAX, MARKUP]
    sort_by(browser, "Bytes")
    assert names(browser) == [MARKUP, DOT_SYNTAX, "layer10", "layer9"]
    sort_by(browser, "Name")
    box = browser.find_element(By.ID, "filter")
    box.send_keys("LAYER")
    assert names(browser) == ["layer9", "layer10"]
    box.send_keys(" nan")
    assert texts(browser, "tr.tensor td")[:13] == [
        *["layer10", "float32", "[4]", "", "16 B", "3%"],
        *["-1", "1", "0.3333", "0.9428", "0%", "1", "0"],
    ]
    box.send_keys(Keys.BACKSPACE * 9)
    assert len(names(browser)) == 4


def test_names_stay_text(browser, model):
    open_report(browser, model)
    for row in browser.find_elements(By.CSS_SELECTOR, "tr.tensor"):
        row.send_keys(Keys.ENTER)
    assert len(texts(browser, "tr.detail")) == 4
    assert browser.title == "model.onnx"
    find(browser, "#search").send_keys("<", Keys.ENTER, Keys.ENTER)
    assert texts(browser, "#chosen h3") == [f"<b>op</b> {MARKUP}"]
    assert texts(browser, "img, #graph b, #ops b, #side b, #findings b:not([class])") == []
    assert texts(browser, "#metadata dt, #metadata dd") == [MARKUP, MARKUP]
    labels = texts(browser, "#graph text")
    assert {"<b>op</b>", f"{MARKUP[:48]}... [1]"} < set(labels)
    assert any(label.startswith('"] n0->n0 [label="<!--\\N &') for label in labels)
    assert (len(texts(browser, "#graph .node")), len(texts(browser, "#graph .edge"))) == (4, 3)


def test_histograms(browser, model):
    open_report(browser, model)
    bins = browser.execute_script("return facts.tensors.map(tensor => tensor.bins)")
    assert (bins[0], bins[2]) == ([1, *[0] * 30, 2], [2] * 32)
    assert len(texts(browser, "tr.tensor .histogram")) == 4


def test_a_broken_tensor_is_listed_with_its_finding(browser, model):
    broken = onnx.load(model)
    broken.graph.initializer[2].raw_data = b"abc"
    onnx.save(broken, model)
    open_report(browser, model)
    assert any("graph.initializer[2]" in finding for finding in texts(browser, "#findings li"))
    assert texts(browser, "tr.tensor td:last-child") == ["", "", "unreadable", ""]


def test_the_picture_of_a_sparse_matrix(browser, tmp_path):
    scipy.sparse.save_npz(tmp_path / "eye.npz", scipy.sparse.eye_array(640, format="csr"))
    open_report(browser, tmp_path / "eye.npz")
    cells = np.array(list(browser.execute_script("return facts.tensors[0].picture")), int)
    np.testing.assert_array_equal(cells.reshape(64, 64), 9 * np.eye(64))
    assert browser.find_element(By.CSS_SELECTOR, "#pictures svg").is_displayed()


def test_many_tensors_are_shown_a_page_at_a_time(browser, tmp_path):
    tenslate.save(tmp_path / "many.safetensors", {f"t{i}": np.array([i]) for i in range(10_000)})
    open_report(browser, tmp_path / "many.safetensors")
    sort_by(browser, "Max")
    browser.find_element(By.ID, "more").click()
    assert names(browser) == [f"t{i}" for i in range(9999, 9599, -1)]


@pytest.fixture
def chain(tmp_path):
    """Sixty layers with long names. Two share a weight, and one has an attribute too many."""
    prefix = "/a/name/that/is/much/longer/than/what/fits/into/a/box"
    values = ["x", *[f"v{i}" for i in range(59)], "y"]
    nodes = [
        helper.make_node("Add", [values[i], f"w{i % 59}"], [values[i + 1]], f"{prefix}/{i}/Add")
        for i in range(60)
    ]
    nodes[40].attribute.append(helper.make_attribute("stray", 1))
    weights = {f"w{i}": np.ones(1, "f4") for i in range(59)}
    return save_model(tmp_path / "chain.onnx", weights, nodes)


def test_the_table_by_keyboard(browser, chain):
    open_report(browser, chain)
    find(browser, "tr.tensor").send_keys(Keys.ARROW_DOWN)
    assert press(browser, Keys.ARROW_DOWN).text.startswith("w2 ")
    cancelled = """return !document.activeElement.dispatchEvent(
        new KeyboardEvent("keydown", {...arguments[0], bubbles: true, cancelable: true}))"""
    for key in [{"key": "Tab"}, {"key": "PageDown"}, {"key": "f", "ctrlKey": True}]:
        assert not browser.execute_script(cancelled, key)
    press(browser, Keys.TAB)
    assert texts(browser, "#tensors :focus") == []

    find(browser, "#filter").click()
    assert press(browser, Keys.TAB).text == "Skip the table"
    assert press(browser, Keys.ENTER, Keys.TAB).get_attribute("id") == "search"

    find(browser, "tr.tensor").send_keys(Keys.END)
    assert press(browser, Keys.SPACE, Keys.TAB).text.endswith("/58/Add")
    assert press(browser, Keys.ENTER).get_attribute("id") == "chosen"
    assert press(browser, Keys.TAB, Keys.ENTER).text.splitlines()[0].endswith("/57/Add")


def test_rows_and_boxes_link_both_ways(browser, chain):
    open_report(browser, chain)
    assert texts(browser, "tr.tensor td")[3] == "Add +1"
    find(browser, "tr.tensor").click()
    first, second = browser.find_elements(By.CSS_SELECTOR, ".detail .to-box")
    assert first.text.endswith("/0/Add") and second.text.endswith("/59/Add")
    second.click()
    assert is_in_sight(browser, "#box59.chosen")
    find(browser, "#filter").send_keys("w3")
    find(browser, "#box58").click()
    find(browser, "#chosen .to-tensor").click()
    assert browser.switch_to.active_element.text.startswith("w58 ")
    assert "graph.initializer[58]" in find(browser, "tr:focus + .detail").text


def test_findings_and_boxes_link_both_ways(browser, chain):
    open_report(browser, chain)
    assert [
        box.get_attribute("id") for box in browser.find_elements(By.CSS_SELECTOR, ".node.error")
    ] == ["box40"]
    find(browser, "#findings .to-box").click()
    assert is_in_sight(browser, "#box40.chosen")
    find(browser, "#chosen .to-finding").click()
    assert "stray" in find(browser, "#findings li:focus").text


def test_searching_and_zooming_the_graph(browser, chain):
    open_report(browser, chain)
    browser.execute_script("scrollTo(0, 1e6)")
    find(browser, "#search").send_keys("into/a/box/30/", Keys.ENTER)
    assert texts(browser, "#found-count") == ["1 found"]
    assert is_in_sight(browser, "#box30.chosen")
    assert texts(browser, "#box30 text") == ["Add", "w30 [1]", "\u2192 float32[1]"]
    assert "v30 float32[1]" in find(browser, "#chosen").text
    width = bounds(browser, "#box30")["width"]
    find(browser, "#zoom").send_keys(Keys.END)
    assert is_in_sight(browser, "#box30") and bounds(browser, "#box30")["width"] > 1.4 * width
    browser.execute_script("center(byId('box50'))")
    find(browser, "#zoom").send_keys(Keys.ARROW_LEFT * 10)
    assert is_in_sight(browser, "#box50")


def test_subgraphs_are_joined_to_their_nodes(browser, tmp_path):
    def body(nodes, inputs, outputs):
        declared = [
            list(map(helper.make_empty_tensor_value_info, each)) for each in (inputs, outputs)
        ]
        return helper.make_graph(nodes, "body", *declared)

    one = numpy_helper.from_array(np.ones(1, "f4"))
    branches = {
        "else_branch": body([helper.make_node("Constant", [], ["r"], value=one)], [], ["r"]),
        "then_branch": body([helper.make_node("Relu", ["x"], ["r"])], [], ["r"]),
    }
    step = body([helper.make_node("Neg", ["r"], ["s"])], ["i", "go", "r"], ["go", "s"])
    nodes = [
        helper.make_node("If", ["c"], ["t"], **branches),
        helper.make_node("Loop", ["n", "c", "t"], ["y"], body=step),
    ]
    weights = {"c": np.array(True), "n": np.array(2)}
    open_report(browser, save_model(tmp_path / "if.onnx", weights, nodes))
    assert set(texts(browser, ".cluster text")) == {"then_branch", "else_branch", "body"}
    ops = browser.execute_script("return facts.boxes.map(box => box.op)")
    page = (tmp_path / "if.html").read_text()
    arrows = re.findall(r"<title>n(\d+)&#45;&gt;n(\d+)</title>", page)
    assert sorted(f"{ops[int(a)]}>{ops[int(b)]}" for a, b in arrows) == [
        *["Constant>If", "If>Loop", "Loop>Model output", "Model input>Relu"],
        *["Neg>Loop", "Neg>Loop", "Relu>If"],
    ]


def test_a_graph_that_is_linked_by_names(browser, tmp_path):
    path = samples.make(tmp_path, "graph.fb")
    open_report(browser, path)
    with tenslate.open(path) as file:
        index, node = next(
            each for each in enumerate(file.nodes) if set(each[1].inputs) & set(file)
        )
        weights = [name for name in node.inputs if name in file]
    find(browser, f"#box{index}").click()
    assert texts(browser, "#chosen .to-tensor") == weights
    assert texts(browser, "#graph .edge")


def test_a_model_without_its_data_file_keeps_its_graph(browser, chain):
    onnx.save(
        onnx.load(chain), chain, save_as_external_data=True, location="data", size_threshold=0
    )
    chain.with_name("data").unlink()
    open_report(browser, chain)
    find(browser, "#findings .to-tensor").click()
    assert browser.switch_to.active_element.text.endswith("unreadable")
    assert len(texts(browser, "#graph .node")) == 62


def test_a_box_counts_the_weights_that_it_leaves_out(browser, tmp_path):
    weights = {f"w{i}": np.ones(1, "f4") for i in range(7)}
    nodes = [helper.make_node("Sum", ["x", *weights], ["y"])]
    open_report(browser, save_model(tmp_path / "sum.onnx", weights, nodes))
    assert texts(browser, "#box0 text")[4:6] == ["w3 [1]", "and 3 more"]
    find(browser, "#box0").click()
    assert texts(browser, "#chosen .to-tensor") == list(weights)


@pytest.mark.parametrize("shape", [(100, 100), (101, 203), (1301, 997), (3, 5000)])
def test_a_uniform_matrix_has_one_shade(browser, tmp_path, shape):
    scipy.sparse.save_npz(tmp_path / "m.npz", scipy.sparse.csr_array(np.ones(shape, "i1")), False)
    open_report(browser, tmp_path / "m.npz")
    assert set(browser.execute_script("return facts.tensors[0].picture")) == {"9"}


def test_a_picture_has_axes_a_legend_and_its_aspect(browser, tmp_path):
    values = np.zeros((100, 400))
    values[:50, ::2] = 1
    scipy.sparse.save_npz(tmp_path / "m.npz", scipy.sparse.csr_array(values))
    open_report(browser, tmp_path / "m.npz")
    assert texts(browser, "#pictures .axis span") == ["0", "99", "0", "399"]
    assert "density 25%" in find(browser, "#pictures figcaption").text
    assert 50 <= float(texts(browser, ".legend span")[-1].rstrip("%")) <= 58
    picture = bounds(browser, ".picture")
    assert (picture["width"], picture["height"]) == (256, 64)


@pytest.fixture
def ledger(tmp_path):
    tensors = {"finance.info": np.ones(6, "f4"), "a": np.array([np.nan], "f4")}
    tenslate.save(tmp_path / "l.safetensors", tensors | {"b": np.array([np.inf], "f4")})
    return tmp_path / "l.safetensors"


def test_nan_and_inf_are_flagged(browser, ledger):
    open_report(browser, ledger)
    assert texts(browser, "#summary > div")[-2:] == ["NaNin 1 tensor", "Infin 1 tensor"]
    for flag, name in zip(
        browser.find_elements(By.CSS_SELECTOR, "#summary button"), "ab", strict=True
    ):
        flag.click()
        assert names(browser) == [name]


def test_shares_and_the_total_of_the_filter(browser, ledger):
    open_report(browser, ledger)
    assert texts(browser, "#by-name span")[:2] == ["finance.info", "24 B (75%)"]
    find(browser, "#filter").send_keys("[1]")
    assert texts(browser, "#matches") == ["2 of 3, 8 B (25%)"]


def test_back_keeps_the_controls_in_step(browser, chain, ledger):
    def check():
        assert find(browser, "#filter").get_attribute("value") == "w5"
        assert names(browser) == [f"w{i}" for i in [*range(58, 49, -1), 5]]
        assert texts(browser, "th[aria-sort=descending]") == ["Name"]
        assert find(browser, "#zoom").get_attribute("value") == "1.5"
        assert bounds(browser, "#graph svg")["width"] == pytest.approx(1.5 * width, abs=1)

    open_report(browser, chain)
    width = bounds(browser, "#graph svg")["width"]
    sort_by(browser, "Name")
    sort_by(browser, "Name")
    find(browser, "#filter").send_keys("w5")
    find(browser, "#zoom").send_keys(Keys.END)
    open_report(browser, ledger)
    browser.back()
    check()
    find(browser, "#box0").click()
    find(browser, "#chosen .to-tensor").click()
    assert names(browser) == ["w0"]
    browser.back()
    check()


def test_details_fit_a_phone(browser, tmp_path):
    tenslate.save(
        tmp_path / "m.npz", {"long_name" * 12: scipy.sparse.eye_array(9000, format="csr")}
    )
    phone = {"width": 360, "height": 700, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", phone)
    try:
        open_report(browser, tmp_path / "m.npz")
        find(browser, "tr.tensor").send_keys(Keys.ENTER)
        frame = bounds(browser, ".wide")
        for scroll in [0, 300]:
            browser.execute_script(
                "document.querySelector('.wide').scrollLeft = arguments[0]", scroll
            )
            for part in [".pairs", ".histogram", ".picture"]:
                inner = bounds(browser, f".detail {part}")
                assert frame["left"] <= inner["left"] < inner["right"] <= frame["right"]
        assert browser.execute_script("return document.documentElement.scrollWidth") <= 360
    finally:
        browser.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})


@pytest.mark.parametrize("kind", ["ledger", "chain"])
@pytest.mark.parametrize("size", [0, 40])
def test_a_truncated_file_gets_a_page(browser, request, kind, size):
    path = request.getfixturevalue(kind)
    path.write_bytes(path.read_bytes()[:size])
    open_report(browser, path)
    assert browser.title == path.name
    assert "cannot be opened" in find(browser, "#summary").text
    assert findings(path)[0]["message"] in find(browser, "#findings").text
    tenslate.report(path, path.with_name("python.html"))
    assert path.with_name("python.html").read_bytes() == path.with_suffix(".html").read_bytes()


def test_the_page_of_a_truncated_file_replaces_no_model(model, ledger, tmp_path):
    ledger.write_bytes(ledger.read_bytes()[:40])
    run("report", ledger, tmp_path / "page.html")
    before = model.read_bytes(), ledger.read_bytes()
    for source, target in [(ledger, ledger), (ledger, model), (tmp_path / "page.html", model)]:
        refusal("report", source, target, "--force")
    assert (model.read_bytes(), ledger.read_bytes()) == before


def test_without_graphviz(browser, model, tmp_path):
    open_report(browser, model, env={"PATH": str(tmp_path)})
    assert "Install Graphviz" in browser.find_element(By.ID, "graph").text
    find(browser, "#search").send_keys("sum", Keys.ENTER)
    assert texts(browser, "#chosen .to-tensor") == [MARKUP, DOT_SYNTAX]


@pytest.mark.parametrize("count", [3000, 50_001])
def test_a_graph_too_large_to_draw(browser, tmp_path, count):
    nodes = [helper.make_node("Relu", ["x"], [f"y{i}"]) for i in range(count)]
    open_report(browser, save_model(tmp_path / "m.onnx", {}, nodes))
    assert "too large to draw" in find(browser, "#graph").text
    assert find(browser, "#search").is_displayed() == (count <= 50_000)


def test_no_file_is_replaced_unasked(model, tmp_path):
    page, before = tmp_path / "page.html", model.read_bytes()
    page.write_text("mine")
    assert "--force" in refusal("report", model, page)
    refusal("report", model, model, "--force")
    assert (page.read_text(), model.read_bytes()) == ("mine", before)
