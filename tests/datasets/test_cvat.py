from posekit.datasets.load import load_dataset


def test_a_video_task(tmp_path, make_labels):
    labels = make_labels(counts=[2], occlusion=True)
    first, second = labels.splits["train"]
    second.points, second.pixels = first.points[:1], first.pixels
    for frame, photo in enumerate([first, second, first, first]):
        photo.name = f"frame_{frame:06}.PNG"
        photo.save(tmp_path / "images")
    seen = [labels.cvat_points(points) for points in first.points]
    gone = labels.cvat_points(first.points[0] * [1, 1, 0])
    tracks = "".join(
        '<track label="cat">'
        + "".join(f'<skeleton frame="{n}">{points}</skeleton>' for n, points in enumerate(track))
        + "</track>"
        for track in ([seen[0], seen[0], gone], [seen[1], gone])
    )
    meta = labels.cvat_meta("<size>4</size><mode>interpolation</mode>")
    (tmp_path / "annotations.xml").write_text(f"<annotations>{meta}{tracks}</annotations>")
    dataset = labels.assert_read_from(tmp_path, boxes=False)
    assert dataset.splits["train"].photo_ids.tolist() == [0, 1]
    assert sum("frames that nobody labelled" in note for note in dataset.notes) == 2


def test_markup_in_a_name_stays_text(tmp_path, make_labels):
    labels = make_labels(names=["<b>&amp;", "=SUM(A1)"])
    assert labels.assert_read_from(labels.cvat(tmp_path)).skeleton.edges == ((0, 1),)


def test_without_meta_the_points_name_themselves(tmp_path, labels):
    file = labels.cvat(tmp_path) / "annotations.xml"
    file.write_text(file.read_text().replace(labels.cvat_meta(), ""))
    assert labels.assert_read_from(tmp_path).skeleton.edges == ()


def test_an_export_without_images_or_skeletons(tmp_path, labels, refusal):
    file = labels.cvat(tmp_path) / "annotations.xml"
    (tmp_path / "images").rename(tmp_path / ".gone")
    assert "export with the images" in refusal(tmp_path)
    assert len(load_dataset(tmp_path, needs_photos=False).splits["train"]) == 4
    file.write_text(file.read_text().replace("skeleton", "polygon"))
    assert "no skeletons" in refusal(tmp_path)
