"""`posekit predict` and `posekit.predict`, with a stand-in for the network that finds coloured marks.

A red square is a nose and a blue one a left wrist, so a wrong turn, mirror or frame shows in the results.
"""

import csv
import errno
import http.server
import json
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
import tracemalloc
import warnings
from fractions import Fraction
from importlib.util import find_spec
from itertools import islice
from pathlib import Path
from types import SimpleNamespace

import av
import cv2
import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

import posekit
from posekit import Estimator, PosekitError, Poses, Skeleton
from posekit.cli.main import app
from posekit.core.output_folder import OutputFolder
from posekit.core.skeletons import COCO
from posekit.prediction.result_files import write_openpose
from posekit.prediction.saving import Saver
from posekit.prediction.sources import find_sources

MARKS = Skeleton.create(["nose", "left_wrist", "right_wrist"], [(0, 1), (0, 2)])


class MarkFinder:
    def __init__(self):
        self.spec, self.runtime = SimpleNamespace(skeleton=MARKS), SimpleNamespace(batch_size=3)
        self.on_picture = lambda: None

    def __call__(self, images, threshold):
        return [self.find(image) for image in images]

    def find(self, image):
        self.on_picture()
        red, green, blue = image.astype(int).transpose(2, 0, 1)
        masks = [(red - green > 90) & (red - blue > 90), (blue - green > 90) & (blue - red > 90)]
        if not all(mask.any() for mask in masks):
            return Poses.empty(self.spec.skeleton)
        xy = np.array([[*(np.argwhere(mask).mean(axis=0)[::-1] for mask in masks), (1, 1)]])
        box = np.concatenate([xy[:, 0] - 30, xy[:, 0] + 30], axis=1)
        return Poses(self.spec.skeleton, xy, np.array([[0.9, 0.8, 0]]), np.array([0.6]), box)


@pytest.fixture
def finder():
    return MarkFinder()


@pytest.fixture
def estimator(finder):
    return Estimator(finder, None, 0.3)


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def run(estimator, monkeypatch):
    monkeypatch.setattr("posekit.inference.loading.load", lambda *_, **__: estimator)

    def invoke(*arguments, status=0):
        result = CliRunner().invoke(app, ["predict", "--format", "csv", *arguments], catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result.output

    return invoke


def scene(x=20, size=(160, 96)):
    """The nose is at (x + 3.5, 23.5) and the wrist at (x + 23.5, 63.5). None is an empty room."""
    pixels = np.full((size[1], size[0], 3), 128, np.uint8)
    if x is not None:
        pixels[20:28, x : x + 8], pixels[60:68, x + 20 : x + 28] = (255, 0, 0), (0, 0, 255)
    return pixels


def photo(name, x=20):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(scene(x)).save(name, quality=98)
    return name


def video(name, frames, times=None, codec="libx264", pixels="yuv420p", sound=None, turn=None, **options):
    with av.open(Path(name).absolute(), "w", container_options=options) as file:
        tick = Fraction(1, 10 if times is None else 1000)
        quiet = {"x265-params": "log-level=none"} if codec == "libx265" else {}
        stream = file.add_stream(codec, 10, time_base=tick, options=quiet)
        encoder = stream.codec_context
        encoder.height, encoder.width, encoder.pix_fmt = *frames[0].shape[:2], pixels
        if turn:
            stream.set_display_rotation(*turn)
        if sound:
            track = file.add_stream(sound, 48_000, layout="mono")
            tone = np.sin(np.arange(4800 * len(frames), dtype=np.float32) * (2 * np.pi * 440 / 48_000)) / 2
            tone[:24_000] = 0
            samples = av.AudioFrame.from_ndarray(tone[None], "flt", "mono")
            samples.sample_rate, samples.pts = 48_000, 0
            file.mux([*track.encode(samples), *track.encode(None)])
        for number, each in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(each))
            frame.pts, frame.time_base = number if times is None else round(times[number] * 1000), tick
            file.mux(stream.encode(frame))
        file.mux(stream.encode(None))
    return name


def walk(count, **options):
    return [scene(10 + 2 * number, **options) for number in range(count)]


def rows(name, keypoint="nose"):
    with Path("predictions", name).open(encoding="utf-8", newline="") as file:
        return [row for row in csv.DictReader(file) if keypoint in (None, row["keypoint"])]


def column(table, name):
    return np.array([float(row[name]) for row in table])


def decoded(name):
    with av.open(name) as file:
        return [(frame.time, frame.to_ndarray(format="rgb24")) for frame in file.decode(video=0)]


def read_json(name):
    return json.loads(Path("predictions", name).read_text(encoding="utf-8"))


def results():
    return sorted(str(path.relative_to("predictions")) for path in Path("predictions").rglob("[!.]*.*"))


def is_drawn_on(overlay, x):
    """The limb between the marks runs through their midpoint."""
    return np.abs(overlay[42:46, x + 12 : x + 16] - 128.0).max() > 30


# Photos


def test_a_photo_in_every_format(run):
    output = run(photo("team.png"), "--format", "coco", "--format", "openpose")
    assert "1 photo, 1 pose" in output and "frames a second" in output
    assert results() == ["poses.csv", "poses.json", "team_keypoints.json", "team_poses.jpg"]
    assert [",".join(row.values()) for row in rows("poses.csv", None)] == [
        "team.png,,,0,,0.6000,nose,23.50,23.50,0.9",
        "team.png,,,0,,0.6000,left_wrist,43.50,63.50,0.8",
        "team.png,,,0,,0.6000,right_wrist,,,0",
    ]
    (person,) = read_json("poses.json")
    assert person["image_id"] == "team.png" and person["keypoints"][:6] == [23.5, 23.5, 0.9, 43.5, 63.5, 0.8]
    (person,) = read_json("team_keypoints.json")["people"]
    assert person["person_id"] == [-1] and person["pose_keypoints_2d"][3:] == [43.5, 63.5, 0.8, 0, 0, 0]
    assert is_drawn_on(np.array(Image.open("predictions/team_poses.jpg")), 20)


def test_coco_names_give_coco_ids(run):
    run(photo("000000000139.jpg"), photo("000000000285.jpg"), "--format", "coco")
    assert [row["image_id"] for row in read_json("poses.json")] == [139, 285]


def test_people_get_openpose_s_own_order():
    xy = np.repeat(np.arange(17.0)[None, :, None], 2, axis=2)
    write_openpose(Path("a.json"), Poses(COCO, xy, np.ones((1, 17)), np.ones(1), np.zeros((1, 4))))
    joints = json.loads(Path("a.json").read_text())["people"][0]["pose_keypoints_2d"]
    assert joints[::3] == [0, 5.5, 6, 8, 10, 5, 7, 9, 12, 14, 16, 11, 13, 15, 2, 1, 4, 3]


def test_one_photo_in_any_form_gives_the_same_poses(estimator):
    image = Image.fromarray(scene())
    forms = [photo("a.png"), image, scene(), image.convert("RGBA"), image.quantize(), image.convert("CMYK")]
    assert {tuple(poses.xy[0, 0]) for poses in estimator(forms)} == {(23.5, 23.5)}


def test_nobody_and_a_single_pixel(run, estimator):
    Image.new("RGB", (1, 1)).save("dot.png")
    found = list(posekit.predict([photo("room.png", None), "dot.png"], estimator))
    assert [(len(each.poses), each.poses.skeleton) for each in found] == [(0, MARKS)] * 2
    run(".", "--format", "coco", "--format", "openpose")
    assert read_json("poses.json") == rows("poses.csv") == read_json("dot_keypoints.json")["people"] == []


def test_bad_files_among_good_ones(run, estimator):
    photo("in/a.jpg"), photo("in/z.jpg"), video("in/y.mp4", walk(3))
    for name in ("bad.jpg", "bad.mp4", "._a.jpg", "notes.txt"):
        Path("in", name).write_text("not a picture")
    output = run("in", "missing.jpg", status=1)
    assert all(name in output for name in ("bad.jpg", "bad.mp4", "missing.jpg", "read 3 of"))
    assert results() == ["a_poses.jpg", "poses.csv", "y_poses.csv", "y_poses.mp4", "z_poses.jpg"]
    with pytest.raises(PosekitError, match=r"bad\.jpg"):
        list(posekit.predict("in", estimator))


def test_nothing_to_do_is_an_error(run):
    Path("empty").mkdir()
    assert "holds no photos" in run("empty", status=1)
    assert not Path("predictions").exists()


def test_like_names_keep_their_own_results(run, monkeypatch):
    places = {"one/a.jpg": 10, "one/a.png": 20, "one/a_png.png": 30, "two/a.jpg": 40, "two/sub/a.jpg": 50}
    for name, x in places.items():
        photo(name, x)
    monkeypatch.chdir("one")
    run("a.jpg", "./a.jpg", "a.png", "a_png.png", "../two", "--out", "../predictions")
    monkeypatch.chdir("..")
    assert {row["source"]: round(float(row["x"]) - 3.5) for row in rows("poses.csv")} == places
    assert len(results()) == 6 and len(list(Path().rglob("*.*g"))) == 10


def test_a_repeat_replaces_its_own_results_and_never_reads_them(run):
    photo("a.jpg"), video("b.mp4", walk(3))
    for out in ("predictions", "predictions", ".", "."):
        os.utime("b.mp4")
        assert "1 photo, 3 frames" in run(".", "--out", out, "--format", "openpose")
    assert len(results()) == 8 and not list(Path().rglob("*_2*"))
    assert "left out" in run("a.jpg", "a_poses.jpg", "--out", ".")


def test_other_files_are_never_replaced(run):
    photo("a.jpg"), photo("b.jpg"), photo("predictions/a_poses.jpg", 70)
    Path("predictions/b_poses.jpg").symlink_to("../outside.jpg")
    run("a.jpg")
    with Path("predictions/a_poses_2.jpg").open("ab") as edited:
        edited.write(b"retouched")
    before = {
        name: Path("predictions", name).read_bytes() for name in ("a_poses.jpg", "a_poses_2.jpg", "poses.csv")
    }
    assert "poses_2.csv" in run("a.jpg", "b.jpg")
    assert all(Path("predictions", name).read_bytes() == content for name, content in before.items())
    assert not Path("outside.jpg").exists()


def test_a_link_can_t_lead_results_out_of_the_folder(run):
    photo("in/sub/a.jpg"), Path("predictions").mkdir(), Path("predictions/sub").symlink_to("../in/sub")
    with pytest.raises(PosekitError, match="leads out"):
        run("in")
    assert len(list(Path("in/sub").iterdir())) == 1


def test_names_stay_text(run, finder):
    finder.spec.skeleton = Skeleton.create(["=1+1", '@a,"b"\nc', "-x;=y"])
    names = ["=cmd|'x'!A1.png", "[red]é, 12:30.png", "x" * 250 + ".png", os.fsdecode(b"caf\xe9.png")]
    run(*map(photo, names), "--format", "coco")
    table = rows("poses.csv", None)
    assert [row["keypoint"] for row in table[:3]] == ["'=1+1", '\'@a,"b"\nc', "'-x;=y"]
    assert [row["source"] for row in table[::3]] == ["'" + names[0], *names[1:3], "caf\ufffd.png"]
    assert read_json("poses.json")[0]["file_name"] == names[0]


# Video


@pytest.mark.parametrize(
    ("degrees", "mirror"), [(90, False), (180, False), (270, False), (0, True), (90, True)]
)
def test_a_turned_video_gives_upright_poses_and_overlay(run, degrees, mirror):
    stored = [np.rot90(frame[:, ::-1] if mirror else frame, -degrees // 90) for frame in walk(3)]
    run(video("phone.mov", stored, turn=(degrees, mirror)))
    table = rows("phone_poses.csv")
    assert np.allclose([column(table, "x"), column(table, "y")], [[13.5, 15.5, 17.5], [23.5] * 3], atol=0.6)
    overlay = decoded("predictions/phone_poses.mp4")[0][1]
    assert overlay.shape == (96, 160, 3) and is_drawn_on(overlay, 10)


@pytest.mark.parametrize(
    ("name", "codec", "pixels", "size"),
    [
        ("a.MOV", "libx265", "yuv420p10le", (160, 96)),
        ("odd.mkv", "libx264", "yuv444p", (161, 97)),
        ("12:30 é.webm", "libvpx-vp9", "yuv420p", (161, 97)),
        ("a.avi", "libx264", "yuv420p", (160, 96)),
        ("b.avi", "mjpeg", "yuvj420p", (160, 96)),
        ("a.ts", "libx264", "yuv420p", (160, 96)),
        ("a.h264", "libx264", "yuv420p", (160, 96)),
        ("a.gif", "gif", "rgb8", (160, 96)),
    ],
)
def test_every_kind_of_video_gives_an_overlay_for_browsers(run, name, codec, pixels, size):
    run(video(name, walk(12, size=size), codec=codec, pixels=pixels))
    table, overlay = rows(f"{Path(name).stem}_poses.csv"), Path(f"predictions/{Path(name).stem}_poses.mp4")
    assert np.allclose(column(table, "x"), 13.5 + 2 * np.arange(12), atol=1)
    assert np.allclose(column(table, "time"), np.arange(12) / 10) and set(column(table, "track_id")) == {1}
    with av.open(overlay.absolute()) as file:
        stream = file.streams.video[0]
        assert (stream.codec_context.name, stream.codec_context.pix_fmt) == ("h264", "yuv420p")
        assert (stream.frames, file.duration) == (12, 1_200_000)
    assert overlay.read_bytes().index(b"moov") < overlay.read_bytes().index(b"mdat")


def test_a_video_whose_tags_are_not_utf8(run):
    file = Path(video("a.avi", walk(3), codec="mjpeg", pixels="yuvj420p"))
    assert b"Lavf" in file.read_bytes()
    file.write_bytes(file.read_bytes().replace(b"Lavf", "Café".encode("latin-1")))
    run(file.name)
    assert set(column(rows("a_poses.csv"), "frame")) == {0, 1, 2}


def test_the_overlay_keeps_the_colours(run):
    run(video("a.mp4", [np.full((96, 160, 3), (40, 200, 90), np.uint8)] * 2))
    assert np.allclose(decoded("predictions/a_poses.mp4")[0][1], (40, 200, 90), atol=5)


def sound_of(name):
    """When the tone starts and when it ends."""
    with av.open(name) as file:
        assert file.streams.audio[0].codec_context.codec.canonical_name in ("aac", "mp3")
        loud = [frame.time for frame in file.decode(audio=0) if np.abs(frame.to_ndarray()).max() > 0.2]
    return loud[0], loud[-1]


@pytest.mark.parametrize(
    ("name", "sound"),
    [("a.mp4", "aac"), ("a.mkv", "libopus"), ("a.mov", "pcm_s16le"), ("a.ts", "aac"), ("a.ts", "ac3")],
)
def test_a_variable_frame_rate_stays_in_step_with_its_sound(run, name, sound):
    times = np.cumsum([0, *np.random.default_rng(0).choice([0.017, 0.033, 0.25], 19)])
    frames = np.array([scene()] * 20)
    frames[:, -16:, -16:] = 12 * np.arange(20).reshape(-1, 1, 1, 1)  # a corner's grey numbers each frame
    run(video(name, frames, times, sound=sound))
    table, overlay = rows("a_poses.csv"), decoded("predictions/a_poses.mp4")
    assert column(table, "frame").tolist() == list(range(20))
    assert np.allclose(column(table, "time"), times, atol=1e-3)
    assert np.allclose([moment for moment, _ in overlay], times, atol=1e-3)
    assert [round(pixels[-6:, -6:].mean() / 12) for _, pixels in overlay] == list(range(20))
    assert is_drawn_on(overlay[-1][1], 20)
    assert sound_of("predictions/a_poses.mp4") == pytest.approx((0.5, 2.0), abs=0.04)


def test_a_wrong_frame_count(estimator):
    content = bytearray(Path(video("a.avi", walk(12), codec="mjpeg", pixels="yuvj420p")).read_bytes())
    for count in (content.index(b"avih") + 24, content.index(b"strh") + 40):
        content[count] = 5
    Path("a.avi").write_bytes(content)
    with av.open("a.avi") as file:
        assert file.streams.video[0].frames == 5
    assert [each.frame for each in posekit.predict("a.avi", estimator)] == list(range(12))


def test_joined_recordings_keep_counting(estimator):
    Path("joined.ts").write_bytes(Path(video("a.ts", walk(10))).read_bytes() * 2)
    with warnings.catch_warnings(action="ignore"):
        times = [each.time for each in posekit.predict("joined.ts", estimator)]
    assert np.allclose(times, np.arange(20) / 10)


@pytest.mark.parametrize("threads", [False, True])
@pytest.mark.parametrize(("name", "options"), [("a.mp4", {"movflags": "faststart"}), ("a.mkv", {})])
def test_a_truncated_video_gives_every_frame_that_is_left(run, monkeypatch, name, options, threads):
    monkeypatch.setattr("posekit.media.video._THREADED_FROM", 0 if threads else np.inf)
    noise = np.random.default_rng(0).integers(0, 60, (40, 96, 160, 1), np.uint8)
    video(name, list(np.array(walk(40)) // 4 * 3 + noise), sound="aac", **options)
    with av.open(name) as file:
        packets = [
            (packet.pos, packet.size, float(packet.pts * packet.time_base))
            for packet in islice(file.demux(video=0), 26)
        ]
    os.truncate(name, packets[-1][0] + packets[-1][1] // 2)
    output = run(name)
    times = column(rows("a_poses.csv"), "time")
    assert np.allclose(times, sorted(moment for *_, moment in packets[:-1]))
    assert np.allclose(column(rows("a_poses.csv"), "x"), 13.5 + 20 * times, atol=1)
    assert len(decoded("predictions/a_poses.mp4")) == 25 and sound_of("predictions/a_poses.mp4")[1] > 2
    assert name == "a.mkv" or "a.mp4 is damaged" in output


def test_too_large_a_video_is_refused(run, monkeypatch):
    monkeypatch.setattr("posekit.media.photos.MAX_PIXELS", 10_000)
    assert "a.mp4 is 160x96" in run(video("a.mp4", walk(2)), status=1)


def test_people_leave_and_enter(run):
    frames = [scene(None)] * 3 + [scene(20)] * 4 + [scene(None)] * 5 + [scene(24)] * 4 + [scene(None)] * 20
    frames += [scene(100), *[scene(None)] * 5, *[scene(20)] * 3]
    run(video("a.mp4", frames), "--format", "openpose", "--format", "coco", "--no-overlay")
    assert [row["track_id"] for row in rows("a_poses.csv")] == ["1"] * 8 + [""] + ["2"] * 3
    assert [(row["image_id"], row["time"], row["track_id"]) for row in read_json("a_poses.json")][-1] == (
        44,
        4.4,
        2,
    )
    assert len(results()) == 45 + 2
    assert read_json("a_openpose/a_000000000003_keypoints.json")["people"][0]["person_id"] == [1]


def test_smoothing_touches_the_data_only_when_asked(run):
    video("a.mp4", [scene(20 + 2 * (number % 2)) for number in range(30)], np.arange(30) / 30)
    spreads, overlays = [], []
    for options in ([], ["--smooth"]):
        run("a.mp4", *options)
        spreads.append(column(rows("a_poses.csv"), "x")[10:].std())
        overlays.append(Path("predictions/a_poses.mp4").read_bytes())
    assert spreads[0] == pytest.approx(1, abs=0.2) and spreads[1] < 0.5 and overlays[0] == overlays[1]


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("presses", [1, 2])
def test_ctrl_c_leaves_valid_files(run, finder, stop, presses):
    pictures = iter(range(99))
    finder.on_picture = lambda: next(pictures) == 33 and [signal.raise_signal(stop) for _ in range(presses)]
    run(video("a.mp4", walk(60), sound="aac"), "--format", "coco", status=130)
    done = len(rows("a_poses.csv"))
    assert 10 < done < 20 and done == len(read_json("a_poses.json")) == len(
        decoded("predictions/a_poses.mp4")
    )
    assert sound_of("predictions/a_poses.mp4")[1] == pytest.approx(done / 10, abs=0.05)
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("posekit")]


def test_a_long_video_is_not_kept_in_memory(run):
    peaks = []
    for count in (30, 30, 300):
        name = video(f"{count}.mp4", [scene()] * count)
        tracemalloc.start()
        run(name, "--format", "coco")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < peaks[1] + 10 * scene().nbytes


# Cameras


class Camera:
    """Stands in for OpenCV's. It takes five frames while the network sees one."""

    def __init__(self, length):
        self.length, self.taken, self.released = length, 0, False
        self.allowed = threading.Semaphore(1)
        self.waiting = threading.Event()

    def isOpened(self):
        return self.length > 0

    def read(self):
        if not self.allowed.acquire(blocking=False):
            self.waiting.set()
            self.allowed.acquire(timeout=0.5)
        self.taken += 1
        return self.taken <= self.length, scene(self.taken)[..., ::-1]

    def take_five(self):
        self.waiting.wait(0.5)
        self.waiting.clear()
        self.allowed.release(5)
        self.waiting.wait(0.5)

    def release(self):
        self.released = True


def test_a_camera_drops_old_frames_and_ends_with_ctrl_c(run, finder, monkeypatch):
    camera = Camera(99)
    monkeypatch.setattr(cv2, "VideoCapture", lambda number: camera)
    finder.on_picture = lambda: (
        signal.raise_signal(signal.SIGINT) if camera.taken > 20 else camera.take_five()
    )
    assert "16 dropped frames" in run("0")
    table = rows(next(Path("predictions").glob("camera0_*.csv")).name)
    assert (
        column(table, "frame").tolist() == [0, 5, 10, 15, 20] and (np.diff(column(table, "time")) > 0).all()
    )
    assert np.allclose(column(table, "x"), column(table, "frame") + 4.5)
    assert len(decoded(str(next(Path("predictions").glob("*.mp4"))))) == 5 and camera.released


def test_a_camera_opens_in_the_main_thread_as_macos_needs(run, monkeypatch):
    threads = []
    monkeypatch.setattr(
        cv2, "VideoCapture", lambda _: threads.append(threading.current_thread()) or Camera(9)
    )
    assert "1 frame" in run("0", "--frames", ":1") and threads == [threading.main_thread()]


def test_a_missing_or_unplugged_camera(run, monkeypatch):
    monkeypatch.setattr(cv2, "VideoCapture", Camera)
    assert "Can't open camera 0" in run("0", status=1)
    for _ in range(2):
        assert "Camera 1 stopped" in run("1", status=1)
    assert len(results()) == 4  # a recording never replaces another


def test_a_network_camera_s_password_is_never_shown(run, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    video("feed.ts", walk(10))
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), http.server.SimpleHTTPRequestHandler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        address = f"http://admin:s3cret@127.0.0.1:{server.server_port}"
        output = run(f"{address}/feed.ts", f"{address}/gone.ts", status=1)
        server.shutdown()
    table = rows(results()[0])
    assert table[-1]["frame"] == "9" and "404" in output
    assert "s3cret" not in output + str(results()) + str(table)


def test_an_mjpeg_stream_is_timed_on_arrival_and_its_end_is_a_failure(run, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    sent = []

    class Camera(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
            self.end_headers()
            for picture in walk(10):
                jpeg = cv2.imencode(".jpg", picture[..., ::-1])[1].tobytes()
                head = f"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: {len(jpeg)}\r\n\r\n"
                self.wfile.write(head.encode() + jpeg + b"\r\n")
                sent.append(time.perf_counter())
                time.sleep(0.15)

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Camera) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        output = run(f"http://127.0.0.1:{server.server_port}/video", status=1)
        server.shutdown()
    assert "broke off after 10 frames" in output
    last = rows(next(name for name in results() if name.endswith(".csv")))[-1]
    assert float(last["time"]) > (sent[-1] - sent[0]) / 2  # at 25 frames a second it would be 0.36


def test_a_stopped_repeat_keeps_the_finished_results(run, finder):
    clip = video("a.mp4", walk(30))
    run(clip)
    whole = rows("a_poses.csv")
    pictures = iter(range(99))
    finder.on_picture = lambda: next(pictures) == 12 and signal.raise_signal(signal.SIGINT)
    assert "a_poses_2.csv" in run(clip, "--smooth", status=130)
    assert rows("a_poses.csv") == whole and 0 < len(rows("a_poses_2.csv")) < len(whole)


def test_a_full_disk_names_the_file_and_breaks_none(run, finder, estimator):
    clip = video("a.mp4", walk(30))
    run(clip, "--format", "coco", "--smooth")
    before = {name: Path("predictions", name).read_bytes() for name in results()}
    drafts = []

    def fill_the_disk():
        drafts.extend(Path("predictions").glob(".*.partial*"))
        if drafts:
            raise OSError(errno.ENOSPC, "No space left on device")

    finder.on_picture = fill_the_disk
    with pytest.raises(
        PosekitError, match=r"a_poses\.\w+: No space left on device. The earlier one is intact"
    ):
        list(Saver(OutputFolder(Path("predictions")), ["coco", "csv"]).run(find_sources([clip]), estimator))
    assert {name: Path("predictions", name).read_bytes() for name in results()} == before
    assert drafts and not any(draft.exists() for draft in drafts)


def test_a_folders_files_are_read_or_named(run):
    Path("card").mkdir()
    Path("elsewhere").mkdir()
    Path("card/link").symlink_to(Path("elsewhere").absolute())
    for name in ("card/stereo.mpo", "elsewhere/plain.jpg"):
        Image.fromarray(scene()).save(name, "JPEG")
    Path("card/raw.CR3").write_bytes(b"raw")
    Path("card/notes.txt").write_text("notes")
    output = run("card")
    assert "2 photos" in output and "raw.CR3" in output and "notes.txt" not in output


# Choosing frames and subjects, resuming, and the hand-over to other tools


@pytest.mark.parametrize(
    ("frames", "expected"), [("5:8", [5, 6, 7]), ("::9", [0, 9, 18]), ("17:", [17, 18, 19]), (":2", [0, 1])]
)
def test_an_excerpt_keeps_its_frame_numbers_and_never_replaces_the_whole(run, frames, expected):
    run(video("a.mp4", walk(20), sound="aac"))
    assert "dropped" not in run("a.mp4", "--frames", frames)
    table = rows("a_poses_2.csv")
    assert column(table, "frame").tolist() == expected and len(rows("a_poses.csv")) == 20
    assert np.allclose(column(table, "time"), np.array(expected) / 10)
    assert np.allclose(column(table, "x"), 13.5 + 2 * np.array(expected), atol=0.6)
    assert [time for time, _ in decoded("predictions/a_poses_2.mp4")] == pytest.approx(
        (np.array(expected) - expected[0]) / 10
    )


@pytest.mark.parametrize("frames", ["5", "a:b", "-5:", "::0", "9:3", slice(0.5, 2), 7])
def test_frames_that_make_no_sense(estimator, frames):
    with pytest.raises(PosekitError, match="STOP"):
        next(posekit.predict("a.mp4", estimator, frames=frames))


def test_frames_beyond_the_end_or_of_photos(run, estimator):
    assert "has 3 frames, so none from frame 10 on" in run(
        video("a.mp4", walk(3)), "--frames", "10:", status=1
    )
    with pytest.raises(PosekitError, match="all photos"):
        next(posekit.predict(photo("a.jpg"), estimator, frames=slice(2)))


def test_one_subject_keeps_one_id_however_long_it_is_away(run):
    frames = [scene(20)] * 5 + [scene(None)] * 80 + [scene(120)] * 5
    run(video("a.mp4", frames), "--max-subjects", "1", "--no-overlay")
    assert [row["track_id"] for row in rows("a_poses.csv")] == ["1"] * 10


def test_a_folder_of_videos_resumes(run, finder):
    Path("clips").mkdir()
    for name in "abc":
        video(f"clips/{name}.mp4", walk(30))
    pictures = iter(range(999))
    finder.on_picture = lambda: next(pictures) == 55 and signal.raise_signal(signal.SIGINT)
    run("clips", status=130)
    assert "1 video was done already" in (report := run("clips")) and "60 frames" in report
    assert results() == [f"{name}_poses.{kind}" for name in "abc" for kind in ("csv", "mp4")]
    assert all(len(rows(f"{name}_poses.csv")) == 30 for name in "abc")

    Path("predictions/a_poses.csv").unlink()
    video("clips/b.mp4", walk(10))
    assert "40 frames" in run("clips")
    assert "70 frames" in run("clips", "--smooth")


@pytest.mark.parametrize("subjects", [[], ["--max-subjects", "1"]])
def test_movement_and_sleap_read_the_lab_formats(run, subjects):
    import sleap_io
    from movement.io import load_poses

    frames = [scene(None), *walk(6), *[scene(None)] * 3]
    run(video("a.mp4", frames), "--format", "dlc", "--format", "slp", *subjects)
    expected = np.full((10, 2), np.nan)
    expected[1:7] = np.column_stack([column(rows("a_poses.csv"), axis) for axis in "xy"])
    for read in (
        load_poses.from_dlc_file("predictions/a_dlc.csv", fps=10),
        load_poses.from_sleap_file("predictions/a_poses.slp", fps=10),
    ):
        position = read.position.squeeze("individual").transpose("time", "keypoint", "space")
        assert position.keypoint.values.tolist() == list(MARKS.names)
        np.testing.assert_allclose(position[:, 0], expected, atol=0.01)
        assert np.isnan(position[:, 2]).all() and np.allclose(
            read.confidence[3].values.ravel()[:2], [0.9, 0.8]
        )
    labels = sleap_io.load_slp("predictions/a_poses.slp")
    assert labels.skeleton.edge_inds == [(0, 1), (0, 2)] and len(labels.skeleton.symmetries) == 1
    assert labels.video[2].shape == (96, 160, 3) and [track.name for track in labels.tracks] == [
        "individual1"
    ]


def test_photos_in_the_lab_formats(run):
    import sleap_io

    run(photo("=a.jpg"), photo("b.jpg", x=None), "--format", "dlc", "--format", "slp")
    table = list(csv.reader(Path("predictions/dlc.csv").read_text().splitlines()))
    assert [row[0] for row in table] == ["scorer", "individuals", "bodyparts", "coords", "'=a.jpg", "b.jpg"]
    assert {len(row) for row in table} == {10} and float(table[4][1]) == pytest.approx(23.5, abs=0.3)
    first = sleap_io.load_slp("predictions/poses.slp")[0]
    assert first.image.shape == (96, 160, 3) and first[0].numpy()[0] == pytest.approx((23.5, 23.5), abs=0.3)


@pytest.mark.skipif(not shutil.which("xvfb-run") or not find_spec("_tkinter"), reason="needs Tk and xvfb")
def test_the_window_shows_the_poses_and_q_stops(reference_data, estimator):
    script = """
import sys
from posekit.cli.main import main
from posekit.cli.preview import Preview

show = Preview.show
def show_and_press_q(self, prediction):
    show(self, prediction)
    if prediction.frame == 110:
        self._draw(prediction)
        self._picture.write("shown.png")
        self._window.focus_force()
        self._window.event_generate("<KeyPress-q>")
Preview.show = show_and_press_q
main()
"""
    clip = reference_data / "video" / "one-by-one-person-detection.mp4"
    words = ["xvfb-run", "-a", "-s", "-screen 0 1280x720x24", sys.executable, "-c", script, "predict", clip]
    done = subprocess.run([*words, "--show", "--frames", "100:"], capture_output=True, text=True)
    assert done.returncode == 130 and "Stopped after 11 frames" in done.stdout, done.stderr
    shown = np.asarray(Image.open("shown.png").convert("RGB"), int)
    changed = np.abs(shown - next(posekit.predict(clip, estimator, frames="110:111")).image).max(axis=-1) > 30
    assert 200 < changed.sum() < changed.size / 20


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can be without a display")
def test_the_window_without_a_display(run, monkeypatch):
    monkeypatch.delenv("DISPLAY", raising=False)
    with pytest.raises(PosekitError, match="--show"):
        run(photo("a.jpg"), "--show")
