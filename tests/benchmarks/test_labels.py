from posekit.benchmarks.labels import measure_label_loading


def test_both_tools_load_the_generated_labels():
    costs = measure_label_loading(people=300)
    assert list(costs) == ["posekit", "pycocotools"]
    assert all(cost.peak_megabytes > 0 for cost in costs.values())
