import json
import shutil

from typer.testing import CliRunner

from posekit.cli.main import app


def test_cocos_list_of_test_photos_gives_a_submission(reference_data, tmp_path):
    photos = sorted((reference_data / "samples/coco_detections").rglob("*.jpg"))[:2]
    for folder in ("annotations", "test2017"):
        (tmp_path / folder).mkdir()
    for photo in photos:
        shutil.copy(photo, tmp_path / "test2017")
    images = [{"id": int(photo.stem), "file_name": photo.name} for photo in photos]
    listing = tmp_path / "annotations/image_info_test-dev2017.json"
    listing.write_text(json.dumps({"images": images, "categories": [{"id": 1, "name": "person"}]}))

    words = ["evaluate", "ppn_fast", "--data", str(listing), "--out", str(tmp_path / "out")]
    assert CliRunner().invoke(app, words, catch_exceptions=False).exit_code == 0

    rows = json.loads((tmp_path / "out/predictions.json").read_text())
    assert {row["image_id"] for row in rows} == {image["id"] for image in images}
    assert all(row["category_id"] == 1 and len(row["keypoints"]) == 51 and "score" in row for row in rows)
