"""`posekit export --poses`, and the examples that run its file without posekit."""

import functools
import http.server
import json
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from PIL import Image
from typer.testing import CliRunner

import posekit
from posekit.cli.main import app
from posekit.core.skeletons import COCO
from posekit.export import poses as export_module
from posekit.export.parity import pose_errors
from posekit.inference.model_files import BUNDLED
from posekit.media.photos import read_photo

EXAMPLES = Path(__file__).parents[2] / "examples"


def run(file, image, skeleton=COCO):
    session = onnxruntime.InferenceSession(file)
    return posekit.Poses(skeleton, *session.run(["xy", "confidence", "score", "boxes"], {"image": image}))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Holds the bundled pair as one file."""
    folder = tmp_path_factory.mktemp("poses")
    result = CliRunner().invoke(
        app, ["export", "default", "--poses", "--out", str(folder)], catch_exceptions=False
    )
    assert result.exit_code == 0 and "model.poses.json" in result.output
    return folder


@pytest.fixture(scope="module")
def team(reference_data):
    photos = [read_photo(reference_data / "lsp" / "images" / f"im000{number}.jpg") for number in (2, 4, 6)]
    return np.hstack(
        [
            np.asarray(Image.fromarray(photo).resize((photo.shape[1] * 300 // len(photo), 300)))
            for photo in photos
        ]
    )


def test_the_file_is_standard_and_describes_its_joints(folder):
    model = onnx.load(folder / "model.poses.onnx")
    onnx.checker.check_model(model)
    assert [each.domain for each in model.opset_import] == [""] and not model.functions
    joints = json.loads((folder / "model.poses.json").read_bytes())
    assert joints["names"] == list(COCO.names) and joints["edges"] == list(map(list, COCO.edges))
    with pytest.raises(posekit.PosekitError, match="exported with --poses"):
        posekit.load(folder / "model.poses.onnx")


@pytest.mark.parametrize("shape", [(1, 1), (7, 900), (100, 100), (2000, 9), (254, 190)])
def test_a_picture_of_nobody_in_any_shape(folder, shape):
    assert not len(run(folder / "model.poses.onnx", np.full((*shape, 3), 200, np.uint8)))


@pytest.mark.parametrize(
    ("model", "refine"), [("ppn_fast", None), ("ppn_fast", "mpn_fast"), ("mpn_fast", None)]
)
def test_in_float_it_gives_posekit_s_poses(team, tmp_path, model, refine):
    done = posekit.export_poses(model, tmp_path / "a.onnx", refine=refine, half=True, threshold=0.35)
    # Without a finder, the picture has the crop's own height once it has got its rim.
    height = posekit.load("mpn_fast").refiner.spec.size[1] - 2
    image = (
        team if model == "ppn_fast" else np.ascontiguousarray(team[20 : 20 + height, : team.shape[1] // 3])
    )
    expected, found = (
        posekit.load(BUNDLED[model], refine and BUNDLED[refine], 0.35)(image),
        run(done.path, image),
    )
    assert len(found) == len(expected) >= (3 if model == "ppn_fast" else 1)
    assert np.median(pose_errors(expected, found)) < 0.3
    assert np.abs(np.sort(found.score) - np.sort(expected.score)).max() < 0.03


def test_checkpoints_with_a_flip_test_and_a_fixed_size(lively_network, run_of, tmp_path):
    finder, refiner = lively_network("ppn_fast", "test_vit"), lively_network("mpn")
    refiner.spec.decoding["flip_test"] = True
    done = posekit.export_poses(run_of(finder), tmp_path, refine=run_of(refiner), threshold=0.05)
    assert done.path.name == "model.poses.onnx" and done.people > 10 and done.unpaired <= 2


def test_the_paper_s_parse_stays_outside(lively_network, run_of, tmp_path):
    with pytest.raises(posekit.PosekitError, match=r"Hungarian.*without --poses"):
        posekit.export_poses(run_of(lively_network("ppn")), tmp_path)
    assert not list(tmp_path.iterdir())


def test_a_graph_that_differs_is_not_written(lively_network, run_of, tmp_path, monkeypatch):
    build = export_module.build_pose_graph
    monkeypatch.setattr(
        export_module,
        "build_pose_graph",
        lambda estimator, networks: build(posekit.Estimator(estimator.finder, None, 0.99), networks),
    )
    with pytest.raises(posekit.PosekitError, match="does not match"):
        posekit.export_poses(run_of(lively_network()), tmp_path)
    assert not list(tmp_path.iterdir())


def test_the_python_example(folder, team):
    Image.fromarray(team).save(folder / "team.png")
    words = [sys.executable, EXAMPLES / "onnx_runtime.py", "team.png"]
    lines = subprocess.run(words, cwd=folder, check=True, capture_output=True, text=True).stdout.splitlines()
    assert len(lines) == len(run(folder / "model.poses.onnx", team)) >= 3 and "'left_wrist': [" in lines[0]


@pytest.mark.skipif(not (shutil.which("chromium") and shutil.which("npm")), reason="needs chromium and npm")
def test_the_web_example_on_a_photo_and_a_camera(folder, team):
    from playwright.sync_api import sync_playwright

    for name in ("index.html", "package.json"):
        shutil.copy(EXAMPLES / "web" / name, folder)
    subprocess.run(["npm", "install", "--silent", "--no-audit", "--ignore-scripts"], cwd=folder, check=True)
    Image.fromarray(team).save(folder / "team.png")
    Image.fromarray(team[:, : team.shape[1] // 2 * 2]).save(folder / "camera.mjpeg", "JPEG", quality=95)
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    camera = [
        "--use-fake-device-for-media-stream",
        f"--use-file-for-fake-video-capture={folder}/camera.mjpeg",
    ]
    with (
        http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server,
        sync_playwright() as playwright,
    ):
        threading.Thread(target=server.serve_forever, daemon=True).start()
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=camera)
        page = browser.new_page(permissions=["camera"])
        page.set_default_timeout(120_000)
        page.add_init_script(
            "window.results = []; addEventListener('poses', (event) => results.push(event.detail))"
        )
        page.goto(f"http://127.0.0.1:{server.server_port}/")
        page.get_by_text("Ready.").wait_for()
        page.set_input_files("#photo", folder / "team.png")
        page.get_by_text("Found").wait_for()
        page.screenshot(path=folder / "page.png")
        page.click("#camera")
        page.wait_for_function("results.length >= 3")
        from_photo, _, from_camera = page.evaluate("results.slice(0, 3).map((poses) => [...poses.xy.data])")
        browser.close()
        server.shutdown()
    expected = run(folder / "model.poses.onnx", team).xy[:3]
    for found, most in ((from_photo, 2), (from_camera, 4)):
        gaps = np.linalg.norm(np.reshape(found, (-1, 1, 17, 2)) - expected, axis=-1)
        assert np.median(gaps, axis=-1).min(axis=0).max() < most
