"""The report, as headless Chromium shows it."""

import os
import shutil

import numpy as np
import onnx
import pytest
import scipy.sparse
import tenslate
from command import refusal, run
from onnx import TensorProto, helper, numpy_helper
from selenium import webdriver
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys

MARKUP = "</script><img src=x onerror=\"document.title='run'\">"
DOT_SYNTAX = '"] n0->n0 [label="<!--\\N &amp; \\'
FLAGS = [
    "--headless",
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
    assert texts(browser, "tr.tensor td")[:12] == [
        *["layer10", "float32", "[4]", "", "16 B"],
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
    assert texts(browser, "img, #graph b, #ops b") == []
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


def test_without_graphviz(browser, model, tmp_path):
    open_report(browser, model, env={"PATH": str(tmp_path)})
    assert "Install Graphviz" in browser.find_element(By.ID, "graph").text


def test_a_graph_too_large_to_draw(tmp_path):
    nodes = [helper.make_node("Relu", ["x"], [f"y{i}"]) for i in range(3000)]
    tenslate.report(save_model(tmp_path / "m.onnx", {}, nodes), tmp_path / "m.html")
    assert "too large to draw" in (tmp_path / "m.html").read_text()


def test_no_file_is_replaced_unasked(model, tmp_path):
    page, before = tmp_path / "page.html", model.read_bytes()
    page.write_text("mine")
    assert "--force" in refusal("report", model, page)
    refusal("report", model, model, "--force")
    assert (page.read_text(), model.read_bytes()) == ("mine", before)
