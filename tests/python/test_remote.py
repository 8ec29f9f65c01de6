"""Files by URL: the same results as from disk, for few bytes and requests, whatever goes wrong."""

import gzip
import itertools
import json
import os
import pickle
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import gguf
import numpy as np
import onnx
import pyarrow as pa
import pyarrow.parquet
import pytest
import samples
import tenslate
from command import cat, refusal, run, written
from onnx import TensorProto, helper, numpy_helper
from safetensors.numpy import load_file, save_file
from web import Server, make_certificate

pytestmark = pytest.mark.usefixtures("no_outside_settings")

VALUES = np.arange(2_000_000, dtype=np.float32)


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("m.npy", VALUES)
    with Server(tmp_path) as server:
        yield server


def after(count, fault):
    """Lets the first requests through."""
    return lambda handler: len(handler.server.requests) > count and fault(handler)


def converts_rightly(url):
    done = run("convert", url, "out.npy", "--force")
    assert np.array_equal(np.load("out.npy"), VALUES)
    return done.err


def fails(url):
    message = refusal("convert", url, "out.npy")
    assert not os.path.exists("out.npy")
    return message


@pytest.fixture(scope="module")
def sample_server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("samples")) as server:
        yield server


@pytest.mark.parametrize("name", samples.SAMPLES)
def test_every_sample_gives_the_same_as_from_disk(sample_server, tmp_path, name):
    path = samples.make(sample_server.root, name)
    if path.is_dir():
        pytest.skip("a plain server has no listings")

    def results(folder):
        place, out = f"{folder}/{name}", tmp_path / name
        jobs = [
            ["ls", place, "--json"],
            ["ls", place, "--json", "--stats"],
            ["verify", place, "--json"],
            ["diff", place, path],
            ["dump", place],
            ["convert", place, "-", "--to", "npz"],
            ["convert", place, "-", "--to", "safetensors", "--dtype", "float16"],
            ["convert", place, out, "--force"],
        ]
        done = [run(*job, status=None) for job in jobs]
        texts = [(job.stdout + job.stderr).replace(f"{folder}".encode(), b"") for job in done]
        files = written(tmp_path)
        for file in tmp_path.iterdir():
            file.unlink()
        return [job.returncode for job in done], texts, files

    local = results(sample_server.root)
    assert local[0][0] == 0
    assert results(sample_server.url) == local


# ---- Fetching little ----


def write_onnx(path, weights):
    nodes = [helper.make_node("Identity", [name], [f"{name}.out"]) for name in weights]
    tensors = [numpy_helper.from_array(array, name) for name, array in weights.items()]
    for tensor in tensors[1:4:2]:
        tensor.float_data.extend(np.frombuffer(tensor.raw_data, np.float32))
        tensor.ClearField("raw_data")
    outputs = [helper.make_tensor_value_info(n.output[0], TensorProto.FLOAT, None) for n in nodes]
    onnx.save(helper.make_model(helper.make_graph(nodes, "g", [], outputs, tensors)), path)


def write_gguf(path, weights):
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_token_list([f"token {i}" for i in range(20_000)])
    for name, array in weights.items():
        writer.add_tensor(name, array)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def write_torch(path, weights):
    tenslate.save(path, weights)


def write_parquet(path, weights):
    table = pa.table({name: array.ravel() for name, array in weights.items()})
    pa.parquet.write_table(table, path, row_group_size=1 << 17, use_dictionary=False)


WRITERS = {
    "m.safetensors": lambda path, weights: save_file(weights, path),
    "m.npz": lambda path, weights: np.savez(path, **weights),
    "m.pt": write_torch,
    "m.gguf": write_gguf,
    "m.parquet": write_parquet,
    "m.arrow": lambda path, weights: tenslate.save(path, weights),
    "m.onnx": write_onnx,
}


@pytest.mark.parametrize("name", WRITERS)
def test_a_model_of_100_mb_is_fetched_only_as_far_as_it_is_needed(server, name):
    block = np.random.default_rng(0).random((512, 1024), np.float32)
    weights = {f"w{i:02}": block + i for i in range(50)}
    WRITERS[name](server.root / name, weights)
    size, url = os.path.getsize(name), f"{server.url}/{name}"

    def fetched(*job):
        server.requests.clear()
        run(*job)
        return server.sent

    listing = fetched("ls", url)
    assert listing < size / 100
    for options in ([], ["--dtype", "float64"]):
        one = fetched("convert", url, "one.safetensors", "--only", "w31", "--force", *options)
        # Two threads may each fetch the page in which their shares meet.
        assert one < listing + (1.3 if name == "m.parquet" else 1.05) * block.nbytes
        assert np.array_equal(load_file("one.safetensors")["w31"].ravel(), weights["w31"].ravel())
    assert fetched("convert", url, "all.safetensors") < 1.05 * size
    found = load_file("all.safetensors")
    assert all(np.array_equal(found[key].ravel(), weights[key].ravel()) for key in weights)
    for path in server.root.iterdir():
        path.unlink()


@pytest.mark.parametrize("name", ["m.safetensors", "m.gguf", "m.onnx"])
@pytest.mark.parametrize("out", ["out.npz", "out.safetensors"])
def test_neighbouring_tensors_share_a_request(server, name, out):
    weights = {f"w{i}": VALUES[i : i + 10 ** (i % 4)] for i in range(2000)}
    WRITERS[name](server.root / name, weights)
    run("convert", f"{server.url}/{name}", out, "--dtype", "float64")
    assert len(server.requests) < 20
    assert all(np.array_equal(array, weights[key]) for key, array in tenslate.load(out).items())


def test_a_long_read_uses_several_connections_at_once(server):
    np.save("long.npy", np.tile(VALUES, 4))
    together = threading.Barrier(4, timeout=20)
    numbers = itertools.count()
    server.fault = lambda handler: 1 <= next(numbers) <= 4 and together.wait() < 0
    assert np.array_equal(tenslate.load(f"{server.url}/long.npy")["long"], np.tile(VALUES, 4))
    assert not together.broken


def test_an_onnx_model_without_its_weights_is_rewritten_and_dumped_whole(server):
    write_onnx("m.onnx", {f"w{i}": VALUES[i : i + 20_000] for i in range(5)})
    for job in (
        ["convert", "-", "--to", "onnx"],
        ["convert", "-", "--to", "onnx", "--simplify"],
        ["dump"],
    ):
        remote = run(job[0], f"{server.url}/m.onnx", *job[1:])
        assert remote.stdout == run(job[0], "m.onnx", *job[1:]).stdout


def test_a_damaged_zip_member_fails_its_checksum(server):
    np.savez("m.npz", m=VALUES)
    with open("m.npz", "r+b") as file:
        file.seek(5_000_000)
        file.write(b"\xff")
    assert "CRC-32" in fails(f"{server.url}/m.npz")


def test_reads_in_any_order_and_from_any_thread(server):
    tensor = tenslate.open(f"{server.url}/m.npy")["m"]
    random = np.random.default_rng(1)
    starts = np.cumsum(random.integers(-30_000, 60_000, 300)) % len(VALUES)
    parts = [slice(start, start + 10 ** random.integers(6)) for start in starts]
    with ThreadPoolExecutor(3) as pool:
        assert all(pool.map(lambda part: np.array_equal(tensor[part].numpy(), VALUES[part]), parts))


def test_a_server_without_ranges(server):
    server.has_ranges = False
    assert "the whole of" in converts_rightly(f"{server.url}/m.npy")
    assert len(server.requests) == 1


def test_long_gzipped_text(server):
    lines = "".join(f"{i + 1} {i % 7 + 1} {i}\n" for i in range(200_000))
    (server.root / "m.tns").write_text(lines)
    (server.root / "m.tns.gz").write_bytes(gzip.compress(lines.encode(), 1))
    for name in ("m.tns", "m.tns.gz"):
        assert cat(f"{server.url}/{name}", "m") == cat("m.tns", "m")


def test_names_that_need_escaping(server):
    os.mkdir("a b")
    tenslate.save(
        "a b/é#?%41.safetensors.index.json", {"x": VALUES[:9], "y": VALUES[:5]}, shard_size=40
    )
    url = f"{server.url}/a b/é%23%3F%2541.safetensors.index.json"
    assert np.array_equal(tenslate.load(url)["y"], VALUES[:5])


# ---- Faults ----


@pytest.mark.parametrize("status", [408, 429, 500, 502, 503, 504])
def test_a_busy_server_is_asked_again(server, status):
    server.fault = lambda handler: len(server.requests) in (1, 3) and handler.answer(status)
    converts_rightly(f"{server.url}/m.npy")


@pytest.mark.parametrize(
    "headers",
    [
        {"Retry-After": 0},
        {"RateLimit": '"api";r=0;t=0'},
        {"Retry-After": "Sun, 06 Nov 1994 08:49:37 GMT"},
    ],
)
def test_retries_end(server, headers):
    server.fault = lambda handler: handler.answer(429, headers)
    assert "HTTP 429" in fails(f"{server.url}/m.npy")
    assert len(server.requests) == 7


def test_a_wait_of_hours_is_not_waited(server):
    server.fault = lambda handler: handler.answer(503, {"Retry-After": 7200})
    assert "try again later" in fails(f"{server.url}/m.npy")


def test_dropped_connections_are_resumed(server):
    server.fault = lambda handler: handler.send_file(server.root / "m.npy", cut_at=50_001)
    converts_rightly(f"{server.url}/m.npy")
    assert server.sent == os.path.getsize("m.npy")


def test_a_connection_that_drops_before_its_answer(server):
    def hang_up(handler):
        handler.close_connection = len(server.requests) <= 2
        return handler.close_connection

    server.fault = hang_up
    converts_rightly(f"{server.url}/m.npy")


def test_a_whole_file_that_breaks_off_starts_over(server):
    server.has_ranges = False
    server.fault = lambda handler: (
        len(server.requests) == 1 and handler.send_file(server.root / "m.npy", cut_at=1_000_000)
    )
    converts_rightly(f"{server.url}/m.npy")


def test_a_server_that_shortens_ranges(server):
    server.fault = lambda handler: handler.send_file(server.root / "m.npy", most=60_000)
    converts_rightly(f"{server.url}/m.npy")


@pytest.mark.parametrize("has_begun", [False, True])
def test_a_stall_times_out(server, monkeypatch, has_begun):
    monkeypatch.setenv("TENSLATE_TIMEOUT", "0.1")
    over = threading.Event()

    def stall(handler):
        if has_begun:
            handler.begin(206, 65536, {"Content-Range": "bytes 0-65535/9999999"})
        return over.wait(30)

    server.fault = stall
    message = fails(f"{server.url}/m.npy")
    over.set()
    assert "stalled" in message


@pytest.mark.parametrize("validator", ["strong", "weak", "date", "size"])
def test_a_file_that_changes_midway_is_an_error(server, validator):
    def serve(handler):
        is_new = len(server.requests) > 1
        headers = {
            "strong": {},
            "weak": {"ETag": f'W/"{is_new}"'},
            "date": {"ETag": None, "Last-Modified": f"Sun, 06 Nov 1994 08:49:3{is_new:d} GMT"},
            "size": {"ETag": None},
        }
        return handler.send_file(
            server.root / ("new.npy" if is_new else "m.npy"), headers[validator]
        )

    np.save("new.npy", np.ones(len(VALUES) + (validator == "size"), np.float32))
    os.utime("new.npy", (0, 0))
    server.fault = serve
    assert "changed on the server" in fails(f"{server.url}/m.npy")


@pytest.mark.parametrize(
    "given", ["bytes 0-99/8000128", "bytes 65536-8000127/*", "bytes 65536-65536/8000128", None]
)
def test_an_answer_with_another_range_is_an_error(server, given):
    server.fault = after(
        1, lambda handler: handler.send_file(server.root / "m.npy", {"Content-Range": given})
    )
    assert "does not fit the request" in fails(f"{server.url}/m.npy")


def test_a_failure_while_probing_is_not_blamed_on_the_file(server):
    write_onnx("m.onnx", {"w": VALUES})
    os.rename("m.onnx", "model")
    server.fault = after(1, lambda handler: handler.answer(403))
    assert "denies access" in refusal("verify", f"{server.url}/model")


def test_what_is_not_there(server):
    with pytest.raises(FileNotFoundError, match="HTTP 404"):
        tenslate.open(f"{server.url}/none.npy")
    (server.root / "empty.npy").touch()
    assert "the file is empty" in fails(f"{server.url}/empty.npy")
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        assert "cannot reach" in fails(f"http://127.0.0.1:{deaf.getsockname()[1]}/m.npy")
    assert "local path" in refusal("convert", "m.npy", f"{server.url}/out.npy")
    assert "local path" in refusal("convert", "m.npy", f"{server.url}/out/")


def test_a_missing_shard_is_one_finding(server):
    tenslate.save("m.safetensors.index.json", {"x": VALUES[:9], "y": VALUES[:5]}, shard_size=40)
    os.remove("m-00002-of-00002.safetensors")
    found = tenslate.verify(f"{server.url}/m.safetensors.index.json").findings
    assert [finding.code for finding in found] == ["external_missing"]


def test_without_libcurl(server, monkeypatch):
    monkeypatch.setenv("TENSLATE_LIBCURL", str(server.root / "none.so"))
    assert "apt install libcurl4" in fails(f"{server.url}/m.npy")


def test_libcurl_is_loaded_only_for_a_url(server):
    def loads(place):
        return "libcurl" in run("ls", place, env=os.environ | {"LD_DEBUG": "files"}).err

    assert (loads("m.npy"), loads(f"{server.url}/m.npy")) == (False, True)


# ---- TLS, redirects and secrets ----


def test_certificates(server, monkeypatch):
    ours = make_certificate(server.root / "ours.pem")
    another = make_certificate(server.root / "another.pem", "DNS:another.invalid")
    with Server(server.root, ours) as secure, Server(server.root, another) as misnamed:
        assert "SSL_CERT_FILE" in fails(f"{secure.url}/m.npy")
        monkeypatch.setenv("SSL_CERT_FILE", str(another))
        assert "is not trusted" in fails(f"{misnamed.url}/m.npy")
        assert secure.requests == misnamed.requests == []
        monkeypatch.setenv("SSL_CERT_FILE", str(ours))
        converts_rightly(f"{secure.url}/m.npy")


def test_no_redirect_leaves_https_or_http(server, monkeypatch):
    monkeypatch.setenv("CURL_CA_BUNDLE", str(make_certificate(server.root / "ours.pem")))
    with Server(server.root, server.root / "ours.pem") as secure:
        for target, words in {
            f"{server.url}/m.npy": "to plain HTTP",
            f"file://{server.root}/m.npy": "other than HTTP",
            f"ftp://127.0.0.1:{server.server_port}/m.npy": "other than HTTP",
            "again": "more than 10 times",
        }.items():
            secure.fault = lambda handler, to=target: handler.answer(302, {"Location": to})
            assert words in fails(f"{secure.url}/m.npy")
        assert server.requests == []
        secure.fault = None
        server.fault = lambda handler: handler.answer(301, {"Location": f"{secure.url}/m.npy"})
        converts_rightly(f"{server.url}/m.npy")
        assert len(server.requests) == 1


@pytest.mark.parametrize("form", ["http://user:secret@{}/m.npy", "http://{}/m.npy?sig=secret"])
def test_passwords_and_signatures_are_used_but_never_shown(server, form):
    url = form.format(server.url.removeprefix("http://"))
    np.save("m.npy", VALUES[:4])
    np.save("other.npy", VALUES[1:5])
    jobs = [
        ["ls"],
        ["ls", "--json"],
        ["verify"],
        ["verify", "--json"],
        ["show", "m"],
        ["show", "none"],
    ]
    jobs += [["diff", "other.npy"], ["diff", "other.npy", "--json"], ["report", "-"], ["dump"]]
    shown = [run(job[0], url, *job[1:], status=None) for job in jobs]
    assert "secret" in server.requests[0].path or "Authorization" in server.requests[0].headers
    file = tenslate.open(url)
    assert np.array_equal(pickle.loads(pickle.dumps(file["m"])).numpy(), VALUES[:4])
    assert b"secret" not in pickle.dumps(file["m"]) + repr(file).encode()
    with pytest.raises(TypeError):
        pickle.dumps(file)
    server.fault = lambda handler: handler.answer(403)
    shown += [run(job[0], url, *job[1:], status=2) for job in jobs]
    shown.append(run("convert", "m.npy", url, status=2))
    with pytest.raises(PermissionError) as failure:
        tenslate.open(url)
    assert "secret" not in str(failure.value)
    assert [done.args for done in shown if "secret" in done.out + done.err] == []


def test_a_file_causes_no_request_outside_its_folder(server):
    os.mkdir("model")
    save_file({"x": VALUES[:3]}, "outside")
    with Server(server.root) as other:
        host = other.url.removeprefix("http:")
        locations = ["../outside", "/outside", "a/../../outside", "..\\outside", "%2e%2e/outside"]
        locations += ["..;/outside", "?/../../outside", f"{other.url}/outside", f"{host}/outside"]
        index = {"weight_map": {f"x{i}": location for i, location in enumerate(locations)}}
        (server.root / "model/m.safetensors.index.json").write_text(json.dumps(index))
        for folder in (server.root, server.url):
            found = tenslate.verify(f"{folder}/model/m.safetensors.index.json").findings
            assert {finding.code for finding in found} == {"external_path", "external_missing"}
        assert other.requests == []
    assert all(
        asked.path.startswith("/model/") and ".." not in asked.path for asked in server.requests
    )


# ---- Python ----


def test_a_remote_tensor_pickles_as_a_reference(server):
    pickled = pickle.dumps(tenslate.open(f"{server.url}/m.npy")["m"][1_000_000:1_000_100])
    server.requests.clear()
    assert len(pickled) < 1000
    assert np.array_equal(pickle.loads(pickled).numpy(), VALUES[1_000_000:1_000_100])
    assert server.sent < 100_000
    os.utime("m.npy", (0, 0))
    with pytest.raises(tenslate.Error, match="changed since"):
        pickle.loads(pickled)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_makes_its_own_connections(server):
    tensor = tenslate.open(f"{server.url}/m.npy")["m"]
    parts = [slice(start, start + 10_000) for start in range(0, len(VALUES), 10_000)]

    def are_right(parts):
        return all(np.array_equal(tensor[part].numpy(), VALUES[part]) for part in parts)

    assert are_right(parts[:50])
    if (child := os.fork()) == 0:
        try:
            os._exit(not are_right(parts[50:]))
        finally:
            os._exit(2)
    assert are_right(parts[50:])
    assert os.waitpid(child, 0)[1] == 0
