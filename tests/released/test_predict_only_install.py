import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_the_lowest_versions_of_the_predict_only_list_suffice(reference_data, tmp_path):
    def run(*words):
        done = subprocess.run(list(map(str, words)), cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    uv, scripts = (sys.executable, "-m", "uv"), tmp_path / "env" / ("Scripts" if os.name == "nt" else "bin")
    run(*uv, "venv", "--python", sys.executable, "env")
    install = (*uv, "pip", "install", "--python", "env")
    run(
        *install,
        "--resolution",
        "lowest-direct",
        "--only-binary",
        ":all:",
        "-r",
        ROOT / "requirements" / "predict.txt",
    )
    run(*install, "--no-deps", ROOT)

    photo = reference_data / "lsp" / "images" / "im0004.jpg"
    video = reference_data / "video" / "one-by-one-person-detection.mp4"
    assert "predict" in run(scripts / "posekit", "--help")
    assert "1 photo, 10 frames, 11 poses" in run(
        scripts / "posekit", "predict", photo, video, "--frames", "100:110"
    )
    for stored in sorted((ROOT / "tests" / "released" / "format-1").rglob("*.onnx")):
        assert "1 photo" in run(scripts / "posekit", "predict", photo, "--model", stored)
