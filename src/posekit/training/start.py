"""A run's starting weights: random, ImageNet's, or another pose model's on any skeleton."""

import hashlib
from dataclasses import dataclass
from itertools import compress
from pathlib import Path

import torch

from posekit.core.errors import PosekitError
from posekit.core.joint_names import positions_by_name
from posekit.core.spec import ModelSpec
from posekit.inference.model_files import Role, read_spec, resolve_model
from posekit.inference.networks import load_network
from posekit.methods.build import build_network
from posekit.methods.network import PoseNetwork
from posekit.methods.plugins import names_class


@dataclass(frozen=True)
class Start:
    kind: str
    """"random", "imagenet", "backbone" (a local file of timm weights) or "model"."""
    file: Path | None = None

    @property
    def fingerprint(self) -> str:
        return self.kind if self.file is None else file_fingerprint(self.file)


def file_fingerprint(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()[:16]


def choose_start(init: str, spec: ModelSpec) -> Start:
    role: Role = "refiner" if spec.method == "mpn" else "finder"
    if (spec.backbone is None or names_class(spec.backbone)) and init in ("auto", "imagenet"):
        return Start("random")
    if init in ("random", "imagenet"):
        return Start(init)
    if init == "auto":
        bundled = resolve_model("default", role)
        own = read_spec(bundled)
        fits = (own.backbone, own.architecture) == (spec.backbone, spec.architecture)
        return Start("model", bundled) if fits else Start("imagenet")
    if Path(init).suffix in (".safetensors", ".pth", ".bin"):
        if spec.backbone is None:
            raise PosekitError(f"{init} would be a backbone's weights, and this model has no backbone.")
        return Start("backbone", Path(init))
    return Start("model", resolve_model(init, role))


def starting_network(start: Start, spec: ModelSpec) -> tuple[PoseNetwork, str]:
    """Also says, for the user, what it starts from."""
    if start.file is None or start.kind == "backbone":
        network = build_network(spec, start.file or start.kind == "imagenet")
        return network, "random weights" if start.kind == "random" else f"pretrained {spec.backbone}"
    network, source = build_network(spec), load_network(start.file)
    if (source.spec.method, source.spec.backbone) != (spec.method, spec.backbone):
        raise PosekitError(
            f"{start.file} is a {source.spec.method} on {source.spec.backbone}, but this run trains "
            f"a {spec.method} on {spec.backbone}. Choose the same model= and backbone=, or another --init."
        )
    if not _carry_over(source, network):
        return network, f"{start.file.name}, without its last layer, which does not fit"
    known = spec.skeleton.positions_in(source.spec.skeleton) >= 0
    kept, new = (", ".join(compress(spec.skeleton.names, which)) or "none" for which in (known, ~known))
    return network, f"{start.file.name}; joints carried over: {kept}; new joints: {new}"


@torch.no_grad()
def _carry_over(source: PoseNetwork, network: PoseNetwork) -> bool:
    """Copies all that fits, and says whether the layer that predicts the joints did."""
    theirs, their_rows, our_rows = source.state_dict(), source.joint_rows(), network.joint_rows()
    ours = network.state_dict()
    fitting = [name for name in ours if name in theirs and theirs[name].shape[1:] == ours[name].shape[1:]]
    head_fits = all(name in fitting for name in our_rows if name.startswith("head."))
    for name in fitting:
        if name not in our_rows and theirs[name].shape == ours[name].shape:
            ours[name].copy_(theirs[name])
        elif name in our_rows and head_fits:
            positions = torch.tensor(positions_by_name(our_rows[name], their_rows[name]))
            ours[name][positions >= 0] = theirs[name][positions[positions >= 0]]
    return head_fits
