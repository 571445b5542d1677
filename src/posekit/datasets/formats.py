"""Which label files a folder holds, and which reader they need."""

from pathlib import Path

from posekit.datasets.coco import is_coco, read_coco
from posekit.datasets.dataset import Dataset
from posekit.datasets.faults import refusal
from posekit.datasets.folder import stem_and_suffix, walk
from posekit.datasets.label_files import read_json
from posekit.datasets.lsp import read_lsp
from posekit.datasets.reading import Reading


def read_any_format(reading: Reading, named: Path | None) -> Dataset:
    files = (
        [named]
        if named
        else [
            Path(f, n)
            for f, names in walk(reading.root, 2)
            for n in names
            if stem_and_suffix(n)[1] in (".json", ".mat")
        ]
    )
    for file in files:
        if file.name == "joints.mat":
            return read_lsp(reading, file)
    documents = {file: read_json(file) for file in files if file.suffix == ".json"}
    if documents := {file: document for file, document in documents.items() if is_coco(document)}:
        return read_coco(reading, documents)
    raise refusal(reading.root, "It holds no labels that posekit knows.", "Name a COCO or LSP folder.")
